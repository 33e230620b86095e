//! Instructions that move, select, count or rearrange bits.

use super::Decoder;
use crate::error::Result;
use crate::execute::registers::{LANES, Slot, each_lane};
use crate::ptx::{Operand, Space, Type};
use std::hint::select_unpredictable;

const U32: Type = Type::U32;

impl Decoder<'_> {
    pub(super) fn movement(&mut self, name: &str) -> Result {
        let ty = self.take_type()?;
        if name == "cvta" {
            self.take("to");
            self.take_with(Space::named);
        }
        match self.operands {
            [Operand::Group(parts), _] => return self.unpack(ty, parts),
            [_, Operand::Group(parts)] => return self.pack(ty, parts),
            _ => {}
        }
        let (to, a) = (self.target(ty)?, self.source(ty)?);
        if name == "selp" {
            let from = [a, self.source(ty)?, self.source(Type::PREDICATE)?];
            match to.wide {
                true => self.map3(to, from, |a: u64, b, first: u32| select_unpredictable(first != 0, a, b)),
                false => self.map3(to, from, |a: u32, b, first: u32| select_unpredictable(first != 0, a, b)),
            }
        } else {
            self.copy(to, a);
        }
        Ok(())
    }

    pub(super) fn copy(&mut self, to: Slot, from: Slot) {
        if to.wide { self.map1(to, from, |a: u64| a) } else { self.map1(to, from, |a: u32| a) }
    }

    fn pack(&mut self, ty: Type, parts: &[Operand]) -> Result {
        let part = Type { bits: ty.bits / parts.len() as u32, ..U32 };
        let to = self.target(ty)?;
        self.operand()?;
        let parts: Vec<_> = parts.iter().rev().map(|operand| self.value(operand, part)).collect::<Result<_>>()?;
        self.compute(move |registers, mask| {
            let whole = parts.iter().fold([0; LANES], |upper, &slot| {
                let lower = registers.get::<u32>(slot);
                each_lane(|lane| upper[lane] << part.bits | u64::from(lower[lane]))
            });
            registers.set_bits(to, mask, whole);
        });
        Ok(())
    }

    fn unpack(&mut self, ty: Type, parts: &[Operand]) -> Result {
        let bits = ty.bits as usize / parts.len();
        self.operand()?;
        let from = self.source(ty)?;
        let parts: Vec<_> = parts.iter().map(|operand| self.register(operand)).collect::<Result<_>>()?;
        self.compute(move |registers, mask| {
            let whole = registers.bits(from);
            for (index, &slot) in parts.iter().enumerate() {
                registers.set_bits(slot, mask, each_lane(|lane| whole[lane] >> (index * bits)));
            }
        });
        Ok(())
    }

    pub(super) fn bit_field(&mut self, name: &str, ty: Type) -> Result {
        let bits = u64::from(ty.bits);
        match name {
            "popc" => self.scalar(U32, &[ty], |[a, ..]| a.count_ones().into()),
            "clz" => self.scalar(U32, &[ty], move |[a, ..]| u64::from(a.leading_zeros()) + bits - 64),
            "brev" => self.scalar(ty, &[ty], move |[a, ..]| a.reverse_bits() >> (64 - bits)),
            "bfind" => {
                let as_shift = self.take("shiftamt");
                self.scalar(U32, &[ty], move |[a, ..]| {
                    let highest = if ty.is_signed() && (a as i64) < 0 { !a } else { a }.checked_ilog2().map(u64::from);
                    highest.map_or(u64::MAX, |bit| if as_shift { bits - 1 - bit } else { bit })
                })
            }
            "bfe" => self.scalar(ty, &[ty, U32, U32], move |[a, start, length, _]| {
                let (start, length) = (start as u8 as u32, (length as u8 as u32).min(64));
                let shifted =
                    if ty.is_signed() { (a as i64).unbounded_shr(start) as u64 } else { a.unbounded_shr(start) };
                if length == 0 { 0 } else { Type { bits: length, ..ty }.extend(shifted) }
            }),
            "bfi" => self.scalar(ty, &[ty, ty, U32, U32], |[field, base, start, length]| {
                let (start, length) = (start as u8 as u32, length as u8 as u32);
                let mask = (!u64::MAX.unbounded_shl(length)).unbounded_shl(start);
                base & !mask | field.unbounded_shl(start) & mask
            }),
            "prmt" => self.permute(),
            "shf" => self.funnel_shift(),
            _ => Err(self.unknown()),
        }
    }

    fn permute(&mut self) -> Result {
        let (to, from) = (self.target(U32)?, [self.source(U32)?, self.source(U32)?, self.source(U32)?]);
        self.map3(to, from, |low: u32, high: u32, selectors: u32| {
            let byte = |index: u32| {
                let selector = selectors >> (4 * index);
                let chosen = select_unpredictable(selector & 4 == 0, low, high) >> (selector % 4 * 8) & 0xff;
                select_unpredictable(selector & 8 == 0, chosen, (chosen >> 7) * 0xff) << (8 * index)
            };
            byte(0) | byte(1) | byte(2) | byte(3)
        });
        Ok(())
    }

    fn funnel_shift(&mut self) -> Result {
        let (left, wraps) =
            (self.take_one(&["l", "r"]) == Some("l"), self.take_one(&["wrap", "clamp"]) == Some("wrap"));
        let (to, from) = (self.target(U32)?, [self.source(U32)?, self.source(U32)?, self.source(U32)?]);
        self.map3(to, from, move |low: u32, high: u32, count: u32| {
            let count = if wraps { count % 32 } else { count.min(32) };
            ((u64::from(high) << 32 | u64::from(low)) >> if left { 32 - count } else { count }) as u32
        });
        Ok(())
    }
}
