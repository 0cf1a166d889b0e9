//! The engine's bins and splits, spelled out for statistics that are computed elsewhere.

use std::ops::Range;

use super::PURPOSE;
use crate::bins::{Bins, Cell};
use crate::error::Result;
use crate::groups::{GroupBins, Groups};
use crate::memory;
use crate::parallel::Workers;
use crate::permutation::Scheme;
use crate::splits::{Splits, WORD_BITS};

/// Cells of rows, and the splits of those cells.
pub struct DealtSplits {
    pub cells: Vec<Cell>,
    /// The numbers of bins of x alone, of y alone, and of both.
    pub n_bins: [usize; 3],
    /// For each split and cell, whether the cell is in y. The observed split comes first.
    pub in_y: Vec<bool>,
    pub is_exhaustive: bool,
}

impl DealtSplits {
    /// Deals the rows of two samples. [`cells_of_rows`] says where each went.
    pub fn of_rows(
        sizes: [usize; 2],
        n_permutations: usize,
        seed: u64,
        workers: &Workers,
    ) -> Result<Self> {
        Self::new(&Scheme::dealt(sizes, None, seed)?, (n_permutations, seed), workers)
    }

    /// Deals groups. `counts` has those of x alone, of y alone and of both. A *part* is a group's
    /// rows in one sample, and this also returns each part's cell: first those in x, then those in
    /// y, each time with the shared groups last.
    pub fn of_groups(
        counts: [usize; 3],
        n_permutations: usize,
        seed: u64,
        workers: &Workers,
    ) -> Result<(Self, Vec<u32>)> {
        let [x_only, y_only, shared] = counts.map(|count| count as u32);
        let (first_shared, n_groups) = (x_only + y_only, x_only + y_only + shared);
        let parts = (0..x_only).chain(first_shared..n_groups).chain(x_only..n_groups);
        let has_part = |group| [group < x_only || group >= first_shared, group >= x_only];
        let sizes = (0..n_groups).map(|group| has_part(group).map(f64::from));
        let groups = Groups {
            of_member: memory::collect(parts, (n_groups + shared) as usize, PURPOSE)?,
            n_members_of_x: counts[0] + counts[2],
            counts,
            sizes: memory::collect(sizes, n_groups as usize, PURPOSE)?,
        };
        let mut bins = GroupBins::dealt(&groups, seed)?;
        let cells = std::mem::take(&mut bins.cell_of_row);
        Ok((Self::new(&Scheme::GroupBins(bins), (n_permutations, seed), workers)?, cells))
    }

    fn new(
        scheme: &Scheme,
        (n_permutations, seed): (usize, u64),
        workers: &Workers,
    ) -> Result<Self> {
        let (cells, (n_bins, bin_of_cell)) = (scheme.cells(), scheme.bins_of_cells());
        let splits = Splits::new(n_bins, n_permutations, seed)?;
        let batch = splits.batch(0..splits.len(), workers)?;
        let mut in_y = memory::with_capacity(splits.len() * cells.len(), PURPOSE)?;
        for split in 0..splits.len() {
            in_y.extend(cells.iter().zip(&bin_of_cell).map(|(cell, &bin)| {
                let (bit, observed) = splits.bit_of(bin);
                let is_set = batch.block(bit / WORD_BITS)[split] >> (bit % WORD_BITS) & 1 == 1;
                (cell.sample == 1) == (is_set == observed)
            }));
        }
        Ok(Self { cells, n_bins, in_y, is_exhaustive: splits.is_exhaustive() })
    }
}

/// The cells that [`DealtSplits::of_rows`] gave to these rows of one sample.
pub fn cells_of_rows(sizes: [usize; 2], seed: u64, sample: usize, rows: Range<usize>) -> Vec<u32> {
    let first = sample * sizes[0];
    Bins::new(sizes, seed).cells_of_rows(first + rows.start..first + rows.end)
}
