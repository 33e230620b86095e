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
//! the loop has taped. Everything that might be needed is emitted, and dead-code elimination drops what is not read.

mod activity;
mod branches;
mod loops;
mod predicates;
mod remat;
mod vjp;

use std::collections::HashMap;

use self::activity::Activity;
pub use self::activity::implicit_stop_gradient;
use self::loops::Tapes;
use self::remat::HostState;
use crate::ir::{Block, Builder, Control, Emitter, Instruction, MAX_VALUES, Op, Placement, Transfer, Value, Vjp};
use crate::source::Span;

/// Why a block cannot be differentiated. Usually it has a loop whose iterations cannot be taped.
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

/// Adds `primal` and its backward pass to the open block. Gives the gradient of `output`, a 0-d float tensor, with
/// respect to each of `inputs`, or `None` where it does not depend on one.
pub fn differentiate(
    builder: &mut Builder,
    primal: Block,
    inputs: &[Value],
    output: Option<Value>,
    span: Span,
) -> Result<Vec<Option<Value>>, Obstacle> {
    let (cotangents, predicates) = Default::default();
    let mut differentiator = Differentiator { activity: Activity::new(builder), builder, cotangents, predicates };
    let seed = output.map(|output| {
        let ty = differentiator.builder.values.tensor(output).clone();
        (output, differentiator.emitter(span, ty.placement).full(1.0, ty.dtype, &ty.shape).value)
    });
    differentiator.run(primal, inputs, seed.as_slice(), span)?;
    Ok(inputs.iter().map(|input| differentiator.cotangents.get(input).copied()).collect())
}

/// Removes from `block` what only a further gradient would need. It is called once no gradient can pass through the
/// block any more.
pub fn finish(block: &mut Block, span: Span) {
    drop_surrogates(block);
    remat::clear_log(block, span);
}

/// Replaces each [`Op::Surrogate`] by a copy of its value.
fn drop_surrogates(block: &mut Block) {
    for instruction in &mut block.instructions {
        instruction.blocks.iter_mut().for_each(drop_surrogates);
        if instruction.op == Op::Surrogate {
            instruction.op = Op::Transfer(Transfer::Place);
            instruction.operands.truncate(1);
        }
    }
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
    None,
    Branch(HostState),
    Loop(Tapes),
}

impl Differentiator<'_> {
    fn emitter(&mut self, span: Span, site: Placement) -> Emitter<'_> {
        Emitter::new(self.builder, span, site)
    }

    /// Adds `block`'s instructions, and then those that propagate cotangents back to `sources`. Each seed is a
    /// value of the block with its cotangent.
    fn run(&mut self, block: Block, sources: &[Value], seeds: &[(Value, Value)], span: Span) -> Result<(), Obstacle> {
        self.activity.add(&self.builder.values, &block, sources, seeds.iter().map(|(value, _)| *value));
        let mut trace = Vec::new();
        for mut instruction in block.instructions {
            if !instruction.results.iter().any(|&result| self.activity.is_active(result)) {
                self.builder.push(instruction);
                continue;
            }
            remat::log_reads(&mut self.builder.values, &mut instruction);
            let residuals = match instruction.op {
                Op::Control(Control::While) => {
                    return Err(Obstacle { span: instruction.span, kind: ObstacleKind::While });
                }
                Op::Control(Control::If) => Residuals::Branch(self.forward_branch(&instruction)),
                Op::Control(Control::For) => Residuals::Loop(self.forward_loop(&instruction)?),
                _ => {
                    self.builder.push(instruction.clone());
                    Residuals::None
                }
            };
            trace.push((instruction, residuals));
        }
        let forward_end = self.builder.checkpoint();
        seeds.iter().for_each(|&(value, cotangent)| self.accumulate(value, cotangent, span));
        trace.iter().rev().try_for_each(|(instruction, residuals)| match residuals {
            _ if self.builder.values.len() > MAX_VALUES => Err(Obstacle { span, kind: ObstacleKind::TooLarge }),
            Residuals::None => {
                self.vjp(instruction);
                Ok(())
            }
            Residuals::Branch(state) => self.backward_branch(instruction, *state),
            Residuals::Loop(tapes) => self.backward_loop(instruction, tapes),
        })?;
        self.builder.mark_backward_since(forward_end);
        Ok(())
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
    fn vjp(&mut self, instruction: &Instruction) {
        let result = instruction.results[0];
        let Some(&cotangent) = self.cotangents.get(&result) else { return };
        let (site, predicate) =
            (self.builder.values.tensor(result).placement, self.predicates.get(&cotangent).copied());
        for position in vjp::differentiable_operands(instruction) {
            let operand = instruction.operands[position];
            if self.activity.is_active(operand) {
                let emitter = Emitter::new(self.builder, instruction.span, site).near(cotangent);
                let [x, y, g] = [operand, result, cotangent].map(|value| emitter.term(value));
                let (so_far, views) = (self.cotangents.get(&operand).copied(), &self.activity.views);
                let at = Vjp { operands: &instruction.operands, position, x, y, g, so_far, views };
                let total = vjp::accumulate(&instruction.op, &at, predicate).value;
                self.set_total(operand, total, cotangent, instruction.span);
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
