//! A strict simulator of the CUDA driver and cuBLAS. `docs/contributors/simulator.md` is the manual.
//!
//! ```text
//! api       the exported C functions, which check their arguments and queue work
//! driver    contexts, modules, streams and events; runs the work and checks its ordering
//! ptx       parses the PTX that `-lineinfo` embeds in a CUBIN
//! decode    turns one kernel's PTX into operations on whole warps
//! execute   runs a launch, checking every access
//! ```

mod api;
mod counts;
mod decode;
mod driver;
mod error;
mod execute;
mod memory;
mod ptx;
mod rounding;
mod settings;
