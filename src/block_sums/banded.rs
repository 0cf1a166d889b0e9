//! The block sums of a [`Band`], whose rows are in sorted order.

use super::Estimator;
use super::quadratic::{Coefficients, QuadraticForm};
use super::weighted::{Means, Weights};
use crate::error::Result;
use crate::kernel::Band;
use crate::memory;
use crate::parallel::Workers;
use crate::simd::{Compensated, accurate_sum};
use crate::tile::{self, SIZE, Tiled};

/// The means of the observed samples.
pub fn means(
    band: &Band,
    weights: &Weights,
    estimator: Estimator,
    workers: &Workers,
) -> Result<Means> {
    let sorted = weights.by_sample(&band.line.order)?;
    // The pairs within x, between the samples and within y.
    let mut sums = [Compensated::default(); 3];
    tile::visit_in_order(band, &mut |place, tile| {
        let mut columns = [[0.0; SIZE]; 2];
        for (entries, weights) in tile.0.iter().zip(&sorted[place.block * SIZE..]) {
            for (columns, weight) in columns.iter_mut().zip(weights) {
                columns.iter_mut().zip(entries).for_each(|(sum, entry)| *sum += weight * entry);
            }
        }
        for (a, b) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            let terms = columns[a].iter().zip(&sorted[place.panel * SIZE..]);
            sums[a + b].add(terms.map(|(sum, weights)| sum * weights[b]).sum::<f64>());
        }
        workers.tick(band.tile_cost())
    })?;
    let within = [0, 1].map(|sample| match estimator {
        Estimator::Unbiased => 2.0 * sums[2 * sample].sum,
        Estimator::Biased => 2.0 * sums[2 * sample].sum + weights.sum_of_squares(sample),
    });
    Ok(weights.means(within, sums[1].sum, estimator))
}

/// The statistic as a function of the marks of the sorted rows. `m` of them are marked.
pub fn form<'a>(
    band: Band<'a>,
    (m, n): (usize, usize),
    estimator: Estimator,
    workers: &Workers,
) -> Result<QuadraticForm<Band<'a>>> {
    let mut row_sums = memory::filled(0.0, (m + n).next_multiple_of(SIZE), "the row sums")?;
    tile::visit_in_order(&band, &mut |place, tile| {
        for (row, entries) in tile.0.iter().enumerate() {
            row_sums[place.block * SIZE + row] += entries.iter().sum::<f64>();
            let columns = row_sums[place.panel * SIZE..].iter_mut();
            columns.zip(entries).for_each(|(sum, entry)| *sum += entry);
        }
        workers.tick(band.tile_cost())
    })?;
    let (m, n) = (m as f64, n as f64);
    let per = Coefficients::new([m, n].map(|size| estimator.n_pairs(size)), m * n);
    let diagonal = match estimator {
        Estimator::Unbiased => 0.0,
        Estimator::Biased => 1.0 / m + 1.0 / n,
    };
    let constant = per.total * accurate_sum(row_sums.iter().copied()) + diagonal;
    row_sums.iter_mut().for_each(|sum| *sum *= per.rows);
    Ok(QuadraticForm { matrix: band, quadratic: per.within, linear: row_sums, constant })
}
