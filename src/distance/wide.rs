//! Distances between wide dense rows, as ‖a‖² + ‖b‖² − 2a·b: half the work of differences.
//!
//! The rows are centered first, so that few pairs cancel. Those that do, identical rows among
//! them, are computed again from their differences.

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use super::dense::{PURPOSE, pair_cost, squared_distance};
use super::{CANCELLATION, Rows, share_of_close_pairs};
use crate::error::Result;
use crate::memory;
use crate::parallel::Workers;
use crate::samples::Pooled;
use crate::simd::{Aligned, Compensated, products};
use crate::tile::{Panel, SIZE, Scratch, Tile, Tiled, Visit};

/// With fewer columns or rows, centering and checking cost more than the products save.
const FEWEST_COLUMNS: usize = 96;
const FEWEST_ROWS: usize = 192;
/// With more close pairs, as in tight clusters, differences for all pairs are faster.
const MOST_CLOSE_PAIRS: f64 = 0.05;
/// Columns handled in one go: a few rows then fit the L1 cache, and long sums stay accurate.
const COLUMN_CHUNK: usize = 512;
/// The center is the median of this many rows.
const CENTER_ROWS: usize = 15;

pub struct WideRows<'a> {
    rows: Vec<&'a [f64]>,
    scale: f64,
    n_columns: usize,
    /// The scaled and centered rows, `stride` apart, and padded with zeros to whole blocks.
    centered: Vec<f64>,
    stride: usize,
    squared_norms: Vec<f64>,
    level: Level,
}

impl<'a> WideRows<'a> {
    /// `None` if direct differences suit these rows better.
    pub fn new(pooled: &Pooled<'a>, scale: f64, workers: &Workers) -> Result<Option<Self>> {
        let (n_rows, n_columns) = (pooled.n_rows(), pooled.n_columns());
        if n_columns < FEWEST_COLUMNS || n_rows < FEWEST_ROWS {
            return Ok(None);
        }
        let rows = memory::collect(pooled.rows().map(|row| row.values), n_rows, PURPOSE)?;
        // A median ignores outliers, and keeps whole numbers whole, so that their ties stay exact.
        let median = |column: usize| {
            let mut values: [f64; CENTER_ROWS] =
                std::array::from_fn(|index| rows[index * n_rows / CENTER_ROWS][column]);
            *values.select_nth_unstable_by(CENTER_ROWS / 2, f64::total_cmp).1
        };
        let center = memory::collect((0..n_columns).map(median), n_columns, PURPOSE)?;
        let distance = |a: &[f64], b: &[f64]| squared_distance(a, b, scale);
        let measure = |a: usize, b: usize| {
            Ok((
                distance(rows[a], rows[b]),
                distance(rows[a], &center) + distance(rows[b], &center),
            ))
        };
        if share_of_close_pairs(n_rows, measure)? > MOST_CLOSE_PAIRS {
            return Ok(None);
        }

        // Rows that are an odd number of cache lines apart do not compete for the same cache sets.
        let stride = 8 * (n_columns.div_ceil(8) | 1);
        let n_padded = n_rows.next_multiple_of(SIZE);
        let mut centered = memory::with_capacity(n_padded * stride, PURPOSE)?;
        let mut squared_norms = memory::filled(0.0, n_padded, PURPOSE)?;
        for (row, squared_norm) in rows.iter().zip(&mut squared_norms) {
            let start = centered.len();
            centered.extend(row.iter().zip(&center).map(|(v, center)| v * scale - center * scale));
            centered.resize(start + stride, 0.0);
            *squared_norm =
                dispatch!(workers.level(), simd => sum_of_squares(simd, &centered[start..]));
            workers.tick(n_columns as f64)?;
        }
        centered.resize(n_padded * stride, 0.0);
        let level = workers.level();
        Ok(Some(Self { rows, scale, n_columns, centered, stride, squared_norms, level }))
    }

    #[inline(always)]
    fn row(&self, index: usize) -> &[f64] {
        &self.centered[index * self.stride..][..self.n_columns]
    }

    /// Lays out a panel's rows as four strips, which hold eight values for each column.
    fn pack(&self, panel: usize, strips: &mut Vec<Aligned<[f64; 8]>>) -> Result<()> {
        if strips.is_empty() {
            *strips = memory::filled(Aligned::default(), SIZE / 8 * self.n_columns, PURPOSE)?;
        }
        for (index, strip) in strips.chunks_exact_mut(self.n_columns).enumerate() {
            let rows: [_; 8] =
                std::array::from_fn(|lane| self.row(panel * SIZE + index * 8 + lane));
            for (column, values) in strip.iter_mut().enumerate() {
                values.0 = rows.map(|row| row[column]);
            }
        }
        Ok(())
    }

    /// Fills the tile with the inner products of a block's rows and the packed ones.
    #[inline(always)]
    fn multiply<S: Simd>(
        &self,
        simd: S,
        block: usize,
        strips: &[Aligned<[f64; 8]>],
        tile: &mut Tile,
    ) {
        *tile = Tile::default();
        for first in (0..self.n_columns).step_by(COLUMN_CHUNK) {
            // Five or six rows at a time keep the multipliers busy within 16 registers.
            for top in [0, 6] {
                self.add_products::<S, 6>(simd, block * SIZE + top, first, strips, tile);
            }
            for top in [12, 17, 22, 27] {
                self.add_products::<S, 5>(simd, block * SIZE + top, first, strips, tile);
            }
        }
    }

    #[inline(always)]
    fn add_products<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        top: usize,
        first: usize,
        strips: &[Aligned<[f64; 8]>],
        tile: &mut Tile,
    ) {
        let rows: [_; ROWS] = std::array::from_fn(|index| &self.row(top + index)[first..]);
        let columns = first..self.n_columns.min(first + COLUMN_CHUNK);
        for (index, strip) in strips.chunks_exact(self.n_columns).enumerate() {
            let sums: [f64x8<S>; ROWS] = products(simd, rows, &strip[columns.clone()]);
            for (entries, sum) in tile.0[top % SIZE..].iter_mut().zip(sums) {
                let entries = &mut entries.as_chunks_mut().0[index];
                (f64x8::load_array_ref(simd, entries) + sum).store_array(entries);
            }
        }
    }
}

#[inline(always)]
fn sum_of_squares<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let mut total = Compensated::default();
    for chunk in values.chunks(COLUMN_CHUNK) {
        let mut sum = f64x8::splat(simd, 0.0);
        for values in chunk.as_chunks().0 {
            let values = f64x8::load_array_ref(simd, values);
            sum = values.mul_add(values, sum);
        }
        total.add(sum.reduce_sum());
    }
    total.sum
}

impl Tiled for WideRows<'_> {
    fn n_rows(&self) -> usize {
        self.rows.len()
    }

    fn tile_cost(&self) -> f64 {
        300.0 + 16.0 * self.n_columns as f64
    }

    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()> {
        let Scratch { tile, strips, .. } = scratch;
        self.pack(panel.index, strips)?;
        let first = panel.index * SIZE;
        let panel_norms = &self.squared_norms[first..first + SIZE];
        for place in panel.places() {
            dispatch!(self.level, simd => self.multiply(simd, place.block, strips, tile));
            for (row, entries) in (place.block * SIZE..self.rows.len()).zip(&mut tile.0) {
                let own_norm = self.squared_norms[row];
                // The comparison also fails for norms that overflowed.
                let is_reliable = |entry: f64, norm: f64| entry > CANCELLATION * (own_norm + norm);
                let mut all_reliable = true;
                for (entry, &norm) in entries.iter_mut().zip(panel_norms) {
                    *entry = (own_norm + norm) - 2.0 * *entry;
                    all_reliable &= is_reliable(*entry, norm) & entry.is_finite();
                }
                if !all_reliable {
                    for lane in (row + 1).saturating_sub(first)..panel.width {
                        let entry = &mut entries[lane];
                        if !(is_reliable(*entry, panel_norms[lane]) && entry.is_finite()) {
                            *entry = squared_distance(
                                self.rows[row],
                                self.rows[first + lane],
                                self.scale,
                            );
                        }
                    }
                }
            }
            visit(place, tile)?;
        }
        Ok(())
    }
}

impl Rows for WideRows<'_> {
    fn pair(&self, a: usize, b: usize, _: &mut Scratch) -> Result<f64> {
        Ok(squared_distance(self.rows[a], self.rows[b], self.scale))
    }

    fn pair_cost(&self) -> f64 {
        pair_cost(self.n_columns)
    }
}
