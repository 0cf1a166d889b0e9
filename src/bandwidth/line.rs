//! The median distance in one sorted column, where a census takes linear time.

use std::ops::Range;

use super::selection::{self, Bracket, Census, MIN_SAMPLE};
use crate::distance::Line;
use crate::error::Result;
use crate::memory;
use crate::parallel::Workers;

/// `None` if all values are the same.
pub fn median_on_line(line: &Line, workers: &Workers) -> Result<Option<f64>> {
    let values = line.values.as_slice();
    let runs = values.chunk_by(|a, b| a == b);
    let zeros: u64 = runs.map(|run| n_pairs(run.len())).sum();
    let mut partners = memory::filled(0..0, values.len(), "the median")?;
    let middle = selection::middle_values(Bracket::ALL, 0, |bracket| {
        workers.tick(20.0 * values.len() as f64)?;
        take_census(values, zeros, bracket, &mut partners)
    })?;
    Ok(middle.map(|(lower, upper)| selection::root_mean_square(lower, upper) / line.scale))
}

fn n_pairs(n: usize) -> u64 {
    n as u64 * (n as u64 - 1) / 2
}

/// `partners` receives, for each value, the larger ones at a distance inside the bracket.
fn take_census(
    values: &[f64],
    zeros: u64,
    bracket: Bracket,
    partners: &mut [Range<usize>],
) -> Result<Census> {
    let Bracket { low, high } = bracket;
    // For each limit, the first value that is farther than it. Each only ever moves right.
    let limits = [low.next_down(), low, high.next_down().max(low), high];
    let mut ends = [0; 4];
    let mut within = [0u64; 4];
    for (index, (&value, partners)) in values.iter().zip(partners.iter_mut()).enumerate() {
        for ((end, within), &limit) in ends.iter_mut().zip(&mut within).zip(&limits) {
            *end += values[*end..].iter().take_while(|&&other| other - value <= limit).count();
            *within += (*end - index - 1) as u64;
        }
        *partners = ends[1]..ends[2];
    }

    let inside = within[2] - within[1];
    let capacity = values.len().max(8 * MIN_SAMPLE);
    let stride = (inside.div_ceil(capacity as u64) as usize).max(1);
    let mut kept = memory::with_capacity(capacity, "the median")?;
    let mut skip = 0;
    for (value, partners) in values.iter().zip(partners) {
        let mut next = partners.start + skip;
        while next < partners.end {
            kept.push(values[next] - value);
            next += stride;
        }
        skip = next - partners.end;
    }
    Ok(Census {
        bracket,
        total: n_pairs(values.len()) - zeros,
        below: within[0] - zeros,
        on_low: within[1] - within[0],
        inside,
        on_high: within[3] - within[2],
        kept,
    })
}
