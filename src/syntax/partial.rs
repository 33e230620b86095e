//! Incomplete input in the REPL or an editor: whether it needs more lines, how to highlight it, and which call is open.

use std::ops::Range;

use super::layout::Line;
use super::lexer::lex_text;
use super::token::{Lexeme, Token};
use super::{Builder, ParseError, layout, lexer, read};
use crate::source::Sources;

pub const KEYWORDS: [&str; 18] = [
    "let", "fn", "if", "else", "for", "in", "while", "break", "continue", "return", "import", "as", "and", "or", "not",
    "true", "false", "none",
];

/// Lines that are gathered until they make whole statements.
#[derive(Default)]
pub struct Draft {
    text: String,
    line: Option<Line>,
    /// Braces are counted apart from other brackets, so that an unbalanced `(` or `[` does not hide the end of a block.
    open_braces: usize,
    /// Whether the text has an error that no further line can fix.
    is_broken: bool,
}

impl Draft {
    pub fn add(&mut self, lines: &str) {
        let mut open_strings = 0;
        for Lexeme { token, .. } in lex_text(lines) {
            open_strings += i32::from(token == Token::FormatStart) - i32::from(token == Token::FormatEnd);
            if token == Token::Newline || open_strings > 0 {
                continue;
            }
            let line = self.line.get_or_insert_with(Line::start);
            match token {
                Token::OpenBrace => self.open_braces += 1,
                Token::CloseBrace => {
                    self.open_braces = self.open_braces.saturating_sub(1);
                    self.is_broken |= !line.is_among_statements();
                }
                _ => self.is_broken |= token == Token::UnclosedString,
            }
            line.advance(token);
        }
        self.text.extend([lines, "\n"]);
    }

    pub fn is_blank(&self) -> bool {
        self.line.is_none()
    }

    /// Whether more lines are needed. A block with an error is also read to its end, or else the rest of it would run
    /// as separate statements.
    pub fn is_incomplete(&self) -> bool {
        self.open_braces > 0 || !self.is_broken && self.line.as_ref().is_some_and(|line| !line.can_end())
    }

    /// Whether the parser would refuse `line` as the next one, outside any braces.
    pub fn refuses(&self, line: &str) -> bool {
        if self.open_braces > 0 {
            return false;
        }
        let mut sources = Sources::default();
        let file = sources.add("", format!("{}{line}", self.text));
        let text = sources.contents(file);
        let lexemes = layout::end_statements(file, lexer::lex(file, text));
        let outcome = read(Builder::new(file, text), &mut lexemes.into_iter());
        matches!(outcome, Err(ParseError::UnrecognizedToken { token: (start, token, _), .. })
            if token != Token::EndOfFile && start >= self.text.len())
    }
}

/// Whether `line` continues the statement above it. Returns `None` if it has no code, so that a later line decides.
pub fn continues_statement(line: &str) -> Option<bool> {
    lex_text(line).first().map(|first| matches!(first.token, Token::Dot | Token::Else))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Category {
    Keyword,
    Annotation,
    /// A number, a bool or `none`.
    Literal,
    String,
    /// From its opening quote to the end of the line.
    UnclosedString,
    Comment,
}

/// The spans of `text` to highlight, in order. Names and punctuation are left out.
pub fn categories(text: &str) -> Vec<(Range<usize>, Category)> {
    let (mut found, mut end) = (Vec::new(), 0);
    let tokens = lex_text(text).into_iter().map(|Lexeme { token, span }| (token, span.range()));
    for (token, bytes) in tokens.chain([(Token::EndOfFile, text.len()..text.len())]) {
        found.extend(text[end..bytes.start].find('#').map(|start| (end + start..bytes.start, Category::Comment)));
        end = bytes.end;
        let category = match token {
            Token::Number | Token::True | Token::False | Token::None => Category::Literal,
            Token::String | Token::FormatStart | Token::FormatText | Token::FormatEnd => Category::String,
            Token::UnclosedString => Category::UnclosedString,
            _ if token.is_annotation() => Category::Annotation,
            _ if KEYWORDS.contains(&&text[bytes.clone()]) => Category::Keyword,
            _ => continue,
        };
        found.push((bytes, category));
    }
    found
}

/// The names in `text`, fields and keywords of calls included.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    lex_text(text).into_iter().filter(|lexeme| lexeme.token == Token::Name).map(|name| &text[name.span.range()])
}

pub fn is_name(text: &str) -> bool {
    matches!(lex_text(text)[..], [Lexeme { token: Token::Name, span }] if span.range() == (0..text.len()))
}

/// A call whose arguments are being written.
pub struct OpenCall<'a> {
    pub name: &'a str,
    /// It is `Some` after a dot, and then holds the name before the dot, or nothing if that is an expression.
    pub owner: Option<&'a str>,
    /// How many arguments come before the last one.
    pub position: usize,
    pub keyword: Option<&'a str>,
}

/// The innermost call that is still open at the end of `text`.
pub fn open_call(text: &str) -> Option<OpenCall<'_>> {
    let lexemes = Vec::from_iter(lex_text(text).into_iter().filter(|lexeme| lexeme.token != Token::Newline));
    let name = |lexeme: &Lexeme| (lexeme.token == Token::Name).then(|| &text[lexeme.span.range()]);
    let (mut depth, mut position, mut keyword) = (0, 0, None);
    for (at, lexeme) in lexemes.iter().enumerate().rev() {
        let before = |back: usize| lexemes.get(at.checked_sub(back)?);
        match lexeme.token {
            token if token.is_closer() => depth += 1,
            token if token.is_opener() && depth > 0 => depth -= 1,
            Token::OpenParen if let Some(callee) = before(1).and_then(name) => {
                let owner = before(3).and_then(name).unwrap_or_default();
                return match before(2).map(|lexeme| lexeme.token) {
                    Some(Token::Fn) => None,
                    token => Some(OpenCall {
                        name: callee,
                        owner: (token == Some(Token::Dot)).then_some(owner),
                        position,
                        keyword,
                    }),
                };
            }
            token if token.is_opener() => (position, keyword) = (0, None),
            Token::Comma if depth == 0 => position += 1,
            Token::Equal if depth == 0 && position == 0 => keyword = before(1).and_then(name),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draft(lines: &str) -> Draft {
        let mut draft = Draft::default();
        lines.lines().for_each(|line| draft.add(line));
        draft
    }

    #[test]
    fn a_draft_is_incomplete_where_a_line_of_a_file_would_go_on() {
        for text in ["fn f(x) {", "f(1,\n2", "1 +", "let x =", "fn f(x) =>", "@cuda(1)", "if a {\nprint('x)\n1"] {
            assert!(draft(text).is_incomplete(), "{text}");
        }
        for text in ["", "# (", "f(1,\n2)", "'('", "f\"{x}\"", "1)"] {
            assert!(!draft(text).is_incomplete(), "{text}");
        }
    }

    #[test]
    fn a_draft_that_cannot_be_mended_ends_with_its_block() {
        for text in ["print('x", "f'{x'", "if a {\nprint('x)\n}", "if a {\nprint(((1)\n}"] {
            assert!(!draft(text).is_incomplete(), "{text}");
        }
    }

    #[test]
    fn a_forgotten_bracket_does_not_take_the_next_statement() {
        assert!(draft("print((1)").refuses("print(2)"));
        assert!(!draft("print(1,").refuses("print(2)"));
        assert!(!draft("if a {\nprint((1)").refuses("print(2)"));
    }

    #[test]
    fn every_part_gets_its_category() {
        use Category::*;
        let text = "@cuda let é = f\"#{1}\" # 'a'\nload('x";
        let parts: Vec<_> = categories(text).into_iter().map(|(bytes, category)| (&text[bytes], category)).collect();
        let string = [("f\"", String), ("#", String), ("1", Literal), ("\"", String)];
        let end = [("# 'a'", Comment), ("'x", UnclosedString)];
        assert_eq!(parts, [&[("@cuda", Annotation), ("let", Keyword)][..], &string, &end].concat());
    }
}
