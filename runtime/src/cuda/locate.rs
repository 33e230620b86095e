//! Where NVIDIA's libraries may be, in the order in which they are looked for.

use std::env;
use std::ffi::OsString;
use std::iter::once_with;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// The file names of one library, and the folders of its wheels.
pub struct Wanted {
    names: [&'static str; 3],
    wheel_folders: [&'static str; 2],
}

pub const NVRTC: Wanted = Wanted {
    names: ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"],
    wheel_folders: ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"],
};

pub const CUBLAS: Wanted = Wanted {
    names: ["libcublas.so.13", "libcublas.so.12", "libcublas.so"],
    wheel_folders: ["nvidia/cu13/lib", "nvidia/cublas/lib"],
};

/// The package folders of the Python that tl is running in.
static OWN_PACKAGES: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Puts these package folders before those that are guessed. Only the first call counts.
pub fn look_for_wheels_in(folders: Vec<PathBuf>) {
    OWN_PACKAGES.get_or_init(|| folders);
}

pub fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The library that the user named, or those in the folder, or under the toolkit, that they named.
pub fn at(wanted: &Wanted, path: &Path) -> Vec<PathBuf> {
    let path = std::path::absolute(path).unwrap_or_default();
    if path.is_file() { vec![path] } else { libraries_in(wanted, [path.clone(), path.join("lib64"), path.join("lib")]) }
}

/// The candidates for a library: paths of files that exist, and then bare names for the system's loader to look for.
pub fn loader_late(wanted: &Wanted) -> impl Iterator<Item = PathBuf> {
    installed(wanted).chain(wanted.names.map(PathBuf::from)).chain(in_hidden_wheels(wanted))
}

/// The same with the bare names first, so that `LD_LIBRARY_PATH` can choose.
pub fn loader_first(wanted: &Wanted) -> impl Iterator<Item = PathBuf> {
    wanted.names.map(PathBuf::from).into_iter().chain(installed(wanted)).chain(in_hidden_wheels(wanted))
}

fn installed(wanted: &Wanted) -> impl Iterator<Item = PathBuf> {
    let toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(variable).map(PathBuf::from);
    let usual = starting_with(Path::new("/usr/local"), "cuda").into_iter().chain(["/opt/cuda".into()]);
    let in_toolkits = toolkits.chain(usual).flat_map(|toolkit| at(wanted, &toolkit));
    in_toolkits.chain(once_with(package_folders).flat_map(|folders| wheels_in(wanted, &folders)))
}

/// A launcher such as pyenv's hides where its packages are. Asking it is slow, so that comes last.
fn in_hidden_wheels(wanted: &Wanted) -> impl Iterator<Item = PathBuf> {
    once_with(ask_python).flat_map(|folders| wheels_in(wanted, &folders))
}

fn libraries_in(wanted: &Wanted, folders: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let files = folders.into_iter().flat_map(|folder| wanted.names.map(|name| folder.join(name)));
    files.filter(|file| file.is_absolute() && file.is_file()).collect()
}

fn wheels_in(wanted: &Wanted, package_folders: &[PathBuf]) -> Vec<PathBuf> {
    let wheels = package_folders.iter().flat_map(|packages| wanted.wheel_folders.map(|wheel| packages.join(wheel)));
    libraries_in(wanted, wheels)
}

fn starting_with(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
    let mut paths: Vec<_> = matching.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn paths_in(name: &str) -> Vec<PathBuf> {
    variable(name).map(|paths| env::split_paths(&paths).filter(|path| path.is_absolute()).collect()).unwrap_or_default()
}

fn python_on_path() -> Option<PathBuf> {
    let programs = paths_in("PATH").into_iter().flat_map(|folder| [folder.join("python3"), folder.join("python")]);
    programs.into_iter().find(|program| program.is_file())
}

/// Where pip installs to, going by the layout of Python's folders.
fn package_folders() -> Vec<PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONUSERBASE"].into_iter().filter_map(variable).map(PathBuf::from);
    let user = env::home_dir().map(|home| home.join(".local"));
    let python = python_on_path().and_then(|program| Some(program.parent()?.parent()?.to_path_buf()));
    // A distribution's Python in /usr installs to /usr/local.
    let prefixes = active.chain(user).chain(python.into_iter().flat_map(|prefix| [prefix.join("local"), prefix]));
    let libraries = prefixes.flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")]);
    let versions = libraries.flat_map(|library| starting_with(&library, "python3"));
    let folders = versions.flat_map(|version| [version.join("site-packages"), version.join("dist-packages")]);
    OWN_PACKAGES.get().into_iter().flatten().cloned().chain(paths_in("PYTHONPATH")).chain(folders).collect()
}

fn ask_python() -> Vec<PathBuf> {
    let ask = |python| {
        Command::new(python).args(["-c", "import sys; print(*sys.path, sep='\\n')"]).stdin(Stdio::null()).output().ok()
    };
    let answer = python_on_path().and_then(ask).map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&answer).lines().map(PathBuf::from).collect()
}
