//! Writes the IR that the last pass leaves as a plan, which the runtime can run without knowing any syntax.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use tl_kernels::Kernel;
use tl_runtime::device::DeviceId;
use tl_runtime::plan::{self, Action, Draft, Origin, Plan, Register, Step};

use crate::ir::{
    Argument, Block, Control, Function, Instruction, Launch, Op, Schedule, Size, TensorType, Transfer, Type, Value,
    Values,
};
use crate::source::{Sources, Span};

pub struct Lowered {
    pub plan: Plan,
    /// What each [`Origin`] stands for.
    pub spans: Vec<Span>,
    /// The value in each register.
    pub values: Vec<Value>,
}

/// The function's plan, what each of its origins stands for, and the value in each of its registers.
pub fn draft(function: &Function, sources: &Sources) -> (Draft, Vec<Span>, Vec<Value>) {
    let Function { values, kernels, body, .. } = function;
    let (mut defined, mut spans) = (body.parameters.clone(), Vec::new());
    body.walk(&mut |Instruction { op, results, blocks, span, .. }| {
        defined.extend(results.iter().chain(blocks.iter().flat_map(|block| &block.parameters)));
        spans.extend((!op.is_yield()).then_some(*span));
    });
    let registers = defined.iter().copied().zip((0..).map(Register)).collect();
    let plan = Draft { registers: defined.len(), kernels: kernels.clone(), ..Draft::default() };
    let (names, gpus) = (function.names_of_copies(sources), BTreeMap::new());
    let mut lowerer = Lowerer { values, kernels, sources, names, registers, plan, spans, gpus };
    let types = |list: &[Value]| list.iter().map(|&value| lowerer.ty(value)).collect();
    let (parameters, results, lowered_body) = (types(&body.parameters), types(body.yielded()), lowerer.block(body));
    if let Some(end) = body.instructions.last() {
        let origin = Origin(add(&mut lowerer.spans, end.span));
        lowerer.note_gpus(&body.parameters, origin);
    }
    let gpus = lowerer.gpus.into_iter().collect();
    (Draft { parameters, results, body: lowered_body, gpus, ..lowerer.plan }, lowerer.spans, defined)
}

struct Lowerer<'a> {
    values: &'a Values,
    kernels: &'a [Arc<Kernel>],
    sources: &'a Sources,
    names: HashMap<Value, &'a str>,
    /// The register of each value. Only the values that survive the passes get one, since each call clears all
    /// registers.
    registers: HashMap<Value, Register>,
    plan: Draft,
    spans: Vec<Span>,
    gpus: BTreeMap<u32, Origin>,
}

/// Gives the position of the new item.
fn add<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

impl Lowerer<'_> {
    fn registers(&self, values: &[Value]) -> Vec<Register> {
        values.iter().map(|value| self.registers[value]).collect()
    }

    fn size(&self, size: &Size) -> plan::Size {
        plan::Size(size.terms().map(|(factors, coefficient)| (coefficient, self.registers(factors))).collect())
    }

    fn element_count(&self, tensor: Value) -> plan::Size {
        self.size(&self.values.tensor(tensor).element_count())
    }

    fn tensor_type(&self, tensor: &TensorType) -> plan::TensorType {
        plan::TensorType { dtype: tensor.dtype, shape: tensor.shape.iter().map(|size| self.size(size)).collect() }
    }

    fn ty(&self, value: Value) -> plan::Type {
        match &self.values[value].ty {
            Type::Host(kind) => plan::Type::Plain(*kind),
            Type::Tensor(tensor) => plan::Type::Tensor(self.tensor_type(tensor), tensor.device()),
            Type::CacheSlot(_) | Type::Event(_) => unreachable!("no pass adds a parameter or a result"),
        }
    }

    fn note_gpus(&mut self, defined: &[Value], origin: Origin) {
        for tensor in defined.iter().filter_map(|&value| self.values[value].ty.as_tensor()) {
            if let DeviceId::Cuda(ordinal) = tensor.device() {
                self.gpus.entry(ordinal).or_insert(origin);
            }
        }
    }

    fn steps(&mut self, instructions: &[Instruction]) -> Vec<Step> {
        instructions.iter().map(|instruction| self.step(instruction)).collect()
    }

    fn block(&mut self, block: &Block) -> plan::Block {
        let (last, instructions) = block.instructions.split_last().expect("a block ends in a yield");
        plan::Block {
            parameters: self.registers(&block.parameters),
            steps: self.steps(instructions),
            yielded: self.registers(&last.operands),
            moved: self.registers(&last.moved),
        }
    }

    fn step(&mut self, instruction: &Instruction) -> Step {
        let Instruction { op, operands, results, moved, .. } = instruction;
        let origin = Origin(self.plan.steps);
        self.plan.steps += 1;
        self.note_gpus(results, origin);
        Step {
            action: self.action(instruction, origin),
            operands: self.registers(operands),
            moved: self.registers(if *op == Op::Schedule(Schedule::Free) { operands } else { moved }),
            results: self.registers(results),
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
                let tensors = tensors.map(|tensor| self.tensor_type(tensor)).collect();
                Action::Host {
                    op: op.clone(),
                    tensors,
                    results: results.iter().map(|&result| self.ty(result)).collect(),
                }
            }
            Op::Evaluate(polynomial) => Action::Evaluate(self.size(polynomial)),
            Op::Schedule(Schedule::Alias) => Action::Alias,
            Op::Schedule(Schedule::Launch(launch)) => Action::Launch(self.launch(launch, operands, results, origin)),
            Op::Control(Control::If) => Action::If(self.block(&blocks[0]), self.block(&blocks[1])),
            Op::Control(Control::For) => Action::For(self.block(&blocks[0])),
            Op::Control(Control::While) => Action::While(self.block(&blocks[0])),
            Op::Control(Control::Timed) => Action::Timed(self.block(&blocks[0])),
            Op::Schedule(Schedule::Part(start)) => {
                let part = self.values.tensor(results[0]);
                let start = start * &Size::from(part.dtype.bytes() as i64);
                Action::Part { start: self.size(&start), bytes: self.size(&part.bytes()) }
            }
            Op::Schedule(Schedule::Allocate) => {
                Action::Allocate(self.values.device(results[0]), self.size(&self.values.tensor(results[0]).bytes()))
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
            Op::Schedule(Schedule::CopyAsync) => Action::CopyAsync(self.transfer(operands[0], results[0], origin)),
            Op::Schedule(Schedule::CopyIntoAsync) => {
                Action::CopyIntoAsync(self.transfer(operands[0], results[0], origin))
            }
            Op::Schedule(Schedule::Record(device, stream)) => Action::Record(*device, *stream),
            Op::Schedule(Schedule::Wait(device, stream)) => Action::Wait(*device, *stream),
            Op::Schedule(Schedule::Sync(cause)) => {
                let site = plan::SyncSite { cause, line: self.sources.line(*span), origin };
                Action::Sync(add(&mut self.plan.syncs, site))
            }
            Op::Schedule(Schedule::Free) => Action::Free,
            Op::Transfer(Transfer::Place | Transfer::Copy | Transfer::Borrow | Transfer::CopyInto)
            | Op::Control(Control::Yield)
            | Op::Primitive(_)
            | Op::Hint(_) => unreachable!("the verifier allows no {op:?} here"),
        }
    }

    fn launch(&mut self, launch: &Launch, operands: &[Value], results: &[Value], origin: Origin) -> usize {
        let first_check = self.plan.checks.len();
        for &(kind, span) in &launch.checks {
            self.plan.checks.push((kind, Origin(add(&mut self.spans, span))));
        }
        let numbers = launch.numbers.iter().map(|argument| match argument {
            Argument::Size(polynomial) => plan::Argument::Size(self.size(polynomial)),
            Argument::Number(value, ty) => plan::Argument::Number(self.registers[value], *ty),
        });
        let counts = results.iter().map(|&result| self.element_count(result));
        let inputs = &operands[..self.kernels[launch.kernel].inputs.len()];
        let lines: BTreeSet<usize> = launch.spans.iter().map(|&span| self.sources.line(span)).collect();
        let launch = plan::LaunchSite {
            kernel: launch.kernel,
            device: self.values.tensor(results[0]).device(),
            numbers: numbers.collect(),
            inputs: inputs.iter().map(|&input| self.element_count(input)).collect(),
            outputs: counts.zip(launch.destinations.iter().copied()).collect(),
            first_check,
            lines: lines.into_iter().collect(),
            line: self.sources.line(self.spans[origin.0]),
            origin,
        };
        add(&mut self.plan.launches, launch)
    }

    fn transfer(&mut self, source: Value, copy: Value, origin: Origin) -> usize {
        let (name, span) = (self.names[&copy].to_owned(), self.spans[origin.0]);
        let [from, to] = [source, copy].map(|tensor| self.values.tensor(tensor).device());
        let (line, chunks) = (self.sources.line(span), self.values[copy].remark.chunks.unwrap_or(1));
        let bytes = self.size(&self.values.tensor(source).bytes());
        add(&mut self.plan.transfers, plan::TransferSite { from, to, bytes, name, line, origin, chunks })
    }
}
