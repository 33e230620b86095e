//! The `tl` command.

mod diagnostic;
mod ir;
mod source;
mod syntax;

fn main() {}
