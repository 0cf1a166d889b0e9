//! From the statistics of all splits to one p-value.
//!
//! With p a statistic's rank among the splits and w its weight, each split gets the total Σ w ÷ p.
//! No step knows which split is the observed one, so the rank of its total is an exact p-value.

use crate::error::Result;
use crate::memory;
use crate::permutation::{mean_and_deviation, share_at_least};

pub const PURPOSE: &str = "the views' null distributions (200 bytes for each of n_permutations)";
const BYTES_PER_SPLIT: usize = 200;

/// Statistics tie if they differ by less than this share of their standard deviation.
const TIE: f64 = 1e-4;
/// Beyond all other splits, p falls by a factor of e for each this many standard deviations. That
/// is the tail of a squared normal score.
const TAIL: f64 = std::f64::consts::SQRT_2;

/// A kind of difference. `docs/omnibus.md` defines each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Location,
    FineStructure,
    Neighbors,
    Whitened,
    Density,
    Patches,
    Columns,
    Ranks,
    Pairs,
    Radius,
    Covariance,
    Spread,
}

/// In the order of [`View`]: each one's name, its weight, and its weight in one or two columns.
const VIEWS: [(&str, f64, f64); 12] = [
    ("location", 7.0, 1.5),
    ("fine structure", 2.0, 3.0),
    ("neighbors", 1.0, 4.0),
    ("whitened", 1.0, 1.0),
    ("density", 1.0, 4.0),
    ("patches", 1.0, 1.0),
    ("columns", 2.0, 0.5),
    ("ranks", 0.5, 0.25),
    ("pairs", 0.5, 0.25),
    ("radius", 1.0, 0.5),
    ("covariance", 1.0, 0.0),
    ("spread", 0.5, 0.0),
];

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct ViewResult {
    pub name: &'static str,
    /// Adjusted for all views, and never below the test's.
    pub pvalue: f64,
    /// By how many standard deviations its clearest statistic exceeds the other splits' mean.
    pub score: f64,
}

/// What the statistics of one view add up to.
#[derive(Clone, Default)]
struct Tally {
    /// For each split, Σ share ÷ p.
    sums: Vec<f64>,
    shares: f64,
    /// The largest [`Evidence::coverage`] of its statistics.
    coverage: f64,
    score: f64,
}

pub struct Evidence {
    n_splits: usize,
    /// How much the statistics that are added next count, for the share of the rows that they see.
    pub coverage: f64,
    tallies: [Tally; VIEWS.len()],
}

impl Evidence {
    pub fn new(n_splits: usize) -> Self {
        Self { n_splits, coverage: 1.0, tallies: Default::default() }
    }

    /// Fails if the statistics of all splits cannot be held. Ask before the long pass over the rows.
    pub fn check_room(n_splits: usize) -> Result<()> {
        memory::with_capacity::<[u8; BYTES_PER_SPLIT]>(n_splits, PURPOSE).map(drop)
    }

    /// Adds a statistic, given for each split. A view's weight is divided among its statistics in
    /// proportion to their `share`. One that is empty, or the same for all splits, takes none.
    pub fn add(&mut self, view: View, share: f64, values: &[f64]) -> Result<()> {
        let Some(inverses) = inverse_pvalues(values)? else { return Ok(()) };
        let (tally, share) = (&mut self.tallies[view as usize], share * self.coverage);
        if tally.sums.is_empty() {
            tally.sums = memory::filled(0.0, self.n_splits, PURPOSE)?;
        }
        tally.sums.iter_mut().zip(&inverses).for_each(|(sum, inverse)| *sum += share * inverse);
        tally.shares += share;
        tally.coverage = tally.coverage.max(self.coverage);
        tally.score = tally.score.max(score(values[0], &values[1..], values));
        Ok(())
    }

    /// The test's p-value, and each view's.
    pub fn conclude(mut self, is_narrow: bool) -> Result<(f64, Vec<ViewResult>)> {
        let mut totals = memory::filled(0.0, self.n_splits, PURPOSE)?;
        let mut largest = memory::filled(0.0f64, self.n_splits, PURPOSE)?;
        let mut observed = Vec::new();
        for (tally, (name, usual, narrow)) in self.tallies.iter_mut().zip(VIEWS) {
            let weight = if is_narrow { narrow } else { usual };
            if weight == 0.0 || tally.sums.is_empty() {
                continue;
            }
            for ((sum, total), largest) in tally.sums.iter_mut().zip(&mut totals).zip(&mut largest)
            {
                *sum *= weight * tally.coverage / tally.shares;
                *total += *sum;
                *largest = largest.max(*sum);
            }
            observed.push((name, tally.sums[0], tally.score));
        }
        let rank = |values: &[f64], value: f64| share_at_least(values, value * (1.0 - 1e-12));
        let pvalue = rank(&totals, totals[0]);
        let result = |(name, sum, score)| ViewResult {
            name,
            pvalue: rank(&largest, sum).max(pvalue),
            score,
        };
        Ok((pvalue, observed.into_iter().map(result).collect()))
    }
}

/// For each split, 1 ÷ the share of splits whose value is as large. It is `None` if all are equal.
///
/// A rank cannot tell a value far beyond all others from one just beyond them. A clear difference
/// in one view would then lose to the split that happens to lead in a view of more weight. So the
/// largest value's p is extrapolated from its lead.
fn inverse_pvalues(values: &[f64]) -> Result<Option<Vec<f64>>> {
    let n = values.len();
    let deviation = if n < 2 { 0.0 } else { mean_and_deviation(values).1 };
    if !(deviation > 0.0 && deviation.is_finite()) {
        return Ok(None);
    }
    let mut order = memory::collect(values.iter().copied().zip(0..n), n, PURPOSE)?;
    order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let mut inverses = memory::filled(0.0, n, PURPOSE)?;
    let mut n_as_large = 0;
    for &(value, split) in &order {
        let is_as_large = |other: &&(f64, usize)| other.0 >= value - TIE * deviation;
        n_as_large += order[n_as_large..].iter().take_while(is_as_large).count();
        inverses[split] = n as f64 / n_as_large as f64;
    }
    let (largest, split) = order[0];
    if inverses[split] == n as f64 {
        let others = memory::collect(order[1..].iter().map(|entry| entry.0), n - 1, PURPOSE)?;
        let lead = score(largest, &others, values) - score(others[0], &others, values);
        inverses[split] *= (0.5 * (lead / TAIL).min(100.0).exp()).max(1.0);
    }
    Ok(Some(inverses))
}

/// How many of the `others`' standard deviations a value is above their mean. If they are all
/// alike, a small share of the deviation of `all` stands in for theirs.
fn score(value: f64, others: &[f64], all: &[f64]) -> f64 {
    let (mean, deviation) = mean_and_deviation(others);
    (value - mean) / deviation.max(0.01 * mean_and_deviation(all).1)
}
