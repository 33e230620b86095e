//! Opens NVIDIA's libraries, and calls their functions as cudarc declares them.
//!
//! cudarc declares each function to return an enum of the statuses of one CUDA release. A later library returns
//! others, and a Rust enum with an unlisted value is undefined behaviour as soon as cudarc's own wrapper receives it,
//! before any caller could cast it. So [`call_declared`] takes a function's name and parameter types from cudarc, but
//! receives the status as the integer that it is in C. That is sound because the enums are `repr(u32)`, which is how
//! C returns them, and every `u32` is a valid [`Status`].

use std::error::Error;
use std::fmt;
use std::mem::{self, ManuallyDrop};
use std::path::Path;

use libloading::Library;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// What a function of the driver, NVRTC or cuBLAS returns.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
}

/// The address of a function, without its type.
pub type Symbol = unsafe extern "C" fn();

/// The library is never unloaded, so its symbols stay valid. The error completes a sentence that starts with the path.
pub fn open(path: &Path) -> Result<ManuallyDrop<Library>, String> {
    // SAFETY: the initialisers of NVIDIA's libraries are sound to run.
    let library = unsafe { Library::new(path) };
    let cause = |error: libloading::Error| error.source().map_or(error.to_string(), ToString::to_string);
    library.map(ManuallyDrop::new).map_err(|error| format!("cannot be opened ({})", cause(error)))
}

/// The error completes a sentence about the library.
pub fn symbol(library: &Library, name: &str) -> Result<Symbol, String> {
    // SAFETY: only the address is read here. Whoever calls it gives it its real type first.
    unsafe { library.get::<Symbol>(name) }.map(|symbol| *symbol).map_err(|_| format!("lacks the function {name}"))
}

/// Defines `Symbols`, which holds the addresses of these functions. They are all looked up when the library is
/// opened, so a missing one is an error then, and not a panic in the middle of a run.
macro_rules! symbols {
    ($($name:ident)*) => {
        #[allow(non_snake_case, reason = "the names are NVIDIA's")]
        pub struct Symbols {
            $(pub $name: $crate::cuda::library::Symbol,)*
        }

        impl Symbols {
            /// The library must never be unloaded. The error completes a sentence about it.
            fn find(library: &libloading::Library) -> Result<Self, String> {
                Ok(Self { $($name: $crate::cuda::library::symbol(library, stringify!($name))?,)* })
            }
        }
    };
}

/// `call_declared!(nvrtc, symbols, nvrtcVersion(a, b))` calls `symbols.nvrtcVersion` with the parameter types of
/// `cudarc::nvrtc::sys::nvrtcVersion`, and gives a [`Status`].
macro_rules! call_declared {
    (@infer $argument:expr) => { _ };
    ($library:ident, $symbols:expr, $name:ident($($argument:expr),* $(,)?)) => {{
        use $crate::cuda::library::Declaration;
        let declaration: unsafe fn($($crate::cuda::library::call_declared!(@infer $argument)),*) -> _ =
            cudarc::$library::sys::$name;
        declaration.at($symbols.$name)($($argument),*)
    }};
}

pub(super) use {call_declared, symbols};

/// The type of a function in one of cudarc's `sys` modules that returns a status.
pub trait Declaration {
    /// The C function with the same parameters.
    type Function;

    /// # Safety
    /// The symbol is that of the declared function.
    unsafe fn at(self, symbol: Symbol) -> Self::Function;
}

/// Implements [`Declaration`] for functions of up to this many parameters.
macro_rules! impl_declaration {
    ($($first:ident $($rest:ident)*)?) => {
        impl<StatusEnum, $($first, $($rest),*)?> Declaration for unsafe fn($($first, $($rest),*)?) -> StatusEnum {
            type Function = unsafe extern "C" fn($($first, $($rest),*)?) -> Status;

            unsafe fn at(self, symbol: Symbol) -> Self::Function {
                const { assert!(size_of::<StatusEnum>() == size_of::<Status>()) };
                // SAFETY: the caller vouches for the parameters, and the module's comment for the result.
                unsafe { mem::transmute::<Symbol, Self::Function>(symbol) }
            }
        }
        $(impl_declaration!($($rest)*);)?
    };
}

impl_declaration!(A B C D E F G H I J K L M N O P Q R S T U V W);
