//! Sums of the kernel matrix over its blocks: within x, within y and between them.
//!
//! [`weighted`] gives them for the observed samples. [`fixed_point`] and [`features`] give them
//! for a batch of splits at once, through the subset-sum [`tables`]. So does [`quadratic`], for
//! the small matrices of [`cells`] and [`banded`].

pub mod banded;
pub mod cells;
pub mod features;
pub mod fixed_point;
pub mod quadratic;
mod tables;
pub mod weighted;

/// Whether the means within a sample include each row's kernel value with itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimator {
    Unbiased,
    Biased,
}

impl Estimator {
    /// How many ordered pairs the mean within a sample of this size runs over.
    fn n_pairs(self, size: f64) -> f64 {
        match self {
            Self::Unbiased => size * (size - 1.0),
            Self::Biased => size * size,
        }
    }
}
