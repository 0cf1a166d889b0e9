//! Symmetric matrices that exist only as a stream of small tiles.
//!
//! Rows are cut into blocks of [`SIZE`]. A *panel* is one block of columns, from the top of the
//! matrix down to the diagonal; it is the unit of work for a thread. Only pairs with
//! row < column count, and a tile holds 0 everywhere else.

use crate::error::Result;
use crate::parallel::Workers;
use crate::simd::Aligned;

pub const SIZE: usize = crate::splits::WORD_BITS;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Tile<T = f64>(pub [[T; SIZE]; SIZE]);

impl Tile {
    #[inline(always)]
    pub fn vectors(&self) -> &[[f64; 8]] {
        self.0.as_flattened().as_chunks().0
    }

    #[inline(always)]
    pub fn vectors_mut(&mut self) -> &mut [[f64; 8]] {
        self.0.as_flattened_mut().as_chunks_mut().0
    }
}

impl<T: Copy + Default> Tile<T> {
    /// Zeroes what lies on or below the diagonal, or beyond the last column.
    #[inline(always)]
    pub fn clear_unused(&mut self, place: Place) {
        if place.width < SIZE {
            self.0.iter_mut().for_each(|row| row[place.width..].fill(T::default()));
        }
        if place.block == place.panel {
            for (index, row) in self.0.iter_mut().enumerate() {
                row[..=index].fill(T::default());
            }
        }
    }
}

/// Where a tile lies.
#[derive(Clone, Copy)]
pub struct Place {
    pub block: usize,
    pub panel: usize,
    /// How many of the panel's columns exist.
    pub width: usize,
}

/// The first `n_tiles` tiles of a panel.
#[derive(Clone, Copy)]
pub struct Panel {
    pub index: usize,
    pub width: usize,
    pub n_tiles: usize,
}

impl Panel {
    pub fn places(self) -> impl Iterator<Item = Place> {
        self.places_from(0)
    }

    pub fn places_from(self, first: usize) -> impl Iterator<Item = Place> {
        (first..self.n_tiles).map(move |block| Place {
            block,
            panel: self.index,
            width: self.width,
        })
    }

    /// A panel of a matrix of `n_rows`, down to the diagonal.
    pub fn whole(index: usize, n_rows: usize) -> Self {
        Self { index, width: SIZE.min(n_rows - index * SIZE), n_tiles: index + 1 }
    }
}

/// Buffers that a matrix may keep on a thread from one panel to the next.
#[derive(Default)]
pub struct Scratch {
    pub tile: Tile,
    pub cursors: Vec<usize>,
    pub products: Vec<f64>,
    pub row: Vec<f64>,
    pub lanes: Vec<Lanes>,
    pub strips: Vec<Aligned<[f64; 8]>>,
}

/// One value for each row of a block.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Lanes(pub [f64; SIZE]);

pub type Visit<'a> = &'a mut dyn FnMut(Place, &mut Tile) -> Result<()>;

pub trait Tiled: Sync {
    fn n_rows(&self) -> usize;

    /// The cost of making one tile.
    fn tile_cost(&self) -> f64;

    /// Makes the panel's tiles from the top down. `visit` may overwrite them.
    fn visit_panel(&self, panel: Panel, scratch: &mut Scratch, visit: Visit) -> Result<()>;
}

pub fn n_tiles(n_rows: usize) -> f64 {
    let n_blocks = n_rows.div_ceil(SIZE) as f64;
    n_blocks * (n_blocks + 1.0) / 2.0
}

/// The pairs (row, column) with row < `rows_before` and column ≥ `columns_from`, in whole tiles.
#[derive(Clone, Copy)]
pub struct Region {
    pub rows_before: usize,
    pub columns_from: usize,
}

impl Region {
    pub const ALL: Self = Self { rows_before: usize::MAX, columns_from: 0 };

    pub fn tiles_in_panel(self, panel: usize) -> usize {
        (panel + 1).min(self.rows_before.div_ceil(SIZE))
    }
}

/// Shows each tile to `visit` on this thread, panel by panel.
pub fn visit_in_order(matrix: &dyn Tiled, visit: Visit) -> Result<()> {
    let (n_rows, mut scratch) = (matrix.n_rows(), Box::<Scratch>::default());
    (0..n_rows.div_ceil(SIZE))
        .try_for_each(|index| matrix.visit_panel(Panel::whole(index, n_rows), &mut scratch, visit))
}

/// Shows each tile of the region to `visit`, which costs `visit_cost` a time, and returns each
/// thread's state. One thread sees all of a panel's tiles, in order.
pub fn sweep<State: Send>(
    matrix: &dyn Tiled,
    region: Region,
    visit_cost: f64,
    workers: &Workers,
    new_state: impl Fn() -> Result<State> + Sync,
    visit: impl Fn(&mut State, Place, &Tile) + Sync,
) -> Result<Vec<State>> {
    let n_rows = matrix.n_rows();
    // The longest panels go first, so that the threads finish together.
    let panels = (region.columns_from / SIZE..n_rows.div_ceil(SIZE)).rev().map(|index| Panel {
        n_tiles: region.tiles_in_panel(index),
        ..Panel::whole(index, n_rows)
    });
    let tile_cost = matrix.tile_cost() + visit_cost;
    let cost = tile_cost * panels.clone().map(|panel| panel.n_tiles as f64).sum::<f64>();
    let states = workers.run(
        panels,
        cost,
        || Ok((new_state()?, Box::<Scratch>::default())),
        |(state, scratch), panel| {
            matrix.visit_panel(panel, scratch, &mut |place, tile| {
                visit(state, place, tile);
                workers.tick(tile_cost)
            })
        },
    )?;
    Ok(states.into_iter().map(|(state, _)| state).collect())
}
