//! Sparse rows, rearranged so that the columns which many rows share are apart from the others.

use std::collections::HashMap;
use std::ops::Range;

use crate::error::{Error, Result, refuse};
use crate::memory;
use crate::parallel::Workers;
use crate::samples::Pooled;

pub const PURPOSE: &str = "the sparse rows";

/// A column is common if one row in this many has it. Spreading it out then costs less than
/// finding its products one by one.
const COMMON: usize = 6;

/// Lists of (index, value), one after the other: the rows of a CSR matrix, or the columns of a CSC.
pub struct Lists {
    pub starts: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
}

impl Lists {
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Where one list is stored.
    #[inline(always)]
    pub fn span(&self, list: usize) -> Range<usize> {
        self.starts[list]..self.starts[list + 1]
    }

    #[inline(always)]
    pub fn entries(&self, span: Range<usize>) -> impl Iterator<Item = (usize, f64)> {
        let indices = self.indices[span.clone()].iter().map(|&index| index as usize);
        indices.zip(self.values[span].iter().copied())
    }
}

/// Scaled rows, with the columns in use numbered afresh and none repeated within a row.
pub struct Compressed {
    pub rows: Lists,
    /// The columns below this number are the common ones, and come first in each row.
    pub n_common: usize,
    first_rare: Vec<usize>,
    /// Each column's rows in order, or none if it is common.
    pub rare_columns: Lists,
}

impl Compressed {
    pub fn new(pooled: &Pooled, scale: f64, workers: &Workers) -> Result<Self> {
        let (mut rows, counts) = merged_rows(pooled, scale, workers)?;
        let least_common = (rows.len() / COMMON).max(4) as u32;
        let n_common = counts.iter().filter(|&&count| count >= least_common).count();

        let mut numbers = memory::with_capacity(counts.len(), PURPOSE)?;
        let mut ends = memory::with_capacity(counts.len() + 1, PURPOSE)?;
        ends.resize(n_common + 1, 0);
        let (mut next_common, mut n_rare_stored) = (0, 0);
        for count in counts {
            if count >= least_common {
                numbers.push(next_common);
                next_common += 1;
            } else {
                numbers.push(ends.len() as u32 - 1);
                ends.push(n_rare_stored);
                n_rare_stored += count as usize;
            }
        }

        // Each column's end starts at its beginning, and moves on as the column is filled.
        let mut indices = memory::filled(0, n_rare_stored, PURPOSE)?;
        let mut values = memory::filled(0.0, n_rare_stored, PURPOSE)?;
        let mut first_rare = memory::with_capacity(rows.len(), PURPOSE)?;
        for row in 0..rows.len() {
            let span = rows.span(row);
            let mut boundary = span.start;
            for at in span.clone() {
                let column = numbers[rows.indices[at] as usize];
                rows.indices[at] = rows.indices[boundary];
                rows.indices[boundary] = column;
                rows.values.swap(at, boundary);
                boundary += usize::from(column < next_common);
            }
            first_rare.push(boundary);
            for (column, value) in rows.entries(boundary..span.end) {
                let end = &mut ends[column + 1];
                (indices[*end], values[*end]) = (row as u32, value);
                *end += 1;
            }
            workers.tick(5.0 * span.len() as f64)?;
        }
        let rare_columns = Lists { starts: ends, indices, values };
        Ok(Self { rows, n_common, first_rare, rare_columns })
    }

    #[inline(always)]
    pub fn common(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        self.rows.entries(self.rows.starts[row]..self.first_rare[row])
    }

    #[inline(always)]
    pub fn rare(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        self.rows.entries(self.first_rare[row]..self.rows.starts[row + 1])
    }

    /// The row's values: all of them, or only those in rare columns.
    pub fn values(&self, row: usize, with_common: bool) -> &[f64] {
        let first = if with_common { self.rows.starts[row] } else { self.first_rare[row] };
        &self.rows.values[first..self.rows.starts[row + 1]]
    }

    /// The rows' mean number of values in common columns, and a pair's of products in rare ones.
    pub fn mean_work(&self) -> (f64, f64) {
        let (rare, n_rows) = (&self.rare_columns, self.rows.len() as f64);
        let products: f64 = (0..rare.len()).map(|at| (rare.span(at).len() as f64).powi(2)).sum();
        ((self.rows.values.len() - rare.values.len()) as f64 / n_rows, products / n_rows.powi(2))
    }
}

/// The rows with repeated entries added up, and the number of rows that have each column.
fn merged_rows(pooled: &Pooled, scale: f64, workers: &Workers) -> Result<(Lists, Vec<u32>)> {
    let (n_rows, n_stored) = (pooled.n_rows(), pooled.n_stored());
    if n_stored.max(n_rows) >= u32::MAX as usize {
        refuse!("x and y have over 4 billion rows or stored values; use fewer rows");
    }
    let mut numbering = Numbering::new(pooled.n_columns(), n_stored)?;
    let mut starts = memory::with_capacity(n_rows + 1, PURPOSE)?;
    let mut indices = memory::with_capacity(n_stored, PURPOSE)?;
    let mut values: Vec<f64> = memory::with_capacity(n_stored, PURPOSE)?;
    // For each column, the position just past its latest value.
    let mut latest = memory::filled(0, n_stored.min(pooled.n_columns()), PURPOSE)?;
    let mut counts = memory::filled(0, latest.len(), PURPOSE)?;
    let mut n_columns = 0;
    for row in pooled.rows() {
        let start = values.len();
        starts.push(start);
        for (&column, value) in row.columns.iter().zip(row.values) {
            let column = numbering.number(column, n_columns as u32) as usize;
            n_columns = n_columns.max(column + 1);
            if latest[column] as usize > start {
                values[latest[column] as usize - 1] += value * scale;
            } else {
                indices.push(column as u32);
                values.push(value * scale);
                latest[column] = values.len() as u32;
                counts[column] += 1;
            }
        }
        workers.tick(5.0 * row.values.len() as f64)?;
    }
    if values.iter().any(|value| value.is_infinite()) {
        return Err(repeats_too_large());
    }
    starts.push(values.len());
    counts.truncate(n_columns);
    Ok((Lists { starts, indices, values }, counts))
}

pub fn repeats_too_large() -> Error {
    Error::Invalid(
        "x or y has repeated sparse entries whose sum is too large; rescale the data".into(),
    )
}

/// Numbers columns in the order of their first use.
enum Numbering {
    Direct(Vec<u32>),
    /// For when a table of all columns would dwarf the data, as after feature hashing.
    Hashed(HashMap<i64, u32>),
}

impl Numbering {
    const UNSEEN: u32 = u32::MAX;

    fn new(n_columns: usize, n_stored: usize) -> Result<Self> {
        if n_columns / 16 <= n_stored {
            return Ok(Self::Direct(memory::filled(Self::UNSEEN, n_columns, PURPOSE)?));
        }
        let mut numbers = HashMap::new();
        let failure = Error::OutOfMemory { purpose: PURPOSE, bytes: 32 * n_stored as u128 };
        numbers.try_reserve(n_stored).map_err(|_| failure)?;
        Ok(Self::Hashed(numbers))
    }

    /// The column's number, which is `next` if it has none yet.
    #[inline]
    fn number(&mut self, column: i64, next: u32) -> u32 {
        let number = match self {
            Self::Direct(numbers) => &mut numbers[column as usize],
            Self::Hashed(numbers) => numbers.entry(column).or_insert(Self::UNSEEN),
        };
        *number = next.min(*number);
        *number
    }
}
