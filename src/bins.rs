//! Bins: rows that change sides together, so that a test needs only the sums between them.
//!
//! Each sample's rows are dealt at random into *cells*. The first cells are the bins, which all
//! have one size and are permuted. The others hold the rows that are left over, and stay where
//! they are. The permutations of the bins are a subgroup of those of the rows, so the test is valid.

use std::ops::Range;

use crate::error::Result;
use crate::memory;
use crate::random::{Random, Shuffle, Stream};

/// About this many bins give the power of permuting rows.
const ENOUGH_BINS: usize = 256;
/// The smaller sample gets at least this many, if it has the rows.
const FEWEST_BINS: usize = 32;
const MOST_BINS: usize = 512;
/// Landmarks leave out the pairs within a cell, so many fixed rows are cut into this many cells.
const MOST_FIXED_CELLS: usize = 32;

/// How the rows of x and of y are dealt. It depends only on the samples' sizes and the seed.
pub struct Bins {
    pub deals: [Deal; 2],
}

/// How one sample's rows are dealt.
pub struct Deal {
    pub n_rows: usize,
    pub n_bins: usize,
    bin_size: usize,
    fixed_cell_size: usize,
    /// `None` if every row of both samples is a bin, so that their order does not matter.
    shuffle: Option<Shuffle>,
}

/// Some rows of one sample.
#[derive(Clone, Copy)]
pub struct Cell {
    /// 0 for x and 1 for y.
    pub sample: usize,
    pub size: usize,
    pub is_bin: bool,
}

impl Bins {
    pub fn new(sizes: [usize; 2], seed: u64) -> Self {
        let (n_rows, smaller) = (sizes[0] + sizes[1], sizes[0].min(sizes[1]));
        let bin_size = (n_rows / ENOUGH_BINS).min(smaller / FEWEST_BINS).max(1);
        let is_trivial = bin_size == 1 && n_rows <= MOST_BINS;
        let deals = [0, 1].map(|sample| {
            let n_rows = sizes[sample];
            let n_bins = (n_rows / bin_size).min(MOST_BINS - smaller / bin_size);
            let n_fixed = n_rows - n_bins * bin_size;
            let mut random = Random::of(seed, [Stream::DealX, Stream::DealY][sample]);
            Deal {
                n_rows,
                n_bins,
                bin_size,
                fixed_cell_size: n_fixed.div_ceil(MOST_FIXED_CELLS).max(bin_size),
                shuffle: (!is_trivial).then(|| Shuffle::new(n_rows, &mut random)),
            }
        });
        Self { deals }
    }

    /// Whether permuting the bins is the same as permuting the rows.
    pub fn are_rows(&self) -> bool {
        self.deals.iter().all(|deal| deal.n_bins == deal.n_rows)
    }

    /// The cells of x, and then those of y.
    pub fn cells(&self) -> Vec<Cell> {
        let of_sample = |sample: usize| {
            let deal = &self.deals[sample];
            (0..deal.n_cells()).map(move |cell| Cell {
                sample,
                size: deal.first_slot(cell + 1) - deal.first_slot(cell),
                is_bin: cell < deal.n_bins,
            })
        };
        of_sample(0).chain(of_sample(1)).collect()
    }

    /// The places among [`Self::cells`] of some of the pooled rows.
    pub fn cells_of_rows(&self, rows: Range<usize>) -> Vec<u32> {
        let ([x, y], mut cells) = (&self.deals, Vec::with_capacity(rows.len()));
        x.find_cells(rows.start..rows.end.min(x.n_rows), &mut cells);
        let first_of_y = cells.len();
        y.find_cells(
            rows.start.saturating_sub(x.n_rows)..rows.end.saturating_sub(x.n_rows),
            &mut cells,
        );
        cells[first_of_y..].iter_mut().for_each(|cell| *cell += x.n_cells());
        cells.into_iter().map(|cell| cell as u32).collect()
    }

    /// The pooled rows, cell by cell.
    pub fn order(&self) -> Result<Vec<usize>> {
        let [x, y] = &self.deals;
        let mut order = memory::filled(0, x.n_rows + y.n_rows, "the bins")?;
        for (deal, first) in [(x, 0), (y, x.n_rows)] {
            deal.for_each_slot(0..deal.n_rows, |row, slot| order[first + slot] = first + row);
        }
        Ok(order)
    }
}

impl Deal {
    pub fn n_cells(&self) -> usize {
        self.n_bins + (self.n_rows - self.n_bins * self.bin_size).div_ceil(self.fixed_cell_size)
    }

    /// Appends the rows' cells. They depend only on position, so blocks can come in any order.
    pub fn find_cells(&self, rows: Range<usize>, cells: &mut Vec<usize>) {
        self.for_each_slot(rows, |_, slot| {
            cells.push(match slot.checked_sub(self.n_bins * self.bin_size) {
                None => slot / self.bin_size,
                Some(beyond) => self.n_bins + beyond / self.fixed_cell_size,
            });
        });
    }

    /// Visits each row with its place in the shuffled sample. A cell is a run of such places.
    fn for_each_slot(&self, rows: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        match &self.shuffle {
            Some(shuffle) => shuffle.for_each(rows, visit),
            None => rows.for_each(|row| visit(row, row)),
        }
    }

    fn first_slot(&self, cell: usize) -> usize {
        let n_fixed_cells = cell.saturating_sub(self.n_bins);
        let slot = (cell - n_fixed_cells) * self.bin_size + n_fixed_cells * self.fixed_cell_size;
        slot.min(self.n_rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_lands_in_one_cell_and_all_bins_have_one_size() {
        for sizes in [[2, 2], [256, 256], [257, 256], [1000, 1003], [20, 100_000], [9001, 70]] {
            let bins = Bins::new(sizes, 1);
            let cells = bins.cells();
            let mut counts = vec![0; cells.len()];
            for cell in bins.cells_of_rows(0..sizes[0] + sizes[1]) {
                counts[cell as usize] += 1;
            }
            assert_eq!(counts, Vec::from_iter(cells.iter().map(|cell| cell.size)));
            assert!(cells.iter().all(|cell| !cell.is_bin || cell.size == cells[0].size));
            assert!(cells.iter().filter(|cell| cell.is_bin).count() <= MOST_BINS);
        }
    }

    #[test]
    fn rows_share_a_bin_as_often_as_by_chance_however_far_apart_they_are() {
        // The 128 rows of x fill 32 bins of four.
        let deals = Vec::from_iter(
            (0..20_000).map(|seed| Bins::new([128, 2000], seed).cells_of_rows(0..128)),
        );
        let expected = 20_000.0 * 3.0 / 127.0;
        for other in 1..128 {
            let count = deals.iter().filter(|cells| cells[0] == cells[other]).count() as f64;
            assert!((count - expected).abs() < 4.5 * f64::sqrt(expected), "row {other}");
        }
    }
}
