//! The VJP of an `if`: another `if` on the same condition. Each of its sides rematerializes the primal side, and yields
//! the cotangents of the values that either side captures.

use super::remat::{HostState, Remat};
use super::versions::{Undo, Versions};
use super::{Differentiator, Obstacle};
use crate::ir::{Block, Control, Instruction, Op, Type, Value};

impl Differentiator<'_> {
    pub(super) fn backward_branch(
        &mut self,
        branch: &Instruction,
        state: HostState,
        undos: &[Undo],
        versions: &mut Versions,
    ) -> Result<(), Obstacle> {
        let (span, captured) = (branch.span, self.activity.captured(&self.builder.values, branch));
        let sources: Vec<Value> = captured.iter().map(|(value, _)| *value).collect();
        self.undo(undos, versions, span);
        let renamed = self.restored_captures(branch, versions);
        let lent: Vec<Value> = undos.iter().map(|undo| versions.get(undo.write.before)).collect();
        let state_now = HostState::save(self.builder, branch);
        state.restore(self.builder, span);
        let (mut blocks, mut are_unconditional) = (Vec::new(), vec![true; captured.len()]);
        for side in &branch.blocks {
            let mut remat = Remat::new(renamed.clone());
            let instructions =
                side.body().iter().filter_map(|inner| remat.instruction(&mut self.builder.values, inner));
            let primal = Block { parameters: Vec::new(), instructions: instructions.collect() };
            let seed = |(yielded, result)| Some((remat.get(yielded), *self.cotangents.get(result)?));
            let seeds: Vec<_> = side.yielded().iter().copied().zip(&branch.results).filter_map(seed).collect();
            let so_far = sources.iter().filter_map(|source| Some((remat.get(*source), *self.cotangents.get(source)?)));
            let (so_far, sources) = (so_far.collect(), Vec::from_iter(sources.iter().map(|&source| remat.get(source))));

            let outer = std::mem::replace(&mut self.cotangents, so_far);
            self.builder.open(Block::default());
            let returned = self.run(primal, &sources, &seeds, &lent, span)?;
            let totals: Vec<_> =
                captured.iter().map(|&(value, placement)| self.total(remat.get(value), placement, span)).collect();
            are_unconditional
                .iter_mut()
                .zip(&totals)
                .for_each(|(is_unconditional, &total)| *is_unconditional &= self.is_unconditional(total));
            let yielded = [self.with_predicates(&totals, span), returned].concat();
            self.builder.push(Instruction::new(Op::Control(Control::Yield), yielded, Vec::new(), span));
            blocks.push(self.builder.close());
            self.cotangents = outer;
        }
        let mut results: Vec<Value> =
            captured.iter().map(|&(value, placement)| self.builder.values.add_placed(value, placement)).collect();
        results.extend(captured.iter().map(|_| self.builder.values.add(Type::BOOL)));
        let totals = self.take_predicates(&results, &are_unconditional);
        self.cotangents.extend(sources.into_iter().zip(totals));
        for Undo { write, .. } in undos {
            let returned = self.builder.values.add_like(write.before);
            versions.set(write.before, returned);
            results.push(returned);
        }
        self.builder.push(
            Instruction::new(Op::Control(Control::If), branch.operands.clone(), results, span).with_blocks(blocks),
        );
        state_now.restore(self.builder, span);
        Ok(())
    }
}
