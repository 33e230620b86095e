//! Generated kernels against the reference: the common samples, and sizes that reach each strategy.

use tl_kernels::BinaryOp::{Add, Lt, Sub};
use tl_kernels::DType::{Bool, F16, F32, F64, I64};
use tl_kernels::cuda::{Bindings, Launch, TooLarge, launches, source};
use tl_kernels::samples::products::{Heads, Layout, contraction, convolution, linear, windows};
use tl_kernels::samples::routines::{random_bits, scan, scatter, sort};
use tl_kernels::samples::rows::{centred_columns, layer_norm, picked, reductions, softmax};
use tl_kernels::samples::{self, Builder, Sample, maps};
use tl_kernels::{DType, Dim, Form, Kernel, Node, ReduceOp, Scalar};

use crate::support::{assert_all_match, simulated};

fn launches_of(kernel: &Kernel, numbers: &[Scalar]) -> Result<Vec<Launch>, TooLarge> {
    let (inputs, outputs) = (&vec![0; kernel.inputs.len()], &vec![0; kernel.outputs.len()]);
    launches(kernel, &Bindings { inputs, outputs, numbers, fault: 0, first_check: 0, scratch: 0 })
}

/// Runs the samples of each group, having checked that they use the entry points that it names.
fn assert_strategies(groups: Vec<(&str, Vec<Sample>)>) {
    for (expected, samples) in &groups {
        for sample in samples {
            let launches = launches_of(&sample.kernel, &sample.numbers).unwrap();
            let mut entries: Vec<_> = launches.iter().map(|launch| launch.entry).collect();
            entries.dedup();
            assert_eq!(entries.join(" "), *expected, "{}", sample.name);
        }
    }
    assert_all_match(&groups.into_iter().flat_map(|(_, samples)| samples).collect::<Vec<_>>());
}

#[test]
fn every_sample_matches_the_reference() {
    simulated(&[], || assert_all_match(&samples::all()));
}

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

#[test]
fn each_way_of_taking_rows() {
    let along = |rows, length| running_totals(rows, length, [length, 1]);
    let across = |rows, length| running_totals(rows, length, [1, rows]);
    let at_run_time = |rows, length| layer_norm(rows, length).sized_at_run_time();
    simulated(&[], || {
        assert_strategies(vec![
            ("rows_by_thread", vec![along(300, 5), across(300, 40), at_run_time(300, 16)]),
            ("rows_by_warp", vec![along(11, 100), at_run_time(9, 17)]),
            ("rows_by_block", vec![along(3, 1000), across(2, 300), at_run_time(2, 257)]),
            (
                "rows_by_many_threads",
                vec![across(37, 500), centred_columns(300, 20), reductions(F64, 1, &[17, 200], &[1, 17])],
            ),
            (
                "rows_by_many_blocks",
                vec![along(2, 17_000), softmax(2, 16_385), picked(1, 20_000, 5), at_run_time(1, 16_400)],
            ),
        ]);
    });
}

/// Two batches, with the right operand stored by columns if `transposed`.
fn batched(dtype: DType, transposed: bool, [rows, columns, depth]: [i64; 3]) -> Sample {
    let rhs = if transposed { [columns * depth, 0, depth, 1] } else { [columns * depth, 0, 1, columns] };
    let operands = [(dtype, &[rows * depth, 1, 0, rows][..]), (dtype, &rhs[..])];
    let (mut b, product) = contraction("batched", [&[2], &[rows], &[columns], &[depth]], operands);
    b.store(dtype, &[rows * columns, columns, 1], product);
    b.finish(depth as f64 / 4.0)
}

#[test]
fn each_way_of_multiplying() {
    let plain = |sizes| linear(F32, Layout::Plain, sizes);
    let transposed = |sizes| linear(F32, Layout::Transposed, sizes);
    // One kernel serves all these sizes.
    let at_run_time = |sizes| batched(F32, false, sizes).sized_at_run_time();
    simulated(&[], || {
        assert_strategies(vec![
            ("", vec![at_run_time([0, 3, 3]), at_run_time([50, 0, 40])]),
            ("product_of_short_sums", vec![at_run_time([50, 40, 0]), at_run_time([3, 200, 9])]),
            ("product_by_dots", vec![at_run_time([3, 5, 70])]),
            ("product_by_dots add_parts", vec![at_run_time([1, 1, 9_001]), batched(I64, true, [2, 3, 1_100])]),
            ("vector_times_matrix", vec![at_run_time([1, 130, 33]), batched(F64, true, [1, 35, 50])]),
            ("vector_times_matrix add_parts", vec![plain([1, 260, 200]), transposed([1, 37, 600])]),
            ("matrix_times_vector", vec![at_run_time([131, 1, 40])]),
            ("matrix_times_vector add_parts", vec![at_run_time([40, 1, 300]), plain([34, 1, 520])]),
            ("product_of_few_rows", vec![at_run_time([17, 131, 20])]),
            ("product_of_few_rows add_parts", vec![plain([3, 130, 140])]),
            ("product_of_few_columns", vec![at_run_time([130, 17, 20]), windows(260, 7, 5, 16)]),
            ("product_of_few_columns add_parts", vec![batched(F64, true, [20, 9, 150])]),
            (
                "product_by_tiles",
                vec![
                    at_run_time([49, 33, 17]),
                    transposed([130, 67, 19]),
                    convolution(2, 8, 2, 33),
                    batched(I64, false, [66, 65, 5]),
                ],
            ),
            ("product_by_tiles add_parts", vec![plain([49, 33, 129])]),
        ]);
    });
}

/// The last value is NaN, which only the last query sees.
fn poisoned_last_value(queries: i64) -> Sample {
    let mut sample = Heads::causal(1, queries, 40, 4).sample().sized_at_run_time();
    sample.inputs[2].last_chunk_mut::<4>().unwrap().copy_from_slice(&f32::NAN.to_le_bytes());
    sample
}

#[test]
fn each_way_of_attending() {
    let samples = |queries| {
        let at_run_time = |heads: Heads| heads.sample().sized_at_run_time();
        let wide = Heads { features: 131, ..Heads::causal(1, queries, 6, 2) };
        vec![
            wide.sample(),
            Heads { dtype: F64, mask: Some(Bool), ..wide }.sample(),
            at_run_time(wide),
            at_run_time(Heads { features: 1, ..Heads::causal(2, queries, 70, 67) }),
            at_run_time(Heads { features: 2, ..Heads::causal(1, queries, 3, 0) }),
            at_run_time(Heads::causal(1, queries, 0, 3)),
            poisoned_last_value(queries),
        ]
    };
    simulated(&[], || assert_strategies(vec![("attention_by_query", samples(3)), ("attention_by_tiles", samples(37))]));
}

#[test]
fn each_way_of_scanning() {
    let sums = |extents| scan(ReduceOp::Sum, F32, extents).sized_at_run_time();
    let products = |extents| scan(ReduceOp::Prod, I64, extents);
    simulated(&[], || {
        assert_strategies(vec![
            ("scan_by_threads", vec![sums([300, 32, 1]), sums([3, 127, 90])]),
            ("scan_by_warps", vec![sums([11, 33, 1]), sums([2, 4095, 1])]),
            ("scan_by_threads scan_totals scan_by_threads", vec![sums([2, 8_401, 3]), products([1, 131, 5])]),
            ("scan_by_warps scan_totals scan_by_warps", vec![sums([1, 270_001, 1]), products([3, 6_200, 1])]),
        ]);
    });
}

#[test]
fn each_way_of_sorting_and_scattering() {
    let sorted = |extents| sort(F32, false, extents).sized_at_run_time();
    let added = |extents| scatter(F32, true, extents).sized_at_run_time();
    let set = |extents| scatter(F32, false, extents).sized_at_run_time();
    simulated(&[], || {
        assert_strategies(vec![
            ("sort_tiles", vec![sorted([257, 9]), sorted([130, 10]), sorted([3, 1_153]), sorted([2, 2_304])]),
            ("sort_tiles sort_merge", vec![sorted([3, 2_305]), sorted([2, 7_000]), sort(F64, true, [1, 11_601])]),
            ("sort_tiles scatter", vec![added([1, 1_023, 2]), added([40, 30, 300]), set([5, 2_000, 3])]),
            ("sort_tiles sort_merge scatter", vec![set([9_000, 5_000, 1])]),
            ("sort_tiles scatter_parts scatter", vec![added([1, 1_024, 1]), added([700, 1_100, 2])]),
            ("sort_tiles sort_merge scatter_parts scatter", vec![scatter(F16, true, [4, 9_001, 3])]),
        ]);
    });
}

#[test]
fn arguments_past_the_parameter_limit_are_staged() {
    let mut b = Builder::new("many inputs", Form::Rows { outer: 0 }, &[17_000]);
    // Inputs that are never loaded cost no time to compile.
    (0..1_100).for_each(|_| _ = b.random_input(F32, 1));
    let numbers = [Scalar::Bool(true), Scalar::F32(0.5)].map(|value| b.number(value));
    let [condition, number] = numbers.map(|position| b.node(Node::Number(position)));
    let x = b.load(F32, &[1]);
    let (sum, least) = (b.reduce(ReduceOp::Sum, number), b.reduce(ReduceOp::Min, x));
    let both = b.binary(Add, sum, least);
    b.store_per_row(F32, &[], both);
    b.store_per_row(Bool, &[], condition);
    simulated(&[], || assert_strategies(vec![("stage_arguments rows_by_many_blocks", vec![b.finish(0.0)])]));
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

#[test]
fn indices_are_as_narrow_as_the_constants_allow() {
    let is_narrow = |kernel: &Kernel| source(kernel).text.contains("typedef int Index;");
    let small = maps::transpose(3, 5);
    assert!(is_narrow(&small.kernel));
    assert!(!is_narrow(&small.clone().sized_at_run_time().kernel));
    let mut far = small.kernel.clone();
    far.stores[0].at.strides[0] = Dim::Const(1 << 30);
    assert!(!is_narrow(&far));
    assert!(!is_narrow(&Kernel { axes: vec![Dim::Const(1 << 16); 2], ..small.kernel }));
}

#[test]
fn huge_runs_stay_within_the_limits_of_a_grid() {
    let fused =
        [maps::transpose(2, 2), softmax(2, 2), batched(F32, false, [2, 2, 2]), Heads::causal(2, 2, 2, 2).sample()];
    let routines = [random_bits(2, 0, 0), scan(ReduceOp::Sum, F32, [2, 2, 2]), sort(F32, false, [2, 2])];
    for sample in fused.into_iter().chain(routines).map(Sample::sized_at_run_time) {
        let (Sample { kernel, name, .. }, entries) = (&sample, source(&sample.kernel).entries);
        let with_extent = |axis: Dim, extent: i64| {
            let (Dim::Number(position), mut numbers) = (axis, sample.numbers.clone()) else { panic!("{name}") };
            numbers[position] = Scalar::I64(extent);
            launches_of(kernel, &numbers)
        };
        let fits =
            |Launch { grid, entry, .. }: &Launch| grid[0] < 1 << 31 && grid[1] < 1 << 16 && entries.contains(entry);
        for axis in &kernel.axes {
            let launches = with_extent(*axis, 600_000_000).unwrap();
            assert!(!launches.is_empty() && launches.iter().all(fits), "{name}: {launches:?}");
        }
        assert!(with_extent(kernel.axes[0], 1 << 50).is_err(), "{name}");
    }
}
