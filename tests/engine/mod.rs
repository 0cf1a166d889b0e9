//! Seeded property tests of the engine against the textbook sums, on every instruction set.

mod omnibus;

use std::collections::HashMap;

use crate::splits::Splits;
use crate::{
    Bandwidth, Block, Design, Estimator, InstructionSet, LandmarkTest, Method, Permutations,
    Points, Pooled, Request, Sample, Selection, Shape, TestResult, Threads, Values, Workers,
    median_bandwidth, mmd_test, mmd2, sampled_rows, witness,
};
use rand::prelude::*;
use rand_distr::{Cauchy, StandardNormal};

const GAUSSIAN: (Shape, Bandwidth) = (Shape::Gaussian, Bandwidth::MEDIAN);

fn one_thread() -> Workers<'static> {
    Workers::new(Threads::Exactly(1))
}

/// Two samples, stored both densely and as CSR.
struct Case {
    n_x: usize,
    n_y: usize,
    n_columns: usize,
    values: Vec<f64>,
    csr: [(Vec<i64>, Vec<i64>, Vec<f64>); 2],
}

impl Case {
    fn random(random: &mut StdRng, [n_x, n_y, n_columns]: [usize; 3]) -> Self {
        let kind = random.random_range(0..5);
        let mut draw = |_| match kind {
            0 => f64::from(random.random_range(0..3)) * 0.1,
            1 => random.sample(Cauchy::new(0.0, 1.0).unwrap()),
            2 => 1e6 + random.sample::<f64, _>(StandardNormal),
            3 if random.random_bool(0.8) => 0.0,
            _ => random.sample(StandardNormal),
        };
        Self::of((0..(n_x + n_y) * n_columns).map(&mut draw).collect(), [n_x, n_y, n_columns])
    }

    /// Like words in documents: the k-th column is in one row out of k.
    fn wordy(random: &mut StdRng, [n_x, n_y, n_columns]: [usize; 3]) -> Self {
        let values = (0..(n_x + n_y) * n_columns).map(|cell| {
            let present = random.random_ratio(1, 1 + (cell % n_columns) as u32);
            if present { random.sample(StandardNormal) } else { 0.0 }
        });
        Self::of(values.collect(), [n_x, n_y, n_columns])
    }

    fn of(values: Vec<f64>, [n_x, n_y, n_columns]: [usize; 3]) -> Self {
        let (x, y) = values.split_at(n_x * n_columns);
        let csr = [x, y].map(|sample| {
            let (mut starts, mut columns, mut stored) = (vec![0], vec![], vec![]);
            for row in sample.chunks(n_columns) {
                for (column, &value) in row.iter().enumerate().filter(|(_, value)| **value != 0.0) {
                    columns.push(column as i64);
                    stored.push(value);
                }
                starts.push(stored.len() as i64);
            }
            (starts, columns, stored)
        });
        Self { n_x, n_y, n_columns, values, csr }
    }

    fn storages(&self) -> [[Sample<'_>; 2]; 2] {
        let (x, y) = self.values.split_at(self.n_x * self.n_columns);
        let sparse = self.csr.each_ref().map(|(starts, columns, values)| {
            Sample::sparse("sample", starts, columns, values, self.n_columns).unwrap()
        });
        [[x, y].map(|values| Sample::dense("sample", values, self.n_columns).unwrap()), sparse]
    }

    fn squared_distances(&self) -> Vec<Vec<f64>> {
        let rows = || self.values.chunks(self.n_columns);
        let distance = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum();
        rows().map(|a| rows().map(|b| distance(a, b)).collect()).collect()
    }

    fn median(&self) -> f64 {
        // Each pair is here twice, which does not move the median.
        let mut all: Vec<f64> =
            self.squared_distances().concat().into_iter().filter(|&d| d > 0.0).collect();
        all.sort_unstable_by(f64::total_cmp);
        if all.is_empty() {
            1.0
        } else {
            all[all.len() / 2 - 1].midpoint(all[all.len() / 2]).sqrt()
        }
    }

    fn kernel(&self, shape: Shape, bandwidth: f64) -> Vec<Vec<f64>> {
        let mut kernel = self.squared_distances();
        for entry in kernel.iter_mut().flatten() {
            *entry = match shape {
                Shape::Gaussian => (-*entry / (2.0 * bandwidth * bandwidth)).exp(),
                Shape::Laplace => (-entry.sqrt() / bandwidth).exp(),
                Shape::Energy => -entry.sqrt(),
            };
        }
        kernel
    }
}

fn textbook_mmd2(kernel: &[Vec<f64>], marked: &[bool], estimator: Estimator) -> f64 {
    let mean = |a: bool, b: bool| {
        let rows = |side| (0..marked.len()).filter(move |&row| marked[row] == side);
        let (mut sum, mut count) = (0.0, 0.0);
        for i in rows(a) {
            let partners = rows(b).filter(|&j| i != j || estimator == Estimator::Biased);
            count += partners.clone().count() as f64;
            sum += partners.map(|j| kernel[i][j]).sum::<f64>();
        }
        sum / count
    };
    mean(true, true) + mean(false, false) - 2.0 * mean(true, false)
}

/// The splits that a test with these settings evaluates, the observed one first.
fn marks(n_x: usize, n_y: usize, permutations: Permutations, len: usize) -> Vec<Vec<bool>> {
    let splits = Splits::new([n_x, n_y, 0], permutations.count, permutations.seed).unwrap();
    let batch = splits.batch(0..len, &one_thread()).unwrap();
    let is_marked =
        |split: usize, row: usize| (batch.block(row / 32)[split] >> (row % 32)) & 1 == 1;
    (0..len).map(|split| (0..n_x + n_y).map(|row| is_marked(split, row)).collect()).collect()
}

fn assert_matches(result: &TestResult, expected: &[f64], context: &str) {
    let null = &expected[usize::from(!result.exact)..];
    let mean = null.iter().sum::<f64>() / null.len() as f64;
    let variance = null.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / null.len() as f64;
    let allowed = (1e-5 * variance.sqrt()).max(1e-12);
    assert!((result.statistic - expected[0]).abs() < 1e-12, "statistic: {context}");
    assert_eq!(result.null_distribution.len(), null.len());
    for (found, expected) in result.null_distribution.iter().zip(null) {
        assert!((found - expected).abs() <= allowed, "{found} is not {expected}: {context}");
    }
    // Within the band of rounding, either side is right.
    let share_from =
        |floor| expected.iter().filter(|&&v| v >= floor).count() as f64 / expected.len() as f64;
    let pvalues = share_from(expected[0] + 1e-12)..=share_from(expected[0] - 1e-12);
    assert!(pvalues.contains(&result.pvalue), "p-value: {context}");
}

fn check_whole_test(seed: u64, shape: [usize; 3], kernel: Shape) {
    let random = &mut StdRng::seed_from_u64(seed);
    let case = Case::random(random, shape);
    let estimator = *[Estimator::Unbiased, Estimator::Biased].choose(random).unwrap();
    let bandwidth =
        Bandwidth { length: None, factor: *[0.03, 1.0, 1.0, 300.0].choose(random).unwrap() };
    let permutations = Permutations { count: random.random_range(1..40), seed };
    let matrix = case.kernel(kernel, case.median() * bandwidth.factor);
    // The energy kernel has no bound, so its accuracy is relative to its largest entry.
    let unit = matrix.iter().flatten().fold(1.0, |largest, entry| entry.abs().max(largest));
    let run = |[x, y]: [Sample; 2], workers: &Workers| {
        let design = Design { estimator, ..Design::full(permutations) };
        let mut result =
            mmd_test(Pooled::new(x, y).unwrap(), (kernel, bandwidth), design, workers).unwrap();
        result.statistic /= unit;
        result.null_distribution.iter_mut().for_each(|value| *value /= unit);
        result
    };

    let first = run(case.storages()[0], &one_thread());
    let n_splits = first.null_distribution.len() + usize::from(!first.exact);
    let splits = marks(case.n_x, case.n_y, permutations, n_splits);
    let expected: Vec<f64> =
        splits.iter().map(|split| textbook_mmd2(&matrix, split, estimator) / unit).collect();
    for set in InstructionSet::available() {
        for samples in case.storages() {
            let result = run(samples, &one_thread().using(set));
            assert_matches(&result, &expected, &format!("seed {seed}, {shape:?}, {}", set.name));
        }
    }
}

#[test]
fn every_null_value_matches_the_textbook_wherever_tile_edges_fall() {
    let sizes = [2, 3, 29, 30, 31, 32, 33, 62, 64, 97];
    for (seed, (n_x, n_y)) in sizes.iter().flat_map(|&m| sizes.map(|n| (m, n))).enumerate() {
        for n_columns in [1, 3, 63 + seed % 4] {
            check_whole_test(
                (seed * 100 + n_columns) as u64,
                [n_x, n_y, n_columns],
                Shape::Gaussian,
            );
        }
    }
}

#[test]
fn every_null_value_of_the_other_kernels_matches_the_textbook() {
    let shapes = [[2, 3, 2], [31, 33, 1], [64, 29, 3], [330, 331, 1], [97, 62, 100]];
    for (seed, shape) in shapes.into_iter().cycle().take(20).enumerate() {
        check_whole_test(seed as u64, shape, Shape::Laplace);
        check_whole_test(seed as u64, shape, Shape::Energy);
    }
}

#[test]
fn every_null_value_matches_the_textbook_in_one_long_column() {
    for seed in 0..24 {
        let (n_x, n_y) = [(330, 331), (2, 670), (600, 72)][seed as usize % 3];
        check_whole_test(seed, [n_x, n_y, 1], Shape::Gaussian);
    }
}

#[test]
fn sparse_rows_with_common_and_rare_columns_give_the_dense_answers() {
    for (seed, shape) in [[3, 4, 50], [70, 90, 400], [1100, 1150, 24]].into_iter().enumerate() {
        let case = Case::wordy(&mut StdRng::seed_from_u64(seed as u64), shape);
        let run = |[x, y]: [Sample; 2], workers: &Workers| {
            let design = Design::full(Permutations { count: 15, seed: 0 });
            let pooled = Pooled::new(x, y).unwrap();
            let test = mmd_test(pooled, GAUSSIAN, design, workers).unwrap();
            (
                test,
                witness(pooled, Points { rows: y, own_sample: None }, GAUSSIAN, workers).unwrap(),
            )
        };
        let (dense, dense_witness) = run(case.storages()[0], &one_thread());
        let expected = [&[dense.statistic], dense.null_distribution.as_slice()].concat();
        for set in InstructionSet::available() {
            let workers = Workers::new(Threads::Exactly(2)).using(set);
            let (sparse, sparse_witness) = run(case.storages()[1], &workers);
            assert_matches(&sparse, &expected, &format!("{shape:?}, {}", set.name));
            assert!(sparse_witness.iter().zip(&dense_witness).all(|(a, b)| (a - b).abs() < 1e-13));
        }
    }
}

#[test]
fn the_median_is_exact() {
    for seed in 0..40 {
        let random = &mut StdRng::seed_from_u64(seed);
        let shape =
            [random.random_range(2..400), random.random_range(2..400), 1 + seed as usize % 3];
        let case = Case::random(random, shape);
        let expected = case.median();
        for (set, [x, y]) in
            InstructionSet::available().flat_map(|set| case.storages().map(|s| (set, s)))
        {
            let found = median_bandwidth(x, Some(y), &one_thread().using(set)).unwrap();
            assert!((found / expected - 1.0).abs() < 1e-13, "seed {seed}, {}", set.name);
        }
    }
}

#[test]
fn whole_number_weights_repeat_rows_in_the_biased_statistic() {
    for (seed, n_columns) in [1, 1, 1, 4, 4, 4].into_iter().enumerate() {
        let random = &mut StdRng::seed_from_u64(seed as u64);
        let case = Case::random(random, [400, 350, n_columns]);
        let weights: Vec<f64> = (0..750).map(|_| f64::from(random.random_range(0..3))).collect();
        let repeated: Vec<usize> =
            (0..750).flat_map(|row| vec![row; weights[row] as usize]).collect();
        let kernel = case.kernel(Shape::Gaussian, case.median());
        let kernel: Vec<Vec<f64>> =
            repeated.iter().map(|&i| repeated.iter().map(|&j| kernel[i][j]).collect()).collect();
        let in_x: Vec<bool> = repeated.iter().map(|&row| row < 400).collect();
        let expected = textbook_mmd2(&kernel, &in_x, Estimator::Biased);

        let [x, y] = case.storages()[0];
        for set in InstructionSet::available() {
            let weights = [Some(&weights[..400]), Some(&weights[400..])];
            let found = mmd2(
                Pooled::new(x, y).unwrap(),
                weights,
                GAUSSIAN,
                Estimator::Biased,
                &one_thread().using(set),
            );
            assert!((found.unwrap() - expected).abs() < 1e-13, "seed {seed}, {}", set.name);
        }
    }
}

#[test]
fn the_thread_count_changes_no_bit() {
    for (seed, shape) in [[500, 430, 4], [2000, 3000, 1], [200, 150, 80]].into_iter().enumerate() {
        let case = Case::random(&mut StdRng::seed_from_u64(seed as u64), shape);
        let [x, y] = case.storages()[0];
        for set in InstructionSet::available() {
            let [one, three] = [1, 3].map(|n_threads| {
                let workers = Workers::new(Threads::Exactly(n_threads)).using(set);
                let permutations = Permutations { count: 999, seed: 0 };
                mmd_test(Pooled::new(x, y).unwrap(), GAUSSIAN, Design::full(permutations), &workers)
                    .unwrap()
            });
            assert!(one == three, "{shape:?}, {}", set.name);
        }
    }
}

#[test]
fn wide_rows_give_the_textbook_null() {
    for (seed, shape) in
        [[100, 93, 96], [130, 101, 517], [97, 160, 111], [96, 96, 128]].into_iter().enumerate()
    {
        check_whole_test(seed as u64, shape, Shape::Gaussian);
    }
}

#[test]
fn the_binned_test_has_the_textbook_statistic() {
    for (seed, shape) in [[400, 371, 3], [9, 700, 2], [650, 67, 5]].into_iter().enumerate() {
        let case = Case::random(&mut StdRng::seed_from_u64(seed as u64), shape);
        let in_x = Vec::from_iter((0..case.n_x + case.n_y).map(|row| row < case.n_x));
        let expected =
            textbook_mmd2(&case.kernel(Shape::Gaussian, case.median()), &in_x, Estimator::Unbiased);
        let run = |[x, y]: [Sample; 2], workers: &Workers| {
            let (pooled, permutations) =
                (Pooled::new(x, y).unwrap(), Permutations { count: 20, seed: 0 });
            let design = Design { method: Method::Binned, ..Design::full(permutations) };
            mmd_test(pooled, GAUSSIAN, design, workers).unwrap()
        };
        let null = run(case.storages()[0], &one_thread()).null_distribution;
        let expected = [&[expected], null.as_slice()].concat();
        for set in InstructionSet::available() {
            for samples in case.storages() {
                let result = run(samples, &one_thread().using(set));
                assert_matches(&result, &expected, &format!("{shape:?}, {}", set.name));
            }
        }
    }
}

fn request(sizes: [usize; 2], factors: &[f64], selection: Selection) -> Request<'_> {
    let (shape, n_landmarks) = (Shape::Gaussian, 256);
    Request { sizes, groups: None, seed: 0, shape, length: None, factors, n_landmarks, selection }
}

#[test]
fn with_every_row_a_landmark_every_null_value_matches_the_textbook() {
    for (seed, shape) in [[3, 4, 2], [50, 41, 9], [33, 70, 130]].into_iter().enumerate() {
        let case = Case::wordy(&mut StdRng::seed_from_u64(seed as u64), shape);
        let (sizes, n_rows) = ([case.n_x, case.n_y], case.n_x + case.n_y);
        let order = sampled_rows(n_rows, n_rows, 0).unwrap();
        let values = order.iter().flat_map(|row| &case.values[row * shape[2]..][..shape[2]]);
        let sampled = Case::of(values.copied().collect(), [n_rows, 0, shape[2]]);
        let splits = marks(case.n_x, case.n_y, Permutations { count: 20, seed: 0 }, 21);
        let (x, y) = case.values.split_at(case.n_x * case.n_columns);
        let storages = [[x, y].map(Values::Float64), case.storages()[1].map(Values::Sparse)];

        // The smaller bandwidth leaves no row near the center, so both kinds of distance are used.
        for (set, factor) in InstructionSet::available().flat_map(|set| [(set, 1.0), (set, 0.1)]) {
            let (workers, kernel) =
                (&one_thread().using(set), case.kernel(Shape::Gaussian, factor * case.median()));
            for ([sampled, _], values) in sampled.storages().into_iter().zip(storages) {
                let factors = [factor];
                let request = request(sizes, &factors, Selection::Uniform);
                let test = LandmarkTest::new(sampled, &request, workers).unwrap();
                let [x, y] = [0, 1].map(|sample| {
                    let block = Block { values: values[sample], sample, first_row: 0, cells: None };
                    test.plan.sums(sampled, block, workers).unwrap()
                });
                let result = test.single([&x, &y], Estimator::Unbiased, 20, workers).unwrap();
                let found = std::iter::once(result.statistic).chain(result.null_distribution);
                for (found, split) in found.zip(&splits) {
                    let expected = textbook_mmd2(&kernel, split, Estimator::Unbiased);
                    assert!((found - expected).abs() < 1e-6, "{shape:?}, {}", set.name);
                }
            }
        }
    }
}

#[test]
fn the_sketch_is_just_below_the_textbook_and_alike_on_every_instruction_set() {
    // The widths leave no, one and most of a vector of columns over.
    for (seed, n_columns) in [64, 33, 111].into_iter().enumerate() {
        let mut random = StdRng::seed_from_u64(seed as u64);
        let (sizes, n_rows) = ([130, 71], 201);
        let draw = |cell| {
            random.sample::<f32, _>(StandardNormal) + 0.3 * f32::from(cell < 130 * n_columns)
        };
        let narrow = Vec::from_iter((0..n_rows * n_columns).map(draw));
        let case =
            Case::of(narrow.iter().map(|&value| value.into()).collect(), [130, 71, n_columns]);
        let take = |rows: &[usize]| {
            Vec::from_iter(
                rows.iter().flat_map(|row| &case.values[row * n_columns..][..n_columns]).copied(),
            )
        };
        let order = sampled_rows(n_rows, n_rows, 0).unwrap();
        let (pool, cut) = (take(&order), 130 * n_columns);
        let statistic = |set| {
            let workers = &one_thread().using(set);
            let pool = Sample::dense("pool", &pool, n_columns).unwrap();
            let request = request(sizes, &[1.0], Selection::PrunedSketch);
            let test = LandmarkTest::new(pool, &request, workers).unwrap();
            assert!(test.plan.parts[0].subspace.is_some());
            let landmarks = take(&Vec::from_iter(test.landmarks.iter().map(|&row| order[row])));
            let sums = |values, sample| {
                let landmarks = Sample::dense("landmarks", &landmarks, n_columns).unwrap();
                let block = Block { values, sample, first_row: 0, cells: None };
                test.plan.sums(landmarks, block, workers).unwrap()
            };
            let x = sums(Values::Float32(&narrow[..cut]), 0);
            assert_eq!(x, sums(Values::Float64(&case.values[..cut]), 0), "{}", set.name);
            let y = sums(Values::Float32(&narrow[cut..]), 1);
            test.single([&x, &y], Estimator::Biased, 1, workers).unwrap().statistic
        };
        let in_x = Vec::from_iter((0..n_rows).map(|row| row < 130));
        let full =
            textbook_mmd2(&case.kernel(Shape::Gaussian, case.median()), &in_x, Estimator::Biased);
        let fastest = statistic(InstructionSet::fastest());
        assert!((0.93 * full..full).contains(&fastest), "{fastest} of {full}");
        for set in InstructionSet::available() {
            assert!((statistic(set) / fastest - 1.0).abs() < 1e-3, "{}", set.name);
        }
    }
}

fn count_subsets(
    splits: impl IntoIterator<Item = Vec<bool>>,
    size: usize,
) -> HashMap<Vec<bool>, f64> {
    let mut counts = HashMap::new();
    for split in splits {
        assert_eq!(split.iter().filter(|&&marked| marked).count(), size);
        *counts.entry(split).or_default() += 1.0;
    }
    counts
}

/// Whether Pearson's statistic is within five standard deviations of its mean, on either side.
fn looks_uniform(counts: &[f64]) -> bool {
    let (expected, freedom) =
        (counts.iter().sum::<f64>() / counts.len() as f64, counts.len() as f64 - 1.0);
    let pearson: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
    (pearson - freedom).abs() < 5.0 * (2.0 * freedom).sqrt()
}

#[test]
fn enumeration_gives_each_split_once_and_the_observed_one_first() {
    for (n_x, n_y, total) in [(2, 2, 6), (5, 5, 252), (9, 3, 220), (2, 68, 2415)] {
        let splits = marks(n_x, n_y, Permutations { count: total - 1, seed: 0 }, total);
        assert!((0..n_x + n_y).all(|row| splits[0][row] == ((row < n_x) == (n_x <= n_y))));
        assert_eq!(count_subsets(splits, n_x.min(n_y)).len(), total);
    }
}

#[test]
fn sampled_splits_are_uniform_over_all_subsets() {
    for (n_x, n_y, total) in [(5, 5, 252), (3, 8, 165), (9, 4, 715), (2, 68, 2415)] {
        let draws = (0..400)
            .flat_map(|seed| marks(n_x, n_y, Permutations { count: 150, seed }, 151).split_off(1));
        let counts = Vec::from_iter(count_subsets(draws, n_x.min(n_y)).into_values());
        assert_eq!(counts.len(), total);
        assert!(looks_uniform(&counts), "{n_x} + {n_y}");
    }
}

#[test]
fn sampled_splits_of_many_rows_favor_no_row_and_no_earlier_split() {
    for (n_x, n_y) in [(500, 500), (333, 700), (1000, 25)] {
        let splits = marks(n_x, n_y, Permutations { count: 8000, seed: 1 }, 8001);
        let (n_rows, share) = (n_x + n_y, n_x.min(n_y) as f64 / (n_x + n_y) as f64);
        // Sums of squared z-scores: of each row being marked, and of its being marked twice running.
        let mut squares = [0.0; 2];
        for row in 0..n_rows {
            let scores = splits[1..]
                .iter()
                .map(|split| (f64::from(split[row]) - share) / (share * (1.0 - share)).sqrt());
            squares[0] += scores.clone().sum::<f64>().powi(2) / 8000.0;
            squares[1] +=
                scores.clone().zip(scores.skip(1)).map(|(a, b)| a * b).sum::<f64>().powi(2)
                    / 7999.0;
        }
        for sum in squares {
            assert!(
                (sum - n_rows as f64).abs() < 5.0 * (2.0 * n_rows as f64).sqrt(),
                "{n_x} + {n_y}"
            );
        }
    }
}
