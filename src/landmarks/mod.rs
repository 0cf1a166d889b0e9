//! The test in linear time, with the kernel projected on a few of the rows: the *landmarks*.
//!
//! It takes three steps, so that the caller can fetch the rows from anywhere.
//!
//! 1. [`sampled_rows`] draws a *pool* of rows from both samples. From those, [`LandmarkTest::new`]
//!    finds the bandwidth and factors the landmarks' kernel matrix.
//! 2. [`Plan::sums`] sums k(row, landmark) over each cell of [`crate::bins`], one block at a time.
//!    The blocks' sums add up.
//! 3. [`LandmarkTest::single`] or [`LandmarkTest::adaptive`] whitens the sums and permutes the bins.
//!
//! The *sketch* takes the same steps. It differs in its [`Selection`] of landmarks and, for wide
//! rows, in a [`subspace`] on which [`projection`] shortens them.

mod choice;
mod factored;
mod farthest;
mod pass;
mod plan;
mod projection;
mod space;
mod subspace;
mod whitening;

pub use plan::Plan;

use std::collections::HashMap;

use fearless_simd::dispatch;

use crate::adaptive::{AdaptiveResult, combine};
use crate::block_sums::cells::CellSums;
use crate::blocks::Estimator;
use crate::error::Result;
use crate::groups::Groups;
use crate::kernel::Shape;
use crate::layout::Layout;
use crate::memory;
use crate::parallel::Workers;
use crate::permutation::{Evaluator, Null, Permutations, Scheme, TestResult};
use crate::random::{Random, Stream};
use crate::samples::Sample;
use choice::Choice;
use factored::{Factored, factor};
use pass::ONE;
use plan::Part;
use projection::LINEAR_ZERO;
use space::PURPOSE;
use whitening::Whitening;

/// The median is that of this many rows, and is then within about 2% of that of all.
const MEDIAN_ROWS: usize = 512;
/// The rows from which the captured share of the variance is estimated.
const PROBES: usize = 32;
/// Statistics tie if they differ by this share of the null's scale. Whitening magnifies rounding.
const ROUNDING: f64 = 1e-10;

/// The positions of distinct pooled rows in random order. The first are the landmarks.
pub fn sampled_rows(n_rows: usize, n_landmarks: usize, seed: u64) -> Result<Vec<usize>> {
    let len = n_landmarks.saturating_add(PROBES).max(MEDIAN_ROWS).min(n_rows);
    // The first steps of a Fisher-Yates shuffle, which records only the rows that it has moved.
    let (mut random, mut moved) = (Random::of(seed, Stream::Landmarks), HashMap::new());
    let draw = |step: usize| {
        let chosen = step + random.below(n_rows - step);
        let displaced = moved.get(&step).copied().unwrap_or(step);
        moved.insert(chosen, displaced).unwrap_or(chosen)
    };
    memory::collect((0..len).map(draw), len, PURPOSE)
}

/// What a test is to be. Each sample has at least two rows, and the kernel is not the energy one.
pub struct Request<'a> {
    pub sizes: [usize; 2],
    pub groups: Option<&'a Groups>,
    pub seed: u64,
    pub shape: Shape,
    /// The bandwidths are this length, or else the median, times each of the `factors`.
    pub length: Option<f64>,
    pub factors: &'a [f64],
    /// How many landmarks are drawn uniformly.
    pub n_landmarks: usize,
    pub selection: Selection,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Selection {
    /// The uniform landmarks alone.
    Uniform,
    /// Those, and some rows that are far from them. The pool should have thousands of rows.
    Sketch,
    /// The same, but only as many as capture nearly all of the kernel's variance.
    PrunedSketch,
}

pub struct LandmarkTest {
    pub plan: Plan,
    /// The rows of the pool that [`Plan::sums`] needs, in this order.
    pub landmarks: Vec<usize>,
    pub bandwidths: Vec<f64>,
    scheme: Scheme<'static>,
    factored: Vec<Factored>,
}

impl LandmarkTest {
    /// `pool` holds the [`sampled_rows`].
    pub fn new(pool: Sample, request: &Request, workers: &Workers) -> Result<Self> {
        let Request { sizes, groups, seed, shape, .. } = *request;
        let Choice { landmarks, probes, bandwidths, mut parts } =
            Choice::new(pool, request, workers)?;
        let mut scheme = Scheme::dealt(sizes, groups, seed)?;
        if let Scheme::GroupBins(bins) = &mut scheme {
            // All pairs within a bin are left out, since the pass cannot tell its groups apart.
            bins.left_out = (0..bins.bins.len()).map(|bin| bins.bins.own_pairs(bin)).collect();
        }
        let (rows, mut factored) = (pool.take(landmarks.iter().chain(&probes).copied())?, vec![]);
        for part in &mut parts {
            let own = factor(part, (rows.view()?, landmarks.len()), request, workers)?;
            part.kept.extend(own.iter().flat_map(|factored| factored.whitening.landmarks()));
            part.kept.sort_unstable();
            part.kept.dedup();
            factored.extend(own);
        }
        let plan = Plan { layout: Layout::new(sizes, &scheme.cells(), seed, pool), shape, parts };
        Ok(Self { plan, landmarks, bandwidths, scheme, factored })
    }

    /// The test at the first bandwidth, from the total [`Plan::sums`] of x and of y.
    pub fn single(
        &self,
        sums: [&[u64]; 2],
        estimator: Estimator,
        n_permutations: usize,
        workers: &Workers,
    ) -> Result<TestResult> {
        let evaluator = self.evaluator(estimator, n_permutations, workers)?;
        workers.expect(evaluator.cells_cost());
        let null = self.null(&evaluator, sums, self.bandwidths[0], evaluator.reserve()?)?;
        Ok(evaluator.conclude(null, Some(self.bandwidths[0])))
    }

    /// The test over all bandwidths, from the total [`Plan::sums`] of x and of y.
    pub fn adaptive(
        &self,
        sums: [&[u64]; 2],
        n_permutations: usize,
        workers: &Workers,
    ) -> Result<AdaptiveResult> {
        let mut evaluator = self.evaluator(Estimator::Unbiased, n_permutations, workers)?;
        evaluator.wants_standard_error = false;
        workers.expect(self.bandwidths.len() as f64 * evaluator.cells_cost());
        let buffers = [evaluator.reserve()?, evaluator.reserve()?];
        combine(&self.bandwidths, buffers, |index, values| {
            self.null(&evaluator, sums, self.bandwidths[index], values)
        })
    }

    /// Fails if the null distribution cannot be held. Ask before the long pass over the rows.
    pub fn check_room(&self, n_permutations: usize, workers: &Workers) -> Result<()> {
        self.evaluator(Estimator::Unbiased, n_permutations, workers)?.reserve().map(drop)
    }

    /// For each bandwidth, about what share of the kernel's variance the landmarks capture.
    pub fn captured_shares(&self, sums: [&[u64]; 2]) -> Result<Vec<f64>> {
        let ([m, n], n_landmarks) = (self.plan.layout.sizes, self.landmarks.len());
        let share = |Factored { bandwidth, whitening, probed }: &Factored| {
            let Part { kept, subspace, .. } = self.plan.part_of(*bandwidth);
            if subspace.is_some() {
                // If the probes happen to be identical, their loss is only rounding.
                let (lost, variance) = (whitening.lost - probed.linear, probed.variance.max(1e-5));
                return Ok((1.0 - lost / variance).clamp(0.0, 1.0));
            }
            let cells = self.plan.cut(sums, *bandwidth)?;
            let of_cell = |sums: &&[u64]| sums.iter().map(|&sum| u128::from(sum)).sum::<u128>();
            let total = cells.iter().map(of_cell).sum::<u128>() as f64;
            let variance = 1.0 - total / (f64::from(ONE) * (m + n) as f64 * kept.len() as f64);
            // Landmarks lose nothing, so the probes' loss applies only to the other rows.
            let lost = whitening.lost * (1.0 - n_landmarks as f64 / (m + n) as f64);
            // If the landmarks and probes are all one row, any variance is in rows that they missed.
            let is_one_row = kept.len() == 1 && whitening.lost == 0.0;
            Ok(match (variance > 0.0, is_one_row) {
                (true, false) => (1.0 - lost / variance).max(0.0),
                (true, true) => 0.0,
                (false, _) => f64::from(lost == 0.0),
            })
        };
        self.factored.iter().map(share).collect()
    }

    /// Under one bandwidth: each cell's centered sums at the landmarks, and the projected kernel's
    /// sums between the cells.
    pub(crate) fn cell_sums(
        &self,
        sums: [&[u64]; 2],
        bandwidth: f64,
        workers: &Workers,
    ) -> Result<[Vec<Vec<f64>>; 2]> {
        let (features, n_cells) =
            (self.features(sums, bandwidth, workers)?, self.scheme.cells().len());
        let (kept, mut at_landmarks) = (&self.plan.part_of(bandwidth).kept, vec![vec![]; n_cells]);
        for (cell, values) in at_landmarks.iter_mut().enumerate() {
            features(cell, values);
            values.truncate(kept.len());
        }
        Ok([
            at_landmarks,
            self.whitening(bandwidth).inner_products(n_cells, kept, features, workers)?,
        ])
    }

    fn whitening(&self, bandwidth: f64) -> &Whitening {
        let factored = self.factored.iter().find(|factored| factored.bandwidth == bandwidth);
        &factored.expect("each bandwidth is factored").whitening
    }

    fn evaluator<'a>(
        &'a self,
        estimator: Estimator,
        count: usize,
        workers: &'a Workers,
    ) -> Result<Evaluator<'a>> {
        let Layout { sizes, seed, .. } = self.plan.layout;
        self.scheme.evaluator(sizes, estimator, Permutations { count, seed }, workers)
    }

    /// A function that fills a buffer with a cell's sums, less the pooled mean for each of its rows.
    /// Given the number of cells in place of a cell, it gives that mean itself.
    fn features(
        &self,
        sums: [&[u64]; 2],
        bandwidth: f64,
        workers: &Workers,
    ) -> Result<impl Fn(usize, &mut Vec<f64>) + Sync> {
        let (sums, cells) = (self.plan.cut(sums, bandwidth)?, self.scheme.cells());
        let ([m, n], part) = (self.plan.layout.sizes, self.plan.part_of(bandwidth));
        let (kept, mut totals) = (&part.kept, vec![0; part.width()]);
        for sums in &sums {
            totals.iter_mut().zip(*sums).for_each(|(total, sum)| *total += sum);
        }
        // The MMD ignores the pooled mean, and without it the products keep more digits. Its whole
        // part is taken off in integers, which gives identical rows exactly 0.
        let n_rows = (m + n) as u64;
        let split = |total: &u64| (total / n_rows, (total % n_rows) as f64 / n_rows as f64);
        let means = Vec::from_iter(totals.iter().map(split));
        let n_cells = cells.len();
        let centered = move |cell: usize, values: &mut Vec<f64>| {
            values.clear();
            let Some(size) = cells.get(cell).map(|cell| cell.size as i64) else {
                let mean = |&(whole, fraction)| (whole as f64 + fraction) * f64::from(1.0 / ONE);
                return values.extend(means.iter().map(mean));
            };
            values.extend(sums[cell].iter().zip(&means).map(|(&sum, &(whole, fraction))| {
                let excess = sum as i64 - size * whole as i64;
                (excess as f64 - size as f64 * fraction) * f64::from(1.0 / ONE)
            }));
        };
        Ok(move |cell: usize, values: &mut Vec<f64>| {
            centered(cell, values);
            if let Some(subspace) = &part.subspace {
                // Linear terms are summed with an offset, which centering took off all but the mean.
                let (linear, zero) = (&mut values[kept.len()..], f64::from(cell == n_cells));
                linear.iter_mut().for_each(|sum| *sum = *sum * f64::from(ONE / LINEAR_ZERO) - zero);
                dispatch!(workers.level(), _ => subspace.remove_axes(linear));
            }
        })
    }

    fn null(
        &self,
        evaluator: &Evaluator,
        sums: [&[u64]; 2],
        bandwidth: f64,
        values: Vec<f64>,
    ) -> Result<Null> {
        let features = self.features(sums, bandwidth, evaluator.workers)?;
        let (cells, kept) = (self.scheme.cells(), &self.plan.part_of(bandwidth).kept);
        let [m, n] = self.plan.layout.sizes;
        // Groups of unequal sizes weigh their rows unequally, so there the mean does count. It
        // comes as one more cell, whose products with the others are then added back.
        let has_groups = matches!(self.scheme, Scheme::GroupBins(_));
        let (n_vectors, workers) = (cells.len() + usize::from(has_groups), evaluator.workers);
        let mut sums =
            self.whitening(bandwidth).inner_products(n_vectors, kept, features, workers)?;
        let with_mean = has_groups.then(|| sums.remove(cells.len()));

        let spread = (0..cells.len()).map(|cell| sums[cell][cell]).sum::<f64>() / (m + n) as f64;
        let tolerance = ROUNDING * spread * (1.0 / m as f64 + 1.0 / n as f64);
        // A cell's sum with itself includes each row with itself, so all of it is left out.
        let n_left_out = cells.iter().map(|cell| (cell.size as f64).powi(2)).collect();
        let left_out = (0..cells.len()).map(|cell| std::mem::take(&mut sums[cell][cell])).collect();
        if let (Scheme::GroupBins(bins), Some(with_mean)) = (&self.scheme, with_mean) {
            let bin_of_cell = &bins.bins.of_member;
            let size = |cell: usize| cells[cell].size as f64;
            for (a, sums) in sums.iter_mut().enumerate() {
                sums.truncate(cells.len());
                for (b, sum) in sums.iter_mut().enumerate() {
                    let whole = *sum + (size(a) * with_mean[b] + size(b) * with_mean[a]);
                    *sum = if bin_of_cell[a] == bin_of_cell[b] { 0.0 } else { whole };
                }
            }
        }
        evaluator.over_cells(
            CellSums { cells, sums, left_out, n_left_out },
            Some(tolerance),
            values,
        )
    }
}
