//! Checks with vector clocks that each write of a tensor happens before every read of it, by the host or by a stream,
//! on every path and iteration.
//!
//! The check shares no code with the pass that puts the waits in. A value is written once, so this is the only conflict
//! that a plan can hold. Which value takes over whose buffer is decided at run time, where the pools order the new
//! writer after the block's last kernel and copies.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tl_runtime::device::{DeviceId, Stream};

use super::{Verdict, Violation, require};
use crate::ir::{Block, Control, Function, Instruction, Op, Schedule, Value, Values};

type StreamId = (DeviceId, Stream);
/// For each stream, the time up to which its work happens before some point. Each instruction takes one unit of time.
type VectorClock = BTreeMap<StreamId, usize>;
/// The clock of each stream, and under `None` the host's.
type VectorClocks = BTreeMap<Option<StreamId>, VectorClock>;

pub fn check(function: &Function) -> Result<(), Violation> {
    let mut passed_from = HashMap::new();
    // This runs to a fixed point, since an iteration starts with the writes that the previous one left in flight.
    loop {
        let (clocks, after, now) = Default::default();
        let mut checker =
            OrderChecker { values: &function.values, clocks, after, passed_from: passed_from.clone(), now };
        for instruction in &function.body.instructions {
            checker.instruction(instruction).map_err(|rule| Violation::at(instruction, rule))?;
        }
        if checker.passed_from == passed_from {
            return Ok(());
        }
        passed_from = checker.passed_from;
    }
}

struct OrderChecker<'a> {
    values: &'a Values,
    clocks: VectorClocks,
    /// For an event, the work that happens before it. For a tensor, the work that must happen before it is read.
    after: HashMap<Value, VectorClock>,
    /// For the parameters and results of loops and branches, the streams that may still be writing them.
    passed_from: HashMap<Value, BTreeSet<StreamId>>,
    now: usize,
}

/// The stream that runs a device's kernels. `None` stands for the host.
fn compute_stream(device: DeviceId) -> Option<StreamId> {
    (device != DeviceId::Cpu).then_some((device, Stream::Compute))
}

impl OrderChecker<'_> {
    fn block(&mut self, block: &Block) -> Verdict {
        let mut instructions = block.instructions.iter();
        instructions.try_for_each(|next| self.instruction(next).map_err(|why| format!("{why}\n  in {:?}", next.op)))
    }

    fn instruction(&mut self, instruction: &Instruction) -> Verdict {
        let Instruction { op, operands, results, blocks, .. } = instruction;
        self.now += 1;
        match *op {
            Op::Schedule(Schedule::Record(gpu, stream)) => {
                let mut clock = self.clocks.get(&Some((gpu, stream))).cloned().unwrap_or_default();
                clock.insert((gpu, stream), self.now);
                self.after.insert(results[0], clock);
            }
            Op::Schedule(Schedule::Wait(gpu, stream)) => self.wait(Some((gpu, stream)), operands),
            Op::Schedule(Schedule::Sync(_)) => self.wait(None, operands),
            Op::Schedule(Schedule::Alias) => {
                self.after.extend(self.after.get(&operands[0]).cloned().map(|clock| (results[0], clock)))
            }
            Op::Schedule(Schedule::CopyAsync | Schedule::CopyIntoAsync) => {
                let [from, to] = [operands[0], results[0]].map(|tensor| self.values.device(tensor));
                let stream = if to == DeviceId::Cpu { (from, Stream::Download) } else { (to, Stream::Upload) };
                // The reader of an upload's source is the host, which copies it into staging.
                let reader = Some(stream).filter(|_| from != DeviceId::Cpu);
                operands.iter().try_for_each(|&operand| self.read(reader, operand))?;
                self.write(results[0], [stream]);
            }
            Op::Control(Control::If) => return self.branch(instruction),
            Op::Control(Control::For | Control::While) => return self.check_loop(instruction),
            Op::Schedule(Schedule::Fetch { .. } | Schedule::Prefetch) => {
                let before = self.clocks.clone();
                self.block(&blocks[0])?;
                let upload = blocks[0].yielded()[0];
                let stream = if blocks[0].body().is_empty() { Stream::Compute } else { Stream::Upload };
                self.read(Some((self.values.device(upload), stream)), upload)?;
                self.clocks = before;
                results.iter().for_each(|&fetched| self.write(fetched, compute_stream(self.values.device(fetched))));
            }
            Op::Control(Control::Timed) => {
                self.block(&blocks[0])?;
                self.read_in_place(blocks[0].yielded())?;
            }
            Op::Control(Control::Yield) | Op::Schedule(Schedule::Free) => {}
            Op::Schedule(Schedule::Launch(_) | Schedule::Part(_) | Schedule::Allocate | Schedule::CacheSlot)
            | Op::Primitive(_)
            | Op::Host(_)
            | Op::Evaluate(_)
            | Op::Transfer(_)
            | Op::Hint(_) => {
                self.read_in_place(operands)?;
                let tensors = results.iter().filter(|&&result| self.values.is_tensor(result));
                tensors.for_each(|&tensor| self.write(tensor, compute_stream(self.values.device(tensor))));
            }
        }
        Ok(())
    }

    fn branch(&mut self, Instruction { blocks, results, .. }: &Instruction) -> Verdict {
        let before = self.clocks.clone();
        self.block(&blocks[0])?;
        self.pass(blocks[0].yielded(), results);
        let other = std::mem::replace(&mut self.clocks, before);
        self.block(&blocks[1])?;
        self.pass(blocks[1].yielded(), results);
        for (owner, clock) in &mut self.clocks {
            let known = |stream: &StreamId| other.get(owner).and_then(|clock| clock.get(stream)).copied().unwrap_or(0);
            clock.iter_mut().for_each(|(stream, time)| *time = known(stream).min(*time));
        }
        self.receive(results, results);
        Ok(())
    }

    /// An iteration may rely only on the waits before the loop. So may the code after the loop, since the loop may have
    /// no iterations.
    fn check_loop(&mut self, looping: &Instruction) -> Verdict {
        let (before, body, carried) = (self.clocks.clone(), &looping.blocks[0], looping.carried());
        self.pass(&looping.operands[1..], carried);
        self.receive(carried, carried);
        self.block(body)?;
        self.pass(&body.yielded()[1..], carried);
        self.clocks = before;
        self.receive(carried, &looping.results);
        Ok(())
    }

    fn pass(&mut self, sources: &[Value], targets: &[Value]) {
        for (&source, &target) in sources.iter().zip(targets).filter(|(source, _)| self.values.is_tensor(**source)) {
            let user = compute_stream(self.values.device(source));
            let awaited = self.unfinished(user, source);
            self.passed_from.entry(target).or_default().extend(awaited.into_iter().chain(user));
        }
    }

    /// Defines `values` as written just now, by the streams that were passed to `targets`.
    fn receive(&mut self, targets: &[Value], values: &[Value]) {
        self.now += 1;
        for (target, &value) in targets.iter().zip(values) {
            self.write(value, self.passed_from.get(target).cloned().unwrap_or_default());
        }
    }

    fn write(&mut self, tensor: Value, writers: impl IntoIterator<Item = StreamId>) {
        let clock: VectorClock = writers.into_iter().map(|stream| (stream, self.now)).collect();
        self.after.extend((!clock.is_empty()).then_some((tensor, clock)));
    }

    fn wait(&mut self, waiter: Option<StreamId>, events: &[Value]) {
        let clock = self.clocks.entry(waiter).or_default();
        for (&stream, &time) in events.iter().flat_map(|event| &self.after[event]) {
            clock.insert(stream, time.max(clock.get(&stream).copied().unwrap_or(0)));
        }
    }

    /// The streams whose writing of `tensor` might not come before `reader`'s next work.
    fn unfinished(&self, reader: Option<StreamId>, tensor: Value) -> Vec<StreamId> {
        let knows = |owner, stream, time| self.clocks.get(&owner).and_then(|clock| clock.get(stream)) >= Some(time);
        let writers = self.after.get(&tensor).into_iter().flatten();
        let unknown = writers.filter(|&(stream, time)| !knows(reader, stream, time) && !knows(None, stream, time));
        unknown.map(|(&stream, _)| stream).filter(|&stream| reader != Some(stream)).collect()
    }

    fn read(&self, reader: Option<StreamId>, tensor: Value) -> Verdict {
        require(self.unfinished(reader, tensor).is_empty(), "a tensor is read with no wait for its writer")
    }

    fn read_in_place(&self, operands: &[Value]) -> Verdict {
        let mut tensors = operands.iter().filter(|&&operand| self.values.is_tensor(operand));
        tensors.try_for_each(|&tensor| self.read(compute_stream(self.values.device(tensor)), tensor))
    }
}
