//! Integer arithmetic, logic and comparisons.

use super::Decoder;
use crate::error::Result;
use crate::execute::registers::{Slot, Word, each_lane};
use crate::ptx::{Class, Type};

/// Evaluates `$body` with `$word` naming the Rust type that holds integers of `$ty`.
macro_rules! with_integer {
    ($ty:expr, $word:ident => $body:expr) => {
        with_integer!($ty, $word => $body; (false, false): u32, (false, true): i32, (true, false): u64, (true, true): i64)
    };
    ($ty:expr, $word:ident => $body:expr; $($shape:tt: $rust:ty),*) => {
        match ($ty.bits == 64, $ty.is_signed()) {
            $($shape => {
                type $word = $rust;
                $body
            })*
        }
    };
}

impl Decoder<'_> {
    pub(super) fn integer(&mut self, name: &str, ty: Type) -> Result {
        let part = self.take_one(&["lo", "hi", "wide"]);
        let carries_out = self.take("cc");
        if carries_out || matches!(name, "addc" | "subc" | "madc") {
            return self.with_carry(name, ty, part == Some("hi"), carries_out);
        }
        match (name, part) {
            ("mul" | "mad", Some(part)) => self.product(ty, part, name == "mad"),
            ("dp2a", Some(half @ ("lo" | "hi"))) => self.dot_product(ty, 16, if half == "hi" { 16 } else { 0 }),
            ("dp4a", None) => self.dot_product(ty, 8, 0),
            (_, Some(_)) => Err(self.unknown()),
            ("not" | "neg" | "abs", _) => self.integer_unary(name, ty),
            ("add" | "sub" | "div" | "rem" | "min" | "max" | "and" | "or" | "xor" | "shl" | "shr", _) => {
                self.integer_binary(name, ty)
            }
            _ => self.bit_field(name, ty),
        }
    }

    /// Multiplies each `bits`-wide field of one word by a byte of another, from `first_bit` on, and adds them to a third.
    fn dot_product(&mut self, ty: Type, bits: u32, first_bit: u32) -> Result {
        let (field, byte) = (Type { bits, ..ty }, Type { bits: 8, ..self.take_type()? });
        self.scalar(Type::U32, &[Type::U32; 3], move |[a, b, sum, _]| {
            let term = |i| field.extend(a >> (i * bits)).wrapping_mul(byte.extend(b >> (first_bit + i * 8)));
            (0..32 / bits).map(term).fold(sum, u64::wrapping_add)
        })
    }

    fn integer_unary(&mut self, name: &str, ty: Type) -> Result {
        let (to, a) = (self.target(ty)?, self.source(ty)?);
        match (name, to.wide) {
            ("not", _) if ty.class == Class::Predicate => self.map1(to, a, |a: u32| a ^ 1),
            ("not", false) => self.map1(to, a, |a: u32| !a),
            ("not", true) => self.map1(to, a, |a: u64| !a),
            ("neg", false) => self.map1(to, a, i32::wrapping_neg),
            ("neg", true) => self.map1(to, a, i64::wrapping_neg),
            (_, false) => self.map1(to, a, i32::wrapping_abs),
            (_, true) => self.map1(to, a, i64::wrapping_abs),
        }
        Ok(())
    }

    fn integer_binary(&mut self, name: &str, ty: Type) -> Result {
        let second = if name.starts_with("sh") { Type::U32 } else { ty };
        let (to, from) = (self.target(ty)?, [self.source(ty)?, self.source(second)?]);
        with_integer!(ty, T => match name {
            "add" => self.map2(to, from, T::wrapping_add),
            "sub" => self.map2(to, from, T::wrapping_sub),
            // Dividing by zero does not trap, and gives no particular value.
            "div" => self.map2(to, from, |a: T, b: T| if b == 0 { !0 } else { a.wrapping_div(b) }),
            "rem" => self.map2(to, from, |a: T, b: T| if b == 0 { !0 } else { a.wrapping_rem(b) }),
            "min" => self.map2(to, from, T::min),
            "max" => self.map2(to, from, T::max),
            "and" => self.map2(to, from, |a: T, b: T| a & b),
            "or" => self.map2(to, from, |a: T, b: T| a | b),
            "xor" => self.map2(to, from, |a: T, b: T| a ^ b),
            "shl" => self.map2(to, from, T::unbounded_shl),
            _ => self.map2(to, from, T::unbounded_shr),
        });
        Ok(())
    }

    fn product(&mut self, ty: Type, part: &str, adds: bool) -> Result {
        let result = if part == "wide" { Type { bits: 2 * ty.bits, ..ty } } else { ty };
        let (to, a, b) = (self.target(result)?, self.source(ty)?, self.source(ty)?);
        let c = if adds { self.source(result)? } else { self.constant(0, result) };
        let (from, bits) = ([a, b, c], ty.bits);
        with_integer!(ty, T => match part {
            "hi" if bits == 64 => self.map3(to, from, |a: T, b: T, c: T| {
                c.wrapping_add((i128::from(a).wrapping_mul(b.into()) >> 64) as T)
            }),
            "hi" => self.map3(to, from, move |a: T, b: T, c: T| c.wrapping_add((wide_product(a, b) >> bits) as T)),
            "wide" if to.wide => self.map3(to, from, |a: T, b: T, c: u64| c.wrapping_add(wide_product(a, b))),
            _ => self.map3(to, from, |a: T, b: T, c: T| a.wrapping_mul(b).wrapping_add(c)),
        });
        Ok(())
    }

    /// The steps of arithmetic on numbers that span several registers.
    fn with_carry(&mut self, name: &str, ty: Type, high: bool, carries_out: bool) -> Result {
        let (operation, carry_in) = match name.strip_suffix('c') {
            Some(operation) => (operation, self.carry),
            None => (name, self.constant(0, Type::U32)),
        };
        let (to, a) = (self.target(ty)?, self.source(ty)?);
        let factor = match operation {
            "mad" => self.source(ty)?,
            "add" | "sub" => self.constant(1, ty),
            _ => return Err(self.unknown()),
        };
        let (sources, sign) = ([a, factor, self.source(ty)?, carry_in], if operation == "sub" { -1 } else { 1 });
        let carry_out = if carries_out { self.carry } else { self.temporary(Type::U32) };
        let number = move |bits| if ty.is_signed() { i128::from(ty.extend(bits) as i64) } else { bits.into() };
        self.compute(move |registers, mask| {
            let [a, factor, b, carry] = sources.map(|slot| registers.bits(slot));
            let total = |lane: usize| {
                let product = number(a[lane]).wrapping_mul(number(factor[lane])) >> if high { ty.bits } else { 0 };
                (product & ((1 << ty.bits) - 1)) + sign * (i128::from(b[lane]) + i128::from(carry[lane]))
            };
            registers.set_bits(to, mask, each_lane(|lane| total(lane) as u64));
            registers.set(carry_out, mask, each_lane(|lane| (total(lane) >> ty.bits) as u32 & 1));
        });
        Ok(())
    }

    pub(super) fn comparison(&mut self) -> Result {
        let outcomes = self.take_with(accepted_outcomes).ok_or_else(|| self.unknown())?;
        if let Some(halves) = self.take_halves() {
            return self.compare_halves(halves, outcomes);
        }
        let ty = self.take_type()?;
        let (to, mut from) = (self.target(Type::PREDICATE)?, [self.source(ty)?, self.source(ty)?]);
        if self.take("ftz") {
            from = from.map(|slot| self.flushed::<f32>(slot));
        }
        match ty {
            Type::F32 => self.compare::<f32>(to, from, outcomes),
            Type::F64 => self.compare::<f64>(to, from, outcomes),
            _ => with_integer!(ty, T => self.compare::<T>(to, from, outcomes)),
        }
        Ok(())
    }

    pub(super) fn compare<T: Word + PartialOrd>(&mut self, to: Slot, from: [Slot; 2], outcomes: [u32; 4]) {
        let [less, equal, greater, unordered] = outcomes;
        self.map2(to, from, move |a: T, b: T| match () {
            () if a < b => less,
            () if a == b => equal,
            () if a > b => greater,
            () => unordered,
        });
    }
}

/// The low 64 bits of a product.
fn wide_product<T: Into<i128>>(a: T, b: T) -> u64 {
    (a.into() as u64).wrapping_mul(b.into() as u64)
}

/// What a comparison gives for operands that are less, equal, greater and unordered.
fn accepted_outcomes(name: &str) -> Option<[u32; 4]> {
    let (ordered, unordered) = name.strip_suffix('u').map_or((name, 0), |ordered| (ordered, 1));
    Some(match ordered {
        "eq" => [0, 1, 0, unordered],
        "ne" => [1, 0, 1, unordered],
        "lt" | "lo" => [1, 0, 0, unordered],
        "le" | "ls" => [1, 1, 0, unordered],
        "gt" | "hi" => [0, 0, 1, unordered],
        "ge" | "hs" => [0, 1, 1, unordered],
        "num" => [1, 1, 1, 0],
        "nan" => [0, 0, 0, 1],
        _ => return None,
    })
}
