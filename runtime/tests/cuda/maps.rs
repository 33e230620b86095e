//! Map kernels against the reference, at sizes and addresses that reach each strategy.

use tl_kernels::BinaryOp::{Add, Lt};
use tl_kernels::DType::{self, BF16, Bool, F32, F64, I64, U8};
use tl_kernels::samples::maps::{bias_gelu, stencil, swing, transpose};
use tl_kernels::samples::rows::layer_norm;
use tl_kernels::samples::{Builder, Sample};
use tl_kernels::{Form, Node};
use tl_runtime::cuda::Gpu;

use crate::support::{Queued, assert_all_match, assert_strategies, launches_of, simulated};

/// A view that starts at `offset` and has gaps between its rows, with a number for each row, a position and a check.
fn view(dtype: DType, offset: i64, [rows, columns]: [i64; 2], pitch: i64) -> Sample {
    let mut b = Builder::new(format!("a view of {dtype} from {offset} by {pitch}"), Form::Map, &[rows, columns]);
    let matrix = b.random_input(dtype, offset + rows * pitch);
    let (x, of_row) = (b.load_from(matrix, offset, &[pitch, 1], None, None), b.load(dtype, &[1, 0]));
    let (is_less, position) = (b.binary(Lt, x, of_row), b.index(0, &[columns, 1]));
    let least = b.node(Node::Select(is_less, x, of_row));
    let is_expected = b.with_constant(Lt, position, (rows * columns - 1) as f64);
    b.check(is_expected, [position, position]);
    b.store(dtype, &[columns, 1], least);
    b.store(Bool, &[columns, 1], is_less);
    b.finish(0.0)
}

/// Adds two batches of transposed matrices, one of them reversed, to a third in place.
fn transposed_sum(dtype: DType, [rows, columns]: [i64; 2]) -> Sample {
    let mut b = Builder::new(format!("transposed sum of {dtype}"), Form::Map, &[rows, 3, columns]);
    let (x, y) = (b.load(dtype, &[1, rows * columns, rows]), b.load(dtype, &[-1, 0, rows]));
    let (z, sum) = (b.load(dtype, &[columns, rows * columns, 1]), b.binary(Add, x, y));
    let total = b.binary(Add, sum, z);
    b.overwrite(z, total);
    b.finish(1.0)
}

#[test]
fn each_way_of_mapping() {
    let at_run_time = |offset, sizes, pitch| view(F32, offset, sizes, pitch).dense_at_run_time();
    let tiles_at_run_time = |rows, columns| transpose(rows, columns).dense_at_run_time();
    let mut packed = Vec::from([U8, BF16, F32, F64, I64].map(|dtype| view(dtype, 8, [33, 40], 48)));
    packed.extend([swing(1_027), at_run_time(4, [33, 40], 44)]);
    packed.extend([1_024, 2_049, 2_051].map(|points| swing(points).dense_at_run_time()));
    let unpacked = vec![
        view(F32, 1, [33, 40], 48),
        stencil(42),
        at_run_time(2, [33, 40], 44),
        at_run_time(4, [33, 40], 42),
        at_run_time(4, [33, 42], 44),
        at_run_time(4, [3, 40], 44),
        tiles_at_run_time(200, 15),
    ];
    let mut tiled = Vec::from([U8, BF16, F64].map(|dtype| transposed_sum(dtype, [33, 70])));
    tiled.extend([transpose(64, 32), tiles_at_run_time(16, 65)]);
    simulated(&[], || assert_strategies(vec![("map_in_packs", packed), ("map", unpacked), ("map_by_tiles", tiled)]));
}

#[test]
fn a_large_map_with_a_bias_is_coarsened() {
    let samples = [bias_gelu(1_025, 768), bias_gelu(1_001, 301).dense_at_run_time()];
    for Sample { kernel, numbers, name, .. } in &samples {
        let threads = launches_of(kernel, numbers).unwrap().iter().map(|run| run.grid[0] * run.threads).sum::<u32>();
        assert!((90_000..110_000).contains(&threads), "{name}: {threads}");
    }
    simulated(&[], || assert_all_match(&samples));
}

/// The simulator fails a wide access that is not aligned.
#[test]
fn any_buffer_may_start_at_any_element() {
    simulated(&[], || {
        let mut gpu = Gpu::open(0, &Default::default()).unwrap();
        for sample in [bias_gelu(3, 768), layer_norm(3, 768)] {
            for shifted in 0..sample.inputs.len() + sample.outputs.len() {
                let skip = |buffer| if buffer == shifted { 2 * F32.bytes() } else { 0 };
                sample.assert_matches(&Queued::launch_at(&mut gpu, &sample, 0, skip).outputs(&mut gpu), None);
            }
        }
    });
}
