//! Software pipelining of uploads: prefetches the next iteration's upload before the host waits for the current
//! iteration.
//!
//! In a loop without such a wait there is nothing to do: the host runs ahead of the GPU, and its uploads with it.
//!
//! Before:
//! ```text
//! for %n iterations {
//!     %1 = part %data from 64*%i : f32[64] @cpu
//!     %2 = borrow %1 : f32[64] @cuda(0)
//!     ...                                           # kernels, then a download
//! ```
//! After:
//! ```text
//! %0 = cache_slot
//! for %n iterations {
//!     %2 = fetch %0, %i {                           # runs only if nothing was prefetched for this %i
//!         %3 = part %data from 64*%i
//!         yield (copy %3)
//!     }
//!     ...                                           # kernels
//!     prefetch %0 {
//!         require %i + 1 < %n
//!         %4 = part %data from 64*%i + 64
//!         yield (copy %4), %i + 1
//!     }
//!     ...                                           # the download
//! ```
//! A prefetch is speculative. Its data comes from tensors that the loop does not change and from a few numbers, its
//! *keys*, and it is used only if the next iteration has the same keys. An upload with no keys is loop-invariant, but
//! could not be hoisted because it may fail. It stays in its cache slot, which is hoisted out of every loop that does
//! not change it.

mod slice;
mod speculate;

use std::collections::HashMap;
use std::sync::Arc;

use tl_kernels::Kernel;
use tl_runtime::host::HostOp;

use self::slice::{BackwardSlice, LoopBody};
use self::speculate::Guard;
use super::{Pass, Settings, dce};
use crate::ir::{Block, Control, Function, Instruction, Op, Schedule, Stage, Transfer, Type, Value, Values};

pub const PASS: Pass = Pass { name: "prefetch", run, produces: Stage::Fused };

fn run(function: &mut Function, settings: &Settings) {
    let Function { values, kernels, body, .. } = function;
    let (use_counts, mut invariant_slots) = (body.use_counts(), HashMap::new());
    body.rewrite(&mut |block| {
        for mut instruction in std::mem::take(&mut block.instructions) {
            if instruction.op.is_loop() && contains(&instruction, &|inner| inner.is_upload(values)) {
                let may_prefetch = settings.overlaps && contains(&instruction, &|inner| inner.is_download(values));
                let (body, use_counts, invariant_slots) =
                    (LoopBody::new(&instruction), &use_counts, &mut invariant_slots);
                let (preheader, guards, guards_before, rng_calls) = Default::default();
                let mut prefetcher = Prefetcher {
                    values,
                    kernels,
                    use_counts,
                    invariant_slots,
                    body,
                    may_prefetch,
                    preheader,
                    guards,
                    guards_before,
                    rng_calls,
                };
                prefetcher.block(&mut instruction.blocks[0]);
                block.instructions.append(&mut prefetcher.preheader);
            }
            block.instructions.push(instruction);
        }
    });
    dce::remove_after_fusion(function);
}

fn contains(instruction: &Instruction, is_wanted: &impl Fn(&Instruction) -> bool) -> bool {
    let mut inner = instruction.blocks.iter().flat_map(|block| &block.instructions);
    is_wanted(instruction) || inner.any(|inner| contains(inner, is_wanted))
}

/// Works on one loop's body, and the branches in it.
struct Prefetcher<'a> {
    values: &'a mut Values,
    kernels: &'a [Arc<Kernel>],
    use_counts: &'a HashMap<Value, usize>,
    /// For each cache slot without keys, the values that its upload is made from.
    invariant_slots: &'a mut HashMap<Value, Vec<Value>>,
    body: LoopBody,
    may_prefetch: bool,
    /// The cache slots that are made before the loop.
    preheader: Vec<Instruction>,
    /// The conditions that must hold for an iteration to get this far.
    guards: Vec<Guard>,
    /// How many of the guards come before each value.
    guards_before: HashMap<Value, usize>,
    /// The number of calls of the random generator so far in the iteration.
    rng_calls: i64,
}

impl Prefetcher<'_> {
    fn block(&mut self, block: &mut Block) {
        let (outer_guards, mut prefetches) = (self.guards.len(), Vec::new());
        for mut instruction in std::mem::take(&mut block.instructions) {
            let is_last_chance =
                || instruction.op.is_yield() || contains(&instruction, &|inner| inner.is_download(self.values));
            if !prefetches.is_empty() && is_last_chance() {
                block
                    .instructions
                    .extend(prefetches.drain(..).map(|prefetch| speculate::after_rng_calls(prefetch, self.rng_calls)));
            }
            self.guards_before.extend(instruction.results.iter().map(|&result| (result, self.guards.len())));
            match instruction.op {
                Op::Host(HostOp::AdvanceRng) => self.rng_calls += 1,
                Op::Host(HostOp::Require(_)) => {
                    self.guards.push(Guard { condition: instruction.operands[0], is: true })
                }
                Op::Control(Control::If) => {
                    for (branch, is) in instruction.blocks.iter_mut().zip([true, false]) {
                        self.guards.push(Guard { condition: instruction.operands[0], is });
                        self.block(branch);
                        self.guards.pop();
                    }
                }
                Op::Schedule(Schedule::CacheSlot) if self.is_invariant(instruction.results[0]) => {
                    self.preheader.push(instruction);
                    continue;
                }
                _ if instruction.is_upload(self.values) => prefetches.extend(self.convert_to_fetch(&mut instruction)),
                _ => {}
            }
            block.instructions.push(instruction);
        }
        self.guards.truncate(outer_guards);
    }

    /// Whether an inner loop's cache slot has the same contents on every iteration of this loop.
    fn is_invariant(&mut self, slot: Value) -> bool {
        let inputs = self.invariant_slots.remove(&slot).and_then(|inputs| self.body.inputs(inputs, self.values));
        inputs.map(|inputs| self.invariant_slots.insert(slot, inputs)).is_some()
    }

    /// Turns an upload into a fetch if that gains anything, and gives the prefetch for the next iteration, if there is
    /// one.
    fn convert_to_fetch(&mut self, upload: &mut Instruction) -> Option<Instruction> {
        let (copy, span) = (upload.results[0], upload.span);
        let guards = &self.guards[..*self.guards_before.get(&upload.operands[0]).unwrap_or(&0)];
        let planned =
            BackwardSlice::of(upload, &self.body, self.values, self.kernels, self.use_counts).and_then(|slice| {
                let is_prefetched = self.may_prefetch && !slice.keys.is_empty();
                let next_upload =
                    is_prefetched.then(|| speculate::next_upload(upload, &slice.keys, guards, &self.body, self.values));
                Ok((slice, next_upload.transpose()?))
            });
        let (BackwardSlice { steps, keys }, next_upload) = match planned {
            Ok((slice, next_upload)) if slice.keys.is_empty() || next_upload.is_some() => (slice, next_upload),
            unplanned => {
                self.values[copy].remark.no_prefetch = unplanned.err().filter(|_| self.may_prefetch);
                return None;
            }
        };
        let slot = self.values.add(Type::CacheSlot(self.values.device(copy)));
        self.preheader.push(Instruction::schedule(Schedule::CacheSlot, Vec::new(), vec![slot], span));
        self.invariant_slots
            .extend(self.body.inputs(upload.uses(self.values), self.values).map(|inputs| (slot, inputs)));

        let mut renamed = HashMap::new();
        let plain = Instruction { op: Op::Transfer(Transfer::Copy), ..upload.clone() };
        let steps = steps.iter().chain([&plain]).map(|step| step.duplicate(self.values, &mut renamed)).collect();
        upload.op = Op::Schedule(Schedule::Fetch { reuse_distance: keys.is_empty().then_some(1) });
        upload.operands = [vec![slot], keys].concat();
        upload.blocks = vec![Block::yielding(steps, vec![renamed[&copy]], span)];
        Some(Instruction::schedule(Schedule::Prefetch, vec![slot], Vec::new(), span).with_blocks(vec![next_upload?]))
    }
}
