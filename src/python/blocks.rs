//! The sums of a block of rows, for both tests that read blocks. Python fetches the blocks, so that
//! they can live anywhere.

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arguments::{Labels, Rows, groups, in_c_order};
use super::engine::run;
use super::results::Array;
use crate::groups::GroupBins;
use crate::{Block, ColumnScores, Plan, Values};

/// The total sums of x and of y.
#[derive(FromPyObject)]
pub struct Totals<'py>(PyReadonlyArray1<'py, u64>, PyReadonlyArray1<'py, u64>);

impl Totals<'_> {
    pub fn slices(&self) -> PyResult<[&[u64]; 2]> {
        Ok([self.0.as_slice()?, self.1.as_slice()?])
    }
}

/// What is summed: the kernel at the landmarks, which are these rows, or the columns' scores.
#[derive(FromPyObject)]
pub enum Summand<'py> {
    Kernel(Plan, Rows<'py>),
    Scores(ColumnScores),
}

/// Rows that are read as they are. Dense ones are checked only as they are read.
#[derive(FromPyObject)]
pub enum BlockRows<'py> {
    Float32(PyReadonlyArray2<'py, f32>),
    Other(Rows<'py>),
}

/// `place` has the `sample`, `first_row` and `cells` of the [`Block`].
#[pyfunction]
pub fn block_sums<'py>(
    py: Python<'py>,
    summand: Summand,
    rows: BlockRows,
    place: (usize, usize, Option<PyReadonlyArray1<u32>>),
    n_threads: Option<usize>,
    on_progress: Py<PyAny>,
) -> PyResult<Array<'py, u64>> {
    let (sample, first_row, cells) = place;
    let (name, cells) = (["x", "y"][sample], cells.as_ref().map(|c| c.as_slice()).transpose()?);
    let values = match &rows {
        BlockRows::Float32(array) => Values::Float32(in_c_order(name, array)?),
        BlockRows::Other(Rows::Dense(array)) => Values::Float64(in_c_order(name, array)?),
        BlockRows::Other(sparse) => Values::Sparse(sparse.view(name)?),
    };
    let (block, on_progress) = (Block { values, sample, first_row, cells }, Some(&on_progress));
    let sums = match &summand {
        Summand::Kernel(plan, landmarks) => {
            let landmarks = landmarks.view("x or y")?;
            run(py, n_threads, on_progress, |workers| plan.sums(landmarks, block, workers))
        }
        Summand::Scores(scores) => {
            run(py, n_threads, on_progress, |workers| scores.sums(block, workers))
        }
    };
    Ok(sums?.into_pyarray(py))
}

/// If any rows share a label, the [`Block::cells`] of all pooled rows.
#[pyfunction]
pub fn cells_of_groups<'py>(
    py: Python<'py>,
    labels: Labels,
    seed: u64,
) -> PyResult<Option<Array<'py, u32>>> {
    let Some(groups) = groups(&labels)? else { return Ok(None) };
    let GroupBins { bins, mut cell_of_row, .. } = py.detach(|| GroupBins::dealt(&groups, seed))?;
    let in_y = &mut cell_of_row[groups.n_members_of_x..];
    in_y.iter_mut().for_each(|cell| *cell -= bins.n_members_of_x as u32);
    Ok(Some(cell_of_row.into_pyarray(py)))
}
