//! Evaluates `for` and `while`, and decides which loops are unrolled and which become run-time loops.

use std::rc::Rc;

use tl_runtime::host::Progress;

use super::Evaluator;
use super::fixed_point::{Header, Loop};
use super::flow::{Evaluated, Jump, Stop};
use super::slow_ranges::UnrolledRange;
use crate::ir::Size;
use crate::library::{Cause, Error, Home, Result, Scope, Sequence, Value};
use crate::source::Span;
use crate::syntax::tree::{Block, Comprehension, Expr, ExprKind, Pattern};

const MAX_UNROLLED_ITERATIONS: i64 = 4096;
const WHAT_IS_UNROLLED: &str =
    "only a `for` over a list, or over a constant `range` of up to 4,096 iterations, is unrolled";

/// A `for` whose sequence has been evaluated.
pub struct For<'a> {
    pub pattern: &'a Pattern,
    pub sequence: Sequence,
    pub sequence_span: Span,
    pub body: &'a Block,
    /// The loop's placement annotation, which applies only to the body.
    pub home: Option<Home>,
}

impl Evaluator<'_> {
    pub(super) fn start_sequence(&mut self, sequence: &Expr, scope: &Rc<Scope>) -> Evaluated<Sequence> {
        let source = self.evaluate(sequence, scope)?;
        self.at(sequence.span, "for");
        Ok(Sequence::start(&source, self)?)
    }

    /// Runs `work` under a progress bar if `sequence` asks for one. A `return` ends the open bars itself.
    pub(super) fn with_progress_bar(
        &mut self,
        sequence: &Sequence,
        span: Span,
        work: impl FnOnce(&mut Self) -> Evaluated,
    ) -> Evaluated {
        if !sequence.has_progress() {
            return work(self);
        }
        let iterations = self.here(span).length(sequence)?;
        let iterations = self.cx.int(&iterations);
        self.cx.show_progress(Progress::Start, &[iterations]);
        self.frame.bars += 1;
        let result = work(self);
        self.frame.bars -= 1;
        result.inspect(|_| self.here(span).show_progress(Progress::End, &[]))
    }

    /// Returns the item for an iteration, and advances the progress bar.
    fn next_item(&mut self, sequence: &Sequence, position: &Size, span: Span) -> Result<Value> {
        let cx = self.at(span, "for");
        if sequence.has_progress() {
            let done = cx.int(position);
            cx.show_progress(Progress::Advance, &[done]);
        }
        cx.item_at(sequence, position)
    }

    pub(super) fn for_loop(&mut self, looping: &For, span: Span, scope: &Rc<Scope>) -> Evaluated {
        self.in_loop(looping.body.span, |this| {
            let iterations = this.at(looping.sequence_span, "for").length(&looping.sequence)?;
            if looping.sequence.has_list() {
                return this.unroll(looping, scope);
            }
            let constant_iterations = iterations.as_constant().filter(|_| looping.sequence.has_range());
            let unrollable = constant_iterations.filter(|&iterations| iterations <= MAX_UNROLLED_ITERATIONS);
            let (iterations, start) = (this.cx.int(&iterations), this.mark());
            let first_inner = start.checkpoint.values;
            let header = Header::For { looping, iterations, can_unroll: unrollable.is_some() };
            let is_due_to_loop =
                |error: &Error| matches!(error.cause, Cause::NeedsConstant(value) if value >= first_inner);
            match this.run_time_loop(&Loop { header, span: head(span, looping.body), scope }) {
                Err(Stop::Error(error)) if is_due_to_loop(&error) => {
                    if let Some(iterations) = unrollable {
                        this.roll_back(&start);
                        let demand = *error.demand.expect("an error that needs a constant says where");
                        let range = UnrolledRange { header: head(span, looping.body), iterations, demand };
                        return this.metered_unroll(range, |this| this.unroll(looping, scope));
                    }
                    // An enclosing loop may still be unrolled, which would raise this error again, so add the note only
                    // once.
                    Err(if this.frame.speculation.is_some() { error } else { error.note(WHAT_IS_UNROLLED) }.into())
                }
                result => result,
            }
        })
    }

    pub(super) fn while_loop(&mut self, condition: &Expr, body: &Block, span: Span, scope: &Rc<Scope>) -> Evaluated {
        let holds = self.loop_condition(condition, scope)?;
        let header = Header::While { condition, holds, body };
        self.in_loop(span, |this| this.run_time_loop(&Loop { header, span: head(span, body), scope }))
    }

    pub(super) fn loop_condition(&mut self, condition: &Expr, scope: &Rc<Scope>) -> Result<Value> {
        let start = self.mark();
        match self.condition(condition, "a condition", scope) {
            Ok(holds) if self.open_branches.len() == start.open_branches => Ok(holds),
            Err(Stop::Error(error)) => Err(error),
            _ => Err(self
                .here(condition.span)
                .error("the condition of a `while` cannot `break`, `continue` or `return`")),
        }
    }

    /// Runs `work` inside a loop. `span` is the part of the loop that is repeated.
    fn in_loop(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Evaluated) -> Evaluated {
        self.frame.loops.push((span, self.variables.now().time));
        let result = self.deeper(work);
        self.frame.loops.pop();
        result
    }

    fn unroll(&mut self, looping: &For, scope: &Rc<Scope>) -> Evaluated {
        let iterations = self.here(looping.sequence_span).constant_length(&looping.sequence)?;
        let (start, mut merger) = (self.mark(), self.branch_merger());
        let result = (0..iterations).try_fold(Value::None, |_, position| {
            self.begin_step(&mut merger, None)?;
            let iteration_start = self.mark();
            let result = self.iteration(looping, &position.into(), scope);
            self.resolve_jump(Jump::Continue, &iteration_start, result)
        });
        self.resolve_jump(Jump::Break, &start, result)
    }

    pub(super) fn iteration(&mut self, looping: &For, position: &Size, scope: &Rc<Scope>) -> Evaluated {
        self.step(looping.sequence_span)?;
        let inner = scope.inner();
        let item = self.next_item(&looping.sequence, position, looping.sequence_span)?;
        self.bind_new(looping.pattern, item, Some(looping.body.span), &inner)?;
        self.under(looping.home, |this| this.block(looping.body, false, &inner))
    }

    pub(super) fn comprehension(&mut self, comprehension: &Comprehension, scope: &Rc<Scope>) -> Evaluated {
        let sequence = self.start_sequence(&comprehension.sequence, scope)?;
        self.with_progress_bar(&sequence, comprehension.sequence.span, |this| {
            this.collect(comprehension, &sequence, scope)
        })
    }

    fn collect(&mut self, comprehension: &Comprehension, sequence: &Sequence, scope: &Rc<Scope>) -> Evaluated {
        let Comprehension { item, pattern, condition, .. } = comprehension;
        let span = comprehension.sequence.span;
        let mut items = Vec::new();
        for position in 0..self.at(span, "for").constant_length(sequence)? {
            let inner = scope.inner();
            let value = self.next_item(sequence, &position.into(), span)?;
            self.bind_new(pattern, value, None, &inner)?;
            match condition.as_ref().map(|condition| self.condition(condition, "a condition", &inner)).transpose()? {
                Some(Value::Bool(false)) => {}
                Some(Value::Bool(true)) | None => items.push(self.evaluate(item, &inner)?),
                Some(run_time) => {
                    return Err(self.cx.needs_constant("the condition of a comprehension", &run_time).into());
                }
            }
        }
        Ok(self.here(span).within_limits(Value::list(items))?)
    }
}

impl Header<'_> {
    /// Whether only `break` or `return` can end the loop.
    pub fn is_endless(&self) -> bool {
        matches!(self, Self::While { condition: Expr { kind: ExprKind::Bool(true), .. }, .. })
    }
}

/// The span of a loop's header, which is all that an error needs to underline.
fn head(statement: Span, body: &Block) -> Span {
    Span { end: body.span.start + 1, ..statement }
}
