//! Error recovery, by whole statements.
//!
//! The tokens of a statement with an error become one [`Token::Broken`], and the file is parsed again. Brackets cannot
//! be trusted in such a statement, so indentation says where it ends.

use std::ops::Range;

use super::token::{Lexeme, Token};
use super::tree::Block;
use super::{layout, lexer, parse_lexemes};
use crate::source::{Diagnostic, FileId, MAX_ERRORS, Sources, Span};

/// Parses a file, whatever it holds. With too many errors, the tree is empty.
pub fn parse_recovering(sources: &Sources, file: FileId) -> (Block, Vec<Diagnostic>) {
    let text = sources.contents(file);
    let (mut tokens, mut errors) = (lexer::lex(file, text), Vec::<Diagnostic>::new());
    for _ in 0..2 * MAX_ERRORS {
        let lexemes = layout::end_statements(file, tokens.clone());
        let error = match parse_lexemes(sources, file, &lexemes) {
            Ok(block) => return (block, errors),
            Err(error) => error,
        };
        let at = error.span().map_or(0, |span| span.start);
        // What was taken for a statement may have been the first line of a record.
        let is_repeat =
            tokens.iter().any(|it| it.token == Token::Broken && (it.span.start..=it.span.end).contains(&at));
        if !is_repeat && errors.iter().all(|earlier| earlier.span() != error.span()) {
            errors.push(error);
        }
        let start = statement_start(text, &lexemes, at, is_repeat);
        let extent = extent(text, &tokens, tokens.partition_point(|lexeme| lexeme.span.start < start));
        let Some(last) = tokens[extent.clone()].last().filter(|_| errors.len() < MAX_ERRORS) else { break };
        let broken = Lexeme { token: Token::Broken, span: tokens[extent.start].span.to(last.span) };
        tokens.splice(extent, [broken]);
    }
    (Block { statements: Vec::new(), span: Span::new(file, 0..text.len()) }, errors)
}

/// How far a token is indented, if it is the first on its line.
fn indentation(text: &str, lexeme: &Lexeme) -> Option<usize> {
    let before = &text[..lexeme.span.range().start];
    let line = before.trim_end_matches([' ', '\t']);
    (line.is_empty() || line.ends_with('\n')).then(|| before.len() - line.len())
}

/// Where the innermost statement starts that holds the offset `at` and begins a line. With `is_outer`, it is the
/// statement around that one.
fn statement_start(text: &str, lexemes: &[Lexeme], at: u32, mut is_outer: bool) -> u32 {
    let mut depth = 0;
    for (position, lexeme) in lexemes.iter().enumerate().rev().filter(|(_, lexeme)| lexeme.span.start <= at) {
        match lexeme.token {
            token if token.is_closer() && lexeme.span.start < at => depth += 1,
            token if token.is_opener() && depth > 0 => depth -= 1,
            token if token.is_opener() => is_outer = false,
            _ => {}
        }
        let follows_end = position == 0 || matches!(lexemes[position - 1].token, Token::Newline | Token::OpenBrace);
        if depth == 0 && !is_outer && follows_end && indentation(text, lexeme).is_some() {
            return lexeme.span.start;
        }
    }
    lexemes[0].span.start
}

/// The tokens of the statement that starts with `tokens[start]`.
fn extent(text: &str, tokens: &[Lexeme], start: usize) -> Range<usize> {
    let nesting =
        |lexeme: &Lexeme| i64::from(lexeme.token == Token::OpenBrace) - i64::from(lexeme.token == Token::CloseBrace);
    let trusts_braces = tokens.iter().map(nesting).sum::<i64>() == 0;
    let own = tokens.get(start).and_then(|first| indentation(text, first)).unwrap_or(0);
    let (mut depth, mut end) = (0, start);
    for (position, lexeme) in tokens.iter().enumerate().skip(start).filter(|(_, it)| it.token != Token::Newline) {
        let continues = lexeme.token.is_closer() || matches!(lexeme.token, Token::Else | Token::Dot);
        let is_next = indentation(text, lexeme).is_some_and(|its| its < own || its == own && !continues);
        let has_ended = if trusts_braces { depth + nesting(lexeme) < 0 || depth == 0 && is_next } else { is_next };
        if position > start && has_ended {
            break;
        }
        (depth, end) = (depth + nesting(lexeme), position + 1);
    }
    start..end
}

/// What a statement would have done, had it no error. It is judged by the tokens, so it needs no tree.
#[derive(Default)]
pub struct Footprint<'a> {
    /// The names that it seems to declare or assign to.
    pub written: Vec<&'a str>,
    pub may_return: bool,
    pub may_leave_loop: bool,
}

impl<'a> Footprint<'a> {
    pub fn of(statement: &'a str) -> Self {
        let (lexemes, mut footprint) = (lexer::lex_text(statement), Self::default());
        let is_boundary = |it: &Lexeme| matches!(it.token, Token::Newline | Token::Semicolon | Token::OpenBrace);
        for line in lexemes.split(is_boundary) {
            footprint.written.extend(written_in(line).into_iter().map(|name| &statement[name.range()]));
        }
        let has = |token: Token| lexemes.iter().any(|lexeme| lexeme.token == token);
        let first = lexemes.first().map(|lexeme| lexeme.token);
        footprint.may_return = has(Token::Return) && first != Some(Token::Fn);
        footprint.may_leave_loop = (has(Token::Break) || has(Token::Continue))
            && !matches!(first, Some(Token::Fn | Token::For | Token::While));
        footprint
    }
}

fn written_in(line: &[Lexeme]) -> Vec<Span> {
    let (mut targets, mut previous) = (Vec::new(), Token::Newline);
    // For each open bracket, whether it holds arguments or subscripts rather than a pattern.
    let mut brackets = Vec::new();
    for &Lexeme { token, span } in line {
        match token {
            Token::Name if matches!(previous, Token::Fn | Token::Import | Token::As) => return vec![span],
            Token::Name if previous != Token::Dot && brackets.last() != Some(&true) => targets.push(span),
            Token::Colon if brackets.is_empty() && line.iter().any(|it| it.token == Token::Let) => return targets,
            _ if token.is_assignment() && brackets.is_empty() => return targets,
            _ if token.is_opener() => brackets.push(previous.ends_value() || brackets.last() == Some(&true)),
            _ if token.is_closer() => drop(brackets.pop()),
            _ => {}
        }
        previous = token;
    }
    Vec::new()
}
