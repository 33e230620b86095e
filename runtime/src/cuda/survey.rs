//! What `tl doctor` asks about the driver, the GPUs and the libraries. Each error is worded for the user.
//!
//! The libraries are found just as a run finds them.

use std::fmt;
use std::path::{Path, PathBuf};

use cudarc::driver::sys;

use super::blas::Cublas;
use super::cache::Cache;
pub use super::context::Card;
use super::driver;
use super::library::{self, Declaration, Status, Symbol, Version};
pub use super::target::Architecture;
use super::target::Target;

/// What `tl emit` compiles for.
const WITHOUT_A_GPU: Architecture = Architecture(90);

/// A library that was found: where it is, and its version.
pub struct Found {
    path: PathBuf,
    version: Option<Version>,
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.version {
            Some(version) => write!(f, "{version}, at {}", self.path.display()),
            None => write!(f, "of an unknown version, at {}", self.path.display()),
        }
    }
}

/// The driver's library, even if it will not start. Its version is that of the CUDA that it serves.
pub fn driver() -> Option<Found> {
    // This one symbol is looked up by itself, so that a driver which lacks others is still described.
    let symbol = library::symbol(driver::open()?, "cuDriverGetVersion").ok();
    let (declaration, mut number): (unsafe fn(_) -> _, _) = (sys::cuDriverGetVersion, 0);
    // SAFETY: the symbol is the declared function's. It writes one int, and needs no `cuInit`.
    let is_known = symbol.is_some_and(|symbol| unsafe { declaration.at(symbol)(&mut number) } == Status::SUCCESS);
    let number = number.unsigned_abs();
    let path = symbol.and_then(file_with).unwrap_or_else(|| driver::LIBRARY.into());
    // The real file's name ends in the driver's own version.
    let path = path.canonicalize().unwrap_or(path);
    Some(Found { path, version: is_known.then_some(Version { major: number / 1000, minor: number % 1000 / 10 }) })
}

pub fn is_too_old(driver: &Found) -> bool {
    driver.version.is_some_and(|version| version.major < driver::MIN_MAJOR)
}

/// Starts the driver.
pub fn gpu_count() -> Result<u32, String> {
    driver::start()?;
    match Card::count().map_err(driver::explain)? {
        0 => Err(driver::NO_GPU.into()),
        count => Ok(count),
    }
}

pub fn card(ordinal: u32) -> Result<Card, String> {
    driver::start()?;
    Card::find(ordinal).map_err(driver::explain)
}

/// For a GPU of this architecture, or else for `tl emit`.
fn target(gpu: Option<Architecture>) -> Result<Target, String> {
    Ok(Target { architecture: gpu.unwrap_or(WITHOUT_A_GPU), driver_major: gpu.map(|_| driver::start()).transpose()? })
}

/// The NVRTC that a run would use. It is made to compile a kernel, which shows that its installation is complete.
pub fn nvrtc(gpu: Option<Architecture>) -> Result<Found, String> {
    let compiler = target(gpu)?.find_compiler()?;
    let found = resolve_path(&compiler.nvrtc.path, "nvrtcVersion", compiler.nvrtc.version);
    match compiler.smoke_test() {
        Ok(()) => Ok(found),
        Err(log) => Err(format!("{} cannot compile an empty kernel: install it again\n{log}", found.path.display())),
    }
}

pub fn cublas(gpu: Option<Architecture>) -> Result<Found, String> {
    let cublas = Cublas::find(target(gpu)?)?;
    Ok(resolve_path(&cublas.path, "cublasGetProperty", cublas.version))
}

/// Where compiled kernels are kept, if they can be.
pub fn cache_folder() -> Result<PathBuf, String> {
    Cache::of_user().writable_folder()
}

/// `path` may be a bare name, which the system's loader has resolved.
fn resolve_path(path: &Path, function: &str, version: Version) -> Found {
    let symbol = library::open(path).and_then(|library| library::symbol(&library, function));
    Found { path: symbol.ok().and_then(file_with).unwrap_or_else(|| path.into()), version: Some(version) }
}

/// The loaded library that holds this symbol.
#[cfg(unix)]
fn file_with(symbol: Symbol) -> Option<PathBuf> {
    use std::ffi::{CStr, OsStr};
    use std::os::unix::ffi::OsStrExt;

    // SAFETY: it has only pointers, which may be null.
    let mut info: libc::Dl_info = unsafe { std::mem::zeroed() };
    // SAFETY: it reads nothing at the address, and fills `info`.
    let is_known = unsafe { libc::dladdr(symbol as *const libc::c_void, &mut info) } != 0 && !info.dli_fname.is_null();
    // SAFETY: the name is a C string that lasts as long as the library, which is never unloaded.
    is_known.then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(info.dli_fname) }.to_bytes()).into())
}

#[cfg(not(unix))]
fn file_with(_: Symbol) -> Option<PathBuf> {
    None
}
