//! Times the kernels on Gaussian rows. Run with `cargo bench`.

use criterion::{Criterion as Bench, Throughput, criterion_group, criterion_main};
use ndarray::Array2;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use scorequant::linalg::Matrix;
use scorequant::objective::Criterion;
use scorequant::runtime::Runtime;
use scorequant::solvers::exchange::{Budget, Scan, descend, nearest};
use scorequant::solvers::intervals;
use scorequant::sums::BinSums;
use scorequant::table::{Array, Basis, Model, Sample, Table};

const ROWS: usize = 100_000;

fn gaussian(width: usize) -> Array2<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    Array2::from_shape_simple_fn((ROWS, width), || {
        (0..12).map(|_| random.random::<f64>() - 0.5).sum()
    })
}

fn kernels(bench: &mut Bench) {
    let runtime = &Runtime::default();
    for (width, bins) in [(3, 8), (8, 32)] {
        let mut group = bench.benchmark_group(format!("{width} columns, {bins} bins"));
        group
            .throughput(Throughput::Elements(ROWS as u64))
            .sample_size(10);
        let scores = gaussian(width);
        let sample = Sample::plain(Array::Double(scores.view()), None);
        let basis = Basis::of(&sample, &Model::free(width, (0..width).collect()), runtime).unwrap();
        let table = Table::new(&sample, &basis, runtime).unwrap();
        let (rows, criterion, metric) = (
            &table.rows,
            Criterion::new(&table, 1.0),
            Matrix::identity(width),
        );
        let mut seeds = Matrix::zeros(bins, width);
        for seed in 0..bins {
            rows.read(seed, &mut seeds[seed]);
        }
        let labels = nearest(rows, &seeds, &metric, runtime).unwrap();
        let cells = BinSums::of_rows(rows, &labels, bins, runtime).unwrap();
        let budget = Budget {
            max_scans: usize::MAX,
            min_gain: 0.0,
        };
        let (values, mut intervals) = (scores.column(0).to_vec(), vec![0u16; ROWS]);

        group.bench_function("assignment", |timer| {
            timer.iter(|| nearest(rows, &seeds, &metric, runtime))
        });
        group.bench_function("cell sums", |timer| {
            timer.iter(|| BinSums::of_rows(rows, &labels, bins, runtime))
        });
        group.bench_function("exchange screen", |timer| {
            timer.iter(|| {
                Scan::new(
                    rows,
                    &labels,
                    &cells.masses(),
                    &seeds,
                    metric.clone(),
                    runtime,
                )
            });
        });
        group.bench_function("exchange to stability", |timer| {
            timer.iter(|| descend(rows, labels.clone(), bins, &criterion, budget, runtime));
        });
        group.bench_function("interval program", |timer| {
            timer.iter(|| intervals::solve(&values, None, bins, &mut intervals, runtime));
        });
    }
}

criterion_group!(benches, kernels);
criterion_main!(benches);
