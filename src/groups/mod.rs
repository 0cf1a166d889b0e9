//! Rows that depend on each other, and so change sides together.
//!
//! A group that only one sample has moves as a whole, in exchange for one of the other sample. A
//! group that both have swaps its two parts. Pairs within a group are left out of the statistic.

mod bins;
mod splits;

pub use bins::GroupBins;
pub use splits::{GroupSplits, Members};

use std::ops::Range;

use crate::blocks::Blocks;
use crate::error::{Result, refuse};
use crate::memory;

pub const PURPOSE: &str = "the groups";

/// How *members* hang together. They are the pooled rows, or the cells of [`GroupBins`].
///
/// Groups are numbered by kind: those of x alone, of y alone, of both, and any that never move.
#[derive(Clone, Debug)]
pub struct Groups {
    /// Each member's group. The members of x come first.
    pub(crate) of_member: Vec<u32>,
    pub(crate) n_members_of_x: usize,
    /// The numbers of groups of the first three kinds.
    pub(crate) counts: [usize; 3],
    /// Each group's numbers of rows in x and in y.
    pub(crate) sizes: Vec<[f64; 2]>,
}

impl Groups {
    /// The groups of the rows with these `labels`, which are below the number of pooled rows.
    /// It is `None` if no two rows have one label.
    pub fn new(labels: [&[u32]; 2]) -> Result<Option<Self>> {
        let n_rows = labels[0].len() + labels[1].len();
        let pooled = || labels[0].iter().chain(labels[1]).map(|&label| label as usize);
        let n_labels = pooled().max().map_or(0, |label| label + 1);
        if n_labels > n_rows {
            refuse!("the labels of x_groups and y_groups must be numbered from 0");
        }
        let mut sizes_of_label = memory::filled([0u32; 2], n_labels, PURPOSE)?;
        for (sample, labels) in labels.iter().enumerate() {
            labels.iter().for_each(|&label| sizes_of_label[label as usize][sample] += 1);
        }
        let kind = |sizes: [u32; 2]| match sizes {
            [0, 0] => None,
            [_, 0] => Some(0),
            [0, _] => Some(1),
            _ => Some(2),
        };
        let mut counts = [0; 3];
        sizes_of_label.iter().filter_map(|&sizes| kind(sizes)).for_each(|kind| counts[kind] += 1);
        for (name, count) in [("x_groups", counts[0]), ("y_groups", counts[1])] {
            if count + counts[2] < 2 {
                refuse!(
                    "{name} needs at least two different labels, since pairs of rows with one \
                     label are left out; label smaller groups"
                );
            }
        }
        if counts[0] + counts[1] == n_rows {
            return Ok(None);
        }

        // Groups are numbered in the order of their first rows, so the labels' values do not matter.
        let mut next = [0, counts[0], counts[0] + counts[1]];
        let mut numbers = memory::filled(None, n_labels, PURPOSE)?;
        let mut sizes = memory::filled([0.0; 2], counts.iter().sum(), PURPOSE)?;
        let number = |label: usize| {
            *numbers[label].get_or_insert_with(|| {
                let next = &mut next[kind(sizes_of_label[label]).expect("a row has this label")];
                sizes[*next] = sizes_of_label[label].map(f64::from);
                *next += 1;
                *next as u32 - 1
            })
        };
        let of_member = memory::collect(pooled().map(number), n_rows, PURPOSE)?;
        Ok(Some(Self { of_member, n_members_of_x: labels[0].len(), counts, sizes }))
    }

    /// Fails unless the members are the rows of samples of these sizes.
    pub(crate) fn check_sizes(&self, [m, n]: [usize; 2]) -> Result<()> {
        if (self.n_members_of_x, self.of_member.len()) != (m, m + n) {
            refuse!("x_groups and y_groups need one label for each row of x and of y");
        }
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.sizes.len()
    }

    /// 0 for a member of x and 1 for one of y.
    pub(crate) fn sample_of(&self, member: usize) -> usize {
        usize::from(member >= self.n_members_of_x)
    }

    /// The number of sets of rows that move as one. A group in both samples has two.
    pub(crate) fn n_parts(&self) -> usize {
        self.len() + self.counts[2]
    }

    /// The pairs within a group.
    pub(crate) fn own_pairs(&self, group: usize) -> Blocks {
        Blocks::all_pairs(self.sizes[group])
    }
}

/// Some items sorted by a small key. Those with one key keep their order.
pub struct Buckets {
    pub items: Vec<usize>,
    ends: Vec<usize>,
}

impl Buckets {
    /// Sorts the indices of `keys`.
    pub fn new(keys: &[u32], n_keys: usize) -> Result<Self> {
        // Each bucket's end starts at its beginning, and moves on as the bucket is filled.
        let mut ends = memory::filled(0, n_keys, PURPOSE)?;
        keys.iter().for_each(|&key| ends[key as usize] += 1);
        ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        let mut sorted = memory::filled(0, keys.len(), PURPOSE)?;
        for (item, &key) in keys.iter().enumerate() {
            let end = &mut ends[key as usize];
            sorted[*end] = item;
            *end += 1;
        }
        Ok(Self { items: sorted, ends })
    }

    /// Where the items with this key are.
    pub fn span(&self, key: usize) -> Range<usize> {
        key.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[key]
    }
}
