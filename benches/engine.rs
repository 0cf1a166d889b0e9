//! Criterion benchmarks of each stage and of the whole test, on one thread: `cargo bench`.

use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use fast_mmd::stages::{
    Digit, Distances, FixedPoint, Kernel, Profile, Radial, Region, Splits, median_of_tiles, sweep,
};
use fast_mmd::{
    Bandwidth, Design, InstructionSet, Permutations, Pooled, Sample, Shape, Threads, Workers,
    mmd_test,
};
use rand::prelude::*;
use rand_distr::StandardNormal;

const PERMUTATIONS: Permutations = Permutations { count: 999, seed: 0 };

fn normal_values(len: usize) -> Vec<f64> {
    StdRng::seed_from_u64(0).sample_iter(StandardNormal).take(len).collect()
}

fn halves(values: &[f64], n_columns: usize) -> Pooled<'_> {
    let (x, y) = values.split_at(values.len() / 2);
    let sample = |values| Sample::dense("sample", values, n_columns).unwrap();
    Pooled::new(sample(x), sample(y)).unwrap()
}

/// 1,000 + 1,000 rows of 10 columns. Tiles are streamed, so each stage from `median` on includes
/// one pass of `distances`, and `block_sums` includes `kernel`.
fn stages(criterion: &mut Criterion) {
    let values = normal_values(2000 * 10);
    let mut group = criterion.benchmark_group("stage");
    for set in InstructionSet::available() {
        let workers = &Workers::new(Threads::Exactly(1)).using(set);
        let distances = Distances::new(&halves(&values, 10), 1.0, workers).unwrap();
        let median = || median_of_tiles(&distances, 0, workers).unwrap().0;
        let profile = Profile { shape: Shape::Gaussian, bandwidth: median().sqrt() };
        let kernel = Radial::new(&distances, profile);
        let splits = Splits::new([1000, 1000, 0], PERMUTATIONS.count, PERMUTATIONS.seed).unwrap();
        let batch = splits.batch(0..1000, workers).unwrap();
        let fixed = FixedPoint::new(&kernel, None, kernel.range(workers).unwrap(), [1000, 1000]);

        let stream = |matrix| {
            sweep(matrix, Region::ALL, 0.0, workers, || Ok(()), |(), _, tile| _ = black_box(tile))
        };
        let mut bench = |stage, run: &dyn Fn()| {
            group.bench_function(BenchmarkId::new(stage, set.name), |bencher| bencher.iter(run));
        };
        bench("distances", &|| _ = black_box(stream(&distances)));
        bench("median", &|| _ = black_box(median()));
        bench("kernel", &|| _ = black_box(stream(&kernel)));
        bench("splits", &|| _ = black_box(splits.batch(0..1000, workers)));
        bench("block_sums", &|| _ = black_box(fixed.sums(Digit::First, &batch, None, workers)));
    }
}

fn whole_tests(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("test");
    let mut bench = |case: String, pooled: Pooled| {
        for set in InstructionSet::available() {
            let workers = Workers::new(Threads::Exactly(1)).using(set);
            group.bench_function(BenchmarkId::new(&case, set.name), |bencher| {
                bencher.iter(|| {
                    let kernel = (Shape::Gaussian, Bandwidth::MEDIAN);
                    mmd_test(pooled, kernel, Design::full(PERMUTATIONS), &workers).unwrap()
                });
            });
        }
    };
    for (n_rows, n_columns) in [(20, 10), (100, 30), (1000, 10), (500, 1), (500, 1024)] {
        let values = normal_values(2 * n_rows * n_columns);
        bench(format!("{n_rows}x{n_columns}"), halves(&values, n_columns));
    }

    // Like text: 150 words a row, drawn from 30,000 whose frequencies fall as 1 / rank.
    let mut random = StdRng::seed_from_u64(0);
    let columns: Vec<i64> =
        (0..1000 * 150).map(|_| 30_000f64.powf(random.random()) as i64 - 1).collect();
    let (values, starts) =
        (normal_values(columns.len()), Vec::from_iter((0..=500).map(|row| row * 150)));
    let sample = |half: usize| {
        let stored = half * 75_000..(half + 1) * 75_000;
        Sample::sparse("sample", &starts, &columns[stored.clone()], &values[stored], 30_000)
            .unwrap()
    };
    bench("500xsparse".into(), Pooled::new(sample(0), sample(1)).unwrap());
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = stages, whole_tests
}
criterion_main!(benches);
