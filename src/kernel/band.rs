//! The Gaussian kernel in one sorted column, under a bandwidth that reaches only a few neighbors.
//!
//! Its matrix is negligible away from the diagonal, so those tiles are never made.

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use crate::distance::Line;
use crate::error::Result;
use crate::memory;
use crate::simd::exp;
use crate::tile::{Panel, SIZE, Scratch, Tile, Tiled, Visit};

/// Entries below e^−40 of the largest are lost in the rounding of any sum with it.
const NEGLIGIBLE_EXPONENT: f64 = 40.0;

pub struct Band<'a> {
    pub line: &'a Line,
    /// The largest entry off the diagonal.
    pub largest: f64,
    bandwidth: f64,
    /// For each panel, the first block within reach.
    first_blocks: Vec<usize>,
    level: Level,
}

impl<'a> Band<'a> {
    pub fn new(line: &'a Line, bandwidth: f64, level: Level) -> Result<Self> {
        let (values, bandwidth) = (&line.values, (bandwidth * line.scale).max(f64::from_bits(1)));
        let exponent = |distance: f64| 0.5 * (distance / bandwidth).powi(2);
        let gaps = values.windows(2).map(|pair| pair[1] - pair[0]);
        let nearest = exponent(gaps.fold(f64::INFINITY, f64::min));
        let first_block = |first: &f64| {
            let is_far = |value: &f64| {
                value < first && exponent(first - value) >= nearest + NEGLIGIBLE_EXPONENT
            };
            values.partition_point(is_far) / SIZE
        };
        let first_blocks = values.iter().step_by(SIZE).map(first_block);
        let first_blocks =
            memory::collect(first_blocks, values.len().div_ceil(SIZE), "the kernel")?;
        Ok(Self { line, largest: (-nearest).exp(), bandwidth, first_blocks, level })
    }

    pub fn n_tiles(&self) -> f64 {
        self.first_blocks.iter().enumerate().map(|(panel, first)| (panel + 1 - first) as f64).sum()
    }

    /// A block's values. The last block is filled up with its first value.
    fn block(&self, index: usize) -> [f64; SIZE] {
        let values = &self.line.values[index * SIZE..];
        std::array::from_fn(|lane| *values.get(lane).unwrap_or(&values[0]))
    }

    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, rows: &[f64; SIZE], columns: &[f64; SIZE], tile: &mut Tile) {
        for (entries, &row) in tile.0.iter_mut().zip(rows) {
            for (entries, columns) in
                entries.as_chunks_mut().0.iter_mut().zip(columns.as_chunks().0)
            {
                let offsets = (f64x8::load_array_ref(simd, columns) - row) / self.bandwidth;
                exp(simd, offsets * offsets * -0.5).store_array(entries);
            }
        }
    }
}

impl Tiled for Band<'_> {
    fn n_rows(&self) -> usize {
        self.line.values.len()
    }

    fn tile_cost(&self) -> f64 {
        2.0 * super::EXP_TILE_COST
    }

    /// Leaves out the negligible tiles.
    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()> {
        let (columns, tile) = (self.block(panel.index), &mut scratch.tile);
        for place in panel.places_from(self.first_blocks[panel.index]) {
            let rows = self.block(place.block);
            dispatch!(self.level, simd => self.fill(simd, &rows, &columns, tile));
            tile.clear_unused(place);
            visit(place, tile)?;
        }
        Ok(())
    }
}
