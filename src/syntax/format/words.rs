//! A valid program as a list of words: its tokens, each with what the printer needs to know about it.

use std::ops::Range;

use crate::syntax::token::{Lexeme, Token};
use crate::syntax::{layout, lexer};

/// A token, or a whole f-string. There is none for a newline or a `;`, and the last is the end of the file.
pub struct Word<'a> {
    pub token: Token,
    pub text: &'a str,
    /// The comment that ends the line of the previous word.
    pub trailing_comment: Option<&'a str>,
    /// The lines between that one and this word's own: comments, and `""` for each run of blank lines.
    pub lines_above: Vec<&'a str>,
    pub follows_space: bool,
    pub starts_statement: bool,
    /// Whether it comes right after an operand. That tells a call from a group, and a subtraction from a negation.
    pub follows_value: bool,
    /// For a bracket, the position of the other one. For any other word, its own.
    pub partner: usize,
    /// Whether it is a brace around statements.
    pub is_block: bool,
    /// Whether a line must break before it.
    pub must_break: bool,
}

pub struct Words<'a> {
    pub words: Vec<Word<'a>>,
    /// For each position, the width of the words before it, and how many of them must break.
    sums: Vec<[usize; 2]>,
}

/// A bracket that has not been closed yet.
struct Open {
    position: usize,
    commas: usize,
    /// Whether its current item has a `:`, as a parameter with a type does.
    has_colon: bool,
}

impl Word<'_> {
    pub fn has_comment(&self) -> bool {
        self.trailing_comment.is_some() || self.lines_above.iter().any(|line| !line.is_empty())
    }
}

impl<'a> Words<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut words = Self { words: split(text), sums: vec![[0, 0]] };
        words.classify();
        words.break_bodies();
        for word in &words.words {
            let [width, breaks] = words.sums[words.sums.len() - 1];
            let own = usize::from(word.follows_space) + word.text.chars().count();
            words.sums.push([width + own, breaks + usize::from(word.must_break)]);
        }
        words
    }

    /// The width of some words on one line, without a space before the first.
    pub fn width(&self, Range { start, end }: Range<usize>) -> usize {
        (self.sums[end][0] - self.sums[start][0]).saturating_sub(self.words[start].follows_space.into())
    }

    /// Whether a line must break between some words.
    pub fn has_break(&self, Range { start, end }: Range<usize>) -> bool {
        start < end && self.sums[end][1] > self.sums[start + 1][1]
    }

    /// The positions in a range that are outside its brackets, and those of its outermost opening brackets.
    pub fn outermost(&self, Range { start, end }: Range<usize>) -> impl Iterator<Item = usize> {
        let next = move |&at: &usize| Some(self.words.get(at)?.partner.max(at) + 1);
        std::iter::successors(Some(start), next).take_while(move |&at| at < end)
    }

    /// All that formatting must keep: the comments, the tokens but for trailing commas, and where statements start.
    pub fn essence(&self) -> impl Iterator<Item = (&'a str, bool)> {
        self.words.iter().enumerate().flat_map(|(at, word)| {
            let comments = word.trailing_comment.iter().chain(&word.lines_above).filter(|line| !line.is_empty());
            let is_trailing = word.token == Token::Comma && self.words[at + 1].token.is_closer();
            comments
                .map(|&comment| (comment, false))
                .chain((!is_trailing).then_some((word.text, word.starts_statement)))
        })
    }

    /// Pairs the brackets, and decides the spaces and most of the forced breaks.
    fn classify(&mut self) {
        let (words, mut brackets) = (&mut self.words, Vec::<Open>::new());
        track(words, 0, &mut brackets);
        for at in 1..words.len() {
            let ([.., previous, word], inner) = (&words[..=at], brackets.last()) else { continue };
            let opener = inner.map(|open| &words[open.position]);
            let ends_head = word.follows_value || previous.token == Token::Else || previous.token.is_annotation();
            let is_block = match word.token {
                Token::OpenBrace => ends_head && !word.starts_statement,
                Token::CloseBrace => opener.is_some_and(|opener| opener.is_block),
                _ => false,
            };
            let is_keyword =
                opener.is_some_and(|it| it.token == Token::OpenParen) && inner.is_some_and(|it| !it.has_colon);
            let follows_space = match (previous.token, word.token) {
                (before, token) if before.is_opener() => previous.is_block && !token.is_closer(),
                (_, token) if token.is_closer() => is_block,
                (Token::Comma, _) | (Token::Number, Token::Dot) => true,
                (_, Token::Comma | Token::Colon | Token::Dot) | (Token::Dot | Token::Tilde, _) => false,
                (Token::Colon, _) => opener.is_none_or(|opener| opener.token != Token::OpenBracket),
                (Token::Minus, _) => previous.follows_value,
                (Token::Equal, _) | (_, Token::Equal) => !is_keyword,
                (Token::Fn | Token::AtCuda | Token::AtOn, Token::OpenParen) => false,
                (_, Token::OpenParen | Token::OpenBracket) => !word.follows_value,
                _ => true,
            };
            let is_first_statement = previous.is_block && previous.token.is_opener();
            let parts_items = previous.token == Token::Comma && !word.lines_above.is_empty() && !word.token.is_closer();
            // A comma after the last of several items asks for a line for each.
            let ends_broken_list =
                word.token.is_closer() && previous.token == Token::Comma && inner.is_some_and(|it| it.commas > 1);
            let must_break =
                word.has_comment() || word.starts_statement && !is_first_statement || parts_items || ends_broken_list;
            let word = &mut words[at];
            (word.is_block, word.follows_space, word.must_break) = (is_block, follows_space, must_break);
            word.starts_statement |= is_first_statement && !word.token.is_closer();
            track(words, at, &mut brackets);
        }
    }

    /// The body of a loop or of a named function has lines of its own, however short it is.
    fn break_bodies(&mut self) {
        for start in 0..self.words.len() {
            let is_named = |at: usize| self.words[at].token == Token::Fn && self.words[at + 1].token == Token::Name;
            let is_annotation = |&at: &usize| {
                self.words[at].token.is_annotation() || at > start && self.words[at].token == Token::OpenParen
            };
            let is_own =
                |&at: &usize| at == start || !self.words[at].starts_statement && !self.words[at].token.is_closer();
            let has_body = self.words[start].starts_statement
                && (self.outermost(start..self.words.len()).find(|at| !is_annotation(at)))
                    .is_some_and(|at| is_named(at) || matches!(self.words[at].token, Token::For | Token::While));
            let ends_head = |&at: &usize| self.words[at].is_block || self.words[at].token == Token::FatArrow;
            let body =
                has_body.then(|| self.outermost(start..self.words.len()).take_while(is_own).find(ends_head)).flatten();
            if let Some(open) = body.filter(|&open| self.words[open].partner > open + 1) {
                self.words[open + 1].must_break = true;
            }
        }
    }
}

/// Notes a word in the stack of open brackets.
fn track(words: &mut [Word], at: usize, brackets: &mut Vec<Open>) {
    match (words[at].token, brackets.last_mut()) {
        (token, _) if token.is_opener() => brackets.push(Open { position: at, commas: 0, has_colon: false }),
        (token, Some(&mut Open { position, .. })) if token.is_closer() => {
            (words[at].partner, words[position].partner) = (position, at);
            brackets.pop();
        }
        (Token::Comma, Some(open)) => (open.commas, open.has_colon) = (open.commas + 1, false),
        (Token::Colon, Some(open)) => open.has_colon = true,
        _ => {}
    }
}

fn split(text: &str) -> Vec<Word<'_>> {
    let lexemes = lexer::lex_text(text);
    let Some(file) = lexemes.first().map(|lexeme| lexeme.span.file) else {
        return vec![word(&[], Token::EndOfFile, "", text, true)];
    };
    let (mut words, mut end, mut starts_statement) = (Vec::new(), 0, true);
    let mut lexemes = layout::end_statements(file, lexemes).into_iter();
    while let Some(Lexeme { token, span }) = lexemes.next() {
        let (token, bytes) = match token {
            Token::Newline | Token::Semicolon => {
                starts_statement = true;
                continue;
            }
            Token::EndOfFile => (token, text.len()..text.len()),
            Token::FormatStart => {
                let mut depth = 1;
                let last = lexemes.find(|Lexeme { token, .. }| {
                    depth += i32::from(*token == Token::FormatStart) - i32::from(*token == Token::FormatEnd);
                    depth == 0
                });
                (Token::String, last.map_or(span, |last| span.to(last.span)).range())
            }
            _ => (token, span.range()),
        };
        let starts = token == Token::EndOfFile || starts_statement && !token.is_closer();
        words.push(word(&words, token, &text[bytes.clone()], &text[end..bytes.start], starts));
        (end, starts_statement) = (bytes.end, false);
    }
    words
}

/// `gap` is the text since the previous word.
fn word<'a>(before: &[Word], token: Token, text: &'a str, gap: &'a str, starts_statement: bool) -> Word<'a> {
    let mut lines =
        Vec::from_iter(gap.split('\n').map(|line| line.find('#').map_or("", |start| line[start..].trim_end())));
    let trailing_comment = (!before.is_empty()).then(|| lines.remove(0)).filter(|comment| !comment.is_empty());
    // The last line is the word's own, unless it is a comment that ends the file.
    lines.pop_if(|line| line.is_empty());
    lines.dedup_by(|a, b| a.is_empty() && b.is_empty());
    if token.is_closer() || token == Token::EndOfFile {
        lines.pop_if(|line| line.is_empty());
    }
    if before.last().is_none_or(|previous| previous.token.is_opener()) && lines.first() == Some(&"") {
        lines.remove(0);
    }
    Word {
        token,
        text,
        trailing_comment,
        lines_above: lines,
        follows_space: false,
        starts_statement,
        follows_value: !starts_statement && before.last().is_some_and(|previous| previous.token.ends_value()),
        partner: before.len(),
        is_block: false,
        must_break: false,
    }
}
