//! Shuffles, votes, barriers and fences.

use super::Decoder;
use super::memory::SCOPES;
use crate::error::Result;
use crate::execute::kernel::{BarrierVote, Compute, Operation};
use crate::execute::registers::{LANES, each_lane};
use crate::memory::POISON;
use crate::ptx::{Operand, Type};

const U32: Type = Type::U32;

impl Decoder<'_> {
    pub(super) fn cooperation(&mut self, name: &str) -> Result {
        self.take_all(&["sync", "aligned", "b32", "u32", "pred"]);
        self.take_all(SCOPES);
        let operation = match name {
            "shfl" => self.shuffle()?,
            "vote" => self.vote()?,
            "activemask" => {
                let to = self.target(U32)?;
                Operation::Compute(Box::new(move |registers, mask| registers.set(to, mask, [mask; LANES])))
            }
            "membar" | "fence" => {
                self.take_all(&["sc", "acq_rel"]);
                Operation::Fence
            }
            _ if self.take("warp") => Operation::SyncWarp { members: self.source(U32)? },
            _ => self.barrier()?,
        };
        self.emit(operation);
        Ok(())
    }

    fn shuffle(&mut self) -> Result<Operation> {
        // The lane to read, from one's own lane, the operand, and the bits of a lane that number its segment.
        let choose: fn(i32, i32, i32) -> i32 = match self.take_one(&["up", "down", "bfly", "idx"]) {
            Some("up") => |lane, delta, _| lane - delta,
            Some("down") => |lane, delta, _| lane + delta,
            Some("bfly") => |lane, flipped, _| lane ^ flipped,
            _ => |lane, index, segment| lane & segment | index & !segment,
        };
        let upward = self.text.contains(".up");
        let (to, in_range) = match self.operand()?.members() {
            [to, in_range] => (self.register(to)?, self.register(in_range)?),
            [to] => (self.register(to)?, self.temporary(Type::PREDICATE)),
            _ => return Err(self.unknown()),
        };
        let (sources, members) = ([self.source(U32)?, self.source(U32)?, self.source(U32)?], self.source(U32)?);
        let compute: Compute = Box::new(move |registers, mask| {
            let [values, operands, shapes] = sources.map(|slot| *registers.get::<i32>(slot));
            let chosen = each_lane(|lane| {
                let (own, segment) = (lane as i32, shapes[lane] >> 8 & 31);
                let limit = own & segment | shapes[lane] & 31 & !segment;
                let chosen = choose(own, operands[lane] & 31, segment);
                if if upward { chosen >= limit } else { chosen <= limit } { chosen } else { -1 }
            });
            let received = each_lane(|lane| match usize::try_from(chosen[lane]) {
                Ok(other) if mask >> other & 1 != 0 => values[other],
                Ok(_) => (u32::from(POISON) * 0x1_0001) as i32,
                Err(_) => values[lane],
            });
            registers.set(to, mask, received);
            registers.set(in_range, mask, each_lane(|lane| u32::from(chosen[lane] >= 0)));
        });
        Ok(Operation::Collective { members, compute })
    }

    fn vote(&mut self) -> Result<Operation> {
        let decide: fn(u32, u32) -> u32 = match self.take_one(&["all", "any", "uni", "ballot"]) {
            Some("all") => |ayes, voters| (ayes == voters).into(),
            Some("any") => |ayes, _| (ayes != 0).into(),
            Some("uni") => |ayes, voters| (ayes == 0 || ayes == voters).into(),
            _ => |ayes, _| ayes,
        };
        let (to, predicate, members) = (self.target(U32)?, self.source(Type::PREDICATE)?, self.source(U32)?);
        let compute: Compute = Box::new(move |registers, mask| {
            let ayes = registers.truth(predicate);
            let results = registers.get::<u32>(members).map(|named| decide(ayes & named & mask, named & mask));
            registers.set(to, mask, results);
        });
        Ok(Operation::Collective { members, compute })
    }

    fn barrier(&mut self) -> Result<Operation> {
        let result = self.take("red").then(|| self.target(U32)).transpose()?;
        let Operand::Integer(0) = self.operand()? else { return Err(self.unknown()) };
        let Some(result) = result else { return Ok(Operation::Barrier(None)) };
        let decide: fn(u32, u32) -> u32 = match self.take_one(&["and", "or", "popc"]) {
            Some("and") => |ayes, threads| (ayes == threads).into(),
            Some("or") => |ayes, _| (ayes != 0).into(),
            _ => |ayes, _| ayes,
        };
        Ok(Operation::Barrier(Some(BarrierVote { result, predicate: self.source(Type::PREDICATE)?, decide })))
    }
}
