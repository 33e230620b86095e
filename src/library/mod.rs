//! The evaluator's values, the operations on them, and the built-in functions.
//!
//! An operation folds what is constant and emits IR for the rest, through a [`Context`]. Every function that users can
//! call is written in tl, in `std/`, over a few intrinsics written in Rust. `builtins` says how to add either.

mod assert_close;
mod autocast;
mod bindings;
mod builtins;
mod choices;
mod closure;
mod collections;
mod command_line;
mod complex;
mod context;
mod custom_gradients;
mod deep_map;
mod error;
mod expect;
mod files;
mod gradients;
mod limits;
mod lists_of_strings;
mod numbers;
mod operators;
mod optimizers;
mod placement;
mod predicates;
mod process;
mod pullbacks;
mod scope;
mod sequence;
mod sizes;
mod slices;
mod strings;
mod tensor;
mod text;
mod timing;
mod trees;
mod types;
mod usage;
mod value;
mod vmap;

pub use bindings::Bindings;
pub use builtins::{Builtin, Builtins, Caller, IS_MAIN, LibraryFile, METHOD_PREFIX, MODULES, STR_METHOD_PREFIX};
pub use closure::Closure;
pub use collections::{Key, TENSOR_FIELDS};
pub use command_line::CommandLine;
pub use complex::{Complex, complex_name};
pub use context::{Checkpoint, Context, Site};
pub use error::{Cause, Demand, Error, Result};
pub use files::{LoopCarriedSaves, Observation};
pub use gradients::vjp;
pub use numbers::kind_of_elements;
pub use placement::Home;
pub use scope::{Scope, Time, Variable};
pub use sequence::Sequence;
pub use types::TypeValue;
pub use usage::{Usage, release_strings, usage};
pub use value::{Conflict, Function, Tensor, TensorValue, Value};
