//! Evaluates expressions.

use std::rc::Rc;

use super::Evaluator;
use super::comprehensions::Items;
use super::flow::Evaluated;
use crate::library::{Conflict, Demand, Error, Key, Scope, Value};
use crate::source::Span;
use crate::syntax::tree::{Block, Entry, Expr, ExprKind, FormatPart, LogicalOp, Subscript, UnaryOp, WILDCARD};

impl Evaluator<'_> {
    /// Evaluates an expression whose value is used, so a conflict is an error.
    pub(super) fn evaluate(&mut self, expr: &Expr, scope: &Rc<Scope>) -> Evaluated {
        match self.evaluate_tail(expr, scope)? {
            Value::Conflict(conflict) => Err(self.conflict_error(&conflict, "this value", expr.span).into()),
            value => Ok(value),
        }
    }

    /// Evaluates the tail expression of a block or function. The result may be a conflict, as long as nothing uses it.
    pub(super) fn evaluate_tail(&mut self, expr: &Expr, scope: &Rc<Scope>) -> Evaluated {
        self.evaluate_nested(expr, true, scope)
    }

    pub(super) fn conflict_error(&mut self, conflict: &Conflict, subject: &str, span: Span) -> Error {
        let error = self.here(span).error(format!("{subject} has different types on the paths that lead here"));
        error
            .also(conflict.span, "the paths part here")
            .note(&conflict.note)
            .help(conflict.help)
            .because(conflict.cause.clone())
            .demanding(Demand::of_structure(conflict.span, subject))
    }

    pub(super) fn evaluate_nested(&mut self, expr: &Expr, is_used: bool, scope: &Rc<Scope>) -> Evaluated {
        self.step(expr.span)?;
        self.deeper(|this| this.dispatch(expr, is_used, scope))
    }

    fn dispatch(&mut self, expr: &Expr, is_used: bool, scope: &Rc<Scope>) -> Evaluated {
        let span = expr.span;
        match &expr.kind {
            ExprKind::None => Ok(Value::None),
            ExprKind::Bool(value) => Ok(Value::Bool(*value)),
            ExprKind::Int(value) => Ok(Value::Int(*value)),
            ExprKind::Float(value) => Ok(Value::Float(*value)),
            ExprKind::Str(text) => Ok(Value::str(text)),
            ExprKind::Format(parts) => self.format(parts, span, scope),
            ExprKind::Name(name) => Ok(self.read(name, span, scope).inspect(|value| self.observe(span, value))?),
            ExprKind::List(items) => self.list(items, span, scope),
            ExprKind::Comprehension(comprehension) => {
                let (Items::Listed(items) | Items::Collected(items)) =
                    self.comprehension(comprehension, false, scope)?;
                Ok(items)
            }
            ExprKind::Record(entries) => self.record(entries, span, scope),
            ExprKind::Unary { op, operand } => self.unary(*op, operand, span, scope),
            ExprKind::Binary { op, op_span, left, right } => {
                let (mut left, mut right) = (self.evaluate(left, scope)?, self.evaluate(right, scope)?);
                let span = self.on_one_line(span, *op_span);
                if !self.frame.is_library {
                    self.at(span, op.symbol()).autocast(op.symbol(), [&mut left, &mut right])?;
                }
                Ok(self.cx.binary_operator(*op, &left, &right)?)
            }
            ExprKind::Logical { op, left, right } => self.logical(*op, left, right, scope),
            ExprKind::Call { callee, arguments } => self.call_expression(callee, arguments, span, scope),
            ExprKind::MethodCall { receiver, name, arguments } => {
                self.method_call(receiver, name, arguments, span, scope)
            }
            ExprKind::Index { owner, subscripts } => {
                let owner = self.evaluate(owner, scope)?;
                let keys = self.keys(subscripts, owner.as_type().is_some(), scope)?;
                Ok(self.at(span, "[]").index(&owner, &keys)?)
            }
            ExprKind::Field { owner, name } => {
                let owner = self.evaluate(owner, scope)?;
                Ok(self.at(name.span, ".").field(&owner, &name.text).inspect(|value| self.observe(name.span, value))?)
            }
            ExprKind::If { condition, then, otherwise } => {
                self.conditional(condition, then, otherwise.as_deref(), is_used, scope)
            }
            ExprKind::Block(block) => self.block(block, is_used, scope),
            ExprKind::Placed { annotation, body } => {
                let home = self.annotation(Some(annotation), scope)?;
                self.placed_under(home, annotation.span, |this| this.block(body, is_used, scope))
            }
            ExprKind::Function(function) => self.closure(function, None, scope),
        }
    }

    /// Returns `whole`, trimmed to start at `focus` if it starts on an earlier line, so that errors report `focus`'s
    /// line.
    pub(super) fn on_one_line(&self, whole: Span, focus: Span) -> Span {
        if self.frame.is_library {
            return whole;
        }
        let before = &self.sources.text(Span { end: focus.start, ..whole }).as_bytes();
        let is_near = before.len() < 200 && !before.contains(&b'\n');
        if is_near { whole } else { Span { start: focus.start, ..whole } }
    }

    pub(super) fn evaluate_all(&mut self, exprs: &[Expr], scope: &Rc<Scope>) -> Evaluated<Vec<Value>> {
        exprs.iter().map(|expr| self.evaluate(expr, scope)).collect()
    }

    fn list(&mut self, items: &[Expr], span: Span, scope: &Rc<Scope>) -> Evaluated {
        let items = self.evaluate_all(items, scope)?;
        Ok(self.here(span).within_limits(Value::list(items))?)
    }

    fn record(&mut self, entries: &[Entry], span: Span, scope: &Rc<Scope>) -> Evaluated {
        let fields = entries.iter().map(|entry| Ok((entry.key.text.clone(), self.evaluate(&entry.value, scope)?)));
        let record = Value::record(fields.collect::<Evaluated<_>>()?);
        Ok(self.here(span).within_limits(record)?)
    }

    fn format(&mut self, parts: &[FormatPart], span: Span, scope: &Rc<Scope>) -> Evaluated {
        let pieces = parts.iter().map(|part| match part {
            FormatPart::Text(text) => Ok(Value::str(text)),
            FormatPart::Value { value, spec: None } => self.evaluate(value, scope),
            FormatPart::Value { value: expr, spec: Some(spec) } => {
                let value = self.evaluate(expr, scope)?;
                Ok(self.here(expr.span.to(spec.span)).formatted(&value, &spec.text)?)
            }
        });
        let pieces = pieces.collect::<Evaluated<Vec<_>>>()?;
        Ok(self.here(span).joined(&pieces)?)
    }

    fn unary(&mut self, op: UnaryOp, operand: &Expr, span: Span, scope: &Rc<Scope>) -> Evaluated {
        let operand = self.evaluate(operand, scope)?;
        let symbol = match op {
            UnaryOp::Negate => "-",
            UnaryOp::Invert => "~",
            UnaryOp::Not => "not",
        };
        Ok(self.at(span, symbol).unary_operator(op, &operand)?)
    }

    pub(super) fn condition(&mut self, expr: &Expr, role: &str, scope: &Rc<Scope>) -> Evaluated {
        let value = self.evaluate(expr, scope)?;
        Ok(self.here(expr.span).expect_condition(&value, role)?)
    }

    fn logical(&mut self, op: LogicalOp, left: &Expr, right: &Expr, scope: &Rc<Scope>) -> Evaluated {
        let (role, deciding) = match op {
            LogicalOp::And => ("an operand of `and`", false),
            LogicalOp::Or => ("an operand of `or`", true),
        };
        let left = self.condition(left, role, scope)?;
        self.branch(
            &left,
            |this, left| if left == deciding { Ok(Value::Bool(left)) } else { this.condition(right, role, scope) },
        )
    }

    fn conditional(
        &mut self,
        condition: &Expr,
        then: &Block,
        otherwise: Option<&Expr>,
        is_used: bool,
        scope: &Rc<Scope>,
    ) -> Evaluated {
        let condition = self.condition(condition, "a condition", scope)?;
        self.branch(&condition, |this, holds| match otherwise {
            _ if holds => this.block(then, is_used, scope),
            Some(otherwise) => this.evaluate_nested(otherwise, is_used, scope),
            None => Ok(Value::None),
        })
    }

    /// Among the sizes of a type, `_` gives `none`.
    pub(super) fn keys(&mut self, subscripts: &[Subscript], are_sizes: bool, scope: &Rc<Scope>) -> Evaluated<Vec<Key>> {
        let key = |subscript: &Subscript| match subscript {
            Subscript::Expr(Expr { kind: ExprKind::Name(name), .. }) if are_sizes && **name == *WILDCARD => {
                Ok(Key::Value(Value::None))
            }
            Subscript::Expr(expr) => self.evaluate(expr, scope).map(Key::Value),
            Subscript::Ellipsis(_) => Ok(Key::Ellipsis),
            Subscript::Slice { start, stop, step } => {
                let mut bound = |bound: &Option<Box<Expr>>| {
                    bound.as_ref().map_or(Ok(Value::None), |expr| self.evaluate(expr, scope))
                };
                Ok(Key::Slice([bound(start)?, bound(stop)?, bound(step)?]))
            }
        };
        subscripts.iter().map(key).collect()
    }
}
