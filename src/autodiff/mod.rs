//! Reverse-mode automatic differentiation of the IR. It runs during elaboration, so every pass treats a backward pass
//! like any other code.
//!
//! The *primal* is the code that is differentiated. A value's *cotangent* is the gradient of the output with respect to
//! it. Each primitive has a *VJP* (vector-Jacobian product) in its module under `ir::primitive`, which turns its
//! result's cotangent into those of its operands.
//!
//! Before, for the gradient of `%2` with respect to `%0`:
//! ```text
//! %1 = exp %0 : f32[8]
//! %2 = reduce sum %1 over [0] : f32[]
//! ```
//! Added after those, where `%3` is the output's cotangent, a one:
//! ```text
//! %4 = view %3[] : f32[8]
//! %5 = mul %4, %1 : f32[8]
//! ```
//! The backward pass of a branch or of a loop's iteration rematerializes that block: it computes it again, from what
//! the loop has taped. A buffer that is written in place is not kept or taped: the backward pass undoes the writes.
//! Everything that might be needed is emitted, and dead-code elimination drops what is not read.

mod activity;
mod branches;
mod hints;
mod loops;
mod predicates;
mod remat;
mod replay;
mod shortcuts;
mod undo_log;
mod versions;
mod vjp;
mod writes;

use std::collections::HashMap;
use std::rc::Rc;

use self::activity::Activity;
pub use self::activity::implicit_stop_gradient;
use self::loops::Tapes;
use self::remat::HostState;
pub use self::remat::{Remat, has_host_op};
pub use self::replay::Recording;
use self::shortcuts::Shortcuts;
use self::versions::{Undo, Versions};
use self::writes::Write;
use crate::ir::{
    Block, Builder, Control, Emitter, Hint, Instruction, MAX_VALUES, Op, Placement, Transfer, Value, Values, Vjp,
};
use crate::source::Span;

/// Why a block cannot be differentiated. Usually it has a loop whose iterations cannot be taped.
pub struct Obstacle {
    pub span: Span,
    pub kind: ObstacleKind,
}

pub enum ObstacleKind {
    /// A function with a backward pass of its own depends on an input other than through its arguments.
    Closure,
    ChangingSize(Value),
    ChangingString(Value),
    Resample,
    TooLarge,
}

/// Adds `primal` and its backward pass to the open block. Each output is a float tensor with its cotangent, which is
/// ones if it is `None`. Gives the cotangent of each of `inputs`, or `None` where no output depends on one.
pub fn differentiate(
    builder: &mut Builder,
    mut primal: Block,
    inputs: &[Value],
    outputs: &[(Value, Option<Value>)],
    span: Span,
) -> Result<Vec<Option<Value>>, Obstacle> {
    let (cotangents, predicates) = Default::default();
    let mut differentiator = Differentiator { activity: Activity::new(builder), builder, cotangents, predicates };
    let seed = |&(output, cotangent): &(Value, Option<Value>)| {
        let ty = differentiator.builder.values.tensor(output).clone();
        let ones = || differentiator.emitter(span, ty.placement).full(1.0, ty.dtype, &ty.shape).value;
        (output, cotangent.unwrap_or_else(ones))
    };
    let seeds = Vec::from_iter(outputs.iter().map(seed));
    if primal.has(&|op| *op == Op::Control(Control::While)) {
        differentiator.activity.add(&differentiator.builder.values, &primal, inputs, outputs.iter().map(|it| it.0));
        differentiator.count_whiles(&mut primal);
        differentiator.activity.clear();
    }
    differentiator.run(primal, inputs, &seeds, &[], span)?;
    Ok(inputs.iter().map(|input| differentiator.cotangents.get(input).copied()).collect())
}

/// Removes from `block` what only a further gradient would need. It is called once no gradient can pass through the
/// block any more.
pub fn finish(block: &mut Block, span: Span) {
    drop_hints(block);
    remat::clear_log(block, span);
}

/// Replaces each [`Hint`] by a copy of each of its values.
pub fn drop_hints(block: &mut Block) {
    for mut instruction in std::mem::take(&mut block.instructions) {
        if let Instruction { op: Op::Hint(_), operands, results, span, .. } = instruction {
            let copy =
                |(value, result)| Instruction::new(Op::Transfer(Transfer::Place), vec![value], vec![result], span);
            block.instructions.extend(operands.into_iter().zip(results).map(copy));
        } else {
            instruction.blocks.iter_mut().for_each(drop_hints);
            block.instructions.push(instruction);
        }
    }
}

/// What a tape or an undo log of `value` is called where memory is listed.
fn tape_name(values: &Values, value: Value) -> Rc<str> {
    values[value].name.as_ref().map_or("tape".into(), |name| format!("tape of {name}").into())
}

struct Differentiator<'a> {
    builder: &'a mut Builder,
    activity: Activity,
    /// The cotangent so far of each value that the current block defines or captures: the sum over its later uses.
    cotangents: HashMap<Value, Value>,
    /// For each cotangent that is a placeholder of zeros on some paths, the run-time bool that is true on the others.
    predicates: HashMap<Value, Value>,
}

/// What the forward pass saves for an instruction's backward pass, beyond the values that are still in scope.
enum Residuals {
    /// The instruction is not differentiated.
    Inactive,
    /// An instruction without blocks, and the views that [`Differentiator::shortcut`] gave for it.
    Primitive(Instruction, Vec<(usize, Instruction)>),
    Branch(Instruction, HostState),
    Loop(Instruction, Tapes),
    Custom(Instruction),
    /// That of a checkpoint's start. The instructions inside are [`Self::Inactive`].
    Checkpoint(Recording),
}

impl Differentiator<'_> {
    fn emitter(&mut self, span: Span, site: Placement) -> Emitter<'_> {
        Emitter::new(self.builder, span, site)
    }

    fn is_differentiated(&self, instruction: &Instruction) -> bool {
        instruction.results.iter().any(|&result| self.activity.is_active(result))
    }

    /// Adds `block`'s instructions, and then those that propagate cotangents back to `sources`. Each seed is a
    /// value of the block with its cotangent. The block may write to the `lent` buffers in place, and they are given
    /// back as they were.
    fn run(
        &mut self,
        block: Block,
        sources: &[Value],
        seeds: &[(Value, Value)],
        lent: &[Value],
        span: Span,
    ) -> Result<Vec<Value>, Obstacle> {
        self.activity.add(&self.builder.values, &block, sources, seeds.iter().map(|(value, _)| *value));
        let (mut versions, mut shortcuts, mut trace) = (Versions::default(), Shortcuts::default(), Vec::new());
        let writes = self.writes_to_undo(&block, lent);
        // How many checkpoints are open, and where the outermost one starts.
        let (mut depth, mut start) = (0, 0);
        for (mut instruction, writes) in block.instructions.into_iter().zip(writes) {
            let (span, mut is_differentiated) = (instruction.span, self.is_differentiated(&instruction));
            versions.note_view(&instruction);
            shortcuts.note_writes(&instruction);
            if is_differentiated || depth > 0 {
                remat::log_reads(&mut self.builder.values, &mut instruction);
            }
            let was_outside = depth == 0;
            depth += i32::from(instruction.op == Op::Hint(Hint::Checkpoint));
            depth -= i32::from(instruction.op == Op::Hint(Hint::CheckpointEnd));
            if was_outside && depth > 0 {
                start = trace.len();
                trace.push((span, (Residuals::Checkpoint(Recording::default()), Vec::new())));
            } else if depth > 0
                && let (_, (Residuals::Checkpoint(recording), _)) = &mut trace[start]
            {
                recording.note(self.builder, &instruction);
                is_differentiated = false;
            }
            trace.push((span, self.forward(instruction, is_differentiated, writes, &mut shortcuts)?));
        }
        let forward_end = self.builder.checkpoint();
        seeds.iter().for_each(|&(value, cotangent)| self.accumulate(value, cotangent, span));
        for (at, (residuals, undos)) in trace.iter().rev() {
            if self.builder.values.len() > MAX_VALUES {
                return Err(Obstacle { span, kind: ObstacleKind::TooLarge });
            }
            match residuals {
                Residuals::Inactive => self.undo(undos, &mut versions, *at),
                Residuals::Primitive(primitive, shortcuts) => {
                    self.vjp(primitive, shortcuts, &versions);
                    self.undo(undos, &mut versions, *at);
                }
                Residuals::Branch(branch, state) => self.backward_branch(branch, *state, undos, &mut versions)?,
                Residuals::Loop(looping, tapes) => self.backward_loop(looping, tapes, undos, &mut versions)?,
                Residuals::Custom(custom) => self.backward_custom(custom, &versions),
                Residuals::Checkpoint(recording) => self.backward_checkpoint(recording, &versions, *at)?,
            }
        }
        self.builder.mark_backward_since(forward_end);
        Ok(lent.iter().map(|&buffer| versions.get(buffer)).collect())
    }

    /// Adds an instruction, and saves what it takes to differentiate it and to undo its `writes`.
    fn forward(
        &mut self,
        mut instruction: Instruction,
        is_differentiated: bool,
        writes: Vec<Write>,
        shortcuts: &mut Shortcuts,
    ) -> Result<(Residuals, Vec<Undo>), Obstacle> {
        let span = instruction.span;
        Ok(match instruction.op {
            Op::Hint(Hint::Custom) if is_differentiated => {
                if instruction.operands[..instruction.results.len()].iter().any(|&value| self.activity.is_active(value))
                {
                    return Err(Obstacle { span, kind: ObstacleKind::Closure });
                }
                self.builder.push(instruction.clone());
                (Residuals::Custom(instruction), Vec::new())
            }
            Op::Host(_) if is_differentiated => return Err(Obstacle { span, kind: ObstacleKind::Resample }),
            Op::Control(Control::If) if is_differentiated => {
                let state = HostState::save(self.builder, &instruction);
                let undos = self.push_logging(&instruction, &writes);
                (Residuals::Branch(instruction, state), undos)
            }
            Op::Control(Control::For) if is_differentiated => {
                let (tapes, undos) = self.forward_loop(&instruction, &writes)?;
                (Residuals::Loop(instruction, tapes), undos)
            }
            Op::Control(_) if !writes.is_empty() => (Residuals::Inactive, self.push_logging(&instruction, &writes)),
            _ => {
                let undos = writes.into_iter().map(|write| self.save_overwritten(write, span)).collect();
                if !is_differentiated {
                    self.builder.push(instruction);
                    return Ok((Residuals::Inactive, undos));
                }
                self.builder.push(instruction.clone());
                let views = self.shortcut(&mut instruction, shortcuts);
                (Residuals::Primitive(instruction, views), undos)
            }
        })
    }

    /// Adds to the cotangent of `value`, if it is active.
    fn accumulate(&mut self, value: Value, cotangent: Value, span: Span) {
        if self.activity.is_active(value) {
            let emitter = Emitter::new(self.builder, span, Placement::Unplaced).near(cotangent);
            let shape = emitter.term(value).shape();
            let total = emitter.term(cotangent).resized(&shape).added_to(self.cotangents.get(&value).copied()).value;
            self.set_total(value, total, cotangent, span);
        }
    }

    /// Makes `total` the cotangent of `value`. It is the sum of the old one and a term that came from `cotangent`.
    fn set_total(&mut self, value: Value, total: Value, cotangent: Value, span: Span) {
        let so_far = self.cotangents.insert(value, total);
        self.predicate_sum(total, so_far.into_iter().chain([cotangent]), span);
    }

    /// Applies a primitive's VJP for each active operand, on the device where the primitive ran.
    fn vjp(&mut self, instruction: &Instruction, shortcuts: &[(usize, Instruction)], versions: &Versions) {
        let result = instruction.results[0];
        let Some(&cotangent) = self.cotangents.get(&result) else { return };
        let (site, predicate) =
            (self.builder.values.tensor(result).placement, self.predicates.get(&cotangent).copied());
        let mut restored = |&value: &Value| self.restored(value, versions, instruction.span);
        let (result, operands) = (restored(&result), Vec::from_iter(instruction.operands.iter().map(restored)));
        let mut positions = Vec::from_iter(vjp::differentiable_operands(instruction));
        // The target's cotangent comes last, so that it can be made from the result's in place.
        if instruction.op.as_primitive().is_some_and(|primitive| primitive.properties().updates_target) {
            positions.reverse();
        }
        for position in positions {
            if self.activity.is_active(instruction.operands[position]) {
                let shortcut = shortcuts.iter().find(|(at, _)| *at == position).map(|(_, view)| view);
                let [operand, x] =
                    shortcut.map_or([instruction.operands[position], operands[position]], |view| [view.results[0]; 2]);
                let emitter = Emitter::new(self.builder, instruction.span, site).near(cotangent);
                let [x, y, g] = [x, result, cotangent].map(|value| emitter.term(value));
                let (so_far, views) = (self.cotangents.get(&operand).copied(), &self.activity.views);
                let at = Vjp { operands: &operands, position, x, y, g, so_far, views };
                let total = vjp::accumulate(&instruction.op, &at, predicate).value;
                self.set_total(operand, total, cotangent, instruction.span);
                shortcut.inspect(|view| self.vjp(view, &[], versions));
            }
        }
    }

    /// The cotangent of `value` so far, or zeros. It has exactly this placement, as a branch or a loop must yield it.
    fn total(&mut self, value: Value, placement: Placement, span: Span) -> Value {
        let so_far = self.cotangents.get(&value).copied();
        let emitter = self.emitter(span, placement);
        let total = so_far.map_or_else(|| emitter.term(value).zeros_like(), |sum| emitter.term(sum).here()).value;
        self.predicate_sum(total, so_far, span);
        total
    }
}
