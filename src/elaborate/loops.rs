//! Evaluates `for` and `while`, and decides which loops are unrolled and which become run-time loops.

use std::rc::Rc;

use tl_runtime::host::Progress;

use super::Evaluator;
use super::fixed_point::{Header, Loop};
use super::flow::{Evaluated, Jump, Stop};
use super::slow_ranges::UnrolledRange;
use crate::ir::Size;
use crate::library::{Cause, Error, Home, Result, Scope, Sequence, Value, Variable};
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
    pub body: Body<'a>,
    /// The loop's placement annotation, which applies only to the body.
    pub home: Option<Home>,
}

pub enum Body<'a> {
    Block(&'a Block),
    /// Adds a comprehension's item to those in the variable.
    Collect(&'a Comprehension, Rc<Variable>),
}

impl Body<'_> {
    pub fn span(&self) -> Span {
        match self {
            Self::Block(block) => block.span,
            Self::Collect(Comprehension { item, condition, .. }, _) => {
                item.span.to(condition.as_ref().unwrap_or(item).span)
            }
        }
    }
}

impl Evaluator<'_> {
    pub(super) fn start_sequence(&mut self, sequence: &Expr, scope: &Rc<Scope>) -> Evaluated<Sequence> {
        let source = self.evaluate(sequence, scope)?;
        self.at(sequence.span, "for");
        Ok(Sequence::start(&source, self)?)
    }

    /// Runs `work` under a progress bar if `sequence` asks for one. A `return` ends the open bars itself.
    pub(super) fn with_progress_bar<T>(
        &mut self,
        sequence: &Sequence,
        span: Span,
        work: impl FnOnce(&mut Self) -> Evaluated<T>,
    ) -> Evaluated<T> {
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
    pub(super) fn next_item(&mut self, sequence: &Sequence, position: &Size, span: Span) -> Result<Value> {
        let cx = self.at(span, "for");
        if sequence.has_progress() {
            let done = cx.int(position);
            cx.show_progress(Progress::Advance, &[done]);
        }
        cx.item_at(sequence, position)
    }

    pub(super) fn for_loop(&mut self, looping: &For, head: Span, scope: &Rc<Scope>) -> Evaluated {
        self.in_loop(looping.body.span(), |this| {
            let iterations = this.at(looping.sequence_span, "for").iteration_bound(&looping.sequence)?;
            if looping.sequence.has_list() {
                return this.unroll(looping, scope, |_| true);
            }
            let may_unroll = looping.sequence.has_range() && matches!(looping.body, Body::Block(_));
            let unrollable = iterations.as_constant().filter(|&count| may_unroll && count <= MAX_UNROLLED_ITERATIONS);
            let (iterations, start, lists) = (this.cx.int(&iterations), this.mark(), this.cx.run_time_lists);
            let header = Header::For { looping, iterations, can_unroll: unrollable.is_some() };
            let real_loop = Loop { header, span: head, scope };
            let is_due_to_loop =
                |error: &Error| matches!(error.cause, Cause::NeedsConstant(value) if value >= start.checkpoint.values);
            match (this.run_time_loop(&real_loop), unrollable) {
                (Err(Stop::Error(error)), Some(iterations)) if is_due_to_loop(&error) => {
                    this.roll_back(&start);
                    this.cx.run_time_lists = lists;
                    let demand = *error.demand.expect("an error that needs a constant says where");
                    let range = UnrolledRange { header: head, iterations, demand };
                    this.metered_unroll(range, |this| this.unroll(looping, scope, |_| true))
                }
                // An enclosing loop may still be unrolled, which would raise this error again, so add the note only once.
                (Err(Stop::Error(error)), None) if is_due_to_loop(&error) && this.frame.speculation.is_none() => {
                    Err(error.note(WHAT_IS_UNROLLED).into())
                }
                (Err(Stop::Error(error)), _) if !matches!(error.cause, Cause::Program | Cause::NeedsConstant(_)) => {
                    Err(error.into())
                }
                (result, Some(_)) if this.cx.run_time_lists > lists => {
                    let can_be_real = !matches!(result, Err(Stop::Error(_)));
                    this.roll_back(&start);
                    this.cx.run_time_lists = lists;
                    this.unroll_for_lists(looping, can_be_real.then_some(&real_loop), scope)
                }
                (result, _) => result,
            }
        })
    }

    /// Unrolls a range in which a list got a run-time length, since that may keep the list constant. If it turns out
    /// not to, and there is a `real_loop`, it goes back to that.
    fn unroll_for_lists(&mut self, looping: &For, real_loop: Option<&Loop>, scope: &Rc<Scope>) -> Evaluated {
        let (start, lists) = (self.mark(), self.cx.run_time_lists);
        let result = self.unroll(looping, scope, |this| real_loop.is_none() || this.cx.run_time_lists == lists);
        match real_loop {
            Some(real_loop) if self.cx.run_time_lists > lists => {
                self.roll_back(&start);
                self.run_time_loop(real_loop)
            }
            _ => result,
        }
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

    /// It gives up, and leaves the loop unfinished, as soon as `goes_on` is false.
    fn unroll(&mut self, looping: &For, scope: &Rc<Scope>, goes_on: impl Fn(&Self) -> bool) -> Evaluated {
        let iterations = self.here(looping.sequence_span).constant_length(&looping.sequence)?;
        let (start, mut merger) = (self.mark(), self.branch_merger());
        let result = (0..iterations).try_fold(Value::None, |_, position| {
            if !goes_on(self) {
                return Ok(Value::None);
            }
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
        let item = match looping.sequence.is_stream() {
            true => self.next_streamed_item(&looping.sequence, position, looping.sequence_span)?,
            false => self.next_item(&looping.sequence, position, looping.sequence_span)?,
        };
        self.bind_new(looping.pattern, item, Some(looping.body.span()), &inner)?;
        match &looping.body {
            Body::Block(block) => self.under(looping.home, |this| this.block(block, false, &inner)),
            Body::Collect(comprehension, collected) => self.collect_item(comprehension, collected, &inner),
        }
    }

    /// Leaves the loop if the stream has ended.
    fn next_streamed_item(&mut self, stream: &Sequence, position: &Size, span: Span) -> Evaluated {
        let (lines, has_ended) = self.at(span, "for").read_ahead(stream)?;
        self.branch(
            &has_ended,
            |this, has| if has { Err(this.leave_iteration(Jump::Break)) } else { Ok(Value::None) },
        )?;
        Ok(self.cx.streamed_item(stream, position, lines)?)
    }
}

impl Header<'_> {
    /// Whether only `break` or `return` can end the loop.
    pub fn is_endless(&self) -> bool {
        matches!(self, Self::While { condition: Expr { kind: ExprKind::Bool(true), .. }, .. })
    }
}

/// The span of a loop's header, which is all that an error needs to underline.
pub fn head(statement: Span, body: &Block) -> Span {
    Span { end: body.span.start + 1, ..statement }
}
