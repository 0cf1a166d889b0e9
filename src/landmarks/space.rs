//! Rows as the landmark test sees them: centered and scaled in float64, then rounded to float32.
//!
//! The rounding is one fixed function of the row, so it cannot harm the test's validity.
//!
//! Of sparse rows, only the columns that many landmarks have are treated so. The *rare* ones stay
//! sparse, and in float64.

use std::collections::HashMap;
use std::ops::Range;

use crate::error::Result;
use crate::kernel::Shape;
use crate::layout::{Block, Values};
use crate::memory;
use crate::samples::{Row, Sample, changed_meanwhile, not_finite};
use crate::simd::normalizer;

pub const PURPOSE: &str = "the landmarks (n_landmarks of them)";

/// Coordinates are cut off here, so that sums of their squares stay within float32.
const FARTHEST: f64 = 1e15;
/// The center is the median of this many landmarks, so that no outlier moves it.
const CENTER_ROWS: usize = 31;
/// A sparse column is held densely if one landmark in this many has it.
const COMMON: usize = 10;

/// A row's values in rare columns, each with the column's number among those.
pub type RareValues = Vec<(usize, f64)>;

/// Some rows after rounding.
#[derive(Default)]
pub struct Rounded {
    pub width: usize,
    pub dense: Vec<f32>,
    /// For sparse rows: the values in those rare columns that the landmarks have, and the squared
    /// norm over all rare columns.
    pub rare: Vec<(RareValues, f64)>,
}

impl Rounded {
    pub fn len(&self) -> usize {
        self.dense.len() / self.width
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> &[f32] {
        &self.dense[index * self.width..][..self.width]
    }
}

pub struct Space {
    /// One value for each dense column.
    pub center: Vec<f64>,
    /// The center over and over, so that narrow rows too are rounded in long runs of vectors.
    repeated_center: Vec<f64>,
    /// A power of two that brings the bandwidth and the rows' usual spread to at most about 1.
    pub scale: f64,
    /// For sparse rows, the number of each column that a landmark has. The dense ones come first.
    numbers: Option<HashMap<i64, usize>>,
}

impl Space {
    pub fn new(landmarks: Sample, bandwidths: &[f64]) -> Result<Self> {
        let smallest_bandwidth = bandwidths.iter().copied().fold(f64::MAX, f64::min);
        let (numbers, width) = match landmarks.is_sparse() {
            true => number_columns(landmarks),
            false => (None, landmarks.n_columns()),
        };
        let origin = Self::dense(memory::filled(0.0, width, PURPOSE)?, 1.0);
        let mut space = Self { numbers, ..origin };

        let n_rows = landmarks.n_rows().min(CENTER_ROWS);
        let mut rows = memory::filled(0.0, n_rows * width, PURPOSE)?;
        let mut spreads = vec![0.0; n_rows];
        for (index, dense) in rows.chunks_exact_mut(width).enumerate() {
            let row = landmarks.row(index);
            if landmarks.is_sparse() {
                let rare = |_, value: f64| spreads[index] = value.abs().max(spreads[index]);
                space.separate(row, |column, value| dense[column] = value, rare);
            } else {
                dense.copy_from_slice(row.values);
            }
        }
        let mut values = Vec::new();
        for (column, center) in space.center.iter_mut().enumerate() {
            values.clear();
            values.extend(rows.iter().skip(column).step_by(width));
            *center = median(&mut values);
        }
        for (spread, row) in spreads.iter_mut().zip(rows.chunks_exact(width)) {
            let offsets = row.iter().zip(&space.center).map(|(value, center)| value - center);
            *spread = offsets.fold(*spread, |largest, offset| offset.abs().max(largest));
        }
        let scale = normalizer(median(&mut spreads).max(smallest_bandwidth));
        Ok(Self { numbers: space.numbers, ..Self::dense(space.center, scale) })
    }

    /// For dense rows.
    pub fn dense(center: Vec<f64>, scale: f64) -> Self {
        let repeated_center = center.repeat(512usize.div_ceil(center.len()));
        Self { center, repeated_center, scale, numbers: None }
    }

    /// The kernel's [`Shape::slope`] in this space. It fits a float32.
    pub fn slope(&self, shape: Shape, bandwidth: f64) -> f64 {
        shape.slope(bandwidth * self.scale).max(-1e37)
    }

    /// The number of dense columns.
    pub fn width(&self) -> usize {
        self.center.len()
    }

    fn n_rare_columns(&self) -> usize {
        self.numbers.as_ref().map_or(0, |numbers| numbers.len().saturating_sub(self.width()))
    }

    /// All rows of a checked sample.
    pub fn round_all(&self, rows: Sample) -> Result<Rounded> {
        let dense = memory::with_capacity(rows.n_rows() * self.width(), PURPOSE)?;
        let mut rounded = Rounded { dense, ..Default::default() };
        self.round(rows.into(), 0..rows.n_rows(), &mut rounded)?;
        Ok(rounded)
    }

    /// Replaces the content of `rounded` with these rows of the block.
    #[inline(always)]
    pub fn round(&self, block: Block, rows: Range<usize>, rounded: &mut Rounded) -> Result<()> {
        rounded.width = self.width();
        rounded.dense.resize(rows.len() * self.width(), 0.0);
        match block.values {
            Values::Float32(values) => self.round_dense(block, values, rows, &mut rounded.dense),
            Values::Float64(values) => self.round_dense(block, values, rows, &mut rounded.dense),
            Values::Sparse(sample) => {
                self.round_sparse(sample, rows, rounded);
                Ok(())
            }
        }
    }

    #[inline(always)]
    fn coordinate(&self, value: f64, center: f64) -> f64 {
        ((value - center) * self.scale).clamp(-FARTHEST, FARTHEST)
    }

    #[inline(always)]
    fn round_dense<T: Copy + Into<f64>>(
        &self,
        block: Block,
        values: &[T],
        rows: Range<usize>,
        rounded: &mut [f32],
    ) -> Result<()> {
        let width = self.width();
        let values = &values[..rows.end * width];
        let own = &values[rows.start * width..];
        let (run, mut all_finite) = (self.repeated_center.len(), true);
        for (rounded, own) in rounded.chunks_mut(run).zip(own.chunks(run)) {
            for ((rounded, &value), &center) in
                rounded.iter_mut().zip(own).zip(&self.repeated_center)
            {
                *rounded = self.coordinate(value.into(), center) as f32;
                all_finite &= value.into().is_finite();
            }
        }
        if all_finite {
            return Ok(());
        }
        // Searching from the block's first row gives the same message on any thread.
        let mut entries = values.iter().map(|&value| value.into()).enumerate();
        Err(entries.find(|(_, value)| !value.is_finite()).map_or_else(
            changed_meanwhile,
            |(at, value)| {
                not_finite(
                    ["x", "y"][block.sample],
                    value,
                    block.first_row + at / width,
                    at % width,
                )
            },
        ))
    }

    fn round_sparse(&self, sample: Sample, rows: Range<usize>, rounded: &mut Rounded) {
        let zeros = Vec::from_iter(self.center.iter().map(|&c| self.coordinate(0.0, c) as f32));
        rounded.rare.resize_with(rows.len(), Default::default);
        let outputs = rounded.dense.chunks_exact_mut(self.width()).zip(&mut rounded.rare);
        for (index, (dense, (rare, norm))) in rows.zip(outputs) {
            dense.copy_from_slice(&zeros);
            rare.clear();
            *norm = 0.0;
            self.separate(
                sample.row(index),
                |column, value| dense[column] = self.coordinate(value, self.center[column]) as f32,
                |column, value| {
                    let value = self.coordinate(value, 0.0);
                    *norm += value * value;
                    rare.extend(column.map(|column| (column, value)));
                },
            );
        }
    }

    /// Hands each column of a sparse row to `dense` or `rare` once, in the order of the columns.
    /// A rare column has no number if no landmark has it.
    fn separate(
        &self,
        row: Row,
        mut dense: impl FnMut(usize, f64),
        mut rare: impl FnMut(Option<usize>, f64),
    ) {
        let mut entries =
            Vec::from_iter(row.columns.iter().copied().zip(row.values.iter().copied()));
        entries.sort_by_key(|&(column, _)| column);
        for repeats in entries.chunk_by(|a, b| a.0 == b.0) {
            let value =
                repeats.iter().map(|&(_, value)| value).sum::<f64>().clamp(f64::MIN, f64::MAX);
            match self.numbers.as_ref().and_then(|numbers| numbers.get(&repeats[0].0)) {
                Some(&number) if number < self.width() => dense(number, value),
                number => rare(number.map(|number| number - self.width()), value),
            }
        }
    }
}

/// Numbers the landmarks' columns from the most used down, and says how many to hold densely.
fn number_columns(landmarks: Sample) -> (Option<HashMap<i64, usize>>, usize) {
    let mut columns =
        Vec::from_iter((0..landmarks.n_rows()).flat_map(|row| landmarks.row(row).columns).copied());
    columns.sort_unstable();
    let mut counts = Vec::from_iter(columns.chunk_by(i64::eq).map(|run| (run[0], run.len())));
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let n_common = counts.partition_point(|&(_, count)| count * COMMON >= landmarks.n_rows());
    let numbers = counts.iter().enumerate().map(|(number, &(column, _))| (column, number));
    (Some(numbers.collect()), n_common.max(1))
}

fn median(values: &mut [f64]) -> f64 {
    *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

/// The rare columns of some rounded rows, indexed so that only the products that exist are made.
pub struct RareIndex {
    /// For each rare column, the rows that have it and their values.
    columns: Vec<Vec<(usize, f64)>>,
    squared_norms: Vec<f64>,
}

impl RareIndex {
    pub fn new(space: &Space, rows: &Rounded, chosen: impl Iterator<Item = usize>) -> Result<Self> {
        let mut columns = memory::filled(Vec::new(), space.n_rare_columns(), PURPOSE)?;
        let mut squared_norms = Vec::new();
        for (index, (values, norm)) in chosen.filter_map(|row| rows.rare.get(row)).enumerate() {
            values.iter().for_each(|&(column, value)| columns[column].push((index, value)));
            squared_norms.push(*norm);
        }
        Ok(Self { columns, squared_norms })
    }

    /// The rare columns' share of the squared distances from a row to each indexed one.
    /// An identical row's terms come in the order of its norm's, and so give exactly 0.
    #[inline(always)]
    pub fn distances(&self, (values, norm): &(RareValues, f64), distances: &mut Vec<f64>) {
        distances.clear();
        distances.resize(self.squared_norms.len(), 0.0);
        for &(column, value) in values {
            for &(index, other) in &self.columns[column] {
                distances[index] += value * other;
            }
        }
        for (distance, other_norm) in distances.iter_mut().zip(&self.squared_norms) {
            *distance = ((norm + other_norm) - 2.0 * *distance).max(0.0);
        }
    }
}
