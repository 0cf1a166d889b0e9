//! The permutation test.

mod null;

pub use null::{Null, mean_and_deviation, share_at_least};

use crate::block_sums::weighted::Weights;
use crate::block_sums::{Estimator, fixed_point};
use crate::error::{Result, refuse};
use crate::geometry::{Bandwidth, Geometry, Passes};
use crate::kernel::Precomputed;
use crate::memory;
use crate::parallel::Workers;
use crate::samples::{Pooled, Sample};
use crate::splits::Splits;
use null::{Evaluator, sweep_cost};

/// Which splits make up the null distribution.
#[derive(Clone, Copy, Debug)]
pub struct Permutations {
    /// How many to draw. If that would be as many as there are, each is used once instead.
    pub count: usize,
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TestResult {
    pub statistic: f64,
    pub pvalue: f64,
    /// Holds the observed split only if `exact`.
    pub null_distribution: Vec<f64>,
    pub bandwidth: Option<f64>,
    pub exact: bool,
}

/// Tests whether x and y come from one distribution, with the Gaussian kernel.
pub fn mmd_test(
    pooled: Pooled,
    bandwidth: Bandwidth,
    estimator: Estimator,
    permutations: Permutations,
    workers: &Workers,
) -> Result<TestResult> {
    let test = Test::new(pooled.sizes(), estimator, permutations, workers)?;
    let values = test.reserve()?;
    let mut geometry = test.prepare(pooled, 1)?;
    let bandwidth = geometry.bandwidth(bandwidth)?;
    let null = test.gaussian_null(&mut geometry, bandwidth, 1, values)?;
    Ok(test.conclude(null, Some(bandwidth)))
}

/// The same test for a symmetric kernel matrix whose first `n_x` rows belong to x.
pub fn mmd_test_precomputed(
    kernel: Sample,
    n_x: usize,
    estimator: Estimator,
    permutations: Permutations,
    workers: &Workers,
) -> Result<TestResult> {
    let n_rows = kernel.n_rows();
    if n_x < 2 || n_x > n_rows.saturating_sub(2) {
        refuse!(
            "n_x is {n_x} and kernel has {n_rows} rows, but each sample needs at least two rows; \
             kernel must cover the rows of both samples"
        );
    }
    let test = Test::new([n_x, n_rows - n_x], estimator, permutations, workers)?;
    let values = test.reserve()?;
    let kernel = Precomputed::new(kernel, estimator == Estimator::Biased, workers)?;
    workers.expect(sweep_cost(&kernel, values.len()));
    let mut null = test.evaluator.over_tiles(&kernel, values)?;
    null.divide_by(kernel.scale);
    if !(null.statistic.is_finite() && null.values.iter().all(|value| value.is_finite())) {
        refuse!(
            "kernel has entries so large that the statistic overflows; divide it by a constant"
        );
    }
    Ok(test.conclude(null, None))
}

/// The splits of one test, to be evaluated under one kernel or several.
pub struct Test<'a> {
    evaluator: Evaluator<'a>,
}

impl<'a> Test<'a> {
    pub fn new(
        sizes: [usize; 2],
        estimator: Estimator,
        permutations: Permutations,
        workers: &'a Workers<'a>,
    ) -> Result<Self> {
        if permutations.count == 0 {
            refuse!("n_permutations must be at least 1");
        }
        let splits = Splits::new(sizes[0], sizes[1], permutations.count, permutations.seed)?;
        let weights = Weights::new(sizes, [None, None])?;
        Ok(Self { evaluator: Evaluator { splits, weights, estimator, workers } })
    }

    /// Room for one value per split. Ask before any long work, so that a failure comes at once.
    pub fn reserve(&self) -> Result<Vec<f64>> {
        memory::filled(0.0, self.evaluator.splits.len(), null::PURPOSE)
    }

    pub fn prepare(&self, pooled: Pooled<'a>, n_bandwidths: usize) -> Result<Geometry<'a>> {
        let mut geometry = Geometry::new(pooled, Passes::Several, self.evaluator.workers)?;
        geometry
            .expect_sweeps(n_bandwidths, fixed_point::tile_cost(self.evaluator.splits.len()))?;
        Ok(geometry)
    }

    /// Evaluates the splits into `values`. `n_left` counts this bandwidth and those to come.
    pub fn gaussian_null(
        &self,
        geometry: &mut Geometry,
        bandwidth: f64,
        n_left: usize,
        mut values: Vec<f64>,
    ) -> Result<Null> {
        let evaluator = &self.evaluator;
        if geometry.pooled.is_constant() {
            values.fill(0.0);
            return Ok(Null { statistic: 0.0, values, tolerance: 0.0 });
        }
        if let Some(strips) = geometry.strips(bandwidth)? {
            evaluator.workers.expect(n_left as f64 * evaluator.strips_cost(&strips));
            return evaluator.over_strips(&strips, values);
        }
        let kernel = geometry.gaussian(bandwidth)?;
        evaluator.workers.expect(n_left as f64 * sweep_cost(&kernel, values.len()));
        evaluator.over_tiles(&kernel, values)
    }

    fn conclude(&self, mut null: Null, bandwidth: Option<f64>) -> TestResult {
        let pvalue = null.settle_ties();
        let exact = self.evaluator.splits.is_exhaustive();
        if !exact {
            null.values.remove(0);
        }
        TestResult {
            statistic: null.statistic,
            pvalue,
            null_distribution: null.values,
            bandwidth,
            exact,
        }
    }
}
