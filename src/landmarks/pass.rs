//! The one pass over the rows, which sums k(row, landmark) for each cell and landmark.
//!
//! Rows come in chunks, and landmarks in *strips* of 16. A few rows' squared distances to one strip
//! stay in registers while the kernel of each bandwidth is taken from them. Kernel values are
//! rounded to integers, so their sums are exact, whatever the threads and the blocks.
//!
//! Rows near the center get their distances from inner products. For the others those would cancel,
//! so they take direct differences, at twice the cost.

use std::sync::Mutex;

use fearless_simd::{dispatch, f32x16, i32x16, prelude::*, u32x16};

use super::plan::Part;
use super::projection::{Buffers, Projection};
use super::space::{PURPOSE, RareIndex, Rounded, Space};
use crate::error::Result;
use crate::kernel::Shape;
use crate::layout::{Block, BlockCells};
use crate::memory;
use crate::parallel::Workers;
use crate::simd::{Aligned, ROUNDER_32, products};

/// The integer that stands for a kernel value of 1.
pub const ONE: f32 = (1 << 24) as f32;
/// This many kernel values fit a 32-bit sum.
const MOST_PENDING: usize = 255;
pub const LANES: usize = 16;
/// The rows whose sums are in registers together.
const REGISTER_ROWS: usize = 6;
const CHUNK_ROWS: usize = 32 * REGISTER_ROWS;
/// Chunks of wide rows are shorter, to stay within this many values and so in the L2 cache.
const CHUNK_VALUES: usize = 72 << 10;
/// A row is near the center if its squared norm makes a binary exponent of at most this. The
/// rounding of its inner products then changes no kernel value by more than a few millionths.
const NEAR: f32 = 4.0;
/// A root would magnify the rounding in a row's distance from its copy. With the norms shrunk by
/// this factor, that distance comes out below 0, and is taken as 0.
const BELOW_ROUNDING: f32 = 1.0 - 8.0 * f32::EPSILON;

pub type Lanes<T> = Aligned<[T; LANES]>;

pub struct Pass {
    space: Space,
    /// For the sketch of wide rows, what shortens them before they meet the landmarks.
    projection: Option<Projection>,
    /// The number of columns in which rows meet the landmarks.
    width: usize,
    /// The number of landmarks in use.
    n_kept: usize,
    /// The number of sums for one cell and bandwidth.
    n_sums: usize,
    is_sparse: bool,
    /// For each strip and column, the landmarks' values.
    strips: Vec<Lanes<f32>>,
    squared_norms: Vec<Lanes<f32>>,
    rare: RareIndex,
    /// For each bandwidth, the kernel's binary exponent per unit of squared distance, or of
    /// distance if it `takes_roots`.
    slopes: Vec<f32>,
    takes_roots: bool,
}

/// One thread's buffers, and the sums that it has not yet handed in.
#[derive(Default)]
struct Pending {
    /// For each strip, bandwidth and cell. One more cell takes the rows that fill up a group.
    sums: Vec<Lanes<u32>>,
    /// For each cell, how many rows `sums` holds.
    counts: Vec<usize>,
    rows: Rounded,
    cells: Vec<usize>,
    /// For each strip and row, the rare columns' share of the distances.
    rare_distances: Vec<Lanes<f32>>,
    rare_row: Vec<f64>,
    projection: Buffers,
}

impl Pass {
    pub fn new(space: Space, landmarks: &Rounded, shape: Shape, part: &Part) -> Result<Self> {
        let Part { bandwidths, subspace, kept } = part;
        let (width, n_strips) = (landmarks.width, kept.len().div_ceil(LANES));
        let mut strips = memory::filled(Lanes::<f32>::default(), n_strips * width, PURPOSE)?;
        let mut squared_norms = vec![Lanes::<f32>::default(); n_strips];
        for (index, &landmark) in kept.iter().enumerate() {
            let (strip, lane, row) = (index / LANES, index % LANES, landmarks.row(landmark));
            strips[strip * width..].iter_mut().zip(row).for_each(|(lanes, &v)| lanes.0[lane] = v);
            squared_norms[strip].0[lane] = squared_norm(row);
        }
        let rare = RareIndex::new(&space, landmarks, kept.iter().copied())?;
        let slopes = Vec::from_iter(bandwidths.iter().map(|&it| space.slope(shape, it)));
        Ok(Self {
            space,
            projection: subspace.as_ref().map(|it| Projection::new(it, &slopes)).transpose()?,
            width,
            n_kept: kept.len(),
            n_sums: part.width(),
            is_sparse: !landmarks.rare.is_empty(),
            strips,
            squared_norms,
            rare,
            slopes: slopes.iter().map(|slope| (slope * std::f64::consts::LOG2_E) as f32).collect(),
            takes_roots: shape != Shape::Gaussian,
        })
    }

    pub fn row_cost(&self) -> f64 {
        let n_bandwidths = self.slopes.len() as f64;
        let per_pair = 0.25 * n_bandwidths + 0.02 * self.width as f64;
        let linear = (0.3 + 0.1 * n_bandwidths) * (self.n_sums - self.n_kept) as f64;
        20.0 + (per_pair + 2.0 * f64::from(self.is_sparse)) * self.n_kept as f64 + linear
    }

    /// The block's sums for each bandwidth and cell, in that order.
    pub fn sums(&self, block: Block, cells: &BlockCells, workers: &Workers) -> Result<Vec<u64>> {
        let BlockCells { n_rows, n_cells, .. } = *cells;
        let (n_strips, n_bandwidths) = (self.squared_norms.len(), self.slopes.len());
        let totals = Mutex::new(memory::filled(0, n_bandwidths * n_cells * self.n_sums, PURPOSE)?);
        let new_pending = || {
            Ok(Pending {
                sums: memory::filled(
                    Lanes::default(),
                    n_strips * n_bandwidths * (n_cells + 1),
                    PURPOSE,
                )?,
                counts: vec![0; n_cells],
                projection: match &self.projection {
                    Some(projection) => projection.buffers(n_cells)?,
                    None => Buffers::default(),
                },
                ..Default::default()
            })
        };

        let rare_width = if self.is_sparse { self.n_kept } else { 0 };
        let fitting = CHUNK_VALUES / (self.width + rare_width) / REGISTER_ROWS;
        let chunk_rows = (fitting.max(4) * REGISTER_ROWS).min(CHUNK_ROWS);
        let row_cost = self.row_cost();
        let add_chunk = |pending: &mut Pending, first: usize| {
            let rows = first..n_rows.min(first + chunk_rows);
            cells.find(rows.clone(), &mut pending.cells);
            self.make_room(pending, &totals);
            let Pending { rows: rounded, cells, projection: buffers, .. } = pending;
            match &self.projection {
                Some(projection) => {
                    let rows = (&self.space, block, rows.clone());
                    projection.shorten(workers.level(), rows, cells, buffers, rounded)
                }
                None => {
                    dispatch!(workers.level(), _ => self.space.round(block, rows.clone(), rounded))
                }
            }?;
            dispatch!(workers.level(), simd => match self.takes_roots {
                true => self.add_chunk::<_, true>(simd, pending),
                false => self.add_chunk::<_, false>(simd, pending),
            });
            workers.tick(row_cost * rows.len() as f64)
        };
        let chunks = (0..n_rows).step_by(chunk_rows);
        for mut pending in workers.run(chunks, row_cost * n_rows as f64, new_pending, add_chunk)? {
            (0..n_cells).for_each(|cell| self.hand_in(cell, &mut pending, &totals));
        }
        Ok(totals.into_inner().expect("no thread panicked"))
    }

    /// Makes room in the sums of those of the chunk's cells that could overflow.
    fn make_room(&self, pending: &mut Pending, totals: &Mutex<Vec<u64>>) {
        let cells = std::mem::take(&mut pending.cells);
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
        let n_cells = pending.counts.len();
        let mut totals = totals.lock().expect("no thread panicked");
        for bandwidth in 0..self.slopes.len() {
            let totals = &mut totals[(bandwidth * n_cells + cell) * self.n_sums..][..self.n_sums];
            let (landmarks, linear) = totals.split_at_mut(self.n_kept);
            let strips = pending.sums[bandwidth * (n_cells + 1) + cell..].iter_mut();
            move_sums(strips.step_by(self.slopes.len() * (n_cells + 1)), landmarks);
            if let Some(projection) = &self.projection {
                move_sums(projection.pending(&mut pending.projection, cell, bandwidth), linear);
            }
        }
    }

    #[inline(always)]
    fn add_chunk<S: Simd, const ROOTS: bool>(&self, simd: S, pending: &mut Pending) {
        let (n_rows, width, n_cells) = (pending.cells.len(), self.width, pending.counts.len());
        self.find_rare_distances(pending);
        let Pending { sums, rows, cells, rare_distances, .. } = pending;
        let steepest = self.slopes.iter().fold(0.0, |steepest, slope| slope.abs().max(steepest));
        let steepest = if ROOTS { 0.5 * steepest * steepest } else { steepest };
        let mut near = Groups::<REGISTER_ROWS>::new(n_rows, n_cells);
        // Differences need registers of their own, so fewer rows fit than for products.
        let mut far = Groups::<{ REGISTER_ROWS - 2 }>::new(n_rows, n_cells);
        for (number, (values, &cell)) in rows.dense.chunks_exact(width).zip(&*cells).enumerate() {
            let norm = squared_norm(values);
            if norm * steepest <= NEAR {
                near.push(number, values, norm, cell);
            } else {
                far.push(number, values, norm, cell);
            }
        }

        for (strip, sums) in sums.chunks_exact_mut(self.slopes.len() * (n_cells + 1)).enumerate() {
            let landmarks = &self.strips[strip * width..][..width];
            let norms = f32x16::load_array_ref(simd, &self.squared_norms[strip].0);
            let rare = self.is_sparse.then(|| &rare_distances[strip * n_rows..][..n_rows]);
            for group in &near.groups {
                let mut distances: [f32x16<S>; _] = products(simd, group.values, landmarks);
                for (distance, norm) in distances.iter_mut().zip(group.squared_norms) {
                    let norms = if ROOTS { (norms + norm) * BELOW_ROUNDING } else { norms + norm };
                    *distance = distance.mul_add(-2.0, norms);
                }
                self.add_kernels::<_, _, ROOTS>(simd, group, distances, rare, sums, n_cells);
            }
            for group in &far.groups {
                let distances = subtract(simd, group.values, landmarks);
                self.add_kernels::<_, _, ROOTS>(simd, group, distances, rare, sums, n_cells);
            }
        }
    }

    /// Adds a group's kernel values at one strip to the sums of its cells.
    #[inline(always)]
    fn add_kernels<S: Simd, const N: usize, const ROOTS: bool>(
        &self,
        simd: S,
        group: &Group<N>,
        mut distances: [f32x16<S>; N],
        rare: Option<&[Lanes<f32>]>,
        sums: &mut [Lanes<u32>],
        n_cells: usize,
    ) {
        if let Some(rare) = rare {
            for (distance, number) in distances.iter_mut().zip(group.numbers) {
                *distance += f32x16::load_array_ref(simd, &rare[number].0);
            }
        }
        if ROOTS {
            for distance in &mut distances {
                *distance = distance.max(0.0).sqrt();
            }
        }
        for (bandwidth, &slope) in self.slopes.iter().enumerate() {
            for (distance, cell) in distances.into_iter().zip(group.cells) {
                let sums = &mut sums[bandwidth * (n_cells + 1) + cell].0;
                (u32x16::load_array_ref(simd, sums) + scaled_exp2(simd, distance * slope))
                    .store_array(sums);
            }
        }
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
}

/// Adds the `sums` to the `totals` and clears them. Lanes beyond the totals are padding.
fn move_sums<'a>(sums: impl IntoIterator<Item = &'a mut Lanes<u32>>, totals: &mut [u64]) {
    let mut totals = totals.iter_mut();
    for sums in sums {
        std::mem::take(sums)
            .0
            .into_iter()
            .zip(&mut totals)
            .for_each(|(sum, total)| *total += u64::from(sum));
    }
}

/// Rows of a chunk whose distances are in registers together.
struct Group<'a, const N: usize> {
    numbers: [usize; N],
    values: [&'a [f32]; N],
    squared_norms: [f32; N],
    cells: [usize; N],
}

/// Rows, `N` at a time. The last group is filled up with copies, which go to a spare cell.
struct Groups<'a, const N: usize> {
    groups: Vec<Group<'a, N>>,
    n_rows: usize,
    spare_cell: usize,
}

impl<'a, const N: usize> Groups<'a, N> {
    fn new(most_rows: usize, spare_cell: usize) -> Self {
        Self { groups: Vec::with_capacity(most_rows.div_ceil(N)), n_rows: 0, spare_cell }
    }

    #[inline(always)]
    fn push(&mut self, number: usize, values: &'a [f32], squared_norm: f32, cell: usize) {
        let at = self.n_rows % N;
        if at == 0 {
            self.groups.push(Group {
                numbers: [number; N],
                values: [values; N],
                squared_norms: [squared_norm; N],
                cells: [self.spare_cell; N],
            });
        }
        let group = &mut self.groups[self.n_rows / N];
        (group.numbers[at], group.values[at]) = (number, values);
        (group.squared_norms[at], group.cells[at]) = (squared_norm, cell);
        self.n_rows += 1;
    }
}

/// The rows' squared distances to a strip, from their differences.
#[inline(always)]
fn subtract<S: Simd, const N: usize>(
    simd: S,
    mut rows: [&[f32]; N],
    strip: &[Lanes<f32>],
) -> [f32x16<S>; N] {
    for row in &mut rows {
        *row = &row[..strip.len()];
    }
    let mut sums = [f32x16::splat(simd, 0.0); N];
    for column in 0..strip.len() {
        let landmarks = f32x16::load_array_ref(simd, &strip[column].0);
        for (sum, row) in sums.iter_mut().zip(rows) {
            let difference = landmarks - row[column];
            *sum = difference.mul_add(difference, *sum);
        }
    }
    sums
}

#[inline(always)]
pub fn squared_norm(row: &[f32]) -> f32 {
    let (chunks, rest) = row.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for chunk in chunks {
        for (sum, value) in sums.iter_mut().zip(chunk) {
            *sum += value * value;
        }
    }
    sums.iter().sum::<f32>() + rest.iter().map(|value| value * value).sum::<f32>()
}

/// [`ONE`] × 2^x for x ≤ 0, rounded down to an integer.
#[inline(always)]
fn scaled_exp2<S: Simd>(simd: S, x: f32x16<S>) -> u32x16<S> {
    /// The best polynomial for 2^r on |r| ≤ ½ that is exact at 0. Its relative error is 1e-7.
    #[expect(clippy::approx_constant, reason = "the best term is near ln 2, but not it")]
    const TERMS: [f32; 6] =
        [1.0, 0.693_147, 0.240_222_42, 0.055_507_336, 0.009_671_513, 0.001_326_472_7];
    let x = x.max(-30.0);
    let rounded = x + ROUNDER_32;
    let r = x - (rounded - ROUNDER_32);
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
