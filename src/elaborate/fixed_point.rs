//! Real loops. The body is tried, and taken back, until the types of the variables that it changes stop widening.

use std::collections::HashMap;
use std::rc::Rc;

use tl_runtime::host::BinaryOp;
use tl_runtime::value::Kind;

use super::Evaluator;
use super::flow::{Evaluated, Jump, Mark, Outcome};
use super::loops::For;
use super::variables::Changes;
use super::widen::Widened;
use crate::ir::{self, Control, Op, Type};
use crate::library::{Cause, Error, LoopCarriedSaves, Result, Scope, Value, Variable};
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

/// A variable that the loop assigns to.
struct Carried {
    variable: Rc<Variable>,
    /// What it is before the loop. If the loop gives it another type, this becomes a conflict.
    initial: Value,
    widened: Widened,
    /// How often a number in it may yet be tried as a number again.
    second_chances: u8,
}

impl Carried {
    fn new((variable, widened): (Rc<Variable>, Widened)) -> Self {
        Self { initial: variable.value(), variable, widened, second_chances: 2 }
    }

    /// Forgets which tensors its numbers became, since other variables may have widened after that was guessed.
    /// Says whether there was anything to forget.
    fn guess_again(&mut self) -> bool {
        if self.second_chances == 0 || self.widened.guesses(&self.initial).is_empty() {
            return false;
        }
        self.second_chances -= 1;
        self.widened = self.widened.recalled(&self.initial, None);
        true
    }
}

/// One evaluation of the body, whose block is still open.
struct Trial {
    operands: Vec<ir::Value>,
    parameters: Vec<ir::Value>,
    /// What each carried variable was as the iteration began.
    starts: Vec<Value>,
    ends: Changes,
    outcome: Outcome,
    goes_on: Value,
    error: Option<Error>,
}

impl Evaluator<'_> {
    pub(super) fn real_loop(&mut self, looping: &Loop) -> Evaluated {
        let key = self.loop_memory.visit(looping.span);
        let [mut carried, sure]: [Vec<Carried>; 2] = [true, false].map(|guesses| {
            self.loop_memory.recall(key, looping.scope, guesses).into_iter().map(Carried::new).collect()
        });
        let has_guesses = carried.iter().zip(&sure).any(|(guessed, sure)| guessed.widened != sure.widened);
        let (mut fallback, mut has_computed_sizes) = (has_guesses.then_some(sure), false);
        let mut saves = LoopCarriedSaves::default();
        loop {
            let start = self.mark();
            self.cx.saves.add_carried(&saves);
            let first_event = self.cx.saves.count();
            let trial = self.trial(looping, &carried, key, &start)?;
            self.here(looping.span);
            if self.cx.saves.find_carried(first_event, &mut saves) {
                self.roll_back(&start);
                continue;
            }
            if !has_computed_sizes && self.compute_sizes_first(&trial, &start) {
                has_computed_sizes = true;
                continue;
            }
            has_computed_sizes = false;
            let has_widened = self.widen_carried(looping, &mut carried, &trial, &start)?;
            carried.iter().for_each(|it| self.loop_memory.note_widening(key, &it.variable, &it.widened));
            if !has_widened && trial.error.is_none() {
                self.remember(key, looping, &carried, false);
                return self.emit_loop(looping, &carried, trial, &start);
            }
            self.roll_back(&start);
            let mut may_guess_again = || {
                let may_be_stale = carried.len() > 1;
                may_be_stale && carried.iter_mut().map(Carried::guess_again).filter(|&has| has).count() > 0
            };
            if let Some(error) = trial.error.filter(|_| !has_widened)
                && (self.loop_memory.keeps_failing(key) || fallback.is_none() && !may_guess_again())
            {
                self.remember(key, looping, &carried, true);
                return Err(error.into());
            }
            carried = fallback.take().unwrap_or(carried);
        }
    }

    fn remember(&mut self, key: u64, looping: &Loop, carried: &[Carried], has_failed: bool) {
        let found = carried.iter().map(|carried| (&*carried.variable, &carried.widened));
        self.loop_memory.keep(key, looping.scope, found.collect(), has_failed);
    }

    /// A number that meets a tensor is made a tensor before the loop, so that tensor's sizes must be known there.
    /// If the trial computed any that are the same on each iteration, takes it back, computes them, and says so.
    fn compute_sizes_first(&mut self, trial: &Trial, start: &Mark) -> bool {
        let from_numbers = trial.ends.values().filter(|(variable, _)| variable.value().leaves().any(Value::is_number));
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

    fn trial(&mut self, looping: &Loop, carried: &[Carried], key: u64, start: &Mark) -> Result<Trial> {
        let (Header::For { iterations: first, .. } | Header::While { holds: first, .. }) = &looping.header;
        let mut operands = vec![self.here(looping.span).operand(first)];
        for Carried { initial, widened, .. } in carried {
            widened.pass(&mut self.cx, initial, initial, &mut operands)?;
        }
        self.cx.builder.open(ir::Block::default());
        let mut parameters = Vec::new();
        if let Header::For { .. } = looping.header {
            parameters.push(self.cx.builder.values.add(Type::INT));
            self.cx.mark_as_size(parameters[0], None);
        }
        let starts = self.receive_carried(carried, &mut parameters);

        let outer_trial = self.frame.trial.replace(None);
        let outer_route = std::mem::replace(&mut self.loop_memory.route, key);
        let outer_visits = std::mem::take(&mut self.loop_memory.visits);
        self.loop_memory.depth += 1;
        let ended = self.evaluate_iteration(looping, &parameters, start);
        self.loop_memory.depth -= 1;
        (self.loop_memory.route, self.loop_memory.visits) = (outer_route, outer_visits);
        let error = std::mem::replace(&mut self.frame.trial, outer_trial).flatten();

        let (outcome, goes_on) = ended?;
        Ok(Trial { operands, parameters, starts, ends: self.variables.undo(start.moment), outcome, goes_on, error })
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

    /// How an iteration ends, and whether another follows.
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
        let outcome = self.settle(start.open_branches, start.moment.time, result)?;
        let stays = match (outcome.may(Jump::Continue), outcome.may(Jump::Break) || outcome.may(Jump::Return)) {
            (true, true) => {
                self.here(looping.span).arithmetic(BinaryOp::Eq, &outcome.exit, &Value::Int(Jump::Continue as i64))?
            }
            (stays, _) => Value::Bool(stays),
        };
        let (Header::While { condition, .. }, false) = (&looping.header, looping.header.is_endless()) else {
            return Ok((outcome, stays));
        };
        let goes_on = self.tolerate(|this| {
            this.branch(&stays, |this, stays| {
                Ok(if stays { this.loop_condition(condition, looping.scope)? } else { Value::Bool(false) })
            })
        });
        let goes_on = self.settle(start.open_branches, start.moment.time, goes_on)?.value;
        Ok((outcome, goes_on.unwrap_or(Value::Bool(false))))
    }

    /// Widens each variable to hold what the trial left in it, and says whether any changed.
    fn widen_carried(&self, looping: &Loop, carried: &mut Vec<Carried>, trial: &Trial, start: &Mark) -> Result<bool> {
        let mut has_widened = false;
        let positions: HashMap<_, _> = carried.iter().map(|carried| carried.variable.born).zip(0..).collect();
        for (born, (variable, end)) in &trial.ends {
            let position = positions.get(born).copied().unwrap_or_else(|| {
                carried.push(Carried::new((variable.clone(), Widened::Same)));
                carried.len() - 1
            });
            let mut wider = carried[position].widened.clone();
            let outcome = wider.widen(trial.starts.get(position).unwrap_or(&carried[position].initial), end, start);
            if outcome.is_err() && carried.len() > 1 && carried[position].guess_again() {
                has_widened = true;
                continue;
            }
            let Carried { initial, widened, .. } = &mut carried[position];
            match outcome {
                Ok(()) => has_widened |= std::mem::replace(widened, wider) != *widened,
                Err(clash)
                    if clash.is_of_structure() && matches!(looping.header, Header::For { can_unroll: true, .. }) =>
                {
                    let error = self.cx.error(format!("this loop changes the structure of `{}`", variable.name));
                    return Err(error.because(Cause::NeedsConstant(start.checkpoint.values)));
                }
                // After an error, the clash may come from the statement that was skipped.
                Err(_) if trial.error.is_some() || matches!(initial, Value::Conflict(_)) => {}
                Err(clash) => {
                    let paths = ["before the loop", "after an iteration"];
                    *initial = clash.into_conflict(&self.cx, &variable.name, paths, start.checkpoint.values);
                    (*widened, has_widened) = (Widened::Same, true);
                }
            }
        }
        Ok(has_widened)
    }

    fn emit_loop(&mut self, looping: &Loop, carried: &[Carried], mut trial: Trial, start: &Mark) -> Evaluated {
        let mut yielded = vec![self.cx.operand(&trial.goes_on)];
        for Carried { variable, initial, widened, .. } in carried {
            widened.pass(&mut self.cx, initial, &trial.ends[&variable.born].1, &mut yielded)?;
        }
        let returning = self.returning(&trial.outcome, start)?;
        if let Some((widened, both)) = &returning {
            widened.pass(&mut self.cx, both, both, &mut yielded)?;
            widened.receive(&mut self.cx, both, &mut trial.parameters);
        }
        let body = ir::Block { parameters: trial.parameters, ..self.cx.close_yielding(yielded) };

        let mut results = Vec::new();
        self.receive_carried(carried, &mut results);
        let mut returned = None;
        if let Some((widened, both)) = &returning {
            widened.pass_blank(&mut self.cx, None, &mut trial.operands)?;
            returned = Some(widened.receive(&mut self.cx, both, &mut results));
        }
        let op = if let Header::For { .. } = looping.header {
            Op::Control(Control::For)
        } else {
            Op::Control(Control::While)
        };
        self.cx.push_nested(op, trial.operands, results, vec![body]);

        let Some(Value::List(returned)) = returned else { return Ok(Value::None) };
        let always = looping.header.is_endless() && !trial.outcome.may(Jump::Break);
        let has_returned = if always { Value::Bool(true) } else { returned[0].clone() };
        self.branch(
            &has_returned,
            |this, has| if has { Err(this.leave_function(returned[1].clone())) } else { Ok(Value::None) },
        )
    }

    /// If an iteration may return: the list of whether it does and what, and how that leaves the loop.
    fn returning(&mut self, outcome: &Outcome, start: &Mark) -> Result<Option<(Widened, Value)>> {
        let Some(returned) = &outcome.returned else { return Ok(None) };
        let has_returned = self.cx.arithmetic(BinaryOp::Eq, &outcome.exit, &Value::Int(Jump::Return as i64))?;
        let (widened, returned) = match Widened::leaving(returned, start) {
            Ok(widened) => (widened, returned.clone()),
            Err(clash) => (
                Widened::Same,
                clash.into_conflict(&self.cx, "", ["on one iteration", "on another"], start.checkpoint.values),
            ),
        };
        Ok(Some((
            Widened::Parts(vec![Widened::Scalar(Kind::Bool), widened]),
            Value::list(vec![has_returned, returned]),
        )))
    }
}
