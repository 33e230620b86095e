//! A warp's `cp.async` copies from global to shared memory.
//!
//! The bytes move at once, but any use of them before the wait is a violation, so no kernel can tell.

use super::kernel::AsyncCopy;
use super::registers::{LANES, Lanes, Mask, Registers, each_lane, lanes, lanes_where};
use super::spaces::{Request, Spaces};
use super::touch::{Manner, Touch};
use super::traffic::Reached;
use crate::error::{Result, require};

const MAX_SIZE: usize = 16;

#[derive(Default)]
pub struct Copies {
    /// How many groups each lane has committed. That is also the number of its open group.
    committed: Lanes<u32>,
    in_flight: Vec<InFlight>,
}

struct InFlight {
    /// Where in shared memory it starts for one of the lanes, which tells the variable.
    address: u64,
    /// Its mask has the lanes that have yet to wait.
    touch: Touch,
    groups: Lanes<u32>,
}

impl Copies {
    pub fn start(&mut self, copy: &AsyncCopy, registers: &Registers, mask: Mask, spaces: &mut Spaces) -> Result {
        let values = read_source(copy, registers, mask, spaces)?;
        let request = Request::new(&copy.to, registers, Manner::AsyncStore, copy.size);
        let reached = spaces.serve(&request, mask, |touch, bytes| {
            for lane in lanes(touch.mask) {
                copy_bytes(&mut bytes[touch.offsets[lane] as usize..], &values[lane], copy.size);
            }
            let address = request.addresses[touch.mask.trailing_zeros() as usize];
            self.in_flight.push(InFlight { address, touch: touch.clone(), groups: self.committed });
        })?;
        spaces.count(&request, reached);
        Ok(())
    }

    pub fn commit(&mut self, mask: Mask) {
        self.committed = each_lane(|lane| self.committed[lane] + (mask >> lane & 1));
    }

    pub fn wait(&mut self, groups_left: u32, mask: Mask, spaces: &mut Spaces) -> Result {
        for InFlight { address, touch, groups } in &mut self.in_flight {
            let done = mask & touch.mask & lanes_where(|lane| self.committed[lane] - groups[lane] > groups_left);
            if done != 0 {
                spaces.complete_copy(*address, touch, done)?;
                touch.mask &= !done;
            }
        }
        self.in_flight.retain(|copy| copy.touch.mask != 0);
        Ok(())
    }
}

/// Each lane's bytes, followed by zeros. A lane that reads none needs no valid address.
fn read_source(
    copy: &AsyncCopy,
    registers: &Registers,
    mask: Mask,
    spaces: &mut Spaces,
) -> Result<Lanes<[u8; MAX_SIZE]>> {
    let sizes = registers.get::<u32>(copy.source_size);
    let reading = mask & lanes_where(|lane| sizes[lane] != 0);
    let mut request = Request::new(&copy.from, registers, Manner::Load, copy.size);
    let (mut values, mut unread) = ([[0; MAX_SIZE]; LANES], reading);
    while let Some(leader) = lanes(unread).next() {
        let alike = unread & lanes_where(|lane| sizes[lane] == sizes[leader]);
        request.size = sizes[leader] as usize;
        require!(
            request.size <= copy.size,
            "invalid value: a cp.async of {} bytes has a source of {}",
            copy.size,
            request.size
        );
        spaces.serve(&request, alike, |touch, bytes| {
            for lane in lanes(touch.mask) {
                copy_bytes(&mut values[lane], &bytes[touch.offsets[lane] as usize..], touch.size);
            }
        })?;
        unread &= !alike;
    }
    spaces.count(&request, Reached { global: reading, shared: 0 });
    Ok(values)
}

/// The usual size gets a single move in place of a call to `memcpy`.
#[inline(always)]
fn copy_bytes(to: &mut [u8], from: &[u8], size: usize) {
    match (to.first_chunk_mut::<MAX_SIZE>(), from.first_chunk()) {
        (Some(to), Some(from)) if size == MAX_SIZE => *to = *from,
        _ => to[..size].copy_from_slice(&from[..size]),
    }
}
