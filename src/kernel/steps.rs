//! The Laplace and the energy kernel in one sorted column, as a recurrence.
//!
//! Take a point's sum of kernel values with the rows to its left. A step to the right multiplies
//! each Laplace value by one factor, and takes the step's length off each energy value. So the sum
//! follows from the previous sum and the number of rows.

use super::{Profile, Shape};
use crate::distance::Line;
use crate::error::Result;
use crate::memory;

/// How a sum over `count` rows changes on the way to the next row.
#[derive(Clone, Copy)]
pub struct Step {
    /// The share of the sum that is added. Unlike a factor near 1, it keeps its digits.
    pub per_sum: f64,
    pub per_count: f64,
}

pub struct Steps<'a> {
    pub line: &'a Line,
    /// For each row, the step from the previous one. The first has length 0.
    pub steps: Vec<Step>,
    pub diagonal: f64,
}

impl<'a> Steps<'a> {
    pub fn new(line: &'a Line, Profile { shape, bandwidth }: Profile) -> Result<Self> {
        let (values, bandwidth) = (&line.values, (bandwidth * line.scale).max(f64::from_bits(1)));
        let step = |(value, previous): (&f64, &f64)| {
            let exponent = (previous - value) / bandwidth;
            match shape {
                Shape::Energy => Step { per_sum: 0.0, per_count: exponent },
                _ => Step { per_sum: exponent.exp_m1(), per_count: 0.0 },
            }
        };
        let steps = values.iter().zip(values[..1].iter().chain(values)).map(step);
        let steps = memory::collect(steps, values.len(), "the kernel")?;
        Ok(Self { line, steps, diagonal: shape.at(0.0) })
    }
}
