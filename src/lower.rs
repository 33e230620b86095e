//! Writes the IR that the last pass leaves as a plan, which the runtime can run without knowing any syntax.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tl_runtime::device::DeviceId;
use tl_runtime::plan::{self, Action, Origin, Plan, Register, Step};

use crate::ir::{
    Argument, Block, Control, Instruction, Launch, Op, Program, Schedule, Size, Transfer, Type, Value, Values,
};
use crate::source::{Sources, Span};

pub struct Lowered {
    pub plan: Plan,
    /// What each [`Origin`] stands for.
    pub spans: Vec<Span>,
}

pub fn lower(program: &Program, sources: &Sources) -> Lowered {
    let plan = Plan { registers: program.values.len(), kernels: program.kernels.clone(), ..Plan::default() };
    let (values, names) = (&program.values, program.names_of_copies(sources));
    let mut lowerer = Lowerer { values, sources, names, plan, spans: Vec::new(), gpus: BTreeMap::new() };
    let steps = lowerer.steps(&program.body.instructions);
    Lowered { plan: Plan { steps, gpus: lowerer.gpus.into_iter().collect(), ..lowerer.plan }, spans: lowerer.spans }
}

struct Lowerer<'a> {
    values: &'a Values,
    sources: &'a Sources,
    names: HashMap<Value, &'a str>,
    plan: Plan,
    spans: Vec<Span>,
    gpus: BTreeMap<u32, Origin>,
}

fn registers(values: &[Value]) -> Vec<Register> {
    values.iter().map(|value| Register(value.index())).collect()
}

fn size(size: &Size) -> plan::Size {
    plan::Size(size.terms().map(|(factors, coefficient)| (coefficient, registers(factors))).collect())
}

/// Gives the position of the new item.
fn add<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

impl Lowerer<'_> {
    fn steps(&mut self, instructions: &[Instruction]) -> Vec<Step> {
        instructions.iter().map(|instruction| self.step(instruction)).collect()
    }

    fn block(&mut self, block: &Block) -> plan::Block {
        let (last, instructions) = block.instructions.split_last().expect("a nested block ends in a yield");
        plan::Block {
            parameters: registers(&block.parameters),
            steps: self.steps(instructions),
            yielded: registers(&last.operands),
            moved: registers(&last.moved),
        }
    }

    fn step(&mut self, instruction: &Instruction) -> Step {
        let Instruction { op, operands, results, moved, span, .. } = instruction;
        let origin = Origin(add(&mut self.spans, *span));
        for tensor in results.iter().filter_map(|&result| self.values[result].ty.as_tensor()) {
            if let DeviceId::Cuda(ordinal) = tensor.device() {
                self.gpus.entry(ordinal).or_insert(origin);
            }
        }
        Step {
            action: self.action(instruction, origin),
            operands: registers(operands),
            moved: registers(if *op == Op::Schedule(Schedule::Free) { operands } else { moved }),
            results: registers(results),
            origin,
        }
    }

    fn action(
        &mut self,
        Instruction { op, operands, results, blocks, span, .. }: &Instruction,
        origin: Origin,
    ) -> Action {
        match op {
            Op::Host(op) => {
                let tensors = operands.iter().filter_map(|&operand| self.values[operand].ty.as_tensor());
                let types =
                    tensors.map(|t| plan::TensorType { dtype: t.dtype, shape: t.shape.iter().map(size).collect() });
                Action::Host(op.clone(), types.collect())
            }
            Op::Evaluate(polynomial) => Action::Evaluate(size(polynomial)),
            Op::Schedule(Schedule::Alias) => Action::Alias,
            Op::Schedule(Schedule::Launch(launch)) => Action::Launch(self.launch(launch, results, origin)),
            Op::Control(Control::If) => Action::If(self.block(&blocks[0]), self.block(&blocks[1])),
            Op::Control(Control::For) => Action::For(self.block(&blocks[0])),
            Op::Control(Control::While) => Action::While(self.block(&blocks[0])),
            Op::Control(Control::Timed) => Action::Timed(self.block(&blocks[0])),
            Op::Recall(position) => Action::Recall(*position),
            Op::Keep => Action::Keep,
            Op::Schedule(Schedule::Part(start)) => {
                let part = self.values.tensor(results[0]);
                let start = start * &Size::from(part.dtype.bytes() as i64);
                Action::Part { start: size(&start), bytes: size(&part.bytes()) }
            }
            Op::Schedule(Schedule::Allocate) => {
                Action::Allocate(self.values.device(results[0]), size(&self.values.tensor(results[0]).bytes()))
            }
            Op::Transfer(Transfer::Pin) => Action::Pin,
            Op::Schedule(Schedule::CacheSlot) => {
                let Type::CacheSlot(gpu) = self.values[results[0]].ty else { unreachable!("the IR is verified") };
                Action::CacheSlot(gpu)
            }
            Op::Schedule(Schedule::Fetch { reuse_distance }) => {
                Action::Fetch { upload: self.block(&blocks[0]), reuse_distance: *reuse_distance }
            }
            Op::Schedule(Schedule::Prefetch) => Action::Prefetch(self.block(&blocks[0])),
            Op::Schedule(Schedule::CopyAsync | Schedule::CopyIntoAsync) => {
                Action::CopyAsync(self.transfer(operands[0], results[0], origin))
            }
            Op::Schedule(Schedule::Record(device, stream)) => Action::Record(*device, *stream),
            Op::Schedule(Schedule::Wait(device, stream)) => Action::Wait(*device, *stream),
            Op::Schedule(Schedule::Sync(cause)) => {
                Action::Sync(add(&mut self.plan.syncs, plan::Sync { cause, line: self.sources.line(*span), origin }))
            }
            Op::Schedule(Schedule::Free) => Action::Free,
            _ => unreachable!("the passes leave no {op:?}"),
        }
    }

    fn launch(&mut self, launch: &Launch, results: &[Value], origin: Origin) -> usize {
        let first_check = self.plan.checks.len();
        for &(kind, span) in &launch.checks {
            self.plan.checks.push((kind, Origin(add(&mut self.spans, span))));
        }
        let numbers = launch.numbers.iter().map(|argument| match argument {
            Argument::Size(polynomial) => plan::Argument::Size(size(polynomial)),
            Argument::Number(value, ty) => plan::Argument::Number(Register(value.index()), *ty),
        });
        let counts = results.iter().map(|&result| size(&self.values.tensor(result).element_count()));
        let lines: BTreeSet<usize> = launch.spans.iter().map(|&span| self.sources.line(span)).collect();
        let launch = plan::Launch {
            kernel: launch.kernel,
            device: self.values.tensor(results[0]).device(),
            numbers: numbers.collect(),
            outputs: counts.zip(launch.destinations.iter().copied()).collect(),
            first_check,
            lines: lines.into_iter().collect(),
            origin,
        };
        add(&mut self.plan.launches, launch)
    }

    fn transfer(&mut self, source: Value, copy: Value, origin: Origin) -> usize {
        let (name, span) = (self.names[&copy].to_owned(), self.spans[origin.0]);
        let [from, to] = [source, copy].map(|tensor| self.values.tensor(tensor).device());
        let (line, chunks) = (self.sources.line(span), self.values[copy].remark.chunks.unwrap_or(1));
        add(&mut self.plan.transfers, plan::Transfer { from, to, name, line, origin, chunks })
    }
}
