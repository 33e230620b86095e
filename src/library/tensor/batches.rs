//! `batches`: a tensor or strings, or a list or record of those, cut along the first dimension.

use tl_runtime::host::{BinaryOp, HostOp};

use crate::ir::{Coordinate, Size, Window};
use crate::library::builtins::{Intrinsic, intrinsics};
use crate::library::slices::Slice;
use crate::library::{Caller, Context, Key, Result, Sequence, Tensor, Value};

pub const INTRINSICS: &[Intrinsic] = intrinsics![batches];

#[derive(Clone)]
pub struct Batches {
    pub data: Value,
    pub size: Value,
    pub shuffle: Value,
    pub drop_last: bool,
    /// How many rows each tensor has.
    rows: Size,
    order: Order,
}

#[derive(Clone)]
enum Order {
    Sequential,
    /// Each loop gets its order by calling this function with the number of rows and `shuffle`.
    ToShuffle(Value),
    Shuffled(Tensor),
}

impl Batches {
    /// Prepares the batches for one loop, with a new order if they are shuffled.
    pub fn started(&self, caller: &mut dyn Caller) -> Result<Self> {
        let Order::ToShuffle(make_order) = &self.order else { return Ok(self.clone()) };
        let cx = caller.context();
        // The order is generated on the data's device, if all of the data is on one.
        let mut homes = self.data.tensors().map(|tensor| tensor.home);
        let home = homes.next().flatten();
        let home = home.filter(|home| homes.all(|other| other.is_some_and(|other| other.device == home.device)));
        let (rows, outer) = (cx.int(&self.rows), std::mem::replace(&mut cx.annotation, home));
        let order = caller.call(make_order, vec![rows, self.shuffle.clone()]);
        caller.context().annotation = outer;
        Ok(Self { order: Order::Shuffled(caller.context().expect_tensor(&order?)?), ..self.clone() })
    }

    /// Applies `change` to each part. It may give the tensors' sizes another form, but must keep their values.
    pub fn map_parts(&self, change: &mut dyn FnMut(&Value) -> Value) -> Self {
        let (data, size, shuffle) = (change(&self.data), change(&self.size), change(&self.shuffle));
        let rows = data.leaves().find_map(|leaf| match leaf {
            Value::Tensor(tensor) => Some(tensor.shape[0].clone()),
            Value::Strings(items) => Some(Size::from(items.len() as i64)),
            _ => None,
        });
        let rows = rows.unwrap_or_else(|| self.rows.clone());
        let order = match &self.order {
            Order::ToShuffle(make_order) => Order::ToShuffle(change(make_order)),
            other => other.clone(),
        };
        Self { data, size, shuffle, drop_last: self.drop_last, rows, order }
    }

    fn size(&self) -> Size {
        self.size.as_size().expect("the size is an int")
    }
}

impl Context {
    pub fn batch_count(&mut self, batches: &Batches) -> Result<Size> {
        let (rows, size) = (&batches.rows, batches.size());
        match (rows.exact_div(&size), batches.drop_last) {
            (Some(count), _) => Ok(count),
            (None, true) => self.non_negative(HostOp::Binary(BinaryOp::FloorDiv), &[rows, &size]),
            (None, false) => self.non_negative(HostOp::RangeLength, &[&Size::ZERO, rows, &size]),
        }
    }

    /// Returns the batch at a valid position. It is sliced on the data's device, whatever the annotation says.
    pub fn batch_at(&mut self, batches: &Batches, position: &Size) -> Result<Value> {
        let (rows, size) = (&batches.rows, batches.size());
        let start = position * &size;
        let length = if batches.drop_last || rows.exact_div(&size).is_some() {
            size
        } else if self.batch_count(batches)?.is(1) {
            rows.clone()
        } else {
            self.non_negative(HostOp::Binary(BinaryOp::Min), &[&size, &(rows - &start)])?
        };
        let chosen = match &batches.order {
            Order::Sequential => None,
            Order::Shuffled(order) => Some(self.annotated(None, |cx| cx.rows(order, &start, &length))?),
            Order::ToShuffle(_) => {
                let error = self.error("shuffled batches have no order until a loop starts");
                return Err(error.help("go over them with `for`, or fix an order with `list(...)`"));
            }
        };
        self.cut_tree(&batches.data, &|cx, leaf| match (leaf, &chosen) {
            (_, Some(chosen)) => cx.index(leaf, &[Key::Value(Value::Tensor(chosen.clone()))]),
            (Value::Tensor(tensor), None) => cx.rows(tensor, &start, &length).map(Value::Tensor),
            (_, None) => cx.sublist(leaf, Slice { start: start.clone(), length: length.clone(), step: 1.into() }),
        })
    }

    fn cut_tree(&mut self, tree: &Value, cut: &dyn Fn(&mut Self, &Value) -> Result<Value>) -> Result<Value> {
        let Some(parts) = tree.parts() else {
            return self.annotated(tree.as_tensor().and_then(|tensor| tensor.home), |cx| cut(cx, tree));
        };
        Ok(tree.with_parts(parts.into_iter().map(|part| self.cut_tree(part, cut)).collect::<Result<_>>()?))
    }

    fn rows(&mut self, tensor: &Tensor, start: &Size, length: &Size) -> Result<Tensor> {
        let (mut window, mut shape) = (Window::identity(tensor.rank()), tensor.shape.clone());
        (window.0[0], shape[0]) = (Coordinate::slice(0, start.clone(), Size::from(1)), length.clone());
        self.view(tensor, window, shape)
    }

    /// Checks that all the leaves of `data` have the same first size, and returns that size.
    fn common_rows(&mut self, data: &Value) -> Result<Size> {
        let message = "`batches` needs tensors with the same number of rows, but got the shapes {} and {}";
        let mut found: Option<(Vec<Size>, Size)> = None;
        for leaf in data.leaves() {
            let shape = match leaf {
                Value::Tensor(tensor) if tensor.rank() > 0 => tensor.shape.clone(),
                _ if leaf.is_strings() => vec![self.string_count(leaf)?],
                _ => {
                    let error = self.needs("tensors that have rows, or lists of strings", leaf);
                    return Err(error.help_if(leaf.is_number().then_some("`tensor(...)` makes a tensor of a list")));
                }
            };
            let (first, rows) = found.unwrap_or_else(|| (shape.clone(), shape[0].clone()));
            let rows = self.agree(&rows, &shape[0], message, &[&first, &shape])?;
            found = Some((first, rows));
        }
        found.map(|(_, rows)| rows).ok_or_else(|| self.needs("at least one tensor", data))
    }
}

/// `size` is a positive int, `shuffle` a bool, and `drop_last` a constant one.
fn batches(cx: &mut Context, [data, size, shuffle, drop_last, make_order]: &[Value; 5]) -> Result<Value> {
    if matches!(data, Value::Sequence(lines) if matches!(**lines, Sequence::Input { batch: None })) {
        if !matches!((shuffle, drop_last), (Value::Bool(false), Value::Bool(false))) {
            let error = cx.complaint("cannot shuffle standard input, or drop its last batch");
            return Err(error.help("`list(lines(\"-\"))` waits for all of its lines"));
        }
        return cx.sequence_value(Sequence::Input { batch: Some(size.clone()) });
    }
    let data = &cx.with_strings(data)?;
    let rows = cx.common_rows(data)?;
    let order =
        if matches!(shuffle, Value::Bool(false)) { Order::Sequential } else { Order::ToShuffle(make_order.clone()) };
    let (data, size, shuffle) = (data.clone(), size.clone(), shuffle.clone());
    let drop_last = matches!(drop_last, Value::Bool(true));
    cx.sequence_value(Sequence::Batches(Batches { data, size, shuffle, drop_last, rows, order }))
}
