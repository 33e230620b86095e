//! The backward slice of an upload: the instructions of an iteration that make its data, and the numbers that they
//! depend on.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tl_kernels::{Form, Kernel};
use tl_runtime::host::{Effect, HostOp};
use tl_runtime::value::Kind;

use crate::ir::{Block, Control, Instruction, NoPrefetch, Op, Schedule, Type, Value, Values};

/// Where the values of a loop's body, and of the branches in it, come from.
pub struct LoopBody {
    origins: HashMap<Value, Origin>,
    /// In a `for`, the iteration's number and the count of iterations.
    pub iterations: Option<[Value; 2]>,
    pub goes_on: Value,
    /// How many times an iteration calls the random generator, if it takes every branch.
    pub rng_calls: i64,
}

pub enum Origin {
    Iteration,
    /// A loop-carried value, with the value that the next iteration gets.
    Carried(Value),
    /// The call of the random generator at this position in the iteration.
    RngCall(Instruction, i64),
    /// Work on the host that may be done again, or early.
    Work(Instruction),
    Other,
}

impl LoopBody {
    pub fn new(looping: &Instruction) -> Self {
        let block = &looping.blocks[0];
        let iterations = (looping.op == Op::Control(Control::For)).then(|| [block.parameters[0], looping.operands[0]]);
        let carried = looping.carried().iter().zip(&block.yielded()[1..]);
        let mut origins: HashMap<_, _> = carried.map(|(&carried, &next)| (carried, Origin::Carried(next))).collect();
        origins.extend(iterations.map(|[iteration, _]| (iteration, Origin::Iteration)));
        let mut body = Self { origins, iterations, goes_on: block.yielded()[0], rng_calls: 0 };
        body.classify(block);
        body
    }

    fn classify(&mut self, block: &Block) {
        for instruction in &block.instructions {
            if instruction.op.is_if() {
                instruction.blocks.iter().for_each(|branch| self.classify(branch));
            }
            let origin = || match instruction.op {
                Op::Host(HostOp::AdvanceRng) => Origin::RngCall(instruction.clone(), self.rng_calls),
                ref op if op.effect() <= Effect::MayFail && !op.is_copy() => Origin::Work(instruction.clone()),
                _ => Origin::Other,
            };
            let origins: Vec<_> = instruction.results.iter().map(|&result| (result, origin())).collect();
            self.origins.extend(origins);
            self.rng_calls += i64::from(instruction.op == Op::Host(HostOp::AdvanceRng));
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
pub struct BackwardSlice {
    /// The instructions in the loop that make the upload's tensors, in order.
    pub steps: Vec<Instruction>,
    /// The numbers that determine those tensors, and that may differ from iteration to iteration.
    pub keys: Vec<Value>,
}

impl BackwardSlice {
    pub fn of(
        upload: &Instruction,
        body: &LoopBody,
        values: &Values,
        kernels: &[Arc<Kernel>],
        use_counts: &HashMap<Value, usize>,
    ) -> Result<Self, NoPrefetch> {
        let mut slice = Self::default();
        let mut seen = HashSet::new();
        upload.uses(values).into_iter().try_for_each(|used| slice.add(used, body, values, &mut seen))?;
        // A result that other work reads too is computed twice, which is acceptable only if it is cheap.
        let own_uses = Block::yielding(slice.steps.clone(), upload.operands.clone(), upload.span).use_counts();
        let is_shared = |result: &Value| use_counts.get(result) != own_uses.get(result);
        let is_costly = |step: &&Instruction| match &step.op {
            Op::Schedule(Schedule::Launch(launch)) => kernels[launch.kernel].form != Form::Map,
            _ => false,
        };
        match slice.steps.iter().filter(is_costly).flat_map(|step| &step.results).any(is_shared) {
            true => Err(NoPrefetch::SharedWork),
            false => Ok(slice),
        }
    }

    fn add(
        &mut self,
        value: Value,
        body: &LoopBody,
        values: &Values,
        seen: &mut HashSet<Value>,
    ) -> Result<(), NoPrefetch> {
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
            (Origin::Other, _) | (_, Type::Host(Kind::Str | Kind::Strings)) => Err(NoPrefetch::UnknownChoice),
            _ => {
                self.keys.push(value);
                Ok(())
            }
        }
    }
}
