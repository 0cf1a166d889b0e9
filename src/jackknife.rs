//! The standard error of the unbiased MMD², from how it moves when one unit is left out.
//!
//! A unit is a row, a bin or a group. A bootstrap would not do: its duplicates are close pairs.

use crate::blocks::Blocks;
use crate::error::Result;
use crate::groups::Groups;
use crate::memory;

/// Some rows that are independent of all others.
#[derive(Clone, Copy, Default)]
pub struct Unit {
    /// Its numbers of rows in x and in y.
    sizes: [f64; 2],
    /// What the block sums lose with it. Pairs within the unit are in neither.
    sums: Blocks,
}

impl Unit {
    /// `size` rows of one sample, with their kernel's sums over the other units' rows of x and y.
    pub fn new(sample: usize, size: f64, sums: [f64; 2]) -> Self {
        let mut unit = Self::default();
        unit.sizes[sample] = size;
        unit.sums.within[sample] = 2.0 * sums[sample];
        unit.sums.between = sums[1 - sample];
        unit
    }

    fn join(&mut self, other: Self) {
        self.sizes = [0, 1].map(|sample| self.sizes[sample] + other.sizes[sample]);
        self.sums = self.sums + other.sums;
    }
}

/// The standard error, unless a sample has fewer than three units. The units are the `groups` of
/// the `members`, or without groups the members themselves. Each comes with its number.
pub fn standard_error(
    members: impl Iterator<Item = (usize, Unit)> + Clone,
    groups: Option<&Groups>,
) -> Result<Option<f64>> {
    let Some(groups) = groups else { return Ok(of_units(members.map(|(_, unit)| unit))) };
    let mut units = memory::filled(Unit::default(), groups.len(), "the standard error")?;
    members.for_each(|(number, member)| units[groups.of_member[number] as usize].join(member));
    Ok(of_units(units.iter().copied()))
}

fn of_units(units: impl Iterator<Item = Unit> + Clone) -> Option<f64> {
    let (mut all, mut own_pairs) = (Unit::default(), Blocks::default());
    for unit in units.clone() {
        all.join(unit);
        own_pairs = own_pairs + Blocks::all_pairs(unit.sizes);
    }
    // Each pair is in the sums of two units.
    let sums = all.sums * 0.5;
    let statistic = sums.per(Blocks::all_pairs(all.sizes) - own_pairs).mmd2();

    // The units of x alone, of y alone and of both are three independent samples.
    let mut moments = [[0.0; 3]; 3];
    for unit in units {
        let sizes = [0, 1].map(|sample| all.sizes[sample] - unit.sizes[sample]);
        let pairs = Blocks::all_pairs(sizes) - (own_pairs - Blocks::all_pairs(unit.sizes));
        let change = (sums - unit.sums).per(pairs).mmd2() - statistic;
        let kind = usize::from(unit.sizes[0] > 0.0) + 2 * usize::from(unit.sizes[1] > 0.0) - 1;
        let [count, sum, squares] = moments[kind];
        moments[kind] = [count + 1.0, sum + change, squares + change * change];
    }
    let [x_only, y_only, shared] = moments.map(|[count, ..]| count);
    let variance = |[count, sum, squares]: [f64; 3]| {
        // A lone unit has no others to differ from, so its whole effect counts.
        if count < 2.0 { squares } else { (squares - sum * sum / count) * (count - 1.0) / count }
    };
    let variance: f64 = moments.into_iter().map(variance).sum();
    (x_only.min(y_only) + shared >= 3.0).then(|| variance.max(0.0).sqrt())
}
