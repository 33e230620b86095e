//! Python's rules for an index or a slice along one dimension, folded at compile time where the numbers are constants.

use tl_runtime::host::{BinaryOp, HostOp};

use super::{Context, Result, Value};
use crate::ir::Size;

pub struct Slice {
    pub start: Size,
    pub length: Size,
    pub step: Size,
}

impl Context {
    /// The position that `index` names among `size` items.
    pub fn position(&mut self, index: &Size, size: &Size) -> Result<Size> {
        if self.is_non_negative(index) && self.is_non_negative(&(&(size - index) - &Size::from(1))) {
            return Ok(index.clone());
        }
        self.non_negative(HostOp::Index, &[index, size])
    }

    pub fn slice(&mut self, [start, stop, step]: &[Value; 3], size: &Size) -> Result<Slice> {
        let step = if step.is_none() { Size::from(1) } else { self.expect_int(step, "the step of a slice")? };
        let Some(step) = step.as_constant() else { return self.slice_by_run_time_step([start, stop], step, size) };
        if step == 0 {
            return Err(self.error("the step of a slice cannot be zero"));
        }
        let [start, stop] = self.slice_bounds([start, stop], size, step < 0)?;
        let distance = &(&stop - &start) * &Size::from(step.signum());
        let length = match step {
            -1 | 1 if distance == *size || self.is_non_negative(&distance) => distance,
            _ => self.non_negative(HostOp::SliceLength { step }, &[&start, &stop])?,
        };
        // With at most one element the step is unused, and multiplying by it might overflow.
        let step = if length.is(0) || length.is(1) { 1 } else { step };
        Ok(Slice { start, length, step: step.into() })
    }

    fn slice_by_run_time_step(&mut self, bounds: [&Value; 2], step: Size, size: &Size) -> Result<Slice> {
        let int = self.int(&step);
        let is_backwards = self.arithmetic(BinaryOp::Lt, &int, &Value::Int(0))?;
        let (backwards, mut chosen) = (self.slice_bounds(bounds, size, true)?, self.slice_bounds(bounds, size, false)?);
        for (backwards, forwards) in backwards.iter().zip(&mut chosen) {
            let operands = [is_backwards.clone(), self.int(backwards), self.int(forwards)];
            let bound = self.host(HostOp::Select, &operands)?;
            *forwards = self.expect_int(&bound, "the bound of a slice")?;
        }
        let [start, stop] = chosen;
        Ok(Slice { length: self.non_negative(HostOp::RangeLength, &[&start, &stop, &step])?, start, step })
    }

    fn slice_bounds(&mut self, [start, stop]: [&Value; 2], size: &Size, backwards: bool) -> Result<[Size; 2]> {
        let [first, end] = if backwards { [size - &Size::from(1), Size::from(-1)] } else { [Size::ZERO, size.clone()] };
        let start = if start.is_none() { first } else { self.slice_bound(start, size, backwards)? };
        Ok([start, if stop.is_none() { end } else { self.slice_bound(stop, size, backwards)? }])
    }

    fn slice_bound(&mut self, bound: &Value, size: &Size, backwards: bool) -> Result<Size> {
        let bound = self.expect_int(bound, "the bound of a slice")?;
        if backwards {
            let operands = [self.int(&bound), self.int(size)];
            let clamped = self.host(HostOp::SliceBound { backwards }, &operands)?;
            return self.expect_int(&clamped, "the bound of a slice");
        }
        if bound.is(0) || bound == *size || (self.is_non_negative(&bound) && self.is_non_negative(&(size - &bound))) {
            return Ok(bound);
        }
        self.non_negative(HostOp::SliceBound { backwards }, &[&bound, size])
    }
}
