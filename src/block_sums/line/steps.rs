//! The block sums of [`Steps`], from one walk along the sorted rows for eight splits at a time.

use fearless_simd::{dispatch, f64x8, prelude::*, u64x8};

use super::{BySample, PURPOSE};
use crate::blocks::Blocks;
use crate::error::Result;
use crate::kernel::Steps;
use crate::memory;
use crate::parallel::Workers;
use crate::simd::Compensated;
use crate::splits::Batch;
use crate::tile::SIZE;

/// The cost of one row for one split.
pub const ROW_COST: f64 = 0.4;

/// Each row's weighted sums over x and over y.
pub fn rows(steps: &Steps, weights: &BySample) -> Result<Vec<[f64; 2]>> {
    let mut rows = memory::filled([0.0; 2], weights.len(), PURPOSE)?;
    for is_forward in [true, false] {
        let (mut sums, mut counts) =
            ([Compensated::<f64>::default(); 2], [Compensated::default(); 2]);
        for index in 0..weights.len() {
            let row = if is_forward { index } else { weights.len() - 1 - index };
            // The first step has length 0, so it also serves to start the way back.
            let step = steps.steps[if is_forward || index == 0 { index } else { row + 1 }];
            for (sample, (sum, count)) in sums.iter_mut().zip(&mut counts).enumerate() {
                sum.add(sum.sum * step.per_sum + step.per_count * count.sum);
                rows[row][sample] += sum.sum;
                sum.add(steps.diagonal * weights[row][sample]);
                count.add(weights[row][sample]);
            }
        }
    }
    Ok(rows)
}

/// Where the walk of eight splits stands. The marked sample comes first.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Walk {
    /// The current point's sums over the rows so far, and their numbers.
    sums: [[f64; 8]; 2],
    counts: [[f64; 8]; 2],
    /// The sums over the pairs so far within each sample and between them, and their rounding.
    pairs: [[[f64; 8]; 2]; 3],
}

/// Each split's block sums, with the marked sample first.
pub fn of_splits(steps: &Steps, batch: &Batch, workers: &Workers) -> Result<Vec<Blocks>> {
    let mut walks = vec![Walk::default(); batch.padded_len() / 8];
    for block in 0..steps.steps.len().div_ceil(SIZE) {
        dispatch!(workers.level(), simd => {
            for (walk, marks) in walks.iter_mut().zip(batch.block(block).as_chunks().0) {
                walk.pass_block(simd, steps, block, marks);
            }
        });
        workers.tick(ROW_COST * (SIZE * batch.padded_len()) as f64)?;
    }
    let of_split = |split: usize| {
        let [marked, unmarked, between] = walks[split / 8].pairs.map(|[sum, _]| sum[split % 8]);
        Blocks { within: [2.0 * marked, 2.0 * unmarked], between }
    };
    Ok((0..batch.padded_len()).map(of_split).collect())
}

impl Walk {
    #[inline(always)]
    fn pass_block<S: Simd>(&mut self, simd: S, steps: &Steps, block: usize, marks: &[u32; 8]) {
        let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
        let mut marks = u64x8::from_fn(simd, |lane| u64::from(marks[lane]));
        let (mut sums, mut counts, mut pairs) = ([zero; 2], [zero; 2], [zero; 3]);
        for side in 0..2 {
            sums[side] = f64x8::load_array_ref(simd, &self.sums[side]);
            counts[side] = f64x8::load_array_ref(simd, &self.counts[side]);
        }
        for step in steps.steps[block * SIZE..].iter().take(SIZE) {
            let is_unmarked = (marks & 1).simd_eq(0);
            let weights = [is_unmarked.select(zero, one), is_unmarked.select(one, zero)];
            marks >>= 1;
            for side in 0..2 {
                let change = sums[side].mul_add(step.per_sum, counts[side] * step.per_count);
                sums[side] += change;
            }
            pairs[2] += is_unmarked.select(sums[0], sums[1]);
            for side in 0..2 {
                pairs[side] = sums[side].mul_add(weights[side], pairs[side]);
                sums[side] = weights[side].mul_add(steps.diagonal, sums[side]);
                counts[side] += weights[side];
            }
        }
        for side in 0..2 {
            sums[side].store_array(&mut self.sums[side]);
            counts[side].store_array(&mut self.counts[side]);
        }
        for ([sum, excess], pairs) in self.pairs.iter_mut().zip(pairs) {
            let mut total = Compensated {
                sum: f64x8::load_array_ref(simd, sum),
                excess: f64x8::load_array_ref(simd, excess),
            };
            total.add(pairs);
            total.sum.store_array(sum);
            total.excess.store_array(excess);
        }
    }
}
