//! Block sums in one sorted column, through a [`Shortcut`], in time linear in the rows.
//!
//! All of them leave out the pairs of a row with itself.

mod band;
mod steps;
mod strips;

use crate::blocks::{Blocks, Counts};
use crate::distance::Line;
use crate::error::Result;
use crate::groups::Buckets;
use crate::kernel::{Profile, Shortcut};
use crate::memory;
use crate::parallel::Workers;
use crate::splits::Batch;

const PURPOSE: &str = "the row sums";
/// Up to this many rows, summing their pairs one by one is faster than a shortcut.
const FEW_ROWS: usize = 24;
const PAIR_COST: f64 = 8.0;

/// For each sorted row, one number for x and one for y.
pub type BySample = [[f64; 2]];

/// The sums of the observed samples.
pub struct Observed {
    pub sums: Blocks,
    /// Each sorted row's sums over x and over y. It may be empty unless it was asked for.
    pub rows: Vec<[f64; 2]>,
}

impl Observed {
    fn from_rows(rows: Vec<[f64; 2]>, weights: &BySample) -> Self {
        Self { sums: block_sums(&rows, weights), rows }
    }
}

/// The block sums of some rows, from their sums over x and over y.
pub fn block_sums(rows: &BySample, weights: &BySample) -> Blocks {
    let of_row = |(sums, weights): (&[f64; 2], &[f64; 2])| Blocks {
        within: [sums[0] * weights[0], sums[1] * weights[1]],
        between: sums[0] * weights[1],
    };
    rows.iter().zip(weights).map(of_row).sum()
}

impl Shortcut<'_> {
    pub fn observed(
        &self,
        weights: &BySample,
        by_row: bool,
        workers: &Workers,
    ) -> Result<Observed> {
        Ok(match self {
            Self::Strips(strips) => strips::observed(strips, weights, by_row, workers)?,
            Self::Band { band, .. } => {
                Observed::from_rows(band::rows(band, weights, workers)?, weights)
            }
            Self::Steps(steps) => Observed::from_rows(steps::rows(steps, weights)?, weights),
        })
    }

    /// The cost of [`Self::evaluate`].
    pub fn cost(&self, n_splits: usize) -> f64 {
        match self {
            Self::Strips(strips) => strips.n_visits() * strips::visit_cost(n_splits),
            Self::Band { band, .. } => band.n_tiles() * super::quadratic::tile_cost(n_splits),
            Self::Steps(steps) => steps::ROW_COST * steps.steps.len() as f64 * n_splits as f64,
        }
    }

    /// Writes the MMD² of each split of the sorted rows, with its sums divided by its `counts`.
    pub fn evaluate(
        &self,
        observed: &Observed,
        (batch, counts): (&Batch, &[Counts]),
        statistics: &mut [f64],
        workers: &Workers,
    ) -> Result<()> {
        let sums = match self {
            Self::Strips(strips) => {
                return strips::evaluate(strips, batch, counts, statistics, workers);
            }
            Self::Band { band, .. } => band::of_splits(band, observed, batch, workers)?,
            Self::Steps(steps) => steps::of_splits(steps, batch, workers)?,
        };
        for ((statistic, sums), counts) in statistics.iter_mut().zip(sums).zip(counts) {
            *statistic = sums.per(counts.pairs).mmd2();
        }
        Ok(())
    }
}

/// Takes the pairs within a group out of the sorted rows' `sums`, and returns each group's block
/// sums of those pairs. `members` holds the sorted rows by group.
pub fn take_out_groups(
    (line, profile): (&Line, Profile),
    (members, n_groups): (&Buckets, usize),
    weights: &BySample,
    sums: &mut BySample,
    workers: &Workers,
) -> Result<Vec<Blocks>> {
    let mut group = Line { values: Vec::new(), order: Vec::new(), scale: line.scale };
    let (mut own_weights, mut own_sums) = (Vec::new(), Vec::new());
    let mut groups = memory::with_capacity(n_groups, PURPOSE)?;
    for rows in (0..n_groups).map(|group| &members.items[members.span(group)]) {
        group.values.clear();
        group.values.extend(rows.iter().map(|&row| line.values[row]));
        own_weights.clear();
        own_weights.extend(rows.iter().map(|&row| weights[row]));
        let shortcut = match rows.len() > FEW_ROWS {
            true => Shortcut::new(&group, profile, workers.level())?,
            false => None,
        };
        match shortcut {
            Some(shortcut) => own_sums = shortcut.observed(&own_weights, true, workers)?.rows,
            None => pair_by_pair(&group, profile, &own_weights, &mut own_sums, workers)?,
        }
        groups.push(block_sums(&own_sums, &own_weights));
        for (&row, own) in rows.iter().zip(&own_sums) {
            if let Some(sums) = sums.get_mut(row) {
                *sums = [sums[0] - own[0], sums[1] - own[1]];
            }
        }
    }
    Ok(groups)
}

/// Replaces `sums` with each row's sums over the other rows of x and of y.
fn pair_by_pair(
    line: &Line,
    Profile { shape, bandwidth }: Profile,
    weights: &BySample,
    sums: &mut Vec<[f64; 2]>,
    workers: &Workers,
) -> Result<()> {
    let bandwidth = (bandwidth * line.scale).max(f64::from_bits(1));
    sums.clear();
    for (&value, own_weights) in line.values.iter().zip(weights) {
        let mut own = [0.0; 2];
        for ((sums, earlier), weights) in sums.iter_mut().zip(&line.values).zip(weights) {
            let entry = shape.at((value - earlier) / bandwidth);
            own = [0, 1].map(|sample| own[sample] + entry * weights[sample]);
            *sums = [0, 1].map(|sample| sums[sample] + entry * own_weights[sample]);
        }
        sums.push(own);
    }
    workers.tick(PAIR_COST * sums.len().pow(2) as f64 / 2.0)
}
