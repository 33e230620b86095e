//! The error for an assignment to a slice that runs past the end of a tensor, as a write to a full cache does.
//!
//! Such a slice is cut short, as in Python. So without this check, the error would be about shapes that do not match.

use tl_runtime::host::BinaryOp;

use crate::ir::Size;
use crate::library::{Context, Result, Tensor, Value};

const MESSAGE: &str = "the slice {}:{} is past the end of dimension {}, which has the size {}: it has room for {} of \
                       the {} that are written";

/// A slice among the keys of an assignment.
pub(super) struct SlicedAxis {
    /// The dimension of the target that it cuts.
    pub dimension: usize,
    /// Its axis in the selected part.
    pub axis: usize,
    /// Start, stop and step, as they are written.
    pub bounds: [Value; 3],
}

impl Context {
    /// Fails if `value` is longer than a forward slice that the end of `target` has cut short. `part` is the shape that
    /// the keys select, and its axes from the slice's on must be the last ones that `value` broadcasts to.
    pub(super) fn check_overrun(
        &mut self,
        target: &Tensor,
        slice: &SlicedAxis,
        part: &[Size],
        value: &Tensor,
    ) -> Result<()> {
        let SlicedAxis { dimension, axis, bounds: [start, stop, step] } = slice;
        let Some(written) = value.shape.iter().rev().nth(part.len() - 1 - axis) else { return Ok(()) };
        // The size 1 broadcasts, even to an empty slice.
        if written.is(1) || *written == part[*axis] || !matches!(step, Value::None | Value::Int(1..)) {
            return Ok(());
        }
        let [size, room, written] = [&target.shape[*dimension], &part[*axis], written].map(|size| self.int(size));
        let (start, stop) = (self.unwrap_scalar(start)?, self.unwrap_scalar(stop)?);
        let is_past = match (&start, &stop) {
            (Value::None, Value::None) => return Ok(()),
            (start, Value::None) => self.arithmetic(BinaryOp::Ge, start, &size)?,
            (_, stop) => self.arithmetic(BinaryOp::Gt, stop, &size)?,
        };
        let is_longer = self.arithmetic(BinaryOp::Gt, &written, &room)?;
        let overruns = self.both(is_past, is_longer)?;
        let fits = self.not(overruns)?;
        let [start, stop] = [start, stop].map(|bound| if bound.is_none() { Value::str("") } else { bound });
        self.require(&fits, MESSAGE, &[start, stop, Value::count(*dimension), size, room, written])
    }
}
