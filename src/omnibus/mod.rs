//! The omnibus test: many *views* of the difference, combined into one exact p-value.
//!
//! Every statistic is a function of sums over the cells of [`crate::bins`], and is built without
//! regard to which sample a bin came from. The test takes three steps, so that the caller can fetch
//! the rows from anywhere.
//!
//! 1. [`OmnibusTest::new`] names the *sampled* rows: all, or a few thousand spread over the cells.
//! 2. [`OmnibusTest::fit`] finds their columns' scores, which [`ColumnScores::sums`] adds up over
//!    all rows, one block at a time.
//! 3. [`OmnibusTest::conclude`] adds the views that need the sampled rows' distances. If those are
//!    not all rows, the sums of a [`LandmarkTest`] extend the kernel's views to the others.

mod cells;
mod columns;
mod evidence;
mod hints;
mod nearby;
mod scores;
mod statistics;
mod whitened;

pub use columns::ColumnScores;

use crate::error::Result;
use crate::geometry::{Geometry, Passes};
use crate::groups::Groups;
use crate::landmarks::LandmarkTest;
use crate::layout::Layout;
use crate::parallel::Workers;
use crate::permutation::Permutations;
use crate::samples::{Pooled, Sample};
use cells::Cells;
use evidence::{Evidence, View, ViewResult};
use hints::Hints;
use nearby::Nearby;
use statistics::{Census, Marks, Matrix};
use whitened::whitened;

/// The statistics of the sampled rows count by their share of all rows, but at least this much,
/// since they see finer detail than the landmarks.
const LEAST_COVERAGE: f64 = 0.25;
/// A kernel that sums to less than this over all pairs sees only the closest pair or two.
const LEAST_KERNEL_SUM: f64 = 2.0;

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct OmnibusResult {
    pub pvalue: f64,
    /// The views in which the splits differ.
    pub views: Vec<ViewResult>,
    pub hints: Hints,
    /// The number of random splits or, if `exact`, of all.
    pub n_permutations: usize,
    pub exact: bool,
}

/// A landmark test of the same samples, groups and seed, and its total sums of x and of y. Its
/// first bandwidth is the median, and the others are smaller.
pub type Landmarks<'a> = (&'a LandmarkTest, [&'a [u64]; 2]);

pub struct OmnibusTest {
    cells: Cells,
    /// The positions of the sampled rows among the pooled ones, cell by cell.
    pub sampled_rows: Vec<usize>,
    /// How many of them each cell has.
    n_sampled: Vec<usize>,
}

impl OmnibusTest {
    /// Each sample has at least two rows, and there is at least one permutation.
    pub fn new(
        sizes: [usize; 2],
        groups: Option<&Groups>,
        permutations: Permutations,
        workers: &Workers,
    ) -> Result<Self> {
        let cells = Cells::new(sizes, groups, permutations)?;
        Evidence::check_room(cells.splits.len())?;
        let rows = cells.sample_rows(groups, workers)?;
        let n_sampled = rows.iter().map(Vec::len).collect();
        Ok(Self { cells, sampled_rows: rows.concat(), n_sampled })
    }

    /// `sampled` holds the [`Self::sampled_rows`].
    pub fn fit(&self, sampled: Sample, workers: &Workers) -> Result<ColumnScores> {
        let Cells { scheme, sizes, seed, .. } = &self.cells;
        ColumnScores::fit(sampled, Layout::new(*sizes, &scheme.cells(), *seed, sampled), workers)
    }

    /// `sums` are the total [`ColumnScores::sums`] of x and of y.
    pub fn conclude(
        &self,
        sampled: Sample,
        (scores, sums): (&ColumnScores, [&[u64]; 2]),
        landmarks: Option<Landmarks>,
        workers: &Workers,
    ) -> Result<OmnibusResult> {
        let (cells, n_splits) = (&self.cells, self.cells.splits.len());
        let pooled = Pooled::alone(sampled)?;
        let mut geometry = Geometry::new(pooled, Passes::Several, workers)?;
        geometry.expect_sweeps(1, nearby::TILE_COST)?;
        workers.expect_more(statistics::cost(cells.len(), scores.n_features(), n_splits));
        let nearby = Nearby::new(geometry, cells, &self.n_sampled, workers)?;
        let marks = Marks::new(cells, workers)?;
        let all = Census::new(&marks, cells.list.iter().map(|cell| cell.size))?;
        let mut evidence = Evidence::new(n_splits);

        let hints = add_columns(scores, sums, &all, &mut evidence)?;
        if let Some(landmarks) = landmarks {
            add_landmarks(landmarks, &all, &mut evidence)?;
        }
        if let Some(nearby) = nearby {
            let share = self.sampled_rows.len() as f64 / cells.n_rows() as f64;
            let census = Census::new(&marks, self.n_sampled.iter().copied())?;
            evidence.coverage = share.max(LEAST_COVERAGE);
            add_nearby(nearby, &census, &mut evidence)?;
        }

        let (pvalue, views) = evidence.conclude(scores.n_varying() <= 2)?;
        let exact = cells.splits.is_exhaustive();
        let n_permutations = n_splits - usize::from(!exact);
        Ok(OmnibusResult { pvalue, views, hints, n_permutations, exact })
    }
}

/// Adds the views of the columns' scores, and returns what they say of the kind of difference.
fn add_columns(
    scores: &ColumnScores,
    sums: [&[u64]; 2],
    all: &Census,
    evidence: &mut Evidence,
) -> Result<Hints> {
    let n_features = scores.n_features();
    let sums = all.cells().rearranged(scores.layout.cut(sums, 0..n_features, n_features)?);
    let width = scores.columns.len();
    let sum = |cell: usize, feature: usize| sums[cell][feature] as i64 as f64;
    let shifts = all.linear(width, sum)?;
    let scales = all.linear(width, |cell, column| sum(cell, width + column))?;
    let pairs = all.linear(scores.pairs.len(), |cell, pair| sum(cell, 2 * width + pair))?;
    let first_heap = 2 * width + scores.pairs.len();
    let heaps = all.linear(scores.heaps().count(), |cell, heap| sum(cell, first_heap + heap))?;
    let radius = all.linear(1, |cell, _| (width..2 * width).map(|at| sum(cell, at)).sum())?;

    evidence.add(View::Columns, 1.0, &shifts.largest)?;
    evidence.add(View::Columns, 0.5, &scales.largest)?;
    evidence.add(View::Columns, 0.5, &heaps.largest)?;
    evidence.add(View::Ranks, 1.0, &shifts.total)?;
    evidence.add(View::Pairs, 1.0, &pairs.largest)?;
    evidence.add(View::Covariance, 1.0, &pairs.total)?;
    evidence.add(View::Radius, 1.0, &radius.total)?;

    let mut of_columns = shifts.observed;
    let of_heaps = scores.heaps().map(|(column, _)| column).zip(heaps.observed);
    for (column, square) in scales.observed.into_iter().enumerate().chain(of_heaps) {
        of_columns[column] = of_columns[column].max(square);
    }
    Ok(Hints::new(scores, all.cells(), sum, of_columns, pairs.observed))
}

/// Adds the views of the sampled rows' distances.
fn add_nearby(nearby: Nearby, census: &Census, evidence: &mut Evidence) -> Result<()> {
    let Nearby { median, finer, covariance, neighbors, crowding, patches, radii, spreads } = nearby;
    add_median_kernel(median, census, evidence)?;
    for sums in finer {
        if census.total_between_units(&sums) >= LEAST_KERNEL_SUM {
            evidence.add(View::FineStructure, 1.0, &census.quadratic(sums)?)?;
        }
    }
    evidence.add(View::Covariance, 1.0, &census.quadratic(covariance)?)?;
    let square = |sums: Vec<f64>| census.linear(1, |cell, _| sums[cell]).map(|it| it.total);
    // The larger neighborhoods see much the same as the kernels do.
    for ((sums, crowding), share) in neighbors.into_iter().zip(crowding).zip([2.0, 1.0, 1.0]) {
        evidence.add(View::Neighbors, share, &census.quadratic(sums)?)?;
        evidence.add(View::Density, share, &square(crowding)?)?;
    }
    let patches = census.linear(patches.len(), |cell, patch| patches[patch][cell].into())?;
    evidence.add(View::Patches, 1.0, &patches.largest)?;
    evidence.add(View::Spread, 1.0, &square(spreads)?)?;
    radii.into_iter().try_for_each(|sums| evidence.add(View::Radius, 1.0, &square(sums)?))
}

/// Adds the kernel's views of all rows. A landmark's surroundings stand in for a row's neighbors.
fn add_landmarks((test, sums): Landmarks, all: &Census, evidence: &mut Evidence) -> Result<()> {
    let (cells, n_bandwidths) = (all.cells(), test.bandwidths.len());
    for (index, &bandwidth) in test.bandwidths.iter().enumerate() {
        let [at_landmarks, products] = test.cell_sums(sums, bandwidth, all.workers())?;
        let products = cells.rearranged(products.into_iter().map(|row| cells.rearranged(row)));
        if index == 0 {
            add_median_kernel(products, all, evidence)?;
            continue;
        }
        evidence.add(View::FineStructure, 1.0, &all.quadratic(products)?)?;
        let (sums, share) = (cells.rearranged(at_landmarks), 1.0 / (n_bandwidths - 1) as f64);
        let patches = all.linear(sums[0].len(), |cell, landmark| sums[cell][landmark])?;
        evidence.add(View::Patches, share, &patches.largest)?;
        let density = all.linear(1, |cell, _| sums[cell].iter().sum())?;
        evidence.add(View::Density, 1.0, &density.total)?;
    }
    Ok(())
}

fn add_median_kernel(sums: Matrix, census: &Census, evidence: &mut Evidence) -> Result<()> {
    for sums in whitened(&sums, &census.sizes, census.workers())? {
        evidence.add(View::Whitened, 1.0, &census.quadratic(sums)?)?;
    }
    evidence.add(View::Location, 1.0, &census.quadratic(sums)?)
}
