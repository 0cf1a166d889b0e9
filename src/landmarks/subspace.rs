//! The center and the leading principal axes of a pooled sample, along which the sketch splits rows.

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::space::{PURPOSE, Rounded, Space};
use crate::error::Result;
use crate::memory;
use crate::parallel::Workers;
use crate::random::Random;
use crate::simd::{Aligned, products};

pub const AXES: usize = 16;
/// Rounds of subspace iteration. The axes need not converge: any give a lower bound of the kernel.
const ROUNDS: usize = 4;
/// The center and the axes are those of this many uniform rows.
const SAMPLE_ROWS: usize = 2048;
/// A far landmark may stand for a cluster, so it gets the weight of this many of those rows.
const FAR_ROWS: f32 = 3.0;
/// The sample's *radius* is the distance from the center within which this share of it lies.
const RADIUS_SHARE: f64 = 0.95;
/// The linear term fades as exp(−‖row‖² ÷ σ²). Beyond this many σ, landmarks capture more.
const WIDEST_RADIUS: f64 = 1.75;
/// Below this many σ, the kernel is so flat that rounding takes a share of it. Only without a
/// subspace is that loss measured, and the user warned.
const NARROWEST_RADIUS: f64 = 0.01;
/// For the axes, rows are pulled in to this many radii. A far row can then still win an axis, but
/// not against a direction in which many rows vary.
const AXES_RADII: f32 = 2.5;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject, pyo3::IntoPyObject), pyo3(from_item_all))]
pub struct Subspace {
    /// The center and the scale of the rows' [`Space`].
    pub center: Vec<f64>,
    pub scale: f64,
    /// For each column, its weight in each axis. The axes are orthonormal, or zero.
    pub axes: Vec<f32>,
}

/// The distance from the center within which nearly all rows of a pooled sample lie.
pub fn radius(rows: &Rounded) -> f32 {
    let mut lengths = Vec::from_iter(rows.dense.chunks(rows.width).take(SAMPLE_ROWS).map(length));
    let rank = (RADIUS_SHARE * lengths.len() as f64) as usize;
    *lengths.select_nth_unstable_by(rank, f32::total_cmp).1
}

/// Whether rows of this radius gain from a subspace at this bandwidth.
pub fn suits(radius: f64, bandwidth: f64) -> bool {
    (NARROWEST_RADIUS..=WIDEST_RADIUS).contains(&(radius / bandwidth))
}

impl Subspace {
    /// That of a pooled sample in `space`, of which some rows are `far` landmarks.
    pub fn new(space: &Space, mut rows: Rounded, far: &[usize], workers: &Workers) -> Result<Self> {
        let (radius, n_uniform) = (radius(&rows), rows.len().min(SAMPLE_ROWS));
        let mut mean = vec![0.0; rows.width];
        for row in (0..n_uniform).map(|row| rows.row(row)) {
            let weight = (radius / length(row)).min(1.0) / n_uniform as f32;
            mean.iter_mut().zip(row).for_each(|(mean, value)| *mean += weight * value);
        }
        let mut weighted = Vec::new();
        for (index, row) in rows.dense.chunks_exact_mut(rows.width).enumerate() {
            let extra = FAR_ROWS * n_uniform as f32 / SAMPLE_ROWS as f32;
            let count = f32::from(index < n_uniform) + f32::from(far.contains(&index)) * extra;
            if count > 0.0 {
                row.iter_mut().zip(&mean).for_each(|(value, mean)| *value -= mean);
                let weight = count.sqrt() / radius.max(length(row) / AXES_RADII);
                row.iter_mut().for_each(|value| *value *= weight);
                weighted.push(&*row);
            }
        }

        // A center in float32 lets float32 rows be centered without converting them.
        let slack = 0.01 * f64::from(radius) / (mean.len() as f64).sqrt() / space.scale;
        let coordinate = |(median, &mean): (&f64, &f32)| {
            let exact = median + f64::from(mean) / space.scale;
            let rounded = f64::from(exact as f32);
            if (rounded - exact).abs() <= slack { rounded } else { exact }
        };
        let axes = principal_axes(&weighted, workers)?;
        Ok(Self {
            center: space.center.iter().zip(&mean).map(coordinate).collect(),
            scale: space.scale,
            axes: axes.iter().flat_map(|weights| weights.0).collect(),
        })
    }

    /// Takes from a vector its part in the axes.
    #[inline(always)]
    pub fn remove_axes(&self, vector: &mut [f64]) {
        let (axes, mut along) = (self.axes.as_chunks::<AXES>().0, [0.0; AXES]);
        for (value, weights) in vector.iter().zip(axes) {
            along.iter_mut().zip(weights).for_each(|(sum, &w)| *sum += value * f64::from(w));
        }
        for (value, weights) in vector.iter_mut().zip(axes) {
            *value -= along.iter().zip(weights).map(|(sum, &w)| sum * f64::from(w)).sum::<f64>();
        }
    }
}

fn length(row: &[f32]) -> f32 {
    super::pass::squared_norm(row).sqrt()
}

/// Subspace iteration from a fixed random start. The result has the axes' weights for each column.
fn principal_axes(rows: &[&[f32]], workers: &Workers) -> Result<Vec<Aligned<[f32; AXES]>>> {
    const GROUP: usize = 6;
    let (mut random, width) = (Random::new(0, 0), rows[0].len());
    let start = |_| Aligned(std::array::from_fn(|_| random.below(1 << 16) as f32 / 65535.0 - 0.5));
    let mut axes = memory::collect((0..width).map(start), width, PURPOSE)?;
    for _ in 0..ROUNDS {
        let mut next = memory::filled(Aligned([0.0; AXES]), width, PURPOSE)?;
        for group in rows.chunks(GROUP) {
            let n_rows = group.len();
            let group: [_; GROUP] = std::array::from_fn(|at| &group[at % n_rows][..width]);
            dispatch!(workers.level(), simd => {
                let mut along: [f32x16<_>; GROUP] = products(simd, group, &axes);
                along[n_rows..].fill(f32x16::splat(simd, 0.0));
                for (column, next) in next.iter_mut().enumerate() {
                    let mut sum = f32x16::load_array_ref(simd, &next.0);
                    for (along, row) in along.iter().zip(group) {
                        sum = along.mul_add(row[column], sum);
                    }
                    sum.store_array(&mut next.0);
                }
            });
            workers.tick((GROUP * width) as f64)?;
        }
        axes = next;
        orthonormalize(&mut axes);
    }
    Ok(axes)
}

/// Gram-Schmidt in float64. An axis that depends on the earlier ones becomes zero.
fn orthonormalize(axes: &mut [Aligned<[f32; AXES]>]) {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut done: Vec<Vec<f64>> = Vec::new();
    for index in 0..AXES {
        let mut axis = Vec::from_iter(axes.iter().map(|weights| f64::from(weights.0[index])));
        let before = dot(&axis, &axis);
        for earlier in &done {
            let overlap = dot(&axis, earlier);
            axis.iter_mut().zip(earlier).for_each(|(value, other)| *value -= overlap * other);
        }
        let left = dot(&axis, &axis);
        let factor = if left > 1e-14 * before { left.sqrt().recip() } else { 0.0 };
        for (value, weights) in axis.iter_mut().zip(&mut *axes) {
            *value *= factor;
            weights.0[index] = *value as f32;
        }
        done.push(axis);
    }
}
