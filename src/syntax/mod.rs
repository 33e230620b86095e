//! Parses text into a syntax tree.
//!
//! `read` loads the text, `lexer` splits it into tokens, and `layout` drops the newlines that do not end a statement.
//! The LALR(1) parser, generated from `grammar/tl.lalrpop`, makes its nodes through `build`. `explain` writes the
//! syntax errors, and `recover` goes on past them. For the tools, `symbols` resolves names and `format` lays out text.

mod build;
mod explain;
mod format;
mod layout;
mod lexer;
mod literal;
pub mod partial;
mod read;
mod recover;
pub mod symbols;
#[cfg(test)]
mod tests;
mod token;
pub mod tree;

lalrpop_util::lalrpop_mod!(grammar, "/tl.rs");

use lalrpop_util::ParseError;

use crate::source::{Diagnostic, FileId, Sources};
use build::{Builder, Built};
pub use format::format;
pub use read::{MAX_FILE_BYTES, unreadable};
pub use recover::{Footprint, parse_recovering};
use token::{Lexeme, Token};
use tree::Block;

/// How deep a tree can be. Every operator, `.`, call and `else if` in a chain is a level.
///
/// Walking or dropping a tree this deep needs more stack than a thread has by default.
const MAX_DEPTH: usize = 10_000;

/// Parses a file, or gives its first error.
pub fn parse(sources: &Sources, file: FileId) -> Result<Block, Diagnostic> {
    parse_lexemes(sources, file, &layout::end_statements(file, lexer::lex(file, sources.contents(file))))
}

fn parse_lexemes(sources: &Sources, file: FileId, lexemes: &[Lexeme]) -> Result<Block, Diagnostic> {
    let text = sources.contents(file);
    let builder = || {
        let mut builder = Builder::new(file, text);
        builder.is_library = sources.is_library(file);
        builder
    };
    let mut unread = lexemes.iter().copied();
    match read(builder(), &mut unread) {
        Ok(block) => Ok(block),
        Err(ParseError::User { error }) => Err(error),
        Err(_) => {
            let refused = lexemes.len() - unread.len() - 1;
            let expected = expected_at(builder(), lexemes, refused);
            Err(explain::syntax_error(text, lexemes, refused, &expected))
        }
    }
}

fn read(mut builder: Builder, lexemes: &mut dyn Iterator<Item = Lexeme>) -> Built<Block> {
    let tokens = lexemes.map(|Lexeme { token, span }| (span.range().start, token, span.range().end));
    let statements = grammar::FileParser::new().parse(&mut builder, tokens)?;
    Ok(builder.finish(statements)?)
}

/// The grammar's terminals that could stand in place of `lexemes[position]`.
///
/// An LALR parser may make several reductions before it rejects a token, and then no longer knows what could have
/// continued those nodes. So this parses again with a token that no rule accepts, which stops the parser at once.
fn expected_at(builder: Builder, lexemes: &[Lexeme], position: usize) -> Vec<String> {
    let probe = Lexeme { token: Token::Stray, ..lexemes[position] };
    match read(builder, &mut lexemes[..position].iter().copied().chain([probe])) {
        Err(ParseError::UnrecognizedToken { expected, .. }) => expected,
        _ => unreachable!("the parser took the tokens before the probe once already"),
    }
}
