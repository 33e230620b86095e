//! Horizontal fusion: a GPU's products of a few vectors that read the same tensor, as a decoder's queries, keys and values
//! do, become one launch. Each is too small to hide its own launch, or to fill the GPU.
//!
//! Before:
//! ```text
//! %1 = launch k0(%h, %wq)
//! %2 = launch k1(%1)
//! %3 = launch k2(%h, %wk)
//! ```
//! After:
//! ```text
//! %1, %3 = launch k3(%h, %wq, %h, %wk)        # k0 and k2 in parallel
//! %2 = launch k1(%1)
//! ```
//! The launch stands where its last member did, and the work that needs an earlier member follows it. Products whose
//! operands would crowd the GPU together are left alone, since those may be streamed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tl_kernels::{Kernel, cuda};
use tl_runtime::device::DeviceId;
use tl_runtime::host::Effect;

use super::{Pass, Settings, dce};
use crate::ir::{Destination, Function, Instruction, Launch, Op, Schedule, Stage, Value, Values};

pub const PASS: Pass = Pass { name: "siblings", run, produces: Stage::Fused };

/// How many instructions after a product are searched for its siblings.
const WINDOW: usize = 64;

fn run(function: &mut Function, settings: &Settings) {
    let Function { values, kernels, body, .. } = function;
    let mut owners = HashMap::new();
    body.walk(&mut |alias| {
        if alias.op == Op::Schedule(Schedule::Alias) {
            owners.insert(alias.results[0], *owners.get(&alias.operands[0]).unwrap_or(&alias.operands[0]));
        }
    });
    let (may_share, positions) = Default::default();
    let mut merger = Merger { values, kernels, owners, may_share, positions, max_bytes: settings.budget() / 32 };
    body.rewrite(&mut |block| {
        (0..block.instructions.len()).for_each(|first| merger.merge(&mut block.instructions, first))
    });
    dce::remove_kernels(function);
}

struct Merger<'a> {
    values: &'a Values,
    kernels: &'a mut Vec<Arc<Kernel>>,
    /// For each alias, the tensor whose buffer it shares.
    owners: HashMap<Value, Value>,
    /// Whether each kernel that has been asked about can share a launch.
    may_share: HashMap<usize, bool>,
    /// Where each merged kernel stands, by the positions of its members.
    positions: HashMap<Vec<usize>, usize>,
    /// The most that an operand of a member may take.
    max_bytes: i64,
}

/// Where an instruction goes. They are declared in their new order.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Independent,
    Member,
    Follower,
}

impl Merger<'_> {
    fn buffers<'a>(&'a self, tensors: impl IntoIterator<Item = &'a Value>) -> impl Iterator<Item = Value> {
        tensors.into_iter().map(|tensor| *self.owners.get(tensor).unwrap_or(tensor))
    }

    fn is_candidate(&mut self, instruction: &Instruction) -> bool {
        let Some(&Launch { kernel, .. }) = instruction.op.as_launch() else { return false };
        let is_small = |&operand: &Value| self.values.tensor(operand).bytes().as_constant() <= Some(self.max_bytes);
        self.values.device(instruction.results[0]) != DeviceId::Cpu
            && instruction.operands.iter().all(is_small)
            && *self.may_share.entry(kernel).or_insert_with(|| cuda::may_share_launch(&self.kernels[kernel]))
    }

    /// Merges the product at `first`, if there is one, with its siblings.
    fn merge(&mut self, block: &mut Vec<Instruction>, first: usize) {
        if first >= block.len() || !self.is_candidate(&block[first]) {
            return;
        }
        let parts = self.parts(&block[first..]);
        if parts.len() > 1 {
            let mut sorted: [Vec<Instruction>; 3] = Default::default();
            block
                .drain(first..first + parts.len())
                .zip(parts)
                .for_each(|(step, part)| sorted[part as usize].push(step));
            let [independent, members, followers] = sorted;
            block.splice(first..first, independent.into_iter().chain([self.joined(&members)]).chain(followers));
        }
    }

    /// Where each instruction goes, up to the last sibling of the first.
    fn parts(&mut self, instructions: &[Instruction]) -> Vec<Part> {
        let (first, mut parts, mut members) = (&instructions[0], vec![Part::Member], 1);
        let shared = HashSet::<Value>::from_iter(self.buffers(&first.operands));
        let (mut delayed, mut still_read) = (HashSet::<Value>::from_iter(first.results.clone()), shared.clone());
        for next in instructions[1..].iter().take(WINDOW) {
            let is_device_work = matches!(next.op, Op::Schedule(Schedule::Launch(_) | Schedule::Alias));
            let is_arithmetic = matches!(next.op, Op::Host(_) | Op::Evaluate(_)) && next.op.effect() <= Effect::MayFail;
            let follows = next.operands.iter().any(|operand| delayed.contains(operand));
            // An update that overtook a reader of its target would have to copy it.
            let targets =
                next.op.as_launch().into_iter().flat_map(|launch| &launch.destinations).filter_map(|destination| {
                    if let Destination::Into(target) = destination { Some(&next.operands[*target]) } else { None }
                });
            let overtakes = !follows && self.buffers(targets).any(|target| still_read.contains(&target));
            if !(is_device_work || is_arithmetic && !follows) || overtakes || members == cuda::MAX_MEMBERS {
                break;
            }
            let is_sibling =
                !follows && self.buffers(&next.operands).any(|it| shared.contains(&it)) && self.is_candidate(next);
            if is_sibling || follows {
                delayed.extend(&next.results);
                still_read.extend(self.buffers(&next.operands));
            }
            members += usize::from(is_sibling);
            parts.push(if is_sibling {
                Part::Member
            } else if follows {
                Part::Follower
            } else {
                Part::Independent
            });
        }
        parts.truncate(parts.iter().rposition(|part| *part == Part::Member).map_or(0, |last| last + 1));
        parts
    }

    fn joined(&mut self, members: &[Instruction]) -> Instruction {
        let launches = Vec::from_iter(members.iter().filter_map(|member| member.op.as_launch()));
        let (mut operands, mut targets, mut destinations) = (Vec::new(), Vec::new(), Vec::new());
        let input_counts = Vec::from_iter(launches.iter().map(|launch| self.kernels[launch.kernel].inputs.len()));
        // Targets that are not inputs come after the inputs of all the members.
        for ((member, launch), &inputs) in members.iter().zip(&launches).zip(&input_counts) {
            destinations.extend(launch.destinations.iter().map(|&destination| match destination {
                Destination::Into(at) if at < inputs => Destination::Into(operands.len() + at),
                Destination::Into(at) => {
                    Destination::Into(input_counts.iter().sum::<usize>() + targets.len() + at - inputs)
                }
                other => other,
            }));
            operands.extend(&member.operands[..inputs]);
            targets.extend(&member.operands[inputs..]);
        }
        operands.append(&mut targets);
        let kernel =
            *self.positions.entry(launches.iter().map(|launch| launch.kernel).collect()).or_insert_with_key(|own| {
                self.kernels
                    .push(Kernel::parallel(own.iter().map(|&member| self.kernels[member].clone()).collect()).into());
                self.kernels.len() - 1
            });
        let numbers = launches.iter().flat_map(|launch| launch.numbers.clone()).collect();
        let spans = launches.iter().flat_map(|launch| launch.spans.clone()).collect();
        let launch =
            Launch { kernel, numbers, destinations, checks: Vec::new(), spans, main_span: launches[0].main_span };
        let results = members.iter().flat_map(|member| member.results.clone()).collect();
        Instruction::schedule(Schedule::Launch(Box::new(launch)), operands, results, members[0].span)
    }
}
