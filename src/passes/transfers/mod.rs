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
//! as making a string of it, is put off too, so that the host waits once for all the values that a statement prints.

mod early;
mod passing;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};

use tl_runtime::device::{DeviceId, Stream};
use tl_runtime::host::{Effect, HostOp};

use super::{Pass, Settings};
use crate::ir::{Block, Control, Function, Instruction, Op, Schedule, Stage, Transfer, Type, Value, Values};
use crate::source::Span;

pub const PASS: Pass = Pass { name: "transfers", run, produces: Stage::Scheduled };

fn run(function: &mut Function, _: &Settings) {
    function.body.rewrite(&mut |block| early::start_copies_early(block, &function.values));
    let arriving = passing::arriving(function);
    let (emitted, flight, put_off, awaited, ready_since, now) = Default::default();
    let values = &mut function.values;
    Scheduler { values, arriving, emitted, flight, put_off, awaited, ready_since, now }.block(&mut function.body, &[]);
    // A later event may have served for an earlier one.
    let use_counts = function.body.use_counts();
    let is_needed = |step: &Instruction| {
        !matches!(step.op, Op::Schedule(Schedule::Record(..))) || use_counts.contains_key(&step.results[0])
    };
    function.body.rewrite(&mut |block| block.instructions.retain(is_needed));
}

struct Scheduler<'a> {
    values: &'a mut Values,
    arriving: HashMap<Value, DeviceId>,
    emitted: Vec<Instruction>,
    flight: Flight,
    /// What runs once the host has waited.
    put_off: Vec<Instruction>,
    /// The results of that.
    awaited: HashSet<Value>,
    /// The time from which kernels could read each tensor.
    ready_since: HashMap<Value, usize>,
    now: usize,
}

/// What has and has not been waited for, at one place in the program.
#[derive(Clone, Default)]
struct Flight {
    copies: BTreeMap<Value, Arrival>,
    /// When a stream last waited for a GPU's kernels.
    fences: HashMap<(Lane, DeviceId), usize>,
}

type Lane = (DeviceId, Stream);

#[derive(Clone, Copy)]
struct Arrival {
    lane: Lane,
    /// Later events have greater values.
    event: Value,
    span: Span,
}

impl Scheduler<'_> {
    /// `targets` are what its yield's operands become.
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
            let (Some(arrival), Some(Some(target))) = (self.flight.copies.get(used), targets.get(*position)) else {
                return instruction.op == Op::Schedule(Schedule::Alias) && self.flight.copies.contains_key(used);
            };
            self.arriving.get(target).is_some_and(|&gpu| arrival.lane == (gpu, Stream::Download))
        };
        let uses = instruction.uses(self.values).into_iter().enumerate();
        let mut needs: Vec<Value> = uses.filter(|used| !stays_in_flight(used)).map(|(_, used)| used).collect();
        // A branch waits for itself, and only if it is taken.
        if !instruction.op.is_if() && !self.flight.copies.is_empty() {
            needs.extend(instruction.inner_operands());
        }
        needs
    }

    fn instruction(&mut self, mut instruction: Instruction, needs: Vec<Value>) {
        let needs_download = needs.iter().any(|value| self.awaited.contains(value) || self.is_downloading(value));
        let is_number_work = matches!(instruction.op, Op::Host(_) | Op::Evaluate(_));
        if needs_download && is_number_work && instruction.op.effect() <= Effect::MayFail {
            self.awaited.extend(&instruction.results);
            return self.put_off.push(instruction);
        }
        // What was put off may fail, and must do so before anything that came after it is seen.
        let is_seen = instruction.op.effect() == Effect::Writes || !instruction.blocks.is_empty();
        if needs_download || is_seen && !self.put_off.is_empty() {
            self.wait_for_downloads(&needs, &instruction);
        }
        self.wait_for_uploads(&needs, instruction.span);
        if instruction.op.is_copy() {
            return self.copy(instruction);
        }
        self.inner_blocks(&mut instruction);
        if instruction.op == Op::Schedule(Schedule::Alias)
            && let Some(&arrival) = self.flight.copies.get(&instruction.operands[0])
        {
            self.flight.copies.insert(instruction.results[0], arrival);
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
                // The shelf keeps the event, and the fetch waits for it.
                let uploads = block.instructions.iter_mut().filter(|upload| upload.op.is_copy());
                uploads.for_each(|upload| upload.op = Op::Schedule(Schedule::CopyAsync));
                return;
            }
            let before = self.flight.clone();
            self.block(block, &targets);
            unfinished.extend(std::mem::replace(&mut self.flight, before).copies.into_keys());
        }
        if instruction.op.is_if() {
            self.flight.copies.retain(|copy, _| unfinished.contains(copy));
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
            self.flight.copies.insert(value, arrival);
        }
    }

    fn copy(&mut self, copy: Instruction) {
        let (source, result, span) = (copy.operands[0], copy.results[0], copy.span);
        let [from, to] = [source, result].map(|tensor| self.values.device(tensor));
        let lane = if to == DeviceId::Cpu { (from, Stream::Download) } else { (to, Stream::Upload) };
        let is_fenced = self.flight.fences.get(&(lane, from)) >= self.ready_since.get(&source);
        if from != DeviceId::Cpu && !is_fenced {
            let computed = self.record((from, Stream::Compute), span);
            self.emit(Op::Schedule(Schedule::Wait(lane.0, lane.1)), vec![computed.event], span);
            self.flight.fences.insert((lane, from), self.now);
        }
        let op =
            if copy.op == Op::Transfer(Transfer::CopyInto) { Schedule::CopyIntoAsync } else { Schedule::CopyAsync };
        self.emitted.push(Instruction { op: Op::Schedule(op), ..copy });
        let arrival = self.record(lane, span);
        self.flight.copies.insert(result, arrival);
    }

    fn is_downloading(&self, value: &Value) -> bool {
        self.flight.copies.get(value).is_some_and(|arrival| arrival.lane.1 == Stream::Download)
    }

    fn wait_for_uploads(&mut self, needs: &[Value], span: Span) {
        for Arrival { lane, event, .. } in self.land(needs, Stream::Upload) {
            self.emit(Op::Schedule(Schedule::Wait(lane.0, Stream::Compute)), vec![event], span);
        }
    }

    fn wait_for_downloads(&mut self, needs: &[Value], user: &Instruction) {
        let mut needs =
            [needs, &self.put_off.iter().flat_map(|work| work.operands.clone()).collect::<Vec<_>>()].concat();
        // The rest of the statement will want its other downloads next.
        let asked = needs.iter().filter_map(|need| Some(self.flight.copies.get(need)?.span));
        let spans: HashSet<Span> = asked.chain([user.span]).collect();
        needs.extend(self.flight.copies.iter().filter(|(_, other)| spans.contains(&other.span)).map(|(copy, _)| copy));
        let events = self.land(&needs, Stream::Download).into_iter().map(|arrival| arrival.event).collect();
        self.emit(Op::Schedule(Schedule::Sync(self.cause(user))), events, user.span);
        self.emitted.append(&mut self.put_off);
        self.awaited.clear();
    }

    /// The fewest arrivals on streams of this kind that bring all of `needs`. What they bring is no longer in flight.
    fn land(&mut self, needs: &[Value], stream: Stream) -> Vec<Arrival> {
        let mut latest = BTreeMap::<Lane, Arrival>::new();
        for &arrival in needs.iter().filter_map(|need| self.flight.copies.get(need)).filter(|a| a.lane.1 == stream) {
            let known = latest.entry(arrival.lane).or_insert(arrival);
            *known = std::cmp::max_by_key(*known, arrival, |arrival| arrival.event);
        }
        if !latest.is_empty() {
            self.now += 1;
            let has_landed =
                |_: &Value, copy: &mut Arrival| latest.get(&copy.lane).is_some_and(|a| copy.event <= a.event);
            self.ready_since.extend(self.flight.copies.extract_if(.., has_landed).map(|(copy, _)| (copy, self.now)));
        }
        latest.into_values().collect()
    }

    /// Why the host has to wait before `instruction`.
    fn cause(&self, instruction: &Instruction) -> &'static str {
        let is_awaited_bool = |value: &Value| self.values[*value].ty == Type::BOOL && self.awaited.contains(value);
        match instruction.op {
            Op::Host(HostOp::Print) => "print",
            Op::Host(HostOp::Save(_)) => "save",
            Op::Control(Control::If | Control::While) | Op::Host(HostOp::Require(_) | HostOp::AssertClose(_)) => {
                "condition"
            }
            Op::Control(Control::Yield) if instruction.operands.first().is_some_and(is_awaited_bool) => "condition",
            _ if self.put_off.iter().any(|work| work.op == Op::Host(HostOp::Item)) => "item",
            Op::Transfer(Transfer::Copy | Transfer::Borrow | Transfer::CopyInto)
            | Op::Schedule(Schedule::Fetch { .. }) => "copy",
            _ => "cpu operation",
        }
    }

    fn record(&mut self, lane: Lane, span: Span) -> Arrival {
        let event = self.values.add(Type::Event(lane.0));
        self.emitted.push(Instruction::new(
            Op::Schedule(Schedule::Record(lane.0, lane.1)),
            Vec::new(),
            vec![event],
            span,
        ));
        Arrival { lane, event, span }
    }

    fn emit(&mut self, wait: Op, events: Vec<Value>, span: Span) {
        self.emitted.push(Instruction::new(wait, events, Vec::new(), span));
    }
}
