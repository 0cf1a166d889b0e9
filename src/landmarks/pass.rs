//! The one pass over the rows, which sums k(row, landmark) for each cell and landmark.
//!
//! Rows come in chunks, and landmarks in *strips* of 16. A chunk's squared distances to one strip
//! stay in the L1 cache while the kernel of each bandwidth is taken from them. Kernel values are
//! rounded to integers, so their sums are exact, whatever the threads and the blocks.

use std::ops::Range;
use std::sync::Mutex;

use fearless_simd::{dispatch, f32x16, i32x16, prelude::*, u32x16};

use super::space::{Block, PURPOSE, RareIndex, Rounded, Space};
use crate::bins::Deal;
use crate::error::{Result, refuse};
use crate::memory;
use crate::parallel::Workers;
use crate::simd::{Aligned, products};

/// The integer that stands for a kernel value of 1.
pub const ONE: f32 = (1 << 24) as f32;
/// This many kernel values fit a 32-bit sum.
const MOST_PENDING: usize = 255;
const LANES: usize = 16;
/// The rows whose sums are in registers together.
const REGISTER_ROWS: usize = 6;
const CHUNK_ROWS: usize = 32 * REGISTER_ROWS;
/// Chunks of wide rows are shorter, to stay within this many values and so in the L2 cache.
const CHUNK_VALUES: usize = 72 << 10;
/// Up to this many columns are subtracted directly. More go through inner products.
const NARROW: usize = 24;
/// An inner product that leaves less than this share of the squared norms is not trusted.
const CANCELLATION: f32 = 1.0 / 64.0;

type Lanes<T> = Aligned<[T; LANES]>;

pub struct Pass {
    space: Space,
    landmarks: Rounded,
    /// The landmarks in use.
    kept: Vec<usize>,
    /// For each strip and column, the landmarks' values.
    strips: Vec<Lanes<f32>>,
    squared_norms: Vec<Lanes<f32>>,
    rare: RareIndex,
    /// For each bandwidth, the kernel's binary exponent per unit of squared distance.
    slopes: Vec<f32>,
}

/// One thread's buffers, and the sums that it has not yet handed in.
#[derive(Default)]
struct Pending {
    /// For each strip, bandwidth and cell.
    sums: Vec<Lanes<u32>>,
    /// For each cell, how many rows `sums` holds.
    counts: Vec<usize>,
    rows: Rounded,
    cells: Vec<usize>,
    squared_norms: Vec<f32>,
    distances: Vec<Lanes<f32>>,
    /// For each strip and row, the rare columns' share of the distances.
    rare_distances: Vec<Lanes<f32>>,
    rare_row: Vec<f64>,
}

impl Pass {
    pub fn new(
        space: Space,
        landmarks: Rounded,
        kept: &[usize],
        bandwidths: &[f64],
    ) -> Result<Self> {
        let (width, n_strips) = (space.width(), kept.len().div_ceil(LANES));
        let mut strips = memory::filled(Lanes::<f32>::default(), n_strips * width, PURPOSE)?;
        let mut squared_norms = vec![Lanes::<f32>::default(); n_strips];
        for (index, &landmark) in kept.iter().enumerate() {
            let (strip, lane, row) = (index / LANES, index % LANES, landmarks.row(landmark));
            strips[strip * width..].iter_mut().zip(row).for_each(|(lanes, &v)| lanes.0[lane] = v);
            squared_norms[strip].0[lane] = sum_of_squares(row, row, |value, _| value);
        }
        let rare = RareIndex::new(&space, &landmarks, kept.iter().copied())?;
        let slope =
            |&bandwidth: &f64| (super::slope(&space, bandwidth) * std::f64::consts::LOG2_E) as f32;
        let slopes = bandwidths.iter().map(slope).collect();
        Ok(Self { space, landmarks, kept: kept.to_vec(), strips, squared_norms, rare, slopes })
    }

    /// The block's sums for each bandwidth, cell and kept landmark, in that order.
    pub fn sums(&self, block: Block, deal: &Deal, workers: &Workers) -> Result<Vec<u64>> {
        let n_rows = self.space.count_rows(block.values)?;
        if block.first_row.saturating_add(n_rows) > deal.n_rows {
            refuse!("a block of x or y has more rows than its shape says; rebuild the array");
        }
        let (n_strips, n_sums) = (self.squared_norms.len(), self.slopes.len() * deal.n_cells());
        let totals = Mutex::new(memory::filled(0, n_sums * self.kept.len(), PURPOSE)?);
        let new_pending = || {
            Ok(Pending {
                sums: memory::filled(Lanes::default(), n_strips * n_sums, PURPOSE)?,
                counts: vec![0; deal.n_cells()],
                distances: vec![Lanes::default(); CHUNK_ROWS],
                ..Default::default()
            })
        };

        let rare_width = if self.landmarks.rare.is_empty() { 0 } else { self.kept.len() };
        let fitting = CHUNK_VALUES / (self.space.width() + rare_width) / REGISTER_ROWS;
        let chunk_rows = (fitting.max(4) * REGISTER_ROWS).min(CHUNK_ROWS);
        let per_pair = 0.25 * self.slopes.len() as f64 + 0.02 * self.space.width() as f64;
        let row_cost = 20.0 + per_pair * self.kept.len() as f64 + 2.0 * rare_width as f64;
        workers.expect(row_cost * n_rows as f64);
        let add_chunk = |pending: &mut Pending, first: usize| {
            let rows = first..n_rows.min(first + chunk_rows);
            self.deal(block.first_row + first..block.first_row + rows.end, deal, pending, &totals);
            dispatch!(workers.level(), simd => self.add_chunk(simd, block, rows.clone(), pending))?;
            workers.tick(row_cost * rows.len() as f64)
        };
        let chunks = (0..n_rows).step_by(chunk_rows);
        for mut pending in workers.run(chunks, row_cost * n_rows as f64, new_pending, add_chunk)? {
            (0..deal.n_cells()).for_each(|cell| self.hand_in(cell, &mut pending, &totals));
        }
        Ok(totals.into_inner().expect("no thread panicked"))
    }

    /// Finds the rows' cells, and makes room in the sums of those that could overflow.
    fn deal(
        &self,
        rows: Range<usize>,
        deal: &Deal,
        pending: &mut Pending,
        totals: &Mutex<Vec<u64>>,
    ) {
        let mut cells = std::mem::take(&mut pending.cells);
        cells.clear();
        cells.extend(rows.map(|row| deal.cell(row)));
        cells.iter().for_each(|&cell| pending.counts[cell] += 1);
        for &cell in &cells {
            if pending.counts[cell] > MOST_PENDING {
                self.hand_in(cell, pending, totals);
                pending.counts[cell] = cells.iter().filter(|&&other| other == cell).count();
            }
        }
        pending.cells = cells;
    }

    /// Moves a cell's pending sums to the totals.
    fn hand_in(&self, cell: usize, pending: &mut Pending, totals: &Mutex<Vec<u64>>) {
        let (n_cells, n_kept) = (pending.counts.len(), self.kept.len());
        let mut totals = totals.lock().expect("no thread panicked");
        for at in (0..self.slopes.len()).map(|bandwidth| bandwidth * n_cells + cell) {
            let strips = pending.sums[at..].iter_mut().step_by(self.slopes.len() * n_cells);
            for (totals, sums) in totals[at * n_kept..][..n_kept].chunks_mut(LANES).zip(strips) {
                let sums = std::mem::take(sums).0;
                totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += u64::from(sum));
            }
        }
    }

    #[inline(always)]
    fn add_chunk<S: Simd>(
        &self,
        simd: S,
        block: Block,
        rows: Range<usize>,
        pending: &mut Pending,
    ) -> Result<()> {
        let (n_rows, width, n_cells) = (rows.len(), self.space.width(), pending.counts.len());
        self.space.round(block, rows, &mut pending.rows)?;
        pending.rows.dense.resize(n_rows.next_multiple_of(REGISTER_ROWS) * width, 0.0);
        if width > NARROW {
            pending.squared_norms.clear();
            for row in pending.rows.dense.chunks_exact(width) {
                pending.squared_norms.push(sum_of_squares(row, row, |value, _| value));
            }
        }
        self.find_rare_distances(pending);

        let Pending { sums, rows, cells, squared_norms, distances, rare_distances, .. } = pending;
        for (strip, sums) in sums.chunks_exact_mut(self.slopes.len() * n_cells).enumerate() {
            if width > NARROW {
                self.multiply(simd, strip, rows, squared_norms, distances);
            } else {
                subtract(simd, &self.strips[strip * width..][..width], rows, distances);
            }
            if !rare_distances.is_empty() {
                for (lanes, rare) in
                    distances.iter_mut().zip(&rare_distances[strip * n_rows..][..n_rows])
                {
                    let rare = f32x16::load_array_ref(simd, &rare.0);
                    (f32x16::load_array_ref(simd, &lanes.0) + rare).store_array(&mut lanes.0);
                }
            }
            for (sums, &slope) in sums.chunks_exact_mut(n_cells).zip(&self.slopes) {
                for (lanes, &cell) in distances.iter().zip(&*cells) {
                    let kernel = scaled_exp2(simd, f32x16::load_array_ref(simd, &lanes.0) * slope);
                    let sums = &mut sums[cell].0;
                    (u32x16::load_array_ref(simd, sums) + kernel).store_array(sums);
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn find_rare_distances(&self, pending: &mut Pending) {
        let Pending { rows, rare_distances, rare_row, .. } = pending;
        let n_rows = rows.rare.len();
        rare_distances.resize(self.squared_norms.len() * n_rows, Lanes::default());
        for (index, row) in rows.rare.iter().enumerate() {
            self.rare.distances(row, rare_row);
            for (strip, distances) in rare_row.chunks(LANES).enumerate() {
                for (lane, &distance) in
                    rare_distances[strip * n_rows + index].0.iter_mut().zip(distances)
                {
                    *lane = distance as f32;
                }
            }
        }
    }

    /// The rows' squared distances to a strip, from inner products where those do not cancel.
    #[inline(always)]
    fn multiply<S: Simd>(
        &self,
        simd: S,
        strip: usize,
        rows: &Rounded,
        squared_norms: &[f32],
        distances: &mut [Lanes<f32>],
    ) {
        let columns = &self.strips[strip * rows.width..][..rows.width];
        for top in (0..rows.len()).step_by(REGISTER_ROWS) {
            let group = std::array::from_fn(|index| rows.row(top + index));
            let sums: [f32x16<S>; REGISTER_ROWS] = products(simd, group, columns);
            for (lanes, sum) in distances[top..].iter_mut().zip(sums) {
                sum.store_array(&mut lanes.0);
            }
        }
        let strip_norms = f32x16::load_array_ref(simd, &self.squared_norms[strip].0);
        for (row, (lanes, &norm)) in distances.iter_mut().zip(squared_norms).enumerate() {
            let norms = strip_norms + norm;
            let distance = f32x16::load_array_ref(simd, &lanes.0).mul_add(-2.0, norms);
            distance.store_array(&mut lanes.0);
            let mut close = distance.simd_lt(norms * CANCELLATION).to_bitmask();
            while close != 0 {
                let lane = close.trailing_zeros() as usize;
                close &= close - 1;
                // The lanes that fill up the last strip hold zeros, which never cancel.
                let landmark = self.landmarks.row(self.kept[strip * LANES + lane]);
                lanes.0[lane] = sum_of_squares(rows.row(row), landmark, |a, b| a - b);
            }
        }
    }
}

/// The rows' squared distances to a strip, from their differences.
#[inline(always)]
fn subtract<S: Simd>(simd: S, strip: &[Lanes<f32>], rows: &Rounded, distances: &mut [Lanes<f32>]) {
    // Differences need registers of their own, so fewer rows fit than for products.
    const ROWS: usize = REGISTER_ROWS / 2;
    let width = strip.len();
    for (group, distances) in
        rows.dense.chunks_exact(ROWS * width).zip(distances.as_chunks_mut::<ROWS>().0)
    {
        let group: [&[f32]; ROWS] = std::array::from_fn(|row| &group[row * width..][..width]);
        let mut sums = [f32x16::splat(simd, 0.0); ROWS];
        for column in 0..width {
            let landmarks = f32x16::load_array_ref(simd, &strip[column].0);
            for row in 0..ROWS {
                let difference = landmarks - group[row][column];
                sums[row] = difference.mul_add(difference, sums[row]);
            }
        }
        for (lanes, sum) in distances.iter_mut().zip(sums) {
            sum.store_array(&mut lanes.0);
        }
    }
}

/// The sum over the columns of the square of `term`.
#[inline(always)]
fn sum_of_squares(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]).powi(2);
        }
    }
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b).powi(2)).sum();
    sums.iter().sum::<f32>() + rest
}

/// [`ONE`] × 2^x for x ≤ 0, rounded down to an integer.
#[inline(always)]
fn scaled_exp2<S: Simd>(simd: S, x: f32x16<S>) -> u32x16<S> {
    /// Adding this rounds a small float to an integer, which lands in the low bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    /// The best polynomial for 2^r on |r| ≤ ½ that is exact at 0. Its relative error is 1e-7.
    const TERMS: [f32; 6] =
        [1.0, 0.693_147, 0.240_222_42, 0.055_507_336, 0.009_671_513, 0.001_326_472_7];
    let x = x.max(-30.0);
    let rounded = x + ROUNDER;
    let r = x - (rounded - ROUNDER);
    let mut series = f32x16::splat(simd, ONE * TERMS[5]);
    for term in TERMS[..5].iter().rev() {
        series = series.mul_add(r, ONE * term);
    }
    let bits: u32x16<S> = series.to_bits() + (rounded.to_bits() << 23);
    f32x16::from_bits(bits).to_int::<i32x16<S>>().cast_unsigned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::InstructionSet;

    #[test]
    fn the_kernel_is_within_a_few_units_and_exact_at_both_ends() {
        for set in InstructionSet::available() {
            let at =
                |x: f32| dispatch!(set.level, simd => scaled_exp2(simd, f32x16::splat(simd, x))[0]);
            assert_eq!([at(-0.0), at(-25.0), at(f32::NEG_INFINITY)], [1 << 24, 0, 0]);
            for x in (0..100_000).map(|step| -26.0 * (step as f32 / 1e5).powi(2)) {
                let error = f64::from(at(x)) - f64::from(ONE) * f64::from(x).exp2();
                assert!(error.abs() < 4.0, "{} at {x}", set.name);
            }
        }
    }
}
