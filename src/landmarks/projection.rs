//! The sketch's work on each wide row: its place in the [`Subspace`], and the kernel's linear term.
//!
//! In units of the bandwidth, a centered row u has a part a in the axes, and a rest b. With
//! g(v) = exp(−‖v‖² ÷ 2), its features are g(b) times the landmarks' features of a, and g(u) b.
//! Both are projections of the kernel's own features, on subspaces that are orthogonal.
//!
//! - For the first, the row becomes the short row (a, ‖b‖), and a landmark becomes (a, 0). Their
//!   kernel value then has the factor g(b), so the landmarks' pass needs no change.
//! - For the second, g(u) u is summed over each cell, and the axes are taken out of the sums.
//!
//! Finding a is the largest cost. It is done in 16-bit integers, which multiply twice as fast as
//! floats. Each row is scaled to fill their range, so a is good to about 2e-5 of the row's length.

use std::array::from_fn;
use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, i16x32, i32x16, prelude::*, u32x16};
use prefetch_index::prefetch_index;

use super::pass::{LANES, Lanes, ONE};
use super::space::{PURPOSE, Rounded, Space};
use super::subspace::{AXES, Subspace};
use crate::error::Result;
use crate::layout::{Block, Values};
use crate::memory;
use crate::simd::{Aligned, ROUNDER_32};

/// The columns of a short row.
pub const SHORT_WIDTH: usize = AXES + 1;
/// A linear term t is summed as the integer [`LINEAR_ZERO`] × (1 + t), since |t| is below 1.
pub const LINEAR_ZERO: f32 = ONE / 4.0;
/// The length of a row and of an axis in 16-bit integers. Their product fits 32 bits.
const INTEGER_LENGTH: f32 = 32_000.0;
/// A shorter row counts as this long, so that scaling it up cannot overflow.
const SHORTEST: f32 = 1e-15;
/// A row of a larger squared length may need the cut-off of [`Space::round`], or not be finite.
const ORDINARY: f32 = 1e28;
/// The rows whose products with the axes are in registers together.
const GROUP: usize = 6;
/// The columns that fill one vector of 16-bit integers. Rows are padded with zeros to whole runs.
const RUN: usize = 2 * LANES;

pub struct Projection {
    /// The center and the scale in float32, if that holds them exactly.
    narrow: Option<(Vec<Lanes<f32>>, f32)>,
    /// For each run of 32 columns and each j below 16, the axes' weights for the run's columns
    /// j and j + 16, in the halves of one integer.
    axes: Vec<Lanes<u32>>,
    /// For each bandwidth, −1 ÷ 2σ² in the space's units.
    slopes: Vec<f32>,
}

/// One thread's buffers.
#[derive(Default)]
pub struct Buffers {
    /// For each cell and bandwidth, the linear terms that are not yet handed in.
    sums: Vec<Lanes<u32>>,
    /// One centered row.
    row: Vec<Lanes<f32>>,
    /// A group's rows in 16 bits, paired as the axes' weights are.
    integers: Vec<Lanes<u32>>,
    converted: Rounded,
}

impl Projection {
    pub fn new(subspace: &Subspace, slopes: &[f64]) -> Result<Self> {
        let Subspace { center, scale, .. } = subspace;
        let n_pairs = center.len().next_multiple_of(RUN) / 2;
        let mut axes = memory::filled(Lanes::<u32>::default(), n_pairs, PURPOSE)?;
        for (column, weights) in subspace.axes.chunks_exact(AXES).enumerate() {
            let pair = &mut axes[column / RUN * LANES + column % LANES];
            for (pair, weight) in pair.0.iter_mut().zip(weights) {
                let integer = (weight * INTEGER_LENGTH).round() as i16 as u16;
                *pair |= u32::from(integer) << (16 * (column / LANES % 2));
            }
        }
        let is_narrow = center.iter().chain([scale]).all(|&value| f64::from(value as f32) == value);
        let at = |column: usize| center.get(column).map_or(0.0, |&value| value as f32);
        let lanes = |vector: usize| Aligned(from_fn(|lane| at(vector * LANES + lane)));
        let narrow =
            is_narrow.then(|| ((0..2 * n_pairs / LANES).map(lanes).collect(), *scale as f32));
        let slopes = slopes.iter().map(|&slope| slope as f32).collect();
        Ok(Self { narrow, axes, slopes })
    }

    /// The vectors in a padded row.
    fn n_vectors(&self) -> usize {
        2 * self.axes.len() / LANES
    }

    pub fn buffers(&self, n_cells: usize) -> Result<Buffers> {
        let n_vectors = self.n_vectors();
        Ok(Buffers {
            sums: memory::filled(
                Lanes::default(),
                n_cells * self.slopes.len() * n_vectors,
                PURPOSE,
            )?,
            row: vec![Lanes::default(); n_vectors],
            integers: vec![Lanes::default(); GROUP * n_vectors / 2],
            converted: Rounded::default(),
        })
    }

    /// A cell's pending linear terms under one bandwidth.
    pub fn pending<'a>(
        &self,
        buffers: &'a mut Buffers,
        cell: usize,
        bandwidth: usize,
    ) -> &'a mut [Lanes<u32>] {
        let len = self.n_vectors();
        &mut buffers.sums[(cell * self.slopes.len() + bandwidth) * len..][..len]
    }

    /// Replaces the content of `short` with these rows of the block, and adds their linear terms to
    /// the sums of their `cells`.
    pub fn shorten(
        &self,
        level: Level,
        rows: (&Space, Block, Range<usize>),
        cells: &[usize],
        buffers: &mut Buffers,
        short: &mut Rounded,
    ) -> Result<()> {
        match rows.1.values {
            Values::Float32(values) => {
                dispatch!(level, simd => self.shorten_with(simd, values, rows, cells, buffers, short))
            }
            Values::Float64(values) => {
                dispatch!(level, simd => self.shorten_with(simd, values, rows, cells, buffers, short))
            }
            Values::Sparse(_) => unreachable!("sparse rows have no subspace"),
        }
    }

    #[inline(always)]
    fn shorten_with<S: Simd, T>(
        &self,
        simd: S,
        values: &[T],
        (space, block, rows): (&Space, Block, Range<usize>),
        cells: &[usize],
        buffers: &mut Buffers,
        short: &mut Rounded,
    ) -> Result<()> {
        let (width, n_runs) = (space.width(), self.n_vectors() / 2);
        short.width = SHORT_WIDTH;
        short.dense.resize(rows.len() * SHORT_WIDTH, 0.0);
        let groups = cells.chunks(GROUP).zip(short.dense.chunks_mut(GROUP * SHORT_WIDTH));
        for (first, (cells, short)) in rows.step_by(GROUP).zip(groups) {
            let mut upcoming = Upcoming { values, at: (first + GROUP) * width };
            let mut lengths = [(0.0, 0.0); GROUP];
            for (at, &cell) in cells.iter().enumerate() {
                let squared =
                    self.center(simd, (space, block), first + at, buffers, &mut upcoming)?;
                let length = squared.sqrt().max(SHORTEST);
                lengths[at] = (squared, length);
                let Buffers { sums, row, integers, .. } = buffers;
                let sums = sums[cell * self.slopes.len() * row.len()..].chunks_exact_mut(row.len());
                for (slope, sums) in self.slopes.iter().zip(sums) {
                    let weight = (slope * squared).exp() * (-2.0 * slope).sqrt();
                    add_linear_term(simd, row, weight * LINEAR_ZERO, sums);
                }
                pack(
                    simd,
                    row,
                    INTEGER_LENGTH / length,
                    &mut integers[at * n_runs..],
                    &mut upcoming,
                );
            }

            let products = self.multiply(simd, buffers, &mut upcoming);
            for ((short, products), (squared, length)) in
                short.chunks_exact_mut(SHORT_WIDTH).zip(products).zip(lengths)
            {
                let along = products.to_float::<f32x16<S>>() * (length / INTEGER_LENGTH.powi(2));
                along.store_slice(&mut short[..AXES]);
                short[AXES] = (squared - (along * along).reduce_sum()).max(0.0).sqrt();
            }
        }
        Ok(())
    }

    /// Puts a centered and scaled row into the buffer, and returns its squared length. Float32 rows
    /// take a shortcut, which rounds as [`Space::round`] does, so a value's type does not matter.
    #[inline(always)]
    fn center<S: Simd, T>(
        &self,
        simd: S,
        (space, block): (&Space, Block),
        row: usize,
        buffers: &mut Buffers,
        upcoming: &mut Upcoming<T>,
    ) -> Result<f32> {
        if let (Values::Float32(values), Some((center, scale))) = (block.values, &self.narrow) {
            let values = &values[row * space.width()..][..space.width()];
            let scale = f32x16::splat(simd, *scale);
            let squared = fill(simd, values, Some((center, scale)), &mut buffers.row, upcoming);
            if squared < ORDINARY {
                return Ok(squared);
            }
        }
        space.round(block, row..row + 1, &mut buffers.converted)?;
        Ok(fill(simd, &buffers.converted.dense, None, &mut buffers.row, upcoming))
    }

    /// The products of the group's integer rows with the axes.
    #[inline(always)]
    fn multiply<S: Simd, T>(
        &self,
        simd: S,
        buffers: &Buffers,
        upcoming: &mut Upcoming<T>,
    ) -> [i32x16<S>; GROUP] {
        let runs = self.axes.as_chunks::<LANES>().0;
        let mut rows: [&[Lanes<u32>]; GROUP] = [&[]; GROUP];
        for (at, row) in rows.iter_mut().enumerate() {
            *row = &buffers.integers[at * runs.len()..][..runs.len()];
        }
        let mut sums = [i32x16::splat(simd, 0); GROUP];
        for (run, weights) in runs.iter().enumerate() {
            for (pair, weights) in weights.iter().enumerate() {
                if pair % 2 == 0 {
                    upcoming.ask_for(2 * GROUP);
                }
                let weights: i16x32<S> = u32x16::load_array_ref(simd, &weights.0).bitcast();
                for (sum, row) in sums.iter_mut().zip(rows) {
                    let values: i16x32<S> = u32x16::splat(simd, row[run].0[pair]).bitcast();
                    *sum += weights.pairwise_dot_product(values);
                }
            }
        }
        sums
    }
}

/// The next group of rows. It is asked for bit by bit during the work on this one, so that memory
/// and the multipliers are busy at the same time: a quarter each in `fill` and `pack`, and half
/// in `multiply`.
struct Upcoming<'a, T> {
    values: &'a [T],
    at: usize,
}

impl<T> Upcoming<'_, T> {
    /// Asking beyond the end of the values does nothing.
    #[inline(always)]
    fn ask_for(&mut self, count: usize) {
        const CACHE_LINE: usize = 64;
        for line in 0..(count * size_of::<T>()).div_ceil(CACHE_LINE) {
            prefetch_index(self.values, self.at + line * CACHE_LINE / size_of::<T>());
        }
        self.at += count;
    }
}

/// Copies the `values` to `row`, centered and scaled if asked, and returns their squared length.
#[inline(always)]
fn fill<S: Simd, T>(
    simd: S,
    values: &[f32],
    space: Option<(&[Lanes<f32>], f32x16<S>)>,
    row: &mut [Lanes<f32>],
    upcoming: &mut Upcoming<T>,
) -> f32 {
    let ((runs, rest), row) = (values.as_chunks(), row.as_chunks_mut().0);
    let center = space.map(|(center, scale)| (&center.as_chunks().0[..row.len()], scale));
    // Two sums take turns, so that no addition waits for the one before.
    let mut sums = [f32x16::splat(simd, 0.0); 2];
    for (at, (values, row)) in runs.iter().zip(&mut *row).enumerate() {
        upcoming.ask_for(RUN / 4);
        fill_run(simd, values, center.map(|(center, scale)| (&center[at], scale)), row, &mut sums);
    }
    if !rest.is_empty() {
        let (at, mut last) = (runs.len(), [0.0; RUN]);
        last[..rest.len()].copy_from_slice(rest);
        let center = center.map(|(center, scale)| (&center[at], scale));
        fill_run(simd, &last, center, &mut row[at], &mut sums);
    }
    (sums[0] + sums[1]).reduce_sum()
}

#[inline(always)]
fn fill_run<S: Simd>(
    simd: S,
    values: &[f32; RUN],
    space: Option<(&[Lanes<f32>; 2], f32x16<S>)>,
    row: &mut [Lanes<f32>; 2],
    sums: &mut [f32x16<S>; 2],
) {
    for (half, values) in values.as_chunks().0.iter().enumerate() {
        let mut values = f32x16::load_array_ref(simd, values);
        if let Some((center, scale)) = space {
            values = (values - f32x16::load_array_ref(simd, &center[half].0)) * scale;
        }
        values.store_array(&mut row[half].0);
        sums[half] = values.mul_add(values, sums[half]);
    }
}

/// Adds `weight` × `row` + [`LINEAR_ZERO`] to the sums, in integers so that no order matters.
#[inline(always)]
fn add_linear_term<S: Simd>(simd: S, row: &[Lanes<f32>], weight: f32, sums: &mut [Lanes<u32>]) {
    const MANTISSA: u32 = (1 << 23) - 1;
    for (values, sums) in row.iter().zip(sums) {
        let rounded = f32x16::load_array_ref(simd, &values.0).mul_add(weight, ROUNDER_32);
        let terms: u32x16<S> = rounded.to_bits() & MANTISSA;
        (u32x16::load_array_ref(simd, &sums.0) + terms).store_array(&mut sums.0);
    }
}

/// Rounds `factor` × `row` to 16 bits, and joins each two vectors into one.
#[inline(always)]
fn pack<S: Simd, T>(
    simd: S,
    row: &[Lanes<f32>],
    factor: f32,
    integers: &mut [Lanes<u32>],
    upcoming: &mut Upcoming<T>,
) {
    for ([low, high], integers) in row.as_chunks().0.iter().zip(integers) {
        upcoming.ask_for(RUN / 4);
        let low = f32x16::load_array_ref(simd, &low.0).mul_add(factor, ROUNDER_32);
        let high = f32x16::load_array_ref(simd, &high.0).mul_add(factor, ROUNDER_32);
        let (low, high): (u32x16<S>, u32x16<S>) = (low.to_bits(), high.to_bits());
        ((low & 0xffff) | (high << 16)).store_array(&mut integers.0);
    }
}
