//! Distances between sparse rows, as ‖a‖² + ‖b‖² − 2a·b.
//!
//! Columns are of two kinds. The *common* ones are spread out for a panel's 32 rows, so that each
//! stored value of another row meets all 32 in one vector operation. The *rare* ones list their
//! rows, so that only the products that exist are made. Close pairs, for which the formula
//! cancels, are computed again from their differences.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use super::Rows;
use super::compressed::{Compressed, PURPOSE};
use crate::error::Result;
use crate::memory;
use crate::parallel::Workers;
use crate::samples::Pooled;
use crate::simd::accurate_sum;
use crate::tile::{Lanes, Panel, SIZE, Scratch, Tiled, Visit};

/// A distance below this share of ‖a‖² + ‖b‖² has lost too many digits.
const CANCELLATION: f64 = 0.01;
/// The rows whose rare products with a panel are found in one go. An odd number of tiles keeps
/// the lanes from aliasing in the cache.
const BAND: usize = 33 * SIZE;

pub struct SparseRows {
    matrix: Compressed,
    /// Padded with zeros to whole blocks.
    squared_norms: Vec<f64>,
    tile_cost: f64,
    level: Level,
}

impl SparseRows {
    pub fn new(pooled: &Pooled, scale: f64, workers: &Workers) -> Result<Self> {
        let matrix = Compressed::new(pooled, scale, workers)?;
        let n_rows = matrix.rows.len();
        let mut squared_norms = memory::filled(0.0, n_rows.next_multiple_of(SIZE), PURPOSE)?;
        for (row, squared_norm) in squared_norms[..n_rows].iter_mut().enumerate() {
            let chunks = matrix.rows.values(row).chunks(8);
            *squared_norm = accurate_sum(chunks.map(|chunk| chunk.iter().map(|v| v * v).sum()));
        }
        let (common_values, rare_products) = matrix.mean_work();
        let tile_cost = 1200.0 + 35.0 * common_values + 1000.0 * rare_products;
        Ok(Self { matrix, squared_norms, tile_cost, level: workers.level() })
    }

    /// Spreads the common columns of the panel's `rows`, and starts a cursor for each rare value.
    fn prepare(&self, rows: Range<usize>, scratch: &mut Scratch) -> Result<()> {
        let (matrix, starts) = (&self.matrix, &self.matrix.rows.starts);
        if scratch.products.is_empty() {
            scratch.products = vec![0.0; SIZE * self.band()];
            scratch.lanes = memory::filled(Lanes::default(), matrix.n_common, PURPOSE)?;
        }
        scratch.lanes.fill(Lanes::default());
        scratch.cursors = memory::with_capacity(starts[rows.end] - starts[rows.start], PURPOSE)?;
        for (lane, row) in rows.enumerate() {
            matrix.common(row).for_each(|(column, value)| scratch.lanes[column].0[lane] = value);
            let cursors = matrix.rare(row).map(|(column, _)| matrix.rare_columns.starts[column]);
            scratch.cursors.extend(cursors);
        }
        Ok(())
    }

    fn band(&self) -> usize {
        BAND.min(self.squared_norms.len())
    }

    /// Adds up the rare products of each of the panel's `rows` with each row of the next band.
    fn multiply_rare(&self, rows: Range<usize>, band: Range<usize>, scratch: &mut Scratch) {
        let columns = &self.matrix.rare_columns;
        let mut cursors = scratch.cursors.iter_mut();
        for (row, products) in rows.zip(scratch.products.chunks_exact_mut(self.band())) {
            let products = &mut products[..band.len()];
            for ((column, value), cursor) in self.matrix.rare(row).zip(&mut cursors) {
                let mut next = *cursor;
                for (other_row, other) in columns.entries(next..columns.starts[column + 1]) {
                    let Some(product) = products.get_mut(other_row - band.start) else { break };
                    *product += value * other;
                    next += 1;
                }
                *cursor = next;
            }
        }
    }

    /// Moves one block's rare products into the tile, and leaves zeros for the next band.
    fn take_rare(&self, block: usize, scratch: &mut Scratch) {
        for (lane, products) in scratch.products.chunks_exact_mut(self.band()).enumerate() {
            for (cells, product) in
                scratch.tile.0.iter_mut().zip(&mut products[block * SIZE % BAND..])
            {
                cells[lane % SIZE] = std::mem::take(product);
            }
        }
    }

    /// Turns one row's rare products into distances, and returns a mask of the unreliable ones.
    #[inline(always)]
    fn finish_row<S: Simd>(&self, simd: S, row: usize, panel: Panel, scratch: &mut Scratch) -> u64 {
        let cells = scratch.tile.0[row % SIZE].as_chunks_mut().0;
        let mut products = [f64x8::splat(simd, 0.0); SIZE / 8];
        for (product, cells) in products.iter_mut().zip(&*cells) {
            *product = f64x8::load_array_ref(simd, cells);
        }
        let lanes = scratch.lanes.as_slice();
        for (column, value) in self.matrix.common(row) {
            for (product, other) in products.iter_mut().zip(lanes[column].0.as_chunks().0) {
                *product = f64x8::load_array_ref(simd, other).mul_add(value, *product);
            }
        }
        let norms = self.squared_norms[panel.index * SIZE..].as_chunks().0;
        let mut reliable = 0;
        for (index, product) in products.into_iter().enumerate() {
            let norms = f64x8::load_array_ref(simd, &norms[index]) + self.squared_norms[row];
            let distance = product.mul_add(-2.0, norms);
            distance.store_array(&mut cells[index]);
            // The comparison also fails for norms that overflowed.
            reliable |= distance.simd_gt(norms * CANCELLATION).to_bitmask() << (8 * index);
        }
        !reliable & ((1 << panel.width) - 1)
    }
}

impl Tiled for SparseRows {
    fn n_rows(&self) -> usize {
        self.matrix.rows.len()
    }

    fn tile_cost(&self) -> f64 {
        self.tile_cost
    }

    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()> {
        let first = panel.index * SIZE;
        self.prepare(first..first + panel.width, scratch)?;
        for place in panel.places() {
            let top = place.block * SIZE;
            if top.is_multiple_of(BAND) {
                let band = top..(top + BAND).min(panel.n_tiles * SIZE);
                self.multiply_rare(first..first + panel.width, band, scratch);
            }
            self.take_rare(place.block, scratch);
            for row in top..self.n_rows().min(top + SIZE) {
                let mut close =
                    dispatch!(self.level, simd => self.finish_row(simd, row, panel, scratch));
                while close != 0 {
                    let lane = close.trailing_zeros() as usize;
                    close &= close - 1;
                    if row < first + lane {
                        scratch.tile.0[row % SIZE][lane] = self.pair(row, first + lane, scratch)?;
                    }
                }
            }
            visit(place, &mut scratch.tile)?;
        }
        Ok(())
    }
}

impl Rows for SparseRows {
    fn pair(&self, a: usize, b: usize, scratch: &mut Scratch) -> Result<f64> {
        if scratch.row.is_empty() {
            scratch.row = memory::filled(0.0, self.matrix.rare_columns.len(), PURPOSE)?;
        }
        let entries = |row| self.matrix.rows.entries(self.matrix.rows.span(row));
        // `spread` is all zeros before and after.
        let spread = scratch.row.as_mut_slice();
        entries(a).for_each(|(column, value)| spread[column] = value);
        let mut square =
            |column: usize, value: f64| (std::mem::take(&mut spread[column]) - value).powi(2);
        let in_b: f64 = entries(b).map(|(column, value)| square(column, value)).sum();
        let only_in_a: f64 = entries(a).map(|(column, _)| square(column, 0.0)).sum();
        // An empty sum is -0.0, and distances are compared by their bits.
        Ok((in_b + only_in_a).abs())
    }

    fn pair_cost(&self) -> f64 {
        10.0 + 2.5 * self.matrix.rows.starts[self.n_rows()] as f64 / self.n_rows() as f64
    }
}
