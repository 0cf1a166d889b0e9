//! sᵀKs for the marks s of many splits, in floating point, for matrices of few tiles.
//!
//! The tables give it as in [`super::fixed_point`], at twice the cost, but in one pass and for
//! entries of any size.

use fearless_simd::{dispatch, f64x8, prelude::*, u64x8};

use super::tables::{BUILD_COST, LOOKUP_COST, Tables};
use crate::error::Result;
use crate::parallel::Workers;
use crate::simd::Aligned;
use crate::splits::Batch;
use crate::tile::{self, SIZE, Tile, Tiled};

/// The cost of one tile for a batch of `n_splits`.
pub fn tile_cost(n_splits: usize) -> f64 {
    2.0 * (BUILD_COST + LOOKUP_COST * n_splits as f64)
}

/// A sum in eight parts.
type PartialSums = Aligned<[f64; 8]>;

/// For each split of the batch, the sum over the ordered pairs of two distinct marked rows.
pub fn marked_pairs(matrix: &dyn Tiled, batch: &Batch, workers: &Workers) -> Result<Vec<f64>> {
    let mut tables = Tables::new();
    let mut pairs = vec![PartialSums::default(); batch.padded_len()];
    tile::visit_in_order(matrix, &mut |place, tile| {
        let marks = [batch.block(place.block), batch.block(place.panel)];
        dispatch!(workers.level(), simd => add_tile(simd, tile, marks, &mut tables, &mut pairs));
        workers.tick(tile_cost(pairs.len()))
    })?;
    Ok(pairs.iter().map(|pairs| 2.0 * pairs.0.iter().sum::<f64>()).collect())
}

/// Adds to each split's sum the tile's entries whose row and column are both marked.
#[inline(always)]
fn add_tile<S: Simd>(
    simd: S,
    tile: &Tile,
    [row_marks, column_marks]: [&[u32]; 2],
    tables: &mut Tables<[f64; 8]>,
    pairs: &mut [PartialSums],
) {
    let zero = f64x8::splat(simd, 0.0);
    for half in 0..2 {
        let mut rows = [[[0.0; 8]; 2]; SIZE];
        for (row, cells) in rows.iter_mut().zip(&tile.0) {
            row.as_flattened_mut().copy_from_slice(&cells[16 * half..][..16]);
        }
        tables.build::<S, f64x8<S>>(simd, &rows);
        let left_bits = u64x8::from_fn(simd, |lane| 1 << (16 * half + lane));
        let right_bits = left_bits << 8;
        for ((&rows, &columns), sums) in row_marks.iter().zip(column_marks).zip(&mut *pairs) {
            let [left, right]: [f64x8<S>; 2] = tables.sum(simd, rows);
            let columns = u64x8::splat(simd, u64::from(columns));
            let sum = (columns & left_bits).simd_eq(0).select(zero, left)
                + (columns & right_bits).simd_eq(0).select(zero, right);
            (f64x8::load_array_ref(simd, &sums.0) + sum).store_array(&mut sums.0);
        }
    }
}
