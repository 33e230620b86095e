//! Cuts a large upload, and the row-wise work that it feeds, into chunks, so that each chunk's upload overlaps with the
//! kernels of the previous chunk (software pipelining), and the GPU never holds the whole tensor.
//!
//! Before:
//! ```text
//! %1 = borrow %x : f32[32768, 1024] @cuda(0)
//! %2 = launch k0(%1) : f32[32768] @cuda(0)
//! ```
//! After:
//! ```text
//! %3 = allocate : f32[32768] @cuda(0)
//! %2 = for 16 iterations, carrying %3 {
//!     %5 = part %x from 2097152*%i : f32[2097152] @cpu
//!     %6 = copy %5 : f32[2097152] @cuda(0)
//!     yield (launch k1(%6, 2048*%i), out0 into %4)
//! }
//! ```
//! A large result that is only downloaded goes back chunk by chunk. The sizes have to be constants.

mod chain;
mod cut;
mod oversized;
mod rows;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tl_kernels::Kernel;
use tl_runtime::plan::PIECE_BYTES;

use self::cut::Cutter;
use super::{Pass, Settings, dce, residency};
use crate::ir::{Function, Instruction, Op, Stage, Transfer, Value, Values};

pub const PASS: Pass = Pass { name: "chunk", run, produces: Stage::Fused };

const CHUNK_BYTES: i64 = PIECE_BYTES as i64;

fn run(function: &mut Function, settings: &Settings) {
    let budget = settings.budget();
    oversized::move_to_readers(function, budget);
    // An offloaded tensor that fits is likely to be on the GPU still.
    let mut offloaded = residency::originals(function);
    let Function { values, kernels, body, .. } = function;
    offloaded.retain(|&borrow, _| values.tensor(borrow).bytes().as_constant() <= Some(budget / 2));
    // Without overlap, the only reason to cut an upload is to make it fit in memory.
    let large = if settings.overlaps { (4 * CHUNK_BYTES).min(budget / 4) } else { budget / 2 };
    let mut borrowed = HashSet::new();
    body.walk(&mut |upload| {
        borrowed.extend(upload.results.iter().filter(|_| upload.op == Op::Transfer(Transfer::Borrow)))
    });
    let mut chunker = Chunker { values, kernels, use_counts: body.use_counts(), borrowed, offloaded, budget, large };
    body.rewrite(&mut |block| chunker.block(&mut block.instructions));
    dce::remove_kernels(function);
}

struct Chunker<'a> {
    values: &'a mut Values,
    kernels: &'a mut Vec<Arc<Kernel>>,
    use_counts: HashMap<Value, usize>,
    borrowed: HashSet<Value>,
    offloaded: HashMap<Value, Value>,
    budget: i64,
    /// An upload of at least this many bytes is worth cutting.
    large: i64,
}

impl Chunker<'_> {
    fn elements(&self, tensor: Value) -> Option<i64> {
        self.values.tensor(tensor).element_count().as_constant()
    }

    fn bytes(&self, tensor: Value) -> Option<i64> {
        self.values.tensor(tensor).bytes().as_constant()
    }

    fn is_large_upload(&self, instruction: &Instruction) -> bool {
        instruction.is_upload(self.values)
            && !self.offloaded.contains_key(&instruction.results[0])
            && self.bytes(instruction.results[0]).is_some_and(|bytes| bytes > 0 && bytes >= self.large)
    }

    fn block(&mut self, block: &mut Vec<Instruction>) {
        let mut position = 0;
        while let Some(offset) = block[position..].iter().position(|upload| self.is_large_upload(upload)) {
            position += offset;
            match self.chain(block, position) {
                Ok(chain) => {
                    let (end, cut) =
                        (chain.launches[chain.launches.len() - 1], Cutter::new(self, block, &chain).finish());
                    let mut gone = [chain.uploads, chain.launches, chain.downloads].concat();
                    gone.sort_unstable();
                    gone.iter().rev().for_each(|&member| drop(block.remove(member)));
                    let place = end - gone.partition_point(|&member| member < end);
                    block.splice(place..place, cut);
                    position -= gone.partition_point(|&member| member < position);
                }
                Err(_) if self.borrow_again(block, position) => {}
                Err(why) => {
                    self.values[block[position].results[0]].remark.no_chunks = Some(why);
                    position += 1;
                }
            }
        }
    }
}
