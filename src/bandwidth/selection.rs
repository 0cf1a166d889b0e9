//! Exact selection from a stream of positive values that can be replayed.
//!
//! Each pass takes a census of a bracket. It counts the values below the bracket and on its two
//! ends, and keeps those strictly inside: all of them if they fit, or else an even sample, from
//! which the next bracket is chosen. Ties on an end are only counted, so they take no memory.

use crate::error::Result;
use crate::samples::changed_meanwhile;

/// A bracket's half-width in standard deviations of a sample quantile. It misses 1 time in 2,000,
/// which costs another pass.
const MARGIN: f64 = 3.5;

/// A closed interval of positive values.
#[derive(Clone, Copy, Debug)]
pub struct Bracket {
    pub low: f64,
    pub high: f64,
}

impl Bracket {
    pub const ALL: Self = Self { low: f64::from_bits(1), high: f64::INFINITY };

    /// Narrows this bracket to the likely place of a quantile, judging by a sample from within.
    pub fn around(self, quantile: f64, sample: &mut [f64]) -> Self {
        let size = sample.len() as f64;
        let margin = MARGIN * (size * quantile * (1.0 - quantile)).sqrt() + 1.0;
        let (first, last) = (quantile * size - margin, quantile * size + margin);
        let mut narrowed = self;
        let mut rest = sample;
        if last < size {
            let (smaller, high, _) = rest.select_nth_unstable_by_key(last as usize, order);
            (rest, narrowed.high) = (smaller, *high);
        }
        if first >= 0.0 {
            narrowed.low = *rest.select_nth_unstable_by_key(first as usize, order).1;
        }
        narrowed
    }
}

/// Non-negative floats are ordered like their bits, and integers compare faster.
fn order(value: &f64) -> u64 {
    value.to_bits()
}

/// What one pass learned about the positive values.
pub struct Census {
    pub bracket: Bracket,
    pub total: u64,
    pub below: u64,
    pub on_low: u64,
    pub inside: u64,
    /// 0 if the bracket is a single value.
    pub on_high: u64,
    /// The values inside, or an even sample of at least [`MIN_SAMPLE`] of them.
    pub kept: Vec<f64>,
}

/// With this many values, [`Bracket::around`] always narrows.
pub const MIN_SAMPLE: usize = 64;

/// The two middle values, which are the same if their number is odd. `None` if there are none.
///
/// If the census finds fewer than `n_known` values, the others vanished in rounding and count as 0.
pub fn middle_values(
    first_guess: Bracket,
    n_known: u64,
    mut take_census: impl FnMut(Bracket) -> Result<Census>,
) -> Result<Option<(f64, f64)>> {
    let mut census = take_census(first_guess)?;
    let (n_found, total) = (census.total, census.total.max(n_known));
    if total == 0 {
        return Ok(None);
    }
    let mut select = |rank: u64| {
        let Some(rank) = rank.checked_sub(total - n_found) else { return Ok(0.0) };
        // The answer is always within `bounds`, which every pass shrinks.
        let mut bounds = Bracket::ALL;
        loop {
            match census.locate(rank, &mut bounds) {
                Ok(value) => return Ok(value),
                Err(next) => {
                    census.kept = Vec::new();
                    census = take_census(next)?;
                    if census.total != n_found {
                        return Err(changed_meanwhile());
                    }
                }
            }
        }
    };
    Ok(Some((select((total - 1) / 2)?, select(total / 2)?)))
}

impl Census {
    /// The value of this rank, or else the bracket to try next.
    fn locate(&mut self, rank: u64, bounds: &mut Bracket) -> std::result::Result<f64, Bracket> {
        let Bracket { low, high } = self.bracket;
        let first_inside = self.below + self.on_low;
        let first_on_high = first_inside + self.inside;
        if rank < self.below {
            bounds.high = low;
            Err(*bounds)
        } else if rank < first_inside {
            Ok(low)
        } else if rank < first_on_high {
            let rank = rank - first_inside;
            if self.kept.len() as u64 == self.inside {
                return Ok(*self.kept.select_nth_unstable_by_key(rank as usize, order).1);
            }
            *bounds = self.bracket;
            Err(bounds.around((rank as f64 + 0.5) / self.inside as f64, &mut self.kept))
        } else if rank < first_on_high + self.on_high {
            Ok(high)
        } else {
            bounds.low = high;
            Err(*bounds)
        }
    }
}

/// The root of the mean of two squares that may be beyond floating-point range.
pub fn root_mean_square(smaller: f64, larger: f64) -> f64 {
    let scale = crate::simd::normalizer(larger);
    (((smaller * scale).powi(2) + (larger * scale).powi(2)) / 2.0).sqrt() / scale
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    /// A census that keeps as little as it may, and the least helpful values at that.
    fn grudging_census(sorted: &[f64], bracket: Bracket) -> Census {
        let Bracket { low, high } = bracket;
        let count = |test: &dyn Fn(f64) -> bool| sorted.iter().filter(|&&v| test(v)).count() as u64;
        let inside = sorted.iter().copied().filter(|&v| low < v && v < high);
        Census {
            bracket,
            total: sorted.len() as u64,
            below: count(&|v| v < low),
            on_low: count(&|v| v == low),
            inside: inside.clone().count() as u64,
            on_high: count(&|v| v == high && low < high),
            kept: inside.take(MIN_SAMPLE).collect(),
        }
    }

    #[test]
    fn the_middle_values_are_exact_whatever_the_guess_and_the_sample() {
        for seed in 0..300 {
            let mut random = Random::new(seed, 0);
            let levels = [2, 5, 1_000_000][seed as usize % 3];
            let len = 1 + random.below(700);
            let mut draw = || 1.0 + random.below(levels) as f64;
            let mut sorted: Vec<f64> = (0..len).map(|_| draw()).collect();
            sorted.sort_by(f64::total_cmp);
            let (a, b) = (draw(), draw());
            let guess = Bracket { low: a.min(b), high: a.max(b) };
            let found = middle_values(guess, 0, |bracket| Ok(grudging_census(&sorted, bracket)));
            assert_eq!(found, Ok(Some((sorted[(len - 1) / 2], sorted[len / 2]))));
        }
    }
}
