//! Decides which newlines end a statement, as automatic semicolon insertion does.
//!
//! A statement continues where the innermost bracket is `(` or `[`; after a binary operator, an assignment, `=>`, `,`
//! or an annotation; and when the next line starts with `.` or `else`. Newlines just inside braces are dropped too, so
//! that a record can span lines.

use super::token::{Lexeme, Token};
use crate::source::{FileId, Span};

/// Keeps only the newlines that end a statement, and ends the file.
///
/// Each newline and the end of the file are placed right after the preceding token, where an error should point.
pub fn end_statements(file: FileId, lexemes: Vec<Lexeme>) -> Vec<Lexeme> {
    let mut output = Vec::with_capacity(lexemes.len() + 1);
    let mut line = Line::start();
    let mut end = Span::new(file, 0..0);
    let mut has_ended = false;
    for lexeme in lexemes {
        if lexeme.token == Token::Newline {
            has_ended = line.can_end();
            continue;
        }
        if has_ended && !matches!(lexeme.token, Token::Dot | Token::Else | Token::CloseBrace) {
            output.push(Lexeme { token: Token::Newline, span: end });
        }
        output.push(lexeme);
        line.advance(lexeme.token);
        end = Span { start: lexeme.span.end, ..lexeme.span };
        has_ended = false;
    }
    output.push(Lexeme { token: Token::EndOfFile, span: end });
    output
}

pub struct Line {
    brackets: Vec<Bracket>,
    previous: Token,
    /// Whether the statement must continue after `previous`.
    continues: bool,
}

struct Bracket {
    opener: Token,
    /// Whether the bracket holds an annotation's argument, as in `@cuda(1)`.
    ends_annotation: bool,
}

impl Line {
    pub fn start() -> Self {
        Self { brackets: Vec::new(), previous: Token::Newline, continues: true }
    }

    /// Whether the innermost bracket is neither `(` nor `[`.
    pub fn is_among_statements(&self) -> bool {
        self.brackets.last().is_none_or(|bracket| bracket.opener == Token::OpenBrace)
    }

    pub fn can_end(&self) -> bool {
        !self.continues && self.is_among_statements()
    }

    pub fn advance(&mut self, token: Token) {
        if token.is_opener() {
            let ends_annotation = token == Token::OpenParen && self.previous.is_annotation();
            self.brackets.push(Bracket { opener: token, ends_annotation });
        }
        self.continues = if token.is_closer() {
            self.brackets.pop().is_some_and(|bracket| bracket.ends_annotation)
        } else {
            token.is_binary_operator()
                || token.is_assignment()
                || token.is_annotation()
                || matches!(token, Token::FatArrow | Token::Comma | Token::OpenBrace)
        };
        self.previous = token;
    }
}
