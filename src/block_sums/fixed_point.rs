//! The statistics of many splits, from tiles of the kernel rounded to integers.
//!
//! With s a split's marks, K the kernel matrix without its diagonal and r its row sums, sᵀKs and
//! sᵀr give all three block sums. For sᵀKs, each tile is tabulated, looked up by the split's marks
//! for its rows and masked by the marks for its columns.
//!
//! Integers are twice as many to a vector as float64, and their sums are exact in any order. An
//! entry is written with two digits in base 2²⁶. The statistic is linear in K, so each digit is
//! a pass of its own, and the second is needed only where the first leaves doubt.

use fearless_simd::{dispatch, f64x8, prelude::*, u32x16, u64x4, u64x8};

use super::tables::{BUILD_COST, LOOKUP_COST, Tables};
use super::weighted::{ColumnSums, RunningSums};
use crate::blocks::{Blocks, Counts, Estimator};
use crate::error::Result;
use crate::kernel::{Kernel, Labels};
use crate::memory;
use crate::parallel::Workers;
use crate::simd::{ROUNDER, accurate_sum};
use crate::splits::Batch;
use crate::tile::{self, Place, Region, SIZE, Tile};

/// A 32-bit lane adds up to 64 entries before it is widened.
pub const MAX_LEVEL: u64 = (1 << 26) - 1;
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
    /// Pairs of rows with one label are left out.
    labels: Option<&'a Labels>,
    /// The numbers of rows in x and in y.
    sizes: [usize; 2],
    low: f64,
    pub step: f64,
    levels: f64,
}

/// One digit's sums for a batch of splits.
pub struct DigitSums<'a> {
    fixed: &'a FixedPoint<'a>,
    digit: Digit,
    batch: &'a Batch,
    /// Per split, the entries above the diagonal whose row and column are both marked.
    marked_pairs: Vec<u64>,
    /// Per row, its sums over x and over y.
    pub rows: Vec<[u64; 2]>,
}

/// What one thread has summed.
struct Sums {
    tables: Box<Tables<[u32; 16]>>,
    rounded: Box<Tile<u32>>,
    marked_pairs: Vec<PartialSums>,
    /// The rows' sums over x, and over y.
    rows: [Vec<u64>; 2],
    observed: RunningSums,
}

/// A sum in four parts. Adding a vector to them is cheaper than adding up its lanes each time.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct PartialSums([u64; 4]);

impl<'a> FixedPoint<'a> {
    pub fn new(
        kernel: &'a dyn Kernel,
        labels: Option<&'a Labels>,
        (low, high): (f64, f64),
        sizes @ [m, n]: [usize; 2],
    ) -> Self {
        // Past 500,000 marked rows, fewer levels keep a split's sum within 63 bits.
        let most_marked = if labels.is_some() { m + n } else { m.min(n) };
        let levels = MAX_LEVEL.min(u64::MAX / (most_marked as u64).pow(2)) as f64;
        // A constant added to all entries cancels in the statistic, so only the range takes bits.
        let step = (high - low).max(1e-290) / levels;
        Self { kernel, labels, sizes, low, step, levels }
    }

    /// Sweeps the kernel. If `observed` is given, it is summed from the same tiles.
    pub fn sums<'b>(
        &'b self,
        digit: Digit,
        batch: &'b Batch,
        observed: Option<&ColumnSums>,
        workers: &Workers,
    ) -> Result<DigitSums<'b>> {
        let n_rows = self.kernel.n_rows();
        let new_sums = || {
            let rows = || memory::filled(0, n_rows.next_multiple_of(SIZE), PURPOSE);
            Ok(Sums {
                tables: Tables::new(),
                rounded: Box::default(),
                marked_pairs: vec![PartialSums::default(); batch.padded_len()],
                rows: [rows()?, rows()?],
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
                if let Some(labels) = self.labels {
                    labels.clear(place, &mut sums.rounded);
                }
                sums.add_margins(simd, place, self.sizes[0]);
                sums.add_splits(simd, batch.block(place.block), batch.block(place.panel));
            });
        };
        let cost = tile_cost(batch.padded_len());
        let threads = tile::sweep(self.kernel, Region::ALL, cost, workers, new_sums, visit)?;

        let marked_pairs = (0..batch.padded_len())
            .map(|split| threads.iter().flat_map(|sums| sums.marked_pairs[split].0).sum())
            .collect();
        let of_row = |row: usize| {
            [0, 1].map(|sample| threads.iter().map(|sums| sums.rows[sample][row]).sum())
        };
        let rows = memory::collect((0..n_rows).map(of_row), n_rows, PURPOSE)?;
        Ok(DigitSums { fixed: self, digit, batch, marked_pairs, rows })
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

impl DigitSums<'_> {
    /// What 1 stands for in this digit, and what 0 does.
    fn unit_and_offset(&self) -> (f64, f64) {
        let FixedPoint { low, step, levels, .. } = *self.fixed;
        match self.digit {
            Digit::First => (step, low),
            Digit::Second => (step / levels, -0.5 * step),
        }
    }

    fn row_sums(&self, part: impl Fn(u64) -> u64) -> Result<Vec<f64>> {
        let sums = self.rows.iter().map(|[over_x, over_y]| part(over_x + over_y) as f64);
        memory::collect(sums, self.rows.len(), PURPOSE)
    }

    /// Writes this digit's share of the statistics of splits that mark the smaller sample.
    pub fn of_rows(&self, estimator: Estimator, statistics: &mut [f64]) -> Result<()> {
        let FixedPoint { kernel, sizes, .. } = *self.fixed;
        let (m, n) = (sizes[0].min(sizes[1]) as f64, sizes[0].max(sizes[1]) as f64);
        let (mean_row_sum, marked_excess) = centered_sums(self.row_sums(|sum| sum)?, self.batch);
        let (unit, offset) = self.unit_and_offset();
        let [per_marked, per_unmarked] = [m, n].map(|size| unit / estimator.n_pairs(size));
        let per_cross = 2.0 * unit / (m * n);
        for (statistic, (&pairs, excess)) in
            statistics.iter_mut().zip(self.marked_pairs.iter().zip(marked_excess))
        {
            let within_marked = 2.0 * pairs as i64 as f64;
            let cross = (m * mean_row_sum + excess) - within_marked;
            let within_unmarked = (n * mean_row_sum - excess) - cross;
            *statistic =
                within_marked * per_marked + within_unmarked * per_unmarked - cross * per_cross;
        }

        if estimator == Estimator::Biased {
            let diagonal = (0..kernel.n_rows()).map(|row| match self.digit {
                Digit::First => kernel.diagonal(row) - offset,
                Digit::Second => -offset,
            });
            let (mean, marked_excess) =
                centered_sums(memory::collect(diagonal, kernel.n_rows(), PURPOSE)?, self.batch);
            for (statistic, excess) in statistics.iter_mut().zip(marked_excess) {
                *statistic += (mean + excess / m) / m + (mean - excess / n) / n;
            }
        }
        Ok(())
    }

    /// Writes this digit's share of the statistics of splits of groups.
    ///
    /// Either sample may be the smaller one by far, so the blocks are taken apart in integers.
    pub fn of_groups(&self, counts: &[Counts], statistics: &mut [f64]) -> Result<()> {
        // Halves of the row sums are short enough to add up exactly in floating point.
        let high = self.batch.marked_sums(&self.row_sums(|sum| sum >> 24)?);
        let low = self.batch.marked_sums(&self.row_sums(|sum| sum % (1 << 24))?);
        let total: i128 = self.rows.iter().flatten().map(|&sum| i128::from(sum)).sum();
        for (split, statistic) in statistics.iter_mut().enumerate() {
            let marked_rows = ((high[split] as i128) << 24) + low[split] as i128;
            let marked = 2 * i128::from(self.marked_pairs[split]);
            let within = [marked, total - 2 * marked_rows + marked].map(|sum| sum as f64);
            let sums = Blocks { within, between: (marked_rows - marked) as f64 };
            *statistic = self.unit_and_offset().0 * sums.per(counts[split].pairs).mmd2();
        }
        Ok(())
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
    fn add_margins<S: Simd>(&mut self, simd: S, place: Place, n_x: usize) {
        let [top, left] = [place.block * SIZE, place.panel * SIZE];
        let [rows_of_x, columns_of_x] =
            [top, left].map(|first| n_x.clamp(first, first + SIZE) - first);
        for (sample, rows) in [0..rows_of_x, rows_of_x..SIZE].into_iter().enumerate() {
            if rows.is_empty() {
                continue;
            }
            let mut columns = [u32x16::splat(simd, 0); 2];
            for (row, entries) in (top + rows.start..).zip(&self.rounded.0[rows]) {
                let halves = [
                    u32x16::from_slice(simd, &entries[..16]),
                    u32x16::from_slice(simd, &entries[16..]),
                ];
                columns = [columns[0] + halves[0], columns[1] + halves[1]];
                let sum = u64::from((halves[0] + halves[1]).reduce_sum());
                if columns_of_x.is_multiple_of(SIZE) {
                    self.rows[usize::from(columns_of_x == 0)][row] += sum;
                } else {
                    let over_x = u64::from(entries[..columns_of_x].iter().sum::<u32>());
                    self.rows[0][row] += over_x;
                    self.rows[1][row] += sum - over_x;
                }
            }
            for (totals, sums) in self.rows[sample][left..].chunks_exact_mut(16).zip(columns) {
                let sums = totals.iter_mut().zip(sums.to_array());
                sums.for_each(|(total, sum)| *total += u64::from(sum));
            }
        }
    }

    #[inline(always)]
    fn add_splits<S: Simd>(&mut self, simd: S, row_marks: &[u32], column_marks: &[u32]) {
        let halves = self.rounded.0.as_flattened().as_chunks::<16>().0;
        let rows = halves.as_chunks::<2>().0.first_chunk().expect("a tile has 32 rows");
        self.tables.build::<S, u32x16<S>>(simd, rows);

        let (zero, bits) = (u32x16::splat(simd, 0), u32x16::from_fn(simd, |lane| 1 << lane));
        let tables = &*self.tables;
        let marks = row_marks.iter().zip(column_marks);
        for ((&rows, &columns), PartialSums(parts)) in marks.zip(&mut self.marked_pairs) {
            let [left, right]: [u32x16<S>; 2] = tables.sum(simd, rows);
            let columns = u32x16::splat(simd, columns);
            let sum = (columns & bits).simd_eq(0).select(zero, left)
                + (columns & (bits << 16)).simd_eq(0).select(zero, right);
            let (low, high) = sum.pairwise_widening_add().split();
            (u64x4::load_array_ref(simd, parts) + low + high).store_array(parts);
        }
    }
}
