//! What the passes over the rows need to know, and how their sums are laid out.

use super::pass::Pass;
use super::projection::{Projection, SHORT_WIDTH};
use super::space::{Rounded, Space};
use super::subspace::Subspace;
use crate::error::Result;
use crate::kernel::Shape;
use crate::layout::{Block, Layout};
use crate::parallel::Workers;
use crate::samples::Sample;

/// All that the sums of a block depend on, but for the landmarks. Python holds it as a dict, which
/// it can send to other machines.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject, pyo3::IntoPyObject), pyo3(from_item_all))]
pub struct Plan {
    pub layout: Layout,
    pub shape: Shape,
    pub parts: Vec<Part>,
}

/// The bandwidths that share a pass: those that use the subspace, or the others.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject, pyo3::IntoPyObject), pyo3(from_item_all))]
pub struct Part {
    pub bandwidths: Vec<f64>,
    pub subspace: Option<Subspace>,
    /// The landmarks that add something under any of the bandwidths, in ascending order.
    pub kept: Vec<usize>,
}

impl Plan {
    /// The block's sums for each part, bandwidth, cell of its sample and kept landmark. With a
    /// subspace, the columns' linear terms follow the landmarks.
    pub fn sums(&self, landmarks: Sample, block: Block, workers: &Workers) -> Result<Vec<u64>> {
        let cells = self.layout.cells_of(block)?;
        let (mut passes, mut sums) = (Vec::new(), Vec::new());
        for part in &self.parts {
            let (space, landmarks) = part.prepare(landmarks, landmarks.n_rows(), workers)?;
            passes.push(Pass::new(space, &landmarks, self.shape, part)?);
        }
        workers.expect(cells.n_rows as f64 * passes.iter().map(Pass::row_cost).sum::<f64>());
        for pass in &passes {
            sums.append(&mut pass.sums(block, &cells, workers)?);
        }
        Ok(sums)
    }

    pub(super) fn part_of(&self, bandwidth: f64) -> &Part {
        let part = self.parts.iter().find(|part| part.bandwidths.contains(&bandwidth));
        part.expect("each bandwidth is in a part")
    }

    /// Each cell's sums under one bandwidth, from the total [`Self::sums`] of x and of y.
    pub(super) fn cut<'a>(&self, sums: [&'a [u64]; 2], bandwidth: f64) -> Result<Vec<&'a [u64]>> {
        let (mut section, mut n_sums) = (0..0, 0);
        for part in &self.parts {
            for &other in &part.bandwidths {
                if other == bandwidth {
                    section = n_sums..n_sums + part.width();
                }
                n_sums += part.width();
            }
        }
        self.layout.cut(sums, section, n_sums)
    }
}

impl Part {
    pub fn new(bandwidths: Vec<f64>, subspace: Option<Subspace>) -> Self {
        Self { bandwidths, subspace, kept: Vec::new() }
    }

    /// The number of sums for one cell and bandwidth.
    pub fn width(&self) -> usize {
        self.kept.len() + self.subspace.as_ref().map_or(0, |subspace| subspace.center.len())
    }

    /// The space, and the `rows` as the pass sees them. The first `n_landmarks` are the landmarks.
    pub fn prepare(
        &self,
        rows: Sample,
        n_landmarks: usize,
        workers: &Workers,
    ) -> Result<(Space, Rounded)> {
        let Some(subspace) = &self.subspace else {
            let space = Space::new(rows.head(n_landmarks), &self.bandwidths)?;
            let rounded = space.round_all(rows)?;
            return Ok((space, rounded));
        };
        let space = Space::dense(subspace.center.clone(), subspace.scale);
        let (projection, mut short) = (Projection::new(subspace, &[])?, Rounded::default());
        let (cells, buffers) = (vec![0; rows.n_rows()], &mut projection.buffers(1)?);
        let rows = (&space, rows.into(), 0..cells.len());
        projection.shorten(workers.level(), rows, &cells, buffers, &mut short)?;
        // A landmark lies in the subspace, so it has no rest.
        let landmarks = short.dense.chunks_exact_mut(SHORT_WIDTH).take(n_landmarks);
        landmarks.for_each(|landmark| landmark[SHORT_WIDTH - 1] = 0.0);
        Ok((space, short))
    }
}
