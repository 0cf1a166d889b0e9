//! The MMD² and the witness function of the observed samples.

use crate::block_sums::weighted::{ColumnSums, Weights};
use crate::blocks::Estimator;
use crate::error::Result;
use crate::geometry::{Bandwidth, Geometry, Passes};
use crate::kernel::Shape;
use crate::memory;
use crate::parallel::Workers;
use crate::samples::{Pooled, Sample};
use crate::tile::Region;

/// The squared maximum mean discrepancy, with optional `weights` for the rows of x and of y.
pub fn mmd2(
    pooled: Pooled,
    weights: [Option<&[f64]>; 2],
    (shape, bandwidth): (Shape, Bandwidth),
    estimator: Estimator,
    workers: &Workers,
) -> Result<f64> {
    let weights = Weights::new(pooled.sizes(), weights)?;
    let needs_median = bandwidth.length.is_none() && shape != Shape::Energy;
    let passes = if needs_median { Passes::Several } else { Passes::One };
    let mut geometry = Geometry::new(pooled, passes, workers)?;
    let profile = geometry.profile(shape, bandwidth)?;
    if pooled.is_constant() {
        return Ok(0.0);
    }
    let sums = if !weights.are_lopsided()
        && let Some(shortcut) = geometry.shortcut(profile)?
    {
        let sorted = weights.by_sample(&shortcut.line().order)?;
        let distinct = shortcut.observed(&sorted, false, workers)?.sums;
        match estimator {
            Estimator::Unbiased => distinct,
            Estimator::Biased => distinct + weights.diagonal() * shortcut.diagonal(),
        }
    } else {
        let kernel = geometry.kernel(profile)?;
        ColumnSums::of(&kernel, &weights, Region::ALL, workers)?.sums(&kernel, estimator)
    };
    profile.in_callers_units(sums.per(weights.pairs(estimator)).mmd2())
}

/// Where the witness function is wanted.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub rows: Sample<'a>,
    /// 0 or 1 if they are the rows of x or of y, each of which is then left out of its own mean.
    pub own_sample: Option<usize>,
}

/// The mean of k(x, t) less the mean of k(y, t), for each row t of `at`.
pub fn witness(
    pooled: Pooled,
    at: Points,
    (shape, bandwidth): (Shape, Bandwidth),
    workers: &Workers,
) -> Result<Vec<f64>> {
    let extended = pooled.followed_by(at.rows)?;
    // The median comes from x and y alone, but the energy kernel's range must cover all points.
    let measured = if shape == Shape::Energy { extended } else { pooled };
    let profile = Geometry::new(measured, Passes::One, workers)?.profile(shape, bandwidth)?;
    let mut geometry = Geometry::new(extended, Passes::One, workers)?;
    let kernel = geometry.kernel(profile)?;

    let (n_pooled, sizes) = (pooled.n_rows(), pooled.sizes());
    let weights = Weights::new(sizes, [None, None])?;
    let region = Region { rows_before: n_pooled, columns_from: n_pooled };
    let sums = ColumnSums::of(&kernel, &weights, region, workers)?;
    let mut values = memory::with_capacity(at.rows.n_rows(), "the witness values")?;
    for column in n_pooled..extended.n_rows() {
        let [over_x, over_y] = [0, 1].map(|sample| {
            let n_own = f64::from(at.own_sample == Some(sample));
            (sums.column(column)[sample] - n_own * shape.at(0.0)) / (sizes[sample] as f64 - n_own)
        });
        values.push(profile.in_callers_units(over_x - over_y)?);
    }
    Ok(values)
}
