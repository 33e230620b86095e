//! Runs compiled functions: their plans, the executor, and the devices and memory that it uses.
//!
//! This crate is internal to tl: nothing in it is promised to stay as it is.

pub mod cuda;
pub mod device;
mod exchange;
mod executor;
pub mod files;
pub mod host;
mod machine;
mod memory;
pub mod plan;
pub mod process;
pub mod report;
pub mod value;

pub use executor::{RunError, dry_run};
pub use host::{Environment, check_interrupt};
pub use machine::{Function, GpuPolicy, Machine, Pinning, Tensor, Transfers, Value};
pub use memory::readable_bytes;
pub use tl_kernels::cpu::Interrupt;
