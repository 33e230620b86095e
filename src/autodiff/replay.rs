//! A recording of instructions that have run, whose tensor work a backward pass computes again.
//!
//! The host's results, such as sizes, the keys of random draws and loaded files, are used as they are. A branch or a
//! loop that draws or loads starts again from the host's state that it had.

use tl_runtime::host::HostOp;

use super::remat::{HostState, Remat};
use crate::ir::{Block, Builder, Instruction, Op};

#[derive(Default)]
pub struct Recording(Vec<(Instruction, HostState)>);

impl Recording {
    /// Notes an instruction that the caller adds next.
    pub fn note(&mut self, builder: &mut Builder, instruction: &Instruction) {
        // `resample` is repeated so that a gradient meets it, and is refused.
        if !matches!(instruction.op, Op::Host(_) | Op::Evaluate(_)) || instruction.op == Op::Host(HostOp::Resample) {
            self.0.push((instruction.clone(), HostState::save(builder, instruction)));
        }
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.0.iter().map(|(instruction, _)| instruction)
    }

    /// A block that computes the same tensors, under the names that `remat` gives them.
    pub fn replay(&self, builder: &mut Builder, remat: &mut Remat) -> Block {
        builder.open(Block::default());
        for (original, state) in &self.0 {
            let state_now = HostState::save(builder, original);
            state.restore(builder, original.span);
            let copy = remat.instruction(&mut builder.values, original).expect("it is no effect");
            builder.push(copy);
            state_now.restore(builder, original.span);
        }
        builder.close()
    }
}
