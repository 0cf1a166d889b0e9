//! The omnibus test gives one result, however its work is divided, on every instruction set.

use crate::{
    Block, InstructionSet, OmnibusResult, OmnibusTest, Permutations, Sample, Threads, Values,
    Workers,
};
use rand::prelude::*;
use rand_distr::StandardNormal;

const SIZES: [usize; 2] = [310, 265];
const N_COLUMNS: usize = 37;
const CHANGED_COLUMN: usize = 35;

/// Normal rows, of which y's are shifted in one column.
fn pooled_rows() -> Vec<f64> {
    let mut random = StdRng::seed_from_u64(0);
    let value = |at: usize| {
        let is_shifted = at / N_COLUMNS >= SIZES[0] && at % N_COLUMNS == CHANGED_COLUMN;
        random.sample::<f64, _>(StandardNormal) + if is_shifted { 0.5 } else { 0.0 }
    };
    (0..(SIZES[0] + SIZES[1]) * N_COLUMNS).map(value).collect()
}

fn run(pooled: &[f64], block_rows: usize, workers: &Workers) -> OmnibusResult {
    let permutations = Permutations { count: 1100, seed: 1 };
    let test = OmnibusTest::new(SIZES, None, permutations, workers).unwrap();
    let row = |&row: &usize| &pooled[row * N_COLUMNS..][..N_COLUMNS];
    let sampled = Vec::from_iter(test.sampled_rows.iter().flat_map(row).copied());
    let sampled = Sample::dense("x or y", &sampled, N_COLUMNS).unwrap();
    let scores = test.fit(sampled, workers).unwrap();

    let (x, y) = pooled.split_at(SIZES[0] * N_COLUMNS);
    let [x_sums, y_sums] = [(0, x), (1, y)].map(|(sample, values)| {
        let sums = |(index, values)| {
            let (values, first_row) = (Values::Float64(values), index * block_rows);
            scores.sums(Block { values, sample, first_row, cells: None }, workers).unwrap()
        };
        let add = |a: Vec<u64>, b| a.into_iter().zip(b).map(|(a, b)| a.wrapping_add(b)).collect();
        values.chunks(block_rows * N_COLUMNS).enumerate().map(sums).reduce(add).unwrap()
    });
    test.conclude(sampled, (&scores, [&x_sums, &y_sums]), None, workers).unwrap()
}

#[test]
fn neither_threads_nor_blocks_change_a_bit() {
    let pooled = pooled_rows();
    let whole = run(&pooled, 1000, &Workers::new(Threads::Exactly(1)));
    assert_eq!(whole.hints.columns, [CHANGED_COLUMN]);
    assert_eq!(run(&pooled, 47, &Workers::new(Threads::Exactly(3))), whole);
}

#[test]
fn instruction_sets_differ_only_by_rounding() {
    let pooled = pooled_rows();
    let on = |set| run(&pooled, 1000, &Workers::new(Threads::Exactly(1)).using(set));
    let results = Vec::from_iter(InstructionSet::available().map(on));
    for result in &results {
        assert_eq!(result.views.len(), 12);
        for (view, expected) in result.views.iter().zip(&results[0].views) {
            assert!((view.score - expected.score).abs() < 1e-3, "{}", view.name);
        }
    }
}
