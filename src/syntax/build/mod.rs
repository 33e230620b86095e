//! The parser's semantic actions, which make nodes and enforce the rules that the grammar cannot state.
//!
//! Nodes are made bottom-up, from left to right. So whatever was recorded since a node's start lies within that node,
//! and the rules that depend on nesting need only a stack, not a walk over the tree.

mod expression;
mod statement;

use std::collections::HashMap;
use std::ops::Range;

use lalrpop_util::ParseError;

use super::token::Token;
use super::tree::{Annotation, AnnotationKind, Block, Name, Statement};
use super::{MAX_DEPTH, literal};
use crate::source::{Diagnostic, FileId, Span};
pub use expression::Argument;

type Bytes = Range<usize>;
pub type Built<T> = Result<T, ParseError<usize, Token, Diagnostic>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Jump {
    Break,
    Continue,
    Return,
}

pub struct Builder<'text> {
    file: FileId,
    text: &'text str,
    pub is_library: bool,
    /// The nodes that have no parent yet, with their depths.
    roots: Vec<(Span, usize)>,
    /// The jumps that no loop or function encloses yet.
    jumps: Vec<(Span, Jump)>,
    /// Where 2^63 was written, which is an int only if a minus turns out to apply to it.
    awaiting_minus: Vec<Span>,
}

impl<'text> Builder<'text> {
    pub fn new(file: FileId, text: &'text str) -> Self {
        Builder { file, text, is_library: false, roots: Vec::new(), jumps: Vec::new(), awaiting_minus: Vec::new() }
    }

    pub fn finish(self, statements: Vec<Statement>) -> Result<Block, Diagnostic> {
        if let Some(&(span, jump)) = self.jumps.first() {
            return Err(misplaced(span, jump));
        }
        if let Some(&span) = self.awaiting_minus.first() {
            return Err(literal::int_too_large(span));
        }
        Ok(Block { statements, span: self.span(0..self.text.len()) })
    }

    pub fn span(&self, bytes: Bytes) -> Span {
        Span::new(self.file, bytes)
    }

    pub fn name(&self, bytes: Bytes) -> Name {
        Name { text: self.text[bytes.clone()].into(), span: self.span(bytes) }
    }

    pub fn jump(&mut self, bytes: Bytes, jump: Jump) {
        self.jumps.push((self.span(bytes), jump));
    }

    /// Records a new node and checks its depth, since even dropping a very deep tree would overflow the stack.
    fn nest(&mut self, bytes: Bytes) -> Built<Span> {
        let span = self.span(bytes);
        let depth = 1 + take_since(&mut self.roots, span).map(|(_, depth)| depth).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return refuse(
                Diagnostic::error("this is nested too deeply")
                    .at(Span { end: span.start, ..span }, format!("more than {MAX_DEPTH} levels start here"))
                    .note("every operator, `.`, call and `else if` in a chain is a level")
                    .help("give some parts a name with `let`, or use a loop"),
            );
        }
        self.roots.push((span, depth));
        Ok(span)
    }

    /// Resolves the jumps in `body` that `is_target_of` accepts, and leaves the others to the enclosing construct.
    fn catch_jumps(&mut self, body: Span, is_target_of: impl Fn(Jump) -> bool) {
        let passing: Vec<_> = take_since(&mut self.jumps, body).filter(|&(_, jump)| !is_target_of(jump)).collect();
        self.jumps.extend(passing);
    }

    /// Refuses the jumps that would leave the function or comprehension that starts at `start`.
    fn confine_jumps(&mut self, start: Span, what: &str) -> Built<()> {
        match take_since(&mut self.jumps, start).next() {
            Some((span, jump)) => refuse(misplaced(span, jump).note(format!("it cannot leave {what}"))),
            None => Ok(()),
        }
    }
}

fn take_since<T>(stack: &mut Vec<(Span, T)>, node: Span) -> impl Iterator<Item = (Span, T)> {
    let before = stack.partition_point(|(span, _)| span.start < node.start);
    stack.drain(before..)
}

fn refuse<T>(error: Diagnostic) -> Built<T> {
    Err(ParseError::User { error })
}

fn misplaced(span: Span, jump: Jump) -> Diagnostic {
    let title = match jump {
        Jump::Break => "`break` outside a loop",
        Jump::Continue => "`continue` outside a loop",
        Jump::Return => "`return` outside a function's body",
    };
    Diagnostic::error(title).at(span, "")
}

/// Refuses a name that comes twice. `what` is its role, such as "parameter".
fn distinct<'a>(what: &str, names: impl IntoIterator<Item = &'a Name>) -> Built<()> {
    let mut seen = HashMap::new();
    for name in names {
        if let Some(first) = seen.insert(&name.text, name.span) {
            let title = format!("the {what} `{}` is given twice", name.text);
            return refuse(Diagnostic::error(title).at(name.span, "again here").also(first, "first here"));
        }
    }
    Ok(())
}

fn at_most_one_ellipsis(mut ellipses: impl Iterator<Item = Span>) -> Built<()> {
    let (Some(first), Some(second)) = (ellipses.next(), ellipses.next()) else { return Ok(()) };
    refuse(
        Diagnostic::error("`...` can stand only once between brackets")
            .at(second, "again here")
            .also(first, "first here"),
    )
}

fn not_pinned(annotation: Option<&Annotation>) -> Built<()> {
    let Some(&Annotation { kind: AnnotationKind::Pinned, span }) = annotation else { return Ok(()) };
    refuse(Diagnostic::error("`@pinned` stands only before `let`").at(span, "").help("write `@cpu` here"))
}
