//! The sums over all rows of the columns' scores, and of their products.
//!
//! The rows are coded and summed as those of [`crate::tables`] are. Scores are small whole numbers,
//! so their sums are exact, whatever the threads and the blocks.

use std::collections::HashMap;
use std::ops::Range;

use super::cells::PURPOSE;
use super::scores::{Bands, MOST_BANDS, Scale};
use crate::error::Result;
use crate::layout::{Block, Layout, Values};
use crate::memory;
use crate::parallel::Workers;
use crate::samples::Sample;
use crate::tables::{CodedRows, Feature, find_bands};

/// Of sparse rows, only the columns in most use are scored.
const MOST_SPARSE_COLUMNS: usize = 1024;
/// The most pairs of columns that are tested. Up to 32 columns, that is all of them.
const MOST_PAIRS: usize = 512;
/// The pairs are chosen among this many columns: the first that vary.
const MOST_PAIRED_COLUMNS: usize = 2048;
/// The rows from which the pairs are chosen.
const SCREENED_ROWS: usize = 1024;
/// The rows that are read together, column by column, while they stay in the cache.
const CACHED_ROWS: usize = 256;
/// A chunk has about this many values, and at most this many rows.
const CHUNK_VALUES: usize = 1 << 22;
const CHUNK_ROWS: usize = 64 * CACHED_ROWS;
/// The cost of finding one value's band.
const CODING_COST: f64 = 3.0;

/// All that the sums of a block depend on. Python holds it as a dict.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject, pyo3::IntoPyObject), pyo3(from_item_all))]
pub struct ColumnScores {
    pub layout: Layout,
    /// The columns that are scored, in ascending order. Of dense rows, that is all.
    pub columns: Vec<usize>,
    pub bands: Vec<Bands>,
    /// The pairs of places in `columns` whose scores are multiplied.
    pub pairs: Vec<[usize; 2]>,
}

impl ColumnScores {
    pub(super) fn fit(sampled: Sample, layout: Layout, workers: &Workers) -> Result<Self> {
        let (columns, n_rows) = (scored_columns(sampled), sampled.n_rows());
        let scattered;
        let values = if sampled.is_sparse() {
            scattered = scatter(sampled, 0..n_rows, &columns)?;
            &scattered[..]
        } else {
            sampled.values()
        };
        let (width, scale, cost) = (columns.len(), Scale::new(n_rows), 15.0 * n_rows as f64);
        let mut bands = memory::filled(Bands::default(), width, PURPOSE)?;
        let fit_column = |sorted: &mut Vec<f64>, (column, bands): (usize, &mut Bands)| {
            sorted.clear();
            sorted.extend(values[column..].iter().step_by(width));
            sorted.sort_unstable_by(f64::total_cmp);
            *bands = scale.bands(sorted);
            workers.tick(cost)
        };
        let tasks = bands.iter_mut().enumerate();
        workers.run(tasks, cost * width as f64, || Ok(Vec::new()), fit_column)?;

        let mut this = Self { layout, columns, bands, pairs: Vec::new() };
        // The sampled rows are in random order.
        let levels = this.levels(Values::Float64(values), 0..n_rows.min(SCREENED_ROWS), workers)?;
        let varying = this.scores().filter(|&(column, _)| this.bands[column].varies);
        let paired = Vec::from_iter(varying.take(MOST_PAIRED_COLUMNS));
        this.pairs = coded(&levels).related_pairs(&paired, MOST_PAIRS, workers)?;
        Ok(this)
    }

    pub(super) fn n_varying(&self) -> usize {
        self.bands.iter().filter(|bands| bands.varies).count()
    }

    /// The places in `columns` that have a heap, each with its band.
    pub(super) fn heaps(&self) -> impl Iterator<Item = (usize, usize)> {
        self.bands.iter().enumerate().filter_map(|(column, bands)| Some((column, bands.heap?)))
    }

    /// The columns' scores, their squares, the pairs' products, and whether a row is in each heap.
    pub(super) fn n_features(&self) -> usize {
        2 * self.columns.len() + self.pairs.len() + self.heaps().count()
    }

    fn scores(&self) -> impl Iterator<Item = Feature<'_, i16>> {
        self.bands.iter().map(|bands| &bands.scores[..]).enumerate()
    }

    /// The factors, and the pairs of them whose products are the [`Self::n_features`].
    fn factors(&self) -> (Vec<Feature<'_, i16>>, Vec<[u32; 2]>) {
        /// From `MOST_BANDS - band` on, this is 1 for that band and 0 for the others.
        static INDICATORS: [i16; 2 * MOST_BANDS] = {
            let mut values = [0; 2 * MOST_BANDS];
            values[MOST_BANDS] = 1;
            values
        };
        let heaps = self.heaps().map(|(column, band)| (column, &INDICATORS[MOST_BANDS - band..]));
        let factors = Vec::from_iter(self.scores().chain(heaps).chain([(0, &[1; MOST_BANDS][..])]));
        let (width, one) = (self.columns.len(), factors.len() - 1);
        let products = ((0..width).map(|column| [column, one]))
            .chain((0..width).map(|column| [column, column]))
            .chain(self.pairs.iter().copied())
            .chain((width..one).map(|heap| [heap, one]));
        (factors, products.map(|pair| pair.map(|factor| factor as u32)).collect())
    }

    /// The block's sums for each cell of its sample and each feature, in two's complement.
    ///
    /// Dense values are not checked here. The caller has done that in sampling them, or in the
    /// pass over the landmarks.
    pub fn sums(&self, block: Block, workers: &Workers) -> Result<Vec<u64>> {
        let block_cells = self.layout.cells_of(block)?;
        let (n_rows, n_cells) = (block_cells.n_rows, block_cells.n_cells);
        let ((factors, products), width) = (self.factors(), self.columns.len());
        let chunk_rows = (CHUNK_VALUES / width).clamp(CACHED_ROWS, CHUNK_ROWS);
        let cost = n_rows as f64 * (CODING_COST * width as f64 + 1.5 * factors.len() as f64);
        workers.expect(cost);
        let zeros = || memory::filled(0u64, n_cells * products.len(), PURPOSE);
        let add_chunk = |totals: &mut Vec<u64>, first: usize| {
            let (rows, mut cells) = (first..n_rows.min(first + chunk_rows), Vec::new());
            block_cells.find(rows.clone(), &mut cells);
            let cells = Vec::from_iter(cells.into_iter().map(|cell| cell as u32));
            let levels = self.levels(block.values, rows, workers)?;
            let sums =
                coded(&levels).product_sums((&cells, n_cells), &factors, &products, workers)?;
            totals.iter_mut().zip(sums).for_each(|(to, sum)| *to = to.wrapping_add_signed(sum));
            Ok(())
        };
        let mut threads = workers.run((0..n_rows).step_by(chunk_rows), cost, zeros, add_chunk)?;
        let mut totals = threads.pop().map_or_else(zeros, Ok)?;
        for sums in threads {
            totals.iter_mut().zip(sums).for_each(|(to, sum)| *to = to.wrapping_add(sum));
        }
        Ok(totals)
    }

    /// For each scored column, the bands of these rows.
    fn levels(&self, values: Values, rows: Range<usize>, workers: &Workers) -> Result<Levels> {
        let width = self.columns.len();
        let room = |_| memory::with_capacity(rows.len(), PURPOSE);
        let mut levels = (0..width).map(room).collect::<Result<Levels>>()?;
        for first in rows.clone().step_by(CACHED_ROWS) {
            let rows = first..rows.end.min(first + CACHED_ROWS);
            let span = rows.start * width..rows.end * width;
            workers.tick(CODING_COST * span.len() as f64)?;
            match values {
                Values::Float32(values) => self.add_levels(&values[span], &mut levels),
                Values::Float64(values) => self.add_levels(&values[span], &mut levels),
                Values::Sparse(sample) => {
                    self.add_levels(&scatter(sample, rows, &self.columns)?, &mut levels)
                }
            }?;
        }
        Ok(levels)
    }

    fn add_levels<T: Copy + Into<f64>>(&self, rows: &[T], levels: &mut Levels) -> Result<()> {
        let mut values = Vec::new();
        for (column, (bands, levels)) in self.bands.iter().zip(levels).enumerate() {
            values.clear();
            values.extend(rows.chunks_exact(self.bands.len()).map(|row| row[column].into()));
            levels.extend(find_bands(&values, &bands.edges, |_| false)?);
        }
        Ok(())
    }
}

type Levels = Vec<Vec<u16>>;

fn coded(levels: &Levels) -> CodedRows<'_> {
    CodedRows { columns: levels.iter().map(Vec::as_slice).collect() }
}

/// Some sparse rows as dense ones, with only these `columns`.
fn scatter(sample: Sample, rows: Range<usize>, columns: &[usize]) -> Result<Vec<f64>> {
    let mut matrix = memory::filled(0.0, rows.len() * columns.len(), PURPOSE)?;
    for (row, to) in rows.map(|row| sample.row(row)).zip(matrix.chunks_mut(columns.len())) {
        for (&column, value) in row.columns.iter().zip(row.values) {
            if let Ok(at) = columns.binary_search(&(column as usize)) {
                to[at] += value;
            }
        }
    }
    Ok(matrix)
}

/// All columns of dense rows, or the most used of sparse ones.
fn scored_columns(sampled: Sample) -> Vec<usize> {
    if !sampled.is_sparse() {
        return (0..sampled.n_columns()).collect();
    }
    let mut counts = HashMap::from([(0, 0)]);
    for &column in (0..sampled.n_rows()).flat_map(|row| sampled.row(row).columns) {
        *counts.entry(column as usize).or_insert(0usize) += 1;
    }
    let mut columns = Vec::from_iter(counts.keys().copied());
    columns.sort_by_cached_key(|column| (std::cmp::Reverse(counts[column]), *column));
    columns.truncate(MOST_SPARSE_COLUMNS);
    columns.sort_unstable();
    columns
}
