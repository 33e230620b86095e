//! `tl doctor` on simulated machines: sound ones, ones that lack something, and broken ones.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{Backend, Outcome, Scratch, named_trials, outcome, tl};

pub fn trials() -> Vec<Trial> {
    named_trials![
        a_sound_machine_is_described_and_passes,
        the_self_test_has_each_kind_of_kernel_and_copy,
        wrong_results_fail_every_check,
        a_failed_call_fails_only_its_check,
        a_gpu_that_dies_is_reported,
        a_machine_without_a_driver_is_sound,
        a_driver_that_will_not_do_is_a_problem,
        an_nvrtc_that_will_not_do_comes_with_its_command,
        an_nvrtc_without_its_built_ins_is_a_problem,
        cublas_and_the_cache_are_optional,
    ]
}

/// With two GPUs, and what the driver counted. Other tests wait for it, so that the kernels are compiled once.
fn sound() -> &'static (String, Value) {
    static SOUND: OnceLock<(String, Value)> = OnceLock::new();
    SOUND.get_or_init(|| {
        let (scratch, mut command) = (Scratch::new(), doctor(&[("CUDA_SIM_GPUS", "2"), ("HF_TOKEN", "a-secret")]));
        let printed = outcome(command.env("CUDA_SIM_COUNTS", scratch.path().join("counts.json"))).printed();
        (printed, scratch.json("counts.json"))
    })
}

/// One GPU, whose little memory keeps the measured copies short.
fn doctor(settings: &[(&str, &str)]) -> Command {
    let mut command = tl(Backend::Simulator);
    command.env("CUDA_SIM_GPUS", "1").env("CUDA_SIM_MEMORY", "64M").envs(settings.iter().copied()).arg("doctor");
    command
}

/// The output of a doctor that finds problems.
#[track_caller]
fn complaints(command: &mut Command) -> String {
    sound();
    let Outcome { status, stdout, stderr, .. } = outcome(command);
    assert_eq!((status, stderr.as_str()), (Some(1), ""), "{stdout}");
    let count = stdout.matches("PROBLEM: ").count();
    assert!(stdout.lines().last().unwrap().contains(&format!(" {count} problem")), "{stdout}");
    stdout
}

#[track_caller]
fn assert_says(printed: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(printed.contains(part), "no `{part}` in:\n{printed}"));
}

/// What follows `name` on its line.
fn row<'a>(printed: &'a str, name: &str) -> &'a str {
    printed.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim()
}

fn library<'a>(printed: &'a str, name: &str) -> &'a Path {
    Path::new(row(printed, name).split_once(", at ").unwrap().1)
}

/// The doctor by itself, with the simulator's driver and no other help from its script.
fn with_only_the_driver() -> Command {
    let mut command = tl(Backend::Cpu);
    command.env("LD_LIBRARY_PATH", library(&sound().0, "driver").with_file_name("driver")).arg("doctor");
    command
}

fn a_sound_machine_is_described_and_passes() {
    let printed = &sound().0;
    assert!(row(printed, "tl").starts_with(env!("CARGO_PKG_VERSION")));
    assert!(["AVX-512", "AVX2", "NEON", "baseline SIMD"].iter().any(|level| row(printed, "CPU").contains(level)));
    assert_eq!(row(printed, "cuda(1)"), "Simulated GPU (sm_90), sm_90, 64.0 MiB");
    for name in ["driver", "NVRTC", "cuBLAS"] {
        let path = library(printed, name);
        assert!(path.is_absolute() && path.is_file() && row(printed, name).contains("13."), "{printed}");
    }
    assert_says(printed, &[" thread", "TL_GPU=require", "suits the driver, and compiles for sm_90"]);
    assert_says(printed, &["Self-test of cuda(1)", "copies to cuda(0)", "copies to cuda(1)", "\nEverything works.\n"]);
    assert!(!printed.contains("a-secret") && !printed.contains("PROBLEM"), "{printed}");
    for route in ["  pinned upload", "  pinned download", "  pageable upload", "  pageable download"] {
        let (speed, rest) = row(printed, route).split_once(" GB/s,").unwrap();
        let overlap: u32 = rest.trim().split_once('%').unwrap().0.parse().unwrap();
        assert!(speed.parse::<f64>().unwrap().is_finite() && overlap <= 100, "{printed}");
    }
}

fn the_self_test_has_each_kind_of_kernel_and_copy() {
    let counts = &sound().1;
    let ways =
        ["host_to_device", "device_to_host"].map(|way| ["pinned", "pageable"].map(|memory| format!("{way}/{memory}")));
    for kind in ways.concat().iter().map(String::as_str).chain(["device_to_device", "peer"]) {
        assert!(counts.pointer(&format!("/{kind}/count")).unwrap().as_u64() > Some(0), "no {kind} in {counts}");
    }
    assert!(counts["gemms"].as_u64() > Some(0));
    let kernels = counts["kernels"].as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
    assert_says(
        &kernels,
        &[
            "map",
            "rows_by",
            "product_by_tiles",
            "vectors_times_matrix_in_packs",
            "product_on_tensor_cores_in_packs",
            "finish_piece",
            "products_side_by_side",
            "copy_lhs",
            "attention_by",
            "attention_on_tensor_cores",
            "true_positions",
            "scan_by",
            "sort_",
            "scatter",
        ],
    );
}

fn wrong_results_fail_every_check() {
    let printed = complaints(&mut doctor(&[("CUDA_SIM_DAMAGE", "1")]));
    // A bad index is reported without a download.
    let passed: Vec<&str> = printed.lines().filter_map(|line| line.strip_suffix(" ok")).map(str::trim).collect();
    assert_eq!(passed, ["a bad index"], "{printed}");
}

fn a_failed_call_fails_only_its_check() {
    let failures = [
        ("cuModuleLoadData", "  staged copies", "while loading a kernel"),
        ("cuMemcpyDtoDAsync", "  copies within it", "error 999"),
    ];
    for (call, check, cause) in failures {
        let printed = complaints(&mut doctor(&[("CUDA_SIM_FAIL", call)]));
        assert_says(row(&printed, check), &["PROBLEM", cause]);
        assert_says(&printed, &["There is 1 problem.", "pageable download"]);
    }
}

fn a_gpu_that_dies_is_reported() {
    let printed = complaints(&mut doctor(&[("CUDA_SIM_FAIL", "cuLaunchKernel=700")]));
    ["  maps", "  a bad index", "  measuring"]
        .iter()
        .for_each(|check| assert_says(row(&printed, check), &["error 700"]));
}

fn a_machine_without_a_driver_is_sound() {
    let result = outcome(tl(Backend::Cpu).env_remove("LD_LIBRARY_PATH").env("CUDA_VISIBLE_DEVICES", "").arg("doctor"));
    let printed = result.stdout;
    assert!(!printed.contains("Self-test") && result.stderr.is_empty(), "{printed}{}", result.stderr);
    // The machine that runs the tests may have a real GPU, which is hidden.
    if ["/dev/nvidiactl", "/dev/dxg"].iter().any(|device| Path::new(device).exists()) {
        return assert_says(&printed, &["PROBLEM"]);
    }
    assert_eq!(result.status, Some(0), "{printed}");
    assert_says(&printed, &["none; if this machine has an NVIDIA GPU,", "\nNVRTC ", "\ncuBLAS ", "the CPU runs"]);
}

fn a_driver_that_will_not_do_is_a_problem() {
    let drivers = [
        (("CUDA_SIM_DRIVER", "11080"), "is for CUDA 11.8, and tl needs 12"),
        (("CUDA_SIM_GPUS", "0"), "sees no GPU"),
        (("CUDA_SIM_FAIL", "cuInit=803"), "does not match its kernel module"),
        (("CUDA_SIM_FAIL", "cuDeviceGetCount"), "counting the GPUs"),
        (("CUDA_SIM_FAIL", "cuDeviceGetName"), "describing a GPU"),
    ];
    for (setting, cause) in drivers {
        let printed = complaints(&mut doctor(&[setting]));
        assert_says(&printed, &[cause, "There is 1 problem."]);
        assert!(library(&printed, "driver").is_file() && !printed.contains("Self-test"), "{printed}");
    }
}

fn an_nvrtc_that_will_not_do_comes_with_its_command() {
    let (for_12, for_13) =
        ("`pip install --upgrade nvidia-cuda-nvrtc-cu12`", "`pip install --upgrade 'nvidia-cuda-nvrtc==13.*'`");
    let too_new = complaints(&mut doctor(&[("CUDA_SIM_DRIVER", "12040")]));
    assert_says(row(&too_new, "NVRTC"), &["is too new for the driver, which is for CUDA 12", for_12]);
    let old_gpu = complaints(&mut doctor(&[("CUDA_SIM_ARCH", "sm_70")]));
    assert_says(row(&old_gpu, "NVRTC"), &["does not compile for sm_70", for_12]);
    let missing = complaints(with_only_the_driver().env("TL_NVRTC", Scratch::new().path()));
    assert_says(row(&missing, "NVRTC"), &["there is no libnvrtc.so at", for_13]);
    assert!(![too_new, old_gpu, missing].concat().contains("Self-test"));
}

/// The cache would hide that, until a program needed a new kernel.
fn an_nvrtc_without_its_built_ins_is_a_problem() {
    let (scratch, whole) = (Scratch::new(), library(&sound().0, "NVRTC"));
    fs::copy(whole, scratch.path().join(whole.file_name().unwrap())).unwrap();
    let printed = complaints(with_only_the_driver().env("TL_NVRTC", scratch.path()));
    assert_says(&printed, &["cannot compile an empty kernel: install it again", "libnvrtc-builtins"]);
}

fn cublas_and_the_cache_are_optional() {
    sound();
    let printed = outcome(&mut doctor(&[("CUDA_SIM_CUBLAS", "0")])).printed();
    assert_says(row(&printed, "cuBLAS"), &["`pip install --upgrade 'nvidia-cublas==13.*'`"]);
    assert_eq!(row(&printed, "  large products"), "ok");

    // With no NVRTC that suits, nothing is compiled.
    let printed = complaints(&mut doctor(&[("TL_CACHE_DIR", "/dev/null/cache"), ("CUDA_SIM_ARCH", "sm_70")]));
    assert_says(&printed, &["/dev/null/cache/kernels cannot be written", "There is 1 problem."]);
}
