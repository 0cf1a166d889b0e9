//! The steps of the landmark test, before and after the blocks are summed.

use numpy::PyArray1;
use pyo3::prelude::*;

use super::arguments::{Labels, Rows, Settings, groups};
use super::blocks::Totals;
use super::engine::run;
use super::results::{AdaptiveFields, Array, TestFields};
use crate::{Plan, Request, Selection};

#[pyfunction]
pub fn sampled_rows(
    py: Python<'_>,
    n_rows: usize,
    n_landmarks: usize,
    seed: u64,
) -> PyResult<Array<'_, i64>> {
    let rows = crate::sampled_rows(n_rows, n_landmarks, seed)?;
    Ok(PyArray1::from_iter(py, rows.into_iter().map(|row| row as i64)))
}

#[pyclass(frozen, module = "fast_mmd._core")]
pub struct LandmarkTest {
    pub test: crate::LandmarkTest,
    settings: Settings,
}

#[pymethods]
impl LandmarkTest {
    #[new]
    fn new(
        py: Python<'_>,
        pool: Rows,
        sizes: [usize; 2],
        labels: Labels,
        n_landmarks: usize,
        settings: Settings,
    ) -> PyResult<Self> {
        let (pool, groups) = (pool.view("x or y")?, groups(&labels)?);
        let request = Request {
            sizes,
            groups: groups.as_ref(),
            seed: settings.seed,
            shape: settings.kernel,
            length: settings.length,
            factors: &settings.factors,
            n_landmarks,
            selection: match (&*settings.method, settings.n_landmarks) {
                ("sketch", None) => Selection::PrunedSketch,
                ("sketch", Some(_)) => Selection::Sketch,
                _ => Selection::Uniform,
            },
        };
        let test = run(py, settings.n_threads, None, |workers| {
            let test = crate::LandmarkTest::new(pool, &request, workers)?;
            test.check_room(settings.n_permutations, workers).map(|()| test)
        })?;
        Ok(Self { test, settings })
    }

    fn landmarks(&self) -> &[usize] {
        &self.test.landmarks
    }

    fn plan(&self) -> Plan {
        self.test.plan.clone()
    }

    fn captured_shares(&self, sums: Totals) -> PyResult<Vec<f64>> {
        Ok(self.test.captured_shares(sums.slices()?)?)
    }

    fn single<'py>(
        &self,
        py: Python<'py>,
        sums: Totals,
        on_progress: Py<PyAny>,
    ) -> PyResult<TestFields<'py>> {
        let (sums, settings) = (sums.slices()?, &self.settings);
        let result = run(py, settings.n_threads, Some(&on_progress), |workers| {
            self.test.single(sums, settings.estimator(), settings.n_permutations, workers)
        })?;
        Ok(TestFields::new(py, result))
    }

    fn adaptive<'py>(
        &self,
        py: Python<'py>,
        sums: Totals,
        on_progress: Py<PyAny>,
    ) -> PyResult<AdaptiveFields<'py>> {
        let (sums, settings) = (sums.slices()?, &self.settings);
        let result = run(py, settings.n_threads, Some(&on_progress), |workers| {
            self.test.adaptive(sums, settings.n_permutations, workers)
        })?;
        Ok(AdaptiveFields::new(py, result))
    }
}
