//! Producer-consumer fusion: fuses primitives into kernels, so that views and most intermediate results take no memory.
//!
//! Before:
//! ```text
//! %2 = view %1[i1, i0] : f32[64, 10] @cpu
//! %3 = contract %0, %2 : f32[8, 10] @cpu
//! %4 = tanh %3 : f32[8, 10] @cpu
//! ```
//! After:
//! ```text
//! kernel k0(in0: f32, in1: f32) -> (out0: f32) contraction batch [] rows [i0 < 8] columns [i1 < 10] {
//!     product: f32 = sum over [i2 < 64] of in0[64*i0 + i2] * in1[64*i1 + i2]
//!     v0 = product
//!     v1 = tanh v0
//!     out0[10*i0 + i1] = v1
//! }
//! %2 = launch k0(%0, %1) : f32[8, 10] @cpu
//! ```
//! A kernel is a map, a row kernel with any number of reductions along the same rows, or one product with its
//! epilogue. It may have several outputs. Kernels that share no result are merged only in a loop of elementwise work.
//! Equal ones are kept once.
//! Scans, sorts, scatters and searches for true elements are not fused: each is a kernel by itself.

mod analysis;
mod attention;
mod body;
mod emit;
mod group;
mod inline;
mod layout;
mod localize;
mod overwrites;
mod partition;
mod routine;
mod space;
mod streamed;
mod waits;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tl_kernels::{Kernel, Scalar};
use tl_runtime::host::HostOp;
use tl_runtime::value::Constant;

use self::analysis::BlockAnalysis;
use self::overwrites::Buffers;
use self::partition::{Decision, Fusion, partition};
use super::{Pass, Settings, dce};
use crate::ir::{Block, Function, Instruction, Op, Schedule, Stage, Value, Values};

pub const PASS: Pass =
    Pass { name: "fuse", run: |function, settings| run(function, settings, true), produces: Stage::Fused };
/// Makes each primitive a kernel by itself.
pub const UNFUSED: Pass = Pass { run: |function, settings| run(function, settings, false), ..PASS };

fn run(function: &mut Function, settings: &Settings, fuses: bool) {
    if fuses {
        let buffers = Buffers::new(&function.values, &function.body);
        function.body.rewrite(&mut |block| buffers.delay_updates(block));
    }
    localize::localize(function);
    let chain_ends = streamed::chain_ends(function, settings);
    let Function { values, kernels, body, .. } = function;
    let (buffers, constants) = (Buffers::new(values, body), constants(body));
    Fuser { values, constants, kernels, positions: HashMap::new(), buffers, chain_ends, fuses }.block(body, false);
    dce::remove_after_fusion(function);
}

fn constants(body: &Block) -> HashMap<Value, Scalar> {
    let mut constants = HashMap::new();
    body.walk(&mut |instruction| {
        let scalar = match instruction.op {
            Op::Host(HostOp::Constant(Constant::Bool(value))) => Scalar::Bool(value),
            Op::Host(HostOp::Constant(Constant::Int(value))) => Scalar::I64(value),
            Op::Host(HostOp::Constant(Constant::Float(value))) => Scalar::F64(value),
            _ => return,
        };
        constants.insert(instruction.results[0], scalar);
    });
    constants
}

struct Fuser<'a> {
    values: &'a mut Values,
    constants: HashMap<Value, Scalar>,
    kernels: &'a mut Vec<Arc<Kernel>>,
    positions: HashMap<Arc<Kernel>, usize>,
    buffers: Buffers,
    chain_ends: HashSet<Value>,
    fuses: bool,
}

impl Fuser<'_> {
    fn block(&mut self, block: &mut Block, is_loop_body: bool) {
        let fusion = match (self.fuses, is_loop_body) {
            (false, _) => Fusion::Off,
            (true, false) => Fusion::WithConsumers,
            (true, true) => Fusion::for_loop(block),
        };
        let mut deadlines = self.buffers.deadlines(self.values, &block.instructions);
        for (result, step) in waits::deadlines(self.values, &block.instructions) {
            deadlines.entry(result).and_modify(|deadline| *deadline = step.min(*deadline)).or_insert(step);
        }
        // Inner blocks are fused first, since what their kernels read is what this block has to keep in memory.
        for Instruction { op, blocks, .. } in &mut block.instructions {
            blocks.iter_mut().for_each(|inner| self.block(inner, op.is_loop()));
        }
        let analysis = BlockAnalysis::new(self.values, &block.instructions, &self.buffers, deadlines);
        let decisions = partition(self.values, &block.instructions, analysis, &self.chain_ends, fusion);
        let mut register = |kernel| {
            *self.positions.entry(Arc::new(kernel)).or_insert_with_key(|kernel| {
                self.kernels.push(kernel.clone());
                self.kernels.len() - 1
            })
        };
        let instructions = std::mem::take(&mut block.instructions).into_iter();
        let fused = instructions.zip(decisions).filter_map(|(instruction, decision)| match decision {
            Decision::Unchanged => Some(instruction),
            Decision::Routine(routine) => Some(routine::emit(routine, instruction, self.values, &mut register)),
            Decision::Absorbed => None,
            Decision::Alias => Some(Instruction { op: Op::Schedule(Schedule::Alias), ..instruction }),
            Decision::Kernel(mut group) => {
                group.read_target_directly(&self.buffers);
                Some(emit::emit(&group, self.values, &self.constants, &mut register))
            }
        });
        block.instructions = fused.collect();
    }
}
