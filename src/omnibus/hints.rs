//! What the columns' sums say of the kind of difference. Unlike the test, this may use the sample
//! that a row came from.

use super::cells::{Cells, Motion};
use super::columns::ColumnScores;

/// Columns or a pair stand out if their squared scores are this many times any other's.
const STANDING_OUT: f64 = 2.0;
/// If another differs too, they must also lead it by this many standard errors.
const LEAD: f64 = 3.0;
const MOST_NAMED: usize = 3;
/// A sample counts as shifted if at least this share of its rows moved.
const MOST_ROWS: f64 = 2.0 / 3.0;

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct Hints {
    /// Any few columns that differ far more than the others, and any two whose relation does.
    pub columns: Vec<usize>,
    pub pair: Vec<usize>,
    /// Whether the means differ because most rows moved, and not because a few moved far.
    pub moves_whole: bool,
}

impl Hints {
    /// `sum` takes a cell and a feature. `of_columns` and `of_pairs` are the observed split's squared
    /// standard scores.
    pub(super) fn new(
        scores: &ColumnScores,
        cells: &Cells,
        sum: impl Fn(usize, usize) -> f64,
        of_columns: Vec<f64>,
        of_pairs: Vec<f64>,
    ) -> Self {
        let moves = |unit: &std::ops::Range<usize>| cells.list[unit.start].motion != Motion::Fixed;
        let n_units = cells.units().filter(moves).count() as f64;
        let columns = standing_out(of_columns, n_units, MOST_NAMED.min(scores.n_varying() / 2));
        let pair = standing_out(of_pairs, n_units, 1).into_iter().flat_map(|at| scores.pairs[at]);
        let number = |column: usize| scores.columns[column];
        Self {
            columns: columns.into_iter().map(number).collect(),
            pair: pair.map(number).collect(),
            moves_whole: moved_share(scores, cells, sum) >= MOST_ROWS,
        }
    }
}

/// The places of at most `most` squared scores that are far above all others, and beyond chance.
fn standing_out(squares: Vec<f64>, n_units: f64, most: usize) -> Vec<usize> {
    // By chance, the largest of the squares exceeds this less than one time in 100.
    let chance = 2.0 * (50.0 * squares.len() as f64).ln();
    // A difference widens the splits' own spread, so no square exceeds the number of units, and
    // large ones look alike. Against the spread within the samples, as in Student's t, they do not.
    let student = |square: f64| square / (1.0 - square / n_units).max(1e-4);
    let mut ranked = Vec::from_iter(squares.into_iter().map(student).enumerate());
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let square = |rank: usize| ranked.get(rank).map_or(0.0, |entry| entry.1);
    let is_gap = |&n: &usize| {
        let (last, next) = (square(n - 1), square(n));
        last > STANDING_OUT * next && (next < chance || last.sqrt() > next.sqrt() + LEAD)
    };
    // Whether the first is beyond chance is for its view's p-value to say.
    let count = (1..=most).take_while(|&n| n == 1 || square(n - 1) > chance).filter(is_gap).last();
    ranked[..count.unwrap_or(0)].iter().map(|entry| entry.0).collect()
}

/// About what share of one sample's rows moved. If a share s of them moves the mean by d, the
/// covariance grows by (1/s − 1) ddᵀ, and that factor is fitted by least squares.
fn moved_share(scores: &ColumnScores, cells: &Cells, sum: impl Fn(usize, usize) -> f64) -> f64 {
    let width = scores.columns.len();
    let mut means = [(); 2].map(|()| vec![0.0; 2 * width + scores.pairs.len()]);
    for (at, cell) in cells.list.iter().enumerate() {
        let weight = (cells.sizes[cell.sample] as f64).recip();
        for (feature, mean) in means[cell.sample].iter_mut().enumerate() {
            *mean += weight * sum(at, feature);
        }
    }
    let ([x, y], mut growth, mut total) = (&means, 0.0, 0.0);
    let products = (0..width).map(|column| [column; 2]).chain(scores.pairs.iter().copied());
    for (feature, [a, b]) in (width..).zip(products) {
        let shifts = (y[a] - x[a]) * (y[b] - x[b]);
        growth += shifts * ((y[feature] - y[a] * y[b]) - (x[feature] - x[a] * x[b]));
        total += shifts * shifts;
    }
    if total > 0.0 { total / (total + growth.abs()) } else { 0.0 }
}
