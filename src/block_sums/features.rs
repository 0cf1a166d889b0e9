//! The statistics of many splits in one column, in time linear in the number of rows.
//!
//! Where the kernel is a product of features, a block sum is a product of feature sums. So each
//! split needs only the sum of its marked rows' features, which the tables give.

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::Estimator;
use super::tables::{BUILD_COST, LOOKUP_COST, Tables};
use crate::error::Result;
use crate::kernel::{FEATURES_COST, Features, Strip, Strips};
use crate::parallel::Workers;
use crate::simd::Compensated;
use crate::splits::Batch;

/// The cost of one strip and block for a batch of `n_splits`.
pub fn visit_cost(n_splits: usize) -> f64 {
    FEATURES_COST + BUILD_COST + LOOKUP_COST * n_splits as f64
}

/// Writes each split's statistic. `sizes` are those of the marked and the unmarked sample.
pub fn evaluate(
    strips: &Strips,
    batch: &Batch,
    sizes: (usize, usize),
    estimator: Estimator,
    statistics: &mut [f64],
    workers: &Workers,
) -> Result<()> {
    let sizes = [sizes.0 as f64, sizes.1 as f64];
    // Leaving out the diagonal adds (‖mean feature‖² − 1) / (size − 1) for each sample.
    let corrections = match estimator {
        Estimator::Unbiased => sizes.map(|size| 1.0 / (size - 1.0)),
        Estimator::Biased => [0.0; 2],
    };
    let mut sums = Sums {
        strips,
        batch: batch.reordered(&strips.line.order, workers)?,
        sizes,
        corrections,
        tables: Tables::new(),
        marked: vec![StripSum::default(); statistics.len()],
        products: vec![Compensated::default(); statistics.len()],
    };
    for strip in &strips.strips {
        dispatch!(workers.level(), simd => sums.add_strip(simd, strip, workers))?;
    }
    for (statistic, products) in statistics.iter_mut().zip(sums.products) {
        *statistic = Strips::WEIGHT * products.sum - (corrections[0] + corrections[1]);
    }
    Ok(())
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct StripSum([[f64; 8]; 2]);

struct Sums<'a> {
    strips: &'a Strips<'a>,
    /// The splits over the sorted rows.
    batch: Batch,
    sizes: [f64; 2],
    corrections: [f64; 2],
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

        let shares = self.sizes.map(f64::recip);
        for (marked, products) in self.marked.iter_mut().zip(&mut self.products) {
            let mut terms = zero;
            for (marked, all_rows) in marked.0.iter_mut().zip(all_rows) {
                let marked = f64x8::load_array(simd, std::mem::take(marked));
                let (a, b) = (marked * shares[0], (all_rows.sum - marked) * shares[1]);
                terms +=
                    (a - b) * (a - b) + a * a * self.corrections[0] + b * b * self.corrections[1];
            }
            products.add(terms.reduce_sum());
        }
        Ok(())
    }
}
