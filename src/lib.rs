//! The tl compiler. A program goes through these modules in order: `syntax`, `elaborate` with its `library` and
//! `autodiff`, `ir` and `passes`. The `driver` takes it through them, and onto a machine of the `tl-runtime` crate.
//!
//! This crate is internal to tl: nothing in it is promised to stay as it is.

// Much of the compiler is reached only from the commands.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod autodiff;
mod batching;
#[cfg(feature = "cli")]
pub mod cli;
mod driver;
mod elaborate;
mod explain;
mod ir;
mod library;
mod passes;
mod source;
mod stack;
mod syntax;

pub use driver::{CompiledFunction, GenericFunction, Notice, Polynomial, ResultType, Session};
pub use elaborate::{CallForm, Extent, Layout, Parameter, Structure, TensorParameter, Vjp};
pub use passes::Settings;
pub use source::{Diagnostic, Sources, did_you_mean};
