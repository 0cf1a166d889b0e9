//! The steps of the comparison of tables. Python reads the blocks, so that they can live anywhere.

use numpy::{Element, IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::engine::run;
use super::results::Array;
use crate::tables::{self, CodedRows, DealtSplits, Feature, Gap, Landmarks, Stretch};

type Levels<'py> = Vec<PyReadonlyArray1<'py, u16>>;
type Features<'py, T> = Vec<(usize, PyReadonlyArray1<'py, T>)>;
/// Each row's cell, and the number of cells.
type Cells<'py> = (PyReadonlyArray1<'py, u32>, usize);
/// The features of whole rows, their caps, and the levels of the landmarks.
type Space<'py> = (Features<'py, f32>, PyReadonlyArray1<'py, f32>, Levels<'py>);

/// Numbers with NaN for a missing one, or integers with the least for that; and the bands' edges.
#[derive(FromPyObject)]
pub enum Ordered<'py> {
    Floats(PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, f64>),
    Integers(PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, i64>),
}

/// [`DealtSplits`], as a dict.
#[derive(IntoPyObject)]
pub struct SplitFields<'py> {
    in_current: Array<'py, bool>,
    sizes: Vec<usize>,
    n_bins: [usize; 3],
    exact: bool,
    cells_of_parts: Array<'py, u32>,
}

#[pyfunction]
pub fn table_splits(
    py: Python<'_>,
    units: [usize; 3],
    are_groups: bool,
    n_permutations: usize,
    seed: u64,
) -> PyResult<SplitFields<'_>> {
    let (splits, cells_of_parts) = run(py, Some(1), None, |workers| match are_groups {
        true => DealtSplits::of_groups(units, n_permutations, seed, workers),
        false => DealtSplits::of_rows([units[0], units[1]], n_permutations, seed, workers)
            .map(|splits| (splits, Vec::new())),
    })?;
    Ok(SplitFields {
        in_current: splits.in_y.into_pyarray(py),
        sizes: splits.cells.iter().map(|cell| cell.size).collect(),
        n_bins: splits.n_bins,
        exact: splits.is_exhaustive,
        cells_of_parts: cells_of_parts.into_pyarray(py),
    })
}

#[pyfunction]
pub fn cells_of_rows(
    py: Python<'_>,
    sizes: [usize; 2],
    seed: u64,
    sample: usize,
    start: usize,
    stop: usize,
) -> Array<'_, u32> {
    py.detach(|| tables::cells_of_rows(sizes, seed, sample, start..stop)).into_pyarray(py)
}

#[pyfunction]
pub fn find_bands<'py>(py: Python<'py>, column: Ordered) -> PyResult<Array<'py, u16>> {
    let bands = match &column {
        Ordered::Floats(values, edges) => {
            let (values, edges) = (values.as_slice()?, edges.as_slice()?);
            py.detach(|| tables::find_bands(values, edges, f64::is_nan))
        }
        Ordered::Integers(values, edges) => {
            let (values, edges) = (values.as_slice()?, edges.as_slice()?);
            py.detach(|| tables::find_bands(values, edges, |value| value == i64::MIN))
        }
    };
    Ok(bands?.into_pyarray(py))
}

#[pyfunction]
pub fn number_words<'py>(
    py: Python<'py>,
    offsets: PyReadonlyArray1<i64>,
    text: PyReadonlyArray1<u8>,
    missing: PyReadonlyArray1<bool>,
) -> PyResult<Option<(Array<'py, i64>, Vec<usize>)>> {
    let (offsets, text, missing) = (offsets.as_slice()?, text.as_slice()?, missing.as_slice()?);
    let found = py.detach(|| tables::number_words(offsets, text, missing))?;
    Ok(found.map(|(numbers, firsts)| (numbers.into_pyarray(py), firsts)))
}

#[pyfunction]
pub fn largest_deviances<'py>(
    py: Python<'py>,
    counts: PyReadonlyArray2<f64>,
    pooled: PyReadonlyArray1<f64>,
    stretches: Vec<(usize, usize, f64)>,
) -> PyResult<(Array<'py, f64>, Vec<usize>)> {
    let (counts, pooled) = (counts.as_slice()?, pooled.as_slice()?);
    let stretch = |(start, end, penalty)| Stretch { start, end, penalty };
    let stretches = Vec::from_iter(stretches.into_iter().map(stretch));
    let largest = run(py, Some(1), None, |workers| {
        tables::largest_deviances(counts, pooled, &stretches, workers)
    })?;
    let (deviances, places): (Vec<f64>, Vec<usize>) = largest.into_iter().unzip();
    Ok((deviances.into_pyarray(py), places))
}

#[pyfunction]
pub fn product_sums<'py>(
    py: Python<'py>,
    levels: Levels,
    cells: Cells,
    features: Features<i16>,
    products: PyReadonlyArray2<u32>,
) -> PyResult<Array<'py, i64>> {
    let (rows, cells) = (coded_rows(&levels)?, (cells.0.as_slice()?, cells.1));
    let (features, products) = (feature_slices(&features)?, products.as_slice()?.as_chunks().0);
    let sums =
        run(py, Some(1), None, |workers| rows.product_sums(cells, &features, products, workers))?;
    Ok(sums.into_pyarray(py))
}

#[pyfunction]
pub fn related_pairs(
    py: Python<'_>,
    levels: Levels,
    features: Features<i16>,
    most: usize,
) -> PyResult<Vec<[usize; 2]>> {
    let (rows, features) = (coded_rows(&levels)?, feature_slices(&features)?);
    run(py, Some(1), None, |workers| rows.related_pairs(&features, most, workers))
}

#[pyfunction]
pub fn kernel_sums<'py>(
    py: Python<'py>,
    levels: Levels,
    cells: Cells,
    space: Space,
    rate: f32,
) -> PyResult<Array<'py, i64>> {
    let (rows, landmarks) = (coded_rows(&levels)?, landmarks(&space)?);
    let cells = (cells.0.as_slice()?, cells.1);
    let sums =
        run(py, Some(1), None, |workers| rows.kernel_sums(cells, &landmarks, rate, workers))?;
    Ok(sums.into_pyarray(py))
}

#[pyfunction]
pub fn row_witness<'py>(
    py: Python<'py>,
    levels: Levels,
    space: Space,
    rate: f32,
    weights: Vec<f32>,
) -> PyResult<Array<'py, f32>> {
    let (rows, landmarks) = (coded_rows(&levels)?, landmarks(&space)?);
    let witness =
        run(py, Some(1), None, |workers| rows.witness(&landmarks, rate, &weights, workers))?;
    Ok(witness.into_pyarray(py))
}

#[pyfunction]
pub fn landmark_distances<'py>(py: Python<'py>, space: Space) -> PyResult<Array<'py, f32>> {
    let (rows, landmarks) = (coded_rows(&space.2)?, landmarks(&space)?);
    Ok(run(py, Some(1), None, |workers| rows.distances(&landmarks, workers))?.into_pyarray(py))
}

/// Without a `range_weight`, the features count jointly.
#[pyfunction]
pub fn largest_gaps<'py>(
    py: Python<'py>,
    residuals: PyReadonlyArray2<f64>,
    range_weight: Option<f32>,
    numbers: (usize, usize),
    seed: u64,
    n_threads: Option<usize>,
) -> PyResult<Array<'py, f64>> {
    let residuals = (residuals.as_slice()?, residuals.as_array().ncols());
    let gap = range_weight.map_or(Gap::Joint, |range_weight| Gap::Single { range_weight });
    let gaps = run(py, n_threads, None, |workers| {
        tables::largest_gaps(residuals, gap, numbers.0..numbers.1, seed, workers)
    })?;
    Ok(gaps.into_pyarray(py))
}

fn coded_rows<'a>(levels: &'a Levels) -> PyResult<CodedRows<'a>> {
    let columns = levels.iter().map(|column| column.as_slice()).collect::<Result<_, _>>()?;
    Ok(CodedRows { columns })
}

fn feature_slices<'a, T: Element>(features: &'a Features<T>) -> PyResult<Vec<Feature<'a, T>>> {
    features.iter().map(|(column, values)| Ok((*column, values.as_slice()?))).collect()
}

fn landmarks<'a>((features, caps, levels): &'a Space) -> PyResult<Landmarks<'a>> {
    Ok(Landmarks::new(feature_slices(features)?, caps.as_slice()?, &coded_rows(levels)?)?)
}
