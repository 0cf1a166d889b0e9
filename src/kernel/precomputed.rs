//! A kernel matrix that the caller computed.

use super::Kernel;
use crate::error::{Result, refuse};
use crate::parallel::Workers;
use crate::samples::Sample;
use crate::simd::normalizer;
use crate::tile::{Panel, SIZE, Scratch, Tiled, Visit};

/// Mirrored entries may differ by this share of the largest, as after rounding to float32.
const ASYMMETRY: f64 = 1e-5;

/// The symmetric part of the matrix, times `scale`.
pub struct Precomputed<'a> {
    entries: &'a [f64],
    n_rows: usize,
    /// A power of two that brings the entries near 1, so that their sums cannot overflow.
    pub scale: f64,
    range: (f64, f64),
}

impl<'a> Precomputed<'a> {
    /// Unless `uses_diagonal`, nothing here depends on the diagonal.
    pub fn new(matrix: Sample<'a>, uses_diagonal: bool, workers: &Workers) -> Result<Self> {
        let (entries, n_rows) = (matrix.values(), matrix.n_rows());
        if entries.len() != n_rows * n_rows {
            refuse!("kernel must be a square matrix over the rows of x followed by those of y");
        }
        let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
        let (mut widest_gap, mut widest_at) = (0.0, (0, 0));
        // Bands of rows keep the mirrored entries in cache.
        for top in (0..n_rows).step_by(SIZE) {
            for column in top..n_rows {
                for row in top..column.min(top + SIZE) {
                    let (upper, lower) =
                        (entries[row * n_rows + column], entries[column * n_rows + row]);
                    let mean = 0.5 * upper + 0.5 * lower;
                    low = if mean < low { mean } else { low };
                    high = if mean > high { mean } else { high };
                    if (upper - lower).abs() > widest_gap {
                        (widest_gap, widest_at) = ((upper - lower).abs(), (row, column));
                    }
                }
            }
            workers.tick((SIZE * (n_rows - top)) as f64)?;
        }
        let mut largest = low.abs().max(high.abs());
        if widest_gap > ASYMMETRY * largest {
            let (row, column) = widest_at;
            refuse!(
                "kernel is not symmetric: it has {:?} at row {row}, column {column} but {:?} at \
                 row {column}, column {row}; pass (kernel + kernel.T) / 2 if that is intended",
                entries[row * n_rows + column],
                entries[column * n_rows + row]
            );
        }
        if uses_diagonal {
            largest = entries.iter().step_by(n_rows + 1).fold(largest, |max, v| max.max(v.abs()));
        }
        let scale = normalizer(largest);
        Ok(Self { entries, n_rows, scale, range: (low * scale, high * scale) })
    }
}

impl Tiled for Precomputed<'_> {
    fn n_rows(&self) -> usize {
        self.n_rows
    }

    fn tile_cost(&self) -> f64 {
        1500.0
    }

    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()> {
        let entry = |row: usize, column: usize| self.entries[row * self.n_rows + column];
        let columns = panel.index * SIZE..panel.index * SIZE + panel.width;
        for place in panel.places() {
            for (row, cells) in (place.block * SIZE..self.n_rows).zip(&mut scratch.tile.0) {
                for (column, cell) in columns.clone().zip(cells) {
                    *cell = (0.5 * entry(row, column) + 0.5 * entry(column, row)) * self.scale;
                }
            }
            scratch.tile.clear_unused(place);
            visit(place, &mut scratch.tile)?;
        }
        Ok(())
    }
}

impl Kernel for Precomputed<'_> {
    fn range(&self, _: &Workers) -> Result<(f64, f64)> {
        Ok(self.range)
    }

    fn diagonal(&self, row: usize) -> f64 {
        self.entries[row * (self.n_rows + 1)] * self.scale
    }
}
