//! `vmap`: turns a block that works on one row into one that works on all rows at once. It runs during elaboration.
//!
//! A tensor that depends on a mapped argument gets the rows as its first dimension, by the batching rule in each
//! primitive's module. Everything else stays as it is, and runs once. Before, where `%0` is mapped over 8 rows:
//! ```text
//! %2 = mul %0, %1 : f32[3]
//! %3 = reduce sum %2 over [0] : f32[]
//! ```
//! After:
//! ```text
//! %5 = view %1[i1] : f32[8, 3]
//! %6 = mul %4, %5 : f32[8, 3]
//! %7 = reduce sum %6 over [1] : f32[8]
//! ```

use std::collections::{HashMap, HashSet};

use tl_kernels::ReduceOp;
use tl_runtime::host::{Effect, HostOp};

use crate::ir::{
    Batch, Block, Builder, Control, Emitter, Hint, Instruction, Op, Placement, Size, Type, Value, Values, reachable,
};
use crate::source::Span;

/// Something that would differ by row, and that only a tensor's elements may.
#[derive(Clone, Copy)]
pub struct Divergence {
    pub span: Span,
    pub kind: DivergenceKind,
}

#[derive(Clone, Copy)]
pub enum DivergenceKind {
    Condition,
    Size,
    Number,
    Effect,
}

/// Adds `block` for all `rows` to the open block. `inputs` has the batched tensor for each mapped one. Gives the batched
/// tensor for each of `outputs`.
pub fn vectorize(
    builder: &mut Builder,
    block: Block,
    rows: &Size,
    inputs: HashMap<Value, Value>,
    outputs: &[Value],
    span: Span,
) -> Result<Vec<Value>, Divergence> {
    let mut edges = Vec::new();
    block.walk(&mut |instruction| edges.extend(dependences(&builder.values, instruction)));
    let varying = reachable(inputs.keys().copied(), edges.into_iter());
    let mut vectorizer = Vectorizer { builder, rows, varying, batched: inputs, diverged: HashMap::new() };
    block.instructions.into_iter().try_for_each(|instruction| vectorizer.instruction(instruction))?;
    outputs.iter().map(|&output| vectorizer.with_rows(output, span)).collect()
}

fn dependences(values: &Values, instruction: &Instruction) -> Vec<(Value, Value)> {
    let Instruction { op, operands, results, blocks, .. } = instruction;
    let (mut sources, mut targets) = (operands.clone(), results.clone());
    match op {
        Op::Control(_) => return instruction.passed_on(),
        Op::Hint(Hint::Custom) => {
            sources.extend(blocks[0].yielded());
            targets.extend(&blocks[0].parameters);
        }
        _ => sources.extend(instruction.uses(values)),
    }
    // The first target joins the others, which takes fewer edges than all pairs would.
    let Some(&first) = targets.first() else { return Vec::new() };
    sources.into_iter().map(|source| (source, first)).chain(targets.into_iter().map(|it| (first, it))).collect()
}

struct Vectorizer<'a> {
    builder: &'a mut Builder,
    rows: &'a Size,
    /// The values that differ by row.
    varying: HashSet<Value>,
    /// Each of those has a batched tensor, or else a reason why not, which is an error only if the value is used.
    batched: HashMap<Value, Value>,
    diverged: HashMap<Value, Divergence>,
}

impl Vectorizer<'_> {
    fn instruction(&mut self, mut instruction: Instruction) -> Result<(), Divergence> {
        let (span, uses) = (instruction.span, instruction.uses(&self.builder.values));
        let (operands, sizes) = uses.split_at(instruction.operands.len());
        let earlier = operands.iter().find_map(|operand| self.diverged.get(operand).copied());
        let here = |kind| Divergence { span, kind };
        let divergence = match &instruction.op {
            Op::Control(_) => return self.control(instruction),
            Op::Hint(Hint::Custom) => return self.custom(instruction),
            _ if !uses.iter().any(|value| self.varying.contains(value)) => {
                self.builder.push(instruction);
                return Ok(());
            }
            Op::Host(HostOp::Require(_)) => return Err(here(DivergenceKind::Number)),
            Op::Host(op) if op.effect() == Effect::Writes => return Err(here(DivergenceKind::Effect)),
            _ if sizes.iter().any(|size| self.varying.contains(size)) => Some(here(DivergenceKind::Size)),
            Op::Host(op) if *op != HostOp::Resample => earlier.or(Some(here(DivergenceKind::Number))),
            _ => earlier,
        };
        if let Some(divergence) = divergence {
            self.diverged.extend(instruction.results.iter().map(|&result| (result, divergence)));
            return Ok(());
        }
        let (result, op) = (instruction.results[0], &instruction.op);
        let ty = self.builder.values.tensor(result).clone();
        let emitter = Emitter::new(self.builder, span, ty.placement);
        let (rows, operands, batched) = (self.rows, &instruction.operands, &self.batched);
        let at = Batch { emitter: &emitter, rows, op, operands, result: &ty, batched };
        instruction.results[0] = op.as_primitive().map_or_else(|| at.unchanged(), |it| it.rules().batch(&at)).value;
        self.builder.values.share_name(result, instruction.results[0]);
        self.batched.insert(result, instruction.results[0]);
        Ok(())
    }

    /// The batched tensor for `value`, which is a broadcast if the rows share it.
    fn with_rows(&mut self, value: Value, span: Span) -> Result<Value, Divergence> {
        self.diverged.get(&value).map_or(Ok(()), |divergence| Err(*divergence))?;
        let repeated =
            || Emitter::new(self.builder, span, Placement::Unplaced).near(value).term(value).repeated(self.rows).value;
        Ok(self.batched.get(&value).copied().unwrap_or_else(repeated))
    }

    /// Replaces those of these results or parameters that differ by row by batched ones.
    fn define(&mut self, defined: &mut [Value], span: Span) -> Result<(), Divergence> {
        for value in defined.iter_mut().filter(|value| self.varying.contains(value)) {
            let batched = self.builder.values.add_like(*value);
            let Type::Tensor(ty) = &mut self.builder.values[batched].ty else {
                return Err(Divergence { span, kind: DivergenceKind::Number });
            };
            ty.shape.insert(0, self.rows.clone());
            self.batched.insert(std::mem::replace(value, batched), batched);
        }
        Ok(())
    }

    /// Batches the last of `passed`, where the `targets` that they go to differ by row.
    fn pass(&mut self, passed: &mut [Value], targets: &[Value], span: Span) -> Result<(), Divergence> {
        for (value, target) in passed.iter_mut().rev().zip(targets.iter().rev()) {
            if self.varying.contains(target) {
                *value = self.with_rows(*value, span)?;
            }
        }
        Ok(())
    }

    /// Batches a block, and has `finish` adapt what it yields.
    fn block(
        &mut self,
        block: &mut Block,
        finish: impl FnOnce(&mut Self, &mut [Value]) -> Result<(), Divergence>,
    ) -> Result<(), Divergence> {
        let Block { mut parameters, mut instructions } = std::mem::take(block);
        let mut end = instructions.pop().expect("a block ends in a yield");
        self.define(&mut parameters, end.span)?;
        self.builder.open(Block { parameters, instructions: Vec::new() });
        instructions.into_iter().try_for_each(|instruction| self.instruction(instruction))?;
        finish(self, &mut end.operands)?;
        self.builder.push(end);
        *block = self.builder.close();
        Ok(())
    }

    fn control(&mut self, mut instruction: Instruction) -> Result<(), Divergence> {
        let (span, is_loop, results) = (instruction.span, instruction.op.is_loop(), instruction.results.clone());
        let goes_on = is_loop.then(|| instruction.blocks[0].yielded()[0]);
        if instruction.operands[..1].iter().chain(&goes_on).any(|decider| self.varying.contains(decider)) {
            return Err(Divergence { span, kind: DivergenceKind::Condition });
        }
        self.pass(&mut instruction.operands[1..], &results, span)?;
        let is_timed = instruction.op == Op::Control(Control::Timed);
        for block in &mut instruction.blocks {
            self.block(block, |this, yielded| {
                let targets = if is_timed { yielded.to_vec() } else { results.clone() };
                this.pass(yielded, &targets, span)
            })?;
        }
        self.define(&mut instruction.results, span)?;
        self.builder.push(instruction);
        Ok(())
    }

    /// An argument that the rows share gets the sum of their cotangents.
    fn custom(&mut self, mut custom: Instruction) -> Result<(), Divergence> {
        let (span, results) = (custom.span, custom.results.clone());
        let is_batched = self.varying.contains(&results[0]);
        let (values, arguments) = custom.operands.split_at_mut(results.len());
        self.pass(values, &results, span)?;
        self.block(&mut custom.blocks[0], |this, cotangents| {
            for (argument, cotangent) in arguments.iter_mut().zip(cotangents).filter(|_| is_batched) {
                *cotangent = this.with_rows(*cotangent, span)?;
                if let Some(&batched) = this.batched.get(argument) {
                    *argument = batched;
                } else {
                    let emitter = Emitter::new(this.builder, span, Placement::Unplaced).near(*cotangent);
                    *cotangent = emitter.term(*cotangent).reduce(ReduceOp::Sum, &[0]).value;
                }
            }
            Ok(())
        })?;
        self.define(&mut custom.results, span)?;
        self.builder.push(custom);
        Ok(())
    }
}
