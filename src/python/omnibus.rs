//! The steps of the omnibus test, before and after the blocks are summed.

use numpy::PyArray1;
use pyo3::prelude::*;

use super::arguments::{Labels, Rows, Settings, groups};
use super::blocks::Totals;
use super::engine::run;
use super::landmarks::LandmarkTest;
use super::results::Array;
use crate::{ColumnScores, OmnibusResult};

#[pyclass(frozen, module = "fast_mmd._core")]
pub struct OmnibusTest {
    test: crate::OmnibusTest,
    n_threads: Option<usize>,
}

#[pymethods]
impl OmnibusTest {
    #[new]
    fn new(
        py: Python<'_>,
        sizes: [usize; 2],
        labels: Labels,
        settings: Settings,
    ) -> PyResult<Self> {
        let (groups, n_threads) = (groups(&labels)?, settings.n_threads);
        let test = run(py, n_threads, None, |workers| {
            crate::OmnibusTest::new(sizes, groups.as_ref(), settings.permutations(), workers)
        })?;
        Ok(Self { test, n_threads })
    }

    fn sampled_rows<'py>(&self, py: Python<'py>) -> Array<'py, i64> {
        PyArray1::from_iter(py, self.test.sampled_rows.iter().map(|&row| row as i64))
    }

    fn fit(&self, py: Python<'_>, sampled: Rows) -> PyResult<ColumnScores> {
        let sampled = sampled.view("x or y")?;
        run(py, self.n_threads, None, |workers| self.test.fit(sampled, workers))
    }

    fn conclude(
        &self,
        py: Python<'_>,
        sampled: Rows,
        columns: (ColumnScores, Totals),
        landmarks: Option<(PyRef<LandmarkTest>, Totals)>,
        on_progress: Py<PyAny>,
    ) -> PyResult<OmnibusResult> {
        let (sampled, columns) = (sampled.view("x or y")?, (&columns.0, columns.1.slices()?));
        let landmarks = match &landmarks {
            Some((own, sums)) => Some((&own.test, sums.slices()?)),
            None => None,
        };
        run(py, self.n_threads, Some(&on_progress), |workers| {
            self.test.conclude(sampled, columns, landmarks, workers)
        })
    }
}
