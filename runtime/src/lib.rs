//! Runs plans: their executor, the devices and memory that it uses, and files.
//!
//! This crate is internal to tl: nothing in it is promised to stay as it is.

mod bytes;
mod cpu;
pub mod cuda;
pub mod device;
mod devices;
mod error;
mod executor;
pub mod files;
pub mod host;
mod host_memory;
pub mod interrupt;
mod kept;
mod machine;
mod memory;
pub mod plan;
mod report;
mod scratch;
mod signals;
mod status_line;
pub mod timing;
pub mod value;

pub use bytes::readable_bytes;
pub use error::RunError;
pub use kept::{Kept, KeptTensor};
pub use machine::{GpuPolicy, Machine, Pinning, Transfers};
pub use report::{Cost, Report};
pub use signals::handle_signals;
