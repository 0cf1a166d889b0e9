//! One column of values in sorted order, where distances need no tiles.

use super::compressed::repeats_too_large;
use crate::error::Result;
use crate::memory;
use crate::samples::{Pooled, Row, changed_meanwhile};

pub struct Line {
    /// Ascending, and multiplied by `scale`.
    pub values: Vec<f64>,
    /// The pooled row that each value came from.
    pub order: Vec<usize>,
    /// 1, or the power of two that keeps differences finite.
    pub scale: f64,
}

impl Line {
    /// Sorts the rows, if they have one column.
    pub fn new(pooled: &Pooled) -> Result<Option<Self>> {
        if pooled.n_columns() != 1 {
            return Ok(None);
        }
        let (n_rows, purpose) = (pooled.n_rows(), "the sorted values");
        let scale = pooled.max_scale().min(1.0);
        // A sparse row's entries add up. Starting from 0 turns -0.0 into 0.0, so that no
        // difference is -0.0.
        let value = |row: Row| row.values.iter().fold(0.0, |sum, value| sum + value * scale);
        let keys = pooled.rows().map(|row| flip_negative(value(row).to_bits() as i64));
        let mut rows = memory::collect(keys.zip(0..n_rows), n_rows, purpose)?;
        rows.sort_unstable_by_key(|&(key, _)| key);
        let values = rows.iter().map(|&(key, _)| f64::from_bits(flip_negative(key) as u64));
        let values = memory::collect(values, n_rows, purpose)?;
        // The searches in sorted values end only if all differences are numbers. NaN sorts to an end.
        if !(values[n_rows - 1] - values[0]).is_finite() {
            return Err(if pooled.is_sparse() { repeats_too_large() } else { changed_meanwhile() });
        }
        let order = memory::collect(rows.iter().map(|&(_, row)| row), n_rows, purpose)?;
        Ok(Some(Self { values, order, scale }))
    }
}

/// Maps a float's bits to an integer in the same order as the float, and back.
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}
