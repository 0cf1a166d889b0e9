//! Kernels that are a function of the distance, over tiles of squared distances.

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::Kernel;
use crate::bandwidth::range_of_tiles;
use crate::distance::Distances;
use crate::error::{Result, refuse};
use crate::parallel::Workers;
use crate::simd::{MIN_EXPONENT, exp_each};
use crate::tile::{Panel, Scratch, Tile, Tiled, Visit};

pub const EXP_TILE_COST: f64 = 350.0;

/// A kernel as a function of r, the distance in units of the bandwidth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// exp(−r² / 2)
    Gaussian,
    /// exp(−r)
    Laplace,
    /// −r
    Energy,
}

impl Shape {
    pub(crate) fn at(self, r: f64) -> f64 {
        match self {
            Self::Gaussian => (-0.5 * r * r).exp(),
            Self::Laplace => (-r).exp(),
            Self::Energy => -r,
        }
    }

    /// The factor of the squared distance for the Gaussian, and of the distance for the others.
    pub(crate) fn slope(self, bandwidth: f64) -> f64 {
        match self {
            Self::Gaussian => -0.5 / bandwidth.powi(2),
            Self::Laplace | Self::Energy => -1.0 / bandwidth,
        }
    }
}

/// One kernel function.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub shape: Shape,
    /// The energy kernel has none. It gets a power of two that keeps its values near 1.
    pub bandwidth: f64,
}

impl Profile {
    /// Converts a mean of this kernel's values to the one that the caller asked for.
    pub(crate) fn in_callers_units(self, value: f64) -> Result<f64> {
        let value = if self.shape == Shape::Energy { value * self.bandwidth } else { value };
        if !value.is_finite() {
            refuse!("the distances between x and y overflow; rescale the data");
        }
        Ok(value)
    }
}

pub struct Radial<'a> {
    distances: &'a Distances<'a>,
    shape: Shape,
    slope: f64,
}

impl<'a> Radial<'a> {
    pub fn new(distances: &'a Distances<'a>, Profile { shape, bandwidth }: Profile) -> Self {
        Self { distances, shape, slope: shape.slope(bandwidth * distances.scale) }
    }

    /// Turns squared distances into kernel values.
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, tile: &mut Tile) {
        for row in tile.vectors_mut().as_chunks_mut::<4>().0 {
            let mut entries = [f64x8::splat(simd, self.slope); 4];
            for (entry, values) in entries.iter_mut().zip(&*row) {
                let squares = f64x8::load_array_ref(simd, values);
                *entry *= if self.shape == Shape::Gaussian { squares } else { squares.sqrt() };
            }
            if self.shape != Shape::Energy {
                entries = exp_each(simd, entries);
            }
            for (values, entry) in row.iter_mut().zip(entries) {
                entry.store_array(values);
            }
        }
    }
}

impl Tiled for Radial<'_> {
    fn n_rows(&self) -> usize {
        self.distances.n_rows()
    }

    fn tile_cost(&self) -> f64 {
        self.distances.tile_cost() + EXP_TILE_COST
    }

    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()> {
        self.distances.visit_panel(panel, scratch, &mut |place, tile| {
            dispatch!(self.distances.level, simd => self.apply(simd, tile));
            tile.clear_unused(place);
            visit(place, tile)
        })
    }
}

impl Kernel for Radial<'_> {
    fn range(&self, workers: &Workers) -> Result<(f64, f64)> {
        let (nearest, farthest) = range_of_tiles(self.distances, workers)?;
        let [lowest, highest] = [farthest, nearest].map(|square| match self.shape {
            Shape::Gaussian => square * self.slope,
            Shape::Laplace | Shape::Energy => square.sqrt() * self.slope,
        });
        if self.shape == Shape::Energy {
            return Ok((lowest, highest));
        }
        // The margins cover the difference between the two exponential functions.
        let margin = 8.0 * f64::EPSILON;
        let low = if lowest < MIN_EXPONENT { 0.0 } else { lowest.exp() * (1.0 - margin) };
        Ok((low, highest.exp() * (1.0 + margin)))
    }

    fn diagonal(&self, _: usize) -> f64 {
        self.shape.at(0.0)
    }
}
