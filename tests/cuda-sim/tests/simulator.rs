//! Tests the `run` script, and runs the Python tests beside this file through it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const FOLDER: &str = env!("CARGO_MANIFEST_DIR");
const SCRATCH: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/cuda-sim");

fn simulated() -> Command {
    let mut command = Command::new(Path::new(FOLDER).join("run"));
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("CUDA_SIM_")) {
        command.env_remove(name);
    }
    command
}

fn succeed(command: &mut Command) {
    let Output { status, stdout, stderr } = command.output().expect("the command should start");
    let output = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    assert!(status.success(), "{command:?} failed with {status}:\n{output}");
}

/// A Python with the tests' requirements, which are installed on first use.
fn python() -> PathBuf {
    fs::create_dir_all(SCRATCH).unwrap();
    let lock = fs::File::create(Path::new(SCRATCH).join("lock")).unwrap();
    lock.lock().unwrap();
    let environment = Path::new(SCRATCH).join("venv");
    let (python, installed) = (environment.join("bin/python"), environment.join("requirements.txt"));
    let wanted = Path::new(FOLDER).join("tests/requirements.txt");
    if fs::read(&installed).ok() != fs::read(&wanted).ok() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&environment));
        succeed(Command::new(&python).args(["-m", "pip", "install", "--quiet", "-r"]).arg(&wanted));
        fs::copy(wanted, installed).unwrap();
    }
    python
}

fn pytest(cuda: &str, architecture: &str, files: &[&str]) {
    succeed(
        simulated()
            .envs([("CUDA_SIM_CUDA", cuda), ("CUDA_SIM_ARCH", architecture), ("CUBIN_CACHE", SCRATCH)])
            .current_dir(Path::new(FOLDER).join("tests"))
            .arg(python())
            // A violation ends the process, and would take captured output with it.
            .args(["-B", "-m", "pytest", "--capture=no", "--tb=short", "-p", "no:cacheprovider"])
            .args(files),
    );
}

const KERNEL_TESTS: &[&str] = &["test_cubin.py", "test_maths.py", "test_cooperation.py"];

#[test]
fn everything_with_cuda_13_on_sm_90() {
    pytest("13", "sm_90", &["."]);
}

#[test]
fn kernels_with_cuda_13_on_sm_120() {
    pytest("13", "sm_120", &[KERNEL_TESTS, &["test_halves.py", "test_tensor_cores.py"]].concat());
}

#[test]
fn kernels_with_cuda_12_on_sm_75() {
    pytest("12", "sm_75", KERNEL_TESTS);
}

#[test]
fn run_keeps_the_folder_the_output_and_the_status() {
    let output =
        simulated().current_dir("/").args(["sh", "-c", r#"test -f "$TL_NVRTC" && pwd; exit 3"#]).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"/\n"[..]));
}
