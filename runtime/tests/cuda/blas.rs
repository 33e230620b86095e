//! Products through cuBLAS, and without it.

use serde_json::Value;
use tl_kernels::BinaryOp::Add;
use tl_kernels::DType::{self, BF16, F16, F32, F64, I64};
use tl_kernels::samples::Sample;
use tl_kernels::samples::products::{Layout, contraction, linear, linear_of, windows};
use tl_runtime::cuda::survey::{self, Architecture};

use crate::products::batched;
use crate::support::{Rerun, assert_all_match, simulator_path};

/// Checks the samples in the simulator, and gives its counts of cuBLAS products and launches for each of the settings.
fn counts<const N: usize>(samples: impl Fn() -> Vec<Sample>, settings: [&[(&str, &str)]; N]) -> Option<[[u64; 2]; N]> {
    let rerun = Rerun::of(|| {
        assert_all_match(&samples());
        String::new()
    })?;
    Some(settings.map(|settings| {
        let file = tempfile::NamedTempFile::new().unwrap();
        // Here cuBLAS keeps 4 MiB for itself, which leaves room on the small GPUs that make small pieces.
        let rerun = rerun.with("CUDA_SIM_ARCH", "sm_80").with("CUDA_SIM_COUNTS", file.path());
        settings.iter().fold(rerun, |rerun, (name, value)| rerun.with(name, value)).answer();
        let counts: Value = serde_json::from_reader(file.reopen().unwrap()).unwrap();
        ["gemms", "launches"].map(|key| counts[key].as_u64().unwrap())
    }))
}

/// 70 rows, 66 columns and a depth of 65, with the strides of each operand and of the result.
fn product(dtypes: [DType; 3], lhs: [i64; 2], rhs: [i64; 2], result: [i64; 2]) -> Sample {
    let operands = [(dtypes[0], &[lhs[0], 0, lhs[1]][..]), (dtypes[1], &[0, rhs[1], rhs[0]][..])];
    let (mut b, product) = contraction("plain", [&[], &[70], &[66], &[65]], operands);
    b.store(dtypes[2], &result, product);
    b.finish(16.0)
}

fn dense(dtypes: [DType; 3]) -> Sample {
    product(dtypes, [65, 1], [66, 1], [66, 1])
}

#[test]
fn strided_matrices_need_no_kernel() {
    let samples = || {
        let layouts = (0..8).map(|bits| [0, 1, 2].map(|which| [[80, 1], [1, 72]][bits >> which & 1]));
        let mut samples: Vec<_> =
            layouts.map(|[lhs, rhs, result]| product([F32; 3], lhs, rhs, result).sized_at_run_time()).collect();
        samples.extend([[F64; 3], [F16; 3], [BF16, BF16, F32]].map(dense));
        samples.push(batched(F32, true, [70, 66, 65]));
        samples
    };
    let Some([counts]) = counts(samples, [&[]]) else { return };
    assert_eq!(counts, [12, 0]);
}

#[test]
fn other_views_and_dtypes_are_copied_first() {
    let samples = || {
        let views = [[1, 1], [130, 2], [-65, 1], [0, 1]];
        let mut samples = Vec::from(views.map(|lhs| product([F32; 3], lhs, [66, 1], [66, 1]).sized_at_run_time()));
        samples.extend([dense([F32, BF16, F32]), product([F32; 3], [65, 1], [132, 2], [1, 70])]);
        samples
    };
    let Some([counts]) = counts(samples, [&[]]) else { return };
    assert_eq!(counts, [6, 6]);
}

#[test]
fn integers_and_cheap_fused_products_stay_with_our_kernels() {
    let samples =
        || vec![dense([I64; 3]), windows(500, 4, 5, 32), linear_of([BF16; 2], Layout::Transposed, [72, 64, 64])];
    let Some([counts]) = counts(samples, [&[]]) else { return };
    assert_eq!(counts, [0, 3]);
}

#[test]
fn an_epilogue_runs_in_the_output_if_that_can_hold_the_sums() {
    let biased = || {
        let (mut b, product) =
            contraction("biased", [&[], &[300], &[132], &[64]], [(F32, &[64, 0, 1]), (F32, &[0, 64, 1])]);
        let bias = b.load(F32, &[0, 1]);
        let sum = b.binary(Add, product, bias);
        b.store(F32, &[132, 1], sum);
        vec![b.finish(16.0)]
    };
    // Scratch memory would hold an eighth of the sums.
    let Some([counts]) = counts(biased, [&[("CUDA_SIM_MEMORY", "5M")]]) else { return };
    assert_eq!(counts, [1, 1]);
}

#[test]
fn an_epilogue_follows_each_piece_whatever_fails() {
    let in_place = || vec![linear(F32, Layout::Transposed, [96, 64, 127])];
    // A piece has room for 64 by 64 sums, and not for all.
    let small = ("CUDA_SIM_MEMORY", "5M");
    let failing = |call| [small, ("CUDA_SIM_FAIL", call)];
    let settings: [&[_]; 7] = [
        &[],
        &[small],
        &failing("cublasGemmStridedBatchedEx:2"),
        &failing("cublasGemmStridedBatchedEx:1"),
        &failing("cublasCreate"),
        &failing("cublasSetMathMode"),
        // There is no room for the workspace of cuBLAS.
        &[("CUDA_SIM_ARCH", "sm_90"), ("CUDA_SIM_MEMORY", "30M")],
    ];
    let Some(counts) = counts(in_place, settings) else { return };
    assert_eq!(counts, [[1, 1], [2, 2], [1, 2], [0, 1], [0, 1], [0, 1], [0, 1]]);
}

#[test]
fn a_batch_is_cut_between_its_matrices() {
    let samples = || {
        let operands = [(F32, &[6_350, 127, 0, 1][..]), (F32, &[0, 0, 1, 40][..])];
        let (mut b, product) = contraction("gaps", [&[3], &[50], &[40], &[127]], operands);
        b.store(F32, &[4_000, 80, 2], product);
        vec![b.finish(32.0)]
    };
    let Some([counts]) = counts(samples, [&[("CUDA_SIM_MEMORY", "5M")]]) else { return };
    assert_eq!(counts, [2, 2]);
}

#[test]
fn it_is_described_or_else_explained() {
    let describe = || {
        assert_all_match(&[dense([F32; 3])]);
        survey::cublas(Some(Architecture(90))).map_or_else(|error| error, |found| found.to_string())
    };
    let Some(rerun) = Rerun::of(describe) else { return };
    let present = rerun.answer();
    assert!(present.starts_with("13.0, at /"), "{present}");
    let nowhere = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV", "PYTHONPATH"];
    let absent = nowhere.iter().fold(rerun, |rerun, name| rerun.without(name));
    let answer = absent.with("LD_LIBRARY_PATH", simulator_path("LD_LIBRARY_PATH")).answer();
    // A machine with a toolkit has one all the same.
    assert!(
        answer.ends_with("`pip install --upgrade 'nvidia-cublas==13.*'`") || answer.contains("libcublas.so"),
        "{answer}"
    );
}

#[test]
fn a_gpu_before_turing_needs_version_12() {
    let find = || survey::cublas(Some(Architecture(70))).map_or_else(|error| error, |found| found.to_string());
    let Some(rerun) = Rerun::of(find) else { return };
    let (with_13, with_12) = (rerun.answer(), rerun.with("CUDA_SIM_DRIVER", "12090").answer());
    let is_explained =
        with_13.contains("too new for sm_70") && with_13.ends_with("`pip install --upgrade nvidia-cublas-cu12`");
    // The machine may have a real one.
    assert!(is_explained || with_13.starts_with("12."), "{with_13}");
    assert!(with_12.starts_with("12.9, at /"), "{with_12}");
}

#[test]
fn a_gpu_from_blackwell_on_needs_version_12_8() {
    let find = || survey::cublas(Some(Architecture(100))).map_or_else(|error| error, |found| found.to_string());
    let Some(rerun) = Rerun::of(find) else { return };
    let named = rerun.with("TL_CUBLAS", simulator_path("LD_LIBRARY_PATH").with_file_name("cublas"));
    let [old, new] = ["12.6", "12.8"].map(|version| named.with("CUDA_SIM_CUBLAS_VERSION", version).answer());
    assert!(old.contains("is cuBLAS 12.6, which is too old for sm_100") && old.contains("correct TL_CUBLAS"), "{old}");
    assert!(new.starts_with("12.8, at /"), "{new}");
    let absent = rerun.with("TL_CUBLAS", "/nowhere").answer();
    assert!(absent.starts_with("there is no libcublas.so at /nowhere"), "{absent}");
}
