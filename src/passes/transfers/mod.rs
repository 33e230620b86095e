//! Turns each copy into an asynchronous one and an event, and waits only where the data is needed.
//!
//! An upload, `%2 = copy %0 : f32[8] @cuda(0)`, becomes:
//! ```text
//! %2 = copy_async %0 : f32[8] @cuda(0)
//! %3 = record cuda(0).upload : event
//! ...
//! wait cuda(0).compute for %3                 # before the first use
//! ```
//! A download, `%6 = copy %4 : f32[8] @cpu`, becomes:
//! ```text
//! %5 = record cuda(0).compute : event         # as soon as %4 is made
//! wait cuda(0).download for %5
//! %6 = copy_async %4 : f32[8] @cpu
//! %7 = record cuda(0).download : event
//! ...
//! wait host for %7, because of print          # before the first use
//! ```
//! A copy between GPUs starts like a download and ends like an upload. Host work on a download that has no effect, such
//! as making a string of it, is deferred too, so that the host waits once for all the values that a statement prints.

mod early;
mod passing;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use tl_runtime::device::{DeviceId, Stream};
use tl_runtime::host::{Effect, HostOp};

use super::{Pass, Settings};
use crate::ir::{Block, Control, Function, Instruction, Op, Schedule, Stage, Transfer, Type, Value, Values};
use crate::source::Span;

pub const PASS: Pass = Pass { name: "transfers", run, produces: Stage::Scheduled };

fn run(function: &mut Function, _: &Settings) {
    function.body.rewrite(&mut |block| early::start_copies_early(block, &function.values));
    let arriving = passing::arriving(function);
    let (emitted, in_flight, deferred, deferred_results, ready_since, now) = Default::default();
    let (gpus, values) = (gpus_in(function), &mut function.values);
    Scheduler { values, gpus, arriving, emitted, in_flight, deferred, deferred_results, ready_since, now }
        .block(&mut function.body, &[]);
    // Events that nothing waits for are dropped, since a wait for a later event may have covered them.
    let use_counts = function.body.use_counts();
    let is_needed = |step: &Instruction| {
        !matches!(step.op, Op::Schedule(Schedule::Record(..))) || use_counts.contains_key(&step.results[0])
    };
    function.body.rewrite(&mut |block| block.instructions.retain(is_needed));
}

fn gpus_in(Function { values, body, .. }: &Function) -> BTreeSet<DeviceId> {
    let mut devices = BTreeSet::new();
    body.walk(&mut |instruction| {
        let tensors = instruction.results.iter().filter(|&&result| values.is_tensor(result));
        devices.extend(tensors.map(|&tensor| values.device(tensor)).filter(|&device| device != DeviceId::Cpu));
    });
    devices
}

struct Scheduler<'a> {
    values: &'a mut Values,
    gpus: BTreeSet<DeviceId>,
    arriving: HashMap<Value, DeviceId>,
    emitted: Vec<Instruction>,
    in_flight: InFlight,
    /// The host work that is deferred until the host has waited for its downloads.
    deferred: Vec<Instruction>,
    /// The results of the deferred work.
    deferred_results: HashSet<Value>,
    /// The time from which kernels could read each tensor.
    ready_since: HashMap<Value, usize>,
    now: usize,
}

/// What has and has not been waited for, at one place in the program.
#[derive(Clone, Default)]
struct InFlight {
    copies: BTreeMap<Value, Arrival>,
    /// When a stream last waited for a GPU's kernels.
    fences: HashMap<(StreamId, DeviceId), usize>,
}

type StreamId = (DeviceId, Stream);

#[derive(Clone, Copy)]
struct Arrival {
    stream: StreamId,
    /// An event that is recorded later has a greater `Value`, so events can be compared.
    event: Value,
    span: Span,
}

impl Scheduler<'_> {
    /// Schedules a block. `targets` are the values that its yield's operands become.
    fn block(&mut self, block: &mut Block, targets: &[Option<Value>]) {
        let outer = std::mem::take(&mut self.emitted);
        if let Some(first) = block.instructions.first() {
            self.define(&block.parameters, first.span);
        }
        for instruction in std::mem::take(&mut block.instructions) {
            let targets = if instruction.op.is_yield() { targets } else { &passing::targets(&instruction) };
            let needs = self.needs(&instruction, targets);
            self.instruction(instruction, needs);
        }
        block.instructions = std::mem::replace(&mut self.emitted, outer);
    }

    /// The values that have to be there before `instruction` starts.
    fn needs(&self, instruction: &Instruction, targets: &[Option<Value>]) -> Vec<Value> {
        // The chunks of a download are in order, since they are on one stream.
        if instruction.op == Op::Transfer(Transfer::CopyInto) {
            return vec![instruction.operands[0]];
        }
        let stays_in_flight = |(position, used): &(usize, Value)| {
            let (Some(arrival), Some(Some(target))) = (self.in_flight.copies.get(used), targets.get(*position)) else {
                return instruction.op == Op::Schedule(Schedule::Alias) && self.in_flight.copies.contains_key(used);
            };
            self.arriving.get(target).is_some_and(|&gpu| arrival.stream == (gpu, Stream::Download))
        };
        let uses = instruction.uses(self.values).into_iter().enumerate();
        let mut needs: Vec<Value> = uses.filter(|used| !stays_in_flight(used)).map(|(_, used)| used).collect();
        // A branch makes its own waits, so that they happen only if it is taken.
        if !instruction.op.is_if() && !self.in_flight.copies.is_empty() {
            // So does a fetch, which needs a download only if its slot is empty.
            let is_fetch = matches!(instruction.op, Op::Schedule(Schedule::Fetch { .. }));
            needs.extend(
                instruction.inner_operands().into_iter().filter(|used| !is_fetch || !self.is_downloading(used)),
            );
        }
        needs
    }

    fn instruction(&mut self, mut instruction: Instruction, needs: Vec<Value>) {
        let needs_download =
            needs.iter().any(|value| self.deferred_results.contains(value) || self.is_downloading(value));
        let is_number_work = matches!(instruction.op, Op::Host(_) | Op::Evaluate(_));
        if needs_download && is_number_work && instruction.op.effect() <= Effect::MayFail {
            self.deferred_results.extend(&instruction.results);
            return self.deferred.push(instruction);
        }
        // Deferred work may fail, and must do so before any later effect can be observed.
        let is_observable = instruction.op.effect() == Effect::Writes || !instruction.blocks.is_empty();
        if needs_download || is_observable && !self.deferred.is_empty() {
            self.wait_for_downloads(&needs, &instruction);
        }
        self.wait_for_uploads(&needs, instruction.span);
        if instruction.op.reads_clock() && !self.gpus.is_empty() {
            self.wait_for_everything(instruction.span);
        }
        if instruction.op.is_copy() {
            return self.copy(instruction);
        }
        self.inner_blocks(&mut instruction);
        if instruction.op == Op::Schedule(Schedule::Alias)
            && let Some(&arrival) = self.in_flight.copies.get(&instruction.operands[0])
        {
            self.in_flight.copies.insert(instruction.results[0], arrival);
        }
        let (results, span) = (instruction.results.clone(), instruction.span);
        self.emitted.push(instruction);
        self.define(&results, span);
    }

    fn inner_blocks(&mut self, instruction: &mut Instruction) {
        let targets = passing::targets(instruction);
        let mut unfinished = HashSet::new();
        for block in &mut instruction.blocks {
            if matches!(instruction.op, Op::Schedule(Schedule::Fetch { .. } | Schedule::Prefetch)) {
                // The cache entry keeps the event, and the fetch waits for it.
                let uploads = block.instructions.iter_mut().filter(|upload| upload.op.is_copy());
                uploads.for_each(|upload| upload.op = Op::Schedule(Schedule::CopyAsync));
                let read = block.instructions.iter().flat_map(|step| &step.operands);
                let downloads = read.filter(|read| self.is_downloading(read));
                let events: Vec<Value> = downloads.map(|download| self.in_flight.copies[download].event).collect();
                if !events.is_empty() {
                    let wait = Instruction::schedule(Schedule::Sync("copy"), events, Vec::new(), instruction.span);
                    block.instructions.insert(0, wait);
                }
                return;
            }
            let before = self.in_flight.clone();
            self.block(block, &targets);
            unfinished.extend(std::mem::replace(&mut self.in_flight, before).copies.into_keys());
        }
        if instruction.op.is_if() {
            self.in_flight.copies.retain(|copy, _| unfinished.contains(copy));
        }
    }

    /// Notes new values, some of which may be downloads that another block has passed on.
    fn define(&mut self, values: &[Value], span: Span) {
        self.now += 1;
        self.ready_since.extend(values.iter().map(|&value| (value, self.now)));
        let mut arrivals = HashMap::new();
        for &value in values {
            let Some(&gpu) = self.arriving.get(&value) else { continue };
            let arrival = *arrivals.entry(gpu).or_insert_with(|| self.record((gpu, Stream::Download), span));
            self.in_flight.copies.insert(value, arrival);
        }
    }

    fn copy(&mut self, copy: Instruction) {
        let (source, result, span) = (copy.operands[0], copy.results[0], copy.span);
        let [from, to] = [source, result].map(|tensor| self.values.device(tensor));
        let stream = if to == DeviceId::Cpu { (from, Stream::Download) } else { (to, Stream::Upload) };
        let is_fenced = self.in_flight.fences.get(&(stream, from)) >= self.ready_since.get(&source);
        if from != DeviceId::Cpu && !is_fenced {
            let computed = self.record((from, Stream::Compute), span);
            self.emit(Op::Schedule(Schedule::Wait(stream.0, stream.1)), vec![computed.event], span);
            self.in_flight.fences.insert((stream, from), self.now);
        }
        let op =
            if copy.op == Op::Transfer(Transfer::CopyInto) { Schedule::CopyIntoAsync } else { Schedule::CopyAsync };
        self.emitted.push(Instruction { op: Op::Schedule(op), ..copy });
        let arrival = self.record(stream, span);
        self.in_flight.copies.insert(result, arrival);
    }

    fn is_downloading(&self, value: &Value) -> bool {
        self.in_flight.copies.get(value).is_some_and(|arrival| arrival.stream.1 == Stream::Download)
    }

    fn wait_for_everything(&mut self, span: Span) {
        let streams =
            self.gpus.iter().flat_map(|&gpu| [Stream::Upload, Stream::Compute, Stream::Download].map(|it| (gpu, it)));
        let events = Vec::from_iter(streams).into_iter().map(|stream| self.record(stream, span).event).collect();
        self.emit(Op::Schedule(Schedule::Sync("now")), events, span);
    }

    fn wait_for_uploads(&mut self, needs: &[Value], span: Span) {
        for Arrival { stream, event, .. } in self.retire(needs, Stream::Upload) {
            self.emit(Op::Schedule(Schedule::Wait(stream.0, Stream::Compute)), vec![event], span);
        }
    }

    fn wait_for_downloads(&mut self, needs: &[Value], user: &Instruction) {
        let mut needs =
            [needs, &self.deferred.iter().flat_map(|work| work.operands.clone()).collect::<Vec<_>>()].concat();
        // The rest of the statement will want its other downloads next.
        let asked = needs.iter().filter_map(|need| Some(self.in_flight.copies.get(need)?.span.place()));
        let spans: HashSet<Span> = asked.chain([user.span.place()]).collect();
        needs.extend(
            self.in_flight.copies.iter().filter(|(_, other)| spans.contains(&other.span.place())).map(|(copy, _)| copy),
        );
        let events = self.retire(&needs, Stream::Download).into_iter().map(|arrival| arrival.event).collect();
        self.emit(Op::Schedule(Schedule::Sync(self.cause(user))), events, user.span);
        self.emitted.append(&mut self.deferred);
        self.deferred_results.clear();
    }

    /// Gives the fewest events on streams of this kind that cover all of `needs`, and removes the copies that they
    /// cover from those in flight.
    fn retire(&mut self, needs: &[Value], kind: Stream) -> Vec<Arrival> {
        let mut latest = BTreeMap::<StreamId, Arrival>::new();
        for &arrival in needs.iter().filter_map(|need| self.in_flight.copies.get(need)).filter(|a| a.stream.1 == kind) {
            let known = latest.entry(arrival.stream).or_insert(arrival);
            *known = std::cmp::max_by_key(*known, arrival, |arrival| arrival.event);
        }
        if !latest.is_empty() {
            self.now += 1;
            let has_arrived =
                |_: &Value, copy: &mut Arrival| latest.get(&copy.stream).is_some_and(|a| copy.event <= a.event);
            self.ready_since
                .extend(self.in_flight.copies.extract_if(.., has_arrived).map(|(copy, _)| (copy, self.now)));
        }
        latest.into_values().collect()
    }

    /// Why the host has to wait before `instruction`.
    fn cause(&self, instruction: &Instruction) -> &'static str {
        let is_deferred_bool =
            |value: &Value| self.values[*value].ty == Type::BOOL && self.deferred_results.contains(value);
        match instruction.op {
            Op::Host(HostOp::Print(_)) => "print",
            Op::Host(HostOp::Save(_) | HostOp::Plot(_)) => "save",
            Op::Control(Control::If | Control::While) | Op::Host(HostOp::Require(_) | HostOp::AssertClose(_)) => {
                "condition"
            }
            Op::Control(Control::Yield) if instruction.operands.first().is_some_and(is_deferred_bool) => "condition",
            _ if self.deferred.iter().any(|work| work.op == Op::Host(HostOp::Item)) => "item",
            Op::Transfer(Transfer::Copy | Transfer::Borrow | Transfer::CopyInto)
            | Op::Schedule(Schedule::Fetch { .. }) => "copy",
            _ => "cpu operation",
        }
    }

    fn record(&mut self, stream: StreamId, span: Span) -> Arrival {
        let event = self.values.add(Type::Event(stream.0));
        self.emitted.push(Instruction::schedule(Schedule::Record(stream.0, stream.1), Vec::new(), vec![event], span));
        Arrival { stream, event, span }
    }

    fn emit(&mut self, wait: Op, events: Vec<Value>, span: Span) {
        self.emitted.push(Instruction::new(wait, events, Vec::new(), span));
    }
}
