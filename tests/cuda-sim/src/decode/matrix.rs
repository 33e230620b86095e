//! `mma` and `ldmatrix`.

use super::Decoder;
use crate::error::Result;
use crate::execute::kernel::{MatrixLoad, Operation, Unit};
use crate::execute::matrix::{Fragments, MULTIPLY_ADDS_PER_THREAD};
use crate::execute::registers::Slot;
use crate::ptx::{Operand, Space, Type};
use crate::rounding::Half;

impl Decoder<'_> {
    pub(super) fn matrix_product(&mut self) -> Result {
        let half = match std::mem::take(&mut self.modifiers)[..] {
            ["sync", "aligned", "m16n8k16", "row", "col", "f32", "f16", "f16", "f32"] => Half::F16,
            ["sync", "aligned", "m16n8k16", "row", "col", "f32", "bf16", "bf16", "f32"] => Half::BF16,
            _ => return Err(self.unknown()),
        };
        let (word, float) = (
            |this: &mut Self, a: &Operand| this.value(a, Type::U32),
            |this: &mut Self, c: &Operand| this.value(c, Type::F32),
        );
        let fragments = Fragments {
            d: self.fragment(Self::register)?,
            a: self.fragment(word)?,
            b: self.fragment(word)?,
            c: self.fragment(float)?,
        };
        self.emit(Operation::Converge);
        self.compute(move |registers, _| fragments.multiply(half, registers));
        self.count_multiply_adds(Unit::TensorCore, MULTIPLY_ADDS_PER_THREAD);
        Ok(())
    }

    fn fragment<const COUNT: usize>(&mut self, slot: fn(&mut Self, &Operand) -> Result<Slot>) -> Result<[Slot; COUNT]> {
        let slots: Vec<_> = self.operand()?.members().iter().map(|member| slot(self, member)).collect::<Result<_>>()?;
        slots.try_into().map_err(|_| self.unknown())
    }

    pub(super) fn matrix_load(&mut self) -> Result {
        // A generic address must point to shared memory too.
        self.take_one(&["shared", "shared::cta"]);
        let transposes = self.take("trans");
        let matrices = match self.take_one(&["x1", "x2", "x4"]) {
            Some("x1") => self.fragment::<1>(Self::register)?.to_vec(),
            Some("x2") => self.fragment::<2>(Self::register)?.to_vec(),
            Some(_) => self.fragment::<4>(Self::register)?.to_vec(),
            None => return Err(self.unknown()),
        };
        if !["sync", "aligned", "m8n8", "b16"].iter().all(|modifier| self.take(modifier)) {
            return Err(self.unknown());
        }
        let rows = self.address(Some(Space::Shared))?;
        self.emit(Operation::Converge);
        self.emit(Operation::MatrixLoad(MatrixLoad { rows, matrices, transposes }));
        Ok(())
    }
}
