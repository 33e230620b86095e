//! The `cvt` instruction. A float is first widened to f64, which is exact, so that it is rounded only once.

use super::Decoder;
use crate::error::Result;
use crate::execute::registers::Slot;
use crate::ptx::Type;
use crate::rounding::{Float, Half, Rounding};

impl Decoder<'_> {
    pub(super) fn conversion(&mut self) -> Result {
        let rounding = self.take_with(Rounding::named).unwrap_or(Rounding::Nearest);
        if let Some(half) = self.take_with(Type::paired) {
            return self.pair_of_halves(Half::of(half), rounding);
        }
        let (result, source) = (self.take_type()?, self.take_type()?);
        let target = self.operand()?;
        let (to, from) = (self.register(target)?, self.source(source)?);
        if result.is_float() && to.wide != (result.bits == 64) {
            return Err(self.unknown());
        }
        if !source.is_float() {
            self.convert_integer(to, result, from, source, rounding);
            return Ok(());
        }
        let flushes = self.take("ftz");
        let from = if flushes && source == Type::F32 { self.flushed::<f32>(from) } else { from };
        if source == Type::F32 && result.is_half() && rounding == Rounding::Nearest {
            let half = Half::of(result);
            self.map1(to, from, move |a| half.nearest(a));
            return Ok(());
        }
        let mut value = match source {
            Type::F64 => from,
            Type::F32 => self.derive(Type::F64, from, |a: f32| f64::from(a)),
            _ => {
                let half = Half::of(source);
                self.derive(Type::F64, from, move |bits| f64::from(half.widen(bits)))
            }
        };
        if let Some(whole) = self.take_with(|modifier| Rounding::named(modifier.strip_suffix('i')?)) {
            value = self.derive(Type::F64, value, move |a| whole.whole(a));
        }
        match result {
            Type::F64 => self.narrow::<f64>(to, value, rounding, false),
            Type::F32 => self.narrow::<f32>(to, value, rounding, flushes),
            _ if result.is_float() => self.map1(to, value, move |a| Half::of(result).narrow(a, rounding)),
            _ => self.float_to_integer(to, result, value, source),
        }
        Ok(())
    }

    fn narrow<F: Float>(&mut self, to: Slot, from: Slot, rounding: Rounding, flushes: bool) {
        match rounding {
            Rounding::Nearest => self.map1(to, from, F::nearest),
            _ => self.map1(to, from, move |a| rounding.apply::<F>((a, 0.0))),
        }
        self.finish::<F>(to, flushes);
    }

    fn float_to_integer(&mut self, to: Slot, result: Type, from: Slot, source: Type) {
        self.take("sat");
        let spare = 64 - result.bits;
        let from_nan = if source.bits == 64 || result.bits == 64 { 1 << (result.bits - 1) } else { 0 };
        let whole = self.derive(Type::U64, from, move |a: f64| match () {
            () if a.is_nan() => from_nan,
            () if result.is_signed() => (a as i64).clamp(i64::MIN >> spare, i64::MAX >> spare) as u64,
            () => (a as u64).min(u64::MAX >> spare),
        });
        self.extend(to, whole, result);
    }

    fn convert_integer(&mut self, to: Slot, result: Type, from: Slot, source: Type, rounding: Rounding) {
        if !result.is_float() {
            return self.extend(to, from, if source.bits < result.bits { source } else { result });
        }
        let whole = self.temporary(Type::U64);
        self.extend(whole, from, source);
        let signed = source.is_signed();
        let exact = move |bits: u64| {
            let value = if signed { bits as i64 as f64 } else { bits as f64 };
            (value, bits.wrapping_sub(value as i128 as u64) as i64 as f64)
        };
        match (result, rounding) {
            (Type::F32, Rounding::Nearest) if signed => self.map1(to, whole, |a: i64| a as f32),
            (Type::F32, Rounding::Nearest) => self.map1(to, whole, |a: u64| a as f32),
            (Type::F32, _) => self.map1(to, whole, move |a| rounding.apply::<f32>(exact(a))),
            (Type::F64, _) => self.map1(to, whole, move |a| rounding.apply::<f64>(exact(a))),
            _ => self.map1(to, whole, move |a| Half::of(result).narrow(exact(a).0, rounding)),
        }
    }

    fn pair_of_halves(&mut self, half: Half, rounding: Rounding) -> Result {
        self.take("f32");
        let (to, from) = (self.target(Type::U32)?, [self.source(Type::F32)?, self.source(Type::F32)?]);
        let directed = move |a: f32| half.narrow(a.into(), rounding);
        match rounding {
            Rounding::Nearest => self.map2(to, from, move |high, low| half.nearest(high) << 16 | half.nearest(low)),
            _ => self.map2(to, from, move |high, low| directed(high) << 16 | directed(low)),
        }
        Ok(())
    }
}
