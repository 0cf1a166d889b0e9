//! The extension module `fast_mmd._core`. It converts, releases the GIL and maps errors.

mod arguments;
mod engine;

#[pyo3::pymodule]
mod _core {
    use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
    use pyo3::prelude::*;

    use super::arguments::{Rows, bandwidth_rule, estimator, pool};
    use super::engine::run;
    use crate::{Permutations, TestResult};

    type Vector<'py> = Bound<'py, PyArray1<f64>>;
    type TestFields<'py> = (f64, f64, Vector<'py>, Option<f64>, bool);

    fn test_fields(py: Python<'_>, result: TestResult) -> TestFields<'_> {
        let null_distribution = result.null_distribution.into_pyarray(py);
        (result.statistic, result.pvalue, null_distribution, result.bandwidth, result.exact)
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The name of the instruction set that the engine uses on this processor.
    #[pyfunction]
    fn instruction_set() -> &'static str {
        crate::InstructionSet::fastest().name
    }

    #[pyfunction]
    fn median_bandwidth(
        py: Python<'_>,
        x: Rows,
        y: Option<Rows>,
        n_threads: Option<usize>,
    ) -> PyResult<f64> {
        let (x, y) = (x.view("x")?, y.as_ref().map(|y| y.view("y")).transpose()?);
        run(py, n_threads, None, |workers| crate::median_bandwidth(x, y, workers))
    }

    #[pyfunction]
    fn mmd2(
        py: Python<'_>,
        samples: (Rows, Rows),
        weights: (Option<PyReadonlyArray1<f64>>, Option<PyReadonlyArray1<f64>>),
        bandwidth: (Option<f64>, f64),
        biased: bool,
        n_threads: Option<usize>,
    ) -> PyResult<f64> {
        let pooled = pool(&samples)?;
        let [x_weights, y_weights] =
            [&weights.0, &weights.1].map(|w| w.as_ref().map(|w| w.as_slice()));
        let weights = [x_weights.transpose()?, y_weights.transpose()?];
        run(py, n_threads, None, |workers| {
            crate::mmd2(pooled, weights, bandwidth_rule(bandwidth), estimator(biased), workers)
        })
    }

    #[pyfunction]
    fn witness<'py>(
        py: Python<'py>,
        samples: (Rows, Rows),
        at: Rows,
        bandwidth: (Option<f64>, f64),
        n_threads: Option<usize>,
    ) -> PyResult<Vector<'py>> {
        let (pooled, at) = (pool(&samples)?, at.view("at")?);
        let values = run(py, n_threads, None, |workers| {
            crate::witness(pooled, at, bandwidth_rule(bandwidth), workers)
        })?;
        Ok(values.into_pyarray(py))
    }

    #[pyfunction]
    fn mmd_test<'py>(
        py: Python<'py>,
        samples: (Rows, Rows),
        bandwidth: (Option<f64>, f64),
        biased: bool,
        permutations: (usize, u64),
        n_threads: Option<usize>,
        on_progress: Py<PyAny>,
    ) -> PyResult<TestFields<'py>> {
        let (pooled, (count, seed)) = (pool(&samples)?, permutations);
        let result = run(py, n_threads, Some(&on_progress), |workers| {
            let permutations = Permutations { count, seed };
            crate::mmd_test(
                pooled,
                bandwidth_rule(bandwidth),
                estimator(biased),
                permutations,
                workers,
            )
        })?;
        Ok(test_fields(py, result))
    }

    #[pyfunction]
    fn mmd_test_precomputed<'py>(
        py: Python<'py>,
        kernel: Rows,
        n_x: usize,
        biased: bool,
        permutations: (usize, u64),
        n_threads: Option<usize>,
        on_progress: Py<PyAny>,
    ) -> PyResult<TestFields<'py>> {
        let (kernel, (count, seed)) = (kernel.view("kernel")?, permutations);
        let result = run(py, n_threads, Some(&on_progress), |workers| {
            crate::mmd_test_precomputed(
                kernel,
                n_x,
                estimator(biased),
                Permutations { count, seed },
                workers,
            )
        })?;
        Ok(test_fields(py, result))
    }

    #[pyfunction]
    fn adaptive_mmd_test<'py>(
        py: Python<'py>,
        samples: (Rows, Rows),
        factors: Vec<f64>,
        permutations: (usize, u64),
        n_threads: Option<usize>,
        on_progress: Py<PyAny>,
    ) -> PyResult<(f64, f64, Vector<'py>, Vector<'py>, Vector<'py>)> {
        let (pooled, (count, seed)) = (pool(&samples)?, permutations);
        let result = run(py, n_threads, Some(&on_progress), |workers| {
            crate::adaptive_mmd_test(pooled, &factors, Permutations { count, seed }, workers)
        })?;
        let [bandwidths, statistics, pvalues] =
            [result.bandwidths, result.statistics, result.pvalues].map(|v| v.into_pyarray(py));
        Ok((result.statistic, result.pvalue, bandwidths, statistics, pvalues))
    }
}
