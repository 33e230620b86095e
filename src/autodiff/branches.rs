//! The gradient of an `if`: another on the same condition, whose branches compute their forward ones again.

use super::replay::{HostState, Replay};
use super::{Obstacle, Reverser};
use crate::ir::{Block, Instruction, Op, Type, Value};

impl Reverser<'_> {
    pub(super) fn forward_branch(&mut self, branch: &Instruction) -> HostState {
        let state = HostState::save(self.builder, branch);
        self.builder.push(branch.clone());
        state
    }

    pub(super) fn backward_branch(&mut self, branch: &Instruction, state: HostState) -> Result<(), Obstacle> {
        let (span, captured) = (branch.span, self.activity.captured(&self.builder.values, branch));
        let sources: Vec<Value> = captured.iter().map(|(value, _)| *value).collect();
        let state_now = HostState::save(self.builder, branch);
        state.restore(self.builder, span);
        let (mut blocks, mut are_sure) = (Vec::new(), vec![true; captured.len()]);
        for side in &branch.blocks {
            let mut replay = Replay::default();
            let instructions =
                side.body().iter().filter_map(|inner| replay.instruction(&mut self.builder.values, inner));
            let forward = Block { parameters: Vec::new(), instructions: instructions.collect() };
            let seed = |(yielded, result)| Some((replay.get(yielded), *self.gradients.get(result)?));
            let seeds: Vec<_> = side.yielded().iter().copied().zip(&branch.results).filter_map(seed).collect();
            let so_far = sources.iter().filter_map(|source| Some((*source, *self.gradients.get(source)?))).collect();

            let outer = std::mem::replace(&mut self.gradients, so_far);
            self.builder.open(Block::default());
            self.run(forward, &sources, &seeds, span)?;
            let totals: Vec<_> =
                captured.iter().map(|&(value, placement)| self.total(value, placement, span)).collect();
            are_sure.iter_mut().zip(&totals).for_each(|(is_sure, &total)| *is_sure &= self.is_sure(total));
            let yielded = self.with_conditions(&totals, span);
            self.builder.push(Instruction::new(Op::Yield, yielded, Vec::new(), span));
            blocks.push(self.builder.close());
            self.gradients = outer;
        }
        let mut results: Vec<Value> =
            captured.iter().map(|&(value, placement)| self.builder.values.add_placed(value, placement)).collect();
        results.extend(captured.iter().map(|_| self.builder.values.add(Type::BOOL)));
        let totals = self.take_conditions(&results, &are_sure);
        self.gradients.extend(sources.into_iter().zip(totals));
        self.builder.push(Instruction { blocks, ..Instruction::new(Op::If, branch.operands.clone(), results, span) });
        state_now.restore(self.builder, span);
        Ok(())
    }
}
