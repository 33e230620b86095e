//! Chooses where lines break.
//!
//! A *phrase* is a run of words with balanced brackets. One that does not fit on its line is broken at the first of these
//! that it has: its blocks, its `=` or `=>`, its loosest operators, the calls of a chain, and its widest bracket.

use std::ops::Range;

use super::words::{Word, Words};
use crate::syntax::token::Token;

const WIDTH: usize = 120;
const INDENT: usize = 4;
/// Deeper nesting is not indented further, so that the output grows only as the input does.
const MAX_INDENT: usize = 80;
/// A chain with fewer dots after brackets is broken at a bracket instead.
const MIN_CHAIN: usize = 2;

type Phrase = Range<usize>;

pub fn print(words: &Words) -> String {
    let mut printer =
        Printer { all: words, words: &words.words, text: String::new(), column: 0, indent: 0, has_broken: false };
    let end = words.words.len() - 1;
    printer.statements(0..end, 0);
    printer.break_before(end, 0);
    printer.text
}

struct Printer<'a> {
    all: &'a Words<'a>,
    words: &'a [Word<'a>],
    text: String,
    column: usize,
    /// That of the current line.
    indent: usize,
    /// Whether the line is still empty.
    has_broken: bool,
}

/// What surrounds a phrase.
#[derive(Clone, Copy)]
struct Room {
    /// How much must fit on the line after it.
    tail: usize,
    /// The indentation of its further lines.
    hang: usize,
}

impl Printer<'_> {
    fn write(&mut self, text: &str) {
        self.text.push_str(text);
        self.column += text.chars().count();
    }

    fn new_line(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    /// Writes the comments before a word, and starts its line. Those before a closing bracket belong inside.
    fn break_before(&mut self, at: usize, indent: usize) {
        let Word { token, trailing_comment, lines_above, .. } = &self.words[at];
        let spaces = |indent: usize| " ".repeat(indent.min(MAX_INDENT));
        self.text.extend(trailing_comment.iter().flat_map(|comment| ["  ", comment]));
        self.new_line();
        for line in lines_above.iter().filter(|_| self.words[at].must_break || at == 0) {
            let indent = if line.is_empty() { 0 } else { indent + INDENT * usize::from(token.is_closer()) };
            self.text.extend([&spaces(indent), *line, "\n"]);
        }
        (self.column, self.indent, self.has_broken) = (0, indent.min(MAX_INDENT), true);
        self.write(&spaces(indent));
    }

    /// Writes words on the current line, except where a comment ends it.
    fn flat(&mut self, phrase: Phrase, hang: usize) {
        for at in phrase {
            let word = &self.words[at];
            if word.must_break && !self.has_broken {
                self.break_before(at, hang);
            } else if word.follows_space && !self.has_broken {
                self.write(" ");
            }
            self.write(word.text);
            self.has_broken = false;
        }
    }

    fn fits(&self, phrase: Phrase, tail: usize) -> bool {
        let space = !self.has_broken && self.words[phrase.start].follows_space;
        self.fits_at(self.column + usize::from(space), phrase, tail)
    }

    fn fits_at(&self, column: usize, phrase: Phrase, tail: usize) -> bool {
        !self.all.has_break(phrase.clone()) && column + self.all.width(phrase) + tail <= WIDTH
    }

    /// Cuts a phrase before each of these positions.
    fn pieces(phrase: Phrase, cuts: impl Iterator<Item = usize>) -> Vec<Phrase> {
        let bounds = Vec::from_iter([phrase.start].into_iter().chain(cuts).chain([phrase.end]));
        bounds.windows(2).map(|pair| pair[0]..pair[1]).filter(|piece| !piece.is_empty()).collect()
    }

    fn find(&self, phrase: &Phrase, is_wanted: impl Fn(&Word) -> bool) -> impl Iterator<Item = usize> {
        self.all.outermost(phrase.clone()).filter(move |&at| is_wanted(&self.words[at]))
    }

    fn statements(&mut self, all: Phrase, indent: usize) {
        for statement in Self::pieces(all.clone(), self.find(&all, |word| word.starts_statement)) {
            self.break_before(statement.start, indent);
            self.phrase(statement, Room { tail: 0, hang: indent + INDENT });
        }
    }

    fn phrase(&mut self, phrase: Phrase, room: Room) {
        if !phrase.is_empty() && self.words[phrase.start].must_break && !self.has_broken {
            self.break_before(phrase.start, room.hang);
        }
        if phrase.is_empty() || self.fits(phrase.clone(), room.tail) {
            return self.flat(phrase, room.hang);
        }
        // Brackets that only group can nest to any depth.
        stacker::maybe_grow(1 << 20, 8 << 20, || {
            let is_done = self.break_blocks(&phrase, room)
                || self.break_definition(&phrase, room)
                || self.break_operators(&phrase, room)
                || self.break_chain(&phrase, room)
                || self.break_bracket(&phrase, room);
            if !is_done {
                self.flat(phrase, room.hang);
            }
        });
    }

    fn break_blocks(&mut self, phrase: &Phrase, room: Room) -> bool {
        let (blocks, indent) = (Vec::from_iter(self.find(phrase, |word| word.is_block)), self.indent);
        if blocks.is_empty() {
            return false;
        }
        let mut done = phrase.start;
        for open in blocks {
            if self.words[done].token == Token::Else && self.words[done].must_break {
                self.break_before(done, indent);
            }
            // A head's further lines are indented past its body.
            self.phrase(done..open, Room { tail: " {".len(), hang: indent + 2 * INDENT });
            self.block(open, indent);
            done = self.words[open].partner + 1;
        }
        self.phrase(done..phrase.end, room);
        true
    }

    fn block(&mut self, open: usize, indent: usize) {
        let close = self.words[open].partner;
        self.flat(open..open + 1, indent);
        self.statements(open + 1..close, indent + INDENT);
        if close > open + 1 || self.words[close].must_break {
            self.break_before(close, indent);
        }
        self.flat(close..close + 1, indent);
    }

    fn break_definition(&mut self, phrase: &Phrase, room: Room) -> bool {
        let is_sign = |word: &Word| word.token == Token::FatArrow || word.token.is_assignment() && word.follows_space;
        let Some(sign) = self.find(phrase, is_sign).next() else { return false };
        let value = sign + 1..phrase.end;
        self.phrase(phrase.start..sign, Room { tail: " => (".len(), ..room });
        self.flat(sign..sign + 1, room.hang);
        if !self.fits(value.clone(), room.tail) && self.fits_at(room.hang, value.clone(), room.tail) {
            self.break_before(value.start, room.hang);
        }
        self.phrase(value, room);
        true
    }

    fn break_operators(&mut self, phrase: &Phrase, room: Room) -> bool {
        let operators = || self.all.outermost(phrase.start..phrase.end - 1).filter(|&at| at > phrase.start);
        let Some(loosest) = operators().filter_map(|at| self.precedence(at)).min() else { return false };
        let cut = |at: usize| if matches!(self.words[at].token, Token::For | Token::If) { at } else { at + 1 };
        let cuts = operators().filter(|&at| self.precedence(at) == Some(loosest)).map(cut);
        self.fill(&Self::pieces(phrase.clone(), cuts), room);
        true
    }

    /// How tightly a word binds, if a line may break after it, or before it in a comprehension.
    fn precedence(&self, at: usize) -> Option<u8> {
        use Token::*;
        let Word { token, follows_value, .. } = self.words[at];
        Some(match token {
            For | If if follows_value => 0,
            Comma => 1,
            Or => 2,
            And => 3,
            In => return Option::None,
            _ if token.is_comparison() => 4,
            _ if token.is_bitwise() => 5,
            Plus | Minus if follows_value => 6,
            Star | Slash | SlashSlash | Percent | At if follows_value => 7,
            _ => return Option::None,
        })
    }

    fn break_chain(&mut self, phrase: &Phrase, room: Room) -> bool {
        let is_link =
            |&at: &usize| at > phrase.start && (self.words[at - 1].token.is_closer() || self.words[at].must_break);
        let links = Vec::from_iter(self.find(phrase, |word| word.token == Token::Dot).filter(is_link));
        let is_chain = links.len() >= MIN_CHAIN || links.iter().any(|&at| self.words[at].must_break);
        if is_chain {
            self.fill(&Self::pieces(phrase.clone(), links.into_iter()), room);
        }
        is_chain
    }

    /// Puts as many pieces on each line as fit. One that needs several lines anyway starts where its first bracket fits.
    fn fill(&mut self, pieces: &[Phrase], room: Room) {
        for (position, piece) in pieces.iter().enumerate() {
            let tail = if position + 1 == pieces.len() { room.tail } else { 0 };
            let opener = self.find(piece, |word| word.token.is_opener()).next();
            let stays = self.fits(piece.clone(), tail)
                || !self.fits_at(room.hang, piece.clone(), tail)
                    && opener.is_some_and(|at| self.fits(piece.start..at + 1, 0));
            if position > 0 && (!stays || self.words[piece.start].must_break) {
                self.break_before(piece.start, room.hang);
            }
            self.phrase(piece.clone(), Room { tail, ..room });
        }
    }

    fn break_bracket(&mut self, phrase: &Phrase, room: Room) -> bool {
        let whole = |open: usize| open..self.words[open].partner + 1;
        let is_forced = |open: usize| self.all.has_break(whole(open));
        let candidates =
            self.find(phrase, |word| word.token.is_opener()).filter(|&at| whole(at).len() > 2 || is_forced(at));
        let Some(open) = candidates.max_by_key(|&open| (is_forced(open), self.all.width(whole(open)))) else {
            return false;
        };
        let close = self.words[open].partner;
        self.phrase(phrase.start..open, Room { tail: 1, ..room });
        self.flat(open..open + 1, room.hang);
        self.contents(open, close);
        self.flat(close..close + 1, room.hang);
        self.phrase(close + 1..phrase.end, room);
        true
    }

    /// Writes what a bracket holds, and gets ready for the closing one.
    fn contents(&mut self, open: usize, close: usize) {
        let (all, indent) = (open + 1..close, self.indent);
        let (inner, room) = (indent + INDENT, Room { tail: 0, hang: indent + 2 * INDENT });
        let is_comprehension = self.find(&all, |word| word.token == Token::For).next().is_some();
        let commas = self.find(&all, |word| word.token == Token::Comma && !is_comprehension);
        let items = Self::pieces(all.clone(), commas.map(|comma| comma + 1));
        let Some(last) = items.last() else { return self.break_before(close, indent) };
        if self.hugs(&items, close) {
            self.flat(all.start..last.start, inner);
            return self.phrase(last.clone(), Room { tail: 1, hang: inner });
        }
        let has_comma = self.words[close - 1].token == Token::Comma;
        self.break_before(all.start, inner);
        if items.len() == 1 || !has_comma && self.fits(all.clone(), 0) {
            self.phrase(all, if is_comprehension { Room { hang: inner, ..room } } else { room });
        } else {
            let is_literal =
                |word: &Word| matches!(word.token, Token::Number | Token::String | Token::Minus | Token::Comma);
            if self.words[all].iter().all(is_literal) {
                self.fill(&items, Room { tail: usize::from(!has_comma), hang: inner });
            } else {
                for item in &items {
                    if item.start > open + 1 {
                        self.break_before(item.start, inner);
                    }
                    self.phrase(item.clone(), Room { tail: usize::from(item == last && !has_comma), ..room });
                }
            }
            self.write(if has_comma { "" } else { "," });
        }
        self.break_before(close, indent);
    }

    /// Whether the last item alone is broken, and shares the lines of the brackets: a function with a block, or a list
    /// or a record that is the only argument.
    fn hugs(&self, items: &[Phrase], close: usize) -> bool {
        let ([first, .., last] | [first @ last]) = items else { return false };
        let (end, opener) = (&self.words[close - 1], self.words[close - 1].partner);
        let is_function = end.is_block && self.words[last.start].token == Token::Fn;
        let is_literal = opener == first.start && matches!(end.token, Token::CloseBracket | Token::CloseBrace);
        let head = if is_function { self.find(last, |word| word.is_block).next().unwrap_or(opener) } else { opener };
        let has_comments = self.words[first.start].must_break || self.words[close].must_break;
        (is_function || is_literal) && !has_comments && self.fits(first.start..head + 1, 0)
    }
}
