//! Avoids a copy on the CPU of a slice or a gather that is made only to be uploaded.
//!
//! Before:
//! ```text
//! %1 = launch k0(%data, 64*%i) : f32[64] @cpu             # out0[i0] = in0[i0 + n0]
//! %2 = borrow %1 : f32[64] @cuda(0)
//! ```
//! After:
//! ```text
//! %1 = part %data from 64*%i : f32[64] @cpu
//! %2 = borrow %1 : f32[64] @cuda(0)
//! ```
//! In a loop, any other kernel's output that is only uploaded is written straight into staging.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tl_kernels::{Dim, Form, Kernel, Load, Node};

use super::{Pass, Settings, dce};
use crate::ir::{Block, Destination, Function, Instruction, Launch, Op, Schedule, Size, Stage, Value};

pub const PASS: Pass = Pass { name: "parts", run, produces: Stage::Fused };

fn run(function: &mut Function, _: &Settings) {
    let (mut use_counts, mut updated) = (function.body.use_counts(), HashSet::new());
    let mut uploaded = HashMap::new();
    function.body.walk(&mut |instruction| match &instruction.op {
        Op::Schedule(Schedule::Launch(launch)) => {
            updated.extend(launch.destinations.iter().filter_map(|destination| match destination {
                Destination::Into(operand) => Some(instruction.operands[*operand]),
                _ => None,
            }))
        }
        _ if instruction.is_upload(&function.values) => *uploaded.entry(instruction.operands[0]).or_insert(0) += 1,
        _ => {}
    });
    use_counts.retain(|tensor, uses| uploaded.get(tensor) == Some(uses));
    let only_uploaded = use_counts.into_keys().collect();
    Rewriter { kernels: &function.kernels, only_uploaded, updated }.block(&mut function.body, false);
    dce::remove_kernels(function);
}

struct Rewriter<'a> {
    kernels: &'a [Arc<Kernel>],
    only_uploaded: HashSet<Value>,
    /// A part of one of these would hold its buffer, and so keep it from being updated in place.
    updated: HashSet<Value>,
}

impl Rewriter<'_> {
    fn block(&self, block: &mut Block, is_in_loop: bool) {
        for Instruction { op, operands, results, blocks, .. } in &mut block.instructions {
            blocks.iter_mut().for_each(|inner| self.block(inner, is_in_loop || op.is_loop()));
            let Op::Schedule(Schedule::Launch(launch)) = op else { continue };
            if self.only_uploaded.contains(&results[0])
                && let Some(start) = self.start_of_dense_part(launch)
                && !self.updated.contains(&operands[0])
            {
                *op = Op::Schedule(Schedule::Part(start));
            } else if is_in_loop {
                for (destination, result) in launch.destinations.iter_mut().zip(results) {
                    if *destination == Destination::Fresh && self.only_uploaded.contains(result) {
                        *destination = Destination::Staging;
                    }
                }
            }
        }
    }

    /// Where the elements start, if all that a launch does is to copy a contiguous range.
    fn start_of_dense_part(&self, launch: &Launch) -> Option<Size> {
        let kernel = &self.kernels[launch.kernel];
        let ([Node::Load(Load { at, shift: None, guard: None, .. })], [store]) = (&kernel.body[..], &kernel.stores[..])
        else {
            return None;
        };
        let is_plain = kernel.form == Form::Map && kernel.inputs == kernel.outputs && kernel.checks.is_empty();
        let is_dense = at.strides == store.at.strides && store.at.offset == Dim::ZERO;
        (is_plain && is_dense && launch.destinations == [Destination::Fresh]).then(|| launch.size_of(at.offset))
    }
}
