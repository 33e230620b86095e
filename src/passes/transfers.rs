//! Turns each copy into pinned staging, an asynchronous copy and an event, and waits only where the data is needed.
//!
//! An upload, `%3 = copy %0 : f32[8] @cuda(0)`, becomes:
//! ```text
//! %1 = stage_pinned %0 : f32[8] @cpu
//! %3 = copy_async %1 : f32[8] @cuda(0)
//! %2 = record cuda(0).upload : event
//! ...
//! wait cuda(0).compute for %2                 # before the first use
//! ```
//! A download, `%8 = copy %4 : f32[8] @cpu`, becomes:
//! ```text
//! %5 = record cuda(0).compute : event
//! wait cuda(0).download for %5
//! %6 = copy_async %4 : f32[8] @cpu
//! %7 = record cuda(0).download : event
//! ...
//! wait host for %7, because of print          # before the first use
//! %8 = unstage %6 : f32[8] @cpu
//! ```
//! Host work on a download that has no effect, such as making a string of it, is put off too, so that the host waits
//! once for all the values that a statement prints. No copy is left in flight when its block ends.

use std::collections::{BTreeMap, HashMap, HashSet};

use tl_runtime::device::{DeviceId, Stream};
use tl_runtime::host::{Effect, HostOp};

use super::{Pass, Settings};
use crate::ir::{Block, Instruction, Op, Placement, Program, Stage, Type, Value, Values};
use crate::source::Span;

pub const PASS: Pass = Pass { name: "transfers", run, produces: Stage::Scheduled };

fn run(program: &mut Program, _: &Settings) {
    schedule(&mut program.values, &mut program.body);
}

fn schedule(values: &mut Values, block: &mut Block) {
    let (emitted, uploads, downloads, put_off, awaited) = Default::default();
    let mut scheduler = Scheduler { values, emitted, uploads, downloads, put_off, awaited };
    std::mem::take(&mut block.instructions).into_iter().for_each(|instruction| scheduler.instruction(instruction));
    block.instructions = scheduler.emitted;
}

struct Scheduler<'a> {
    values: &'a mut Values,
    emitted: Vec<Instruction>,
    /// The event after each upload that kernels have not been made to wait for. Later events have greater values.
    uploads: HashMap<Value, Value>,
    /// The event after each GPU's last download that the host has not waited for.
    downloads: BTreeMap<DeviceId, Value>,
    /// What runs once the host has waited.
    put_off: Vec<Instruction>,
    /// The results of that.
    awaited: HashSet<Value>,
}

impl Scheduler<'_> {
    fn instruction(&mut self, mut instruction: Instruction) {
        // The numbers that blocks use need not be looked for, since nothing is put off past a block.
        let uses = [instruction.uses(self.values), instruction.inner_operands()].concat();
        let needs_download = uses.iter().any(|value| self.awaited.contains(value));
        let is_number_work = matches!(instruction.op, Op::Host(_) | Op::Evaluate(_));
        if needs_download && is_number_work && instruction.op.effect() <= Effect::MayFail {
            return self.put_off(instruction);
        }
        // What was put off may fail, and must do so before anything that came after it is seen.
        let is_seen = instruction.op.effect() == Effect::Writes || !instruction.blocks.is_empty();
        if needs_download || is_seen && self.put_off.iter().any(|work| work.op != Op::Unstage) {
            self.wait_for_downloads(self.cause(&instruction), instruction.span);
        }
        self.wait_for_uploads(&uses, instruction.span);
        instruction.blocks.iter_mut().for_each(|block| schedule(self.values, block));
        match instruction.op {
            Op::Copy if self.values.tensor(instruction.results[0]).placement == Placement::CPU => {
                self.download(instruction.operands[0], instruction.results[0], instruction.span);
            }
            Op::Copy => self.upload(instruction.operands[0], instruction.results[0], instruction.span),
            _ => self.emitted.push(instruction),
        }
    }

    fn upload(&mut self, source: Value, copy: Value, span: Span) {
        let staged = self.values.twin(source, Placement::CPU);
        self.emit(Op::Stage, vec![source], vec![staged], span);
        self.emit(Op::CopyAsync, vec![staged], vec![copy], span);
        let arrived = self.record(self.values.tensor(copy).device(), Stream::Upload, span);
        self.uploads.insert(copy, arrived);
    }

    fn download(&mut self, source: Value, copy: Value, span: Span) {
        let gpu = self.values.tensor(source).device();
        let computed = self.record(gpu, Stream::Compute, span);
        self.emit(Op::Wait(gpu, Stream::Download), vec![computed], Vec::new(), span);
        let staged = self.values.twin(copy, Placement::CPU);
        self.emit(Op::CopyAsync, vec![source], vec![staged], span);
        let arrived = self.record(gpu, Stream::Download, span);
        self.downloads.insert(gpu, arrived);
        self.put_off(Instruction::new(Op::Unstage, vec![staged], vec![copy], span));
    }

    fn wait_for_uploads(&mut self, uses: &[Value], span: Span) {
        let mut needed: Vec<Value> = uses.iter().filter(|value| self.uploads.contains_key(value)).copied().collect();
        needed.sort_by_key(|copy| self.uploads[copy]);
        // The latest first, since a stream's event also covers what was queued before it.
        for copy in needed.into_iter().rev() {
            let Some(&arrived) = self.uploads.get(&copy) else { continue };
            let gpu = self.values.tensor(copy).device();
            self.emit(Op::Wait(gpu, Stream::Compute), vec![arrived], Vec::new(), span);
            self.uploads.retain(|copy, event| *event > arrived || self.values.tensor(*copy).device() != gpu);
        }
    }

    fn wait_for_downloads(&mut self, cause: &'static str, span: Span) {
        let events = std::mem::take(&mut self.downloads).into_values().collect();
        self.emit(Op::Sync(cause), events, Vec::new(), span);
        self.emitted.append(&mut self.put_off);
        self.awaited.clear();
    }

    /// Why the host has to wait before `instruction`.
    fn cause(&self, instruction: &Instruction) -> &'static str {
        let is_awaited_bool = |value: &Value| self.values[*value].ty == Type::BOOL && self.awaited.contains(value);
        match instruction.op {
            Op::Host(HostOp::Print) => "print",
            Op::Host(HostOp::Save(_)) => "save",
            Op::If | Op::While | Op::Host(HostOp::Require(_) | HostOp::AssertClose(_)) => "condition",
            Op::Yield if instruction.operands.first().is_some_and(is_awaited_bool) => "condition",
            Op::Copy => "copy",
            _ if self.put_off.iter().any(|work| work.op == Op::Host(HostOp::Item)) => "item",
            _ => "cpu operation",
        }
    }

    fn put_off(&mut self, instruction: Instruction) {
        self.awaited.extend(&instruction.results);
        self.put_off.push(instruction);
    }

    fn record(&mut self, gpu: DeviceId, stream: Stream, span: Span) -> Value {
        let event = self.values.add(Type::Event(gpu));
        self.emit(Op::Record(gpu, stream), Vec::new(), vec![event], span);
        event
    }

    fn emit(&mut self, op: Op, operands: Vec<Value>, results: Vec<Value>, span: Span) {
        self.emitted.push(Instruction::new(op, operands, results, span));
    }
}
