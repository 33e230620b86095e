//! The `tl` command.

mod diagnostic;
mod source;
mod syntax;

fn main() {}
