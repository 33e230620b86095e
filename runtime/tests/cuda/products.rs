//! tl's own products against the reference, at sizes that reach each strategy.

use tl_kernels::DType::{self, BF16, F16, F32, F64, I64};
use tl_kernels::cuda::{Bindings, Target, joint_launch};
use tl_kernels::samples::Sample;
use tl_kernels::samples::convolutions::Convolution;
use tl_kernels::samples::products::{Layout, contraction, convolution, linear, linear_of, windows};
use tl_runtime::cuda::Gpu;
use tl_runtime::device::Device;

use crate::support::{Queued, assert_all_match, assert_strategies, simulated};

/// Without it, the larger of these products would go to cuBLAS.
const NO_CUBLAS: (&str, &str) = ("TL_CUBLAS", "/nowhere");

/// Two batches, with the right operand stored by columns if `transposed`.
pub fn batched(dtype: DType, transposed: bool, [rows, columns, depth]: [i64; 3]) -> Sample {
    let rhs = if transposed { [columns * depth, 0, depth, 1] } else { [columns * depth, 0, 1, columns] };
    let operands = [(dtype, &[rows * depth, 1, 0, rows][..]), (dtype, &rhs[..])];
    let (mut b, product) = contraction("batched", [&[2], &[rows], &[columns], &[depth]], operands);
    b.store(dtype, &[rows * columns, columns, 1], product);
    b.finish(depth as f64 / 4.0)
}

fn plain(sizes: [i64; 3]) -> Sample {
    linear(F32, Layout::Plain, sizes)
}

fn transposed(sizes: [i64; 3]) -> Sample {
    linear(F32, Layout::Transposed, sizes)
}

#[test]
fn each_way_of_multiplying() {
    // One kernel serves all these sizes.
    let at_run_time = |sizes| batched(F32, false, sizes).sized_at_run_time();
    simulated(&[NO_CUBLAS], || {
        assert_strategies(vec![
            ("", vec![at_run_time([0, 3, 3]), at_run_time([50, 0, 40])]),
            ("product_of_short_sums", vec![at_run_time([50, 40, 0]), at_run_time([3, 200, 9])]),
            ("product_by_dots", vec![at_run_time([3, 5, 70])]),
            ("product_by_dots", vec![at_run_time([1, 1, 9_001]), batched(I64, true, [2, 3, 1_100])]),
            ("product_of_few_rows", vec![at_run_time([17, 131, 20])]),
            ("product_of_few_rows_in_packs finish_product", vec![plain([9, 132, 140])]),
            ("product_of_few_columns", vec![at_run_time([130, 17, 20])]),
            ("product_of_few_columns_in_packs", vec![windows(260, 7, 4, 16)]),
            ("product_of_few_columns_in_packs finish_product", vec![batched(F64, true, [20, 9, 150])]),
            ("product_by_tiles", vec![at_run_time([49, 33, 17]), transposed([130, 67, 19]), convolution(3, 9, 2, 50)]),
            (
                "product_by_tiles_in_packs",
                vec![batched(I64, false, [66, 65, 5]), transposed([1_100, 68, 20]), plain([130, 72, 36])],
            ),
            ("product_by_tiles finish_product", vec![plain([49, 33, 129])]),
        ]);
    });
}

#[test]
fn each_way_of_multiplying_a_few_vectors() {
    let at_run_time = |sizes| batched(F32, false, sizes).sized_at_run_time();
    let of_halves = |sizes| linear_of([BF16; 2], Layout::Transposed, sizes).dense_at_run_time();
    simulated(&[], || {
        assert_strategies(vec![
            (
                "vectors_times_matrix",
                vec![at_run_time([1, 130, 33]), at_run_time([8, 35, 150]), of_halves([3, 40, 70])],
            ),
            ("matrix_times_vectors", vec![at_run_time([131, 1, 40]), at_run_time([40, 5, 300])]),
            (
                "vectors_times_matrix_in_packs",
                vec![plain([1, 260, 300]), transposed([1, 37, 600]), batched(F64, true, [1, 35, 50])],
            ),
            ("vectors_times_matrix_in_packs", vec![of_halves([3, 40, 72]), of_halves([8, 70, 1_032])]),
            ("vectors_times_matrix_in_packs", vec![linear(F16, Layout::Plain, [5, 72, 260])]),
            ("matrix_times_vectors_in_packs", vec![plain([34, 2, 520]), batched(F32, true, [36, 3, 70])]),
        ]);
    });
}

/// Each way for the operands and the result to lie, with tiles that are cut short on every side.
fn layouts_of_halves(dtype: DType, [rows, columns, depth]: [i64; 3]) -> impl Iterator<Item = Sample> {
    (0..4).map(move |bits| {
        let lhs = if bits & 1 == 0 { [depth, 0, 1] } else { [1, 0, rows] };
        let rhs = if bits & 2 == 0 { [0, depth, 1] } else { [0, 1, columns] };
        let (mut b, product) =
            contraction("halves", [&[], &[rows], &[columns], &[depth]], [(dtype, &lhs), (dtype, &rhs)]);
        b.store(F32, &if bits == 1 { [1, rows] } else { [columns, 1] }, product);
        b.finish(depth as f64 / 4.0)
    })
}

#[test]
fn halves_go_to_the_tensor_cores() {
    let at_run_time = |sizes| linear_of([F16; 2], Layout::Plain, sizes).dense_at_run_time();
    let windows = Convolution { dtype: BF16, ..Convolution::new(8, 40, [9, 7]) };
    simulated(&[NO_CUBLAS], || {
        assert_strategies(vec![
            ("product_on_tensor_cores_in_packs", layouts_of_halves(BF16, [72, 40, 136]).collect()),
            (
                "product_on_tensor_cores_in_packs",
                layouts_of_halves(F16, [136, 144, 40]).map(Sample::dense_at_run_time).collect(),
            ),
            ("product_on_tensor_cores", layouts_of_halves(F16, [67, 35, 45]).collect()),
            ("product_on_tensor_cores_in_packs", vec![at_run_time([131, 136, 72]), windows.sample()]),
            (
                "product_on_tensor_cores",
                vec![
                    at_run_time([131, 133, 41]),
                    Convolution { stride: 2, channels: 3, groups: 2, ..windows }.sample(),
                ],
            ),
            ("product_on_tensor_cores_in_packs finish_product", vec![at_run_time([17, 24, 1_096])]),
        ]);
    });
}

#[test]
fn products_of_a_few_vectors_share_a_launch() {
    let beside = |rows| Sample::parallel(&[[rows, 40, 520], [rows, 96, 1_032], [rows, 33, 64]].map(transposed));
    let launches = [1, 8, 9].map(|rows| {
        let Sample { kernel, numbers, .. } = &beside(rows);
        let (inputs, outputs) = (&[0; 12], &[0; 3]);
        joint_launch(
            kernel,
            Target::MODERN,
            &Bindings { inputs, outputs, numbers, fault: 0, first_check: 0, scratch: 0 },
        )
    });
    assert!(matches!(launches, [Some(_), Some(_), None]));
    simulated(&[], || assert_all_match(&[1, 8, 9].map(beside)));
}

#[test]
fn older_gpus_multiply_halves_without_them() {
    let samples =
        || [linear_of([BF16; 2], Layout::Transposed, [70, 72, 40]), linear_of([F16; 2], Layout::Plain, [3, 72, 40])];
    simulated(&[NO_CUBLAS, ("CUDA_SIM_ARCH", "sm_75")], || assert_all_match(&samples()));
}

#[test]
fn a_misaligned_buffer_compiles_the_entry_point_for_it() {
    simulated(&[NO_CUBLAS], || {
        let mut gpu = Gpu::open(0, &Default::default()).unwrap();
        for sizes in [[40, 48, 64], [2, 48, 64]] {
            let sample = linear_of([BF16; 2], Layout::Transposed, sizes);
            let before = gpu.compile_counts();
            for (misaligned, modules) in [(None, 1), (Some(0), 2), (Some(1), 2), (Some(3), 2)] {
                let queued =
                    Queued::launch_at(&mut gpu, &sample, 0, |buffer| if Some(buffer) == misaligned { 2 } else { 0 });
                sample.assert_matches(&queued.outputs(&mut gpu), None);
                let counts = gpu.compile_counts();
                assert_eq!(counts.compiled + counts.cached - before.compiled - before.cached, modules);
            }
        }
    });
}
