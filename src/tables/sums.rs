//! Sums over each cell's rows: of products of two columns' features, and of a kernel on whole rows.

use std::array::from_fn;
use std::f32::consts::{LN_2, LOG2_E};
use std::ops::Range;

use fearless_simd::{dispatch, f32x16, prelude::*, u32x16};

use super::PURPOSE;
use crate::error::Result;
use crate::groups::Buckets;
use crate::memory;
use crate::parallel::Workers;
use crate::simd::ROUNDER_32;

/// Kernel values are summed as whole multiples of the inverse of this.
pub const KERNEL_UNIT: f64 = (1 << 22) as f64;

/// The rows that are summed in 32 bits. That holds their kernel values, and their products of two
/// features of up to ±2047.
const RUN: usize = 256;
/// The landmarks whose distances from one row are in registers together.
const STRIP: usize = 64;

/// A column, and a value for each of its levels.
pub type Feature<'a, T> = (usize, &'a [T]);

/// A block of rows, as each column's levels.
pub struct CodedRows<'a> {
    pub columns: Vec<&'a [u16]>,
}

/// The points through which a Gaussian kernel on whole rows is seen.
///
/// A squared distance adds up the `features`' squared differences, each cut off at its entry of
/// `caps`. That makes all pairs of different categories equally far apart.
pub struct Landmarks<'a> {
    features: Vec<Feature<'a, f32>>,
    caps: &'a [f32],
    len: usize,
    /// For each strip of landmarks, their values of each feature.
    strips: Vec<[[f32; 16]; STRIP / 16]>,
}

impl<'a> Landmarks<'a> {
    pub fn new(features: Vec<Feature<'a, f32>>, caps: &'a [f32], rows: &CodedRows) -> Result<Self> {
        let len = rows.len();
        let mut strips = memory::with_capacity(len.div_ceil(STRIP) * features.len(), PURPOSE)?;
        for first in (0..len).step_by(STRIP) {
            strips.extend(features.iter().map(|&(column, values)| {
                let level = |at: usize| rows.columns[column][(first + at).min(len - 1)];
                from_fn(|part| from_fn(|at| values[usize::from(level(16 * part + at))]))
            }));
        }
        Ok(Self { features, caps, len, strips })
    }

    /// Calls `visit` with each row's place in the `run`, a strip's number, and their distances.
    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        rows: &CodedRows,
        run: Range<usize>,
        workers: &Workers,
        mut visit: impl FnMut(usize, usize, [f32x16<S>; STRIP / 16]),
    ) -> Result<()> {
        let width = self.features.len();
        let mut points = vec![0.0; run.len() * width];
        for (place, &(column, values)) in self.features.iter().enumerate() {
            let levels = &rows.columns[column][run.clone()];
            for (point, &level) in points.chunks_exact_mut(width).zip(levels) {
                point[place] = values[usize::from(level)];
            }
        }
        for (number, strip) in self.strips.chunks_exact(width).enumerate() {
            for (place, point) in points.chunks_exact(width).enumerate() {
                let mut sums = [f32x16::splat(simd, 0.0); 4];
                for ((&value, others), &cap) in point.iter().zip(strip).zip(self.caps) {
                    let (value, cap) = (f32x16::splat(simd, value), f32x16::splat(simd, cap));
                    let [a, b, c, d] = others;
                    let a = value - f32x16::load_array_ref(simd, a);
                    let b = value - f32x16::load_array_ref(simd, b);
                    let c = value - f32x16::load_array_ref(simd, c);
                    let d = value - f32x16::load_array_ref(simd, d);
                    sums = [
                        sums[0] + (a * a).min(cap),
                        sums[1] + (b * b).min(cap),
                        sums[2] + (c * c).min(cap),
                        sums[3] + (d * d).min(cap),
                    ];
                }
                visit(place, number, sums);
            }
            workers.tick((run.len() * (40 + 3 * width)) as f64)?;
        }
        Ok(())
    }
}

impl CodedRows<'_> {
    pub(super) fn len(&self) -> usize {
        self.columns.first().map_or(0, |levels| levels.len())
    }

    /// Sorts the rows by cell, and calls `visit` with a cell, those rows and a [`RUN`] of its own.
    /// The rows of cell number `n_cells` are left out.
    fn for_each_run(
        &self,
        (cells, n_cells): (&[u32], usize),
        mut visit: impl FnMut(usize, &CodedRows, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let buckets = Buckets::new(cells, n_cells + 1)?;
        // One column at a time stays in the cache while its rows are sorted.
        let sort = |levels: &&[u16]| {
            memory::collect(buckets.items.iter().map(|&row| levels[row]), cells.len(), PURPOSE)
        };
        let columns = self.columns.iter().map(sort).collect::<Result<Vec<_>>>()?;
        let sorted = CodedRows { columns: columns.iter().map(Vec::as_slice).collect() };
        (0..n_cells).try_for_each(|cell| {
            runs(buckets.span(cell)).try_for_each(|run| visit(cell, &sorted, run))
        })
    }

    /// For each cell, the sums of the `products` of two `features`.
    pub fn product_sums(
        &self,
        (cells, n_cells): (&[u32], usize),
        features: &[Feature<i16>],
        products: &[[u32; 2]],
        workers: &Workers,
    ) -> Result<Vec<i64>> {
        let mut sums = memory::filled(0, n_cells * products.len(), PURPOSE)?;
        let mut vectors = memory::filled([0; RUN], features.len(), PURPOSE)?;
        self.for_each_run((cells, n_cells), |cell, rows, run| {
            let len = run.len().next_multiple_of(32);
            for (vector, &(column, values)) in vectors.iter_mut().zip(features) {
                for (value, &level) in vector.iter_mut().zip(&rows.columns[column][run.clone()]) {
                    *value = values[usize::from(level)];
                }
                vector[run.len()..len].fill(0);
            }
            let sums = &mut sums[cell * products.len()..];
            dispatch!(workers.level(), _ => add_products(&vectors, len, products, sums));
            workers.tick((len * features.len() + 10 * products.len()) as f64)
        })?;
        Ok(sums)
    }

    /// For each cell, the sum of the kernel exp(−`rate` × squared distance) with each landmark.
    pub fn kernel_sums(
        &self,
        (cells, n_cells): (&[u32], usize),
        landmarks: &Landmarks,
        rate: f32,
        workers: &Workers,
    ) -> Result<Vec<i64>> {
        let n_strips = landmarks.len.div_ceil(STRIP);
        let mut sums = memory::filled(0, n_cells * landmarks.len, PURPOSE)?;
        let mut strips = vec![[0u32; STRIP]; n_strips];
        self.for_each_run((cells, n_cells), |cell, rows, run| {
            strips.fill([0; STRIP]);
            dispatch!(workers.level(), simd => landmarks.sweep(
                simd,
                rows,
                run,
                workers,
                #[inline(always)]
                |_, strip, distances| {
                    for (sums, own) in strips[strip].as_chunks_mut().0.iter_mut().zip(distances) {
                        let scaled = kernel(simd, own, rate) * KERNEL_UNIT as f32;
                        let rounded: u32x16<_> = (scaled + ROUNDER_32).to_bits();
                        let whole = rounded - ROUNDER_32.to_bits();
                        (u32x16::load_array_ref(simd, sums) + whole).store_array(sums);
                    }
                },
            ))?;
            let own = sums[cell * landmarks.len..][..landmarks.len].iter_mut();
            own.zip(strips.as_flattened()).for_each(|(sum, &part)| *sum += i64::from(part));
            Ok(())
        })?;
        Ok(sums)
    }

    /// For each row, the sum of its kernel with each landmark times that landmark's weight.
    pub fn witness(
        &self,
        landmarks: &Landmarks,
        rate: f32,
        weights: &[f32],
        workers: &Workers,
    ) -> Result<Vec<f32>> {
        let mut padded = weights.to_vec();
        padded.resize(landmarks.len.next_multiple_of(STRIP), 0.0);
        let (weights, _) = padded.as_chunks::<STRIP>();
        let mut witness = memory::filled(0.0, self.len(), PURPOSE)?;
        for (number, totals) in witness.chunks_mut(RUN).enumerate() {
            let run = number * RUN..number * RUN + totals.len();
            dispatch!(workers.level(), simd => landmarks.sweep(
                simd,
                self,
                run,
                workers,
                #[inline(always)]
                |place, strip, distances| {
                    let mut sum = f32x16::splat(simd, 0.0);
                    for (weights, own) in weights[strip].as_chunks().0.iter().zip(distances) {
                        sum += kernel(simd, own, rate) * f32x16::load_array_ref(simd, weights);
                    }
                    totals[place] += sum.to_array().iter().sum::<f32>();
                },
            ))?;
        }
        Ok(witness)
    }

    /// The squared distance from each row to each landmark.
    pub fn distances(&self, landmarks: &Landmarks, workers: &Workers) -> Result<Vec<f32>> {
        let mut matrix = memory::filled(0.0, self.len() * landmarks.len, PURPOSE)?;
        for (number, rows) in matrix.chunks_mut(RUN * landmarks.len).enumerate() {
            let run = number * RUN..number * RUN + rows.len() / landmarks.len;
            dispatch!(workers.level(), simd => landmarks.sweep(
                simd,
                self,
                run,
                workers,
                #[inline(always)]
                |place, strip, distances| {
                    let row = &mut rows[place * landmarks.len..][strip * STRIP..landmarks.len];
                    for (entries, own) in row.chunks_mut(16).zip(distances) {
                        entries.copy_from_slice(&own.to_array()[..entries.len()]);
                    }
                },
            ))?;
        }
        Ok(matrix)
    }
}

fn runs(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(RUN).map(move |first| first..rows.end.min(first + RUN))
}

#[inline(always)]
fn add_products(vectors: &[[i16; RUN]], len: usize, products: &[[u32; 2]], sums: &mut [i64]) {
    for (sum, &[first, second]) in sums.iter_mut().zip(products) {
        let (first, second) = (&vectors[first as usize][..len], &vectors[second as usize][..len]);
        let mut total = 0;
        for (&a, &b) in first.iter().zip(second) {
            total += i32::from(a) * i32::from(b);
        }
        *sum += i64::from(total);
    }
}

/// exp(−`rate` × `distances`) to within 3e-7, which is three times as fast as in double precision.
/// It fuses no operations, and so gives the same bits on every processor.
#[inline(always)]
fn kernel<S: Simd>(simd: S, distances: f32x16<S>, rate: f32) -> f32x16<S> {
    // With a whole n and |r| ≤ ln(2) / 2, the result is 2^n e^r.
    let power = (distances * (-rate * LOG2_E)).max(f32x16::splat(simd, -60.0));
    let rounded = power + ROUNDER_32;
    let r = (power - (rounded - ROUNDER_32)) * LN_2;
    let mut series = f32x16::splat(simd, 1.0 / 720.0);
    for term in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series * r + term;
    }
    let bits: u32x16<S> = series.to_bits() + (rounded.to_bits() << 23);
    f32x16::from_bits(bits)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parallel::Threads;
    use crate::random::Random;
    use crate::simd::InstructionSet;

    #[test]
    fn the_sums_are_those_of_the_formulas_on_every_instruction_set() {
        let mut random = Random::new(0, 0);
        let mut draw = |len, bound| Vec::from_iter((0..len).map(|_| random.below(bound) as u16));
        let (a, b) = (draw(1500, 40), draw(1500, 3));
        let cells = Vec::from_iter(draw(1500, 4).into_iter().map(u32::from));
        let rows = CodedRows { columns: vec![&a, &b] };
        let ranks = Vec::from_iter((0..40).map(|level| level as f32 / 8.0));
        let whole = Vec::from_iter((0..40).map(|level| 2047 - 104 * level));
        let first = CodedRows { columns: vec![&a[..70], &b[..70]] };
        let features = vec![(0, &ranks[..]), (1, &[0.0, 2.0, 4.0][..])];
        let landmarks = Landmarks::new(features, &[f32::INFINITY, 2.0], &first).unwrap();
        let kernel = |i: usize, j: usize| {
            let gap = (f64::from(a[i]) - f64::from(a[j])) / 8.0;
            (-0.75 * (gap * gap + 2.0 * f64::from(b[i] != b[j]))).exp()
        };
        let rows_of = |cell: usize| Vec::from_iter((0..1500).filter(|&i| cells[i] == cell as u32));

        for set in InstructionSet::available() {
            let workers = Workers::new(Threads::Exactly(1)).using(set);
            let features = [(0, &whole[..]), (1, &[0, 1, 0][..])];
            let sums = rows.product_sums((&cells, 3), &features, &[[0, 0], [0, 1]], &workers);
            let value = |i: usize| i64::from(whole[usize::from(a[i])]);
            let expected = (0..3).map(rows_of).flat_map(|own| {
                let squares = own.iter().map(|&i| value(i).pow(2)).sum();
                [squares, own.iter().filter(|&&i| b[i] == 1).map(|&i| value(i)).sum()]
            });
            assert_eq!(sums, Ok(expected.collect()), "{}", set.name);

            let sums = rows.kernel_sums((&cells, 3), &landmarks, 0.75, &workers).unwrap();
            for (place, sum) in sums.into_iter().enumerate() {
                let expected: f64 =
                    rows_of(place / 70).iter().map(|&i| kernel(i, place % 70)).sum();
                assert!((sum as f64 / KERNEL_UNIT - expected).abs() < 1e-4, "{}", set.name);
            }
            let witness = rows.witness(&landmarks, 0.75, &[0.5; 70], &workers).unwrap();
            for (i, found) in witness.into_iter().enumerate() {
                let expected: f64 = (0..70).map(|j| kernel(i, j) / 2.0).sum();
                assert!((f64::from(found) - expected).abs() < 1e-4, "{}", set.name);
            }
        }
    }
}
