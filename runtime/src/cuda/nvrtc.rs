//! NVIDIA's run-time compiler.

use std::ffi::{CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::ptr;

use cudarc::nvrtc::sys::nvrtcProgram;

use super::library::{self, Status, Version, call_declared, symbols};

symbols! {
    nvrtcVersion nvrtcGetNumSupportedArchs nvrtcGetSupportedArchs
    nvrtcCreateProgram nvrtcCompileProgram nvrtcDestroyProgram
    nvrtcGetProgramLogSize nvrtcGetProgramLog nvrtcGetPTXSize nvrtcGetPTX nvrtcGetCUBINSize nvrtcGetCUBIN
}

/// Calls a function of `cudarc::nvrtc::sys`, and turns a failure into a message.
macro_rules! call {
    ($($call:tt)*) => { check(call_declared!(nvrtc, $($call)*)) };
}

/// What a compilation produces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Artifact {
    Ptx,
    Cubin,
}

pub struct Nvrtc {
    /// A bare name, if it was the system's loader that found it.
    pub path: PathBuf,
    pub version: Version,
    /// What it can compile for: 90 stands for `sm_90`.
    pub architectures: Vec<u32>,
    symbols: Symbols,
}

impl Nvrtc {
    /// The error completes a sentence that starts with the path.
    pub fn open(path: &Path) -> Result<Self, String> {
        let library = library::open(path)?;
        let symbols = Symbols::find(&library)?;
        let (version, architectures) = describe(&symbols).map_err(|error| format!("does not work ({error})"))?;
        // NVRTC opens its built-ins by name, which some wheels cannot resolve unless they are loaded already.
        // If they are not beside it either, the first compilation says so.
        if let Some(real) = path.is_absolute().then(|| path.canonicalize().ok()).flatten() {
            _ = library::open(&real.with_file_name(format!("libnvrtc-builtins.so.{version}")));
        }
        Ok(Self { path: path.into(), version, architectures, symbols })
    }

    /// The error is the compiler's log. Several threads may compile at once.
    pub fn compile(&self, source: &str, options: &[String], artifact: Artifact) -> Result<Vec<u8>, String> {
        let c_string = |text: &str| CString::new(text).map_err(|error| error.to_string());
        let options = options.iter().map(|option| c_string(option)).collect::<Result<Vec<_>, _>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (source, name, mut program) = (c_string(source)?, c"kernel.cu", ptr::null_mut());
        let (symbols, no_headers) = (&self.symbols, ptr::null());
        // SAFETY: the strings are terminated, and the call writes one handle.
        unsafe {
            call!(symbols, nvrtcCreateProgram(&mut program, source.as_ptr(), name.as_ptr(), 0, no_headers, no_headers))
        }?;
        // SAFETY: the program exists, and the options outlive the call.
        let compiled =
            unsafe { call!(symbols, nvrtcCompileProgram(program, options.len() as c_int, options.as_ptr())) };
        let result = match (compiled, artifact) {
            (Ok(()), Artifact::Cubin) => self.cubin(program),
            (Ok(()), Artifact::Ptx) => self.ptx(program).map(String::into_bytes),
            (Err(status), _) => Err(self.log(program).ok().filter(|log| !log.is_empty()).unwrap_or(status)),
        };
        // SAFETY: the program is not used again.
        _ = unsafe { call!(symbols, nvrtcDestroyProgram(&mut program)) };
        result
    }

    fn cubin(&self, program: nvrtcProgram) -> Result<Vec<u8>, String> {
        read_output(
            // SAFETY: the program has been compiled, and the call writes one size.
            |size| unsafe { call!(self.symbols, nvrtcGetCUBINSize(program, size)) },
            // SAFETY: the buffer has that size.
            |buffer| unsafe { call!(self.symbols, nvrtcGetCUBIN(program, buffer)) },
        )
    }

    fn ptx(&self, program: nvrtcProgram) -> Result<String, String> {
        let bytes = read_output(
            // SAFETY: the program has been compiled, and the call writes one size.
            |size| unsafe { call!(self.symbols, nvrtcGetPTXSize(program, size)) },
            // SAFETY: the buffer has that size.
            |buffer| unsafe { call!(self.symbols, nvrtcGetPTX(program, buffer)) },
        );
        Ok(text(&bytes?))
    }

    fn log(&self, program: nvrtcProgram) -> Result<String, String> {
        let bytes = read_output(
            // SAFETY: the program has been compiled, and the call writes one size.
            |size| unsafe { call!(self.symbols, nvrtcGetProgramLogSize(program, size)) },
            // SAFETY: the buffer has that size.
            |buffer| unsafe { call!(self.symbols, nvrtcGetProgramLog(program, buffer)) },
        );
        Ok(text(&bytes?))
    }
}

/// The library's version, and the architectures that it compiles for.
fn describe(symbols: &Symbols) -> Result<(Version, Vec<u32>), String> {
    let (mut major, mut minor, mut count) = (0, 0, 0);
    // SAFETY: it writes two ints.
    unsafe { call!(symbols, nvrtcVersion(&mut major, &mut minor)) }?;
    // SAFETY: it writes one int.
    unsafe { call!(symbols, nvrtcGetNumSupportedArchs(&mut count)) }?;
    let mut architectures = vec![0_u32; count as usize];
    // SAFETY: it writes `count` ints.
    unsafe { call!(symbols, nvrtcGetSupportedArchs(architectures.as_mut_ptr().cast())) }?;
    Ok((Version { major: major.unsigned_abs(), minor: minor.unsigned_abs() }, architectures))
}

/// NVRTC gives each of a program's outputs through two functions: one tells its size, and the other fills a buffer.
fn read_output(
    measure: impl FnOnce(&mut usize) -> Result<(), String>,
    fill: impl FnOnce(*mut c_char) -> Result<(), String>,
) -> Result<Vec<u8>, String> {
    let mut size = 0;
    measure(&mut size)?;
    let mut bytes = vec![0_u8; size];
    fill(bytes.as_mut_ptr().cast())?;
    Ok(bytes)
}

fn text(c_string: &[u8]) -> String {
    String::from_utf8_lossy(c_string).trim_end_matches('\0').into()
}

fn check(status: Status) -> Result<(), String> {
    if status == Status::SUCCESS { Ok(()) } else { Err(format!("NVRTC error {}", status.0)) }
}
