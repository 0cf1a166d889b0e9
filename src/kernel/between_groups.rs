//! A kernel matrix without the pairs of rows that have one label.

use fearless_simd::{Level, dispatch};

use super::Kernel;
use crate::error::Result;
use crate::memory;
use crate::parallel::Workers;
use crate::tile::{Panel, Place, SIZE, Scratch, Tile, Tiled, Visit};

/// Each row's label, block by block.
pub struct Labels {
    blocks: Vec<LabelBlock>,
    level: Level,
}

struct LabelBlock {
    labels: [u32; SIZE],
    lowest: u32,
    highest: u32,
}

impl Labels {
    pub fn new(labels: &[u32], level: Level) -> Result<Self> {
        let block = |labels: &[u32]| LabelBlock {
            labels: std::array::from_fn(|row| labels[row.min(labels.len() - 1)]),
            lowest: labels.iter().copied().fold(u32::MAX, u32::min),
            highest: labels.iter().copied().fold(0, u32::max),
        };
        let blocks = labels.chunks(SIZE).map(block);
        Ok(Self {
            blocks: memory::collect(blocks, labels.len().div_ceil(SIZE), "the groups")?,
            level,
        })
    }

    /// Zeroes the entries whose row and column have one label.
    #[inline(always)]
    pub fn clear<T: Copy + Default>(&self, place: Place, tile: &mut Tile<T>) {
        let (rows, columns) = (&self.blocks[place.block], &self.blocks[place.panel]);
        if rows.highest < columns.lowest || columns.highest < rows.lowest {
            return;
        }
        for (entries, label) in tile.0.iter_mut().zip(rows.labels) {
            // Most rows share no label with the panel, and looking is cheaper than writing.
            if columns.labels.iter().fold(false, |found, &other| found | (other == label)) {
                for (entry, other) in entries.iter_mut().zip(columns.labels) {
                    *entry = if other == label { T::default() } else { *entry };
                }
            }
        }
    }
}

pub struct BetweenGroups<'a> {
    pub kernel: &'a dyn Kernel,
    pub labels: &'a Labels,
}

impl Tiled for BetweenGroups<'_> {
    fn n_rows(&self) -> usize {
        self.kernel.n_rows()
    }

    fn tile_cost(&self) -> f64 {
        self.kernel.tile_cost()
    }

    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()> {
        self.kernel.visit_panel(panel, scratch, &mut |place, tile| {
            dispatch!(self.labels.level, _ => self.labels.clear(place, tile));
            visit(place, tile)
        })
    }
}

impl Kernel for BetweenGroups<'_> {
    /// The zeros of the pairs that are left out may lie outside of it.
    fn range(&self, workers: &Workers) -> Result<(f64, f64)> {
        self.kernel.range(workers)
    }

    fn diagonal(&self, _: usize) -> f64 {
        0.0
    }
}
