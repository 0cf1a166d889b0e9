//! The observed samples' block sums, in floating point and with weights.

use std::sync::OnceLock;

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use crate::blocks::{Blocks, Estimator};
use crate::error::{Result, refuse};
use crate::kernel::Kernel;
use crate::memory;
use crate::parallel::Workers;
use crate::simd::{Compensated, accurate_sum, normalizer};
use crate::tile::{self, Place, Region, SIZE, Tile};

pub const COLUMN_SUMS_TILE_COST: f64 = 50.0;
const PURPOSE: &str = "the row weights and sums";

/// The weight of each row of x and y, scaled so that each sample's largest is near 1.
pub struct Weights {
    rows: Vec<f64>,
    n_x: usize,
    totals: [Totals; 2],
}

/// Sums of one sample's weights and their products.
#[derive(Clone, Copy)]
struct Totals {
    weights: f64,
    squares: f64,
    distinct_pairs: f64,
}

impl Weights {
    /// `None` weighs a sample's rows equally.
    pub fn new(sizes: [usize; 2], given: [Option<&[f64]>; 2]) -> Result<Self> {
        let mut rows = memory::filled(1.0, sizes[0] + sizes[1], PURPOSE)?;
        let (x, y) = rows.split_at_mut(sizes[0]);
        let totals = [Totals::adopt("x", given[0], x)?, Totals::adopt("y", given[1], y)?];
        Ok(Self { rows, n_x: sizes[0], totals })
    }

    /// Whether one row outweighs the rest, so that a sum over distinct pairs cannot be had
    /// accurately by subtracting the diagonal.
    pub fn are_lopsided(&self) -> bool {
        self.totals.iter().any(|totals| totals.distinct_pairs < 0.1 * totals.squares)
    }

    fn of(&self, sample: usize) -> impl Iterator<Item = (usize, f64)> {
        let rows = if sample == 0 { 0..self.n_x } else { self.n_x..self.rows.len() };
        rows.map(|row| (row, self.rows[row]))
    }

    /// For the rows in this order, each one's weight in x and in y.
    pub fn by_sample(&self, order: &[usize]) -> Result<Vec<[f64; 2]>> {
        let weights = |&row: &usize| {
            if row < self.n_x { [self.rows[row], 0.0] } else { [0.0, self.rows[row]] }
        };
        memory::collect(order.iter().map(weights), order.len(), PURPOSE)
    }

    /// The weight of the pairs of a row with itself.
    pub fn diagonal(&self) -> Blocks {
        Blocks::diagonal(self.totals.map(|totals| totals.squares))
    }

    /// The weight of the pairs that the estimator's means run over.
    pub fn pairs(&self, estimator: Estimator) -> Blocks {
        let all = Blocks::all_pairs(self.totals.map(|totals| totals.weights));
        match estimator {
            Estimator::Unbiased => Blocks { within: self.totals.map(|t| t.distinct_pairs), ..all },
            Estimator::Biased => all,
        }
    }
}

impl Totals {
    /// Checks the `given` weights and copies them, scaled, over the ones in `rows`.
    fn adopt(sample: &str, given: Option<&[f64]>, rows: &mut [f64]) -> Result<Self> {
        let Some(given) = given else {
            let n = rows.len() as f64;
            return Ok(Self { weights: n, squares: n, distinct_pairs: n * (n - 1.0) });
        };
        if given.len() != rows.len() {
            refuse!(
                "{sample}_weights has {} values but {sample} has {} rows; give one weight per row",
                given.len(),
                rows.len()
            );
        }
        if let Some(row) = given.iter().position(|w| !(w.is_finite() && *w >= 0.0)) {
            refuse!(
                "{sample}_weights has {:?} at row {row}; weights must be finite and not negative",
                given[row]
            );
        }
        let scale = normalizer(given.iter().fold(0.0, |max, w| w.abs().max(max)));
        rows.iter_mut().zip(given).for_each(|(row, weight)| *row = weight * scale);

        let (mut before, mut pairs) = (Compensated::default(), Compensated::default());
        for &weight in rows.iter() {
            pairs.add(2.0 * weight * before.sum);
            before.add(weight);
        }
        if pairs.sum < 1e-280 {
            refuse!(
                "{sample}_weights needs at least two positive weights, within 280 orders of \
                 magnitude of each other; give more rows weight"
            );
        }
        let squares = accurate_sum(rows.iter().map(|weight| weight * weight));
        Ok(Self { weights: before.sum, squares, distinct_pairs: pairs.sum })
    }
}

/// For each column of a kernel matrix, its weighted sums over the earlier rows of x and of y.
///
/// A panel is summed by one thread from the top down, so no bit depends on the thread count.
pub struct ColumnSums<'a> {
    weights: &'a Weights,
    region: Region,
    level: Level,
    panels: Vec<OnceLock<[[f64; SIZE]; 2]>>,
}

/// The sums of the panel that a thread is working on.
#[derive(Default)]
pub struct RunningSums([[Compensated<f64>; SIZE]; 2]);

impl<'a> ColumnSums<'a> {
    /// Sums that are ready once [`Self::add`] has seen every tile of the region.
    pub fn empty(
        n_columns: usize,
        weights: &'a Weights,
        region: Region,
        level: Level,
    ) -> Result<Self> {
        let panels = memory::filled(OnceLock::new(), n_columns.div_ceil(SIZE), PURPOSE)?;
        Ok(Self { weights, region, level, panels })
    }

    pub fn of(
        kernel: &dyn Kernel,
        weights: &'a Weights,
        region: Region,
        workers: &Workers,
    ) -> Result<Self> {
        let sums = Self::empty(kernel.n_rows(), weights, region, workers.level())?;
        let visit = |running: &mut RunningSums, place, tile: &Tile| sums.add(running, place, tile);
        tile::sweep(
            kernel,
            region,
            COLUMN_SUMS_TILE_COST,
            workers,
            || Ok(RunningSums::default()),
            visit,
        )?;
        Ok(sums)
    }

    pub fn add(&self, running: &mut RunningSums, place: Place, tile: &Tile) {
        let first = place.block * SIZE;
        let weights = &self.weights.rows[first..self.weights.rows.len().min(first + SIZE)];
        let n_x = self.weights.n_x.saturating_sub(first).min(weights.len());
        for (sums, rows) in running.0.iter_mut().zip([0..n_x, n_x..weights.len()]) {
            if !rows.is_empty() {
                dispatch!(self.level, simd => add_rows(simd, &tile.0[rows.clone()], &weights[rows], sums));
            }
        }
        if place.block + 1 == self.region.tiles_in_panel(place.panel) {
            let finished = std::mem::take(running).0;
            self.panels[place.panel].get_or_init(|| finished.map(|sums| sums.map(|sum| sum.sum)));
        }
    }

    /// One column's sums over x and over y.
    pub fn column(&self, column: usize) -> [f64; 2] {
        let panel = self.panels[column / SIZE].get().expect("the region was swept");
        [panel[0][column % SIZE], panel[1][column % SIZE]]
    }

    pub fn sums(&self, kernel: &dyn Kernel, estimator: Estimator) -> Blocks {
        let weights = self.weights;
        let within = [0, 1].map(|sample| {
            accurate_sum(weights.of(sample).map(|(row, weight)| {
                let own = match estimator {
                    Estimator::Unbiased => 0.0,
                    Estimator::Biased => weight * kernel.diagonal(row),
                };
                weight * (2.0 * self.column(row)[sample] + own)
            }))
        });
        let between = accurate_sum(weights.of(1).map(|(row, weight)| weight * self.column(row)[0]));
        Blocks { within, between }
    }
}

#[inline(always)]
fn add_rows<S: Simd>(
    simd: S,
    rows: &[[f64; SIZE]],
    weights: &[f64],
    sums: &mut [Compensated<f64>; SIZE],
) {
    let mut parts = [f64x8::splat(simd, 0.0); SIZE / 8];
    for (row, &weight) in rows.iter().zip(weights) {
        for (part, values) in parts.iter_mut().zip(row.as_chunks().0) {
            *part = f64x8::load_array_ref(simd, values).mul_add(weight, *part);
        }
    }
    for (sums, part) in sums.chunks_exact_mut(8).zip(parts) {
        sums.iter_mut().zip(part.to_array()).for_each(|(sum, part)| sum.add(part));
    }
}
