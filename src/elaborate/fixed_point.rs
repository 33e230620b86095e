//! Run-time loops, typed by fixed-point iteration. The body is evaluated speculatively and rolled back until the types
//! of the loop-carried variables stop widening.

use std::collections::HashMap;
use std::rc::Rc;

use tl_runtime::host::BinaryOp;
use tl_runtime::value::Kind;

use super::Evaluator;
use super::flow::{Evaluated, Jump, Mark, Outcome};
use super::loops::For;
use super::variables::Changes;
use super::widen::Widened;
use crate::ir::{self, Control, Op};
use crate::library::{Cause, Demand, Error, LoopCarriedSaves, Result, Scope, Value, Variable};
use crate::source::Span;
use crate::syntax::tree::{Block, Expr};

pub struct Loop<'a> {
    pub header: Header<'a>,
    pub span: Span,
    pub scope: &'a Rc<Scope>,
}

pub enum Header<'a> {
    For { looping: &'a For<'a>, iterations: Value, can_unroll: bool },
    While { condition: &'a Expr, holds: Value, body: &'a Block },
}

/// A loop-carried variable, which is one that the loop assigns to.
struct Carried {
    variable: Rc<Variable>,
    /// The value before the loop. It becomes a conflict if the loop gives the variable an incompatible type.
    initial: Value,
    widened: Widened,
    /// How many more times the variable's guesses may be discarded.
    retries_left: u8,
}

impl Carried {
    fn new((variable, widened): (Rc<Variable>, Widened)) -> Self {
        Self { initial: variable.value(), variable, widened, retries_left: 2 }
    }

    /// Discards the guesses about which numbers become tensors, since other variables may have widened after they were
    /// made. Returns whether there were any.
    fn discard_guesses(&mut self) -> bool {
        if self.retries_left == 0 || self.widened.guesses(&self.initial).is_empty() {
            return false;
        }
        self.retries_left -= 1;
        self.widened = self.widened.adapted_to(&self.initial, None);
        true
    }
}

/// One speculative evaluation of the body, whose block is still open.
struct Speculation {
    operands: Vec<ir::Value>,
    parameters: Vec<ir::Value>,
    /// The value of each carried variable at the start of the iteration.
    starts: Vec<Value>,
    ends: Changes,
    outcome: Outcome,
    continues: Value,
    error: Option<Error>,
}

impl Evaluator<'_> {
    pub(super) fn run_time_loop(&mut self, looping: &Loop) -> Evaluated {
        let key = self.loop_memo.visit(looping.span);
        let [mut carried, sure]: [Vec<Carried>; 2] = [true, false]
            .map(|guesses| self.loop_memo.lookup(key, looping.scope, guesses).into_iter().map(Carried::new).collect());
        let has_guesses = carried.iter().zip(&sure).any(|(guessed, sure)| guessed.widened != sure.widened);
        let (mut fallback, mut has_computed_sizes) = (has_guesses.then_some(sure), false);
        let mut saves = LoopCarriedSaves::default();
        loop {
            let start = self.mark();
            self.cx.saves.add_carried(&saves);
            let first_event = self.cx.saves.count();
            let speculation = self.speculate(looping, &carried, key, &start, true)?;
            self.here(looping.span);
            if self.cx.saves.find_carried(first_event, &mut saves) {
                self.roll_back(&start);
                continue;
            }
            if !has_computed_sizes && self.compute_sizes_first(&speculation, &start) {
                has_computed_sizes = true;
                continue;
            }
            has_computed_sizes = false;
            let has_widened = self.widen_carried(looping, &mut carried, &speculation, &start)?;
            carried.iter().for_each(|it| self.loop_memo.note_widening(key, &it.variable, &it.widened));
            if !has_widened && speculation.error.is_none() {
                self.memoize(key, looping, &carried, false);
                return self.emit_loop(looping, &carried, speculation, &start);
            }
            self.roll_back(&start);
            let mut may_retry = || {
                let may_be_stale = carried.len() > 1;
                may_be_stale && carried.iter_mut().map(Carried::discard_guesses).filter(|&has| has).count() > 0
            };
            if let Some(error) = speculation.error.filter(|_| !has_widened)
                && (self.loop_memo.keeps_failing(key) || fallback.is_none() && !may_retry())
            {
                self.memoize(key, looping, &carried, true);
                return Err(self.with_later_errors(error, looping, &carried, key).into());
            }
            carried = fallback.take().unwrap_or(carried);
        }
    }

    /// A speculation keeps only its first error. Now that the types are final, one more evaluation finds them all.
    fn with_later_errors(&mut self, first: Error, looping: &Loop, carried: &[Carried], key: u64) -> Error {
        let start = self.mark();
        match self.recovers.then(|| self.speculate(looping, carried, key, &start, false)) {
            Some(Err(all)) if all.cause == first.cause => all,
            _ => first,
        }
    }

    fn memoize(&mut self, key: u64, looping: &Loop, carried: &[Carried], has_failed: bool) {
        let found = carried.iter().map(|carried| (&*carried.variable, &carried.widened));
        self.loop_memo.store(key, looping.scope, found.collect(), has_failed);
    }

    /// Hoists loop-invariant sizes. A number that widens to a tensor is converted before the loop, so the tensor's
    /// sizes must be known there. If the speculation computed such sizes, this rolls it back, emits them, and returns
    /// true.
    fn compute_sizes_first(&mut self, speculation: &Speculation, start: &Mark) -> bool {
        let from_numbers =
            speculation.ends.values().filter(|(variable, _)| variable.value().leaves().any(Value::is_number));
        let tensors = from_numbers.flat_map(|(_, end)| end.leaves().filter_map(Value::as_tensor));
        let symbols = tensors.flat_map(|tensor| &tensor.shape).flat_map(ir::Size::symbols);
        let ints = self.cx.builder.invariant_ints(symbols, start.checkpoint.builder);
        if ints.is_empty() {
            return false;
        }
        self.roll_back(start);
        self.cx.builder.emit_again(ints);
        true
    }

    fn speculate(
        &mut self,
        looping: &Loop,
        carried: &[Carried],
        key: u64,
        start: &Mark,
        defers_errors: bool,
    ) -> Result<Speculation> {
        let (Header::For { iterations: first, .. } | Header::While { holds: first, .. }) = &looping.header;
        let mut operands = vec![self.here(looping.span).operand(first)];
        for Carried { initial, widened, .. } in carried {
            widened.pass(&mut self.cx, initial, initial, &mut operands)?;
        }
        self.cx.builder.open(ir::Block::default());
        let mut parameters = Vec::new();
        if let Header::For { .. } = looping.header {
            parameters.push(self.cx.new_size());
        }
        let starts = self.receive_carried(carried, &mut parameters);

        let outer_speculation = std::mem::replace(&mut self.frame.speculation, defers_errors.then_some(None));
        let recovers = std::mem::replace(&mut self.recovers, !defers_errors);
        let outer_path = std::mem::replace(&mut self.loop_memo.call_path, key);
        let outer_visits = std::mem::take(&mut self.loop_memo.visits);
        self.loop_memo.depth += 1;
        let ended = self.evaluate_iteration(looping, &parameters, start);
        self.loop_memo.depth -= 1;
        self.recovers = recovers;
        (self.loop_memo.call_path, self.loop_memo.visits) = (outer_path, outer_visits);
        let error = std::mem::replace(&mut self.frame.speculation, outer_speculation).flatten();

        let (outcome, continues) = ended?;
        Ok(Speculation {
            operands,
            parameters,
            starts,
            ends: self.variables.undo(start.trail),
            outcome,
            continues,
            error,
        })
    }

    /// Gives the carried variables new IR values, which are added to `defined`.
    fn receive_carried(&mut self, carried: &[Carried], defined: &mut Vec<ir::Value>) -> Vec<Value> {
        let receive = |Carried { variable, initial, widened, .. }: &Carried| {
            let value = widened.receive(&mut self.cx, initial, defined);
            self.assign_named(variable, value.clone());
            value
        };
        carried.iter().map(receive).collect()
    }

    /// Evaluates one iteration. Returns its outcome, and whether another iteration follows.
    fn evaluate_iteration(
        &mut self,
        looping: &Loop,
        parameters: &[ir::Value],
        start: &Mark,
    ) -> Result<(Outcome, Value)> {
        let result = match looping.header {
            Header::For { looping: source, .. } => self.iteration(source, &parameters[0].into(), looping.scope),
            Header::While { body, .. } => self.block(body, false, looping.scope),
        };
        let result = result.and_then(|_| Err(self.leave_iteration(Jump::Continue)));
        let outcome = self.join_branches(start.open_branches, start.trail.time, result)?;
        let stays = match (outcome.may(Jump::Continue), outcome.may(Jump::Break) || outcome.may(Jump::Return)) {
            (true, true) => {
                self.here(looping.span).arithmetic(BinaryOp::Eq, &outcome.exit, &Value::Int(Jump::Continue as i64))?
            }
            (stays, _) => Value::Bool(stays),
        };
        let (Header::While { condition, .. }, false) = (&looping.header, looping.header.is_endless()) else {
            return Ok((outcome, stays));
        };
        let continues = self.defer_errors(&self.mark(), |this| {
            this.branch(&stays, |this, stays| {
                Ok(if stays { this.loop_condition(condition, looping.scope)? } else { Value::Bool(false) })
            })
        });
        let continues = self.join_branches(start.open_branches, start.trail.time, continues)?.value;
        Ok((outcome, continues.unwrap_or(Value::Bool(false))))
    }

    /// Widens each variable to cover its value at the end of the speculation. Returns whether any type changed.
    fn widen_carried(
        &self,
        looping: &Loop,
        carried: &mut Vec<Carried>,
        speculation: &Speculation,
        start: &Mark,
    ) -> Result<bool> {
        let mut has_widened = false;
        let positions: HashMap<_, _> = carried.iter().map(|carried| carried.variable.created_at).zip(0..).collect();
        for (created_at, (variable, end)) in &speculation.ends {
            let position = positions.get(created_at).copied().unwrap_or_else(|| {
                carried.push(Carried::new((variable.clone(), Widened::Same)));
                carried.len() - 1
            });
            let mut wider = carried[position].widened.clone();
            let outcome =
                wider.widen(speculation.starts.get(position).unwrap_or(&carried[position].initial), end, start);
            if outcome.is_err() && carried.len() > 1 && carried[position].discard_guesses() {
                has_widened = true;
                continue;
            }
            let Carried { initial, widened, .. } = &mut carried[position];
            match outcome {
                Ok(()) => has_widened |= std::mem::replace(widened, wider) != *widened,
                Err(mismatch)
                    if let Header::For { looping: For { body, .. }, can_unroll: true, .. } = looping.header
                        && mismatch.is_of_structure() =>
                {
                    let is_in_body = |span: &Span| {
                        span.file == body.span().file && body.span().range().contains(&span.range().start)
                    };
                    let span = variable.resized_by.get().filter(is_in_body).unwrap_or(looping.span);
                    let error = self.cx.error(format!("this loop changes the structure of `{}`", variable.name));
                    let demand = Demand::of_structure(span, &format!("`{}`", variable.name));
                    return Err(error.because(Cause::NeedsConstant(start.checkpoint.values)).demanding(demand));
                }
                // After an error, the mismatch may come from the statement that was skipped.
                Err(_) if speculation.error.is_some() || matches!(initial, Value::Conflict(_)) => {}
                Err(mismatch) => {
                    let paths = ["before the loop", "after an iteration"];
                    *initial = mismatch.into_conflict(&self.cx, &variable.name, paths, start.checkpoint.values);
                    (*widened, has_widened) = (Widened::Same, true);
                }
            }
        }
        Ok(has_widened)
    }

    fn emit_loop(
        &mut self,
        looping: &Loop,
        carried: &[Carried],
        mut speculation: Speculation,
        start: &Mark,
    ) -> Evaluated {
        let mut yielded = vec![self.cx.operand(&speculation.continues)];
        for Carried { variable, initial, widened, .. } in carried {
            widened.pass(&mut self.cx, initial, &speculation.ends[&variable.created_at].1, &mut yielded)?;
        }
        let returning = self.returning(&speculation.outcome, start)?;
        if let Some((widened, both)) = &returning {
            widened.pass(&mut self.cx, both, both, &mut yielded)?;
            widened.receive(&mut self.cx, both, &mut speculation.parameters);
        }
        let body = ir::Block { parameters: speculation.parameters, ..self.cx.close_yielding(yielded) };

        let mut results = Vec::new();
        self.receive_carried(carried, &mut results);
        let mut returned = None;
        if let Some((widened, both)) = &returning {
            widened.pass_dummy(&mut self.cx, None, &mut speculation.operands)?;
            returned = Some(widened.receive(&mut self.cx, both, &mut results));
        }
        let op = if let Header::For { .. } = looping.header {
            Op::Control(Control::For)
        } else {
            Op::Control(Control::While)
        };
        self.cx.push_nested(op, speculation.operands, results, vec![body]);

        let Some(Value::List(returned)) = returned else { return Ok(Value::None) };
        let always = looping.header.is_endless() && !speculation.outcome.may(Jump::Break);
        let has_returned = if always { Value::Bool(true) } else { returned[0].clone() };
        self.branch(
            &has_returned,
            |this, has| if has { Err(this.leave_function(returned[1].clone())) } else { Ok(Value::None) },
        )
    }

    /// If an iteration may return, gives the pair of a has-returned flag and the returned value, with the pair's type.
    fn returning(&mut self, outcome: &Outcome, start: &Mark) -> Result<Option<(Widened, Value)>> {
        let Some(returned) = &outcome.returned else { return Ok(None) };
        let has_returned = self.cx.arithmetic(BinaryOp::Eq, &outcome.exit, &Value::Int(Jump::Return as i64))?;
        let (widened, returned) = match Widened::escaping(returned, start) {
            Ok(widened) => (widened, returned.clone()),
            Err(mismatch) => (
                Widened::Same,
                mismatch.into_conflict(&self.cx, "", ["on one iteration", "on another"], start.checkpoint.values),
            ),
        };
        Ok(Some((
            Widened::Parts(vec![Widened::Scalar(Kind::Bool), widened]),
            Value::list(vec![has_returned, returned]),
        )))
    }
}
