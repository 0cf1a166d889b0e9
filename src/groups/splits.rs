//! Splits of groups. They are drawn with one bit for each group, from which follow the marks of
//! the members, and any sum over the marked ones.

use super::{Groups, PURPOSE};
use crate::blocks::{Blocks, Counts};
use crate::error::Result;
use crate::memory;
use crate::parallel::Workers;
use crate::simd::accurate_sum;
use crate::splits::{Batch, Splits, WORD_BITS};

pub struct GroupSplits<'a> {
    pub groups: &'a Groups,
    /// The sample whose members the observed split marks: the one with fewer rows.
    marked: usize,
    /// For each group, its bit's position in a split, and its value in the observed one.
    bits: Vec<(usize, bool)>,
    n_bits: usize,
    sizes: Tally,
    left_out: Tally,
    /// The pairs that the observed statistic keeps.
    pub pairs: Blocks,
}

impl<'a> GroupSplits<'a> {
    /// `left_out` counts the pairs of a group's rows that the statistic leaves out.
    pub fn new(
        groups: &'a Groups,
        splits: &Splits,
        left_out: impl Fn(usize) -> Blocks,
    ) -> Result<Self> {
        let sizes = [0, 1].map(|sample| groups.sizes.iter().map(|sizes| sizes[sample]).sum());
        let bits = (0..groups.len()).map(|group| splits.bit_of(group));
        let mut this = Self {
            groups,
            marked: usize::from(sizes[0] > sizes[1]),
            bits: memory::collect(bits, groups.len(), PURPOSE)?,
            n_bits: splits.n_bits(),
            sizes: Tally::default(),
            left_out: Tally::default(),
            pairs: Blocks::all_pairs(sizes) - (0..groups.len()).map(&left_out).sum(),
        };
        this.sizes = this.tally(|group| Blocks::diagonal(groups.sizes[group]))?;
        this.left_out = this.tally(left_out)?;
        Ok(this)
    }

    /// Prepares to add up the groups' `values` for any split, with the marked sample first.
    pub fn tally(&self, values: impl Fn(usize) -> Blocks) -> Result<Tally> {
        let mut changes = memory::filled(0.0, self.n_bits, PURPOSE)?;
        let of_group = |(group, &(position, is_set)): (usize, &(usize, bool))| {
            let mut values = values(group);
            if (self.marked == 1) != is_set {
                values.within.reverse();
            }
            changes[position] = values.within[1] - values.within[0];
            values
        };
        let with_no_bit_set = self.bits.iter().enumerate().map(of_group).sum();
        if accurate_sum(changes.iter().map(|change| change.abs())) == 0.0 {
            changes.clear();
        }
        Ok(Tally { with_no_bit_set, changes })
    }

    /// The counts of each of the batch's splits.
    pub fn counts(&self, batch: &Batch) -> Vec<Counts> {
        let count = |(sizes, left_out): (Blocks, Blocks)| Counts {
            sizes: sizes.within,
            pairs: Blocks::all_pairs(sizes.within) - left_out,
        };
        self.sizes.of(batch).zip(self.left_out.of(batch)).map(count).collect()
    }

    /// Prepares to mark the members, in this order.
    pub fn members(&self, order: impl ExactSizeIterator<Item = usize>) -> Result<Members> {
        let groups = self.groups;
        Members::new(order.map(|member| {
            (self.bits[groups.of_member[member] as usize], groups.sample_of(member) == self.marked)
        }))
    }
}

/// A sum over the groups, for any split. Whole numbers are summed exactly.
#[derive(Default)]
pub struct Tally {
    with_no_bit_set: Blocks,
    /// For each bit, what setting it moves to the marked sample. It is empty if none moves any.
    changes: Vec<f64>,
}

impl Tally {
    pub fn of(&self, batch: &Batch) -> impl Iterator<Item = Blocks> {
        let moved = |moved: f64| self.with_no_bit_set + Blocks::diagonal([moved, -moved]);
        batch.marked_sums(&self.changes).into_iter().map(moved)
    }
}

/// Which members a split of the groups marks.
pub struct Members {
    /// Where the bit of each member's group is.
    positions: Vec<usize>,
    /// The members that are marked when that bit is not set.
    flips: Vec<u32>,
}

impl Members {
    /// Takes for each member its group's [`Splits::bit_of`], and whether the observed split marks it.
    pub fn new(members: impl ExactSizeIterator<Item = ((usize, bool), bool)>) -> Result<Self> {
        let mut positions = memory::with_capacity(members.len(), PURPOSE)?;
        let mut flips = memory::filled(0, members.len().div_ceil(WORD_BITS), PURPOSE)?;
        for (index, ((position, is_set), is_marked)) in members.enumerate() {
            positions.push(position);
            flips[index / WORD_BITS] |= u32::from(is_set != is_marked) << (index % WORD_BITS);
        }
        Ok(Self { positions, flips })
    }

    pub fn marks(&self, batch: &Batch, workers: &Workers) -> Result<Batch> {
        let mut marks = batch.reordered(&self.positions, workers)?;
        marks.flip(&self.flips);
        Ok(marks)
    }
}
