//! Squared Euclidean distances between the pooled rows.

mod compressed;
mod dense;
mod line;
mod sparse;
mod wide;

pub use line::Line;

use std::sync::OnceLock;

use fearless_simd::Level;

use crate::error::Result;
use crate::memory;
use crate::parallel::Workers;
use crate::random::Random;
use crate::samples::Pooled;
use crate::tile::{Panel, SIZE, Scratch, Tile, Tiled, Visit};

/// The most memory spent on keeping distances from one pass to the next.
const CACHE_BYTES: usize = 128 << 20;
/// Tiles that cost less than this are no slower to compute again than to store and load.
const WORTH_KEEPING: f64 = 1200.0;
const CACHED_TILE_COST: f64 = 200.0;

/// ‖a‖² + ‖b‖² − 2a·b has lost too many digits if it is below this share of ‖a‖² + ‖b‖².
const CANCELLATION: f64 = 0.01;

/// Estimates the share of pairs for which inner products cancel. `measure` gives two rows'
/// squared distance and the sum of their squared norms.
fn share_of_close_pairs(
    n_rows: usize,
    mut measure: impl FnMut(usize, usize) -> Result<(f64, f64)>,
) -> Result<f64> {
    // The estimate only chooses the faster of two ways, so any fixed seed will do.
    let (mut random, n_pairs) = (Random::new(0, 0), (n_rows / 2).min(128));
    let mut n_close = 0;
    for _ in 0..n_pairs {
        let a = random.below(n_rows);
        let (distance, norms) = measure(a, (a + 1 + random.below(n_rows - 1)) % n_rows)?;
        n_close += u32::from(distance <= CANCELLATION * norms);
    }
    Ok(f64::from(n_close) / n_pairs as f64)
}

/// A layout of the rows from which distances can be computed.
trait Rows: Tiled {
    /// One squared distance, equal to the tiles' up to rounding.
    fn pair(&self, a: usize, b: usize, scratch: &mut Scratch) -> Result<f64>;

    fn pair_cost(&self) -> f64;
}

/// The matrix of squared distances between rows that were multiplied by `scale`.
pub struct Distances<'a> {
    rows: Box<dyn Rows + 'a>,
    pub scale: f64,
    pub level: Level,
    /// The first panels, once they have been computed.
    cache: Vec<OnceLock<Vec<Tile>>>,
    /// The smallest and the largest entry, once a pass has seen them all.
    pub range: OnceLock<(f64, f64)>,
}

impl<'a> Distances<'a> {
    /// `scale` is a power of two that keeps the squares that matter within floating-point range.
    pub fn new(pooled: &Pooled<'a>, scale: f64, workers: &Workers) -> Result<Self> {
        let rows: Box<dyn Rows> = if pooled.is_sparse() {
            Box::new(sparse::SparseRows::new(pooled, scale, workers)?)
        } else if let Some(rows) = wide::WideRows::new(pooled, scale, workers)? {
            Box::new(rows)
        } else {
            Box::new(dense::DenseRows::new(pooled, scale, workers)?)
        };
        let level = workers.level();
        Ok(Self { rows, scale, level, cache: Vec::new(), range: OnceLock::new() })
    }

    /// Prepares for more than one pass, by keeping costly tiles as far as the budget goes.
    pub fn expect_reuse(&mut self) {
        if self.rows.tile_cost() >= WORTH_KEEPING {
            let affordable = (2 * CACHE_BYTES / size_of::<Tile>()).isqrt() - 1;
            let n_panels = self.n_rows().div_ceil(SIZE).min(affordable);
            self.cache.resize_with(n_panels, OnceLock::new);
        }
    }

    /// The cost of a tile on every pass but the first.
    pub fn repeat_tile_cost(&self) -> f64 {
        let cached = (self.cache.len() as f64 / self.n_rows().div_ceil(SIZE) as f64).powi(2);
        cached * CACHED_TILE_COST + (1.0 - cached) * self.rows.tile_cost()
    }

    /// One squared distance, equal to the tiles' up to rounding.
    pub fn pair(&self, a: usize, b: usize, scratch: &mut Scratch) -> Result<f64> {
        self.rows.pair(a, b, scratch)
    }

    pub fn pair_cost(&self) -> f64 {
        self.rows.pair_cost()
    }
}

impl Tiled for Distances<'_> {
    fn n_rows(&self) -> usize {
        self.rows.n_rows()
    }

    fn tile_cost(&self) -> f64 {
        match self.range.get() {
            Some(_) => self.repeat_tile_cost(),
            None => self.rows.tile_cost(),
        }
    }

    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()> {
        let slot = self.cache.get(panel.index);
        if let Some(tiles) = slot.and_then(OnceLock::get) {
            return panel.places().zip(tiles).try_for_each(|(place, tile)| {
                scratch.tile.0 = tile.0;
                visit(place, &mut scratch.tile)
            });
        }
        // The cache only saves time, so it gives way when memory is short.
        let whole = panel.n_tiles == panel.index + 1;
        let mut kept = slot
            .filter(|_| whole)
            .and_then(|_| memory::with_capacity(panel.n_tiles, "the distances").ok());
        self.rows.visit_panel(panel, scratch, &mut |place, tile| {
            tile.clear_unused(place);
            if let Some(kept) = &mut kept {
                kept.extend_from_slice(std::slice::from_ref(tile));
            }
            visit(place, tile)
        })?;
        if let Some((slot, kept)) = slot.zip(kept) {
            slot.get_or_init(|| kept);
        }
        Ok(())
    }
}
