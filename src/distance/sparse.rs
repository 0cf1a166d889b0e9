//! Distances between sparse rows, as ‖a‖² + ‖b‖² − 2a·b.
//!
//! Columns are of two kinds. The *common* ones are spread out for a panel's 32 rows, so that each
//! stored value of another row meets all 32 in one vector operation. The *rare* ones list their
//! rows, so that only the products that exist are made. Close pairs, for which the formula
//! cancels, are computed again from their differences.
//!
//! Many close pairs mean that the rows agree in common columns, such as a year. Those columns are
//! then held as dense blocks and subtracted directly, and only the rare ones go through the formula.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use super::compressed::{Compressed, PURPOSE};
use super::dense::fill_tile;
use super::{CANCELLATION, Rows, share_of_close_pairs};
use crate::error::Result;
use crate::memory;
use crate::parallel::Workers;
use crate::samples::Pooled;
use crate::simd::accurate_sum;
use crate::tile::{Lanes, Panel, SIZE, Scratch, Tile, Tiled, Visit};

/// With a larger share of close pairs, the common columns are subtracted directly.
const MOST_CLOSE_PAIRS: f64 = 0.02;
/// The rows whose rare products with a panel are found in one go. An odd number of tiles keeps
/// the lanes from aliasing in the cache.
const BAND: usize = 33 * SIZE;

pub struct SparseRows {
    matrix: Compressed,
    /// If the common columns are subtracted directly: for each block and column, the rows' values.
    dense_blocks: Option<Vec<Lanes>>,
    /// Over the columns that go through the formula. Padded with zeros to whole blocks.
    squared_norms: Vec<f64>,
    tile_cost: f64,
    level: Level,
}

impl SparseRows {
    pub fn new(pooled: &Pooled, scale: f64, workers: &Workers) -> Result<Self> {
        let matrix = Compressed::new(pooled, scale, workers)?;
        let (common_values, rare_products) = matrix.mean_work();
        let mut rows = Self {
            squared_norms: squared_norms(&matrix, true)?,
            matrix,
            dense_blocks: None,
            tile_cost: 1200.0 + 35.0 * common_values + 1000.0 * rare_products,
            level: workers.level(),
        };
        let (n_common, mut scratch) = (rows.matrix.n_common, Box::<Scratch>::default());
        let measure = |a: usize, b: usize| {
            Ok((rows.pair(a, b, &mut scratch)?, rows.squared_norms[a] + rows.squared_norms[b]))
        };
        if n_common > 0 && share_of_close_pairs(rows.n_rows(), measure)? > MOST_CLOSE_PAIRS {
            let n_blocks = rows.n_rows().div_ceil(SIZE);
            let mut blocks = memory::filled(Lanes::default(), n_blocks * n_common, PURPOSE)?;
            for row in 0..rows.n_rows() {
                for (column, value) in rows.matrix.common(row) {
                    blocks[row / SIZE * n_common + column].0[row % SIZE] = value;
                }
            }
            rows.dense_blocks = Some(blocks);
            rows.squared_norms = squared_norms(&rows.matrix, false)?;
            rows.tile_cost += 20.0 * n_common as f64 - 35.0 * common_values;
        }
        Ok(rows)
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
    /// `direct` holds the share of the distances that comes from `dense_blocks`.
    #[inline(always)]
    fn finish_row<S: Simd>(
        &self,
        simd: S,
        row: usize,
        panel: Panel,
        direct: &Tile,
        scratch: &mut Scratch,
    ) -> u64 {
        let cells = scratch.tile.0[row % SIZE].as_chunks_mut().0;
        let mut products = [f64x8::splat(simd, 0.0); SIZE / 8];
        for (product, cells) in products.iter_mut().zip(&*cells) {
            *product = f64x8::load_array_ref(simd, cells);
        }
        let lanes = scratch.lanes.as_slice();
        if self.dense_blocks.is_none() {
            for (column, value) in self.matrix.common(row) {
                for (product, other) in products.iter_mut().zip(lanes[column].0.as_chunks().0) {
                    *product = f64x8::load_array_ref(simd, other).mul_add(value, *product);
                }
            }
        }
        let direct = direct.0[row % SIZE].as_chunks().0;
        let norms = self.squared_norms[panel.index * SIZE..].as_chunks().0;
        let mut reliable = 0;
        for (index, product) in products.into_iter().enumerate() {
            let norms = f64x8::load_array_ref(simd, &norms[index]) + self.squared_norms[row];
            let distance =
                product.mul_add(-2.0, norms) + f64x8::load_array_ref(simd, &direct[index]);
            distance.store_array(&mut cells[index]);
            // The comparison also fails for norms that overflowed. Without norms nothing cancels.
            let is_reliable = distance.simd_gt(norms * CANCELLATION) | norms.simd_eq(0.0);
            reliable |= is_reliable.to_bitmask() << (8 * index);
        }
        !reliable & ((1 << panel.width) - 1)
    }
}

fn squared_norms(matrix: &Compressed, with_common: bool) -> Result<Vec<f64>> {
    let n_rows = matrix.rows.len();
    let mut norms = memory::filled(0.0, n_rows.next_multiple_of(SIZE), PURPOSE)?;
    for (row, norm) in norms[..n_rows].iter_mut().enumerate() {
        let chunks = matrix.values(row, with_common).chunks(8);
        *norm = accurate_sum(chunks.map(|chunk| chunk.iter().map(|v| v * v).sum()));
    }
    Ok(norms)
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
        let mut direct = Tile::default();
        for place in panel.places() {
            let top = place.block * SIZE;
            if top.is_multiple_of(BAND) {
                let band = top..(top + BAND).min(panel.n_tiles * SIZE);
                self.multiply_rare(first..first + panel.width, band, scratch);
            }
            self.take_rare(place.block, scratch);
            if let Some(blocks) = &self.dense_blocks {
                let rows = &blocks[place.block * self.matrix.n_common..][..self.matrix.n_common];
                dispatch!(self.level, simd => fill_tile(simd, rows, &scratch.lanes, &mut direct));
            }
            for row in top..self.n_rows().min(top + SIZE) {
                let mut close = dispatch!(self.level, simd => self.finish_row(simd, row, panel, &direct, scratch));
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
