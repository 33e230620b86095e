//! The `tl` command.

mod diagnostic;
mod elaborate;
mod ir;
mod source;
mod syntax;

fn main() {}
