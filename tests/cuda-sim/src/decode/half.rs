//! Arithmetic on f16 and bf16, alone or in pairs. It is done in f64, and rounded once.

use super::Decoder;
use super::float::{extremum, saturate};
use crate::error::Result;
use crate::execute::kernel::Unit;
use crate::execute::registers::Slot;
use crate::ptx::Type;
use crate::rounding::{Half, Rounding, fma_to_odd};

/// The elements of an instruction's registers.
#[derive(Clone, Copy)]
pub(super) struct Halves {
    half: Half,
    count: u32,
    flushes: bool,
}

impl Halves {
    fn element(self, bits: u32, index: u32) -> f64 {
        let value = f64::from(self.half.widen(bits >> (16 * index)));
        if self.flushes && value.abs() < self.half.min_normal() { value * 0.0 } else { value }
    }

    fn round(self, value: f64) -> u32 {
        let bits = self.half.narrow(value, Rounding::Nearest);
        if self.element(bits, 0) == 0.0 { bits & 0x8000 } else { bits }
    }
}

impl Decoder<'_> {
    /// Consumes the instruction's type, if that is a half or a pair of them.
    pub(super) fn take_halves(&mut self) -> Option<Halves> {
        let single = |name| Type::named(name).filter(|ty| ty.is_half()).map(|ty| (ty, 1));
        let (ty, count) = self.take_with(|name| single(name).or(Type::paired(name).map(|ty| (ty, 2))))?;
        Some(Halves { half: Half::of(ty), count, flushes: self.take("ftz") })
    }

    pub(super) fn half_arithmetic(&mut self, name: &str, halves: Halves) -> Result {
        self.take_all(&["rn", "approx"]);
        let (arity, function): (usize, fn([f64; 3]) -> f64) = match name {
            "neg" => (1, |[a, ..]| -a),
            "abs" => (1, |[a, ..]| a.abs()),
            "ex2" => (1, |[a, ..]| a.exp2()),
            "tanh" => (1, |[a, ..]| a.tanh()),
            "add" => (2, |[a, b, _]| a + b),
            "sub" => (2, |[a, b, _]| a - b),
            "mul" => (2, |[a, b, _]| a * b),
            "min" if self.take("NaN") => (2, |[a, b, _]| extremum(a, b, -1.0, true)),
            "max" if self.take("NaN") => (2, |[a, b, _]| extremum(a, b, 1.0, true)),
            "min" => (2, |[a, b, _]| extremum(a, b, -1.0, false)),
            "max" => (2, |[a, b, _]| extremum(a, b, 1.0, false)),
            "fma" => (3, |[a, b, c]| fma_to_odd(a, b, c)),
            _ => return Err(self.unknown()),
        };
        let clamp: fn(f64) -> f64 = match self.take_one(&["sat", "relu"]) {
            Some("sat") => saturate,
            Some(_) => |a| extremum(a, 0.0, 1.0, true),
            None => |a| a,
        };
        self.scalar(Type::U32, &[Type::U32; 3][..arity], move |[a, b, c, _]| {
            let result = |index| clamp(function([a, b, c].map(|bits| halves.element(bits as u32, index))));
            (0..halves.count).map(|index| u64::from(halves.round(result(index))) << (16 * index)).sum()
        })?;
        if name == "fma" {
            self.count_multiply_adds(Unit::Scalar, halves.count);
        }
        Ok(())
    }

    /// A `setp`, which gives a predicate for each element.
    pub(super) fn compare_halves(&mut self, halves: Halves, outcomes: [u32; 4]) -> Result {
        let targets = self.operand()?.members();
        let from: [Slot; 2] = [self.source(Type::U32)?, self.source(Type::U32)?];
        if targets.len() != halves.count as usize {
            return Err(self.unknown());
        }
        for (index, target) in (0..).zip(targets) {
            let to = self.register(target)?;
            let elements = from.map(|slot| self.derive(Type::F64, slot, move |bits| halves.element(bits, index)));
            self.compare::<f64>(to, elements, outcomes);
        }
        Ok(())
    }
}
