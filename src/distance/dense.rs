//! Distances between dense rows, from direct differences.
//!
//! Unlike ‖a‖² + ‖b‖² − 2a·b, differences cannot cancel, and give identical rows exactly 0.

use fearless_simd::{Level, dispatch, prelude::*};

use super::Rows;
use crate::error::Result;
use crate::memory;
use crate::parallel::Workers;
use crate::samples::Pooled;
use crate::tile::{Lanes, Panel, SIZE, Scratch, Tile, Tiled, Visit};

pub const PURPOSE: &str = "a copy of the rows";

/// Columns handled in one go: both blocks then fit the L1 cache, and long sums stay accurate.
const COLUMN_CHUNK: usize = 64;
/// Rows of a tile whose sums are in registers together.
const REGISTER_ROWS: usize = 4;

pub struct DenseRows<'a> {
    rows: Vec<&'a [f64]>,
    scale: f64,
    n_columns: usize,
    /// For each block and column, the scaled values of the block's rows.
    blocks: Vec<Lanes>,
    level: Level,
}

impl<'a> DenseRows<'a> {
    pub fn new(pooled: &Pooled<'a>, scale: f64, workers: &Workers) -> Result<Self> {
        let (n_rows, n_columns) = (pooled.n_rows(), pooled.n_columns());
        let rows = memory::collect(pooled.rows().map(|row| row.values), n_rows, PURPOSE)?;
        let mut blocks = memory::with_capacity(n_rows.div_ceil(SIZE) * n_columns, PURPOSE)?;
        for rows in rows.chunks(SIZE) {
            for first in (0..n_columns).step_by(COLUMN_CHUNK) {
                let start = blocks.len();
                blocks.resize(start + COLUMN_CHUNK.min(n_columns - first), Lanes::default());
                for (lane, row) in rows.iter().enumerate() {
                    for (lanes, value) in blocks[start..].iter_mut().zip(&row[first..]) {
                        lanes.0[lane] = value * scale;
                    }
                }
                workers.tick((SIZE * (blocks.len() - start)) as f64)?;
            }
        }
        Ok(Self { rows, scale, n_columns, blocks, level: workers.level() })
    }

    fn block(&self, index: usize) -> &[Lanes] {
        &self.blocks[index * self.n_columns..][..self.n_columns]
    }
}

impl Tiled for DenseRows<'_> {
    fn n_rows(&self) -> usize {
        self.rows.len()
    }

    fn tile_cost(&self) -> f64 {
        50.0 + 20.0 * self.n_columns as f64
    }

    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()> {
        let (columns, tile) = (self.block(panel.index), &mut scratch.tile);
        for place in panel.places() {
            let rows = self.block(place.block);
            dispatch!(self.level, simd => fill_tile(simd, rows, columns, tile));
            visit(place, tile)?;
        }
        Ok(())
    }
}

impl Rows for DenseRows<'_> {
    fn pair(&self, a: usize, b: usize, _: &mut Scratch) -> Result<f64> {
        Ok(squared_distance(self.rows[a], self.rows[b], self.scale))
    }

    fn pair_cost(&self) -> f64 {
        pair_cost(self.n_columns)
    }
}

pub fn squared_distance(a: &[f64], b: &[f64], scale: f64) -> f64 {
    let square = |(a, b): (&f64, &f64)| (a * scale - b * scale).powi(2);
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, pair)| *sum += square(pair));
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(square).sum::<f64>()
}

/// The cost of [`squared_distance`].
pub fn pair_cost(n_columns: usize) -> f64 {
    10.0 + 0.3 * n_columns as f64
}

/// The squared distances between the rows of two blocks.
#[inline(always)]
pub fn fill_tile<S: Simd>(simd: S, rows: &[Lanes], columns: &[Lanes], tile: &mut Tile) {
    *tile = Tile::default();
    for (rows, columns) in rows.chunks(COLUMN_CHUNK).zip(columns.chunks(COLUMN_CHUNK)) {
        // AVX-512 has 32 registers; the narrower x86 sets have 16.
        if S::f64s::LEN == 8 {
            add_chunk::<S, 4>(simd, rows, columns, tile);
        } else {
            add_chunk::<S, 2>(simd, rows, columns, tile);
        }
    }
}

/// Adds some columns' squared differences to the tile.
#[inline(always)]
fn add_chunk<S: Simd, const VECTORS: usize>(
    simd: S,
    rows: &[Lanes],
    columns: &[Lanes],
    tile: &mut Tile,
) {
    let len = S::f64s::LEN;
    for top in (0..SIZE / REGISTER_ROWS).map(|step| step * REGISTER_ROWS) {
        for left in (0..SIZE / (VECTORS * len)).map(|step| step * VECTORS * len) {
            let mut sums = [[S::f64s::splat(simd, 0.0); VECTORS]; REGISTER_ROWS];
            for (a, b) in rows.iter().zip(columns) {
                for (row, sums) in sums.iter_mut().enumerate() {
                    for (vector, sum) in sums.iter_mut().enumerate() {
                        let b = S::f64s::from_slice(simd, &b.0[left + vector * len..][..len]);
                        let difference = b - a.0[top + row];
                        *sum = difference.mul_add(difference, *sum);
                    }
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                for (vector, &sum) in sums.iter().enumerate() {
                    let cells = &mut tile.0[top + row][left + vector * len..][..len];
                    (sum + S::f64s::from_slice(simd, cells)).store_slice(cells);
                }
            }
        }
    }
}
