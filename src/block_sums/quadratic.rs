//! The statistics of many splits in floating point, for matrices of few tiles.
//!
//! With s a split's marks, the statistic is a multiple of sᵀKs plus a linear term. The tables give
//! sᵀKs as in [`super::fixed_point`], at twice the cost, but in one pass and for entries of any size.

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

/// The MMD² as a function of two sums that a split decides, given the matrix's total.
#[derive(Clone, Copy)]
pub struct Coefficients {
    /// Of the sum over the ordered pairs within the marked sample.
    pub within: f64,
    /// Of the sum of the marked sample's row sums.
    pub rows: f64,
    /// Of the sum of all entries.
    pub total: f64,
}

impl Coefficients {
    /// From the numbers of ordered pairs within the marked sample, within the other and between.
    pub fn new([marked, unmarked]: [f64; 2], between: f64) -> Self {
        let within = 1.0 / marked + 1.0 / unmarked + 2.0 / between;
        Self { within, rows: -2.0 / unmarked - 2.0 / between, total: 1.0 / unmarked }
    }
}

/// `quadratic` × sᵀKs + sᵀ`linear` + `constant`, where K is `matrix` without its diagonal.
pub struct QuadraticForm<M> {
    pub matrix: M,
    pub quadratic: f64,
    pub linear: Vec<f64>,
    pub constant: f64,
}

/// A sum in eight parts.
type PartialSums = Aligned<[f64; 8]>;

impl<M: Tiled> QuadraticForm<M> {
    /// Writes the form's value for each split of the batch.
    pub fn evaluate(&self, batch: &Batch, statistics: &mut [f64], workers: &Workers) -> Result<()> {
        let mut tables = Tables::new();
        let mut pairs = vec![PartialSums::default(); statistics.len()];
        tile::visit_in_order(&self.matrix, &mut |place, tile| {
            let marks = [batch.block(place.block), batch.block(place.panel)];
            dispatch!(workers.level(), simd => add_tile(simd, tile, marks, &mut tables, &mut pairs));
            workers.tick(tile_cost(pairs.len()))
        })?;
        let linear = batch.marked_sums(&self.linear);
        for ((statistic, pairs), linear) in statistics.iter_mut().zip(pairs).zip(linear) {
            let within = 2.0 * pairs.0.iter().sum::<f64>();
            *statistic = self.quadratic * within + linear + self.constant;
        }
        Ok(())
    }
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
