//! How an iteration makes the data for an upload, and what that depends on.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tl_kernels::{Form, Kernel};
use tl_runtime::host::{Effect, HostOp};
use tl_runtime::value::Kind;

use crate::ir::{Block, Control, Instruction, NoPrefetch, Op, Schedule, Type, Value, Values};

/// Where the values of a loop's body, and of the branches in it, come from.
pub struct Body {
    origins: HashMap<Value, Origin>,
    /// The number of the iteration, and of all iterations, in a `for`.
    pub iterations: Option<[Value; 2]>,
    pub goes_on: Value,
    /// The random draws of one iteration, if it takes every branch.
    pub draws: i64,
}

pub enum Origin {
    Iteration,
    /// With the value that the next iteration gets.
    Carried(Value),
    /// The draw at this position in the iteration.
    Draw(Instruction, i64),
    /// Work on the host that may be done again, or early.
    Work(Instruction),
    Other,
}

impl Body {
    pub fn new(the_loop: &Instruction) -> Self {
        let block = &the_loop.blocks[0];
        let iterations =
            (the_loop.op == Op::Control(Control::For)).then(|| [block.parameters[0], the_loop.operands[0]]);
        let carried = the_loop.carried().iter().zip(&block.yielded()[1..]);
        let mut origins: HashMap<_, _> = carried.map(|(&carried, &next)| (carried, Origin::Carried(next))).collect();
        origins.extend(iterations.map(|[iteration, _]| (iteration, Origin::Iteration)));
        let mut body = Self { origins, iterations, goes_on: block.yielded()[0], draws: 0 };
        body.survey(block);
        body
    }

    fn survey(&mut self, block: &Block) {
        for instruction in &block.instructions {
            if instruction.op.is_if() {
                instruction.blocks.iter().for_each(|branch| self.survey(branch));
            }
            let origin = || match instruction.op {
                Op::Host(HostOp::AdvanceRng) => Origin::Draw(instruction.clone(), self.draws),
                ref op if op.effect() <= Effect::MayFail && !op.is_copy() => Origin::Work(instruction.clone()),
                _ => Origin::Other,
            };
            let origins: Vec<_> = instruction.results.iter().map(|&result| (result, origin())).collect();
            self.origins.extend(origins);
            self.draws += i64::from(instruction.op == Op::Host(HostOp::AdvanceRng));
        }
    }

    /// `None` for a value from outside the loop.
    pub fn origin(&self, value: Value) -> Option<&Origin> {
        self.origins.get(&value)
    }

    /// The values from outside the loop that `wanted` are made from, unless they may differ from iteration to
    /// iteration.
    pub fn inputs(&self, mut wanted: Vec<Value>, values: &Values) -> Option<Vec<Value>> {
        let (mut inputs, mut seen) = (Vec::new(), HashSet::new());
        while let Some(value) = wanted.pop() {
            match self.origin(value) {
                _ if !seen.insert(value) => {}
                None => inputs.push(value),
                Some(Origin::Work(work)) => wanted.extend(work.uses(values)),
                Some(_) => return None,
            }
        }
        Some(inputs)
    }
}

#[derive(Default)]
pub struct Recipe {
    /// The instructions in the loop that make its tensors, in order.
    pub steps: Vec<Instruction>,
    /// The numbers that decide them, and that may differ from iteration to iteration.
    pub keys: Vec<Value>,
}

impl Recipe {
    pub fn of(
        upload: &Instruction,
        body: &Body,
        values: &Values,
        kernels: &[Arc<Kernel>],
        use_counts: &HashMap<Value, usize>,
    ) -> Result<Self, NoPrefetch> {
        let mut recipe = Self::default();
        let mut seen = HashSet::new();
        upload.uses(values).into_iter().try_for_each(|used| recipe.add(used, body, values, &mut seen))?;
        // What other work reads too is made twice.
        let own_uses = Block::yielding(recipe.steps.clone(), upload.operands.clone(), upload.span).use_counts();
        let is_shared = |result: &Value| use_counts.get(result) != own_uses.get(result);
        let is_costly = |step: &&Instruction| matches!(&step.op, Op::Schedule(Schedule::Launch(l)) if kernels[l.kernel].form != Form::Map);
        match recipe.steps.iter().filter(is_costly).flat_map(|step| &step.results).any(is_shared) {
            true => Err(NoPrefetch::SharedWork),
            false => Ok(recipe),
        }
    }

    fn add(&mut self, value: Value, body: &Body, values: &Values, seen: &mut HashSet<Value>) -> Result<(), NoPrefetch> {
        let (Some(origin), true) = (body.origin(value), seen.insert(value)) else { return Ok(()) };
        match (origin, &values[value].ty) {
            (Origin::Work(work), ty) => {
                seen.extend(&work.results);
                let added = work.uses(values).into_iter().try_for_each(|used| self.add(used, body, values, seen));
                if ty.as_tensor().is_none() {
                    return added.or(Err(NoPrefetch::UnknownChoice));
                }
                self.steps.push(work.clone());
                added
            }
            (_, Type::Tensor(_)) => Err(NoPrefetch::SourceChanges),
            (Origin::Other, _) | (_, Type::Host(Kind::Str)) => Err(NoPrefetch::UnknownChoice),
            _ => {
                self.keys.push(value);
                Ok(())
            }
        }
    }
}
