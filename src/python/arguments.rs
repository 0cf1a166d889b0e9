//! Arguments in the form that the Python layer prepares.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::{Bandwidth, Estimator, Pooled, Sample};

/// A C-ordered array, or a CSR matrix as `(indptr, indices, data, n_columns)`.
#[derive(FromPyObject)]
pub enum Rows<'py> {
    Dense(PyReadonlyArray2<'py, f64>),
    Sparse(
        PyReadonlyArray1<'py, i64>,
        PyReadonlyArray1<'py, i64>,
        PyReadonlyArray1<'py, f64>,
        usize,
    ),
}

impl Rows<'_> {
    pub fn view(&self, name: &'static str) -> PyResult<Sample<'_>> {
        Ok(match self {
            // `as_slice` would accept Fortran order too.
            Self::Dense(array) if !array.is_c_contiguous() => {
                return Err(PyValueError::new_err(format!("{name} must be in C order")));
            }
            Self::Dense(array) => Sample::dense(name, array.as_slice()?, array.shape()[1])?,
            Self::Sparse(starts, columns, values, n_columns) => Sample::sparse(
                name,
                starts.as_slice()?,
                columns.as_slice()?,
                values.as_slice()?,
                *n_columns,
            )?,
        })
    }
}

pub fn pool<'a>((x, y): &'a (Rows, Rows)) -> PyResult<Pooled<'a>> {
    Ok(Pooled::new(x.view("x")?, y.view("y")?)?)
}

pub fn bandwidth_rule((length, factor): (Option<f64>, f64)) -> Bandwidth {
    Bandwidth { length, factor }
}

pub fn estimator(biased: bool) -> Estimator {
    if biased { Estimator::Biased } else { Estimator::Unbiased }
}
