//! The statistic of every split, computed in batches and to the accuracy that the test promises.

use crate::block_sums::cells::CellSums;
use crate::block_sums::fixed_point::{self, Digit, FixedPoint};
use crate::block_sums::weighted::{ColumnSums, Means, Weights};
use crate::block_sums::{Estimator, banded, features, quadratic};
use crate::error::Result;
use crate::kernel::{Band, Kernel, Strips};
use crate::memory;
use crate::parallel::Workers;
use crate::splits::{Batch, GROUP, Splits};
use crate::tile::{self, Region};

/// A null value is this close to exact arithmetic, or this share of the null's standard deviation.
const ABSOLUTE_ACCURACY: f64 = 1e-13;
const RELATIVE_ACCURACY: f64 = 1e-5;
/// Two statistics tie if they differ by less than this share of the terms summed in them.
const ROUNDING: f64 = 32.0 * f64::EPSILON;

/// More splits at once would fall out of the L2 cache. A power of two would alias in it.
const MAX_BATCH: usize = 255 * GROUP;
/// The memory that the batches in use may take, unless that leaves them too short to be efficient.
const BATCH_BYTES: usize = 96 << 20;
const MIN_BATCH: usize = 4 * GROUP;

/// The cost of drawing a split of few rows. For many rows it is lost among the other costs.
const SPLIT_COST: f64 = 15.0;

pub const PURPOSE: &str = "the null distribution (8 bytes for each of n_permutations)";

pub struct Null {
    /// The observed statistic in floating point.
    pub statistic: f64,
    /// Each split's statistic. The first is the observed split's, by the same arithmetic.
    pub values: Vec<f64>,
    /// Values that differ by no more than this are equal but for rounding.
    pub tolerance: f64,
}

/// What every evaluation of one test's splits shares.
pub struct Evaluator<'a> {
    /// The numbers of rows in x and in y.
    pub sizes: [usize; 2],
    pub splits: Splits,
    pub estimator: Estimator,
    pub workers: &'a Workers<'a>,
}

impl Evaluator<'_> {
    pub fn strips_cost(&self, strips: &Strips) -> f64 {
        strips.n_visits() * features::visit_cost(self.splits.len())
    }

    /// Fills `values`, which has one place for each split.
    pub fn over_strips(&self, strips: &Strips, mut values: Vec<f64>) -> Result<Null> {
        let Self { ref splits, estimator, workers, .. } = *self;
        let weights = self.equal_weights()?;
        let means = Means::of_strips(strips, &weights, estimator, workers)?;
        // Each thread takes batches of its own, and holds each twice: as drawn and as sorted.
        let cost = self.strips_cost(strips);
        let n_threads = workers.threads_for(cost);
        let batch_len = self.batch_len(values.len(), n_threads, 2 * n_threads);
        self.in_batches(&mut values, &|index| index, batch_len, cost, &|_, batch, values| {
            features::evaluate(strips, batch, splits.sizes(), estimator, values, workers)
        })?;
        Ok(Null { statistic: means.mmd2(), values, tolerance: self.strips_tolerance(means) })
    }

    /// Strips sum the diagonal and then take it out, so it counts among the terms.
    fn strips_tolerance(&self, means: Means) -> f64 {
        let (m, n) = self.splits.sizes();
        ROUNDING * (means.magnitude() + 2.0 / m as f64 + 2.0 / n as f64)
    }

    pub fn band_cost(&self, band: &Band) -> f64 {
        band.n_tiles() * quadratic::tile_cost(self.splits.len())
    }

    /// Fills `values`. Ties are judged as in the form that the band replaces, so that the choice
    /// between the forms changes no p-value.
    pub fn over_band(
        &self,
        band: Band,
        instead_of_strips: bool,
        mut values: Vec<f64>,
    ) -> Result<Null> {
        let Self { ref splits, estimator, workers, .. } = *self;
        let means = banded::means(&band, &self.equal_weights()?, estimator, workers)?;
        let tolerance = if instead_of_strips {
            self.strips_tolerance(means)
        } else {
            let step = band.largest.max(1e-290) / fixed_point::MAX_LEVEL as f64;
            tile_tolerance(means.magnitude() + 4.0 * step, band.largest)
        };
        let (cost, order) = (self.band_cost(&band), &band.line.order);
        let form = banded::form(band, splits.sizes(), estimator, workers)?;
        let n_threads = workers.threads_for(cost);
        let batch_len = self.batch_len(values.len(), n_threads, 2 * n_threads);
        self.in_batches(&mut values, &|index| index, batch_len, cost, &|_, batch, values| {
            form.evaluate(&batch.reordered(order, workers)?, values, workers)
        })?;
        Ok(Null { statistic: means.mmd2(), values, tolerance })
    }

    /// The cost of [`Self::over_cells`].
    pub fn cells_cost(&self) -> f64 {
        let (m, n) = self.splits.sizes();
        tile::n_tiles(m + n) * quadratic::tile_cost(self.splits.len())
    }

    /// Fills `values` for splits of bins. Without a `tolerance`, the sums are of an exact kernel.
    pub fn over_cells(
        &self,
        sums: CellSums,
        tolerance: Option<f64>,
        mut values: Vec<f64>,
    ) -> Result<Null> {
        let (means, cost, workers) = (sums.means(), self.cells_cost(), self.workers);
        let tolerance =
            tolerance.unwrap_or(tile_tolerance(means.magnitude(), means.magnitude() / 4.0));
        let form = sums.into_form(self.splits.marked_sample(), means.between);
        let n_threads = workers.threads_for(cost);
        let batch_len = self.batch_len(values.len(), n_threads, n_threads);
        self.in_batches(&mut values, &|index| index, batch_len, cost, &|_, batch, values| {
            form.evaluate(batch, values, workers)
        })?;
        Ok(Null { statistic: means.mmd2(), values, tolerance })
    }

    fn equal_weights(&self) -> Result<Weights> {
        Weights::new(self.sizes, [None, None])
    }

    /// Fills `values`, which has one place for each split.
    pub fn over_tiles(&self, kernel: &dyn Kernel, mut values: Vec<f64>) -> Result<Null> {
        let Self { ref splits, estimator, workers, .. } = *self;
        let (low, high) = kernel.range(workers)?;
        let fixed = FixedPoint::new(kernel, (low, high), splits.sizes(), estimator);
        let weights = self.equal_weights()?;
        let observed = ColumnSums::empty(kernel.n_rows(), &weights, Region::ALL, workers.level())?;
        self.sweep(kernel, &mut values, &|index| index, &|first, batch, values| {
            fixed.evaluate(Digit::First, batch, (first == 0).then_some(&observed), values, workers)
        })?;
        let means = observed.means(kernel, estimator);

        // Negative entries cancel within the means, so their size is added.
        let terms = means.magnitude() + 8.0 * (-low).max(0.0) + 4.0 * fixed.step;
        let tolerance = tile_tolerance(terms, high.max(-low));
        let mut null = Null { statistic: means.mmd2(), values, tolerance };

        let doubtful = null.doubtful_splits(first_digit_error(fixed.step, splits.sizes()))?;
        if doubtful.len() > 1 {
            workers.expect_more(sweep_cost(kernel, doubtful.len()));
            let mut corrections = memory::filled(0.0, doubtful.len(), PURPOSE)?;
            self.sweep(kernel, &mut corrections, &|index| doubtful[index], &|_, batch, values| {
                fixed.evaluate(Digit::Second, batch, None, values, workers)
            })?;
            for (&split, correction) in doubtful.iter().zip(corrections) {
                null.values[split] += correction;
            }
        }
        Ok(null)
    }

    /// Works through batches that each sweep the kernel's tiles.
    fn sweep(
        &self,
        kernel: &dyn Kernel,
        values: &mut [f64],
        numbers: Numbers,
        evaluate: Evaluate,
    ) -> Result<()> {
        let batch_len = self.batch_len(values.len(), 1, 1);
        // Threads share a batch's tiles, unless there are few of those and more batches.
        let n_panels = kernel.n_rows().div_ceil(tile::SIZE);
        let by_batch = n_panels < values.len().div_ceil(batch_len).min(64);
        let cost = if by_batch { sweep_cost(kernel, values.len()) } else { 0.0 };
        self.in_batches(values, numbers, batch_len, cost, evaluate)
    }

    /// The length of equal batches, a multiple of `n_shares` of them, of which `n_held` fit at once.
    fn batch_len(&self, n_splits: usize, n_shares: usize, n_held: usize) -> usize {
        let (m, n) = self.splits.sizes();
        let longest = (8 * BATCH_BYTES / (n_held * (m + n))).clamp(MIN_BATCH, MAX_BATCH);
        let n_batches = n_splits.div_ceil(longest).next_multiple_of(n_shares);
        n_splits.div_ceil(n_batches).next_multiple_of(GROUP)
    }

    /// Evaluates split `numbers(i)` into `values[i]`. Threads take batches if `cost` warrants it.
    fn in_batches(
        &self,
        values: &mut [f64],
        numbers: Numbers,
        batch_len: usize,
        cost: f64,
        evaluate: Evaluate,
    ) -> Result<()> {
        let batches = values.chunks_mut(batch_len).enumerate();
        self.workers.run(
            batches,
            cost,
            || Ok(()),
            |(), (index, values)| {
                let first = index * batch_len;
                let batch =
                    self.splits.batch((first..first + values.len()).map(numbers), self.workers)?;
                evaluate(first, &batch, values)
            },
        )?;
        Ok(())
    }
}

/// The rounding of a sum of `terms` whose entries are up to `largest`. The entries come from
/// e^x, which has the relative error |x| ε.
fn tile_tolerance(terms: f64, largest: f64) -> f64 {
    ROUNDING * terms * largest.max(1e-300).ln().abs().max(1.0)
}

/// The cost of evaluating `n_splits` over all of the kernel's tiles.
pub fn sweep_cost(kernel: &dyn Kernel, n_splits: usize) -> f64 {
    let per_tile = kernel.tile_cost() + fixed_point::tile_cost(n_splits);
    tile::n_tiles(kernel.n_rows()) * per_tile + SPLIT_COST * n_splits as f64
}

type Numbers<'a> = &'a (dyn Fn(usize) -> usize + Sync);
/// Takes the position of a batch's first value, the batch, and the values to fill.
type Evaluate<'a> = &'a (dyn Fn(usize, &Batch, &mut [f64]) -> Result<()> + Sync);

/// How far rounding the kernel to multiples of `step` can move a random split's statistic.
///
/// The error is the MMD² of the rounding residuals, which are at most `step` / 2. It never exceeds
/// 2 `step`. Its standard deviation is at most 0.7 `step` (1/m + 1/n), and usually 0.4.
fn first_digit_error(step: f64, (m, n): (usize, usize)) -> f64 {
    step * (8.0 / m as f64 + 8.0 / n as f64).min(2.0)
}

impl Null {
    /// The splits whose values need the second digit if they may be off by `error`: all, if that
    /// is too much, or else the observed one and any that could be on either side of it.
    fn doubtful_splits(&self, error: f64) -> Result<Vec<usize>> {
        let all = 0..self.values.len();
        if error
            > ABSOLUTE_ACCURACY.max(RELATIVE_ACCURACY * mean_and_deviation(&self.values[1..]).1)
        {
            return memory::collect(all, self.values.len(), PURPOSE);
        }
        // A tied split shares the observed one's error, which may be larger than a random one's.
        let margin = error + self.tolerance;
        let near = self.values[0].min(self.statistic) - margin
            ..=self.values[0].max(self.statistic) + margin;
        let doubtful = all.filter(|&split| near.contains(&self.values[split]));
        memory::collect(doubtful.clone(), doubtful.count(), PURPOSE)
    }

    /// Makes each value compare with `statistic` as it did with the observed split's own value,
    /// and returns the p-value: the share that is at least as large. A tie becomes `statistic`.
    pub fn settle_ties(&mut self) -> f64 {
        let (observed, just_below) = (self.values[0], self.statistic.next_down());
        for value in &mut self.values {
            let excess = *value - observed;
            let larger =
                if excess > self.tolerance { value.max(self.statistic) } else { self.statistic };
            *value = if excess < -self.tolerance { value.min(just_below) } else { larger };
        }
        share_at_least(&self.values, self.statistic)
    }

    pub fn divide_by(&mut self, scale: f64) {
        let all = self.values.iter_mut().chain([&mut self.statistic, &mut self.tolerance]);
        all.for_each(|value| *value /= scale);
    }
}

pub fn share_at_least(values: &[f64], threshold: f64) -> f64 {
    values.iter().filter(|&&value| value >= threshold).count() as f64 / values.len() as f64
}

/// The mean and the population standard deviation.
pub fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let average = |term: &dyn Fn(f64) -> f64| {
        values.iter().map(|&v| term(v)).sum::<f64>() / values.len() as f64
    };
    let mean = values[0] + average(&|value| value - values[0]);
    (mean, average(&|value| (value - mean).powi(2)).sqrt())
}
