//! What the distances between the sampled rows show, summed over the cells.
//!
//! The squared distances are computed once, in units of their median. A row's inner products about
//! the pooled mean follow from them, so dense and sparse rows take the same path.

use std::ops::Range;

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::cells::{Cells, PURPOSE};
use super::scores::normal_scores;
use super::statistics::{Matrix, matrix};
use crate::error::Result;
use crate::geometry::{Bandwidth, Geometry};
use crate::kernel::{Profile, Shape};
use crate::memory;
use crate::parallel::Workers;
use crate::simd::exp;
use crate::tile::{self, Panel, SIZE, Scratch, Tiled};

/// The median, and each half of the one before.
const N_BANDWIDTHS: usize = 7;
/// The sizes of a row's neighborhoods. All but the first also make a patch.
const NEIGHBORHOODS: [usize; 3] = [10, 40, 160];
const MOST_PATCH_CENTERS: usize = 1024;
/// The reach of a row's neighborhoods is guessed from the first 1 / this of the rows.
const PROBED_SHARE: usize = 10;
/// Squared distances are cut off here, so that an outlier leaves the other rows their digits.
const FARTHEST: f64 = 1e4;
/// For inner products, a row is pulled in to this many times the median squared radius.
const LONGEST: f64 = 4.0;
/// Smaller kernel values count as 0, which keeps slow subnormal numbers out of their powers.
const LEAST_KERNEL: f64 = 1e-30;
/// The cost of all the work on one entry of the matrix, once it is known.
const ENTRY_COST: f64 = 10.0;
pub const TILE_COST: f64 = ENTRY_COST * (2 * SIZE * SIZE) as f64;

/// One value for the Gaussian kernel of each bandwidth, and one for the squared inner product.
type Kernels = [f64; N_BANDWIDTHS + 1];

pub struct Nearby {
    /// The sums of the Gaussian kernel at the median bandwidth, and at the smaller ones.
    pub median: Matrix,
    pub finer: Vec<Matrix>,
    /// The sums of the squared inner products.
    pub covariance: Matrix,
    /// For each size of neighborhood, the weight of one cell's rows in those of the other's.
    pub neighbors: Vec<Matrix>,
    /// For each patch, the weight of its rows in each cell.
    pub patches: Vec<Vec<f32>>,
    /// The cells' sums of the normal scores of [`OfCell::crowding`] and [`OfCell::spreads`].
    pub crowding: Vec<Vec<f64>>,
    pub spreads: Vec<f64>,
    /// The same for a row's distance from the center, and for the square of that score.
    pub radii: [Vec<f64>; 2],
}

/// What one cell's rows add to [`Nearby`].
#[derive(Default)]
struct OfCell {
    /// The sums with each cell up to this one.
    kernels: Vec<Kernels>,
    neighbors: Vec<Vec<f64>>,
    patches: Vec<Vec<f32>>,
    /// For each size of neighborhood and each row, its mean distance to the rows in it.
    crowding: Vec<Vec<f64>>,
    /// For each row, how much the others vary along its direction from the center.
    spreads: Vec<f64>,
}

struct Rows {
    n_rows: usize,
    /// Row by row, each padded to `stride`.
    squared_distances: Vec<f32>,
    stride: usize,
    squared_radii: Vec<f64>,
    /// The factor that pulls each row in to [`LONGEST`]. It is 0 for the padding.
    shrinkage: Vec<f64>,
    cell_of_row: Vec<usize>,
    spans: Vec<Range<usize>>,
    /// Those of [`NEIGHBORHOODS`] that leave out most rows, or else the smallest.
    neighborhoods: &'static [usize],
}

impl Nearby {
    /// `geometry` has `sizes[i]` rows of cell i, in order. It is `None` if they are all the same.
    pub fn new(
        geometry: Geometry,
        cells: &Cells,
        sizes: &[usize],
        workers: &Workers,
    ) -> Result<Option<Self>> {
        if geometry.pooled.is_constant() {
            return Ok(None);
        }
        let rows = Rows::new(geometry, sizes, workers)?;
        let mut own_units = Vec::new();
        for unit in cells.units() {
            own_units.resize(unit.end, rows.spans[unit.start].start..rows.spans[unit.end - 1].end);
        }
        let mut of_cells = Vec::from_iter(sizes.iter().map(|_| OfCell::default()));
        let row_cost = ENTRY_COST * rows.n_rows as f64;
        workers.run(
            of_cells.iter_mut().zip(&own_units).enumerate(),
            row_cost * rows.n_rows as f64,
            || Ok((vec![Kernels::default(); rows.stride], vec![0; rows.stride])),
            |(kernels, nearest), (cell, (of_cell, unit))| {
                let span = &rows.spans[cell];
                of_cell.neighbors = vec![vec![0.0; sizes.len()]; rows.neighborhoods.len()];
                of_cell.crowding = vec![Vec::new(); rows.neighborhoods.len()];
                dispatch!(workers.level(), simd => {
                    rows.sum_kernels(simd, cell, kernels, of_cell);
                    for row in span.clone() {
                        rows.add_neighbors(row, unit, nearest, of_cell);
                    }
                });
                workers.tick(row_cost * span.len() as f64)
            },
        )?;
        Ok(Some(Self::gather(of_cells, &rows)))
    }

    fn gather(of_cells: Vec<OfCell>, rows: &Rows) -> Self {
        let by_cell = |scores: &[f64]| {
            Vec::from_iter(rows.spans.iter().map(|span| scores[span.clone()].iter().sum::<f64>()))
        };
        let scored = |values: &dyn Fn(&OfCell) -> &Vec<f64>| {
            by_cell(&normal_scores(&Vec::from_iter(of_cells.iter().flat_map(values).copied())))
        };
        let sizes = 0..rows.neighborhoods.len();
        let crowding = sizes.clone().map(|at| scored(&|cell| &cell.crowding[at])).collect();
        let spreads = scored(&|cell| &cell.spreads);
        let radii = normal_scores(&rows.squared_radii[..rows.n_rows]);
        let squares = Vec::from_iter(radii.iter().map(|score| score * score));

        let kernel =
            |at: usize| matrix(of_cells.len(), |a, b| of_cells[a.max(b)].kernels[a.min(b)][at]);
        let graph = |at: usize| {
            let weight = |a: usize, b: usize| of_cells[a].neighbors[at][b];
            matrix(of_cells.len(), |a, b| 0.5 * (weight(a, b) + weight(b, a)))
        };
        Self {
            median: kernel(0),
            finer: (1..N_BANDWIDTHS).map(kernel).collect(),
            covariance: kernel(N_BANDWIDTHS),
            neighbors: sizes.map(graph).collect(),
            patches: of_cells.into_iter().flat_map(|cell| cell.patches).collect(),
            radii: [by_cell(&radii), by_cell(&squares)],
            crowding,
            spreads,
        }
    }
}

impl Rows {
    fn new(geometry: Geometry, sizes: &[usize], workers: &Workers) -> Result<Self> {
        let n_rows = geometry.pooled.n_rows();
        // An odd number of cache lines keeps a column's entries from competing for one cache set.
        let stride = 16 * (n_rows.div_ceil(16) | 1);
        let squared_distances = squared_distances(geometry, stride, workers)?;

        let mean = |row: &[f32]| row.iter().map(|&d| f64::from(d)).sum::<f64>() / n_rows as f64;
        let mut squared_radii = Vec::from_iter(squared_distances.chunks(stride).map(mean));
        let variance = 0.5 * squared_radii.iter().sum::<f64>() / n_rows as f64;
        squared_radii.iter_mut().for_each(|square| *square = (*square - variance).max(1e-12));
        let median = *squared_radii.clone().select_nth_unstable_by(n_rows / 2, f64::total_cmp).1;
        let shrink = |square: &f64| (LONGEST * median / square).min(1.0).sqrt();
        let mut shrinkage = Vec::from_iter(squared_radii.iter().map(shrink));
        shrinkage.resize(stride, 0.0);
        squared_radii.resize(stride, 0.0);

        let (mut cell_of_row, mut spans) = (Vec::new(), Vec::new());
        for (cell, size) in sizes.iter().enumerate() {
            spans.push(cell_of_row.len()..cell_of_row.len() + size);
            cell_of_row.resize(cell_of_row.len() + size, cell);
        }
        let n_fitting = NEIGHBORHOODS.partition_point(|size| 2 * size <= n_rows);
        let neighborhoods = &NEIGHBORHOODS[..n_fitting.max(1)];
        Ok(Self {
            n_rows,
            squared_distances,
            stride,
            squared_radii,
            shrinkage,
            cell_of_row,
            spans,
            neighborhoods,
        })
    }

    #[inline(always)]
    fn distances_from(&self, row: usize) -> &[f32] {
        &self.squared_distances[row * self.stride..][..self.stride]
    }

    /// Finds the `kernels` and `spreads` of a cell. `buffer` is scratch space.
    #[inline(always)]
    fn sum_kernels<S: Simd>(
        &self,
        simd: S,
        cell: usize,
        buffer: &mut [Kernels],
        of_cell: &mut OfCell,
    ) {
        let rows = self.spans[cell].clone();
        let zero = f64x8::splat(simd, 0.0);
        let mut spreads = vec![zero; rows.len()];
        for first in (0..self.stride).step_by(8) {
            let radii = f64x8::from_slice(simd, &self.squared_radii[first..first + 8]);
            let shrinkage = f64x8::from_slice(simd, &self.shrinkage[first..first + 8]);
            let mut sums = [zero; N_BANDWIDTHS + 1];
            for (row, spread) in rows.clone().zip(&mut spreads) {
                let distances = &self.distances_from(row)[first..first + 8];
                let distances = f64x8::from_fn(simd, |lane| distances[lane].into());
                let products = (radii + self.squared_radii[row] - distances) * shrinkage * 0.5;
                *spread += products * products;
                // The matrices are symmetric, so later cells find the rest.
                if first < rows.end {
                    sums[N_BANDWIDTHS] += products * products * self.shrinkage[row].powi(2);
                    // Half the bandwidth gives the kernel's fourth power.
                    let mut kernel = exp(simd, distances * -0.5);
                    for sum in &mut sums[..N_BANDWIDTHS] {
                        kernel = kernel.simd_ge(LEAST_KERNEL).select(kernel, zero);
                        *sum += kernel;
                        kernel = (kernel * kernel) * (kernel * kernel);
                    }
                }
            }
            if first < rows.end {
                for (kernel, sum) in sums.into_iter().enumerate() {
                    for (entry, sum) in buffer[first..first + 8].iter_mut().zip(sum.to_array()) {
                        entry[kernel] = sum;
                    }
                }
            }
        }
        for (row, spread) in rows.zip(spreads) {
            let (square, shrinkage) = (self.squared_radii[row], self.shrinkage[row]);
            of_cell.spreads.push((spread.reduce_sum() - (square * shrinkage).powi(2)) / square);
        }
        for span in &self.spans[..=cell] {
            let mut sums = zero;
            for entry in &buffer[span.clone()] {
                sums += f64x8::load_array_ref(simd, entry);
            }
            of_cell.kernels.push(sums.to_array());
        }
    }

    /// The rows outside `unit` that may be in a row's neighborhoods. Each entry is a squared
    /// distance's bits, which sort as it does, and then a cell.
    #[inline(always)]
    fn candidates<'a>(
        &self,
        row: usize,
        unit: &Range<usize>,
        buffer: &'a mut [u64],
    ) -> &'a mut [u64] {
        let (distances, wanted) =
            (self.distances_from(row), self.neighborhoods[self.neighborhoods.len() - 1]);
        // The rows are in random order, so the first few tell about how far to look.
        let (n_probes, rank) = (self.n_rows / PROBED_SHARE, wanted / PROBED_SHARE * 3 / 2 + 2);
        let mut guess = u64::MAX;
        if 2 * rank < n_probes {
            let probes = &mut buffer[..n_probes];
            probes.iter_mut().zip(distances).for_each(|(to, it)| *to = it.to_bits().into());
            guess = *probes.select_nth_unstable(rank).1;
        }
        let mut len = 0;
        for reach in [guess, u64::MAX] {
            len = 0;
            for others in [0..unit.start, unit.end..self.n_rows] {
                for (distance, &cell) in
                    distances[others.clone()].iter().zip(&self.cell_of_row[others])
                {
                    let bits = u64::from(distance.to_bits());
                    buffer[len] = bits << 32 | cell as u64;
                    len += usize::from(bits <= reach);
                }
            }
            if len >= wanted {
                break;
            }
        }
        &mut buffer[..len]
    }

    /// Adds what a row's nearest rows show. Those of its own `unit` depend on it, and are left out.
    #[inline(always)]
    fn add_neighbors(
        &self,
        row: usize,
        unit: &Range<usize>,
        buffer: &mut [u64],
        of_cell: &mut OfCell,
    ) {
        let mut nearest = self.candidates(row, unit, buffer);
        let square = |entry: &u64| f64::from(f32::from_bits((entry >> 32) as u32));
        let is_center = row.is_multiple_of(self.n_rows.div_ceil(MOST_PATCH_CENTERS));
        for (index, size) in self.neighborhoods.iter().enumerate().rev() {
            let (closer, edge, _) = nearest.select_nth_unstable((*size).min(nearest.len()) - 1);
            // A row's weight falls to 0 at the edge, so it does not matter which of tied rows is in.
            let weight = |entry: &u64| square(edge) - square(entry);
            let total = closer.iter().map(weight).sum::<f64>();
            let lengths = closer.iter().chain([&*edge]).map(|entry| square(entry).sqrt());
            of_cell.crowding[index].push(lengths.sum::<f64>() / (closer.len() + 1) as f64);
            if total > 0.0 {
                let shares = closer.iter().map(|e| (*e as u32 as usize, weight(e) / total));
                shares.clone().for_each(|(cell, share)| of_cell.neighbors[index][cell] += share);
                if is_center && index > 0 {
                    let mut patch = vec![0.0; self.spans.len()];
                    // The center counts as much as the row nearest to it.
                    let center = shares.clone().map(|(_, share)| share).fold(0.0, f64::max);
                    let shares = shares.chain([(self.cell_of_row[row], center)]);
                    shares.for_each(|(cell, share)| patch[cell] += share as f32);
                    of_cell.patches.push(patch);
                }
            }
            let n_within = closer.len() + 1;
            nearest = &mut nearest[..n_within];
        }
    }
}

/// The whole matrix, in units of the median, with rows `stride` apart.
fn squared_distances(mut geometry: Geometry, stride: usize, workers: &Workers) -> Result<Vec<f32>> {
    let n_rows = geometry.pooled.n_rows();
    let bandwidth = geometry.bandwidth(Bandwidth::MEDIAN)?;
    // The energy kernel is minus the distance, in units of its bandwidth.
    let kernel = geometry.kernel(Profile { shape: Shape::Energy, bandwidth })?;
    let mut matrix = memory::filled(0.0, n_rows * stride, PURPOSE)?;
    workers.run(
        matrix.chunks_mut(SIZE * stride).enumerate().rev(),
        tile::n_tiles(n_rows) * kernel.tile_cost(),
        || Ok(Box::<Scratch>::default()),
        |scratch, (index, rows)| {
            kernel.visit_panel(Panel::whole(index, n_rows), scratch, &mut |place, tile| {
                for (lane, row) in rows.chunks_exact_mut(stride).enumerate() {
                    for (entry, values) in row[place.block * SIZE..].iter_mut().zip(&tile.0) {
                        *entry = values[lane].powi(2).min(FARTHEST) as f32;
                    }
                }
                workers.tick(kernel.tile_cost())
            })
        },
    )?;
    for first in (0..n_rows).step_by(SIZE) {
        let last = n_rows.min(first + SIZE);
        for a in 0..last {
            for b in first.max(a + 1)..last {
                matrix[a * stride + b] = matrix[b * stride + a];
            }
        }
    }
    Ok(matrix)
}
