//! Generated kernels against the reference: the common samples, and sizes that reach each strategy.

use tl_kernels::BinaryOp::Add;
use tl_kernels::DType::{Bool, F16, F32, F64, I64};
use tl_kernels::cuda::{Launch, needs_wide_source};
use tl_kernels::samples::attention::Heads;
use tl_kernels::samples::products::{Layout, linear};
use tl_kernels::samples::routines::{extreme_scan, scan, scatter, sort, true_positions};
use tl_kernels::samples::rows::{layer_norm, softmax};
use tl_kernels::samples::{self, Builder, Sample, maps};
use tl_kernels::{Affine, Dim, Form, Kernel, Node, NodeId, ReduceOp, Scalar, ScalarType, Store};

use crate::products::batched;
use crate::support::{assert_all_match, assert_strategies, launches_of, simulated, source};

#[test]
fn every_sample_matches_the_reference() {
    simulated(&[], || assert_all_match(&samples::all()));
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
            ("scan_by_threads scan_totals scan_by_threads", vec![extreme_scan(F64, [1, 261, 5])]),
            ("scan_by_warps scan_totals scan_by_warps", vec![extreme_scan(F32, [4, 6_201, 1])]),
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
    simulated(&[], || assert_strategies(vec![("stage_arguments rows_by_many_blocks_in_packs", vec![b.finish(0.0)])]));
}

#[test]
fn indices_are_as_narrow_as_the_sizes_allow() {
    let is_narrow = |kernel: &Kernel| source(kernel).text.contains("typedef int Index;");
    let small = maps::transpose(3, 5);
    assert!(is_narrow(&small.kernel));
    let mut far = small.kernel.clone();
    far.stores[0].at.strides[0] = Dim::Const(1 << 30);
    assert!(!is_narrow(&far));
    assert!(!is_narrow(&Kernel { axes: vec![Dim::Const(1 << 16); 2], ..small.kernel.clone() }));

    let Sample { kernel, numbers, .. } = small.sized_at_run_time();
    assert!(is_narrow(&kernel) && !needs_wide_source(&kernel, &numbers));
    for position in 0..numbers.len() {
        let mut numbers = numbers.clone();
        numbers[position] = Scalar::I64(1 << 31);
        assert!(needs_wide_source(&kernel, &numbers), "n{position}");
    }
}

/// Also stores each point's position, counted from a run-time number that 32 bits cannot hold.
fn with_far_positions(mut sample: Sample) -> Sample {
    let Sample { kernel, numbers, outputs, .. } = &mut sample;
    let at = kernel.stores[0].at.clone();
    kernel.body.push(Node::Index(Affine { offset: Dim::Number(numbers.len()), ..at.clone() }));
    kernel.numbers.push(ScalarType::I64);
    numbers.push(Scalar::I64(1 << 40));
    kernel.stores.push(Store { output: outputs.len(), at, value: NodeId(kernel.body.len() - 1), per_row: false });
    outputs.push(vec![0; outputs[0].len() / kernel.outputs[0].bytes() * I64.bytes()]);
    kernel.outputs.push(I64);
    assert!(needs_wide_source(kernel, numbers));
    sample
}

#[test]
fn a_run_past_32_bits_gets_wide_indices() {
    let samples = [
        maps::bias_gelu(3, 768),
        maps::transpose(33, 40),
        layer_norm(3, 300),
        linear(F32, Layout::Plain, [50, 40, 9]),
        linear(F32, Layout::Transposed, [1, 40, 600]),
        Heads::causal(2, 1, 200, 8).sample(),
    ];
    simulated(&[], || assert_all_match(&samples.map(with_far_positions)));
}

#[test]
fn huge_runs_stay_within_the_limits_of_a_grid() {
    let fused =
        [maps::transpose(2, 2), softmax(2, 2), batched(F32, false, [2, 2, 2]), Heads::causal(2, 2, 2, 2).sample()];
    let routines = [true_positions(I64, 2, 1), scan(ReduceOp::Sum, F32, [2, 2, 2]), sort(F32, false, [2, 2])];
    for sample in fused.into_iter().chain(routines).map(Sample::sized_at_run_time) {
        let (Sample { kernel, name, .. }, entries) = (&sample, source(&sample.kernel).entries);
        let with_extent = |axis: Dim, extent: i64| {
            let (Dim::Number(position), mut numbers) = (axis, sample.numbers.clone()) else { panic!("{name}") };
            numbers[position] = Scalar::I64(extent);
            launches_of(kernel, &numbers)
        };
        let fits = |Launch { grid, entry, .. }: &Launch| {
            grid[0] < 1 << 31 && grid[1] < 1 << 16 && entries.iter().any(|(name, _)| name == entry)
        };
        for axis in &kernel.axes {
            let launches = with_extent(*axis, 600_000_000).unwrap();
            assert!(!launches.is_empty() && launches.iter().all(fits), "{name}: {launches:?}");
        }
        assert!(with_extent(kernel.axes[0], 1 << 50).is_err(), "{name}");
    }
}
