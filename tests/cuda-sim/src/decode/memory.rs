//! Loads, stores and atomics.

use super::{Decoder, Symbol};
use crate::error::Result;
use crate::execute::kernel::{Access, Action, Address, Coherence, Operation, Preset, Update, Variable};
use crate::execute::registers::Slot;
use crate::ptx::{Space, Type};

pub(super) const SCOPES: &[&str] = &["cta", "gpu", "gl", "sys"];
const CACHE_HINTS: &[&str] = &["weak", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "v2", "v4", "v8"];

impl Decoder<'_> {
    pub(super) fn access(&mut self, name: &str) -> Result {
        let (element, space) = (self.take_type()?, self.take_with(Space::named));
        self.take_all(SCOPES);
        self.take_all(CACHE_HINTS);
        self.modifiers.retain(|hint| !hint.starts_with("L1::") && !hint.starts_with("L2::"));
        let order = self.take_one(&["volatile", "relaxed", "acquire", "release", "acq_rel"]);
        if matches!(order, Some("release" | "acq_rel")) {
            self.emit(Operation::Fence);
        }
        let coherence = match order {
            Some(_) => Coherence::Volatile,
            None if self.take("nc") => Coherence::ReadOnly,
            None => Coherence::Plain,
        };
        let mut values = match name {
            "st" => Vec::new(),
            "red" => vec![self.temporary(element)],
            _ => self.operand()?.members().iter().map(|value| self.register(value)).collect::<Result<_>>()?,
        };
        if name == "ld" && self.load_argument(element, &values) {
            return Ok(());
        }
        let address = self.address(space)?;
        let action = match name {
            "ld" | "ldu" => Action::Load(coherence),
            "st" => {
                let stored = self.operand()?.members().iter();
                values = stored.map(|value| self.raw_value(value, element)).collect::<Result<_>>()?;
                Action::Store(coherence)
            }
            _ => self.atomic(element)?,
        };
        self.emit(Operation::Access(Access { address, element, values, action }));
        if matches!(order, Some("acquire" | "acq_rel")) {
            self.emit(Operation::Fence);
        }
        Ok(())
    }

    pub(super) fn address(&mut self, space: Option<Space>) -> Result<Address> {
        let (base, offset) = self.operand()?.base_and_offset();
        Ok(Address { space, base: self.raw_value(base, Type::U64)?, offset })
    }

    /// Reads a kernel's argument once for the whole launch, if that is what the next operand names.
    fn load_argument(&mut self, element: Type, values: &[Slot]) -> bool {
        let [operand] = self.operands else { return false };
        let (base, offset) = operand.base_and_offset();
        let Ok(Symbol::Address(address)) = self.symbol(base) else { return false };
        let (offset, size) = (offset as usize, element.size());
        let holds_it = |parameter: &Variable| {
            parameter.address == address && offset.saturating_add(size * values.len()) <= parameter.size
        };
        let Some(index) = self.kernel.variables_in(Space::Parameter).position(holds_it) else { return false };
        for (&value, offset) in values.iter().zip((offset..).step_by(size)) {
            let argument = self.preset(Preset::Argument { index, offset, size }, element);
            self.extend(value, argument, element);
        }
        self.operands = &[];
        true
    }

    fn atomic(&mut self, ty: Type) -> Result<Action> {
        let update = self.take_with(|name| update(name, ty)).ok_or_else(|| self.unknown())?;
        let first = self.source(ty)?;
        let second = if self.operands.is_empty() { first } else { self.source(ty)? };
        Ok(Action::Atomic { operands: [first, second], update })
    }
}

fn update(name: &str, ty: Type) -> Option<Update> {
    Some(match (name, ty) {
        ("add", Type::F32) => |old, [a, _]| (f32::from_bits(old as u32) + f32::from_bits(a as u32)).to_bits().into(),
        ("add", Type::F64) => |old, [a, _]| (f64::from_bits(old) + f64::from_bits(a)).to_bits(),
        _ if ty.is_float() => return None,
        ("add", _) => |old, [a, _]| old.wrapping_add(a),
        ("min", _) if ty.is_signed() => |old, [a, _]| (old as i64).min(a as i64) as u64,
        ("max", _) if ty.is_signed() => |old, [a, _]| (old as i64).max(a as i64) as u64,
        ("min", _) => |old, [a, _]| old.min(a),
        ("max", _) => |old, [a, _]| old.max(a),
        ("and", _) => |old, [a, _]| old & a,
        ("or", _) => |old, [a, _]| old | a,
        ("xor", _) => |old, [a, _]| old ^ a,
        ("inc", _) => |old, [limit, _]| if old >= limit { 0 } else { old + 1 },
        ("dec", _) => |old, [limit, _]| if old == 0 || old > limit { limit } else { old - 1 },
        ("exch", _) => |_, [a, _]| a,
        ("cas", _) => |old, [expected, new]| if old == expected { new } else { old },
        _ => return None,
    })
}
