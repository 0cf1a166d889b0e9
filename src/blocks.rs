//! The three blocks of the kernel matrix, whose means make up the MMD².

use std::ops::{Add, Mul, Sub};

/// Whether the means within a sample include each row's kernel value with itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimator {
    Unbiased,
    Biased,
}

impl Estimator {
    /// How many ordered pairs the mean within a sample of this size runs over.
    pub(crate) fn n_pairs(self, size: f64) -> f64 {
        match self {
            Self::Unbiased => size * (size - 1.0),
            Self::Biased => size * size,
        }
    }
}

/// Sums, counts or means: over the ordered pairs within each sample, and the pairs between them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Blocks {
    pub within: [f64; 2],
    pub between: f64,
}

impl Blocks {
    /// The numbers of pairs in samples of these sizes, those of a row with itself included.
    pub fn all_pairs([m, n]: [f64; 2]) -> Self {
        Self { within: [m * m, n * n], between: m * n }
    }

    /// The numbers of pairs of a row with itself.
    pub fn diagonal(sizes: [f64; 2]) -> Self {
        Self { within: sizes, between: 0.0 }
    }

    /// The means of these sums.
    pub fn per(self, pairs: Self) -> Self {
        self.combine(pairs, |sum, pairs| sum / pairs)
    }

    pub fn mmd2(self) -> f64 {
        (self.within[0] - self.between) + (self.within[1] - self.between)
    }

    /// The size of the terms that cancel in [`Self::mmd2`], to which its rounding is relative.
    pub fn magnitude(self) -> f64 {
        self.within[0].abs() + self.within[1].abs() + 2.0 * self.between.abs()
    }

    /// The sum over the whole matrix.
    pub fn total(self) -> f64 {
        self.within[0] + self.within[1] + 2.0 * self.between
    }

    fn combine(self, other: Self, operation: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            within: [0, 1].map(|sample| operation(self.within[sample], other.within[sample])),
            between: operation(self.between, other.between),
        }
    }
}

impl Add for Blocks {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, f64::add)
    }
}

impl Sub for Blocks {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, f64::sub)
    }
}

impl Mul<f64> for Blocks {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        self.combine(self, |value, _| value * factor)
    }
}

impl std::iter::Sum for Blocks {
    /// The error does not grow with the number of terms.
    fn sum<Terms: Iterator<Item = Self>>(terms: Terms) -> Self {
        let mut total = crate::simd::Compensated::default();
        terms.for_each(|term| total.add(term));
        total.sum
    }
}

/// The sizes of a split's marked and unmarked sample, and the pairs that its means run over.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    pub sizes: [f64; 2],
    pub pairs: Blocks,
}

impl Counts {
    pub fn new(sizes: [f64; 2], estimator: Estimator) -> Self {
        let within = sizes.map(|size| estimator.n_pairs(size));
        Self { sizes, pairs: Blocks { within, between: sizes[0] * sizes[1] } }
    }
}
