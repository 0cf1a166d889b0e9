//! Rows that come in blocks, from anywhere and in any order, and are summed by [`crate::bins`].

use std::ops::Range;

use crate::bins::{Bins, Cell, Deal};
use crate::error::{Result, refuse};
use crate::samples::Sample;

/// The values of some rows. Dense ones come row by row, and have not been checked.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Float32(&'a [f32]),
    Float64(&'a [f64]),
    Sparse(Sample<'a>),
}

/// Consecutive rows of one sample.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub values: Values<'a>,
    /// 0 for x and 1 for y.
    pub sample: usize,
    /// The position of the first row in its sample.
    pub first_row: usize,
    /// With groups, each row's cell among those of its sample. Without, its position decides.
    pub cells: Option<&'a [u32]>,
}

impl<'a> From<Sample<'a>> for Block<'a> {
    fn from(rows: Sample<'a>) -> Self {
        let values =
            if rows.is_sparse() { Values::Sparse(rows) } else { Values::Float64(rows.values()) };
        Self { values, sample: 0, first_row: 0, cells: None }
    }
}

/// What all blocks of one test have in common.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject, pyo3::IntoPyObject), pyo3(from_item_all))]
pub struct Layout {
    /// The numbers of rows, and of cells, in x and in y.
    pub sizes: [usize; 2],
    pub n_cells: [usize; 2],
    pub seed: u64,
    n_columns: usize,
    is_sparse: bool,
}

/// Where the rows of one block go.
pub struct BlockCells<'a> {
    pub n_rows: usize,
    pub n_cells: usize,
    block: Block<'a>,
    deal: Deal,
}

impl Layout {
    /// For samples with the columns and the storage of the `sampled` rows.
    pub fn new(sizes: [usize; 2], cells: &[Cell], seed: u64, sampled: Sample) -> Self {
        let in_x = cells.partition_point(|cell| cell.sample == 0);
        let (n_columns, is_sparse) = (sampled.n_columns(), sampled.is_sparse());
        Self { sizes, n_cells: [in_x, cells.len() - in_x], seed, n_columns, is_sparse }
    }

    /// Fails if the block does not fit, as when a lazy array's chunks are not what it declares.
    pub fn cells_of<'a>(&self, block: Block<'a>) -> Result<BlockCells<'a>> {
        let dense = |len: usize| {
            (!self.is_sparse && len.is_multiple_of(self.n_columns)).then_some(len / self.n_columns)
        };
        let n_rows = match block.values {
            Values::Float32(values) => dense(values.len()),
            Values::Float64(values) => dense(values.len()),
            Values::Sparse(rows) => {
                (self.is_sparse && rows.n_columns() == self.n_columns).then_some(rows.n_rows())
            }
        };
        let Some(n_rows) = n_rows else {
            refuse!("a block of x or y lacks the columns or the storage of the other rows");
        };
        if block.first_row.saturating_add(n_rows) > self.sizes[block.sample] {
            refuse!("a block of x or y has more rows than its shape says; rebuild the array");
        }
        let [x, y] = Bins::new(self.sizes, self.seed).deals;
        let deal = if block.sample == 0 { x } else { y };
        Ok(BlockCells { n_rows, n_cells: self.n_cells[block.sample], block, deal })
    }

    /// Each cell's part of the total sums of x and of y. A cell has `n_sums` in all, in sections.
    /// A sample's sums go section by section, and within a section cell by cell.
    pub fn cut<'a>(
        &self,
        sums: [&'a [u64]; 2],
        section: Range<usize>,
        n_sums: usize,
    ) -> Result<Vec<&'a [u64]>> {
        if sums.map(<[u64]>::len) != self.n_cells.map(|n_cells| n_cells * n_sums) {
            refuse!(
                "the sums do not belong to this test; give all workers one version of fast_mmd"
            );
        }
        let of_sample = |(sums, n_cells): (&'a [u64], usize)| {
            sums[section.start * n_cells..section.end * n_cells].chunks_exact(section.len())
        };
        Ok(sums.into_iter().zip(self.n_cells).flat_map(of_sample).collect())
    }
}

impl BlockCells<'_> {
    /// Replaces the content of `cells` with those of some of the block's rows.
    pub fn find(&self, rows: Range<usize>, cells: &mut Vec<usize>) {
        let first = self.block.first_row;
        cells.clear();
        match self.block.cells {
            Some(given) => cells.extend(given[rows].iter().map(|&cell| cell as usize)),
            None => self.deal.find_cells(first + rows.start..first + rows.end, cells),
        }
    }
}
