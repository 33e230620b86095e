//! Tensor indexing, as in `x[i, a:b:c, none, ..., ids, mask]`. Basic indexing (ints and slices) makes a view, and
//! advanced indexing (tensors and masks) gathers from that view.
//!
//! To assign with advanced indexing, the same keys read each element's position from an iota, and a scatter writes
//! there.

use tl_kernels::DType;
use tl_runtime::device::DeviceId;
use tl_runtime::host::BinaryOp;

use super::overrun::SlicedAxis;
use crate::ir::{Coordinate, Elementwise, Gather, Pick, Size, Update, Window};
use crate::library::slices::Slice;
use crate::library::{Context, Key, Result, Sequence, Tensor, Value};

/// The view that basic indexing selects. The dimensions that tensors index are left whole.
#[derive(Default)]
struct Selection {
    coordinates: Vec<Coordinate>,
    shape: Vec<Size>,
    /// Each integer tensor or mask, with the first axis that it indexes.
    indices: Vec<(usize, Tensor)>,
    /// The slices that come after all of those indices.
    slices: Vec<SlicedAxis>,
}

impl Selection {
    fn take_whole(&mut self, size: &Size) {
        self.coordinates.push(Coordinate::along(self.shape.len()));
        self.shape.push(size.clone());
    }

    /// Narrows each row to its first element, and returns how many dimensions come before the rows. A row consists of
    /// the trailing dimensions of the source that are taken whole.
    fn shrink_rows(&mut self, source: &[Size]) -> usize {
        let indexed = self.indices.last().map_or(0, |(axis, index)| axis + dimensions_indexed(index));
        let mut leading = source.len();
        for axis in (indexed..self.shape.len()).rev() {
            let Some(last) = leading.checked_sub(1) else { break };
            if self.coordinates[last] != Coordinate::along(axis) || self.shape[axis] != source[last] {
                break;
            }
            (self.shape[axis], leading) = (Size::from(1), last);
        }
        leading
    }
}

fn dimensions_indexed(index: &Tensor) -> usize {
    if index.dtype == DType::Bool { index.rank() } else { 1 }
}

fn dimensions_used(key: &Key) -> usize {
    match key {
        Key::Ellipsis | Key::Value(Value::None) => 0,
        Key::Value(Value::Tensor(index)) => dimensions_indexed(index),
        _ => 1,
    }
}

/// The keys that are single values, rather than slices or `...`.
fn key_values(keys: &[Key]) -> impl Iterator<Item = Value> {
    keys.iter().filter_map(|key| if let Key::Value(value) = key { Some(value.clone()) } else { None })
}

impl Context {
    /// `tensor[position]`, for a position that is known to exist.
    pub fn row(&mut self, tensor: &Tensor, position: &Size) -> Result<Tensor> {
        let mut window = Window::identity(tensor.rank() - 1);
        window.0.insert(0, Coordinate::fixed(position.clone()));
        self.view(tensor, window, tensor.shape[1..].to_vec())
    }

    fn selection(&mut self, tensor: &Tensor, written: &[Key]) -> Result<Selection> {
        let keys = written.iter().map(|key| self.with_lists_as_tensors(key)).collect::<Result<Vec<_>>>()?;
        let used: usize = keys.iter().map(dimensions_used).sum();
        let Some(spare) = tensor.rank().checked_sub(used) else {
            return Err(self.error(format!("too many indices for {}: there are {used}", self.describe_tensor(tensor))));
        };
        let mut selection = Selection::default();
        for (key, written) in keys.iter().zip(written) {
            let sizes = &tensor.shape[selection.coordinates.len()..];
            match key {
                Key::Ellipsis => sizes[..spare].iter().for_each(|size| selection.take_whole(size)),
                Key::Value(Value::None) => selection.shape.push(Size::from(1)),
                Key::Slice(bounds) => {
                    let Slice { start, length, step } = self.slice(bounds, &sizes[0])?;
                    let (dimension, axis) = (selection.coordinates.len(), selection.shape.len());
                    selection.slices.push(SlicedAxis { dimension, axis, bounds: bounds.clone() });
                    selection.coordinates.push(Coordinate::slice(selection.shape.len(), start, step));
                    selection.shape.push(length);
                }
                Key::Value(Value::Tensor(index)) => {
                    let sizes = &sizes[..dimensions_indexed(index)];
                    selection.slices.clear();
                    selection.indices.push((selection.shape.len(), self.checked_index(index, written, sizes)?));
                    sizes.iter().for_each(|size| selection.take_whole(size));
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

    fn with_lists_as_tensors(&mut self, key: &Key) -> Result<Key> {
        Ok(match key {
            Key::Value(Value::Sequence(range)) if let Sequence::Range { start, step, .. } = &**range => {
                let length = self.length(range)?;
                let counted = Value::Tensor(self.linear_indices(vec![length])?);
                let distances = self.binary(BinaryOp::Mul, &counted, step)?;
                Key::Value(self.binary(BinaryOp::Add, start, &distances)?)
            }
            Key::Value(list @ Value::List(_)) => {
                let dtype = list.leaves().next().is_none().then_some(DType::I64);
                Key::Value(Value::Tensor(self.tensor_of(list, dtype)?))
            }
            other => other.clone(),
        })
    }

    /// Checks `index` against dimensions of these sizes, as far as that is possible without reading its elements.
    fn checked_index(&mut self, index: &Tensor, written: &Key, sizes: &[Size]) -> Result<Tensor> {
        match (index.dtype, written) {
            (DType::Bool, _) => {
                let message = "a mask of shape {} cannot index dimensions of sizes {}";
                for (own, size) in index.shape.iter().zip(sizes) {
                    self.agree(own, size, message, &[&index.shape, sizes])?;
                }
                return self.with_equal_shape(index, sizes.to_vec());
            }
            (DType::I32 | DType::I64, Key::Value(written)) if sizes[0].as_constant().is_some() => {
                for constant in written.leaves().filter(|leaf| leaf.id().is_none()).filter_map(Value::as_size) {
                    self.position(&constant, &sizes[0])?;
                }
            }
            (DType::I32 | DType::I64, _) => {}
            _ => {
                let error = self.mismatch("an index", "i64, i32 or bool", &Value::Tensor(index.clone()));
                return Err(error.help("convert it with `.long()`, or make a mask of it with `!= 0`"));
            }
        }
        Ok(index.clone())
    }

    /// `tensor[keys]`
    pub fn read_part(&mut self, tensor: &Tensor, keys: &[Key]) -> Result<Tensor> {
        let selection = self.selection(tensor, keys)?;
        self.selected(tensor, selection)
    }

    fn selected(
        &mut self,
        tensor: &Tensor,
        Selection { coordinates, shape, indices, .. }: Selection,
    ) -> Result<Tensor> {
        let view = self.view(tensor, Window(coordinates), shape)?;
        if indices.is_empty() {
            return Ok(self.unchanged(&view));
        }
        let operands: Vec<Value> =
            indices.iter().map(|(_, index)| index).chain([&view]).cloned().map(Value::Tensor).collect();
        self.colocated(&operands, |cx| {
            let (source, indices) = cx.without_masks(&view, indices)?;
            cx.gather_part(&source, &indices)
        })
    }

    /// Replaces each mask by the positions of its true elements, and flattens the dimensions that it covers into one.
    fn without_masks(
        &mut self,
        source: &Tensor,
        mut indices: Vec<(usize, Tensor)>,
    ) -> Result<(Tensor, Vec<(usize, Tensor)>)> {
        let (mut shape, mut done) = (Vec::new(), 0);
        for (axis, index) in &mut indices {
            shape.extend_from_slice(&source.shape[done..*axis]);
            done = *axis + dimensions_indexed(index);
            shape.push(source.shape[*axis..done].iter().product());
            *axis = shape.len() - 1;
            if index.dtype == DType::Bool {
                *index = self.true_positions(index)?;
            }
        }
        shape.extend_from_slice(&source.shape[done..]);
        Ok((self.reshaped(source, shape)?, indices))
    }

    /// Gathers by NumPy's rule: the indices broadcast together, and their shape replaces the indexed dimensions if
    /// those are adjacent, or else comes first.
    fn gather_part(&mut self, source: &Tensor, indices: &[(usize, Tensor)]) -> Result<Tensor> {
        let common =
            indices.iter().try_fold(Vec::new(), |shape, (_, index)| self.broadcast_shapes(&shape, &index.shape))?;
        let unindexed: Vec<usize> =
            (0..source.rank()).filter(|axis| indices.iter().all(|(at, _)| at != axis)).collect();
        // A 0-d tensor counts as an int, so it does not affect adjacency.
        let mut places = indices
            .iter()
            .filter(|(_, index)| index.rank() > 0)
            .map(|(at, _)| unindexed.partition_point(|axis| axis < at));
        let first = places.next().unwrap_or(0);
        let place = if places.all(|place| place == first) { first } else { 0 };

        let mut shape: Vec<Size> = unindexed.iter().map(|&axis| source.shape[axis].clone()).collect();
        shape.splice(place..place, common.iter().cloned());
        let mut picks = vec![Pick::Axis(0); source.rank()];
        for (position, &axis) in unindexed.iter().enumerate() {
            picks[axis] = Pick::Axis(if position < place { position } else { position + common.len() });
        }
        let mut operands = vec![Value::Tensor(source.clone())];
        for (axis, index) in indices {
            picks[*axis] = Pick::Operand(operands.len());
            let padded = [index.shape.clone(), vec![Size::from(1); unindexed.len() - place]].concat();
            let padded = self.reshaped(index, padded)?;
            operands.push(Value::Tensor(self.broadcast_unchecked(&padded, shape.clone())?));
        }
        self.emit(Gather { picks, wraps: true }, &operands, source.dtype, shape)
    }

    /// `target` with `target[keys] = value`. It runs where a placed target is, whatever the annotation.
    pub fn write_part(&mut self, target: &Tensor, keys: &[Key], value: &Value) -> Result<Tensor> {
        let keys = keys.iter().map(|key| self.with_host_index(key)).collect::<Result<Vec<_>>>()?;
        let operands: Vec<Value> = key_values(&keys).chain([value.clone()]).collect();
        let home = if target.home.is_some() { target.home } else { self.home_of(&operands)? };
        self.annotated(home, |cx| {
            let selection = cx.selection(target, &keys)?;
            cx.check_overruns(target, &selection, value)?;
            let part = match &selection.indices[..] {
                [] => cx.assigned_tensor(value, target.dtype, selection.shape.clone())?,
                [(axis, mask)] if is_same_under(mask, value, selection.shape.len() - axis) => {
                    let old = cx.view(target, Window(selection.coordinates.clone()), selection.shape.clone())?;
                    cx.masked(&old, *axis, mask, value)?
                }
                _ => return cx.scatter_part(target, selection, value),
            };
            let operands = [target.clone(), part].map(Value::Tensor);
            cx.emit(Update(Window(selection.coordinates)), &operands, target.dtype, target.shape.clone())
        })
    }

    /// Fails if `target[keys] op= value` would write past the end of a slice.
    pub fn check_slices_hold(&mut self, target: &Tensor, keys: &[Key], value: &Value) -> Result<()> {
        if value.as_tensor().is_none() || !keys.iter().any(|key| matches!(key, Key::Slice(_))) {
            return Ok(());
        }
        let selection = self.selection(target, keys)?;
        self.check_overruns(target, &selection, value)
    }

    fn check_overruns(&mut self, target: &Tensor, selection: &Selection, value: &Value) -> Result<()> {
        let Value::Tensor(value) = value else { return Ok(()) };
        selection.slices.iter().try_for_each(|slice| self.check_overrun(target, slice, &selection.shape, value))
    }

    /// Turns a 0-d index on the CPU into an int, since updating a view is cheaper than a scatter. An index on a GPU
    /// stays a tensor, because reading it would make the host wait, and so does one that may differ by row in a `vmap`.
    fn with_host_index(&mut self, key: &Key) -> Result<Key> {
        match key {
            Key::Value(index @ Value::Tensor(tensor))
                if matches!(tensor.dtype, DType::I32 | DType::I64)
                    && self.vmaps.is_empty()
                    && tensor.home.map_or(self.default_device, |home| home.device) == DeviceId::Cpu =>
            {
                self.unwrap_scalar(index).map(Key::Value)
            }
            other => Ok(other.clone()),
        }
    }

    /// Selects `value` where the mask, which starts at `axis`, is true, and `old` elsewhere. This avoids counting the
    /// mask.
    fn masked(&mut self, old: &Tensor, axis: usize, mask: &Tensor, value: &Value) -> Result<Tensor> {
        let ones = |count: usize| vec![Size::from(1); count];
        let (before, after) = (&old.shape[..axis], &old.shape[axis + mask.rank()..]);
        let new = self.assigned_tensor(value, old.dtype, [before, &ones(1), after].concat())?;
        let new = self.with_equal_shape(&new, [before, &ones(1), after].concat())?;
        let new = self.reshaped(&new, [before, &ones(mask.rank()), after].concat())?;
        let mask = self.reshaped(mask, [mask.shape.clone(), ones(after.len())].concat())?;
        let operands = [
            self.broadcast_unchecked(&mask, old.shape.clone())?,
            self.broadcast_unchecked(&new, old.shape.clone())?,
            old.clone(),
        ];
        self.emit(Elementwise::Select, &operands.map(Value::Tensor), old.dtype, old.shape.clone())
    }

    fn scatter_part(&mut self, target: &Tensor, mut selection: Selection, value: &Value) -> Result<Tensor> {
        let leading = selection.shrink_rows(&target.shape);
        let row = &target.shape[leading..];
        let linear_indices =
            self.linear_indices([&target.shape[..leading], &vec![Size::from(1); row.len()]].concat())?;
        let positions = self.selected(&linear_indices, selection)?;
        let shape = [&positions.shape[..positions.rank() - row.len()], row].concat();
        let rows = self.assigned_tensor(value, target.dtype, shape)?;
        self.scattered(target, leading, &positions, &rows, false)
    }

    /// Casts and broadcasts an assigned value to the dtype and shape of the part that it replaces.
    fn assigned_tensor(&mut self, value: &Value, dtype: DType, shape: Vec<Size>) -> Result<Tensor> {
        let tensor = match value {
            Value::Tensor(tensor) => tensor,
            _ if value.is_number() => return self.filled_in_range(value, dtype, shape),
            _ => return Err(self.mismatch("what is assigned to a part of a tensor", "a tensor or a number", value)),
        };
        let extra = tensor.rank().saturating_sub(shape.len());
        let dropped = tensor.shape[..extra].iter().take_while(|size| size.is(1)).count();
        let tensor = self.reshaped(tensor, tensor.shape[dropped..].to_vec())?;
        let shape = self.broadcast_into(&tensor.shape, &shape)?;
        let cast = self.cast(&tensor, dtype)?;
        self.broadcast_unchecked(&cast, shape)
    }
}

/// Whether `mask` is a bool tensor, and `value` is the same at every position that it selects. The mask starts `rank`
/// dimensions from the end.
fn is_same_under(mask: &Tensor, value: &Value, rank: usize) -> bool {
    let varies = |value: &Tensor| value.shape.iter().rev().nth(rank - mask.rank()).is_some_and(|size| !size.is(1));
    mask.dtype == DType::Bool && !value.as_tensor().is_some_and(varies)
}
