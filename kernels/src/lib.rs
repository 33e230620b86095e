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
    Affine, Attention, AttentionOutput, Backward, Bitcast, Check, Contraction, Dim, Dropout, Factorize, Fault, Form,
    Fourier, Kernel, Load, Member, Node, NodeId, Operand, Quantization, Routine, Scan, Scatter, Sort, Store,
    Substitute, TruePositions, Varies,
};
pub use ops::{BinaryOp, ReduceOp, UnaryOp};
