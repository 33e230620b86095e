//! The lexer. It never fails: invalid text becomes an error token, which the parser rejects.
//!
//! An f-string is split into its parts, so that one parser reads the values in it, at their true places:
//! `f"a {x:.1f}"` gives `f"`, `a `, `{`, `x`, `:`, `.1f`, `}` and `"`.

use std::ops::Range;

use logos::Logos;

use super::token::{Lexeme, Token};
use crate::source::{FileId, Sources, Span};

pub fn lex(file: FileId, text: &str) -> Vec<Lexeme> {
    let mut lexer = Lexer { file, text, lexemes: Vec::new() };
    for (token, bytes) in tokens(text, 0..text.len()) {
        lexer.accept(token, bytes);
    }
    lexer.lexemes
}

/// For a piece of text that is no file. Only the offsets in its spans mean anything.
pub fn lex_text(text: &str) -> Vec<Lexeme> {
    lex(Sources::default().add("", ""), text)
}

/// The raw tokens that the generated lexer finds in a part of `text`.
fn tokens(text: &str, part: Range<usize>) -> impl Iterator<Item = (Token, Range<usize>)> {
    let offset = part.start;
    Token::lexer(&text[part])
        .spanned()
        .map(move |(token, bytes)| (token.unwrap_or(Token::Stray), offset + bytes.start..offset + bytes.end))
}

struct Lexer<'text> {
    file: FileId,
    text: &'text str,
    lexemes: Vec<Lexeme>,
}

impl Lexer<'_> {
    fn accept(&mut self, token: Token, bytes: Range<usize>) {
        match token {
            Token::Name => self.name(bytes),
            Token::Format => self.format(bytes),
            _ => self.push(token, bytes),
        }
    }

    fn push(&mut self, token: Token, bytes: Range<usize>) {
        self.lexemes.push(Lexeme { token, span: Span::new(self.file, bytes) });
    }

    fn name(&mut self, bytes: Range<usize>) {
        let name = &self.text[bytes.clone()];
        if let Some((offset, stray)) = name.char_indices().find(|&(offset, letter)| !fits_name(offset, letter)) {
            let start = bytes.start + offset;
            if offset > 0 {
                self.push(Token::Name, bytes.start..start);
            }
            return self.push(Token::Stray, start..start + stray.len_utf8());
        }
        let at = self.lexemes.last_mut().filter(|last| last.token == Token::At && last.span.range().end == bytes.start);
        match (at, annotation(name)) {
            (Some(at), Some(token)) => *at = Lexeme { token, span: at.span.to(Span::new(self.file, bytes)) },
            _ => self.push(Token::Name, bytes),
        }
    }

    fn format(&mut self, bytes: Range<usize>) {
        let (mut position, end) = (bytes.start + "f'".len(), bytes.end - 1);
        self.push(Token::FormatStart, bytes.start..position);
        while position < end {
            let rest = &self.text[position..end];
            position = match plain_length(rest) {
                0 if rest.starts_with('{') => self.field(position..end),
                0 => self.stray(position),
                length => self.format_text(position..position + length),
            };
        }
        self.push(Token::FormatEnd, end..bytes.end);
    }

    /// Takes the `{value:spec}` at the start of `rest`, and gives the position after it.
    fn field(&mut self, rest: Range<usize>) -> usize {
        let mut depth = 0;
        for (token, bytes) in tokens(self.text, rest.clone()) {
            self.accept(token, bytes.clone());
            depth += i32::from(token.is_opener()) - i32::from(token.is_closer());
            match (depth, token) {
                (0, _) => return bytes.end,
                (1, Token::Colon) => return self.spec(bytes.end..rest.end),
                _ => {}
            }
        }
        rest.end
    }

    /// Takes the `spec}` at the start of `rest`, and gives the position after it.
    fn spec(&mut self, rest: Range<usize>) -> usize {
        let Some(length) = self.text[rest.clone()].find(['{', '}']) else { return self.format_text(rest) };
        let brace = self.format_text(rest.start..rest.start + length);
        if self.text[brace..].starts_with('{') {
            return self.stray(brace);
        }
        self.push(Token::CloseBrace, brace..brace + 1);
        brace + 1
    }

    fn format_text(&mut self, bytes: Range<usize>) -> usize {
        if !bytes.is_empty() {
            self.push(Token::FormatText, bytes.clone());
        }
        bytes.end
    }

    fn stray(&mut self, brace: usize) -> usize {
        self.push(Token::Stray, brace..brace + 1);
        brace + 1
    }
}

fn fits_name(offset: usize, letter: char) -> bool {
    if offset == 0 {
        letter == '_' || unicode_ident::is_xid_start(letter)
    } else {
        unicode_ident::is_xid_continue(letter)
    }
}

fn annotation(name: &str) -> Option<Token> {
    match name {
        "cpu" => Some(Token::AtCpu),
        "cuda" => Some(Token::AtCuda),
        "pinned" => Some(Token::AtPinned),
        "on" => Some(Token::AtOn),
        _ => None,
    }
}

/// How many bytes of an f-string's `rest` come before a brace that is not doubled.
fn plain_length(rest: &str) -> usize {
    let mut length = 0;
    loop {
        length += match &rest.as_bytes()[length..] {
            [b'{', b'{', ..] | [b'}', b'}', ..] | [b'\\', _, ..] => 2,
            [] | [b'{' | b'}', ..] => return length,
            _ => 1,
        };
    }
}
