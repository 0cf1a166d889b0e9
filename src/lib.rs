//! The engine of `fast_mmd`: the maximum mean discrepancy (MMD) and its
//! permutation test, streamed over tiles so that no N × N matrix is needed, or in linear time
//! through landmarks.
//!
//! The Python package is the supported interface. The items exported here serve its
//! bindings and the benchmarks. Each module uses only those listed before it.
#![forbid(unsafe_code)]

mod error;
mod memory;
mod simd;
mod parallel;
mod samples;
mod random;
mod blocks;
mod splits;
mod bins;
mod layout;
mod groups;
mod jackknife;
mod tile;
mod distance;
mod bandwidth;
mod kernel;
mod geometry;
mod block_sums;
mod statistic;
mod permutation;
mod adaptive;
mod landmarks;
pub mod tables;
mod omnibus;
#[cfg(feature = "python")]
mod python;

// As a module, these tests share one build of the crate with the unit tests. As a target of their
// own they would need a second.
#[cfg(test)]
#[path = "../tests/engine/mod.rs"]
mod tests;

pub use adaptive::{AdaptiveResult, adaptive_mmd_test};
pub use blocks::Estimator;
pub use error::{Error, Result};
pub use geometry::{Bandwidth, median_bandwidth};
pub use groups::Groups;
pub use kernel::Shape;
pub use landmarks::{LandmarkTest, Plan, Request, Selection, sampled_rows};
pub use layout::{Block, Values};
pub use omnibus::{ColumnScores, OmnibusResult, OmnibusTest};
pub use parallel::{Threads, Workers};
pub use permutation::{
    Design, Effect, Method, Permutations, TestResult, mmd_test, mmd_test_precomputed,
};
pub use samples::{Pooled, Sample};
pub use simd::InstructionSet;
pub use statistic::{Points, mmd2, witness};

/// The stages of a test, so that each can be timed alone.
pub mod stages {
    pub use crate::bandwidth::median_of_tiles;
    pub use crate::block_sums::fixed_point::{Digit, FixedPoint};
    pub use crate::distance::Distances;
    pub use crate::kernel::{Kernel, Profile, Radial};
    pub use crate::splits::Splits;
    pub use crate::tile::{Region, sweep};
}
