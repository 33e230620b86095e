//! Gather and scatter: reading and writing elements at the positions in index tensors.

use tl_kernels::{DType, ReduceOp, Routine, Scatter, TruePositions};
use tl_runtime::host::{BinaryOp, HostOp};

use crate::ir::{Coordinate, Gather, Iota, Pick, Reduce, Size, Window};
use crate::library::builtins::{Intrinsic, intrinsics};
use crate::library::{Context, Result, Tensor, Value};

pub const INTRINSICS: &[Intrinsic] = intrinsics![gather, scatter, true_positions];

impl Context {
    /// An i64 tensor in which each element is its own row-major position.
    pub(super) fn linear_indices(&mut self, shape: Vec<Size>) -> Result<Tensor> {
        let positions = self.emit(Iota(0), &[], DType::I64, vec![shape.iter().product()])?;
        self.reshaped(&positions, shape)
    }

    /// Writes or adds `rows` into `target`, at the row-major `positions` within its `leading` dimensions.
    pub(super) fn scattered(
        &mut self,
        target: &Tensor,
        leading: usize,
        positions: &Tensor,
        rows: &Tensor,
        adds: bool,
    ) -> Result<Tensor> {
        let (outer, row) = target.shape.split_at(leading);
        let (height, width, count): (Size, Size, _) =
            (outer.iter().product(), row.iter().product(), positions.element_count());
        let shape = vec![height, width.clone()];
        let operands = [
            self.reshaped(target, shape.clone())?,
            self.reshaped(positions, vec![count.clone()])?,
            self.reshaped(rows, vec![count, width])?,
        ];
        let matrix =
            self.emit(Routine::Scatter(Scatter { adds }), &operands.map(Value::Tensor), target.dtype, shape)?;
        self.reshaped(&matrix, target.shape.clone())
    }

    /// The row-major positions of a mask's true elements. The host has to wait for their number.
    pub(super) fn true_positions(&mut self, mask: &Tensor) -> Result<Tensor> {
        let length = mask.element_count();
        let mask = self.reshaped(mask, vec![length.clone()])?;
        let total = self.counted(&mask)?;
        let count = self.item(&total)?.id().expect("an element is never a constant");
        self.mark_as_size(count, None);

        let segment = Size::from(TruePositions::SEGMENT as i64);
        let segments = self.non_negative(HostOp::Binary(BinaryOp::FloorDiv), &[&length, &segment])?;
        let steps = vec![(0, segment.clone()), (1, Size::from(1))];
        let rows = self.view(&mask, Window(vec![Coordinate { offset: Size::ZERO, steps }]), vec![segments, segment])?;
        let counts = self.counted(&rows)?;
        let ends = self.scanned(&counts, ReduceOp::Sum, 0)?;
        // Readers widen the positions as they go, so narrow ones take half the memory.
        let is_short = length.as_constant().is_some_and(|length| length <= i32::MAX.into());
        let (dtype, operands) = (if is_short { DType::I32 } else { DType::I64 }, [mask, ends].map(Value::Tensor));
        let positions = self.emit(Routine::TruePositions(TruePositions), &operands, dtype, vec![count.into()])?;
        self.cast(&positions, DType::I64)
    }

    /// How many elements are true along the last dimension.
    fn counted(&mut self, mask: &Tensor) -> Result<Tensor> {
        let (ones, last) = (self.cast(mask, DType::I64)?, mask.rank() - 1);
        let sum = Reduce { op: ReduceOp::Sum, dimensions: vec![last] };
        self.emit(sum, &[Value::Tensor(ones)], DType::I64, mask.shape[..last].to_vec())
    }

    fn gathered(&mut self, source: &Tensor, picks: &[Value], shape: Vec<Size>) -> Result<Tensor> {
        let mut operands = vec![Value::Tensor(source.clone())];
        let picks = picks.iter().map(|pick| match pick {
            Value::Tensor(index) => {
                operands.push(Value::Tensor(self.expanded(index, shape.clone())?));
                Ok(Pick::Operand(operands.len() - 1))
            }
            axis => self.expect_dimension(axis, shape.len()).map(Pick::Axis),
        });
        let picks = picks.collect::<Result<_>>()?;
        self.emit(Gather { picks, wraps: false }, &operands, source.dtype, shape)
    }
}

/// Gathers a tensor of `shape`. Each dimension of the source has a pick: either an axis of the result, whose size the
/// caller has checked, or an integer tensor that broadcasts to `shape`. A negative index is out of range.
fn gather(cx: &mut Context, all @ [source, picks, shape]: &[Value; 3]) -> Result<Value> {
    let (source, picks, shape) = (cx.expect_tensor(source)?, cx.expect_list(picks)?, cx.expect_shape(shape)?);
    cx.colocated(&all[..2], |cx| cx.gathered(&source, &picks, shape).map(Value::Tensor))
}

/// Writes or adds `values` into `target`, which has the same dtype, where a gather with these picks would read. The
/// last dimensions may have no picks. They are then taken whole, and the shape of `values` ends with their sizes.
fn scatter(cx: &mut Context, all @ [target, picks, values, adds]: &[Value; 4]) -> Result<Value> {
    let (target, picks, values) = (cx.expect_tensor(target)?, cx.expect_list(picks)?, cx.expect_tensor(values)?);
    let (outer, row) = target.shape.split_at(picks.len());
    cx.colocated(&all[..3], |cx| {
        let linear_indices = cx.linear_indices(outer.to_vec())?;
        let positions = cx.gathered(&linear_indices, &picks, values.shape[..values.rank() - row.len()].to_vec())?;
        cx.scattered(&target, outer.len(), &positions, &values, matches!(adds, Value::Bool(true))).map(Value::Tensor)
    })
}

fn true_positions(cx: &mut Context, all @ [mask]: &[Value; 1]) -> Result<Value> {
    let mask = cx.expect_tensor(mask)?;
    cx.colocated(all, |cx| cx.true_positions(&mask).map(Value::Tensor))
}
