//! Arithmetic on f32 and f64. The approximate instructions give the nearest value.

use super::Decoder;
use crate::error::Result;
use crate::execute::kernel::Unit;
use crate::execute::registers::Slot;
use crate::ptx::Type;
use crate::rounding::{Float, Rounding, exact_fma};

impl Decoder<'_> {
    pub(super) fn float<F: Float>(&mut self, name: &str) -> Result {
        if name == "testp" {
            return self.classify::<F>();
        }
        self.take_all(&["approx", "full"]);
        let rounding = self.take_with(Rounding::named).unwrap_or(Rounding::Nearest);
        let flushes = self.take("ftz");
        let to = self.target(F::TYPE)?;
        let mut from = Vec::new();
        while !self.operands.is_empty() {
            let slot = self.source(F::TYPE)?;
            from.push(if flushes { self.flushed::<F>(slot) } else { slot });
        }
        match (name, &from[..]) {
            _ if rounding != Rounding::Nearest => self.directed::<F>(name, to, &from, rounding)?,
            (_, &[a]) => self.float_unary::<F>(name, to, a)?,
            (_, &[a, b]) => self.float_binary::<F>(name, to, [a, b])?,
            ("fma" | "mad", &[a, b, c]) => self.map3(to, [a, b, c], F::mul_add),
            _ => return Err(self.unknown()),
        }
        if matches!(name, "fma" | "mad") {
            self.count_multiply_adds(Unit::Scalar, 1);
        }
        self.finish::<F>(to, flushes);
        Ok(())
    }

    fn classify<F: Float>(&mut self) -> Result {
        let holds: fn(f64) -> bool = match self.take_one(&["finite", "infinite", "number", "notanumber"]) {
            Some("finite") => f64::is_finite,
            Some("infinite") => f64::is_infinite,
            Some("number") => |a| !a.is_nan(),
            Some(_) => f64::is_nan,
            None => return Err(self.unknown()),
        };
        let (to, a) = (self.target(Type::PREDICATE)?, self.source(F::TYPE)?);
        self.map1(to, a, move |a: F| u32::from(holds(a.into())));
        Ok(())
    }

    /// Applies `.ftz` and `.sat` to a result.
    pub(super) fn finish<F: Float>(&mut self, result: Slot, flushes: bool) {
        if flushes {
            self.map1(result, result, flush::<F>);
        }
        if self.take("sat") {
            self.through_f64::<F>(result, result, saturate);
        }
    }

    pub(super) fn flushed<F: Float>(&mut self, slot: Slot) -> Slot {
        self.derive(F::TYPE, slot, flush::<F>)
    }

    fn through_f64<F: Float>(&mut self, to: Slot, a: Slot, f: impl Fn(f64) -> f64 + Send + Sync + 'static) {
        self.map1(to, a, move |a: F| F::nearest(f(a.into())));
    }

    fn float_unary<F: Float>(&mut self, name: &str, to: Slot, a: Slot) -> Result {
        match name {
            "neg" => self.map1(to, a, F::neg),
            "abs" => self.through_f64::<F>(to, a, f64::abs),
            "rcp" => self.through_f64::<F>(to, a, f64::recip),
            "sqrt" => self.through_f64::<F>(to, a, f64::sqrt),
            "rsqrt" => self.through_f64::<F>(to, a, |a| a.sqrt().recip()),
            _ => {
                let function: fn(f64) -> f64 = match name {
                    "ex2" => f64::exp2,
                    "lg2" => f64::log2,
                    "sin" => f64::sin,
                    "cos" => f64::cos,
                    "tanh" => f64::tanh,
                    _ => return Err(self.unknown()),
                };
                self.through_f64::<F>(to, a, function);
            }
        }
        Ok(())
    }

    fn float_binary<F: Float>(&mut self, name: &str, to: Slot, from: [Slot; 2]) -> Result {
        match name {
            "add" => self.map2(to, from, F::add),
            "sub" => self.map2(to, from, F::sub),
            "mul" => self.map2(to, from, F::mul),
            "div" => self.map2(to, from, F::div),
            "copysign" => self.map2(to, from, |sign: F, a: F| F::nearest(a.into().copysign(sign.into()))),
            "min" | "max" => {
                let (sign, keeps_nan) = (if name == "max" { 1.0 } else { -1.0 }, self.take("NaN"));
                self.map2(to, from, move |a: F, b: F| extremum(a, b, sign, keeps_nan));
            }
            _ => return Err(self.unknown()),
        }
        Ok(())
    }

    /// Sums and products that round in a direction, each as a fused multiply-add.
    fn directed<F: Float>(&mut self, name: &str, to: Slot, from: &[Slot], rounding: Rounding) -> Result {
        let mut constant = |value: f32| {
            self.constant(if to.wide { f64::from(value).to_bits() } else { value.to_bits().into() }, F::TYPE)
        };
        let from = match (name, from) {
            ("add", &[a, b]) => [b, constant(1.0), a],
            ("sub", &[a, b]) => [b, constant(-1.0), a],
            ("mul", &[a, b]) => [a, b, constant(-0.0)],
            ("fma" | "mad", &[a, b, c]) => [a, b, c],
            _ => return Err(self.unknown()),
        };
        self.map3(to, from, move |a: F, b: F, c: F| rounding.apply::<F>(exact_fma(a.into(), b.into(), c.into())));
        Ok(())
    }
}

/// The maximum if `sign` is 1, and the minimum if it is -1. Negative zero is less than zero.
#[inline(always)]
pub(super) fn extremum<F: Float>(a: F, b: F, sign: f64, keeps_nan: bool) -> F {
    let (x, y) = (sign * a.into(), sign * b.into());
    let lone_nan = if keeps_nan { x.is_nan() } else { y.is_nan() };
    if (x > y) | lone_nan | ((x == y) & y.is_sign_negative()) { a } else { b }
}

pub(super) fn saturate(value: f64) -> f64 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}

fn flush<F: Float>(value: F) -> F {
    if value.into().abs() < F::MIN_NORMAL { value * F::default() } else { value }
}
