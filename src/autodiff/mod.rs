//! Gradients, as reverse mode on the IR. It runs during elaboration, so every pass treats a backward pass like any
//! other code.
//!
//! Before, for the gradient of `%2` for `%0`:
//! ```text
//! %1 = exp %0 : f32[8]
//! %2 = reduce sum %1 over [0] : f32[]
//! ```
//! After those, with `%3` a one:
//! ```text
//! %4 = view %3[] : f32[8]
//! %5 = mul %4, %1 : f32[8]
//! ```
//! The backward pass of a branch or of a loop's iteration computes that block again, without its effects, from what the
//! loop has taped. Everything that might be needed is emitted, and what is not read is dropped as unused.

mod activity;
mod arrival;
mod branches;
mod emit;
mod loops;
mod replay;
mod rules;

use std::collections::HashMap;

use self::activity::Activity;
pub use self::activity::hidden_stop;
use self::emit::Emitter;
use self::loops::Tapes;
use self::replay::HostState;
use crate::ir::{Block, Builder, Instruction, MAX_VALUES, Op, Placement, Value};
use crate::source::Span;

/// Why there is no backward pass. Mostly, a loop on the gradient's way cannot be run backwards.
pub struct Obstacle {
    pub span: Span,
    pub kind: ObstacleKind,
}

pub enum ObstacleKind {
    While,
    ChangingSize(Value),
    ChangingString(Value),
    TooLarge,
}

/// Adds `forward` and its backward pass to the open block. Gives the gradient of `output`, a 0-d float tensor, for
/// each of `inputs`, or `None` where it does not depend on one.
pub fn differentiate(
    builder: &mut Builder,
    forward: Block,
    inputs: &[Value],
    output: Option<Value>,
    span: Span,
) -> Result<Vec<Option<Value>>, Obstacle> {
    let (gradients, conditions) = Default::default();
    let mut reverser = Reverser { activity: Activity::new(builder), builder, gradients, conditions };
    let seed = output.map(|output| {
        let ty = reverser.builder.values.tensor(output).clone();
        (output, reverser.emitter(span, ty.placement).full(1.0, ty.dtype, &ty.shape).value)
    });
    reverser.run(forward, inputs, seed.as_slice(), span)?;
    Ok(inputs.iter().map(|input| reverser.gradients.get(input).copied()).collect())
}

/// Removes from `block` what only another gradient would need, once none can pass through it any more.
pub fn finish(block: &mut Block, span: Span) {
    drop_surrogates(block);
    replay::clear_log(block, span);
}

/// Replaces each [`Op::Surrogate`] by a copy of its value.
fn drop_surrogates(block: &mut Block) {
    for instruction in &mut block.instructions {
        instruction.blocks.iter_mut().for_each(drop_surrogates);
        if instruction.op == Op::Surrogate {
            instruction.op = Op::Copy;
            instruction.operands.truncate(1);
        }
    }
}

struct Reverser<'a> {
    builder: &'a mut Builder,
    activity: Activity,
    /// The sum so far of what each value of the block at hand, or from around it, has received.
    gradients: HashMap<Value, Value>,
    /// For each gradient that is only a blank on some paths, the bool that says whether it has come.
    conditions: HashMap<Value, Value>,
}

/// What the forward pass has kept for an instruction's backward pass.
enum Kept {
    Nothing,
    Branch(HostState),
    Loop(Tapes),
}

impl Reverser<'_> {
    fn emitter(&mut self, span: Span, site: Placement) -> Emitter<'_> {
        Emitter::new(self.builder, span, site)
    }

    /// Adds `block`'s instructions, and then those that carry each seed's gradient back to `sources`.
    fn run(&mut self, block: Block, sources: &[Value], seeds: &[(Value, Value)], span: Span) -> Result<(), Obstacle> {
        self.activity.add(&self.builder.values, &block, sources, seeds.iter().map(|(value, _)| *value));
        let mut trace = Vec::new();
        for mut instruction in block.instructions {
            if !instruction.results.iter().any(|&result| self.activity.is_active(result)) {
                self.builder.push(instruction);
                continue;
            }
            replay::log_reads(&mut self.builder.values, &mut instruction);
            let kept = match instruction.op {
                Op::While => return Err(Obstacle { span: instruction.span, kind: ObstacleKind::While }),
                Op::If => Kept::Branch(self.forward_branch(&instruction)),
                Op::For => Kept::Loop(self.forward_loop(&instruction)?),
                _ => {
                    self.builder.push(instruction.clone());
                    Kept::Nothing
                }
            };
            trace.push((instruction, kept));
        }
        seeds.iter().for_each(|&(value, gradient)| self.receive(value, gradient, span));
        trace.iter().rev().try_for_each(|(instruction, kept)| match kept {
            _ if self.builder.values.len() > MAX_VALUES => Err(Obstacle { span, kind: ObstacleKind::TooLarge }),
            Kept::Nothing => {
                self.pull_back(instruction);
                Ok(())
            }
            Kept::Branch(state) => self.backward_branch(instruction, *state),
            Kept::Loop(tapes) => self.backward_loop(instruction, tapes),
        })
    }

    /// Adds to the gradient of `value`, if that matters.
    fn receive(&mut self, value: Value, gradient: Value, span: Span) {
        if self.activity.is_active(value) {
            let emitter = Emitter::new(self.builder, span, Placement::Unplaced).near(gradient);
            let shape = emitter.term(value).shape();
            let total = emitter.term(gradient).resized(&shape).added_to(self.gradients.get(&value).copied()).value;
            self.set_total(value, total, gradient, span);
        }
    }

    /// `total` is the gradient of `value` so far, and what has come of `gradient`.
    fn set_total(&mut self, value: Value, total: Value, gradient: Value, span: Span) {
        let so_far = self.gradients.insert(value, total);
        self.note_sum(total, so_far.into_iter().chain([gradient]), span);
    }

    /// Passes a primitive's gradient on to its operands, on the device where it ran.
    fn pull_back(&mut self, instruction: &Instruction) {
        let result = instruction.results[0];
        let Some(&gradient) = self.gradients.get(&result) else { return };
        let (site, condition) = (self.builder.values.tensor(result).placement, self.conditions.get(&gradient).copied());
        for position in rules::differentiable_operands(instruction) {
            let operand = instruction.operands[position];
            if self.activity.is_active(operand) {
                let emitter = Emitter::new(self.builder, instruction.span, site).near(gradient);
                let (g, so_far) = (emitter.term(gradient), self.gradients.get(&operand).copied());
                let total = rules::pull_back(instruction, position, g, condition, so_far, &self.activity).value;
                self.set_total(operand, total, gradient, instruction.span);
            }
        }
    }

    /// The gradient of `value` so far, or zeros, at exactly this placement, as a branch or a loop passes it on.
    fn total(&mut self, value: Value, placement: Placement, span: Span) -> Value {
        let so_far = self.gradients.get(&value).copied();
        let emitter = self.emitter(span, placement);
        let total = so_far.map_or_else(|| emitter.term(value).zeros_like(), |sum| emitter.term(sum).here()).value;
        self.note_sum(total, so_far, span);
        total
    }
}
