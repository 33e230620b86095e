//! Binding patterns, and assigning to variables and their parts.

use std::rc::Rc;

use super::Evaluator;
use super::flow::Evaluated;
use crate::library::{Complex, Error, Key, Result, Scope, Value, Variable};
use crate::source::Span;
use crate::syntax::tree::{BinaryOp, Name, Pattern, Place, StepKind, Target};

/// One projection in an assigned place, with its subscripts evaluated.
enum Step {
    Field(Rc<str>),
    Index(Vec<Key>),
}

/// The assignment to make at the end of the projections.
struct Change {
    /// The operator of a compound assignment such as `+=`.
    op: Option<BinaryOp>,
    value: Value,
    statement: Span,
}

impl Evaluator<'_> {
    /// Names the IR values in `value` after the user's variable.
    pub(super) fn name(&mut self, value: &Value, name: &str) {
        if !self.frame.is_library {
            value.give_name(&mut self.cx.builder.values, &|| name.to_owned());
        }
    }

    pub(super) fn assign_named(&mut self, variable: &Rc<Variable>, value: Value) {
        self.name(&value, &variable.name);
        self.variables.assign(variable, value);
    }

    fn destructure(
        &mut self,
        pattern: &Pattern,
        value: Value,
        bind: &mut impl FnMut(&mut Self, &Name, Value) -> Result<()>,
    ) -> Result<()> {
        match pattern {
            Pattern::Bind(name) => {
                self.name(&value, &name.text);
                self.observe(name.span, &value);
                bind(self, name, value)
            }
            Pattern::Drop => Ok(()),
            Pattern::Unpack(patterns, span) => {
                let parts = self.here(*span).unpack(&value, patterns.len())?;
                patterns.iter().zip(parts).try_for_each(|(pattern, part)| self.destructure(pattern, part, bind))
            }
        }
    }

    /// Evaluates a `let`. If the function already has a variable of that name, this assigns to it.
    pub(super) fn bind(&mut self, pattern: &Pattern, value: Value, statement: Span, scope: &Scope) -> Result<()> {
        self.destructure(pattern, value, &mut |this, name, value| {
            match scope.find_in_function(&name.text) {
                Some(variable) => {
                    this.check_is_read(&variable, name.span, statement)?;
                    note_resizing(&variable, &value, statement);
                    this.variables.assign(&variable, value);
                }
                None => this.variables.declare(scope, &name.text, value, None),
            }
            Ok(())
        })
    }

    /// Binds the variables of a `for` or a comprehension, which are always new.
    pub(super) fn bind_new(
        &mut self,
        pattern: &Pattern,
        value: Value,
        read_extent: Option<Span>,
        scope: &Scope,
    ) -> Result<()> {
        self.destructure(pattern, value, &mut |this, name, value| {
            this.variables.declare(scope, &name.text, value, read_extent);
            Ok(())
        })
    }

    pub(super) fn assign(
        &mut self,
        target: &Target,
        value: Value,
        statement: Span,
        scope: &Rc<Scope>,
    ) -> Evaluated<()> {
        match target {
            Target::Place(place) => self.update(place, None, value, statement, scope),
            Target::Drop(_) => Ok(()),
            Target::Unpack(targets, span) => {
                let parts = self.here(*span).unpack(&value, targets.len())?;
                targets.iter().zip(parts).try_for_each(|(target, part)| self.assign(target, part, statement, scope))
            }
        }
    }

    /// `place = value` or `place op= value`
    pub(super) fn update(
        &mut self,
        place: &Place,
        op: Option<BinaryOp>,
        value: Value,
        statement: Span,
        scope: &Rc<Scope>,
    ) -> Evaluated<()> {
        let name = &place.variable;
        let variable = scope.find_in_function(&name.text).ok_or_else(|| self.cannot_assign(name, scope))?;
        self.check_is_read(&variable, place.span, statement)?;
        let mut steps = Vec::new();
        for step in &place.steps {
            steps.push(match &step.kind {
                StepKind::Field(field) => (Step::Field(field.text.clone()), step.span),
                StepKind::Index(subscripts) => (Step::Index(self.keys(subscripts, false, scope)?), step.span),
            });
        }
        let old = if op.is_none() && steps.is_empty() { Value::None } else { self.read(&name.text, name.span, scope)? };
        let new = self.changed(&old, &steps, Change { op, value, statement })?;
        note_resizing(&variable, &new, statement);
        self.observe(name.span, &new);
        self.assign_named(&variable, new);
        Ok(())
    }

    /// Returns a copy of `owner` with `change` applied to the part that `steps` lead to.
    fn changed(&mut self, owner: &Value, steps: &[(Step, Span)], change: Change) -> Result<Value> {
        let Some(((step, span), rest)) = steps.split_first() else {
            let Some(op) = change.op else { return Ok(change.value) };
            return self.at(change.statement, op.symbol()).updating_operator(op, owner, &change.value);
        };
        // A placed tensor's part is read, combined and written where the tensor is.
        self.under(owner.as_tensor().or(owner.as_complex().map(Complex::real)).and_then(|tensor| tensor.home), |this| {
            let old = match step {
                _ if rest.is_empty() && change.op.is_none() => Value::None,
                Step::Field(name) => this.at(*span, ".").field(owner, name)?,
                Step::Index(keys) => this.at(*span, "[]").index(owner, keys)?,
            };
            let statement = change.statement;
            if let (Step::Index(keys), [], Value::Tensor(target)) = (step, rest, owner)
                && change.op.is_some_and(|op| op != BinaryOp::MatMul)
            {
                this.at(statement, "=").check_slices_hold(target, keys, &change.value)?;
            }
            let new = this.changed(&old, rest, change)?;
            match step {
                Step::Field(name) => this.at(*span, "=").with_field(owner, name.clone(), new),
                Step::Index(keys) => this.at(statement, "=").with_index(owner, keys, new),
            }
        })
    }

    fn cannot_assign(&mut self, name: &Name, scope: &Scope) -> Error {
        let Name { text, span } = name;
        if scope.find(text).is_some() {
            return self
                .here(*span)
                .error(format!("cannot assign to `{text}`: it is not a variable of this function"))
                .note("a function reads outer variables, and cannot change them")
                .help(format!("return the new value, and assign it to `{text}` where the function is called"));
        }
        let error = self.here(*span).error(format!("cannot assign to `{text}`: there is no such variable"));
        error.suggest(text, scope.visible_names()).help(format!("declare it with `let {text} = ...`"))
    }
}

/// Remembers a statement that gives `variable` another number of items, since that may force a loop to be unrolled.
fn note_resizing(variable: &Variable, new: &Value, statement: Span) {
    if variable.value().node_count() != new.node_count() {
        variable.resized_by.set(Some(statement));
    }
}
