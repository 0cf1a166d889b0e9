//! The extension module `fast_mmd._core`. It converts, releases the GIL and maps errors.

mod arguments;
mod blocks;
mod engine;
mod landmarks;
mod omnibus;
mod results;
mod tables;

#[pyo3::pymodule]
mod _core {
    use numpy::{IntoPyArray, PyReadonlyArray1};
    use pyo3::prelude::*;

    use super::arguments::{
        KernelRule, Labels, Rows, Settings, estimator, groups, kernel_rule, pool,
    };
    use super::engine::{run, threads};
    use super::results::{AdaptiveFields, Array, TestFields};

    #[pymodule_export]
    use super::{
        blocks::{block_sums, cells_of_groups},
        landmarks::{LandmarkTest, sampled_rows},
        omnibus::OmnibusTest,
    };

    #[pymodule_export]
    use super::tables::{
        cells_of_rows, find_bands, kernel_sums, landmark_distances, largest_deviances,
        largest_gaps, number_words, product_sums, related_pairs, row_witness, table_splits,
    };

    #[pymodule_export]
    const KERNEL_UNIT: f64 = crate::tables::KERNEL_UNIT;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The name of the instruction set that the engine uses on this processor.
    #[pyfunction]
    fn instruction_set() -> &'static str {
        crate::InstructionSet::fastest().name
    }

    /// How many threads long work gets.
    #[pyfunction]
    fn thread_count(n_threads: Option<usize>) -> usize {
        crate::Workers::new(threads(n_threads)).threads_for(f64::MAX)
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
        kernel: KernelRule,
        biased: bool,
        n_threads: Option<usize>,
    ) -> PyResult<f64> {
        let pooled = pool(&samples)?;
        let [x_weights, y_weights] =
            [&weights.0, &weights.1].map(|w| w.as_ref().map(|w| w.as_slice()));
        let weights = [x_weights.transpose()?, y_weights.transpose()?];
        run(py, n_threads, None, |workers| {
            crate::mmd2(pooled, weights, kernel_rule(kernel), estimator(biased), workers)
        })
    }

    #[pyfunction]
    fn witness<'py>(
        py: Python<'py>,
        samples: (Rows, Rows),
        at: Rows,
        own_sample: Option<usize>,
        kernel: KernelRule,
        n_threads: Option<usize>,
    ) -> PyResult<Array<'py>> {
        let (pooled, at) = (pool(&samples)?, crate::Points { rows: at.view("at")?, own_sample });
        let values = run(py, n_threads, None, |workers| {
            crate::witness(pooled, at, kernel_rule(kernel), workers)
        })?;
        Ok(values.into_pyarray(py))
    }

    #[pyfunction]
    fn mmd_test<'py>(
        py: Python<'py>,
        samples: (Rows, Rows),
        labels: Labels,
        settings: Settings,
        on_progress: Py<PyAny>,
    ) -> PyResult<TestFields<'py>> {
        let (pooled, groups) = (pool(&samples)?, groups(&labels)?);
        let rule = kernel_rule((settings.kernel, settings.length, settings.factors[0]));
        let result = run(py, settings.n_threads, Some(&on_progress), |workers| {
            crate::mmd_test(pooled, rule, settings.design(groups.as_ref()), workers)
        })?;
        Ok(TestFields::new(py, result))
    }

    #[pyfunction]
    fn mmd_test_precomputed<'py>(
        py: Python<'py>,
        kernel: Rows,
        n_x: usize,
        settings: Settings,
        on_progress: Py<PyAny>,
    ) -> PyResult<TestFields<'py>> {
        let (kernel, estimator) = (kernel.view("kernel")?, settings.estimator());
        let result = run(py, settings.n_threads, Some(&on_progress), |workers| {
            crate::mmd_test_precomputed(kernel, n_x, estimator, settings.permutations(), workers)
        })?;
        Ok(TestFields::new(py, result))
    }

    #[pyfunction]
    fn adaptive_mmd_test<'py>(
        py: Python<'py>,
        samples: (Rows, Rows),
        labels: Labels,
        settings: Settings,
        on_progress: Py<PyAny>,
    ) -> PyResult<AdaptiveFields<'py>> {
        let (pooled, groups) = (pool(&samples)?, groups(&labels)?);
        let result = run(py, settings.n_threads, Some(&on_progress), |workers| {
            crate::adaptive_mmd_test(
                pooled,
                &settings.factors,
                settings.design(groups.as_ref()),
                workers,
            )
        })?;
        Ok(AdaptiveFields::new(py, result))
    }
}
