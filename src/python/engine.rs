//! Running the engine without the GIL, while Ctrl-C and progress reports still get through.

use std::sync::OnceLock;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::{Error, Threads, Workers};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Invalid(_) => PyValueError::new_err(message),
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(message),
        }
    }
}

/// `on_progress` is called now and then with the share of work done.
pub fn run<T: Send>(
    py: Python<'_>,
    n_threads: Option<usize>,
    on_progress: Option<&Py<PyAny>>,
    work: impl FnOnce(&Workers) -> crate::Result<T> + Send,
) -> PyResult<T> {
    let threads = threads(n_threads);
    let raised = OnceLock::new();
    let watch = |share: f64| {
        let outcome = Python::try_attach(|py| {
            py.check_signals()?;
            on_progress.map_or(Ok(()), |callback| callback.call1(py, (share,)).map(drop))
        });
        if let Some(Err(error)) = outcome {
            raised.get_or_init(|| error);
        }
        raised.get().is_none()
    };
    let result = py.detach(|| work(&Workers::new(threads).watched_by(&watch)));
    match raised.into_inner() {
        Some(error) => Err(error),
        None => Ok(result?),
    }
}

/// This reads the environment, so call it while the GIL keeps Python threads from changing that.
pub fn threads(n_threads: Option<usize>) -> Threads {
    n_threads.map_or_else(|| Threads::Available { at_most: openmp_limit() }, Threads::Exactly)
}

/// The outermost level of `OMP_NUM_THREADS`, through which joblib and Dask share out cores.
fn openmp_limit() -> usize {
    let value = std::env::var("OMP_NUM_THREADS").unwrap_or_default();
    let limit = value.split(',').next().and_then(|count| count.trim().parse().ok());
    limit.filter(|&count| count > 0).unwrap_or(usize::MAX)
}
