//! The permutation test.

mod null;

pub use null::{Null, mean_and_deviation, share_at_least};

use crate::bins::Bins;
use crate::block_sums::cells::{CELL_SUMS_TILE_COST, CellSums};
use crate::block_sums::{Estimator, fixed_point};
use crate::error::{Result, refuse};
use crate::geometry::{Bandwidth, Geometry, Passes, Shortcut};
use crate::kernel::Precomputed;
use crate::memory;
use crate::parallel::Workers;
use crate::samples::{Pooled, Sample};
use crate::splits::Splits;
use crate::tile::{self, Tiled};
use null::{Evaluator, sweep_cost};

/// Which splits make up the null distribution.
#[derive(Clone, Copy, Debug)]
pub struct Permutations {
    /// How many to draw. If that would be as many as there are, each is used once instead.
    pub count: usize,
    pub seed: u64,
}

/// How a test with the exact statistic gets its null distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// It permutes the rows.
    Full,
    /// It permutes bins of rows.
    Binned,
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
    method: Method,
    permutations: Permutations,
    workers: &Workers,
) -> Result<TestResult> {
    let test = Test::of_rows(&pooled, method, estimator, permutations, workers)?;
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
    let test = Test::new([n_x, n_rows - n_x], None, estimator, permutations, workers)?;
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
    pub evaluator: Evaluator<'a>,
    /// If tiles are to be summed by bins: the bins, and the pooled rows cell by cell.
    binned: Option<(Bins, Vec<usize>)>,
}

impl<'a> Test<'a> {
    /// A test that splits the `bins`, or without them the rows.
    pub fn new(
        sizes: [usize; 2],
        bins: Option<&Bins>,
        estimator: Estimator,
        permutations: Permutations,
        workers: &'a Workers<'a>,
    ) -> Result<Self> {
        if permutations.count == 0 {
            refuse!("n_permutations must be at least 1");
        }
        let [m, n] = bins.map_or(sizes, |bins| bins.deals.each_ref().map(|deal| deal.n_bins));
        let splits = Splits::new(m, n, permutations.count, permutations.seed)?;
        Ok(Self { evaluator: Evaluator { sizes, splits, estimator, workers }, binned: None })
    }

    pub fn of_rows(
        pooled: &Pooled,
        method: Method,
        estimator: Estimator,
        permutations: Permutations,
        workers: &'a Workers<'a>,
    ) -> Result<Self> {
        // In one column, permuting rows takes linear time, which summing tiles cannot beat.
        let bins = (method == Method::Binned && pooled.n_columns() > 1)
            .then(|| Bins::new(pooled.sizes(), permutations.seed))
            .filter(|bins| !bins.are_rows());
        let test = Self::new(pooled.sizes(), bins.as_ref(), estimator, permutations, workers)?;
        let order = bins.as_ref().map(Bins::order).transpose()?;
        Ok(Self { binned: bins.zip(order), ..test })
    }

    /// Room for one value per split. Ask before any long work, so that a failure comes at once.
    pub fn reserve(&self) -> Result<Vec<f64>> {
        memory::filled(0.0, self.evaluator.splits.len(), null::PURPOSE)
    }

    pub fn prepare(&'a self, pooled: Pooled<'a>, n_bandwidths: usize) -> Result<Geometry<'a>> {
        let Evaluator { ref splits, workers, .. } = self.evaluator;
        let (pooled, visit_cost) = match &self.binned {
            Some((_, order)) => (pooled.rearranged(order), CELL_SUMS_TILE_COST),
            None => (pooled, fixed_point::tile_cost(splits.len())),
        };
        let mut geometry = Geometry::new(pooled, Passes::Several, workers)?;
        geometry.expect_sweeps(n_bandwidths, visit_cost)?;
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
        let expect = |cost: f64| evaluator.workers.expect(n_left as f64 * cost);
        match geometry.shortcut(bandwidth)? {
            Some(Shortcut::Strips(strips)) => {
                expect(evaluator.strips_cost(&strips));
                return evaluator.over_strips(&strips, values);
            }
            Some(Shortcut::Band { band, instead_of_strips }) => {
                expect(evaluator.band_cost(&band));
                return evaluator.over_band(band, instead_of_strips, values);
            }
            None => {}
        }
        let kernel = geometry.gaussian(bandwidth)?;
        let Some((bins, _)) = &self.binned else {
            expect(sweep_cost(&kernel, values.len()));
            return evaluator.over_tiles(&kernel, values);
        };
        let tile_cost = kernel.tile_cost() + CELL_SUMS_TILE_COST;
        expect(tile::n_tiles(kernel.n_rows()) * tile_cost + evaluator.cells_cost());
        let sums =
            CellSums::of_kernel(&kernel, bins.cells(), evaluator.estimator, evaluator.workers)?;
        evaluator.over_cells(sums, None, values)
    }

    pub fn conclude(&self, mut null: Null, bandwidth: Option<f64>) -> TestResult {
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
