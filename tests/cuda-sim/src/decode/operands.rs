//! Consumes an instruction's modifiers and operands, and emits operations that work lane by lane.

use super::{Decoder, Symbol};
use crate::error::Result;
use crate::execute::kernel::{Operation, Preset, Unit};
use crate::execute::registers::{LANES, Mask, Registers, Slot, Word, each_lane, lanes};
use crate::ptx::{Operand, Type};

impl<'a> Decoder<'a> {
    /// Consumes the first modifier that `recognise` accepts.
    pub(super) fn take_with<T>(&mut self, recognise: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let index = self.modifiers.iter().position(|modifier| recognise(modifier).is_some())?;
        recognise(self.modifiers.remove(index))
    }

    pub(super) fn take_one(&mut self, choices: &[&str]) -> Option<&'a str> {
        self.take_with(|modifier| choices.contains(&modifier).then_some(modifier))
    }

    pub(super) fn take(&mut self, modifier: &str) -> bool {
        self.take_one(&[modifier]).is_some()
    }

    /// Consumes modifiers that make no difference here.
    pub(super) fn take_all(&mut self, modifiers: &[&str]) {
        self.modifiers.retain(|modifier| !modifiers.contains(modifier));
    }

    pub(super) fn take_type(&mut self) -> Result<Type> {
        self.take_with(Type::named).ok_or_else(|| self.unknown())
    }

    /// An operand that must be a literal, and not negative.
    pub(super) fn literal(&mut self) -> Result<u32> {
        let &Operand::Integer(value) = self.operand()? else { return Err(self.unknown()) };
        value.try_into().map_err(|_| self.unknown())
    }

    pub(super) fn operand(&mut self) -> Result<&'a Operand> {
        self.operands.split_off_first().ok_or_else(|| self.unknown())
    }

    pub(super) fn temporary(&mut self, ty: Type) -> Slot {
        let slot = Slot { row: self.kernel.rows, wide: ty.bits == 64 };
        self.kernel.rows += 1 + u32::from(slot.wide);
        slot
    }

    pub(super) fn constant(&mut self, bits: u64, ty: Type) -> Slot {
        self.preset(Preset::Constant(bits), ty)
    }

    pub(super) fn preset(&mut self, preset: Preset, ty: Type) -> Slot {
        let key = (preset, ty.bits == 64);
        self.presets.get(&key).copied().unwrap_or_else(|| {
            let slot = self.temporary(ty);
            self.presets.insert(key, slot);
            self.kernel.presets.push((slot, preset));
            slot
        })
    }

    pub(super) fn special_register(&mut self, name: &str) -> Result<Slot> {
        let (name, axis) = name.split_once('.').unwrap_or((name, ""));
        let preset = match (name, ["x", "y", "z"].iter().position(|&known| known == axis)) {
            ("%tid", Some(axis)) => Preset::Thread(axis),
            ("%ntid", Some(axis)) => Preset::BlockSize(axis),
            ("%ctaid", Some(axis)) => Preset::Block(axis),
            ("%nctaid", Some(axis)) => Preset::GridSize(axis),
            ("%laneid", None) => Preset::Lane,
            ("WARP_SZ", None) => Preset::Constant(LANES as u64),
            _ => return Err(self.unknown()),
        };
        Ok(self.preset(preset, Type::U32))
    }

    /// The slot that holds an operand. A register may be wider than `ty`.
    pub(super) fn raw_value(&mut self, operand: &Operand, ty: Type) -> Result<Slot> {
        let bits = match operand {
            Operand::Name(name) => match self.lookup(name)? {
                Symbol::Register(slot) => return Ok(slot),
                Symbol::Address(address) => address,
                _ => return Err(self.unknown()),
            },
            Operand::Not(name) => {
                let Symbol::Register(slot) = self.lookup(name)? else { return Err(self.unknown()) };
                return Ok(self.derive(ty, slot, |holds: u32| holds ^ 1));
            }
            Operand::Offset(base, offset) => match self.symbol(base)? {
                Symbol::Address(address) => address.wrapping_add_signed(*offset),
                _ => return Err(self.unknown()),
            },
            literal => literal.bits(ty).ok_or_else(|| self.unknown())?,
        };
        Ok(self.constant(bits, ty))
    }

    /// An operand as a value of `ty`, extended to 32 bits if it has fewer.
    pub(super) fn value(&mut self, operand: &Operand, ty: Type) -> Result<Slot> {
        let slot = self.raw_value(operand, ty)?;
        if ty.bits >= 32 && slot.wide == (ty.bits == 64) {
            return Ok(slot);
        }
        let fitted = self.temporary(ty);
        self.extend(fitted, slot, ty);
        Ok(fitted)
    }

    pub(super) fn source(&mut self, ty: Type) -> Result<Slot> {
        let operand = self.operand()?;
        self.value(operand, ty)
    }

    pub(super) fn register(&mut self, operand: &Operand) -> Result<Slot> {
        if matches!(operand, Operand::Name(name) if name == "_") {
            return Ok(self.temporary(Type::U64));
        }
        if let Symbol::Register(slot) = self.symbol(operand)? { Ok(slot) } else { Err(self.unknown()) }
    }

    pub(super) fn target(&mut self, ty: Type) -> Result<Slot> {
        let operand = self.operand()?;
        Some(self.register(operand)?).filter(|slot| slot.wide == (ty.bits == 64)).ok_or_else(|| self.unknown())
    }

    pub(super) fn compute(&mut self, compute: impl Fn(&mut Registers, Mask) + Send + Sync + 'static) {
        self.emit(Operation::Compute(Box::new(compute)));
    }

    /// Has the computation that was emitted last count as multiply-adds.
    pub(super) fn count_multiply_adds(&mut self, unit: Unit, per_thread: u32) {
        let Some(Operation::Compute(compute)) = self.kernel.operations.pop() else { unreachable!("no computation") };
        self.kernel.operations.push(Operation::MultiplyAdd { compute, unit, per_thread });
    }

    /// Copies a value of `ty` between registers of any widths.
    pub(super) fn extend(&mut self, to: Slot, from: Slot, ty: Type) {
        match (to.wide, from.wide) {
            (true, true) => self.map1(to, from, move |a: u64| ty.extend(a)),
            (true, false) => self.map1(to, from, move |a: u32| ty.extend(a.into())),
            (false, true) => self.map1(to, from, move |a: u64| ty.extend(a) as u32),
            (false, false) => self.map1(to, from, move |a: u32| ty.extend(a.into()) as u32),
        }
    }

    /// Like `map1`, into a new register.
    pub(super) fn derive<A: Word, R: Word>(
        &mut self,
        ty: Type,
        a: Slot,
        f: impl Fn(A) -> R + Send + Sync + 'static,
    ) -> Slot {
        let result = self.temporary(ty);
        self.map1(result, a, f);
        result
    }

    /// The `map` functions compute every lane, so that they vectorise, and keep the active ones.
    pub(super) fn map1<A: Word, R: Word>(&mut self, to: Slot, a: Slot, f: impl Fn(A) -> R + Send + Sync + 'static) {
        self.map3(to, [a, a, a], move |a, _: A, _: A| f(a));
    }

    pub(super) fn map2<A: Word, B: Word, R: Word>(
        &mut self,
        to: Slot,
        [a, b]: [Slot; 2],
        f: impl Fn(A, B) -> R + Send + Sync + 'static,
    ) {
        self.map3(to, [a, b, b], move |a, b, _: B| f(a, b));
    }

    pub(super) fn map3<A: Word, B: Word, C: Word, R: Word>(
        &mut self,
        to: Slot,
        [a, b, c]: [Slot; 3],
        f: impl Fn(A, B, C) -> R + Send + Sync + 'static,
    ) {
        self.compute(move |registers, mask| {
            let (a, b, c) = (registers.get(a), registers.get(b), registers.get(c));
            let values = each_lane(|lane| f(a[lane], b[lane], c[lane]));
            registers.set(to, mask, values);
        });
    }

    /// Decodes the operands of a rare instruction, which runs one lane at a time on values extended to 64 bits.
    pub(super) fn scalar(
        &mut self,
        result: Type,
        sources: &[Type],
        f: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static,
    ) -> Result {
        let to = self.target(result)?;
        let sources: Vec<_> = sources.iter().map(|&ty| Ok((self.source(ty)?, ty))).collect::<Result<_>>()?;
        let f: Box<dyn Fn([u64; 4]) -> u64 + Send + Sync> = Box::new(f);
        self.compute(move |registers, mask| run_scalar(registers, mask, to, &sources, &f));
        Ok(())
    }
}

fn run_scalar(registers: &mut Registers, mask: Mask, to: Slot, sources: &[(Slot, Type)], f: &dyn Fn([u64; 4]) -> u64) {
    let (mut inputs, mut values) = ([[0; LANES]; 4], [0; LANES]);
    for (input, &(slot, ty)) in inputs.iter_mut().zip(sources) {
        *input = registers.bits(slot).map(|value| ty.extend(value));
    }
    lanes(mask).for_each(|lane| values[lane] = f([0, 1, 2, 3].map(|which| inputs[which][lane])));
    registers.set_bits(to, mask, values);
}
