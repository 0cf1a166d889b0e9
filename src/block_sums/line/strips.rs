//! The block sums of [`Strips`].
//!
//! Where the kernel is a product of features, a block sum is a product of feature sums. So each
//! split needs only the sum of its marked rows' features, which the tables give.

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::{BySample, Observed, PURPOSE};
use crate::block_sums::tables::{BUILD_COST, LOOKUP_COST, Tables};
use crate::blocks::{Blocks, Counts};
use crate::error::Result;
use crate::kernel::{FEATURES_COST, Features, Strip, Strips};
use crate::memory;
use crate::parallel::Workers;
use crate::simd::Compensated;
use crate::splits::Batch;
use crate::tile::SIZE;

/// The cost of one strip and block for a batch of `n_splits`.
pub fn visit_cost(n_splits: usize) -> f64 {
    FEATURES_COST + BUILD_COST + LOOKUP_COST * n_splits as f64
}

pub fn observed(
    strips: &Strips,
    weights: &BySample,
    by_row: bool,
    workers: &Workers,
) -> Result<Observed> {
    // The features give each row a kernel value of 1 with itself, which is taken off beforehand.
    let n_rows = if by_row { weights.len() } else { 0 };
    let rows = weights[..n_rows].iter().map(|weights| weights.map(|weight| -weight));
    let mut rows = memory::collect(rows, n_rows, PURPOSE)?;
    let mut products = Compensated::default();
    for strip in &strips.strips {
        let totals =
            dispatch!(workers.level(), simd => totals(simd, strips, strip, weights, workers))?;
        let product =
            |a: usize, b: usize| totals[a].iter().zip(totals[b]).map(|(a, b)| a * b).sum();
        products.add(Blocks { within: [product(0, 0), product(1, 1)], between: product(0, 1) });
        for block in strip.blocks.clone().filter(|_| by_row) {
            dispatch!(workers.level(), simd => strips.add_products(simd, (strip, block), &totals, &mut rows));
            workers.tick(FEATURES_COST)?;
        }
    }
    let squares = weights.iter().map(|weights| Blocks::diagonal(weights.map(|w| w * w))).sum();
    Ok(Observed { sums: products.sum * Strips::WEIGHT - squares, rows })
}

/// Each sample's weighted sums of one strip's features.
#[inline(always)]
fn totals<S: Simd>(
    simd: S,
    strips: &Strips,
    strip: &Strip,
    weights: &BySample,
    workers: &Workers,
) -> Result<[[f64; 16]; 2]> {
    let zero = f64x8::splat(simd, 0.0);
    let mut features = Features::default();
    let mut sums = [[Compensated { sum: zero, excess: zero }; 2]; 2];
    for block in strip.blocks.clone() {
        strips.features(simd, strip, block, &mut features);
        for (sample, sums) in sums.iter_mut().enumerate() {
            for (half, sum) in sums.iter_mut().enumerate() {
                let mut part = zero;
                for (features, weights) in features.iter().zip(&weights[block * SIZE..]) {
                    part =
                        f64x8::load_array_ref(simd, &features[half]).mul_add(weights[sample], part);
                }
                sum.add(part);
            }
        }
        workers.tick(FEATURES_COST)?;
    }
    Ok(sums.map(|halves| std::array::from_fn(|point| halves[point / 8].sum[point % 8])))
}

/// Writes each split's statistic.
pub fn evaluate(
    strips: &Strips,
    batch: &Batch,
    counts: &[Counts],
    statistics: &mut [f64],
    workers: &Workers,
) -> Result<()> {
    let mut sums = Sums {
        strips,
        batch,
        factors: counts.iter().map(Factors::new).collect(),
        tables: Tables::new(),
        marked: vec![StripSum::default(); statistics.len()],
        products: vec![Compensated::default(); statistics.len()],
    };
    for strip in &strips.strips {
        dispatch!(workers.level(), simd => sums.add_strip(simd, strip, workers))?;
    }
    for ((statistic, products), counts) in statistics.iter_mut().zip(sums.products).zip(counts) {
        let diagonal = Blocks::diagonal(counts.sizes).per(counts.pairs).mmd2();
        *statistic = Strips::WEIGHT * products.sum - diagonal;
    }
    Ok(())
}

/// What turns one split's sums of features into its statistic.
struct Factors {
    per_row: [f64; 2],
    /// By what share each mean grows because it runs over fewer than all pairs.
    corrections: Blocks,
}

impl Factors {
    fn new(&Counts { sizes, pairs }: &Counts) -> Self {
        let corrections = (Blocks::all_pairs(sizes) - pairs).per(pairs);
        Self { per_row: sizes.map(f64::recip), corrections }
    }
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct StripSum([[f64; 8]; 2]);

struct Sums<'a> {
    strips: &'a Strips<'a>,
    /// The splits over the sorted rows.
    batch: &'a Batch,
    factors: Vec<Factors>,
    tables: Box<Tables<[f64; 8]>>,
    /// Per split, the current strip's features summed over the marked rows.
    marked: Vec<StripSum>,
    /// Per split, the finished strips' share of the statistic.
    products: Vec<Compensated<f64>>,
}

impl Sums<'_> {
    #[inline(always)]
    fn add_strip<S: Simd>(&mut self, simd: S, strip: &Strip, workers: &Workers) -> Result<()> {
        let zero = f64x8::splat(simd, 0.0);
        let mut features = Features::default();
        let mut all_rows = [Compensated { sum: zero, excess: zero }; 2];
        for block in strip.blocks.clone() {
            self.strips.features(simd, strip, block, &mut features);
            self.tables.build::<S, f64x8<S>>(simd, &features);
            let whole_block: [f64x8<S>; 2] = self.tables.sum(simd, u32::MAX);
            all_rows[0].add(whole_block[0]);
            all_rows[1].add(whole_block[1]);
            let tables = &*self.tables;
            for (marked, &marks) in self.marked.iter_mut().zip(self.batch.block(block)) {
                let part: [f64x8<S>; 2] = tables.sum(simd, marks);
                for (marked, part) in marked.0.iter_mut().zip(part) {
                    (f64x8::load_array_ref(simd, marked) + part).store_array(marked);
                }
            }
            workers.tick(visit_cost(self.marked.len()))?;
        }

        let splits = self.marked.iter_mut().zip(&mut self.products).zip(&self.factors);
        for ((marked, products), &Factors { per_row, corrections }) in splits {
            let Blocks { within, between } = corrections;
            let mut terms = zero;
            for (marked, all_rows) in marked.0.iter_mut().zip(all_rows) {
                let marked = f64x8::load_array(simd, std::mem::take(marked));
                let (a, b) = (marked * per_row[0], (all_rows.sum - marked) * per_row[1]);
                terms += (a - b) * (a - b) + a * (a * within[0] - b * (2.0 * between));
                terms += b * b * within[1];
            }
            products.add(terms.reduce_sum());
        }
        Ok(())
    }
}
