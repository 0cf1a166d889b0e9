//! Kernel matrices: as tiles, or for one column in a form that takes linear time.

mod band;
mod between_groups;
mod precomputed;
mod radial;
mod steps;
mod strips;

pub use band::Band;
pub use between_groups::{BetweenGroups, Labels};
pub use precomputed::Precomputed;
pub use radial::{EXP_TILE_COST, Profile, Radial, Shape};
pub use steps::Steps;
pub use strips::{FEATURES_COST, Features, Strip, Strips};

use fearless_simd::Level;

use crate::distance::Line;
use crate::error::Result;
use crate::parallel::Workers;
use crate::tile::{self, Tiled};

pub trait Kernel: Tiled {
    /// Bounds on the entries off the diagonal. The tighter, the more digits the null has.
    fn range(&self, workers: &Workers) -> Result<(f64, f64)>;

    fn diagonal(&self, row: usize) -> f64;
}

/// The kernel of one sorted column, without most of its tiles.
pub enum Shortcut<'a> {
    Strips(Strips<'a>),
    /// `instead_of_strips` tells which form is the next best, whose rule for ties it follows.
    Band {
        band: Band<'a>,
        instead_of_strips: bool,
    },
    Steps(Steps<'a>),
}

impl<'a> Shortcut<'a> {
    /// The form that is the least work, or `None` if the rows are so few that tiles are less.
    pub fn new(line: &'a Line, profile: Profile, level: Level) -> Result<Option<Self>> {
        if profile.shape != Shape::Gaussian {
            return Ok(Some(Self::Steps(Steps::new(line, profile)?)));
        }
        // Work is counted in look-ups of a table, of which a tile in floating point takes two.
        let strips = Strips::new(line, profile.bandwidth)?;
        let strips_work = strips.n_visits() + 2.0 * strips.strips.len() as f64;
        let tiles_work = tile::n_tiles(line.values.len());
        let band = Band::new(line, profile.bandwidth, level)?;
        let instead_of_strips = strips_work < tiles_work;
        Ok(if 2.5 * band.n_tiles() < strips_work.min(tiles_work) {
            Some(Self::Band { band, instead_of_strips })
        } else {
            instead_of_strips.then_some(Self::Strips(strips))
        })
    }

    pub fn line(&self) -> &'a Line {
        match self {
            Self::Strips(strips) => strips.line,
            Self::Band { band, .. } => band.line,
            Self::Steps(steps) => steps.line,
        }
    }

    /// The kernel's value for a row with itself.
    pub fn diagonal(&self) -> f64 {
        match self {
            Self::Strips(_) | Self::Band { .. } => 1.0,
            Self::Steps(steps) => steps.diagonal,
        }
    }
}
