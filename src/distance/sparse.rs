//! Distances between sparse rows, as ‖a‖² + ‖b‖² − 2a·b.
//!
//! The few columns that a panel's 32 rows use are spread out, so that each stored value of another
//! row meets all 32 in one vector operation. Close pairs, for which the formula cancels, are
//! computed again from their differences.

use std::collections::HashMap;

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use super::Rows;
use crate::error::{Error, Result, refuse};
use crate::memory;
use crate::parallel::Workers;
use crate::samples::Pooled;
use crate::tile::{Lanes, Panel, SIZE, Scratch, Tiled, Visit};

/// A distance below this share of ‖a‖² + ‖b‖² has lost too many digits.
const CANCELLATION: f64 = 0.01;
const PURPOSE: &str = "the sparse rows";

/// Scaled CSR rows, with the columns in use numbered afresh and none repeated within a row.
pub struct SparseRows {
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
    /// Padded with zeros to whole blocks.
    squared_norms: Vec<f64>,
    n_columns: usize,
    level: Level,
}

impl SparseRows {
    pub fn new(pooled: &Pooled, scale: f64, workers: &Workers) -> Result<Self> {
        let (n_rows, n_stored) = (pooled.n_rows(), pooled.n_stored());
        if n_stored >= u32::MAX as usize {
            refuse!("x and y store {n_stored} values, but the limit is 4 billion; use fewer rows");
        }
        let mut numbering = Numbering::new(pooled.n_columns(), n_stored)?;
        let mut starts = memory::with_capacity(n_rows + 1, PURPOSE)?;
        let mut columns = memory::with_capacity(n_stored, PURPOSE)?;
        let mut values: Vec<f64> = memory::with_capacity(n_stored, PURPOSE)?;
        let mut squared_norms = memory::filled(0.0, n_rows.next_multiple_of(SIZE), PURPOSE)?;
        // For each column, the position just past its latest value.
        let mut latest: Vec<u32> = memory::with_capacity(n_stored, PURPOSE)?;
        for (row, squared_norm) in pooled.rows().zip(&mut squared_norms) {
            let start = values.len();
            starts.push(start);
            for (&column, value) in row.columns.iter().zip(row.values) {
                let column = numbering.number(column, latest.len() as u32) as usize;
                if column == latest.len() {
                    latest.push(0);
                }
                if latest[column] as usize > start {
                    values[latest[column] as usize - 1] += value * scale;
                } else {
                    columns.push(column as u32);
                    values.push(value * scale);
                    latest[column] = values.len() as u32;
                }
            }
            *squared_norm = crate::simd::accurate_sum(values[start..].iter().map(|v| v * v));
            workers.tick(5.0 * row.values.len() as f64)?;
        }
        if values.iter().any(|value| value.is_infinite()) {
            refuse!("x or y has repeated sparse entries whose sum is too large; rescale the data");
        }
        starts.push(values.len());
        let (n_columns, level) = (latest.len(), workers.level());
        Ok(Self { starts, columns, values, squared_norms, n_columns, level })
    }

    #[inline(always)]
    fn entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let stored = self.starts[row]..self.starts[row + 1];
        let columns = self.columns[stored.clone()].iter().map(|&column| column as usize);
        columns.zip(self.values[stored].iter().copied())
    }

    fn mean_stored(&self) -> f64 {
        self.values.len() as f64 / self.n_rows() as f64
    }

    /// Gives each column that the panel uses a slot in `scratch.lanes`. Slot 0 holds zeros.
    fn spread(&self, panel: Panel, scratch: &mut Scratch) -> Result<()> {
        let rows = panel.index * SIZE..panel.index * SIZE + panel.width;
        let n_slots = (self.starts[rows.end] - self.starts[rows.start]).min(self.n_columns) + 1;
        if scratch.lanes.capacity() < n_slots {
            scratch.lanes = memory::with_capacity(n_slots, PURPOSE)?;
        }
        if scratch.slots.is_empty() {
            scratch.slots = memory::filled(0, self.n_columns, PURPOSE)?;
        }
        scratch.lanes.clear();
        scratch.lanes.push(Lanes::default());
        for (lane, row) in rows.enumerate() {
            for (column, value) in self.entries(row) {
                if scratch.slots[column] == 0 {
                    scratch.slots[column] = scratch.lanes.len() as u32;
                    scratch.lanes.push(Lanes::default());
                }
                scratch.lanes[scratch.slots[column] as usize].0[lane] = value;
            }
        }
        Ok(())
    }

    /// Writes one row's distances to the panel's rows, and returns a mask of the unreliable ones.
    #[inline(always)]
    fn fill_row<S: Simd>(&self, simd: S, row: usize, panel: Panel, scratch: &mut Scratch) -> u64 {
        let mut products = [f64x8::splat(simd, 0.0); SIZE / 8];
        let (slots, lanes) = (scratch.slots.as_slice(), scratch.lanes.as_slice());
        for (column, value) in self.entries(row) {
            let others = lanes[slots[column] as usize].0.as_chunks().0;
            for (product, other) in products.iter_mut().zip(others) {
                *product = f64x8::load_array_ref(simd, other).mul_add(value, *product);
            }
        }
        let norms = self.squared_norms[panel.index * SIZE..].as_chunks().0;
        let cells = scratch.tile.0[row % SIZE].as_chunks_mut().0;
        let mut reliable = 0;
        for (index, product) in products.into_iter().enumerate() {
            let norms = f64x8::load_array_ref(simd, &norms[index]) + self.squared_norms[row];
            let distance = product.mul_add(-2.0, norms);
            distance.store_array(&mut cells[index]);
            // The comparison also fails for norms that overflowed.
            reliable |= distance.simd_gt(norms * CANCELLATION).to_bitmask() << (8 * index);
        }
        !reliable & ((1 << panel.width) - 1)
    }
}

impl Tiled for SparseRows {
    fn n_rows(&self) -> usize {
        self.starts.len() - 1
    }

    fn tile_cost(&self) -> f64 {
        300.0 + 35.0 * self.mean_stored()
    }

    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()> {
        self.spread(panel, scratch)?;
        let first = panel.index * SIZE;
        for place in panel.places() {
            for row in place.block * SIZE..self.n_rows().min((place.block + 1) * SIZE) {
                let mut close =
                    dispatch!(self.level, simd => self.fill_row(simd, row, panel, scratch));
                while close != 0 {
                    let lane = close.trailing_zeros() as usize;
                    close &= close - 1;
                    if row < first + lane {
                        scratch.tile.0[row % SIZE][lane] = self.pair(row, first + lane, scratch)?;
                    }
                }
            }
            visit(place, &mut scratch.tile)?;
        }
        for &column in &self.columns[self.starts[first]..self.starts[first + panel.width]] {
            scratch.slots[column as usize] = 0;
        }
        Ok(())
    }
}

impl Rows for SparseRows {
    fn pair(&self, a: usize, b: usize, scratch: &mut Scratch) -> Result<f64> {
        if scratch.row.len() < self.n_columns {
            scratch.row = memory::filled(0.0, self.n_columns, PURPOSE)?;
        }
        // `spread` is all zeros before and after.
        let spread = scratch.row.as_mut_slice();
        self.entries(a).for_each(|(column, value)| spread[column] = value);
        let mut square =
            |column: usize, value: f64| (std::mem::take(&mut spread[column]) - value).powi(2);
        let in_b: f64 = self.entries(b).map(|(column, value)| square(column, value)).sum();
        let only_in_a: f64 = self.entries(a).map(|(column, _)| square(column, 0.0)).sum();
        // An empty sum is -0.0, and distances are compared by their bits.
        Ok((in_b + only_in_a).abs())
    }

    fn pair_cost(&self) -> f64 {
        10.0 + 2.5 * self.mean_stored()
    }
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
