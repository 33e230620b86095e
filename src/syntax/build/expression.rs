//! The parser's actions for expressions.

use super::{Builder, Built, Bytes, at_most_one_ellipsis, distinct, not_pinned, refuse};
use crate::source::Diagnostic;
use crate::syntax::literal::{self, Braces, Number};
use crate::syntax::tree::*;

pub enum Argument {
    Positional(Expr),
    Keyword(Keyword),
}

impl Builder<'_> {
    pub fn expr(&mut self, bytes: Bytes, kind: ExprKind) -> Built<Expr> {
        Ok(Expr { kind, span: self.nest(bytes)? })
    }

    pub fn number(&mut self, bytes: Bytes) -> Built<ExprKind> {
        let span = self.span(bytes.clone());
        match literal::number(&self.text[bytes], span)? {
            Number::Float(value) => Ok(ExprKind::Float(value)),
            Number::Int(value) if value == i64::MIN.unsigned_abs() => {
                self.awaiting_minus.push(span);
                Ok(ExprKind::Int(i64::MIN))
            }
            Number::Int(value) => Ok(ExprKind::Int(value.try_into().map_err(|_| literal::int_too_large(span))?)),
        }
    }

    pub fn number_key(&self, bytes: Bytes) -> Built<Name> {
        let Name { text, span } = self.name(bytes);
        match literal::number(&text, span)? {
            Number::Int(value) if i64::try_from(value).is_err() => refuse(literal::int_too_large(span)),
            Number::Int(value) => Ok(Name { text: value.to_string().into(), span }),
            Number::Float(_) => refuse(
                Diagnostic::error("a record's key cannot be a float").at(span, "").help(format!("write `\"{text}\"`")),
            ),
        }
    }

    pub fn quoted(&self, bytes: Bytes) -> Built<Name> {
        let inside = bytes.start + 1..bytes.end - 1;
        let text = literal::unescape(&self.text[inside.clone()], self.span(inside), Braces::Plain)?;
        Ok(Name { text, span: self.span(bytes) })
    }

    pub fn format_text(&self, bytes: Bytes) -> Built<FormatPart> {
        Ok(FormatPart::Text(literal::unescape(&self.text[bytes.clone()], self.span(bytes), Braces::Doubled)?))
    }

    pub fn format_spec(&self, bytes: Bytes) -> FormatSpec {
        let Name { text, span } = self.name(bytes);
        FormatSpec { text, span }
    }

    pub fn unary(&mut self, bytes: Bytes, op: UnaryOp, operand: Expr) -> Built<Expr> {
        if op == UnaryOp::Negate && self.awaiting_minus.pop_if(|span| *span == operand.span).is_some() {
            return self.expr(bytes, operand.kind);
        }
        self.expr(bytes, ExprKind::Unary { op, operand: Box::new(operand) })
    }

    /// `written` is the callee with any parentheses around it, which its own span leaves out.
    pub fn call(&self, written: Bytes, callee: Expr, arguments: Vec<Argument>) -> Built<ExprKind> {
        let arguments = sort_arguments(arguments)?;
        Ok(match callee.kind {
            ExprKind::Field { owner, name } if callee.span.range() == written => {
                ExprKind::MethodCall { receiver: owner, name, arguments: Box::new(arguments) }
            }
            _ => ExprKind::Call { callee: Box::new(callee), arguments },
        })
    }

    pub fn index(&self, owner: Expr, subscripts: Vec<Subscript>) -> Built<ExprKind> {
        at_most_one_ellipsis(subscripts.iter().filter_map(|subscript| match subscript {
            Subscript::Ellipsis(span) => Some(*span),
            _ => None,
        }))?;
        for subscript in &subscripts {
            if let Subscript::Expr(Expr { kind: ExprKind::List(_), span }) = subscript
                && let Some(items) = self.text[span.range()].strip_prefix('(').and_then(|rest| rest.strip_suffix(')'))
            {
                return refuse(
                    Diagnostic::error("a list as an index holds positions along one dimension")
                        .at(*span, "this is a list, although it is in parentheses")
                        .help(format!("for one index in each dimension, write `[{items}]`"))
                        .help(format!("for positions along one dimension, write `[[{items}]]`")),
                );
            }
        }
        Ok(ExprKind::Index { owner: Box::new(owner), subscripts })
    }

    pub fn comprehension(&mut self, comprehension: Comprehension) -> Built<ExprKind> {
        self.confine_jumps(comprehension.item.span, "a comprehension")?;
        Ok(ExprKind::Comprehension(Box::new(comprehension)))
    }

    pub fn record(&self, entries: Vec<Entry>) -> Built<ExprKind> {
        distinct("key", entries.iter().map(|entry| &entry.key))?;
        Ok(ExprKind::Record(entries))
    }

    pub fn placed(&self, annotation: Annotation, body: Block) -> Built<ExprKind> {
        not_pinned(Some(&annotation))?;
        Ok(ExprKind::Placed { annotation, body })
    }
}

fn sort_arguments(written: Vec<Argument>) -> Built<Arguments> {
    let mut arguments = Arguments { positional: Vec::new(), keywords: Vec::new() };
    for argument in written {
        match (argument, arguments.keywords.last()) {
            (Argument::Keyword(keyword), _) => arguments.keywords.push(keyword),
            (Argument::Positional(value), None) => arguments.positional.push(value),
            (Argument::Positional(value), Some(keyword)) => {
                return refuse(
                    Diagnostic::error("a positional argument follows a keyword argument")
                        .at(value.span, "this has no keyword")
                        .also(keyword.name.span, "this is a keyword")
                        .help("move it before the keyword arguments, or give it a keyword too"),
                );
            }
        }
    }
    distinct("keyword", arguments.keywords.iter().map(|keyword| &keyword.name))?;
    Ok(arguments)
}
