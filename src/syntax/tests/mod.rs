//! Tests of the parser as a whole: from text to an outline of its tree, or to its error.

mod errors;
mod format;
mod outline;
mod random;
mod recovery;
mod trees;

use super::tree::Block;
use crate::source::{Diagnostic, Sources};

fn parse(text: &str) -> (Sources, Result<Block, Diagnostic>) {
    let mut sources = Sources::default();
    let file = sources.add("test.tl", text);
    let result = super::parse(&sources, file);
    (sources, result)
}

fn accepted(text: &str) -> (Sources, Block) {
    let (sources, result) = parse(text);
    let block = result.unwrap_or_else(|error| panic!("{}", error.render(&sources)));
    (sources, block)
}

fn refused(text: &str) -> (Sources, Diagnostic) {
    let (sources, result) = parse(text);
    (sources, result.err().unwrap_or_else(|| panic!("accepted: {text}")))
}
