//! The pooled rows, prepared once for the median and for kernels of any bandwidth.

use crate::bandwidth::{CENSUS_TILE_COST, median_of_tiles, median_on_line};
use crate::distance::{Distances, Line};
use crate::error::{Result, refuse};
use crate::kernel::{EXP_TILE_COST, Gaussian, Strips};
use crate::parallel::Workers;
use crate::samples::{Pooled, Sample};
use crate::simd::normalizer;
use crate::tile::{self, Tiled};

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

    fn median(&mut self) -> Result<Option<f64>> {
        let workers = self.workers;
        if let Some(line) = &self.line {
            return median_on_line(line, workers);
        }
        if self.pooled.is_constant() {
            return Ok(None);
        }
        let distances = self.scaled_by(1.0)?;
        let (median, scale) = (median_of_tiles(distances, workers)?, distances.scale);
        let length = median.unwrap_or(0.0).sqrt();
        if is_safe(length) {
            return Ok(Some(length / scale));
        }
        // The squares overflowed or vanished, so try again in other units.
        let distances = self.scaled_by(2f64.powi(if length > 1.0 { -600 } else { 600 }))?;
        Ok(median_of_tiles(distances, workers)?.map(|median| median.sqrt() / distances.scale))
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
    pub fn gaussian(&mut self, bandwidth: f64) -> Result<Gaussian<'_>> {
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
        Ok(Gaussian::new(distances, bandwidth))
    }

    /// The kernel as features, if there is one column and that is less work than tiles.
    pub fn strips(&self, bandwidth: f64) -> Result<Option<Strips<'_>>> {
        let strips = self.line.as_ref().map(|line| Strips::new(line, bandwidth)).transpose()?;
        let n_tiles = tile::n_tiles(self.pooled.n_rows());
        Ok(strips.filter(|strips| strips.n_visits() + 2.0 * (strips.strips.len() as f64) < n_tiles))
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
