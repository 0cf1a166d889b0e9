//! Results as the dicts that the Python layer turns into its classes.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::{AdaptiveResult, TestResult};

pub type Array<'py, T = f64> = Bound<'py, PyArray1<T>>;

#[derive(IntoPyObject)]
pub struct TestFields<'py> {
    statistic: f64,
    pvalue: f64,
    null_distribution: Array<'py>,
    bandwidth: Option<f64>,
    exact: bool,
    effect: crate::Effect,
    is_too_alike: bool,
}

impl<'py> TestFields<'py> {
    pub fn new(py: Python<'py>, result: TestResult) -> Self {
        let TestResult { statistic, pvalue, bandwidth, exact, effect, is_too_alike, .. } = result;
        let null_distribution = result.null_distribution.into_pyarray(py);
        Self { statistic, pvalue, null_distribution, bandwidth, exact, effect, is_too_alike }
    }
}

#[derive(IntoPyObject)]
pub struct AdaptiveFields<'py> {
    statistic: f64,
    pvalue: f64,
    bandwidths: Array<'py>,
    statistics: Array<'py>,
    pvalues: Array<'py>,
    is_too_alike: bool,
}

impl<'py> AdaptiveFields<'py> {
    pub fn new(py: Python<'py>, result: AdaptiveResult) -> Self {
        let AdaptiveResult { statistic, pvalue, is_too_alike, .. } = result;
        let [bandwidths, statistics, pvalues] =
            [result.bandwidths, result.statistics, result.pvalues].map(|v| v.into_pyarray(py));
        Self { statistic, pvalue, bandwidths, statistics, pvalues, is_too_alike }
    }
}
