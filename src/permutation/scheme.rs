//! What a test permutes.

use std::ops::Range;

use super::Permutations;
use super::evaluator::Evaluator;
use crate::bins::{Bins, Cell};
use crate::blocks::Estimator;
use crate::error::{Result, refuse};
use crate::groups::{Buckets, GroupBins, GroupSplits, Groups};
use crate::parallel::Workers;
use crate::splits::Splits;

pub enum Scheme<'a> {
    Rows,
    Groups(&'a Groups),
    Bins(Bins),
    GroupBins(GroupBins),
}

impl Scheme<'_> {
    /// Bins of rows, or of whole `groups`.
    pub fn dealt(sizes: [usize; 2], groups: Option<&Groups>, seed: u64) -> Result<Self> {
        groups.map_or(Ok(()), |groups| groups.check_sizes(sizes))?;
        Ok(match groups {
            Some(groups) => Self::GroupBins(GroupBins::dealt(groups, seed)?),
            None => Self::Bins(Bins::new(sizes, seed)),
        })
    }

    /// The cells of x, and then those of y. Without bins there are none.
    pub fn cells(&self) -> Vec<Cell> {
        match self {
            Self::Rows | Self::Groups(_) => Vec::new(),
            Self::Bins(bins) => bins.cells(),
            Self::GroupBins(bins) => bins.cells.clone(),
        }
    }

    /// The numbers of bins of x alone, of y alone and of both, and for each of [`Self::cells`] its
    /// number for [`Splits::bit_of`]. Only two cells that swap have the same.
    pub fn bins_of_cells(&self) -> ([usize; 3], Vec<usize>) {
        match self {
            Self::Rows | Self::Groups(_) => Default::default(),
            Self::Bins(bins) => {
                let ([x, y], cells) = (&bins.deals, bins.cells());
                let (mut moving, mut fixed) = (0.., x.n_bins + y.n_bins..);
                let number = |cell: &Cell| if cell.is_bin { moving.next() } else { fixed.next() };
                ([x.n_bins, y.n_bins, 0], cells.iter().filter_map(number).collect())
            }
            Self::GroupBins(GroupBins { bins, .. }) => {
                (bins.counts, bins.of_member.iter().map(|&bin| bin as usize).collect())
            }
        }
    }

    /// The places among [`Self::cells`] of some of the pooled rows.
    pub fn cells_of_rows(&self, rows: Range<usize>) -> Vec<u32> {
        match self {
            Self::Rows | Self::Groups(_) => Vec::new(),
            Self::Bins(bins) => bins.cells_of_rows(rows),
            Self::GroupBins(bins) => bins.cell_of_row[rows].to_vec(),
        }
    }

    /// If there are cells, the pooled rows cell by cell.
    pub fn order(&self) -> Result<Option<Vec<usize>>> {
        Ok(match self {
            Self::Rows | Self::Groups(_) => None,
            Self::Bins(bins) => Some(bins.order()?),
            Self::GroupBins(bins) => Some(Buckets::new(&bins.cell_of_row, bins.cells.len())?.items),
        })
    }

    pub fn evaluator<'b>(
        &'b self,
        sizes: [usize; 2],
        estimator: Estimator,
        Permutations { count, seed }: Permutations,
        workers: &'b Workers<'b>,
    ) -> Result<Evaluator<'b>> {
        if count == 0 {
            refuse!("n_permutations must be at least 1");
        }
        let counts = match self {
            Self::Rows => [sizes[0], sizes[1], 0],
            Self::Bins(Bins { deals: [x, y] }) => [x.n_bins, y.n_bins, 0],
            Self::Groups(groups) => groups.counts,
            Self::GroupBins(bins) => bins.bins.counts,
        };
        let splits = Splits::new(counts, count, seed)?;
        let grouped = match self {
            Self::Rows | Self::Bins(_) => None,
            Self::Groups(groups) => {
                Some(GroupSplits::new(groups, &splits, |at| groups.own_pairs(at))?)
            }
            Self::GroupBins(bins) => {
                Some(GroupSplits::new(&bins.bins, &splits, |at| bins.left_out[at])?)
            }
        };
        if grouped.is_some() && estimator == Estimator::Biased {
            refuse!("groups leave out the pairs within a group, so they need estimator='unbiased'");
        }
        Ok(Evaluator { sizes, splits, grouped, estimator, wants_standard_error: true, workers })
    }
}
