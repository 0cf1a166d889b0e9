//! The statistics of many splits, from tiles of the kernel rounded to integers.
//!
//! With s a split's marks, K the kernel matrix without its diagonal and r its row sums, sᵀKs and
//! sᵀr give all three block sums. For sᵀKs, each tile is tabulated, looked up by the split's marks
//! for its rows and masked by the marks for its columns.
//!
//! Integers are twice as many to a vector as float64, and their sums are exact in any order. An
//! entry is written with two digits in base 2²⁶. The statistic is linear in K, so each digit is
//! a pass of its own, and the second is needed only where the first leaves doubt.

use fearless_simd::{dispatch, f64x8, mask32x16, prelude::*, u32x16, u64x8};

use super::Estimator;
use super::tables::{BUILD_COST, LOOKUP_COST, Tables};
use super::weighted::{ColumnSums, RunningSums};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::memory;
use crate::parallel::Workers;
use crate::simd::{ROUNDER, accurate_sum};
use crate::splits::Batch;
use crate::tile::{self, Place, Region, SIZE, Tile};

/// A 32-bit lane adds up to 64 entries before it is widened.
const MAX_LEVEL: u64 = (1 << 26) - 1;
const PURPOSE: &str = "the row sums";

/// The cost of one tile for a batch of `n_splits`.
pub fn tile_cost(n_splits: usize) -> f64 {
    150.0 + BUILD_COST + LOOKUP_COST * n_splits as f64
}

#[derive(Clone, Copy, PartialEq)]
pub enum Digit {
    First,
    Second,
}

/// A kernel whose entries are `low + step × (first + second / levels − ½)`.
pub struct FixedPoint<'a> {
    kernel: &'a dyn Kernel,
    estimator: Estimator,
    /// The sizes of the marked and the unmarked sample.
    sizes: (f64, f64),
    low: f64,
    pub step: f64,
    levels: f64,
}

/// What one thread has summed.
struct Sums {
    tables: Box<Tables<[u32; 16]>>,
    rounded: Box<Tile<u32>>,
    /// Per split, the entries whose row and column are both marked.
    marked_pairs: Vec<u64>,
    rows: Vec<u64>,
    observed: RunningSums,
}

impl<'a> FixedPoint<'a> {
    pub fn new(
        kernel: &'a dyn Kernel,
        (low, high): (f64, f64),
        sizes: (usize, usize),
        estimator: Estimator,
    ) -> Self {
        // Past 500,000 marked rows, fewer levels keep a split's sum within 63 bits.
        let levels = MAX_LEVEL.min(u64::MAX / (sizes.0 as u64).pow(2)) as f64;
        // A constant added to all entries cancels in the statistic, so only the range takes bits.
        let step = (high - low).max(1e-290) / levels;
        Self { kernel, estimator, sizes: (sizes.0 as f64, sizes.1 as f64), low, step, levels }
    }

    /// Writes this digit's share of each split's statistic. If `observed` is given, it is summed
    /// from the same tiles.
    pub fn evaluate(
        &self,
        digit: Digit,
        batch: &Batch,
        observed: Option<&ColumnSums>,
        statistics: &mut [f64],
        workers: &Workers,
    ) -> Result<()> {
        let (marked_pairs, row_sums) = self.sum_tiles(digit, batch, observed, workers)?;
        let (mean_row_sum, marked_excess) = centered_sums(row_sums, batch);

        let (m, n) = self.sizes;
        let (unit, offset) = match digit {
            Digit::First => (self.step, self.low),
            Digit::Second => (self.step / self.levels, -0.5 * self.step),
        };
        let [per_marked, per_unmarked] = [m, n].map(|size| unit / self.estimator.n_pairs(size));
        let per_cross = 2.0 * unit / (m * n);
        for (statistic, (&pairs, excess)) in
            statistics.iter_mut().zip(marked_pairs.iter().zip(marked_excess))
        {
            let within_marked = 2.0 * pairs as i64 as f64;
            let cross = (m * mean_row_sum + excess) - within_marked;
            let within_unmarked = (n * mean_row_sum - excess) - cross;
            *statistic =
                within_marked * per_marked + within_unmarked * per_unmarked - cross * per_cross;
        }

        if self.estimator == Estimator::Biased {
            let n_rows = self.kernel.n_rows();
            let diagonal = (0..n_rows).map(|row| match digit {
                Digit::First => self.kernel.diagonal(row) - offset,
                Digit::Second => -offset,
            });
            let (mean, marked_excess) =
                centered_sums(memory::collect(diagonal, n_rows, PURPOSE)?, batch);
            for (statistic, excess) in statistics.iter_mut().zip(marked_excess) {
                *statistic += (mean + excess / m) / m + (mean - excess / n) / n;
            }
        }
        Ok(())
    }

    /// Each split's sum over the marked pairs above the diagonal, and the whole matrix's row sums.
    fn sum_tiles(
        &self,
        digit: Digit,
        batch: &Batch,
        observed: Option<&ColumnSums>,
        workers: &Workers,
    ) -> Result<(Vec<u64>, Vec<f64>)> {
        let n_rows = self.kernel.n_rows();
        let new_sums = || {
            Ok(Sums {
                tables: Tables::new(),
                rounded: Box::default(),
                marked_pairs: vec![0; batch.padded_len()],
                rows: memory::filled(0, n_rows.next_multiple_of(SIZE), PURPOSE)?,
                observed: RunningSums::default(),
            })
        };
        let visit = |sums: &mut Sums, place: Place, tile: &Tile| {
            if let Some(observed) = observed {
                observed.add(&mut sums.observed, place, tile);
            }
            dispatch!(workers.level(), simd => {
                self.round(simd, digit, tile, &mut sums.rounded);
                sums.rounded.clear_unused(place);
                sums.add_margins(simd, place);
                sums.add_splits(simd, batch.block(place.block), batch.block(place.panel));
            });
        };
        let cost = tile_cost(batch.padded_len());
        let threads = tile::sweep(self.kernel, Region::ALL, cost, workers, new_sums, visit)?;

        let total = threads.into_iter().reduce(|mut total, sums| {
            total
                .marked_pairs
                .iter_mut()
                .zip(sums.marked_pairs)
                .for_each(|(total, sum)| *total += sum);
            total.rows.iter_mut().zip(sums.rows).for_each(|(total, sum)| *total += sum);
            total
        });
        let Sums { marked_pairs, rows, .. } = total.expect("at least one thread ran");
        let row_sums = rows[..n_rows].iter().map(|&sum| sum as f64);
        Ok((marked_pairs, memory::collect(row_sums, n_rows, PURPOSE)?))
    }

    #[inline(always)]
    fn round<S: Simd>(&self, simd: S, digit: Digit, tile: &Tile, rounded: &mut Tile<u32>) {
        let per_step = 1.0 / self.step;
        let outputs = rounded.0.as_flattened_mut().as_chunks_mut().0;
        for (values, output) in tile.vectors().as_chunks::<2>().0.iter().zip(outputs) {
            let mut bits = [u64x8::splat(simd, 0); 2];
            for (bits, values) in bits.iter_mut().zip(values) {
                let steps = (f64x8::load_array_ref(simd, values) - self.low) * per_step;
                let mut level = steps + ROUNDER;
                if digit == Digit::Second {
                    level = (steps - (level - ROUNDER) + 0.5).mul_add(self.levels, ROUNDER);
                }
                *bits = level.to_bits();
            }
            bits[0].narrow(bits[1]).store_array(output);
        }
    }
}

/// The mean of `values`, and each split's sum of the marked values' excess over it.
/// Without the mean, long sums would lose the digits in which splits differ.
fn centered_sums(mut values: Vec<f64>, batch: &Batch) -> (f64, Vec<f64>) {
    let mean = accurate_sum(values.iter().copied()) / values.len() as f64;
    values.iter_mut().for_each(|value| *value -= mean);
    (mean, batch.marked_sums(&values))
}

impl Sums {
    /// Adds the tile's row sums and, as the matrix is symmetric, its column sums.
    #[inline(always)]
    fn add_margins<S: Simd>(&mut self, simd: S, place: Place) {
        let mut columns = [u32x16::splat(simd, 0); 2];
        let totals = self.rows[place.block * SIZE..].as_chunks_mut().0;
        for (rows, totals) in self.rounded.0.as_chunks::<8>().0.iter().zip(totals) {
            let mut sums = [u32x16::splat(simd, 0); 8];
            for (sum, row) in sums.iter_mut().zip(rows) {
                let halves =
                    [u32x16::from_slice(simd, &row[..16]), u32x16::from_slice(simd, &row[16..])];
                columns = [columns[0] + halves[0], columns[1] + halves[1]];
                *sum = halves[0] + halves[1];
            }
            add_lanes(simd, sums, totals);
        }
        for (totals, sums) in self.rows[place.panel * SIZE..].chunks_exact_mut(16).zip(columns) {
            totals
                .iter_mut()
                .zip(sums.to_array())
                .for_each(|(total, sum)| *total += u64::from(sum));
        }
    }

    #[inline(always)]
    fn add_splits<S: Simd>(&mut self, simd: S, row_marks: &[u32], column_marks: &[u32]) {
        let halves = self.rounded.0.as_flattened().as_chunks::<16>().0;
        let rows = halves.as_chunks::<2>().0.first_chunk().expect("a tile has 32 rows");
        self.tables.build::<S, u32x16<S>>(simd, rows);

        let zero = u32x16::splat(simd, 0);
        let marks = row_marks.as_chunks::<8>().0.iter().zip(column_marks.as_chunks::<8>().0);
        for ((row_marks, column_marks), totals) in marks.zip(self.marked_pairs.as_chunks_mut().0) {
            let mut sums = [zero; 8];
            for (split, sum) in sums.iter_mut().enumerate() {
                let [left, right]: [u32x16<S>; 2] = self.tables.sum(simd, row_marks[split]);
                let columns = u64::from(column_marks[split]);
                *sum = mask32x16::from_bitmask(simd, columns).select(left, zero)
                    + mask32x16::from_bitmask(simd, columns >> 16).select(right, zero);
            }
            add_lanes(simd, sums, totals);
        }
    }
}

/// Adds the sum of each vector's lanes to its total. Eight at once share their shuffles.
#[inline(always)]
fn add_lanes<S: Simd>(simd: S, vectors: [u32x16<S>; 8], totals: &mut [u64; 8]) {
    let mut sums = [u64x8::splat(simd, 0); 8];
    for (sum, vector) in sums.iter_mut().zip(vectors) {
        *sum = vector.pairwise_widening_add();
    }
    for len in [4, 2, 1] {
        for index in 0..len {
            let (even, odd) = sums[2 * index].deinterleave(sums[2 * index + 1]);
            sums[index] = even + odd;
        }
    }
    (u64x8::load_array_ref(simd, totals) + sums[0]).store_array(totals);
}
