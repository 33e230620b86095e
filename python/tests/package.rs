//! Runs the Python tests beside this file that need only NumPy, on the library that cargo has just built.
//! `.ci/run` installs a wheel for the others.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::{env, fs};

const FOLDER: &str = env!("CARGO_MANIFEST_DIR");
const SCRATCH: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/python");

/// A Python with the tests' requirements, which are installed on first use, and with the package.
static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    let environment = Path::new(SCRATCH).join("venv");
    let (python, installed) = (environment.join("bin/python"), environment.join("requirements.txt"));
    let wanted = Path::new(FOLDER).join("tests/requirements.txt");
    fs::create_dir_all(SCRATCH).unwrap();
    let lock = fs::File::create(Path::new(SCRATCH).join("lock")).unwrap();
    lock.lock().unwrap();
    if fs::read(&installed).ok() != fs::read(&wanted).ok() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&environment));
        succeed(Command::new(&python).args(["-m", "pip", "install", "--quiet", "-r"]).arg(&wanted));
        fs::copy(wanted, installed).unwrap();
    }
    link_package();
    python
});

/// Lays the package out as a wheel does.
fn link_package() {
    let package = Path::new(SCRATCH).join("packages/tl_lang");
    fs::create_dir_all(&package).unwrap();
    let library = env::current_exe().unwrap().with_file_name("libtl_python.so");
    let sources = Path::new(FOLDER).join("tl_lang").read_dir().unwrap().map(|entry| entry.unwrap());
    for (name, target) in sources.map(|it| (it.file_name(), it.path())).chain([("_native.abi3.so".into(), library)]) {
        let link = package.join(name);
        if link.read_link().ok().as_ref() != Some(&target) {
            let _ = fs::remove_file(&link);
            std::os::unix::fs::symlink(target, link).unwrap();
        }
    }
}

fn succeed(command: &mut Command) {
    let Output { status, stdout, stderr } = command.output().expect("the command should start");
    let output = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    assert!(status.success(), "{command:?} failed with {status}:\n{output}");
}

/// `python` is a command that ends in the interpreter.
fn pytest(python: &mut Command, arguments: &[&str]) {
    python.env("PYTHONPATH", Path::new(SCRATCH).join("packages")).env("TL_CACHE_DIR", SCRATCH);
    python.env("PYTHONDONTWRITEBYTECODE", "1").env_remove("TL_DEVICE").env_remove("TL_GPU");
    python.current_dir(Path::new(FOLDER).join("tests"));
    succeed(python.args(["-m", "pytest", "--tb=short", "-p", "no:cacheprovider"]).args(arguments));
}

#[test]
fn with_numpy() {
    pytest(&mut Command::new(&*PYTHON), &["with_numpy"]);
}

#[test]
fn on_a_simulated_gpu() {
    for schedule in ["latest", "random:1", "random:2", "random:3"] {
        let mut simulated = Command::new(Path::new(FOLDER).join("../tests/cuda-sim/run"));
        // A violation ends the process, and would take captured output with it.
        pytest(simulated.env("CUDA_SIM_SCHEDULE", schedule).arg(&*PYTHON), &["--capture=no", "on_gpu"]);
    }
}
