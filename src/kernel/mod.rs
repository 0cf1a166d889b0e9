//! Kernel matrices: as tiles, or for one column as features or a band.

mod band;
mod gaussian;
mod precomputed;
mod strips;

pub use band::Band;
pub use gaussian::{EXP_TILE_COST, Gaussian};
pub use precomputed::Precomputed;
pub use strips::{FEATURES_COST, Features, Strip, Strips};

use crate::error::Result;
use crate::parallel::Workers;
use crate::tile::Tiled;

pub trait Kernel: Tiled {
    /// Bounds on the entries off the diagonal. The tighter, the more digits the null has.
    fn range(&self, workers: &Workers) -> Result<(f64, f64)>;

    fn diagonal(&self, row: usize) -> f64;
}
