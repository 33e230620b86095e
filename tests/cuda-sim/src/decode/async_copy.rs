//! `cp.async`, and the instructions that group and await it.

use super::Decoder;
use crate::error::Result;
use crate::execute::kernel::{AsyncCopy, Operation};
use crate::execute::registers::Slot;
use crate::ptx::{Operand, Space, Type};

impl Decoder<'_> {
    pub(super) fn async_copy(&mut self) -> Result {
        let operation = match self.take_one(&["commit_group", "wait_group", "wait_all", "ca", "cg"]) {
            Some("commit_group") => Operation::CommitCopies,
            Some("wait_group") => Operation::AwaitCopies { groups_left: self.literal()? },
            Some("wait_all") => {
                self.emit(Operation::CommitCopies);
                Operation::AwaitCopies { groups_left: 0 }
            }
            Some("ca") => self.start_copy(&[4, 8, 16])?,
            Some(_) => self.start_copy(&[16])?,
            None => return Err(self.unknown()),
        };
        self.emit(operation);
        Ok(())
    }

    fn start_copy(&mut self, sizes: &[u32]) -> Result<Operation> {
        self.take_all(&["L2::64B", "L2::128B", "L2::256B"]);
        let spaces = [self.take_with(Space::named), self.take_with(Space::named)];
        let (to, from, size) = (self.address(spaces[0])?, self.address(spaces[1])?, self.literal()?);
        if spaces != [Some(Space::Shared), Some(Space::Global)] || !sizes.contains(&size) {
            return Err(self.unknown());
        }
        let source_size = self.source_size(size)?;
        Ok(Operation::AsyncCopy(AsyncCopy { to, from, size: size as usize, source_size }))
    }

    /// The last operand, if there is one, is a number of bytes or else a predicate that says to read none.
    fn source_size(&mut self, size: u32) -> Result<Slot> {
        let Some(operand) = self.operands.split_off_first() else { return Ok(self.constant(size.into(), Type::U32)) };
        let slot = self.value(operand, Type::U32)?;
        let is_predicate = matches!(operand, Operand::Not(_)) || self.predicates.contains(&slot.row);
        Ok(if is_predicate { self.derive(Type::U32, slot, move |ignores: u32| (ignores ^ 1) * size) } else { slot })
    }
}
