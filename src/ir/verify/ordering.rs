//! Proves that whoever reads a tensor, the host or a stream, has waited for whoever wrote it, on every path and
//! iteration.
//!
//! It shares nothing with the pass that puts the waits in. A value is written once, so this is the only conflict that
//! a plan can hold. Which value takes over whose buffer is decided at run time, where the pools order the new writer
//! after the block's last kernel and copies.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tl_runtime::device::{DeviceId, Stream};

use super::{Verdict, Violation, require};
use crate::ir::{Block, Control, Function, Instruction, Op, Schedule, Value, Values};

type Lane = (DeviceId, Stream);
/// For each lane, a time: its work up to then comes before some point. Each instruction takes one unit.
type Clock = BTreeMap<Lane, usize>;
/// The clock of each lane, and under `None` the host's.
type Clocks = BTreeMap<Option<Lane>, Clock>;

pub fn check(function: &Function) -> Result<(), Violation> {
    let mut passed_from = HashMap::new();
    // What an iteration leaves in flight, the next one starts with.
    loop {
        let (clocks, after, now) = Default::default();
        let mut prover = Prover { values: &function.values, clocks, after, passed_from: passed_from.clone(), now };
        for instruction in &function.body.instructions {
            prover.instruction(instruction).map_err(|rule| Violation::at(instruction, rule))?;
        }
        if prover.passed_from == passed_from {
            return Ok(());
        }
        passed_from = prover.passed_from;
    }
}

struct Prover<'a> {
    values: &'a Values,
    clocks: Clocks,
    /// What each event comes after, and what has to come before each tensor is read.
    after: HashMap<Value, Clock>,
    /// For the parameters and results of loops and branches, the lanes that may still be writing them.
    passed_from: HashMap<Value, BTreeSet<Lane>>,
    now: usize,
}

/// Who runs a device's kernels.
fn computer(device: DeviceId) -> Option<Lane> {
    (device != DeviceId::Cpu).then_some((device, Stream::Compute))
}

impl Prover<'_> {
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
                let lane = if to == DeviceId::Cpu { (from, Stream::Download) } else { (to, Stream::Upload) };
                // It is the host that fills staging.
                let reader = Some(lane).filter(|_| from != DeviceId::Cpu);
                operands.iter().try_for_each(|&operand| self.read(reader, operand))?;
                self.write(results[0], [lane]);
            }
            Op::Control(Control::If) => return self.branch(instruction),
            Op::Control(Control::For | Control::While) => return self.repeat(instruction),
            Op::Schedule(Schedule::Fetch { .. } | Schedule::Prefetch) => {
                let before = self.clocks.clone();
                self.block(&blocks[0])?;
                let upload = blocks[0].yielded()[0];
                self.read(Some((self.values.device(upload), Stream::Upload)), upload)?;
                self.clocks = before;
                results.iter().for_each(|&fetched| self.write(fetched, computer(self.values.device(fetched))));
            }
            Op::Control(Control::Timed) => {
                self.block(&blocks[0])?;
                self.read_in_place(blocks[0].yielded())?;
            }
            Op::Control(Control::Yield) | Op::Schedule(Schedule::Free) => {}
            _ => {
                self.read_in_place(operands)?;
                let tensors = results.iter().filter(|&&result| self.values.is_tensor(result));
                tensors.for_each(|&tensor| self.write(tensor, computer(self.values.device(tensor))));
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
            let known = |lane: &Lane| other.get(owner).and_then(|clock| clock.get(lane)).copied().unwrap_or(0);
            clock.iter_mut().for_each(|(lane, time)| *time = known(lane).min(*time));
        }
        self.receive(results, results);
        Ok(())
    }

    /// An iteration may count only on the waits before the loop, and what follows it on no iteration at all.
    fn repeat(&mut self, the_loop: &Instruction) -> Verdict {
        let (before, body, carried) = (self.clocks.clone(), &the_loop.blocks[0], the_loop.carried());
        self.pass(&the_loop.operands[1..], carried);
        self.receive(carried, carried);
        self.block(body)?;
        self.pass(&body.yielded()[1..], carried);
        self.clocks = before;
        self.receive(carried, &the_loop.results);
        Ok(())
    }

    fn pass(&mut self, sources: &[Value], targets: &[Value]) {
        for (&source, &target) in sources.iter().zip(targets).filter(|(source, _)| self.values.is_tensor(**source)) {
            let user = computer(self.values.device(source));
            let awaited = self.unfinished(user, source);
            self.passed_from.entry(target).or_default().extend(awaited.into_iter().chain(user));
        }
    }

    /// Defines `values` as written just now, by the lanes that were passed to `targets`.
    fn receive(&mut self, targets: &[Value], values: &[Value]) {
        self.now += 1;
        for (target, &value) in targets.iter().zip(values) {
            self.write(value, self.passed_from.get(target).cloned().unwrap_or_default());
        }
    }

    fn write(&mut self, tensor: Value, writers: impl IntoIterator<Item = Lane>) {
        let clock: Clock = writers.into_iter().map(|lane| (lane, self.now)).collect();
        self.after.extend((!clock.is_empty()).then_some((tensor, clock)));
    }

    fn wait(&mut self, waiter: Option<Lane>, events: &[Value]) {
        let clock = self.clocks.entry(waiter).or_default();
        for (&lane, &time) in events.iter().flat_map(|event| &self.after[event]) {
            clock.insert(lane, time.max(clock.get(&lane).copied().unwrap_or(0)));
        }
    }

    /// The lanes whose writing of `tensor` might not come before `reader`'s next work.
    fn unfinished(&self, reader: Option<Lane>, tensor: Value) -> Vec<Lane> {
        let knows = |owner, lane, time| self.clocks.get(&owner).and_then(|clock| clock.get(lane)) >= Some(time);
        let writers = self.after.get(&tensor).into_iter().flatten();
        let unknown = writers.filter(|&(lane, time)| !knows(reader, lane, time) && !knows(None, lane, time));
        unknown.map(|(&lane, _)| lane).filter(|&lane| reader != Some(lane)).collect()
    }

    fn read(&self, reader: Option<Lane>, tensor: Value) -> Verdict {
        require(self.unfinished(reader, tensor).is_empty(), "a tensor is read with no wait for its writer")
    }

    fn read_in_place(&self, operands: &[Value]) -> Verdict {
        let mut tensors = operands.iter().filter(|&&operand| self.values.is_tensor(operand));
        tensors.try_for_each(|&tensor| self.read(computer(self.values.device(tensor)), tensor))
    }
}
