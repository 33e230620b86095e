//! The backward passes that a program asks for: a checkpoint's, and one that it has written itself.

use std::collections::{HashMap, HashSet};

use super::remat::Remat;
use super::replay::Recording;
use super::versions::Versions;
use super::{Differentiator, Obstacle};
use crate::ir::{Block, Instruction, Placement, Value};
use crate::source::Span;

impl Differentiator<'_> {
    /// Computes a checkpoint's values again, and passes their cotangents back through the copy.
    pub(super) fn backward_checkpoint(
        &mut self,
        recording: &Recording,
        versions: &Versions,
        span: Span,
    ) -> Result<(), Obstacle> {
        let (mut defined, mut captured) = (HashSet::<Value>::new(), Vec::new());
        for instruction in recording.instructions() {
            let inner = self.activity.captured(&self.builder.values, instruction).into_iter().map(|(value, _)| value);
            captured.extend(instruction.operands.iter().copied().chain(inner).filter(|&value| defined.insert(value)));
            defined.extend(&instruction.results);
        }
        let mut restored = HashMap::from_iter(captured.iter().map(|&it| (it, self.restored(it, versions, span))));
        restored.retain(|original, restored| original != restored);
        let mut remat = Remat::new(restored);
        let primal = recording.replay(self.builder, &mut remat);
        let generation = self.builder.values.len() as u32;
        primal
            .walk(&mut |it| it.results.iter().for_each(|&result| self.builder.values[result].generation = generation));

        let results = recording.instructions().flat_map(|instruction| &instruction.results);
        let seeds = Vec::from_iter(results.filter_map(|it| Some((remat.get(*it), *self.cotangents.get(it)?))));
        captured.retain(|&value| self.activity.is_active(value));
        let sources = Vec::from_iter(captured.iter().map(|&value| remat.get(value)));
        self.move_cotangents(&captured, &sources);
        self.run(primal, &sources, &seeds, &[], span)?;
        self.move_cotangents(&sources, &captured);
        Ok(())
    }

    fn move_cotangents(&mut self, from: &[Value], to: &[Value]) {
        for (from, &to) in from.iter().zip(to) {
            if let Some(cotangent) = self.cotangents.remove(from) {
                self.cotangents.insert(to, cotangent);
            }
        }
    }

    /// Inlines the block of a [`Hint::Custom`](crate::ir::Hint::Custom).
    pub(super) fn backward_custom(&mut self, custom: &Instruction, versions: &Versions) {
        let Instruction { operands, results, blocks, span, .. } = custom;
        let given = Vec::from_iter(results.iter().filter_map(|result| self.cotangents.get(result).copied()));
        if given.is_empty() {
            return;
        }
        let (Block { parameters, .. }, mut renamed) = (&blocks[0], self.restored_captures(custom, versions));
        for (position, &result) in results.iter().enumerate() {
            let placement = self.builder.values.tensor(result).placement;
            renamed.insert(parameters[position], self.restored(result, versions, *span));
            renamed.insert(parameters[results.len() + position], self.total(result, placement, *span));
        }
        let mut remat = Remat::inlining(renamed);
        for original in blocks[0].body() {
            let copy = remat.instruction(&mut self.builder.values, original).expect("effects are kept");
            self.builder.push(copy);
        }
        let predicate = self.any_predicate(given, *span);
        for (&argument, &yielded) in operands[results.len()..].iter().zip(blocks[0].yielded()) {
            let mut cotangent = remat.get(yielded);
            if let Some(predicate) = predicate {
                cotangent =
                    self.emitter(*span, Placement::Unplaced).near(cotangent).term(cotangent).only_when(predicate).value;
                self.predicates.insert(cotangent, predicate);
            }
            self.accumulate(argument, cotangent, *span);
        }
    }
}
