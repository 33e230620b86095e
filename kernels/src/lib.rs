//! What a fused kernel is, and its two back ends.
//!
//! This crate is internal to tl: nothing in it is promised to stay as it is.

mod dtype;

pub use dtype::{DType, Scalar, ScalarType};
