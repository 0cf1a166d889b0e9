//! Turning kernel values at the landmarks into features whose inner product is the projected kernel.
//!
//! This is a Cholesky factorization of the landmarks' kernel matrix, with pivoting, so that it
//! stops at those that add nothing. It works in *stages* of up to eight landmarks. A stage extends
//! any row's features by one product with its earlier features, whether the row is a landmark that
//! waits for its turn or the sum over a cell.

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::pass::LANES as STRIP;
use super::space::PURPOSE;
use crate::error::Result;
use crate::memory;
use crate::parallel::Workers;
use crate::simd::{Aligned, exp, products};

/// A landmark adds nothing if the others leave less than this of its kernel unexplained. Whitening
/// it would only magnify the rounding of float32.
const TOLERANCE: f64 = 1e-6;
/// A pivot is at least this share of the largest at the start of its stage, which keeps it stable.
const PIVOT_SHARE: f64 = 0.05;
/// About this many landmarks are taken even if fewer lose little enough, since they cost little.
const FEWEST: usize = 64;
const LANES: usize = 8;
const REGISTER_ROWS: usize = 6;
/// The rows of one task.
const TASK_ROWS: usize = 4 * REGISTER_ROWS;
/// The cost of one multiplication and addition.
const PRODUCT_COST: f64 = 0.05;

type Strip = Vec<Aligned<[f64; LANES]>>;

pub struct Whitening {
    stages: Vec<Stage>,
    /// The mean of the probes' kernel values with themselves that the projection loses.
    pub lost: f64,
}

/// How much of rows' kernel values with themselves the projection loses.
#[derive(Clone, Copy)]
pub struct Loss {
    /// On average over the probes.
    pub mean: f64,
    /// For any one landmark that is left out.
    pub largest: f64,
}

struct Stage {
    /// The landmarks that were considered. Each lane belongs to one.
    candidates: [usize; LANES],
    /// The lanes of those that were taken.
    taken: Vec<usize>,
    /// The candidates' earlier features.
    strip: Strip,
    /// For each lane, what a unit of its unexplained kernel value adds to the new features.
    transform: [[f64; LANES]; LANES],
}

/// A row whose features are being built.
struct Growing {
    index: usize,
    features: Vec<f64>,
    /// The kernel values at the current stage's candidates.
    kernel: [f64; LANES],
    /// 1 less the features' squared norm.
    unexplained: f64,
}

impl Growing {
    fn all(indices: std::ops::Range<usize>, most_features: usize) -> Result<Vec<Self>> {
        // Reserving all rows' memory at once turns a shortage into an error, not a kill.
        memory::with_capacity::<f64>(indices.len() * most_features, PURPOSE)?;
        let new = |index| {
            let features = memory::with_capacity(most_features + LANES, PURPOSE)?;
            Ok(Self { index, features, kernel: [0.0; LANES], unexplained: 1.0 })
        };
        indices.map(new).collect()
    }
}

impl Whitening {
    /// Factors exp(`slope` × `distance`) over the first `n_landmarks` rows. The `n_probes` rows
    /// that follow are only projected. Without an `acceptable` loss, it takes all that add anything.
    pub fn new(
        distance: impl Fn(usize, usize) -> f64 + Sync,
        slope: f64,
        [n_landmarks, n_probes]: [usize; 2],
        acceptable: Option<Loss>,
        workers: &Workers,
    ) -> Result<Self> {
        let mut rows = Growing::all(0..n_landmarks + n_probes, n_landmarks)?;
        let (mut stages, mut rank) = (Vec::new(), 0usize);
        let lost = |rows: &[Growing]| {
            let probes = rows[rows.len() - n_probes..].iter();
            probes.map(|row| row.unexplained.max(0.0)).sum::<f64>() / n_probes.max(1) as f64
        };
        while rows.len() > n_probes {
            let waiting = &rows[..rows.len() - n_probes];
            let worst = waiting.iter().map(|row| row.unexplained).fold(0.0, f64::max);
            let mut ceiling = 1.0;
            if let Some(acceptable) = acceptable {
                // The pass takes landmarks in strips, so a stage that fits the last one is free.
                let is_free = rank.next_multiple_of(STRIP) - rank >= LANES;
                let is_enough = worst <= acceptable.largest && lost(&rows) <= acceptable.mean;
                if is_enough && rank + LANES > FEWEST && !is_free {
                    break;
                }
                // Once no row stands out, typical rows capture more than extreme ones. So all that
                // make stable pivots tie, and come in the order given.
                if worst <= acceptable.largest {
                    ceiling = PIVOT_SHARE * worst;
                }
            }
            let mut ranking = Vec::from_iter(0..waiting.len());
            let need = |row: usize| rows[row].unexplained.min(ceiling);
            let worst_first = |&a: &usize, &b: &usize| need(b).total_cmp(&need(a)).then(a.cmp(&b));
            if ranking.len() > LANES {
                ranking.select_nth_unstable_by(LANES, worst_first);
            }
            ranking.truncate(LANES);
            ranking.sort_by(worst_first);
            let chosen = std::array::from_fn(|lane| &rows[ranking[lane % ranking.len()]]);
            let stage = Stage::new(chosen, |a, b| (slope * distance(a, b)).exp(), workers);

            let cost = rows.len() as f64 * (40.0 + PRODUCT_COST * (LANES * rank) as f64);
            workers.run(
                rows.chunks_mut(TASK_ROWS),
                cost,
                || Ok(()),
                |(), rows| {
                    for row in rows.iter_mut() {
                        row.kernel = stage.candidates.map(|other| distance(row.index, other));
                    }
                    dispatch!(workers.level(), simd => {
                        for row in rows.iter_mut() {
                            let exponents = f64x8::load_array(simd, row.kernel) * slope;
                            exp(simd, exponents).store_array(&mut row.kernel);
                        }
                        stage.extend(simd, rows);
                    });
                    Ok(())
                },
            )?;
            workers.tick(cost)?;
            // Dropping the first candidate in any case ends the loop, whatever the rounding.
            let is_waiting =
                |row: &Growing| row.unexplained > TOLERANCE && row.index != stage.candidates[0];
            rows.retain(|row| row.index >= n_landmarks || is_waiting(row));
            rank += stage.taken.len();
            stages.push(stage);
        }
        Ok(Self { stages, lost: lost(&rows) })
    }

    /// The landmarks that add something.
    pub fn landmarks(&self) -> impl Iterator<Item = usize> {
        self.stages.iter().flat_map(|stage| stage.taken.iter().map(|&lane| stage.candidates[lane]))
    }

    /// The inner products of the features of `n_rows` rows. `kernel` replaces its buffer's content
    /// with a row's values at the `kept` landmarks, which are in ascending order. Any values after
    /// those are further features.
    pub fn inner_products(
        &self,
        n_rows: usize,
        kept: &[usize],
        kernel: impl Fn(usize, &mut Vec<f64>) + Sync,
        workers: &Workers,
    ) -> Result<Vec<Vec<f64>>> {
        let column = |landmark| kept.partition_point(|&other| other < landmark);
        let columns = Vec::from_iter(self.landmarks().map(column));
        let rank = columns.len();
        let mut rows = Growing::all(0..n_rows, rank)?;
        let row_cost = PRODUCT_COST * (rank * rank / 2) as f64;
        workers.run(
            rows.chunks_mut(TASK_ROWS),
            n_rows as f64 * row_cost,
            || Ok(()),
            |(), rows| {
                let mut values = Vec::with_capacity(rows.len() * rank);
                let mut given = vec![Vec::new(); rows.len()];
                for (row, all) in rows.iter().zip(&mut given) {
                    kernel(row.index, all);
                    values.extend(columns.iter().map(|&column| all[column]));
                }
                for stage in &self.stages {
                    for (row, values) in rows.iter_mut().zip(values.chunks_exact(rank)) {
                        for (&lane, &value) in stage.taken.iter().zip(&values[stage.strip.len()..])
                        {
                            row.kernel[lane] = value;
                        }
                    }
                    dispatch!(workers.level(), simd => stage.extend(simd, rows));
                }
                for (row, all) in rows.iter_mut().zip(given) {
                    row.features.extend_from_slice(&all[kept.len()..]);
                }
                workers.tick(TASK_ROWS as f64 * row_cost)
            },
        )?;

        let mut matrix = vec![vec![0.0; n_rows]; n_rows];
        let strip_cost = PRODUCT_COST * (LANES * rows[0].features.len() * n_rows / 2) as f64;
        let cost = strip_cost * n_rows.div_ceil(LANES) as f64;
        workers.run(
            matrix.chunks_mut(LANES).enumerate(),
            cost,
            || Ok(()),
            |(), (index, own)| {
                let first = index * LANES;
                let strip = pack(std::array::from_fn(|lane| &rows[first + lane % own.len()]));
                for top in (first..n_rows).step_by(REGISTER_ROWS) {
                    let group = &rows[top..n_rows.min(top + REGISTER_ROWS)];
                    let sums = dispatch!(workers.level(), simd => multiply(simd, group, &strip));
                    for (column, sums) in (top..n_rows).zip(sums) {
                        own.iter_mut().zip(sums).for_each(|(row, sum)| row[column] = sum);
                    }
                }
                workers.tick(strip_cost)
            },
        )?;
        for index in 0..n_rows {
            let (above, rest) = matrix.split_at_mut(index);
            rest[0].iter_mut().zip(above).for_each(|(entry, row)| *entry = row[index]);
        }
        Ok(matrix)
    }
}

impl Stage {
    /// Factors what the earlier stages left of the candidates' kernel matrix. The first candidate
    /// is the most needed.
    fn new(
        rows: [&Growing; LANES],
        kernel: impl Fn(usize, usize) -> f64,
        workers: &Workers,
    ) -> Self {
        let (candidates, strip) = (rows.map(|row| row.index), pack(rows));
        let features = rows.map(|row| row.features.as_slice());
        let explained = dispatch!(workers.level(), simd => {
            products::<_, f64x8<_>, LANES>(simd, features, &strip).map(|sums| sums.to_array())
        });
        let mut left: [[f64; LANES]; LANES] = std::array::from_fn(|a| {
            std::array::from_fn(|b| kernel(candidates[a], candidates[b]) - explained[a][b])
        });
        // What is left of each candidate's column, as a combination of the columns at the start.
        let mut combinations: [[f64; LANES]; LANES] =
            std::array::from_fn(|a| std::array::from_fn(|b| f64::from(a == b)));
        let smallest_pivot = TOLERANCE.max(PIVOT_SHARE * left[0][0]);
        let (mut taken, mut transform) = (Vec::new(), [[0.0; LANES]; LANES]);
        while taken.len() < LANES {
            let step = taken.len();
            let larger = |a: usize, b: usize| if left[b][b] > left[a][a] { b } else { a };
            let pivot = if step == 0 { 0 } else { (1..LANES).fold(0, larger) };
            if left[pivot][pivot] <= smallest_pivot {
                break;
            }
            let root = left[pivot][pivot].sqrt();
            let features = left[pivot].map(|value| value / root);
            let weights = combinations[pivot].map(|value| value / root);
            for a in 0..LANES {
                transform[a][step] = weights[a];
                for b in 0..LANES {
                    left[a][b] -= features[a] * features[b];
                    combinations[a][b] -= features[a] * weights[b];
                }
            }
            taken.push(pivot);
        }
        Self { candidates, taken, strip, transform }
    }

    /// Appends this stage's features to each row, from its `kernel` values.
    #[inline(always)]
    fn extend<S: Simd>(&self, simd: S, rows: &mut [Growing]) {
        for group in rows.chunks_mut(REGISTER_ROWS) {
            let explained = multiply(simd, group, &self.strip);
            for (row, explained) in group.iter_mut().zip(explained) {
                let left = f64x8::load_array(simd, row.kernel) - f64x8::load_array(simd, explained);
                let mut features = f64x8::splat(simd, 0.0);
                for (weights, left) in self.transform.iter().zip(left.to_array()) {
                    features = f64x8::load_array_ref(simd, weights).mul_add(left, features);
                }
                row.unexplained -= (features * features).reduce_sum();
                row.features.extend_from_slice(&features.to_array());
                row.features.truncate(self.strip.len() + self.taken.len());
            }
        }
    }
}

/// The rows' features, side by side.
fn pack(rows: [&Growing; LANES]) -> Strip {
    let features = rows.map(|row| row.features.as_slice());
    (0..features[0].len()).map(|at| Aligned(features.map(|features| features[at]))).collect()
}

/// The inner products of up to [`REGISTER_ROWS`] rows' features with a strip's.
#[inline(always)]
fn multiply<S: Simd>(simd: S, rows: &[Growing], strip: &Strip) -> [[f64; LANES]; REGISTER_ROWS] {
    let features = std::array::from_fn(|index| rows[index.min(rows.len() - 1)].features.as_slice());
    let sums: [f64x8<S>; REGISTER_ROWS] = products(simd, features, strip);
    let mut arrays = [[0.0; LANES]; REGISTER_ROWS];
    for (array, sums) in arrays.iter_mut().zip(sums) {
        sums.store_array(array);
    }
    arrays
}
