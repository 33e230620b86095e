//! Sends a loop's next upload before the host waits for the present iteration.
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
//! %0 = shelf
//! for %n iterations {
//!     %2 = fetch %0, %i {                           # runs only if nothing was sent for this %i
//!         %3 = part %data from 64*%i
//!         yield (copy %3)
//!     }
//!     ...                                           # kernels
//!     send_ahead %0 {
//!         require %i + 1 < %n
//!         %4 = part %data from 64*%i + 64
//!         yield (copy %4), %i + 1
//!     }
//!     ...                                           # the download
//! ```
//! What is sent is only a guess. It comes from tensors that the loop does not change and from a few numbers, its keys,
//! and it is used only if the next iteration has the same keys. An upload with no keys is the same on every iteration,
//! but could not be hoisted because it may fail. It stays on its shelf, which moves out of every loop that does not
//! change it.

mod guess;
mod recipe;

use std::collections::HashMap;
use std::sync::Arc;

use tl_kernels::Kernel;
use tl_runtime::host::HostOp;

use self::guess::Guard;
use self::recipe::{Body, Recipe};
use super::{Pass, Settings, dce};
use crate::ir::{Block, Control, Function, Instruction, Op, Schedule, Stage, Transfer, Type, Value, Values};

pub const PASS: Pass = Pass { name: "prefetch", run, produces: Stage::Fused };

fn run(function: &mut Function, settings: &Settings) {
    let Function { values, kernels, body } = function;
    let (use_counts, mut steady) = (body.use_counts(), HashMap::new());
    body.rewrite(&mut |block| {
        for mut instruction in std::mem::take(&mut block.instructions) {
            if instruction.op.is_loop() && contains(&instruction, &|inner| inner.is_upload(values)) {
                let looks_ahead = settings.overlaps && contains(&instruction, &|inner| inner.is_download(values));
                let (body, use_counts, steady) = (Body::new(&instruction), &use_counts, &mut steady);
                let (cache, guards, guards_before, draws) = Default::default();
                let mut sender = Sender {
                    values,
                    kernels,
                    use_counts,
                    steady,
                    body,
                    looks_ahead,
                    cache,
                    guards,
                    guards_before,
                    draws,
                };
                sender.block(&mut instruction.blocks[0]);
                block.instructions.append(&mut sender.cache);
            }
            block.instructions.push(instruction);
        }
    });
    dce::remove(function);
}

fn contains(instruction: &Instruction, is_wanted: &impl Fn(&Instruction) -> bool) -> bool {
    let mut inner = instruction.blocks.iter().flat_map(|block| &block.instructions);
    is_wanted(instruction) || inner.any(|inner| contains(inner, is_wanted))
}

/// Works on one loop's body, and the branches in it.
struct Sender<'a> {
    values: &'a mut Values,
    kernels: &'a [Arc<Kernel>],
    use_counts: &'a HashMap<Value, usize>,
    /// For each shelf without keys, what its upload is made from.
    steady: &'a mut HashMap<Value, Vec<Value>>,
    body: Body,
    looks_ahead: bool,
    /// What goes before the loop.
    cache: Vec<Instruction>,
    /// What has to hold for an iteration to get this far.
    guards: Vec<Guard>,
    /// How many of those come before each value.
    guards_before: HashMap<Value, usize>,
    /// The random draws so far.
    draws: i64,
}

impl Sender<'_> {
    fn block(&mut self, block: &mut Block) {
        let (outer_guards, mut to_send) = (self.guards.len(), Vec::new());
        for mut instruction in std::mem::take(&mut block.instructions) {
            let is_last_chance =
                || instruction.op.is_yield() || contains(&instruction, &|inner| inner.is_download(self.values));
            if !to_send.is_empty() && is_last_chance() {
                block.instructions.extend(to_send.drain(..).map(|send| guess::after_draws(send, self.draws)));
            }
            self.guards_before.extend(instruction.results.iter().map(|&result| (result, self.guards.len())));
            match instruction.op {
                Op::Host(HostOp::AdvanceRng) => self.draws += 1,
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
                Op::Schedule(Schedule::CacheSlot) if self.stays_steady(instruction.results[0]) => {
                    self.cache.push(instruction);
                    continue;
                }
                _ if instruction.is_upload(self.values) => to_send.extend(self.shelve(&mut instruction)),
                _ => {}
            }
            block.instructions.push(instruction);
        }
        self.guards.truncate(outer_guards);
    }

    /// Whether an inner loop's shelf holds the same on every iteration of this one.
    fn stays_steady(&mut self, slot: Value) -> bool {
        let inputs = self.steady.remove(&slot).and_then(|inputs| self.body.inputs(inputs, self.values));
        inputs.map(|inputs| self.steady.insert(slot, inputs)).is_some()
    }

    /// Turns an upload into a fetch if that gains anything, and gives what sends the next iteration's.
    fn shelve(&mut self, upload: &mut Instruction) -> Option<Instruction> {
        let (copy, span) = (upload.results[0], upload.span);
        let guards = &self.guards[..*self.guards_before.get(&upload.operands[0]).unwrap_or(&0)];
        let planned = Recipe::of(upload, &self.body, self.values, self.kernels, self.use_counts).and_then(|recipe| {
            let is_sent = self.looks_ahead && !recipe.keys.is_empty();
            let ahead = is_sent.then(|| guess::next_upload(upload, &recipe.keys, guards, &self.body, self.values));
            Ok((recipe, ahead.transpose()?))
        });
        let (Recipe { steps, keys }, ahead) = match planned {
            Ok((recipe, ahead)) if recipe.keys.is_empty() || ahead.is_some() => (recipe, ahead),
            unplanned => {
                self.values[copy].remark.no_prefetch = unplanned.err().filter(|_| self.looks_ahead);
                return None;
            }
        };
        let slot = self.values.add(Type::CacheSlot(self.values.device(copy)));
        self.cache.push(Instruction::new(Op::Schedule(Schedule::CacheSlot), Vec::new(), vec![slot], span));
        self.steady.extend(self.body.inputs(upload.uses(self.values), self.values).map(|inputs| (slot, inputs)));

        let mut renamed = HashMap::new();
        let plain = Instruction { op: Op::Transfer(Transfer::Copy), ..upload.clone() };
        let steps = steps.iter().chain([&plain]).map(|step| step.repeat(self.values, &mut renamed)).collect();
        upload.op = Op::Schedule(Schedule::Fetch { reuse_distance: keys.is_empty().then_some(1) });
        upload.operands = [vec![slot], keys].concat();
        upload.blocks = vec![Block::yielding(steps, vec![renamed[&copy]], span)];
        Some(Instruction {
            blocks: vec![ahead?],
            ..Instruction::new(Op::Schedule(Schedule::Prefetch), vec![slot], Vec::new(), span)
        })
    }
}
