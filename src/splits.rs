//! The ways of dividing the pooled rows into two samples, as bit sets.
//!
//! A split marks the rows of the smaller sample, since the sums over the larger one can be
//! derived without cancellation but not the other way round. Splits are numbered. Number 0 is the
//! observed one, and any can be made from its number alone, whatever the thread or batch.

use std::ops::Range;

use fearless_simd::dispatch;

use crate::error::Result;
use crate::memory;
use crate::parallel::Workers;
use crate::random::Random;

/// Rows per word of a split.
pub const WORD_BITS: usize = u32::BITS as usize;
/// Batches are padded to a multiple of this many splits: one cache line of words.
pub const GROUP: usize = 16;

/// The splits that one test evaluates.
pub struct Splits {
    n_rows: usize,
    /// The rows that the observed split marks.
    observed: Range<usize>,
    len: usize,
    source: Source,
}

enum Source {
    /// `density` / 2^`digits` is about the share of rows to mark.
    Sampled { seed: u64, density: u64, digits: u32 },
    /// `binomials[k][n]` is C(n, k + 1), capped.
    Enumerated { binomials: Vec<Vec<u64>> },
}

impl Splits {
    /// All splits if there are at most `n_permutations + 1`, or else that many, drawn uniformly.
    pub fn new(n_x: usize, n_y: usize, n_permutations: usize, seed: u64) -> Result<Self> {
        let n_rows = n_x + n_y;
        let observed = if n_x <= n_y { 0..n_x } else { n_x..n_rows };
        let wanted = n_permutations.saturating_add(1);
        let (len, source) = match binomial_up_to(n_rows, observed.len(), wanted) {
            Some(all) => (all, Source::enumerated(n_rows, observed.len())?),
            None => (wanted, Source::sampled(n_rows, observed.len(), seed)),
        };
        Ok(Self { n_rows, observed, len, source })
    }

    /// The number of splits, the observed one included.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_exhaustive(&self) -> bool {
        matches!(self.source, Source::Enumerated { .. })
    }

    /// The sample that the observed split marks: 0 for x and 1 for y.
    pub(crate) fn marked_sample(&self) -> usize {
        usize::from(self.observed.start > 0)
    }

    /// The sizes of the marked and of the unmarked sample.
    pub(crate) fn sizes(&self) -> (usize, usize) {
        (self.observed.len(), self.n_rows - self.observed.len())
    }

    /// The splits with these numbers.
    pub fn batch(
        &self,
        numbers: impl ExactSizeIterator<Item = usize>,
        workers: &Workers,
    ) -> Result<Batch> {
        let mut batch = Batch::empty(self.n_rows, numbers.len())?;
        dispatch!(workers.level(), _ => self.fill(&mut batch, numbers, workers))?;
        Ok(batch)
    }

    #[inline(always)]
    fn fill(
        &self,
        batch: &mut Batch,
        mut numbers: impl Iterator<Item = usize>,
        workers: &Workers,
    ) -> Result<()> {
        let n_words = self.n_rows.div_ceil(64);
        let mut group = memory::filled(0u64, GROUP * n_words, "the splits")?;
        for first in (0..batch.stride).step_by(GROUP) {
            for (marks, number) in group.chunks_exact_mut(n_words).zip(numbers.by_ref()) {
                self.mark(number, marks);
            }
            for (block, words) in batch.words.chunks_exact_mut(batch.stride).enumerate() {
                for (split, word) in words[first..first + GROUP].iter_mut().enumerate() {
                    *word = (group[split * n_words + block / 2] >> (block % 2 * 32)) as u32;
                }
            }
            workers.tick((GROUP * n_words) as f64)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn mark(&self, number: usize, marks: &mut [u64]) {
        match self.source {
            _ if number == 0 => mark_rows(self.observed.clone(), marks),
            Source::Sampled { seed, density, digits } => {
                let mut random = Random::new(seed, number as u64);
                for word in marks.iter_mut() {
                    *word = biased_bits(&mut random, density, digits);
                }
                marks[marks.len() - 1] &= u64::MAX >> (marks.len() * 64 - self.n_rows);
                self.correct_count(&mut random, marks);
            }
            Source::Enumerated { ref binomials } => {
                // The combinatorial number system, turned so that 0 is the observed split.
                let mut rest = number as u64;
                let rows = binomials.iter().rev().map(|binomials| {
                    let position = binomials.partition_point(|&count| count <= rest) - 1;
                    rest -= binomials[position];
                    (position + self.observed.start) % self.n_rows
                });
                mark_rows(rows, marks);
            }
        }
    }

    /// Flips uniformly chosen rows until the right number is marked. No step tells one row from
    /// another, so all subsets of that size are equally likely.
    #[inline(always)]
    fn correct_count(&self, random: &mut Random, marks: &mut [u64]) {
        let count: usize = marks.iter().map(|word| word.count_ones() as usize).sum();
        let too_few = if count < self.observed.len() { u64::MAX } else { 0 };
        let mut flips = count.abs_diff(self.observed.len());
        while flips > 0 {
            let row = random.below(self.n_rows);
            let word = &mut marks[row / 64];
            let flip = (*word ^ too_few) & (1 << (row % 64));
            *word ^= flip;
            flips -= usize::from(flip != 0);
        }
    }
}

impl Source {
    fn sampled(n_rows: usize, n_marked: usize, seed: u64) -> Self {
        // Finer densities would be lost in the count's own spread.
        let digits = n_rows.ilog2() / 2 + 1;
        let density = ((n_marked as u64) << digits) / n_rows as u64;
        let unneeded = density.trailing_zeros().min(digits);
        Self::Sampled { seed, density: density >> unneeded, digits: digits - unneeded }
    }

    fn enumerated(n_rows: usize, n_marked: usize) -> Result<Self> {
        let mut binomials = vec![memory::collect(0..n_rows as u64, n_rows, "the splits")?];
        for k in 1..n_marked {
            let sums = binomials[k - 1]
                .iter()
                .scan(0u64, |sum, &term| Some(std::mem::replace(sum, sum.saturating_add(term))));
            binomials.push(memory::collect(sums, n_rows, "the splits")?);
        }
        Ok(Self::Enumerated { binomials })
    }
}

/// C(n, k) for k ≤ n / 2, unless it exceeds `limit`.
fn binomial_up_to(n: usize, k: usize, limit: usize) -> Option<usize> {
    (0..k).try_fold(1, |count, i| {
        let next = count as u128 * (n - i) as u128 / (i + 1) as u128;
        (next <= limit as u128).then_some(next as usize)
    })
}

/// 64 independent bits, each set with probability `density` / 2^`digits`.
#[inline(always)]
fn biased_bits(random: &mut Random, density: u64, digits: u32) -> u64 {
    let mut word = 0;
    for digit in 0..digits {
        let bits = random.bits();
        word = if (density >> digit) & 1 == 1 { word | bits } else { word & bits };
    }
    word
}

fn mark_rows(rows: impl Iterator<Item = usize>, marks: &mut [u64]) {
    marks.fill(0);
    rows.for_each(|row| marks[row / 64] |= 1 << (row % 64));
}

/// Some splits, stored so that one block of 32 rows can be read for all of them at once.
pub struct Batch {
    words: Vec<u32>,
    stride: usize,
}

impl Batch {
    fn empty(n_rows: usize, n_splits: usize) -> Result<Self> {
        let stride = n_splits.next_multiple_of(GROUP);
        let words = memory::filled(0, n_rows.div_ceil(WORD_BITS) * stride, "the splits")?;
        Ok(Self { words, stride })
    }

    /// The number of splits with the padding, whose results mean nothing.
    pub fn padded_len(&self) -> usize {
        self.stride
    }

    /// Each split's marks for one block of rows.
    #[inline(always)]
    pub fn block(&self, block: usize) -> &[u32] {
        &self.words[block * self.stride..][..self.stride]
    }

    /// The same splits for rows that were rearranged, so that row i is the former `order[i]`.
    pub fn reordered(&self, order: &[usize], workers: &Workers) -> Result<Self> {
        let mut reordered = Self::empty(order.len(), self.stride)?;
        let blocks = reordered.words.chunks_exact_mut(self.stride);
        for (words, rows) in blocks.zip(order.chunks(WORD_BITS)) {
            dispatch!(workers.level(), _ => self.gather(rows, words));
            workers.tick(self.stride as f64)?;
        }
        Ok(reordered)
    }

    #[inline(always)]
    fn gather(&self, rows: &[usize], words: &mut [u32]) {
        for (bit, &row) in rows.iter().enumerate() {
            let (from, to) = (1u32 << (row % WORD_BITS), 1u32 << bit);
            for (word, &source) in words.iter_mut().zip(self.block(row / WORD_BITS)) {
                *word |= if source & from != 0 { to } else { 0 };
            }
        }
    }

    /// For each split, the sum of `values` over its marked rows.
    pub(crate) fn marked_sums(&self, values: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.stride];
        let mut tables = [[0.0; 256]; 4];
        for (block, values) in values.chunks(WORD_BITS).enumerate() {
            for (table, values) in tables.iter_mut().zip(values.chunks(8)) {
                for (bit, value) in values.iter().enumerate() {
                    let (without, with) = table.split_at_mut(1 << bit);
                    with.iter_mut().zip(without).for_each(|(with, sum)| *with = *sum + value);
                }
            }
            for (sum, word) in sums.iter_mut().zip(self.block(block)) {
                let part = |byte: usize| tables[byte][(word >> (8 * byte)) as usize % 256];
                *sum += (part(0) + part(1)) + (part(2) + part(3));
            }
        }
        sums
    }
}
