//! The kernel's sums between the cells of [`crate::bins`], from which any split of the bins follows.

mod sweep;

pub use sweep::{CELL_SUMS_TILE_COST, sums_between};

use std::ops::Range;

use super::quadratic::marked_pairs;
use crate::bins::Cell;
use crate::blocks::{Blocks, Counts};
use crate::error::Result;
use crate::groups::Groups;
use crate::jackknife::{self, Unit};
use crate::parallel::Workers;
use crate::simd::accurate_sum;
use crate::splits::Batch;
use crate::tile::{Panel, SIZE, Scratch, Tiled, Visit};

pub struct CellSums {
    pub cells: Vec<Cell>,
    /// For each two cells, the sum over the ordered pairs of their rows. It is symmetric.
    pub sums: Vec<Vec<f64>>,
    /// For each cell, the sum over the pairs of its rows that only the biased estimator keeps.
    pub left_out: Vec<f64>,
    /// For each cell, the number of those pairs.
    pub n_left_out: Vec<f64>,
}

impl CellSums {
    fn of_sample(&self, sample: usize) -> Range<usize> {
        let n_x = self.cells.partition_point(|cell| cell.sample == 0);
        if sample == 0 { 0..n_x } else { n_x..self.cells.len() }
    }

    /// Turns these into the sums of the biased estimator.
    pub fn keep_all_pairs(&mut self) {
        for (cell, sums) in self.sums.iter_mut().enumerate() {
            sums[cell] += std::mem::take(&mut self.left_out[cell]);
        }
        self.n_left_out.fill(0.0);
    }

    /// The numbers of pairs in the blocks. No split of bins of one size changes them.
    pub fn pairs(&self) -> Blocks {
        let size = |sample| self.cells[self.of_sample(sample)].iter().map(|c| c.size as f64).sum();
        let left_out = [0, 1].map(|sample| self.n_left_out[self.of_sample(sample)].iter().sum());
        Blocks::all_pairs([0, 1].map(size)) - Blocks::diagonal(left_out)
    }

    /// What the biased estimator adds to the block sums of the observed samples.
    pub fn left_out(&self) -> Blocks {
        Blocks::diagonal([0, 1].map(|sample| sum(&self.left_out[self.of_sample(sample)])))
    }

    /// The block sums of the observed samples.
    pub fn observed(&self) -> Blocks {
        let block = |a: usize, b: usize| {
            let columns = self.of_sample(b);
            accurate_sum(self.sums[self.of_sample(a)].iter().map(|row| sum(&row[columns.clone()])))
        };
        Blocks { within: [block(0, 0), block(1, 1)], between: block(0, 1) }
    }

    /// By the jackknife over the cells, or over the `bins` that they make up.
    pub fn standard_error(&self, bins: Option<&Groups>) -> Result<Option<f64>> {
        let samples = [0, 1].map(|sample| self.of_sample(sample));
        let unit = |(cell, &Cell { sample, size, .. }): (usize, &Cell)| {
            let mut sums = samples.clone().map(|cells| sum(&self.sums[cell][cells]));
            sums[sample] -= self.sums[cell][cell];
            if let Some(Groups { of_member, .. }) = bins {
                let mut others = samples[1 - sample].clone();
                let twin = others.find(|&other| of_member[other] == of_member[cell]);
                sums[1 - sample] -= twin.map_or(0.0, |twin| self.sums[cell][twin]);
            }
            Unit::new(sample, size as f64, sums)
        };
        let units = Vec::from_iter(self.cells.iter().enumerate().map(unit));
        jackknife::standard_error(units.into_iter().enumerate(), bins)
    }

    /// The statistic as a function of which bins of one size belong to the sample `marked`.
    ///
    /// `level` is a typical kernel value. It cancels, and without it the sums keep more digits.
    pub fn into_form(mut self, marked: usize, level: f64) -> BinForm {
        let sizes = Vec::from_iter(self.cells.iter().map(|cell| cell.size as f64));
        for (cell, sums) in self.sums.iter_mut().enumerate() {
            let own = sums[cell] - level * (sizes[cell].powi(2) - self.n_left_out[cell]);
            let per_row = level * sizes[cell];
            sums.iter_mut().zip(&sizes).for_each(|(sum, size)| *sum -= per_row * size);
            sums[cell] = own;
        }
        // The statistic is a sum of multiples of the marked pairs, the marked rows' sums and the total.
        let Blocks { within, between } = self.pairs();
        let per_total = 1.0 / within[1 - marked];
        let per_pair = 1.0 / within[marked] + per_total + 2.0 / between;
        let per_row = -2.0 * per_total - 2.0 / between;

        let row_sums = Vec::from_iter(self.sums.iter().map(|row| sum(row)));
        let fixed = Vec::from_iter(self.of_sample(marked).filter(|&at| !self.cells[at].is_bin));
        let with_fixed = |a: usize| accurate_sum(fixed.iter().map(|&b| self.sums[a][b]));
        let bins = Vec::from_iter((0..sizes.len()).filter(|&at| self.cells[at].is_bin));
        let of_bin =
            |&a: &usize| per_pair * (self.sums[a][a] + 2.0 * with_fixed(a)) + per_row * row_sums[a];
        let of_fixed = |&a: &usize| per_pair * with_fixed(a) + per_row * row_sums[a];
        BinForm {
            per_pair,
            linear: bins.iter().map(of_bin).collect(),
            constant: accurate_sum(fixed.iter().map(of_fixed)) + per_total * sum(&row_sums),
            matrix: Submatrix { sums: self.sums, cells: bins },
        }
    }

    /// The statistic as a function of which cells are marked, whatever their sizes.
    pub fn into_uneven_form(self) -> UnevenForm {
        UnevenForm {
            diagonal: (0..self.cells.len()).map(|cell| self.sums[cell][cell]).collect(),
            total: self.observed().total(),
            matrix: Submatrix::whole(self.sums),
        }
    }
}

/// An accurate sum that is also quick, since only every eighth addition is compensated.
fn sum(values: &[f64]) -> f64 {
    accurate_sum(values.chunks(8).map(|chunk| chunk.iter().sum()))
}

/// `per_pair` × sᵀKs + sᵀ`linear` + `constant`, where K is `matrix` without its diagonal.
pub struct BinForm {
    matrix: Submatrix,
    per_pair: f64,
    linear: Vec<f64>,
    constant: f64,
}

impl BinForm {
    pub fn evaluate(&self, batch: &Batch, statistics: &mut [f64], workers: &Workers) -> Result<()> {
        let (pairs, linear) =
            (marked_pairs(&self.matrix, batch, workers)?, batch.marked_sums(&self.linear));
        for ((statistic, pairs), linear) in statistics.iter_mut().zip(pairs).zip(linear) {
            *statistic = self.per_pair * pairs + linear + self.constant;
        }
        Ok(())
    }
}

/// Either sample may be the smaller one by far, so neither's sum is derived from the other's.
pub struct UnevenForm {
    matrix: Submatrix,
    diagonal: Vec<f64>,
    total: f64,
}

impl UnevenForm {
    pub fn evaluate(
        &self,
        mut marks: Batch,
        counts: &[Counts],
        statistics: &mut [f64],
        workers: &Workers,
    ) -> Result<()> {
        let sums_within = |marks: &Batch| -> Result<Vec<f64>> {
            let pairs = marked_pairs(&self.matrix, marks, workers)?;
            Ok(pairs.iter().zip(marks.marked_sums(&self.diagonal)).map(|(a, b)| a + b).collect())
        };
        let marked = sums_within(&marks)?;
        let every_cell = |block: &[f64]| u32::MAX >> (SIZE - block.len());
        marks.flip(&Vec::from_iter(self.diagonal.chunks(SIZE).map(every_cell)));
        let unmarked = sums_within(&marks)?;
        for (split, statistic) in statistics.iter_mut().enumerate() {
            let within = [marked[split], unmarked[split]];
            let sums = Blocks { within, between: 0.5 * (self.total - (within[0] + within[1])) };
            *statistic = sums.per(counts[split].pairs).mmd2();
        }
        Ok(())
    }
}

/// The sums between some of the cells.
pub struct Submatrix {
    sums: Vec<Vec<f64>>,
    cells: Vec<usize>,
}

impl Submatrix {
    pub fn whole(sums: Vec<Vec<f64>>) -> Self {
        Self { cells: (0..sums.len()).collect(), sums }
    }
}

impl Tiled for Submatrix {
    fn n_rows(&self) -> usize {
        self.cells.len()
    }

    fn tile_cost(&self) -> f64 {
        500.0
    }

    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()> {
        for place in panel.places() {
            for (entries, &row) in scratch.tile.0.iter_mut().zip(&self.cells[place.block * SIZE..])
            {
                let sums = &self.sums[row];
                for (entry, &column) in entries.iter_mut().zip(&self.cells[panel.index * SIZE..]) {
                    *entry = sums[column];
                }
            }
            scratch.tile.clear_unused(place);
            visit(place, &mut scratch.tile)?;
        }
        Ok(())
    }
}
