//! The exact median of the non-zero distances, found without holding them all.

mod line;
mod selection;
mod tiled;

pub use line::median_on_line;
pub use tiled::{CENSUS_TILE_COST, median_of_tiles, range_of_tiles};
