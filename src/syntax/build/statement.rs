//! The parser's actions for statements, and for the functions, types and patterns in them.

use std::rc::Rc;

use super::{Builder, Built, Bytes, Jump, at_most_one_ellipsis, distinct, not_pinned, refuse};
use crate::source::Diagnostic;
use crate::syntax::tree::*;

impl Builder<'_> {
    pub fn block(&mut self, bytes: Bytes, statements: Vec<Statement>) -> Built<Block> {
        Ok(Block { statements, span: self.nest(bytes)? })
    }

    pub fn for_loop(
        &mut self,
        annotation: Option<Annotation>,
        pattern: Pattern,
        sequence: Expr,
        body: Block,
    ) -> Built<StatementKind> {
        self.close_loop(annotation.as_ref(), &body)?;
        Ok(StatementKind::For { annotation, pattern, sequence, body })
    }

    pub fn while_loop(&mut self, annotation: Option<Annotation>, condition: Expr, body: Block) -> Built<StatementKind> {
        self.close_loop(annotation.as_ref(), &body)?;
        Ok(StatementKind::While { annotation, condition, body })
    }

    fn close_loop(&mut self, annotation: Option<&Annotation>, body: &Block) -> Built<()> {
        self.catch_jumps(body.span, |jump| jump != Jump::Return);
        not_pinned(annotation)
    }

    pub fn function(
        &mut self,
        bytes: Bytes,
        annotation: Option<Annotation>,
        (parameters, result): (Vec<Parameter>, Option<Type>),
        body: Expr,
    ) -> Built<Rc<Function>> {
        let span = self.span(bytes);
        not_pinned(annotation.as_ref())?;
        distinct("parameter", parameters.iter().map(|parameter| &parameter.name).filter(|name| !is_wildcard(name)))?;
        defaults_come_last(&parameters)?;
        self.catch_jumps(body.span, |jump| jump == Jump::Return);
        self.confine_jumps(span, "the function that it is in")?;
        Ok(Rc::new(Function { annotation, parameters, result, body, span }))
    }

    /// A `*` among the parameters.
    pub fn star(&self, bytes: Bytes) -> Built<()> {
        if self.is_library {
            return Ok(());
        }
        let error = Diagnostic::error("your own functions cannot ask for arguments by name only");
        refuse(error.at(self.span(bytes), "").help("leave out the `*`: any argument can be given by its name"))
    }

    pub fn ty(
        &self,
        bytes: Bytes,
        name: Name,
        sizes: Option<Vec<Size>>,
        annotation: Option<Annotation>,
    ) -> Built<Type> {
        at_most_one_ellipsis(sizes.iter().flatten().filter_map(|size| match size {
            Size::Rest(span) => Some(*span),
            _ => None,
        }))?;
        not_pinned(annotation.as_ref())?;
        Ok(Type { name, sizes, annotation, span: self.span(bytes) })
    }

    /// `written` is the size with any parentheses around it, which its own span leaves out.
    pub fn size(&self, written: Bytes, size: Expr) -> Size {
        match size.kind {
            ExprKind::Name(text) if size.span.range() == written => {
                let name = Name { text, span: size.span };
                if is_wildcard(&name) { Size::Any } else { Size::Name(name) }
            }
            _ => Size::Expr(size),
        }
    }

    pub fn binding(&self, name: Name) -> Pattern {
        if is_wildcard(&name) { Pattern::Drop } else { Pattern::Bind(name) }
    }

    pub fn unpack(&mut self, bytes: Bytes, parts: Vec<Pattern>) -> Built<Pattern> {
        Ok(Pattern::Unpack(parts, self.nest(bytes)?))
    }

    pub fn distinct_pattern(&self, pattern: Pattern) -> Built<Pattern> {
        distinct("name", pattern.names())?;
        Ok(pattern)
    }

    pub fn assignment(&self, left: Expr, value: Expr) -> Built<StatementKind> {
        Ok(StatementKind::Assign { target: target(left)?, value })
    }

    pub fn update(&self, left: Expr, op: BinaryOp, value: Expr) -> Built<StatementKind> {
        match target(left)? {
            Target::Place(place) => Ok(StatementKind::Update { place, op, value }),
            Target::Drop(span) | Target::Unpack(_, span) => refuse(
                Diagnostic::error(format!("`{}=` updates one variable, or one part of it", op.symbol())).at(span, ""),
            ),
        }
    }
}

fn is_wildcard(name: &Name) -> bool {
    &*name.text == WILDCARD
}

fn defaults_come_last(parameters: &[Parameter]) -> Built<()> {
    for pair in parameters.windows(2) {
        if let [Parameter { default: Some(default), .. }, Parameter { name, default: None, .. }] = pair {
            return refuse(
                Diagnostic::error("a parameter without a default follows one with a default")
                    .at(name.span, "this has no default")
                    .also(default.span, "this is a default")
                    .help(format!("move `{}` forward, or give it a default too", name.text)),
            );
        }
    }
    Ok(())
}

/// The left side of an assignment is read as an expression, since only the `=` tells the two apart.
fn target(left: Expr) -> Built<Target> {
    match left.kind {
        ExprKind::Name(name) if &*name == WILDCARD => Ok(Target::Drop(left.span)),
        ExprKind::List(items) if !items.is_empty() => {
            Ok(Target::Unpack(items.into_iter().map(target).collect::<Built<_>>()?, left.span))
        }
        _ => place(left).map(Target::Place),
    }
}

fn place(mut part: Expr) -> Built<Place> {
    let whole = part.span;
    let mut steps = Vec::new();
    loop {
        let span = part.span;
        let (owner, kind) = match part.kind {
            ExprKind::Field { owner, name } => (owner, StepKind::Field(name)),
            ExprKind::Index { owner, subscripts } => (owner, StepKind::Index(subscripts)),
            ExprKind::Name(text) => {
                steps.reverse();
                return Ok(Place { variable: Name { text, span }, steps, span: whole });
            }
            _ => {
                return refuse(
                    Diagnostic::error("cannot assign to this")
                        .at(span, "this is not a variable")
                        .help("assign to a variable or to a part of one, as in `x`, `x[i]` or `x.field`"),
                );
            }
        };
        steps.push(Step { kind, span });
        part = *owner;
    }
}
