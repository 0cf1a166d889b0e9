//! Summing the tiles of a kernel matrix whose rows come cell by cell.

use std::ops::Range;
use std::sync::OnceLock;

use fearless_simd::{dispatch, f64x8, prelude::*};

use crate::bins::Cell;
use crate::error::Result;
use crate::kernel::Kernel;
use crate::memory;
use crate::parallel::Workers;
use crate::simd::Compensated;
use crate::tile::{self, Place, Region, SIZE, Tile};

pub const CELL_SUMS_TILE_COST: f64 = 100.0;
const PURPOSE: &str = "the sums between bins";

/// For each two cells, the sum over the ordered pairs of two distinct rows of theirs.
pub fn sums_between(
    kernel: &dyn Kernel,
    cells: &[Cell],
    workers: &Workers,
) -> Result<Vec<Vec<f64>>> {
    let layout = Layout::new(cells, kernel.n_rows())?;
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
    Ok(sums)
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
