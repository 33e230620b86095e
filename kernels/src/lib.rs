//! What a fused kernel is, and its two back ends.
//!
//! This crate is internal to tl: nothing in it is promised to stay as it is.

pub mod cpu;
pub mod cuda;
mod dtype;
mod extended;
mod kernel;
mod ops;
#[cfg(feature = "samples")]
pub mod reference;
#[cfg(feature = "samples")]
pub mod samples;

pub use dtype::{DType, Scalar, ScalarType};
pub use kernel::{
    Affine, Attention, AttentionOutput, Backward, Check, Contraction, Dim, Dropout, Fault, Form, Kernel, Load, Member,
    Node, NodeId, Operand, Bitcast, Factorize, Fourier, Substitute, Routine, Scan, Scatter, Sort, Store, TruePositions, Varies,
};
pub use ops::{BinaryOp, ReduceOp, UnaryOp};
