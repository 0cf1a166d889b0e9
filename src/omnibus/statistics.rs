//! The two forms of statistic, for all splits: an MMD² from sums over the pairs of rows in two
//! cells, and squared standard scores of sums over the rows in one.

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::cells::{Cell, Cells, Motion};
use super::evidence::PURPOSE;
use crate::block_sums::cells::Submatrix;
use crate::block_sums::quadratic::{self, marked_pairs};
use crate::block_sums::tables::{BUILD_COST, LOOKUP_COST, Tables};
use crate::blocks::{Blocks, Counts};
use crate::error::Result;
use crate::groups::Members;
use crate::memory;
use crate::parallel::Workers;
use crate::permutation::mean_and_deviation;
use crate::simd::Aligned;
use crate::splits::{Batch, GROUP};
use crate::tile::{self, SIZE};

const BATCH_LEN: usize = 65 * GROUP;
/// Splits differ only by rounding if their MMD² varies by less than this share of a typical entry,
/// which came through float32, or if a sum varies by less than the second share of its terms.
const MATRIX_ROUNDING: f64 = 1e-6;
const SUM_ROUNDING: f64 = 1e-10;

/// A symmetric matrix with a row and a column for each cell.
pub type Matrix = Vec<Vec<f64>>;
/// One value for each of a block of features.
type Features = [[f32; 16]; 2];

pub fn matrix(n: usize, entry: impl Fn(usize, usize) -> f64) -> Matrix {
    (0..n).map(|a| (0..n).map(|b| entry(a, b)).collect()).collect()
}

/// The cost of all of a test's statistics, of which about 15 are quadratic.
pub fn cost(n_cells: usize, n_features: usize, n_splits: usize) -> f64 {
    15.0 * quadratic_cost(n_cells, n_splits) + linear_cost(n_cells, n_features, n_splits)
}

fn quadratic_cost(n_cells: usize, n_splits: usize) -> f64 {
    tile::n_tiles(n_cells) * quadratic::tile_cost(n_splits)
}

fn linear_cost(n_cells: usize, n_features: usize, n_splits: usize) -> f64 {
    let n_tiles = n_cells.div_ceil(SIZE) * n_features.div_ceil(SIZE);
    n_tiles as f64 * (BUILD_COST + LOOKUP_COST * n_splits as f64)
}

/// For each split, the cells that it gives to the smaller sample.
pub struct Marks<'a> {
    cells: &'a Cells,
    marked_sample: usize,
    batches: Vec<Batch>,
    workers: &'a Workers<'a>,
}

impl<'a> Marks<'a> {
    pub fn new(cells: &'a Cells, workers: &'a Workers<'a>) -> Result<Self> {
        let (splits, marked_sample) = (&cells.splits, usize::from(cells.sizes[0] > cells.sizes[1]));
        let member = |cell: &Cell| (splits.bit_of(cell.unit), cell.sample == marked_sample);
        let members = Members::new(cells.list.iter().map(member))?;
        let batch = |first: usize| {
            let numbers = first..splits.len().min(first + BATCH_LEN);
            members.marks(&splits.batch(numbers, workers)?, workers)
        };
        let batches = (0..splits.len()).step_by(BATCH_LEN).map(batch).collect::<Result<_>>()?;
        Ok(Self { cells, marked_sample, batches, workers })
    }

    /// For each split, the sum of `values` over its marked cells.
    fn sums(&self, values: &[f64]) -> Result<Vec<f64>> {
        let n_splits = self.cells.splits.len();
        let sums = self.batches.iter().flat_map(|batch| batch.marked_sums(values));
        memory::collect(sums.take(n_splits), n_splits, PURPOSE)
    }
}

/// The splits, with each cell's number of rows and each split's numbers of pairs. A test has one
/// census of all rows, and one of the sampled rows.
pub struct Census<'a> {
    marks: &'a Marks<'a>,
    pub sizes: Vec<f64>,
    counts: Vec<Counts>,
}

/// The squared standard scores of some features' sums over the marked cells.
#[derive(Default)]
pub struct Squares {
    /// For each split, the largest and their sum.
    pub largest: Vec<f64>,
    pub total: Vec<f64>,
    /// For each feature, that of the observed split.
    pub observed: Vec<f64>,
}

impl<'a> Census<'a> {
    pub fn new(marks: &'a Marks<'a>, sizes: impl Iterator<Item = usize>) -> Result<Self> {
        let sizes = Vec::from_iter(sizes.map(|size| size as f64));
        let squares = Vec::from_iter(sizes.iter().map(|size| size * size));
        let [n_rows, own_pairs] = [&sizes, &squares].map(|values| values.iter().sum::<f64>());
        let twins = marks.cells.units().filter(|unit| unit.len() == 2);
        let between = twins.map(|unit| sizes[unit].iter().product::<f64>()).sum();
        let count = |(m, own): (f64, f64)| {
            let (sizes, left_out) = ([m, n_rows - m], [own, own_pairs - own]);
            Counts { sizes, pairs: Blocks::all_pairs(sizes) - Blocks { within: left_out, between } }
        };
        let counts = marks.sums(&sizes)?.into_iter().zip(marks.sums(&squares)?).map(count);
        let counts = memory::collect(counts, marks.cells.splits.len(), PURPOSE)?;
        Ok(Self { marks, sizes, counts })
    }

    pub fn cells(&self) -> &'a Cells {
        self.marks.cells
    }

    pub fn workers(&self) -> &'a Workers<'a> {
        self.marks.workers
    }

    /// The sum of the entries that [`Self::quadratic`] keeps.
    pub fn total_between_units(&self, sums: &Matrix) -> f64 {
        let of_unit = |unit: std::ops::Range<usize>| {
            sums[unit.clone()].iter().flat_map(|row| &row[..unit.start]).sum::<f64>()
        };
        2.0 * self.cells().units().map(of_unit).sum::<f64>()
    }

    /// Each split's MMD² over the pairs of rows in different units, times mn ÷ (m + n), which keeps
    /// splits of different sizes comparable. It is empty if they differ only by rounding.
    pub fn quadratic(&self, mut sums: Matrix) -> Result<Vec<f64>> {
        for unit in self.cells().units() {
            sums[unit.clone()].iter_mut().for_each(|row| row[unit.clone()].fill(0.0));
        }
        let row_sums = Vec::from_iter(sums.iter().map(|row| row.iter().sum::<f64>()));
        let (total, n_pairs) = (row_sums.iter().sum::<f64>(), self.counts[0].pairs.total());
        let typical = sums.iter().flatten().map(|sum| sum.abs()).sum::<f64>() / n_pairs;

        let (mut values, matrix) = (self.marks.sums(&row_sums)?, Submatrix::whole(sums));
        let cost = quadratic_cost(row_sums.len(), values.len());
        let tasks = values.chunks_mut(BATCH_LEN).zip(self.counts.chunks(BATCH_LEN));
        let evaluate = |(): &mut (), ((values, counts), batch): ((&mut [f64], &[Counts]), _)| {
            let within = marked_pairs(&matrix, batch, self.workers())?;
            for ((value, within), &Counts { sizes: [m, n], pairs }) in
                values.iter_mut().zip(within).zip(counts)
            {
                let between = *value - within;
                let sums = Blocks { within: [within, total - within - 2.0 * between], between };
                *value = sums.per(pairs).mmd2() * m * n / (m + n);
            }
            Ok(())
        };
        self.workers().run(tasks.zip(&self.marks.batches), cost, || Ok(()), evaluate)?;
        let varies = mean_and_deviation(&values).1 > MATRIX_ROUNDING * typical;
        Ok(if varies { values } else { Vec::new() })
    }

    /// `sum` takes a cell and a feature. A feature that no split changes scores 0.
    pub fn linear(&self, n_features: usize, sum: impl Fn(usize, usize) -> f64) -> Result<Squares> {
        let (n_splits, workers) = (self.counts.len(), self.workers());
        if n_features == 0 {
            return Ok(Squares::default());
        }
        let zeros = || memory::filled(0.0, n_splits, PURPOSE);
        let mut squares = Squares { largest: zeros()?, total: zeros()?, observed: Vec::new() };
        let mut tables = Tables::new();
        let mut block = vec![[0.0; SIZE]; self.sizes.len()];
        let mut terms = vec![Features::default(); block.len().next_multiple_of(SIZE)];
        let mut scores = vec![Aligned::<Features>::default(); BATCH_LEN];
        for first in (0..n_features).step_by(SIZE) {
            let width = SIZE.min(n_features - first);
            for (cell, sums) in block.iter_mut().enumerate() {
                *sums =
                    std::array::from_fn(|at| if at < width { sum(cell, first + at) } else { 0.0 });
            }
            let offsets = dispatch!(workers.level(), _ => self.standardize(&mut block, &mut terms));
            let outputs =
                squares.largest.chunks_mut(BATCH_LEN).zip(squares.total.chunks_mut(BATCH_LEN));
            for (index, (batch, outputs)) in self.marks.batches.iter().zip(outputs).enumerate() {
                scores.fill(Aligned(offsets));
                dispatch!(workers.level(), simd => {
                    add_marked(simd, &terms, batch, &mut tables, &mut scores);
                    add_squares(simd, &scores, outputs);
                });
                if index == 0 {
                    let observed = &scores[0].0.as_flattened()[..width];
                    squares.observed.extend(observed.iter().map(|&score| f64::from(score).powi(2)));
                }
                workers.tick(linear_cost(block.len(), SIZE, batch.padded_len()))?;
            }
        }
        // Splits that are all the same still differ by float32's rounding, which must not be ranked.
        for values in [&mut squares.largest, &mut squares.total] {
            let (mean, deviation) = mean_and_deviation(values);
            if deviation <= 1e-3 * mean {
                values.clear();
            }
        }
        Ok(squares)
    }

    /// Fills `terms` and returns offsets, so that an offset plus the marked cells' terms has mean 0
    /// and variance 1 over the splits.
    #[inline(always)]
    fn standardize(&self, block: &mut [[f64; SIZE]], terms: &mut [Features]) -> Features {
        let (cells, n_rows) = (&self.cells().list, self.sizes.iter().sum::<f64>());
        let (mut means, mut magnitudes) = ([0.0; SIZE], [0.0; SIZE]);
        for sums in block.iter() {
            for at in 0..SIZE {
                means[at] += sums[at];
                magnitudes[at] += sums[at] * sums[at];
            }
        }
        // Without the rows' mean, a sum does not depend on how many rows a split marks.
        let (mut centers, mut n_exchanged) = ([0.0; SIZE], 0.0f64);
        for ((sums, size), cell) in block.iter_mut().zip(&self.sizes).zip(cells) {
            let (share, is_exchanged) =
                (size / n_rows, f64::from(cell.motion == Motion::Exchanged));
            n_exchanged += is_exchanged;
            for at in 0..SIZE {
                sums[at] -= share * means[at];
                centers[at] += is_exchanged * sums[at];
            }
        }
        let centers = centers.map(|sum| sum / n_exchanged.max(1.0));
        let mut variances = [0.0; SIZE];
        for unit in self.cells().units() {
            let (cell, own) = (cells[unit.start], &block[unit.start]);
            let other =
                if cell.motion == Motion::Swapped { &block[unit.end - 1] } else { &centers };
            let weight = cell.chance_of_x * (1.0 - cell.chance_of_x);
            for at in 0..SIZE {
                variances[at] += weight * (own[at] - other[at]).powi(2);
            }
        }
        let factors: [f64; SIZE] = std::array::from_fn(|at| {
            let varies = variances[at] > SUM_ROUNDING.powi(2) * magnitudes[at];
            if varies { variances[at].sqrt().recip() } else { 0.0 }
        });

        let mut offsets = [0.0; SIZE];
        for ((sums, terms), cell) in block.iter().zip(terms).zip(cells) {
            let chance = [cell.chance_of_x, 1.0 - cell.chance_of_x][self.marks.marked_sample];
            // A fixed cell adds the same to every split, which would only cost digits.
            let moves = f64::from(cell.motion != Motion::Fixed);
            for (at, term) in terms.as_flattened_mut().iter_mut().enumerate() {
                *term = (moves * factors[at] * sums[at]) as f32;
                offsets[at] -= chance * f64::from(*term);
            }
        }
        [0, 16].map(|first| std::array::from_fn(|at| offsets[first + at] as f32))
    }
}

/// Adds to each split's scores the terms of its marked cells.
#[inline(always)]
fn add_marked<S: Simd>(
    simd: S,
    terms: &[Features],
    batch: &Batch,
    tables: &mut Tables<[f32; 16]>,
    scores: &mut [Aligned<Features>],
) {
    for (block, terms) in terms.as_chunks::<SIZE>().0.iter().enumerate() {
        tables.build::<S, f32x16<S>>(simd, terms);
        for (&marks, Aligned(scores)) in batch.block(block).iter().zip(&mut *scores) {
            let sums: [f32x16<S>; 2] = tables.sum(simd, marks);
            for (scores, sum) in scores.iter_mut().zip(sums) {
                (f32x16::load_array_ref(simd, scores) + sum).store_array(scores);
            }
        }
    }
}

#[inline(always)]
fn add_squares<S: Simd>(
    simd: S,
    scores: &[Aligned<Features>],
    (largest, total): (&mut [f64], &mut [f64]),
) {
    for ((Aligned([a, b]), largest), total) in scores.iter().zip(largest).zip(total) {
        let (a, b) = (f32x16::load_array_ref(simd, a), f32x16::load_array_ref(simd, b));
        let (a, b) = (a * a, b * b);
        *largest = largest.max(a.max(b).reduce_max().into());
        *total += f64::from((a + b).reduce_sum());
    }
}
