//! Which rows become landmarks, and at which bandwidths wide rows are split along a subspace.

use super::farthest::farthest_rows;
use super::pass::squared_norm;
use super::plan::Part;
use super::space::Space;
use super::subspace::{AXES, Subspace, radius, suits};
use super::{MEDIAN_ROWS, PROBES, Request, Selection};
use crate::error::Result;
use crate::geometry::{Geometry, Passes};
use crate::kernel::Shape;
use crate::parallel::Workers;
use crate::samples::{Pooled, Sample};

/// The landmarks that the sketch chooses for being far from the others.
const FAR_LANDMARKS: usize = 32;
/// With a subspace, more uniform landmarks than this are not worth considering.
const ENOUGH_LANDMARKS: usize = 256;
/// Narrower rows gain nothing from a subspace.
const FEWEST_COLUMNS: usize = 2 * AXES + 1;

pub struct Choice {
    /// Both are rows of the pool. The probes only tell how much the landmarks lose.
    pub landmarks: Vec<usize>,
    pub probes: Vec<usize>,
    pub bandwidths: Vec<f64>,
    pub parts: Vec<Part>,
}

impl Choice {
    pub fn new(pool: Sample, request: &Request, workers: &Workers) -> Result<Self> {
        if request.selection != Selection::Uniform {
            return Self::of_sketch(pool, request, workers);
        }
        let n_landmarks = request.n_landmarks.min(pool.n_rows());
        let bandwidths = bandwidths(pool.head(MEDIAN_ROWS), request, workers)?;
        Ok(Self {
            landmarks: (0..n_landmarks).collect(),
            probes: (n_landmarks..pool.n_rows()).take(PROBES).collect(),
            parts: vec![Part::new(bandwidths.clone(), None)],
            bandwidths,
        })
    }

    fn of_sketch(pool: Sample, request: &Request, workers: &Workers) -> Result<Self> {
        // If nearly all rows are identical, only the whole pool may hold a distance.
        let head = pool.head(MEDIAN_ROWS);
        let is_constant = (1..head.n_rows()).all(|row| head.row(row) == head.row(0));
        let bandwidths = bandwidths(if is_constant { pool } else { head }, request, workers)?;

        let space = Space::new(pool.head(request.n_landmarks.max(MEDIAN_ROWS)), &bandwidths)?;
        let rows = space.round_all(pool)?;
        let is_wide = !pool.is_sparse() && pool.n_columns() >= FEWEST_COLUMNS;
        let radius = (is_wide && request.shape == Shape::Gaussian)
            .then(|| f64::from(radius(&rows)) / space.scale);
        let is_suited = |bandwidth: &f64| radius.is_some_and(|radius| suits(radius, *bandwidth));
        let (suited, others): (Vec<_>, _) = bandwidths.iter().copied().partition(is_suited);
        let has_subspace = !suited.is_empty();

        let mut n_uniform = request.n_landmarks.min(pool.n_rows());
        if has_subspace && request.selection == Selection::PrunedSketch {
            n_uniform = n_uniform.min(ENOUGH_LANDMARKS);
        }
        let far = farthest_rows(&rows, [n_uniform, FAR_LANDMARKS], is_wide, workers)?;
        // Central landmarks capture the kernel's broad features with the fewest of them.
        let mut landmarks = Vec::from_iter(0..n_uniform);
        landmarks.sort_by_cached_key(|&row| squared_norm(rows.row(row)).to_bits());
        landmarks.extend(&far);

        // The last rows had no part in the axes, unless the pool is small.
        let probes = (n_uniform..pool.n_rows()).rev().filter(|row| !far.contains(row));
        // A subspace loses some of a landmark's kernel too, so there landmarks can serve as probes.
        let spare = landmarks.iter().copied().filter(|_| has_subspace);
        let probes = probes.chain(spare).take(PROBES).collect();

        let mut parts = Vec::from_iter((!others.is_empty()).then(|| Part::new(others, None)));
        if has_subspace {
            parts.push(Part::new(suited, Some(Subspace::new(&space, rows, &far, workers)?)));
        }
        Ok(Self { landmarks, probes, bandwidths, parts })
    }
}

fn bandwidths(rows: Sample, request: &Request, workers: &Workers) -> Result<Vec<f64>> {
    let mut geometry = Geometry::new(Pooled::alone(rows)?, Passes::One, workers)?;
    geometry.bandwidths(request.length, request.factors)
}
