//! Finds the launches that can follow a large upload a chunk of rows at a time.

use std::collections::{HashMap, HashSet};

use super::Chunker;
use super::rows::{self, Buffer};
use crate::ir::{Destination, Instruction, NoChunks, Op, Schedule, Value};

pub struct Chain {
    /// The positions of the chain's uploads and launches in the block, in order.
    pub uploads: Vec<usize>,
    pub launches: Vec<usize>,
    /// The downloads of large results that nothing else reads, which can go chunk by chunk too.
    pub downloads: Vec<usize>,
    /// The other results that are read outside the chain, and so must be assembled from their chunks.
    pub live_outs: Vec<Value>,
    /// Into how many equal groups the rows of every launch can be cut.
    pub groups: i64,
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

impl Chunker<'_> {
    /// The chain that starts with the upload at `start`.
    pub(super) fn chain(&self, block: &[Instruction], start: usize) -> Result<Chain, NoChunks> {
        let first = block[start].results[0];
        // Weights are read for every chunk, so they must not be the greater part of the data that is uploaded.
        let mut room_for_weights = self.bytes(first).unwrap_or(0).min(self.budget / 2);
        let (mut in_rows, mut launches, mut groups) = (HashSet::from([first]), Vec::new(), 0);
        let mut refusal = NoChunks::NeededAgain;
        let straight = block.iter().enumerate().skip(start + 1).take_while(|(_, next)| is_straight(next));
        for (position, user) in straight {
            if !user.operands.iter().any(|operand| in_rows.contains(operand)) {
                continue;
            }
            let weights = user.operands.iter().filter(|&&w| self.borrowed.contains(&w) && !self.reads_rows(user, w));
            room_for_weights -= weights.filter_map(|&weight| self.bytes(weight)).sum::<i64>();
            let reads_all = user.operands.iter().all(|&read| !in_rows.contains(&read) || self.reads_rows(user, read));
            let Some(rows) = self.rows(user).filter(|_| reads_all && room_for_weights >= 0) else {
                refusal = if launches.is_empty() { NoChunks::NotRowWise } else { refusal };
                break;
            };
            let common = greatest_common_divisor(groups, rows);
            if common == 1 {
                break;
            }
            groups = common;
            launches.push(position);
            in_rows.extend(&user.results);
        }

        let members = || launches.iter().map(|&position| &block[position]);
        let mut uses = HashMap::new();
        members().flat_map(|launch| &launch.operands).for_each(|operand| *uses.entry(operand).or_insert(0) += 1);
        let is_private = |value: &Value| uses.get(value) == self.use_counts.get(value);
        let can_be_cut = |upload: &Instruction| {
            let copy = upload.results[0];
            let reads_rows = |user: &Instruction| !user.operands.contains(&copy) || self.reads_rows(user, copy);
            uses.contains_key(&copy) && is_private(&copy) && members().all(reads_rows)
        };
        if !can_be_cut(&block[start]) {
            return Err(refusal);
        }
        let end = launches[launches.len() - 1];
        let uploads = (0..end).filter(|&other| self.is_large_upload(&block[other]) && can_be_cut(&block[other]));
        let mut live_outs: Vec<Value> =
            members().flat_map(|launch| launch.results.clone()).filter(|r| !is_private(r)).collect();
        let is_sent_back = |download: &Instruction| {
            let result = &download.operands[0];
            let is_only_reader = self.use_counts[result] == uses.get(result).unwrap_or(&0) + 1;
            live_outs.contains(result) && is_only_reader && self.bytes(*result) >= Some(self.large / 4)
        };
        let downloads =
            (end..block.len()).filter(|&next| block[next].is_download(self.values) && is_sent_back(&block[next]));
        let downloads: Vec<usize> = downloads.collect();
        live_outs.retain(|result| downloads.iter().all(|&download| block[download].operands[0] != *result));
        Ok(Chain { uploads: uploads.collect(), launches, downloads, live_outs, groups })
    }

    /// How many rows an instruction has, if it is a launch that makes new tensors row by row.
    pub(super) fn rows(&self, instruction: &Instruction) -> Option<i64> {
        let Op::Schedule(Schedule::Launch(launch)) = &instruction.op else { return None };
        let is_new = |(output, &result): (usize, &Value)| {
            launch.destinations[output] == Destination::Fresh
                && self.is_row_wise(instruction, Buffer::Output(output), result)
        };
        rows::count(&self.kernels[launch.kernel]).filter(|_| instruction.results.iter().enumerate().all(is_new))
    }

    fn reads_rows(&self, user: &Instruction, tensor: Value) -> bool {
        let mut inputs = user.operands.iter().enumerate().filter(|(_, operand)| **operand == tensor);
        inputs.all(|(input, _)| self.is_row_wise(user, Buffer::Input(input), tensor))
    }

    fn is_row_wise(&self, user: &Instruction, buffer: Buffer, tensor: Value) -> bool {
        let (Op::Schedule(Schedule::Launch(launch)), Some(elements)) = (&user.op, self.elements(tensor)) else {
            return false;
        };
        rows::is_row_wise(&self.kernels[launch.kernel], buffer, elements)
    }
}

/// Whether launches can be moved past it without looking into its blocks.
fn is_straight(instruction: &Instruction) -> bool {
    instruction.blocks.is_empty() || matches!(instruction.op, Op::Schedule(Schedule::Fetch { .. } | Schedule::Prefetch))
}
