//! The statistics of all splits, and the p-value that follows from them.

use crate::error::Result;

/// Two statistics tie if they differ by less than this share of the terms summed in them.
pub const ROUNDING: f64 = 32.0 * f64::EPSILON;

pub const PURPOSE: &str = "the null distribution (8 bytes for each of n_permutations)";

pub struct Null {
    /// The observed statistic in floating point.
    pub statistic: f64,
    /// Each split's statistic. The first is the observed split's, by the same arithmetic.
    pub values: Vec<f64>,
    /// Values that differ by no more than this are equal but for rounding.
    pub tolerance: f64,
    pub effect: Effect,
}

/// The size of the difference between the observed samples.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct Effect {
    /// The unbiased MMD², whatever the test's estimator.
    pub estimate: f64,
    /// It is `None` if it was not asked for, or if a sample has fewer than three rows or groups.
    pub standard_error: Option<f64>,
    /// The sum of the kernel values that the estimate runs over, unless all rows are identical.
    pub kernel_sum: Option<f64>,
    /// The biased MMD², which is 0 if one sample copies the other. It means nothing with groups.
    pub biased: f64,
}

impl Null {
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

    /// Whether the samples are far more alike than independent ones, as when one copies the other.
    ///
    /// Over the splits, the biased MMD² is about a weighted sum of χ² variables. A gamma
    /// distribution of its mean and variance has a heavier lower tail, so Chernoff's bound on that
    /// tail limits the chance of a false alarm.
    pub fn is_too_alike(&self) -> bool {
        const CHANCE: f64 = 1e-6;
        const N_LOWEST: usize = 20;
        let (observed, others) = (self.values[0], &self.values[1..]);
        if others.len() < N_LOWEST || others.iter().any(|&value| value <= observed + self.tolerance)
        {
            return false;
        }
        // Samples of a few distinct rows can match exactly by chance. Their splits often tie.
        let mut lowest = others[..others.len().min(1000)].to_vec();
        lowest.sort_by(f64::total_cmp);
        let (mean, deviation) = mean_and_deviation(others);
        let tie = self.tolerance.max(1e-7 * deviation);
        if lowest[..N_LOWEST].windows(2).any(|pair| pair[1] - pair[0] <= tie) {
            return false;
        }
        let biased = self.effect.biased.max(f64::MIN_POSITIVE);
        let expected = biased + (mean - observed);
        let (ratio, shape) = (biased / expected, (expected / deviation).powi(2));
        ratio < 0.9 && shape * (ratio - 1.0 - ratio.ln()) > -CHANCE.ln()
    }

    /// Converts everything that is measured in the kernel's values, other than their sum.
    pub fn convert(&mut self, convert: impl Fn(f64) -> Result<f64>) -> Result<()> {
        let Self { statistic, values, tolerance, effect } = self;
        let scalars = [statistic, tolerance, &mut effect.estimate, &mut effect.biased];
        for value in values.iter_mut().chain(scalars).chain(&mut effect.standard_error) {
            *value = convert(*value)?;
        }
        Ok(())
    }
}

/// The rounding of a sum of `terms` whose entries are up to `largest`. The entries come from
/// e^x, which has the relative error |x| ε.
pub fn tile_tolerance(terms: f64, largest: f64) -> f64 {
    ROUNDING * terms * largest.max(1e-300).ln().abs().max(1.0)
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
