//! One test over several bandwidths, which share their distances and splits.

use crate::block_sums::Estimator;
use crate::error::Result;
use crate::geometry::Bandwidth;
use crate::parallel::Workers;
use crate::permutation::{Permutations, Test, mean_and_deviation, share_at_least};
use crate::samples::Pooled;

/// A null whose standard deviation is within this many tolerances is only rounding noise.
const NOISE: f64 = 100.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AdaptiveResult {
    pub statistic: f64,
    pub pvalue: f64,
    pub bandwidths: Vec<f64>,
    pub statistics: Vec<f64>,
    pub pvalues: Vec<f64>,
}

/// Tests with the largest standardized MMD² over the median bandwidth times each of `factors`.
///
/// The observed split is standardized along with the others, so all stay exchangeable.
pub fn adaptive_mmd_test(
    pooled: Pooled,
    factors: &[f64],
    permutations: Permutations,
    workers: &Workers,
) -> Result<AdaptiveResult> {
    let test = Test::new(pooled.sizes(), Estimator::Unbiased, permutations, workers)?;
    let (mut values, mut maxima) = (test.reserve()?, test.reserve()?);
    maxima.fill(f64::NEG_INFINITY);
    let mut geometry = test.prepare(pooled, factors.len())?;
    let length = Some(geometry.bandwidth(Bandwidth::MEDIAN)?);
    let bandwidths = factors.iter().map(|&factor| geometry.bandwidth(Bandwidth { length, factor }));
    let mut result =
        AdaptiveResult { bandwidths: bandwidths.collect::<Result<_>>()?, ..Default::default() };

    // The rounding of the standardized statistic under the bandwidth that gives the observed maximum.
    let mut tolerance = 0.0;
    for (index, &bandwidth) in result.bandwidths.iter().enumerate() {
        let mut null =
            test.gaussian_null(&mut geometry, bandwidth, factors.len() - index, values)?;
        result.pvalues.push(null.settle_ties());
        result.statistics.push(null.statistic);
        let (mean, deviation) = mean_and_deviation(&null.values);
        if deviation > NOISE * null.tolerance {
            if (null.statistic - mean) / deviation > maxima[0] {
                tolerance = null.tolerance / deviation;
            }
            for (maximum, value) in maxima.iter_mut().zip(&null.values) {
                *maximum = maximum.max((value - mean) / deviation);
            }
        }
        values = null.values;
    }
    // With every bandwidth left out, all splits tie.
    result.statistic = if maxima[0].is_finite() { maxima[0] } else { 0.0 };
    result.pvalue = share_at_least(&maxima, maxima[0] - tolerance);
    Ok(result)
}
