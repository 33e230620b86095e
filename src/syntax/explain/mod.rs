//! Builds the syntax error for a token that the parser rejected.
//!
//! The causes are tried from the most likely: an invalid character, an unbalanced bracket, and another language's
//! syntax. If none applies, the error lists what the parser expected.

mod brackets;
mod characters;
mod expectation;
mod foreign_syntax;

use super::token::{Lexeme, Token};
use crate::source::Diagnostic;

/// The error for `lexemes[refused]`. `expected` holds the grammar's terminals that could stand there, in quotes.
pub fn syntax_error(text: &str, lexemes: &[Lexeme], refused: usize, expected: &[String]) -> Diagnostic {
    let site =
        Site { text, before: &lexemes[..refused], found: lexemes[refused], after: &lexemes[refused + 1..], expected };
    characters::explain(&site)
        .or_else(|| brackets::explain(&site))
        .or_else(|| foreign_syntax::explain(&site))
        .unwrap_or_else(|| expectation::explain(&site))
}

/// Where the parser stopped.
struct Site<'a> {
    text: &'a str,
    before: &'a [Lexeme],
    found: Lexeme,
    after: &'a [Lexeme],
    expected: &'a [String],
}

impl Site<'_> {
    fn text(&self, lexeme: Lexeme) -> &str {
        &self.text[lexeme.span.range()]
    }

    /// The text from the start of `lexeme` to the end of the file.
    fn text_from(&self, lexeme: Lexeme) -> &str {
        &self.text[lexeme.span.range().start..]
    }

    /// The token before the rejected one. At the start of a file, this is a newline.
    fn previous(&self) -> Lexeme {
        self.before.last().copied().unwrap_or(Lexeme { token: Token::Newline, ..self.found })
    }

    fn touches_previous(&self) -> bool {
        self.previous().span.end == self.found.span.start
    }

    /// The tokens before the refused one, back to the start of its statement or to a brace.
    fn statement(&self) -> &[Lexeme] {
        let is_boundary = |lexeme: &Lexeme| {
            matches!(lexeme.token, Token::Newline | Token::Semicolon | Token::OpenBrace | Token::CloseBrace)
        };
        self.before.rsplit(is_boundary).next().unwrap_or_default()
    }

    fn statement_starts_with(&self, token: Token) -> bool {
        self.statement().first().is_some_and(|first| first.token == token)
    }

    fn is_in_format(&self) -> bool {
        let count = |token: Token| self.before.iter().filter(|lexeme| lexeme.token == token).count();
        count(Token::FormatStart) > count(Token::FormatEnd)
    }

    fn innermost_bracket(&self) -> Option<Lexeme> {
        first_unmatched(self.before.iter().rev(), Token::is_opener, Token::is_closer)
    }

    fn expects(&self, terminal: &str) -> bool {
        self.expected.iter().any(|quoted| quoted.trim_matches('"') == terminal)
    }

    fn expects_value(&self) -> bool {
        self.expects("true")
    }

    fn follows_value(&self) -> bool {
        self.expects("+")
    }

    /// An error at the refused token, with its remedy.
    fn error(&self, title: impl Into<String>, help: impl Into<String>) -> Diagnostic {
        Diagnostic::error(title).at(self.found.span, "").help(help)
    }
}

/// Finds the first bracket that passes `is_wanted` and has no partner earlier in `lexemes`.
fn first_unmatched<'a>(
    lexemes: impl IntoIterator<Item = &'a Lexeme>,
    is_wanted: fn(Token) -> bool,
    is_partner: fn(Token) -> bool,
) -> Option<Lexeme> {
    let mut depth = 0;
    lexemes.into_iter().copied().find(|lexeme| {
        depth += i32::from(is_partner(lexeme.token)) - i32::from(is_wanted(lexeme.token));
        depth < 0
    })
}
