//! Dead store detection: finds assignments to a parameter or a `for` variable that nothing reads afterwards.
//!
//! In PyTorch `for p in params: p -= step` changes the list. Here it would silently do nothing. The analysis is
//! syntactic, so a read still counts if it is in a branch that a constant rules out.

use std::collections::HashMap;
use std::rc::Rc;

use super::Evaluator;
use crate::library::{Error, Result, Variable};
use crate::source::Span;
use crate::syntax::tree::{
    Annotation, Arguments, Block, Expr, ExprKind, FormatPart, Function, Place, Size, StatementKind, StepKind,
    Subscript, Target, Type,
};

impl Evaluator<'_> {
    /// Checks an assignment to `variable`, written at `target` in `statement`.
    pub(super) fn check_is_read(&self, variable: &Variable, target: Span, statement: Span) -> Result<()> {
        let (Some(extent), Some(reads)) = (variable.read_extent, self.files.reads.get(&statement.file)) else {
            return Ok(());
        };
        let repeating = self.frame.loops.iter().map(|(span, _)| span.start).find(|start| *start > extent.start);
        let name = &variable.name;
        if reads.any_from(name, repeating.unwrap_or(statement.end), extent) {
            return Ok(());
        }
        Err(Error::new(target, format!("the value assigned to `{name}` is never read"))
            .note(format!("nothing aliases: `{name}` is a copy, so what it came from does not change"))
            .help("return the new value, or build a new list, as in `params = [p - step for p in params]`"))
    }
}

/// Where in a file each name is read.
#[derive(Default)]
pub struct Reads {
    /// The offsets of each name's reads in ascending order, each with the start of the innermost enclosing function.
    places: HashMap<Rc<str>, Vec<(u32, u32)>>,
    function: u32,
    /// How many calls and blocks have been seen.
    effects: usize,
    /// The statements with syntax errors, which may read any name.
    broken: Vec<Span>,
}

impl Reads {
    pub fn of(file: &Block) -> Self {
        let mut reads = Self::default();
        reads.block(file);
        reads.places.values_mut().for_each(|places| places.sort_unstable());
        reads
    }

    /// Whether `name` is read in `extent` at `from` or later, or in a function inside it, which may be called later.
    fn any_from(&self, name: &str, from: u32, extent: Span) -> bool {
        let places = self.places.get(name).map_or(&[][..], Vec::as_slice);
        let [start, end] = [extent.start, extent.end].map(|bound| places.partition_point(|(at, _)| *at < bound));
        places[start..end].iter().rev().any(|&(at, function)| at >= from || function > extent.start)
            || self.broken.iter().any(|broken| (extent.start..extent.end).contains(&broken.start))
    }

    pub fn has(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    fn read(&mut self, name: &Rc<str>, span: Span) {
        self.places.entry(name.clone()).or_default().push((span.start, self.function));
    }

    fn block(&mut self, block: &Block) {
        self.effects += 1;
        for statement in &block.statements {
            match &statement.kind {
                StatementKind::Let { annotation, ty, value, .. } => {
                    self.annotation(annotation.as_ref());
                    ty.iter().for_each(|ty| self.ty(ty));
                    self.expr(value);
                }
                StatementKind::Function { function, .. } => self.function(function),
                StatementKind::For { annotation, sequence: head, body, .. }
                | StatementKind::While { annotation, condition: head, body } => {
                    self.annotation(annotation.as_ref());
                    self.expr(head);
                    self.block(body);
                }
                StatementKind::Assign { target: Target::Place(place), value }
                | StatementKind::Update { place, value, .. } => self.change(place, value),
                StatementKind::Assign { target, value } => {
                    self.target(target);
                    self.expr(value);
                }
                StatementKind::Return(Some(value)) | StatementKind::Expr(value) => self.expr(value),
                StatementKind::ImportModule { .. } | StatementKind::ImportFile { .. } => {}
                StatementKind::Return(None) | StatementKind::Break | StatementKind::Continue => {}
                StatementKind::Broken => self.broken.push(statement.span),
            }
        }
    }

    /// Visits an assignment. In `p[i] -= 0.1 * p[i]`, the read of `p` only feeds `p` itself, so it does not count.
    fn change(&mut self, place: &Place, value: &Expr) {
        let name = &place.variable.text;
        self.place(place);
        let (known, effects) = (self.places.get(name).map_or(0, Vec::len), self.effects);
        self.expr(value);
        if let Some(places) = self.places.get_mut(name).filter(|_| self.effects == effects) {
            places.truncate(known);
        }
    }

    fn target(&mut self, target: &Target) {
        match target {
            Target::Place(place) => self.place(place),
            Target::Drop(_) => {}
            Target::Unpack(targets, _) => targets.iter().for_each(|target| self.target(target)),
        }
    }

    /// Visits the subscripts of an assigned place. Assigning to a variable does not count as reading it.
    fn place(&mut self, place: &Place) {
        for step in &place.steps {
            if let StepKind::Index(subscripts) = &step.kind {
                self.subscripts(subscripts);
            }
        }
    }

    fn function(&mut self, function: &Function) {
        self.annotation(function.annotation.as_ref());
        let outer = std::mem::replace(&mut self.function, function.span.start);
        let types = function.parameters.iter().flat_map(|parameter| &parameter.ty).chain(&function.result);
        types.for_each(|ty| self.ty(ty));
        self.exprs(function.parameters.iter().flat_map(|parameter| &parameter.default).chain([&function.body]));
        self.function = outer;
    }

    fn ty(&mut self, ty: &Type) {
        self.annotation(ty.annotation.as_ref());
        for size in ty.sizes.iter().flatten() {
            match size {
                Size::Name(name) => self.read(&name.text, name.span),
                Size::Expr(expr) => self.expr(expr),
                Size::Any | Size::Rest(_) => {}
            }
        }
    }

    fn annotation(&mut self, annotation: Option<&Annotation>) {
        self.exprs(annotation.and_then(Annotation::argument));
    }

    fn subscripts(&mut self, subscripts: &[Subscript]) {
        self.exprs(subscripts.iter().flat_map(Subscript::exprs));
    }

    fn call(&mut self, callee: &Expr, Arguments { positional, keywords }: &Arguments) {
        self.effects += 1;
        self.exprs(positional.iter().chain(keywords.iter().map(|keyword| &keyword.value)).chain([callee]));
    }

    fn exprs<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        exprs.into_iter().for_each(|expr| self.expr(expr));
    }

    fn expr(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::None | ExprKind::Bool(_) | ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Str(_) => {}
            ExprKind::Name(name) => self.read(name, expr.span),
            ExprKind::Format(parts) => self.exprs(parts.iter().filter_map(FormatPart::value)),
            ExprKind::List(items) => self.exprs(items),
            ExprKind::Comprehension(parts) => self.exprs(parts.condition.iter().chain([&parts.item, &parts.sequence])),
            ExprKind::Record(entries) => self.exprs(entries.iter().map(|entry| &entry.value)),
            ExprKind::Unary { operand: inner, .. } | ExprKind::Field { owner: inner, .. } => self.expr(inner),
            ExprKind::Binary { left, right, .. } | ExprKind::Logical { left, right, .. } => {
                self.exprs([&**left, right])
            }
            ExprKind::Call { callee, arguments } => self.call(callee, arguments),
            ExprKind::MethodCall { receiver, arguments, .. } => self.call(receiver, arguments),
            ExprKind::Index { owner, subscripts } => {
                self.expr(owner);
                self.subscripts(subscripts);
            }
            ExprKind::If { condition, then, otherwise } => {
                self.exprs(otherwise.as_deref().into_iter().chain([&**condition]));
                self.block(then);
            }
            ExprKind::Block(block) => self.block(block),
            ExprKind::Placed { annotation, body } => {
                self.annotation(Some(annotation));
                self.block(body);
            }
            ExprKind::Function(function) => self.function(function),
        }
    }
}
