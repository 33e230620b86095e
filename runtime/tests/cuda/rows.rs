//! Row kernels against the reference, at sizes that reach each strategy.

use tl_kernels::BinaryOp::{Add, Lt, Sub};
use tl_kernels::DType::{BF16, F32, F64, I64};
use tl_kernels::samples::rows::{
    centred_columns, distances, extreme_products, layer_norm, picked, reductions, softmax,
};
use tl_kernels::samples::{Builder, Sample};
use tl_kernels::{Dim, Form, Kernel, ReduceOp, Scalar};

use crate::support::{assert_all_match, assert_strategies, launches_of, simulated, source};

/// Subtracts a running total from each row, and adds the row to that total in place.
fn running_totals(rows: i64, length: i64, strides: [i64; 2]) -> Sample {
    let mut b = Builder::new("running totals", Form::Rows { outer: 1 }, &[rows, length]);
    let (x, total) = (b.load(I64, &strides), b.load(I64, &[1, 0]));
    let (lowered, sum) = (b.binary(Sub, x, total), b.reduce(ReduceOp::Sum, x));
    let (new_total, position) = (b.binary(Add, total, sum), b.index(0, &[length, 1]));
    let is_not_last = b.with_constant(Lt, position, (rows * length - 1) as f64);
    b.check(is_not_last, [position, x]);
    b.overwrite(total, new_total);
    b.overwrite(x, lowered);
    let mut sample = b.finish(0.0);
    sample.kernel.stores[0].per_row = true;
    sample
}

fn along(rows: i64, length: i64) -> Sample {
    running_totals(rows, length, [length, 1])
}

/// One kernel serves all sizes.
fn at_run_time(rows: i64, length: i64) -> Sample {
    layer_norm(rows, length).dense_at_run_time()
}

#[test]
fn each_way_of_taking_rows_point_by_point() {
    let across = |rows, length| running_totals(rows, length, [1, rows]);
    simulated(&[], || {
        assert_strategies(vec![
            ("rows_by_thread", vec![along(300, 5), across(300, 40), at_run_time(300, 7)]),
            ("rows_by_warp", vec![along(11, 101), along(35, 9), at_run_time(9, 17)]),
            ("rows_by_block", vec![along(3, 1001), at_run_time(2, 257), at_run_time(2, 4095)]),
            ("rows_by_full_block", vec![across(2, 300), at_run_time(2, 4097)]),
            (
                "rows_by_many_threads",
                vec![across(37, 500), centred_columns(300, 20), reductions(F64, 1, &[17, 200], &[1, 17])],
            ),
            (
                "rows_by_many_threads rows_by_many_blocks",
                vec![
                    reductions(F32, 1, &[3, 17_001], &[1, 3]),
                    reductions(I64, 1, &[5, 17_001], &[1, 5]).dense_at_run_time(),
                ],
            ),
            ("rows_by_many_blocks", vec![softmax(2, 16_385), at_run_time(1, 16_401)]),
        ]);
    });
}

#[test]
fn each_way_of_taking_rows_in_packs() {
    let two_axes = reductions(BF16, 1, &[3, 5, 24], &[160, 32, 1]);
    simulated(&[], || {
        assert_strategies(vec![
            ("rows_by_thread_in_packs", vec![along(300, 6), at_run_time(300, 8), at_run_time(3, 0)]),
            ("rows_by_warp_in_packs", vec![along(11, 100), softmax(67, 12), two_axes, at_run_time(9, 256)]),
            ("rows_by_block_in_packs", vec![along(3, 1000), at_run_time(2, 260), at_run_time(2, 4096)]),
            ("rows_by_full_block_in_packs", vec![softmax(2, 8000), at_run_time(2, 4100)]),
            ("rows_by_many_blocks_in_packs", vec![along(2, 17_000), picked(1, 20_000, 5), at_run_time(1, 16_400)]),
        ]);
    });
}

#[test]
fn partial_products_of_split_rows_stay_in_range() {
    simulated(&[], || {
        assert_strategies(vec![
            ("rows_by_many_blocks_in_packs", vec![extreme_products(F64, [2, 16_400], [16_400, 1])]),
            ("rows_by_many_threads rows_by_many_blocks", vec![extreme_products(F32, [4, 17_000], [1, 4])]),
        ]);
    });
}

#[test]
fn many_rows_are_coarsened() {
    let samples = [softmax(3_073, 260), distances(1_539, 128, 4)];
    for Sample { kernel, numbers, name, .. } in &samples {
        let threads = launches_of(kernel, numbers).unwrap().iter().map(|run| run.grid[0] * run.threads).sum::<u32>();
        assert!((90_000..110_000).contains(&threads), "{name}: {threads}");
    }
    simulated(&[], || assert_all_match(&samples));
}

#[test]
fn rows_of_any_length_fill_a_gpu() {
    const POINTS: i64 = 1 << 26;
    for strides in [[9, 1], [1, 9]] {
        let kernel = reductions(F32, 1, &[9, 9], &strides).kernel;
        for rows in (1..24).flat_map(|bits| [1 << bits, (1 << bits) + 1]) {
            let axes = [rows, POINTS / rows].map(Dim::Const).into();
            let first = &launches_of(&Kernel { axes, ..kernel.clone() }, &[]).unwrap()[0];
            assert!(first.grid[0] * first.threads >= 1 << 16, "{rows} rows by {strides:?}: {first:?}");
        }
    }
}

#[test]
fn a_cached_row_is_loaded_once() {
    let loads = |length| source(&softmax(4, length).kernel).text.matches("load_pack<4>(in0").count();
    assert_eq!((loads(1_024), loads(100_000)), (1, 3));
}

#[test]
fn a_sum_keeps_its_small_terms() {
    // In a plain f32 sum, every term after the first would be rounded away.
    let mut b = Builder::new("small terms", Form::Rows { outer: 1 }, &[2, 128]);
    let values: Vec<_> = (0..256).map(|i| Scalar::F32(if i < 2 { 1e4 } else { 0.0004 })).collect();
    let x = b.load_values(F32, &values, &[1, 2]);
    let sum = b.reduce(ReduceOp::Sum, x);
    b.store_per_row(F32, &[1], sum);
    simulated(&[], || assert_strategies(vec![("rows_by_thread", vec![b.finish(0.0)])]));
}
