//! Blocks, statements and annotations.

use std::rc::Rc;

use tl_runtime::device::DeviceId;
use tl_runtime::host::Progress;

use super::Evaluator;
use super::flow::{Evaluated, Jump};
use super::loops::{Body, For, head};
use crate::library::{Cause, Error, Home, Scope, Value};
use crate::source::Span;
use crate::syntax::tree::{Annotation, AnnotationKind, Block, Expr, ExprKind, Name, Statement, StatementKind};

impl Evaluator<'_> {
    /// Evaluates a block. If `is_used`, its value is that of its last statement.
    pub(super) fn block(&mut self, block: &Block, is_used: bool, scope: &Rc<Scope>) -> Evaluated {
        self.statements(&block.statements, is_used, &scope.inner())
    }

    pub(super) fn statements(&mut self, statements: &[Statement], is_used: bool, scope: &Rc<Scope>) -> Evaluated {
        let (mut value, mut merger, mut failure) = (Value::None, self.branch_merger(), None);
        for (position, statement) in statements.iter().enumerate() {
            if position > 0 && failure.is_none() {
                self.begin_step(&mut merger, Some(scope))?;
            }
            let start = self.mark();
            let result = self.defer_errors(&start, |this| match &statement.kind {
                StatementKind::Expr(expr) if is_used && position + 1 == statements.len() => {
                    this.evaluate_tail(expr, scope)
                }
                _ => this.statement(statement, scope).map(|()| Value::None),
            });
            let goes_on = match result {
                Ok(result) => {
                    value = result;
                    true
                }
                Err(stop) => self.recover(stop, statement.span, &start, scope, &mut failure)?,
            };
            if !goes_on {
                break;
            }
        }
        failure.map_or(Ok(value), |error| Err(error.into()))
    }

    fn statement(&mut self, statement: &Statement, scope: &Rc<Scope>) -> Evaluated<()> {
        let span = statement.span;
        match &statement.kind {
            StatementKind::Let { annotation, pattern, ty, value } => {
                let home = self.annotation(annotation.as_ref(), scope)?;
                let value = self.placed_under(home, value.span, |this| this.evaluate(value, scope))?;
                let is_pinned = annotation.as_ref().is_some_and(|it| matches!(it.kind, AnnotationKind::Pinned));
                let value = if is_pinned { self.here(span).pinned(&value) } else { value };
                let value = match ty {
                    Some(ty) => self.checked_let(ty, pattern, value, scope)?,
                    None => value,
                };
                self.bind(pattern, value, span, scope)?;
            }
            StatementKind::Function { name, function } => {
                let closure = self.closure(function, Some(name.text.clone()), scope)?;
                self.variables.declare(scope, &name.text, closure, None);
            }
            StatementKind::For { annotation, pattern, sequence, body } => {
                let (sequence_span, sequence) = (sequence.span, self.start_sequence(sequence, scope)?);
                let home = self.annotation(annotation.as_ref(), scope)?;
                let looping = For { pattern, sequence, sequence_span, body: Body::Block(body), home };
                let head = head(span, body);
                self.with_progress_bar(&looping.sequence, sequence_span, |this| this.for_loop(&looping, head, scope))?;
            }
            StatementKind::While { annotation, condition, body } => {
                let home = self.annotation(annotation.as_ref(), scope)?;
                self.under(home, |this| this.while_loop(condition, body, span, scope))?;
            }
            StatementKind::ImportModule { module, alias } => {
                let (name, module) = (alias.as_ref().unwrap_or(module), self.import_module(module)?);
                self.observe(name.span, &module);
                self.variables.declare(scope, &name.text, module, None);
            }
            StatementKind::ImportFile { path, path_span, alias } => {
                let module = self.import_file(path, *path_span)?;
                self.observe(alias.span, &module);
                self.variables.declare(scope, &alias.text, module, None);
            }
            StatementKind::Return(value) => {
                let value = value.as_ref().map_or(Ok(Value::None), |value| self.evaluate_tail(value, scope))?;
                self.here(span);
                (0..self.frame.bars).for_each(|_| self.cx.show_progress(Progress::End, &[]));
                return Err(self.leave_function(value));
            }
            StatementKind::Break => return Err(self.leave_iteration(Jump::Break)),
            StatementKind::Continue => return Err(self.leave_iteration(Jump::Continue)),
            StatementKind::Assign { target, value } => {
                let value = self.evaluate(value, scope)?;
                self.assign(target, value, span, scope)?;
            }
            StatementKind::Update { place, op, value } => {
                let value = self.evaluate(value, scope)?;
                self.update(place, Some(*op), value, span, scope)?;
            }
            StatementKind::Expr(expr) => self.discard(expr, scope).map(drop)?,
            StatementKind::Broken => return Err(Error::new(span, "a syntax error").because(Cause::Reported).into()),
        }
        Ok(())
    }

    /// Evaluates an expression for its effect, and reports an error if it has none.
    fn discard(&mut self, expr: &Expr, scope: &Rc<Scope>) -> Evaluated {
        if matches!(expr.kind, ExprKind::If { .. } | ExprKind::Block(_) | ExprKind::Placed { .. }) {
            return self.evaluate_nested(expr, false, scope);
        }
        let effects = self.cx.effects;
        if self.evaluate_tail(expr, scope)?.is_none() || self.cx.effects > effects {
            return Ok(Value::None);
        }
        let text = self.sources.text(expr.span);
        let help = match &expr.kind {
            ExprKind::MethodCall { receiver, name, .. }
                if acts_on_variable(receiver, name, scope) && text.len() < 60 =>
            {
                format!("nothing is changed in place: write `{} = {text}`", self.sources.text(receiver.span))
            }
            ExprKind::Unary { .. } => "to go on with the line above, end that line with the operator".to_owned(),
            _ => "nothing is changed in place: assign the result, `print` it, or drop it with `_ = ...`".to_owned(),
        };
        Err(self.here(expr.span).error("this has no effect, and its value is unused").help(help).into())
    }

    /// Evaluates an annotation to the placement that it asks for.
    pub(super) fn annotation(&mut self, annotation: Option<&Annotation>, scope: &Rc<Scope>) -> Evaluated<Option<Home>> {
        let Some(Annotation { kind, span }) = annotation else { return Ok(None) };
        let device = match kind {
            AnnotationKind::Cpu | AnnotationKind::Pinned => DeviceId::Cpu,
            AnnotationKind::Cuda(None) => DeviceId::Cuda(0),
            AnnotationKind::Cuda(Some(ordinal)) => {
                let value = self.evaluate(ordinal, scope)?;
                self.here(ordinal.span).gpu(&value)?
            }
            AnnotationKind::On(device) => match self.evaluate(device, scope)? {
                Value::None if self.frame.is_library => return Ok(None),
                Value::List(operands) if self.frame.is_library => return Ok(self.cx.home_of(&operands)?),
                value => self.here(device.span).expect_device(&value, "what `@on` takes")?,
            },
        };
        Ok(Some(Home { device, span: self.here(*span).site.span }))
    }

    /// Does `work` under an annotation, if there is one.
    pub(super) fn under<T>(&mut self, home: Option<Home>, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.cx.annotation;
        self.cx.annotation = home.or(outer);
        let result = work(self);
        self.cx.annotation = outer;
        result
    }

    /// Runs `work` as [`Self::under`] does, and moves the result to `home`.
    pub(super) fn placed_under(
        &mut self,
        home: Option<Home>,
        span: Span,
        work: impl FnOnce(&mut Self) -> Evaluated,
    ) -> Evaluated {
        let value = self.under(home, work)?;
        Ok(self.here(span).placed(value, home))
    }
}

/// Whether `receiver.method(...)` calls a built-in on a variable, rather than a function in a record's field.
fn acts_on_variable(receiver: &Expr, method: &Name, scope: &Scope) -> bool {
    let ExprKind::Name(name) = &receiver.kind else { return false };
    let value = scope.find(name).map(|variable| variable.value());
    !matches!(value, Some(Value::Record(fields)) if matches!(fields.get(&method.text), Some(Value::Function(_))))
}
