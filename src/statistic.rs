//! The MMD² and the witness function of the observed samples.

use crate::block_sums::weighted::{ColumnSums, Means, Weights};
use crate::block_sums::{Estimator, banded};
use crate::error::Result;
use crate::geometry::{Bandwidth, Geometry, Passes, Shortcut};
use crate::memory;
use crate::parallel::Workers;
use crate::samples::{Pooled, Sample};
use crate::tile::Region;

/// The squared maximum mean discrepancy, with optional `weights` for the rows of x and of y.
pub fn mmd2(
    pooled: Pooled,
    weights: [Option<&[f64]>; 2],
    bandwidth: Bandwidth,
    estimator: Estimator,
    workers: &Workers,
) -> Result<f64> {
    let weights = Weights::new(pooled.sizes(), weights)?;
    let passes = if bandwidth.length.is_some() { Passes::One } else { Passes::Several };
    let mut geometry = Geometry::new(pooled, passes, workers)?;
    let bandwidth = geometry.bandwidth(bandwidth)?;
    if pooled.is_constant() {
        return Ok(0.0);
    }
    if !weights.are_lopsided()
        && let Some(shortcut) = geometry.shortcut(bandwidth)?
    {
        let means = match shortcut {
            Shortcut::Strips(strips) => Means::of_strips(&strips, &weights, estimator, workers)?,
            Shortcut::Band { band, .. } => banded::means(&band, &weights, estimator, workers)?,
        };
        return Ok(means.mmd2());
    }
    let kernel = geometry.gaussian(bandwidth)?;
    let sums = ColumnSums::of(&kernel, &weights, Region::ALL, workers)?;
    Ok(sums.means(&kernel, estimator).mmd2())
}

/// The mean of k(x, t) less the mean of k(y, t), for each row t of `at`.
pub fn witness(
    pooled: Pooled,
    at: Sample,
    bandwidth: Bandwidth,
    workers: &Workers,
) -> Result<Vec<f64>> {
    let extended = pooled.followed_by(at)?;
    let bandwidth = Geometry::new(pooled, Passes::One, workers)?.bandwidth(bandwidth)?;
    let mut geometry = Geometry::new(extended, Passes::One, workers)?;
    let kernel = geometry.gaussian(bandwidth)?;

    let (n_pooled, [m, n]) = (pooled.n_rows(), pooled.sizes());
    let weights = Weights::new([m, n], [None, None])?;
    let region = Region { rows_before: n_pooled, columns_from: n_pooled };
    let sums = ColumnSums::of(&kernel, &weights, region, workers)?;
    let values = (n_pooled..extended.n_rows()).map(|column| {
        let [over_x, over_y] = sums.column(column);
        over_x / m as f64 - over_y / n as f64
    });
    memory::collect(values, at.n_rows(), "the witness values")
}
