//! The Gaussian kernel over tiles of distances.

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::Kernel;
use crate::bandwidth::range_of_tiles;
use crate::distance::Distances;
use crate::error::Result;
use crate::parallel::Workers;
use crate::simd::{MIN_EXPONENT, exp_each};
use crate::tile::{Panel, Scratch, Tile, Tiled, Visit};

pub const EXP_TILE_COST: f64 = 350.0;

pub struct Gaussian<'a> {
    distances: &'a Distances<'a>,
    /// The exponent per unit of squared distance.
    slope: f64,
}

impl<'a> Gaussian<'a> {
    pub fn new(distances: &'a Distances<'a>, bandwidth: f64) -> Self {
        let slope = -0.5 / (bandwidth * distances.scale).powi(2);
        Self { distances, slope }
    }
}

impl Tiled for Gaussian<'_> {
    fn n_rows(&self) -> usize {
        self.distances.n_rows()
    }

    fn tile_cost(&self) -> f64 {
        self.distances.tile_cost() + EXP_TILE_COST
    }

    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()> {
        self.distances.visit_panel(panel, scratch, &mut |place, tile| {
            dispatch!(self.distances.level, simd => exponentiate(simd, self.slope, tile));
            tile.clear_unused(place);
            visit(place, tile)
        })
    }
}

impl Kernel for Gaussian<'_> {
    fn range(&self, workers: &Workers) -> Result<(f64, f64)> {
        let (nearest, farthest) = range_of_tiles(self.distances, workers)?;
        let (lowest, highest) = (farthest * self.slope, nearest * self.slope);
        // The margins cover the difference between the two exponential functions.
        let margin = 8.0 * f64::EPSILON;
        let low = if lowest < MIN_EXPONENT { 0.0 } else { lowest.exp() * (1.0 - margin) };
        Ok((low, highest.exp() * (1.0 + margin)))
    }

    fn diagonal(&self, _: usize) -> f64 {
        1.0
    }
}

#[inline(always)]
fn exponentiate<S: Simd>(simd: S, slope: f64, tile: &mut Tile) {
    for row in tile.vectors_mut().as_chunks_mut::<4>().0 {
        let mut exponents = [f64x8::splat(simd, slope); 4];
        for (exponent, values) in exponents.iter_mut().zip(&*row) {
            *exponent *= f64x8::load_array_ref(simd, values);
        }
        for (values, kernel) in row.iter_mut().zip(exp_each(simd, exponents)) {
            kernel.store_array(values);
        }
    }
}
