//! Runs compiled functions: their plans, the executor, the devices and memory that it uses, and files.
//!
//! This crate is internal to tl: nothing in it is promised to stay as it is.

pub mod cuda;
pub mod device;
mod executor;
pub mod files;
pub mod host;
mod host_memory;
pub mod interrupt;
mod machine;
mod memory;
pub mod plan;
pub mod report;
mod scratch;
mod signals;
mod status_line;
pub mod value;

pub use executor::RunError;
pub use machine::{Function, GpuPolicy, Machine, Pinning, Tensor, Transfers, Value};
pub use memory::readable_bytes;
pub use signals::handle_signals;
