//! The block sums of a [`Band`].

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::{BySample, Observed, PURPOSE};
use crate::block_sums::quadratic::marked_pairs;
use crate::blocks::Blocks;
use crate::error::Result;
use crate::kernel::Band;
use crate::memory;
use crate::parallel::Workers;
use crate::splits::Batch;
use crate::tile::{self, Place, SIZE, Tile, Tiled};

/// Each row's weighted sums over x and over y.
pub fn rows(band: &Band, weights: &BySample, workers: &Workers) -> Result<Vec<[f64; 2]>> {
    let mut sums = memory::filled([0.0; 2], weights.len(), PURPOSE)?;
    tile::visit_in_order(band, &mut |place, tile| {
        dispatch!(workers.level(), simd => add_tile(simd, place, tile, weights, &mut sums));
        workers.tick(band.tile_cost())
    })?;
    Ok(sums)
}

#[inline(always)]
fn add_tile<S: Simd>(simd: S, place: Place, tile: &Tile, weights: &BySample, sums: &mut BySample) {
    let [top, left] = [place.block * SIZE, place.panel * SIZE];
    for sample in 0..2 {
        let column_weights: [f64; SIZE] =
            std::array::from_fn(|lane| weights.get(left + lane).map_or(0.0, |row| row[sample]));
        let mut columns = [f64x8::splat(simd, 0.0); SIZE / 8];
        for ((entries, weights), sums) in tile.0.iter().zip(&weights[top..]).zip(&mut sums[top..]) {
            let mut row = f64x8::splat(simd, 0.0);
            let parts = entries.as_chunks().0.iter().zip(column_weights.as_chunks().0);
            for (columns, (entries, column_weights)) in columns.iter_mut().zip(parts) {
                let entries = f64x8::load_array_ref(simd, entries);
                *columns = entries.mul_add(weights[sample], *columns);
                row = entries.mul_add(f64x8::load_array_ref(simd, column_weights), row);
            }
            sums[sample] += row.reduce_sum();
        }
        for (sums, columns) in sums[left..].chunks_mut(8).zip(columns) {
            sums.iter_mut().zip(columns.to_array()).for_each(|(sums, sum)| sums[sample] += sum);
        }
    }
}

/// Each split's block sums, with the marked sample first.
pub fn of_splits(
    band: &Band,
    observed: &Observed,
    batch: &Batch,
    workers: &Workers,
) -> Result<Vec<Blocks>> {
    let row_sums = observed.rows.iter().map(|[over_x, over_y]| over_x + over_y);
    let marked_rows = batch.marked_sums(&memory::collect(row_sums, observed.rows.len(), PURPOSE)?);
    let sums = |(marked, rows): (f64, f64)| {
        let between = rows - marked;
        Blocks { within: [marked, observed.sums.total() - rows - between], between }
    };
    Ok(marked_pairs(band, batch, workers)?.into_iter().zip(marked_rows).map(sums).collect())
}
