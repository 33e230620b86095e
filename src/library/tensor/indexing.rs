//! `x[i, a:b:c, none, ..., ids]`: ints and slices make a window, and tensors gather from what it shows.

use tl_kernels::DType;
use tl_runtime::host::HostOp;

use crate::ir::{Coordinate, Op, Pick, Size, Window};
use crate::library::builtins::{Intrinsic, intrinsics};
use crate::library::{Context, Key, Result, Tensor, Value};

pub const INTRINSICS: &[Intrinsic] = intrinsics![gather];

pub struct Slice {
    pub start: Size,
    pub length: Size,
    pub step: i64,
}

/// What the keys choose, with the dimensions that tensors index left whole.
#[derive(Default)]
struct Selection {
    coordinates: Vec<Coordinate>,
    shape: Vec<Size>,
    /// Each integer tensor, with the axis that it indexes.
    indices: Vec<(usize, Tensor)>,
}

impl Selection {
    fn take_whole(&mut self, size: &Size) {
        self.coordinates.push(Coordinate::along(self.shape.len()));
        self.shape.push(size.clone());
    }
}

impl Context {
    /// The position that `index` names among `size` items.
    pub fn position(&mut self, index: &Size, size: &Size) -> Result<Size> {
        if self.is_natural(index) && self.is_natural(&(&(size - index) - &Size::from(1))) {
            return Ok(index.clone());
        }
        self.natural(HostOp::Index, &[index, size])
    }

    pub fn slice(&mut self, [start, stop, step]: &[Value; 3], size: &Size) -> Result<Slice> {
        let step = if step.is_none() { 1 } else { self.expect_constant_int(step, "the step of a slice")? };
        if step == 0 {
            return Err(self.error("the step of a slice cannot be zero"));
        }
        let [first, end] = if step < 0 { [size - &Size::from(1), Size::from(-1)] } else { [Size::ZERO, size.clone()] };
        let start = if start.is_none() { first } else { self.slice_bound(start, size, step < 0)? };
        let stop = if stop.is_none() { end } else { self.slice_bound(stop, size, step < 0)? };
        let distance = &(&stop - &start) * &Size::from(step.signum());
        let length = match step {
            -1 | 1 if distance == *size || self.is_natural(&distance) => distance,
            _ => self.natural(HostOp::SliceLength { step }, &[&start, &stop])?,
        };
        // A step that is never taken may be too large to multiply by.
        let step = if length.is(0) || length.is(1) { 1 } else { step };
        Ok(Slice { start, length, step })
    }

    fn slice_bound(&mut self, bound: &Value, size: &Size, backwards: bool) -> Result<Size> {
        let bound = self.expect_int(bound, "the bound of a slice")?;
        if backwards {
            let operands = [self.int(&bound), self.int(size)];
            let clamped = self.host(HostOp::SliceBound { backwards }, &operands)?;
            return self.expect_int(&clamped, "the bound of a slice");
        }
        if bound.is(0) || bound == *size || (self.is_natural(&bound) && self.is_natural(&(size - &bound))) {
            return Ok(bound);
        }
        self.natural(HostOp::SliceBound { backwards }, &[&bound, size])
    }

    /// `tensor[position]`, for a position that is known to exist.
    pub fn row(&mut self, tensor: &Tensor, position: &Size) -> Result<Tensor> {
        let mut window = Window::identity(tensor.rank() - 1);
        window.0.insert(0, Coordinate::fixed(position.clone()));
        self.view(tensor, window, tensor.shape[1..].to_vec())
    }

    fn selection(&mut self, tensor: &Tensor, keys: &[Key]) -> Result<Selection> {
        let used = keys.iter().filter(|key| !matches!(key, Key::Ellipsis | Key::Value(Value::None))).count();
        let Some(spare) = tensor.rank().checked_sub(used) else {
            return Err(self.error(format!("too many indices for {}: there are {used}", self.describe_tensor(tensor))));
        };
        let mut selection = Selection::default();
        for key in keys {
            let sizes = &tensor.shape[selection.coordinates.len()..];
            match key {
                Key::Ellipsis => sizes[..spare].iter().for_each(|size| selection.take_whole(size)),
                Key::Value(Value::None) => selection.shape.push(Size::from(1)),
                Key::Slice(bounds) => {
                    let Slice { start, length, step } = self.slice(bounds, &sizes[0])?;
                    selection.coordinates.push(Coordinate::slice(selection.shape.len(), start, step.into()));
                    selection.shape.push(length);
                }
                Key::Value(indices @ (Value::Tensor(_) | Value::List(_) | Value::Sequence(_))) => {
                    selection.indices.push((selection.shape.len(), self.index_tensor(indices, &sizes[0])?));
                    selection.take_whole(&sizes[0]);
                }
                Key::Value(index) => {
                    let index = self.expect_int(index, "an index")?;
                    selection.coordinates.push(Coordinate::fixed(self.position(&index, &sizes[0])?));
                }
            }
        }
        tensor.shape[selection.coordinates.len()..].iter().for_each(|size| selection.take_whole(size));
        Ok(selection)
    }

    fn index_tensor(&mut self, indices: &Value, size: &Size) -> Result<Tensor> {
        for leaf in indices.leaves().filter(|_| size.as_constant().is_some()) {
            if let Value::Int(index) = leaf {
                self.position(&Size::from(*index), size)?;
            }
        }
        let tensor = match indices {
            Value::Tensor(tensor) => tensor.clone(),
            _ => self.tensor_of(indices, indices.leaves().next().is_none().then_some(DType::I64))?,
        };
        Err(match tensor.dtype {
            DType::I32 | DType::I64 => return Ok(tensor),
            DType::Bool => self.not_yet("indexing with a bool mask").help("`where` and `masked_fill` take masks"),
            _ => self.mismatch("an index", "i64 or i32", &Value::Tensor(tensor)).help("convert it with `.long()`"),
        })
    }

    /// `tensor[keys]`
    pub fn read_part(&mut self, tensor: &Tensor, keys: &[Key]) -> Result<Tensor> {
        let Selection { coordinates, shape, indices } = self.selection(tensor, keys)?;
        let view = self.view(tensor, Window(coordinates), shape)?;
        if indices.is_empty() {
            return Ok(self.unchanged(&view));
        }
        let operands: Vec<Value> =
            indices.iter().map(|(_, index)| index).chain([&view]).cloned().map(Value::Tensor).collect();
        self.together(&operands, |cx| cx.gather_part(&view, &indices))
    }

    /// The indices broadcast together. Their shape stands where they did if they are neighbours, and else first.
    fn gather_part(&mut self, source: &Tensor, indices: &[(usize, Tensor)]) -> Result<Tensor> {
        let common =
            indices.iter().try_fold(Vec::new(), |shape, (_, index)| self.broadcast_shapes(&shape, &index.shape))?;
        let kept: Vec<usize> = (0..source.rank()).filter(|axis| indices.iter().all(|(at, _)| at != axis)).collect();
        // A 0-d tensor counts as an int, which takes no part in this.
        let mut places =
            indices.iter().filter(|(_, index)| index.rank() > 0).map(|(at, _)| kept.partition_point(|axis| axis < at));
        let first = places.next().unwrap_or(0);
        let place = if places.all(|place| place == first) { first } else { 0 };

        let mut shape: Vec<Size> = kept.iter().map(|&axis| source.shape[axis].clone()).collect();
        shape.splice(place..place, common.iter().cloned());
        let mut picks = vec![Pick::Axis(0); source.rank()];
        for (position, &axis) in kept.iter().enumerate() {
            picks[axis] = Pick::Axis(if position < place { position } else { position + common.len() });
        }
        let mut operands = vec![Value::Tensor(source.clone())];
        for (axis, index) in indices {
            picks[*axis] = Pick::Operand(operands.len());
            let padded = [index.shape.clone(), vec![Size::from(1); kept.len() - place]].concat();
            let padded = self.reshaped(index, padded)?;
            operands.push(Value::Tensor(self.stretched(&padded, shape.clone())?));
        }
        self.emit(Op::Gather { picks, wraps: true }, &operands, source.dtype, shape)
    }

    /// `target` with `target[keys] = value`. It runs where a placed target is, whatever the annotation.
    pub fn write_part(&mut self, target: &Tensor, keys: &[Key], value: &Value) -> Result<Tensor> {
        let keys = keys.iter().map(|key| match key {
            Key::Value(index) => self.unwrapped(index).map(Key::Value),
            other => Ok(other.clone()),
        });
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let home = if target.home.is_some() { target.home } else { self.home_of(std::slice::from_ref(value))? };
        self.annotated(home, |cx| {
            let Selection { coordinates, shape, indices } = cx.selection(target, &keys)?;
            if !indices.is_empty() {
                return Err(cx.not_yet("assignment through a tensor or list of indices"));
            }
            let operands = [target.clone(), cx.fitted(value, target.dtype, shape)?].map(Value::Tensor);
            cx.emit(Op::Update(Window(coordinates)), &operands, target.dtype, target.shape.clone())
        })
    }

    /// What an assignment writes to a part of this dtype and shape.
    fn fitted(&mut self, value: &Value, dtype: DType, shape: Vec<Size>) -> Result<Tensor> {
        let tensor = match value {
            Value::Tensor(tensor) => tensor,
            _ if value.is_number() => return self.filled(value, dtype, shape),
            _ => return Err(self.mismatch("what is assigned to a part of a tensor", "a tensor or a number", value)),
        };
        let extra = tensor.rank().saturating_sub(shape.len());
        let dropped = tensor.shape[..extra].iter().take_while(|size| size.is(1)).count();
        let tensor = self.reshaped(tensor, tensor.shape[dropped..].to_vec())?;
        let shape = self.broadcast_into(&tensor.shape, &shape)?;
        let cast = self.cast(&tensor, dtype)?;
        self.stretched(&cast, shape)
    }
}

/// A tensor of `shape`. Each dimension of the source has a pick: an axis of the result, whose size the caller has
/// checked, or an integer tensor that broadcasts to `shape`. A negative index is out of range.
fn gather(cx: &mut Context, all @ [source, picks, shape]: &[Value; 3]) -> Result<Value> {
    let (tensor, picks, shape) = (cx.expect_tensor(source)?, cx.expect_list(picks)?, cx.expect_shape(shape)?);
    cx.together(&all[..2], |cx| {
        let mut operands = vec![source.clone()];
        let picks = picks.iter().map(|pick| match pick {
            Value::Tensor(index) => {
                operands.push(Value::Tensor(cx.expanded(index, shape.clone())?));
                Ok(Pick::Operand(operands.len() - 1))
            }
            axis => cx.expect_dimension(axis, shape.len()).map(Pick::Axis),
        });
        let picks = picks.collect::<Result<_>>()?;
        cx.emit(Op::Gather { picks, wraps: false }, &operands, tensor.dtype, shape).map(Value::Tensor)
    })
}
