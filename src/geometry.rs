//! The pooled rows, prepared once for the median and for kernels of any bandwidth.

use crate::bandwidth::{CENSUS_TILE_COST, median_of_tiles, median_on_line};
use crate::distance::{Distances, Line};
use crate::error::{Result, refuse};
use crate::kernel::{EXP_TILE_COST, Profile, Radial, Shape, Shortcut};
use crate::parallel::Workers;
use crate::samples::{Pooled, Sample};
use crate::simd::normalizer;
use crate::tile::{self, Scratch, Tiled};

/// Lengths between the inverse of this and this have squares that are safely within range.
const SAFE_LENGTH: f64 = 1e130;

/// How the kernel's σ is chosen.
#[derive(Clone, Copy, Debug)]
pub struct Bandwidth {
    /// `None` stands for the median distance.
    pub length: Option<f64>,
    pub factor: f64,
}

impl Bandwidth {
    pub const MEDIAN: Self = Self { length: None, factor: 1.0 };
}

/// The square root of the median non-zero squared distance, or 1 if all rows are the same.
pub fn median_bandwidth(x: Sample, y: Option<Sample>, workers: &Workers) -> Result<f64> {
    let pooled = match y {
        Some(y) => Pooled::new(x, y)?,
        None => Pooled::alone(x)?,
    };
    Geometry::new(pooled, Passes::One, workers)?.bandwidth(Bandwidth::MEDIAN)
}

/// How often the distances are expected to be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Passes {
    One,
    Several,
}

pub struct Geometry<'a> {
    pub pooled: Pooled<'a>,
    workers: &'a Workers<'a>,
    passes: Passes,
    line: Option<Line>,
    distances: Option<Distances<'a>>,
}

impl<'a> Geometry<'a> {
    pub fn new(pooled: Pooled<'a>, passes: Passes, workers: &'a Workers<'a>) -> Result<Self> {
        let line = Line::new(&pooled)?;
        Ok(Self { pooled, workers, passes, line, distances: None })
    }

    /// The σ that the rule gives for these rows.
    pub fn bandwidth(&mut self, rule: Bandwidth) -> Result<f64> {
        let length = match rule.length {
            Some(length) => length,
            None => self.median()?.unwrap_or(1.0),
        };
        let bandwidth = length * rule.factor;
        if !(bandwidth > 0.0 && bandwidth.is_finite()) {
            refuse!(
                "the bandwidth {length:?} times bandwidth_factor {:?} is not positive and finite; \
                 rescale the data or choose another bandwidth",
                rule.factor
            );
        }
        Ok(bandwidth)
    }

    /// The kernel of this shape. The energy kernel ignores the rule.
    pub fn profile(&mut self, shape: Shape, rule: Bandwidth) -> Result<Profile> {
        let bandwidth = match shape {
            Shape::Gaussian | Shape::Laplace => self.bandwidth(rule)?,
            Shape::Energy => self.extent()?,
        };
        Ok(Profile { shape, bandwidth })
    }

    /// A power of two near the largest distance.
    fn extent(&mut self) -> Result<f64> {
        let extent = if let Some(Line { values, scale, .. }) = &self.line {
            (values[values.len() - 1] - values[0]) / scale
        } else {
            let (largest, workers) = (self.pooled.largest_value(), self.workers);
            let distances =
                self.scaled_by(if is_safe(largest) { 1.0 } else { normalizer(largest) })?;
            // No two rows are more than twice as far apart as the farthest is from the first.
            let (mut farthest, mut scratch) = (0.0, Box::<Scratch>::default());
            for row in 1..distances.n_rows() {
                farthest = distances.pair(0, row, &mut scratch)?.max(farthest);
                workers.tick(distances.pair_cost())?;
            }
            farthest.sqrt() / distances.scale
        };
        Ok(if extent > 0.0 { 1.0 / normalizer(extent) } else { 1.0 })
    }

    /// The σ for each of `factors`. They multiply `length`, or without it the median.
    pub fn bandwidths(&mut self, length: Option<f64>, factors: &[f64]) -> Result<Vec<f64>> {
        let length = Some(self.bandwidth(Bandwidth { length, factor: 1.0 })?);
        factors.iter().map(|&factor| self.bandwidth(Bandwidth { length, factor })).collect()
    }

    fn median(&mut self) -> Result<Option<f64>> {
        if let Some(line) = &self.line {
            return median_on_line(line, self.workers);
        }
        if self.pooled.is_constant() {
            return Ok(None);
        }
        // Squares overflow or vanish beyond 1e±154, so other units may be needed. The distances
        // that vanish in those still count towards the median's rank.
        let (n_rows, mut n_nonzero) = (self.pooled.n_rows() as u64, 0);
        let (mut length, mut scale) = self.scaled_median(1.0, &mut n_nonzero)?;
        let has_zeros = n_nonzero < n_rows * (n_rows - 1) / 2;
        if length < 1.0 / SAFE_LENGTH || (has_zeros && self.pooled.has_tiny_values()) {
            (length, scale) = self.scaled_median(2f64.powi(600), &mut n_nonzero)?;
            if length > SAFE_LENGTH {
                (length, scale) = self.scaled_median(1.0, &mut n_nonzero)?;
            }
        }
        if length > SAFE_LENGTH {
            (length, scale) = self.scaled_median(2f64.powi(-600), &mut n_nonzero)?;
        }
        Ok((length > 0.0).then_some(length / scale))
    }

    /// The median distance at about this scale, and the scale used. It updates `n_nonzero`.
    fn scaled_median(&mut self, scale: f64, n_nonzero: &mut u64) -> Result<(f64, f64)> {
        let workers = self.workers;
        let distances = self.scaled_by(scale)?;
        let (median, count) = median_of_tiles(distances, *n_nonzero, workers)?;
        *n_nonzero = count;
        Ok((median.sqrt(), distances.scale))
    }

    /// The distances between the rows times `scale`, or times as much as their size allows.
    fn scaled_by(&mut self, scale: f64) -> Result<&Distances<'a>> {
        let scale = scale.min(self.pooled.max_scale());
        let distances = match self.distances.take().filter(|known| known.scale == scale) {
            Some(known) => known,
            None => Distances::new(&self.pooled, scale, self.workers)?,
        };
        let distances = self.distances.insert(distances);
        if self.passes == Passes::Several {
            distances.expect_reuse();
        }
        Ok(distances)
    }

    /// The kernel matrix as tiles.
    pub fn kernel(&mut self, profile: Profile) -> Result<Radial<'_>> {
        let bandwidth = profile.bandwidth;
        let mut scale = self.distances.as_ref().map_or(1.0, |distances| distances.scale);
        if !is_safe(bandwidth * scale) {
            scale = normalizer(bandwidth);
        }
        let distances = self.scaled_by(scale)?;
        if !is_safe(bandwidth * distances.scale) {
            refuse!(
                "the bandwidth {bandwidth:?} is over 400 orders of magnitude below the largest \
                 value; remove extreme values or choose a larger bandwidth"
            );
        }
        Ok(Radial::new(distances, profile))
    }

    /// A form of the kernel that is less work than all of its tiles, if the rows have one column.
    pub fn shortcut(&self, profile: Profile) -> Result<Option<Shortcut<'_>>> {
        self.line
            .as_ref()
            .map_or(Ok(None), |line| Shortcut::new(line, profile, self.workers.level()))
    }

    /// Announces a median and `n_sweeps` sweeps of the kernel that add `visit_cost` to each tile.
    pub fn expect_sweeps(&mut self, n_sweeps: usize, visit_cost: f64) -> Result<()> {
        if self.line.is_none() {
            let distances = self.scaled_by(1.0)?;
            let sweep = distances.repeat_tile_cost() + EXP_TILE_COST + visit_cost;
            let per_tile = distances.tile_cost() + CENSUS_TILE_COST + n_sweeps as f64 * sweep;
            self.workers.expect(per_tile * tile::n_tiles(self.pooled.n_rows()));
        }
        Ok(())
    }
}

fn is_safe(length: f64) -> bool {
    (1.0 / SAFE_LENGTH..=SAFE_LENGTH).contains(&length)
}
