//! Finding the driver and NVRTC, and what is said when either will not do.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tl_runtime::cuda::Gpu;

use crate::support::{Rerun, simulator_path};

const OPENED: &str = "opened";

fn open(ordinal: u32) -> String {
    Gpu::open(ordinal, &Default::default()).err().unwrap_or(OPENED.into())
}

#[track_caller]
fn assert_says(rerun: &Rerun, parts: &[&str]) {
    let message = rerun.answer();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

fn nvrtc_library() -> PathBuf {
    let path = simulator_path("TL_NVRTC");
    if path.is_dir() { path.join("libnvrtc.so.13") } else { path }
}

fn link(target: &Path, path: &Path) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    symlink(target, path).unwrap();
}

/// Builds a library that, like a toolkit's stub, has the driver's soname and a `cuInit` that returns 34. It has no
/// other function.
fn build_stub(path: &Path) {
    let source = path.with_file_name("stub.c");
    fs::write(&source, "int cuInit(unsigned flags) { return 34; }").unwrap();
    let flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o"];
    assert!(Command::new("cc").args(flags).arg(path).arg(source).status().unwrap().success());
}

fn is_driver_installed() -> bool {
    // SAFETY: the driver's initialisers are sound to run.
    unsafe { cudarc::driver::sys::is_culib_present() }
}

#[test]
fn a_missing_driver_is_explained() {
    assert_eq!(open(0).starts_with("no NVIDIA driver was found"), !is_driver_installed());
}

#[test]
fn a_driver_that_will_not_do_is_explained() {
    let Some(rerun) = Rerun::of(|| open(1)) else { return };
    assert_eq!(rerun.answer(), OPENED);
    assert_says(&rerun.with("CUDA_SIM_GPUS", "1"), &["there is no cuda(1)", "sees only cuda(0)"]);
    assert_says(&rerun.with("CUDA_SIM_DRIVER", "11080"), &["is for CUDA 11.8", "525 or later"]);
    for (status, cause) in [(34, "toolkit's stub"), (100, "sees no GPU"), (803, "does not match"), (999, "error 999")] {
        assert_says(&rerun.with("CUDA_SIM_FAIL", format!("cuInit={status}")), &[cause]);
    }
    assert_says(&rerun.with("CUDA_SIM_FAIL", "cuDevicePrimaryCtxRetain=2"), &["too little free memory"]);
    assert_says(&rerun.with("CUDA_SIM_FAIL", "cuStreamCreate:2=999"), &["failed while creating a stream"]);
}

#[test]
fn a_missing_function_is_named_before_any_is_called() {
    let Some(rerun) = Rerun::of(|| open(0)) else { return };
    let folder = tempfile::tempdir().unwrap();
    build_stub(&folder.path().join("libcuda.so.1"));
    assert_says(&rerun.with("LD_LIBRARY_PATH", folder.path()), &["driver lacks the function cuDriverGetVersion"]);
}

/// cudarc finds it as `libcuda.so`. The simulator plays the stub here, since it has every function.
#[test]
fn a_stub_by_itself_is_explained() {
    let Some(rerun) = Rerun::of(|| open(0)) else { return };
    let stubs = tempfile::tempdir().unwrap();
    link(&simulator_path("LD_LIBRARY_PATH").join("libcuda.so"), &stubs.path().join("libcuda.so"));
    let answer = rerun.with("LD_LIBRARY_PATH", stubs.path()).with("CUDA_SIM_FAIL", "cuInit=34").answer();
    assert_eq!(answer.contains("toolkit's stub, not a driver: take its `stubs` folder off"), !is_driver_installed());
}

/// A toolkit's `stubs` folder is often on the path before the driver's.
#[test]
fn a_stub_beside_a_driver_is_passed_over() {
    let Some(rerun) = Rerun::of(|| open(0)) else { return };
    let stubs = tempfile::tempdir().unwrap();
    build_stub(&stubs.path().join("libcuda.so"));
    let path = env::join_paths([stubs.path(), &simulator_path("LD_LIBRARY_PATH")]).unwrap();
    assert_eq!(rerun.with("LD_LIBRARY_PATH", path).answer(), OPENED);
}

/// cudarc's enum ends at 999, and has no 721. The simulator has a text only for 721.
#[test]
fn a_status_that_cudarc_does_not_know_is_reported_by_its_number() {
    let Some(rerun) = Rerun::of(|| open(0)) else { return };
    let failing = |call| rerun.with("CUDA_SIM_FAIL", call);
    assert_says(&failing("cuInit=4321"), &["did not start: CUDA error 4321"]);
    assert_says(&failing("cuMemHostAlloc=65538"), &["while pinning memory: CUDA error 65538"]);
    assert_says(&failing("cuStreamCreate=721"), &["while creating a stream", "tensor memory (CUDA error 721)"]);
}

#[test]
fn an_nvrtc_that_will_not_do_is_explained() {
    let Some(rerun) = Rerun::of(|| open(0)) else { return };
    let too_new = ["is too new for the driver, which is for CUDA 12", "pip install --upgrade nvidia-cuda-nvrtc-cu12"];
    assert_says(&rerun.with("CUDA_SIM_DRIVER", "12040"), &too_new);
    assert_says(&rerun.with("CUDA_SIM_ARCH", "sm_70"), &["does not compile for sm_70", "nvidia-cuda-nvrtc-cu12"]);
    assert_says(&rerun.with("CUDA_SIM_ARCH", "sm_990"), &["is too old for sm_990", "pip install --upgrade"]);

    let named = |path: &Path| rerun.with("TL_NVRTC", path);
    assert_says(&named(Path::new("/nowhere")), &["there is no libnvrtc.so at /nowhere: correct TL_NVRTC"]);
    assert_says(&named(&Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml")), &["Cargo.toml cannot be opened"]);
    assert_says(&named(&simulator_path("LD_LIBRARY_PATH").join("libcuda.so.1")), &["lacks the function nvrtcVersion"]);
}

#[test]
fn nvrtc_is_found_where_it_is_usually_installed() {
    let Some(rerun) = Rerun::of(|| open(0)) else { return };
    let (library, root) = (nvrtc_library(), tempfile::tempdir().unwrap());
    assert_eq!(rerun.with("TL_NVRTC", &library).answer(), OPENED);
    assert_eq!(rerun.with("TL_NVRTC", library.parent().unwrap()).answer(), OPENED);

    // No NVRTC suits this GPU, so the message names each one that was found, whatever else the machine has.
    let bare = rerun.without("TL_NVRTC").with("CUDA_SIM_ARCH", "sm_990").with("PATH", "").with("HOME", root.path());
    let wheel = "lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13";
    let places = [
        ("CUDA_HOME", "lib64/libnvrtc.so"),
        ("CUDA_PATH", "lib/libnvrtc.so.13"),
        ("CONDA_PREFIX", "lib/libnvrtc.so.12"),
        ("VIRTUAL_ENV", wheel),
        ("HOME", ".local/lib/python3.9/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"),
        ("PYTHONPATH", "nvidia/cu13/lib/libnvrtc.so.13"),
    ];
    for (variable, place) in places {
        let (folder, path) = (root.path().join(variable), root.path().join(variable).join(place));
        link(&library, &path);
        assert_says(&bare.with(variable, folder), &[path.to_str().unwrap()]);
    }

    let packages = root.path().join("PYTHONPATH");
    for (prefix, found) in [("VIRTUAL_ENV", wheel), ("launcher", "PYTHONPATH/nvidia")] {
        let python = root.path().join(prefix).join("bin/python3");
        fs::create_dir_all(python.parent().unwrap()).unwrap();
        fs::write(&python, format!("#!/bin/sh\necho '{}'\n", packages.display())).unwrap();
        fs::set_permissions(&python, fs::Permissions::from_mode(0o755)).unwrap();
        assert_says(&bare.with("PATH", python.parent().unwrap()), &[found]);
    }

    let driver = simulator_path("LD_LIBRARY_PATH");
    let loader_path = env::join_paths([&driver, library.parent().unwrap()]).unwrap();
    assert_says(&bare.with("LD_LIBRARY_PATH", loader_path), &["at libnvrtc.so.13"]);
    assert_says(&bare.with("LD_LIBRARY_PATH", driver), &["run `pip install", "or set TL_NVRTC"]);
}
