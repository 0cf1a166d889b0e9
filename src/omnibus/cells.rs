//! The cells in an order that says nothing of their samples, and the rows sampled from each.
//!
//! In the caller's order, the observed split is the one whose cells lie together, so rounding, or
//! any choice that fell back on position, could single it out. In random order nothing can.

use std::collections::BinaryHeap;

use crate::error::Result;
use crate::groups::Groups;
use crate::parallel::Workers;
use crate::permutation::{Permutations, Scheme};
use crate::random::Random;
use crate::splits::Splits;

pub const PURPOSE: &str = "the views of the omnibus test";

/// The most rows whose distances are held, in 64 MB.
const MOST_SAMPLED: usize = 4096;
/// A group in both samples with at most this many rows is sampled whole, so that pairs stay paired.
const MATCHED_ROWS: f64 = 4.0;
const CHUNK_ROWS: usize = 4096;

pub struct Cells {
    pub scheme: Scheme<'static>,
    pub sizes: [usize; 2],
    pub seed: u64,
    pub splits: Splits,
    /// The cells of one unit are next to each other.
    pub list: Vec<Cell>,
}

#[derive(Clone, Copy)]
pub struct Cell {
    /// Its place among [`Scheme::cells`].
    number: usize,
    pub sample: usize,
    pub size: usize,
    /// What moves as one: a bin, or the two cells that swap. It numbers a bit of the splits.
    pub unit: usize,
    pub motion: Motion,
    /// The share of splits in which it belongs to x.
    pub chance_of_x: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Motion {
    Exchanged,
    Swapped,
    Fixed,
}

/// What is put in random order. Each kind has random keys of its own, by which it is sorted.
#[derive(Clone, Copy)]
enum Key {
    Unit,
    Cell,
    Group,
    Row,
}

impl Key {
    fn of(self, index: usize, seed: u64) -> u64 {
        // The seed's own streams belong to the splits.
        Random::new(!seed, 4 * index as u64 + self as u64).bits()
    }
}

impl Cells {
    pub fn new(
        sizes: [usize; 2],
        groups: Option<&Groups>,
        Permutations { count, seed }: Permutations,
    ) -> Result<Self> {
        let scheme = Scheme::dealt(sizes, groups, seed)?;
        let cells = scheme.cells();
        let (counts @ [x_only, y_only, shared], units) = scheme.bins_of_cells();
        let n_exchanged = x_only + y_only;
        let describe = |(number, unit): (usize, usize)| {
            let crate::bins::Cell { sample, size, .. } = cells[number];
            let (motion, chance_of_x) = if unit < n_exchanged && x_only.min(y_only) > 0 {
                (Motion::Exchanged, x_only as f64 / n_exchanged as f64)
            } else if (n_exchanged..n_exchanged + shared).contains(&unit) {
                (Motion::Swapped, 0.5)
            } else {
                (Motion::Fixed, f64::from(sample == 0))
            };
            Cell { number, sample, size, unit, motion, chance_of_x }
        };
        let mut list = Vec::from_iter(units.into_iter().enumerate().map(describe));
        list.sort_by_key(|cell| (Key::Unit.of(cell.unit, seed), Key::Cell.of(cell.number, seed)));
        Ok(Self { scheme, sizes, seed, splits: Splits::new(counts, count, seed)?, list })
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn n_rows(&self) -> usize {
        self.sizes[0] + self.sizes[1]
    }

    /// The cells of each unit, as ranges of the list.
    pub fn units(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.list.chunk_by(|a, b| a.unit == b.unit).scan(0, |end, unit| {
            *end += unit.len();
            Some(*end - unit.len()..*end)
        })
    }

    /// Takes one item for each of [`Scheme::cells`], and puts them in the order of the list.
    pub fn rearranged<T: Default>(&self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items = Vec::from_iter(items);
        self.list.iter().map(|cell| std::mem::take(&mut items[cell.number])).collect()
    }

    /// For each cell, the positions among the pooled rows of a random few of its own.
    ///
    /// All cells that move get the same allowance, so a small sample is not lost in a large one.
    pub fn sample_rows(
        &self,
        groups: Option<&Groups>,
        workers: &Workers,
    ) -> Result<Vec<Vec<usize>>> {
        let (mut allowances, mut room) = (vec![0; self.len()], MOST_SAMPLED);
        for is_fixed in [false, true] {
            let cells = || self.list.iter().filter(|c| (c.motion == Motion::Fixed) == is_fixed);
            let taken = |allowance: usize| cells().map(|c| c.size.min(allowance)).sum::<usize>();
            let allowance = Vec::from_iter(1..=room).partition_point(|&count| taken(count) <= room);
            cells().for_each(|cell| allowances[cell.number] = allowance);
            room -= taken(allowance);
        }

        let matched_group = |row: usize| {
            let group = groups?.of_member[row] as usize;
            let [in_x, in_y] = groups?.sizes[group];
            (in_x.min(in_y) > 0.0 && in_x + in_y <= MATCHED_ROWS).then_some(group)
        };
        // Each cell keeps the rows with the smallest keys.
        let mut heaps = vec![BinaryHeap::new(); self.len()];
        let mut offer = |row: usize, cell: usize| {
            let own = Key::Row.of(row, self.seed);
            let entry = (matched_group(row).map_or(own, |g| Key::Group.of(g, self.seed)), own, row);
            if heaps[cell].len() < allowances[cell] {
                heaps[cell].push(entry);
            } else if let Some(mut largest) = heaps[cell].peek_mut().filter(|top| entry < **top) {
                *largest = entry;
            }
        };
        for first in (0..self.n_rows()).step_by(CHUNK_ROWS) {
            let rows = first..self.n_rows().min(first + CHUNK_ROWS);
            let cells = self.scheme.cells_of_rows(rows.clone());
            rows.zip(&cells).for_each(|(row, &cell)| offer(row, cell as usize));
            workers.tick(20.0 * cells.len() as f64)?;
        }
        let rows = |heap: BinaryHeap<(u64, u64, usize)>| {
            heap.into_sorted_vec().into_iter().map(|(_, _, row)| row).collect()
        };
        Ok(self.rearranged(heaps.into_iter().map(rows)))
    }
}
