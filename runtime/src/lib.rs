//! Runs plans: their executor, the devices and memory that it uses, and files.
//!
//! This crate is internal to tl: nothing in it is promised to stay as it is.

pub mod cuda;
pub mod device;
pub mod files;
pub mod host;
pub mod plan;
