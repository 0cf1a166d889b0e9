//! The kernel's sums between the cells of [`crate::bins`], from which any split of the bins follows.

use std::ops::Range;
use std::sync::OnceLock;

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::Estimator;
use super::quadratic::{Coefficients, QuadraticForm};
use super::weighted::Means;
use crate::bins::Cell;
use crate::error::Result;
use crate::kernel::Kernel;
use crate::memory;
use crate::parallel::Workers;
use crate::simd::{Compensated, accurate_sum};
use crate::tile::{self, Panel, Place, Region, SIZE, Scratch, Tile, Tiled, Visit};

pub const CELL_SUMS_TILE_COST: f64 = 100.0;
const PURPOSE: &str = "the sums between bins";

pub struct CellSums {
    pub cells: Vec<Cell>,
    /// For each two cells, the sum over the ordered pairs of their rows. It is symmetric.
    pub sums: Vec<Vec<f64>>,
    /// For each cell, how many pairs its sum with itself covers.
    pub own_pairs: Vec<f64>,
}

impl CellSums {
    /// Sums a kernel matrix whose rows come cell by cell.
    pub fn of_kernel(
        kernel: &dyn Kernel,
        cells: Vec<Cell>,
        estimator: Estimator,
        workers: &Workers,
    ) -> Result<Self> {
        let layout = Layout::new(&cells, kernel.n_rows())?;
        let panels = memory::filled(OnceLock::new(), kernel.n_rows().div_ceil(SIZE), PURPOSE)?;
        let visit = |running: &mut PanelSums, place: Place, tile: &Tile| {
            if place.block == 0 {
                running.start(&layout, place);
            }
            dispatch!(workers.level(), simd => running.add(simd, &layout, place, tile));
            if place.block == place.panel {
                panels[place.panel].get_or_init(|| std::mem::take(&mut running.finished));
            }
        };
        let new_state = || Ok(PanelSums::default());
        tile::sweep(kernel, Region::ALL, CELL_SUMS_TILE_COST, workers, new_state, visit)?;

        // The panels are added in a fixed order, so no bit depends on the thread count.
        let mut sums = vec![vec![0.0; cells.len()]; cells.len()];
        for (index, panel) in panels.iter().enumerate() {
            let columns = layout.cells_of_panel(index);
            let panel = panel.get().expect("every panel was swept");
            for (row, values) in panel.chunks_exact(columns.len()).enumerate() {
                for (column, value) in columns.clone().zip(values) {
                    sums[row][column] += value;
                    sums[column][row] += value;
                }
            }
        }
        if estimator == Estimator::Biased {
            for (cell, rows) in layout.rows_of_cell.iter().enumerate() {
                sums[cell][cell] += accurate_sum(rows.clone().map(|row| kernel.diagonal(row)));
            }
        }
        let own_pairs = cells.iter().map(|cell| estimator.n_pairs(cell.size as f64)).collect();
        Ok(Self { cells, sums, own_pairs })
    }

    fn of_sample(&self, sample: usize) -> Range<usize> {
        let n_x = self.cells.partition_point(|cell| cell.sample == 0);
        if sample == 0 { 0..n_x } else { n_x..self.cells.len() }
    }

    /// The numbers of ordered pairs within x, within y and between them. No split changes them.
    fn pair_counts(&self) -> ([f64; 2], f64) {
        let size = |sample| self.of_sample(sample).map(|at| self.cells[at].size).sum::<usize>();
        let left_out = |at: usize| (self.cells[at].size as f64).powi(2) - self.own_pairs[at];
        let within = [0, 1].map(|sample| {
            (size(sample) as f64).powi(2) - self.of_sample(sample).map(left_out).sum::<f64>()
        });
        (within, size(0) as f64 * size(1) as f64)
    }

    /// The means of the observed samples.
    pub fn means(&self) -> Means {
        let block = |a: usize, b: usize| {
            let columns = self.of_sample(b);
            accurate_sum(self.sums[self.of_sample(a)].iter().map(|row| sum(&row[columns.clone()])))
        };
        let (within, between) = self.pair_counts();
        Means {
            within: [0, 1].map(|sample| block(sample, sample) / within[sample]),
            between: block(0, 1) / between,
        }
    }

    /// The statistic as a function of which bins belong to the sample `marked`.
    ///
    /// `level` is a typical kernel value. It cancels, and without it the sums keep more digits.
    pub fn into_form(mut self, marked: usize, level: f64) -> QuadraticForm<BinMatrix> {
        let sizes = Vec::from_iter(self.cells.iter().map(|cell| cell.size as f64));
        for (cell, sums) in self.sums.iter_mut().enumerate() {
            let (own, per_row) = (sums[cell] - level * self.own_pairs[cell], level * sizes[cell]);
            sums.iter_mut().zip(&sizes).for_each(|(sum, size)| *sum -= per_row * size);
            sums[cell] = own;
        }
        let (within, between) = self.pair_counts();
        let per = Coefficients::new([within[marked], within[1 - marked]], between);
        let row_sums = Vec::from_iter(self.sums.iter().map(|row| sum(row)));
        let fixed = Vec::from_iter(self.of_sample(marked).filter(|&at| !self.cells[at].is_bin));
        let with_fixed = |a: usize| accurate_sum(fixed.iter().map(|&b| self.sums[a][b]));

        let bins = Vec::from_iter((0..sizes.len()).filter(|&at| self.cells[at].is_bin));
        let of_bin = |&a: &usize| {
            per.within * (self.sums[a][a] + 2.0 * with_fixed(a)) + per.rows * row_sums[a]
        };
        let of_fixed = |&a: &usize| per.within * with_fixed(a) + per.rows * row_sums[a];
        QuadraticForm {
            quadratic: per.within,
            linear: bins.iter().map(of_bin).collect(),
            constant: accurate_sum(fixed.iter().map(of_fixed)) + per.total * sum(&row_sums),
            matrix: BinMatrix { sums: self.sums, bins },
        }
    }
}

/// An accurate sum that is also quick, since only every eighth addition is compensated.
fn sum(values: &[f64]) -> f64 {
    accurate_sum(values.chunks(8).map(|chunk| chunk.iter().sum()))
}

/// The sums between the bins alone.
pub struct BinMatrix {
    sums: Vec<Vec<f64>>,
    /// Each bin's number among the cells.
    bins: Vec<usize>,
}

impl Tiled for BinMatrix {
    fn n_rows(&self) -> usize {
        self.bins.len()
    }

    fn tile_cost(&self) -> f64 {
        500.0
    }

    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()> {
        for place in panel.places() {
            for (entries, &row) in scratch.tile.0.iter_mut().zip(&self.bins[place.block * SIZE..]) {
                let sums = &self.sums[row];
                for (entry, &column) in entries.iter_mut().zip(&self.bins[panel.index * SIZE..]) {
                    *entry = sums[column];
                }
            }
            scratch.tile.clear_unused(place);
            visit(place, &mut scratch.tile)?;
        }
        Ok(())
    }
}

/// Which rows each cell has, once they come cell by cell.
struct Layout {
    cell_of_row: Vec<u32>,
    rows_of_cell: Vec<Range<usize>>,
}

impl Layout {
    fn new(cells: &[Cell], n_rows: usize) -> Result<Self> {
        let mut cell_of_row = memory::with_capacity(n_rows, PURPOSE)?;
        let mut rows_of_cell = Vec::new();
        for (index, cell) in cells.iter().enumerate() {
            let first = cell_of_row.len();
            cell_of_row.resize(first + cell.size, index as u32);
            rows_of_cell.push(first..first + cell.size);
        }
        Ok(Self { cell_of_row, rows_of_cell })
    }

    fn rows_of_block(&self, block: usize) -> Range<usize> {
        block * SIZE..self.cell_of_row.len().min((block + 1) * SIZE)
    }

    fn cells_of_panel(&self, panel: usize) -> Range<usize> {
        let rows = self.rows_of_block(panel);
        self.cell_of_row[rows.start] as usize..self.cell_of_row[rows.end - 1] as usize + 1
    }

    /// The cell's rows within the block, counted from the block's first.
    #[inline(always)]
    fn overlap(&self, cell: usize, block: usize) -> Range<usize> {
        let (rows, first) = (&self.rows_of_cell[cell], block * SIZE);
        rows.start.saturating_sub(first)..SIZE.min(rows.end - first)
    }
}

/// The sums of the panel that a thread is working on.
#[derive(Default)]
struct PanelSums {
    /// The panel's columns, cut where a cell ends.
    segments: Vec<Range<usize>>,
    /// Each column's sum over the current cell's rows so far, with its rounding error.
    sums: [[f64; 8]; SIZE / 8],
    excess: [[f64; 8]; SIZE / 8],
    /// For each finished cell of rows, its sum with each segment.
    finished: Vec<f64>,
}

impl PanelSums {
    fn start(&mut self, layout: &Layout, place: Place) {
        let cells = layout.cells_of_panel(place.panel);
        self.finished = Vec::with_capacity(cells.end * cells.len());
        self.segments = cells.map(|cell| layout.overlap(cell, place.panel)).collect();
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, layout: &Layout, place: Place, tile: &Tile) {
        for cell in layout.cells_of_panel(place.block) {
            let mut parts = [f64x8::splat(simd, 0.0); SIZE / 8];
            for row in &tile.0[layout.overlap(cell, place.block)] {
                for (part, values) in parts.iter_mut().zip(row.as_chunks().0) {
                    *part += f64x8::load_array_ref(simd, values);
                }
            }
            let is_first = layout.rows_of_cell[cell].start >= place.block * SIZE;
            for ((sum, excess), part) in self.sums.iter_mut().zip(&mut self.excess).zip(parts) {
                let mut total = Compensated { sum: part, excess: f64x8::splat(simd, 0.0) };
                if !is_first {
                    total.sum = f64x8::load_array_ref(simd, sum);
                    total.excess = f64x8::load_array_ref(simd, excess);
                    total.add(part);
                }
                total.sum.store_array(sum);
                total.excess.store_array(excess);
            }
            let goes_on = layout.rows_of_cell[cell].end > (place.block + 1) * SIZE;
            if !goes_on || place.block == place.panel {
                let columns = self.sums.as_flattened();
                let sum = |segment: &Range<usize>| columns[segment.clone()].iter().sum::<f64>();
                self.finished.extend(self.segments.iter().map(sum));
            }
        }
    }
}
