//! Shape checks and broadcasting. Constant sizes are checked at compile time, and symbolic ones at run time.

use tl_runtime::host::{BinaryOp, HostOp};
use tl_runtime::value::Kind;

use super::builtins::{Intrinsic, intrinsics};
use super::text::Piece;
use super::{Context, Result, Value};
use crate::ir::{self, Op, Size, Type};
use crate::source::Span;

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![require];

/// A run-time size that is 1 on one path and `other` on another.
pub(super) struct WidenedOne {
    other: Size,
    /// Where the paths meet.
    span: Span,
}

impl Context {
    /// Notes that a run-time int is never negative. It may be 1 on one path and `instead_of_one` on another.
    pub fn mark_as_size(&mut self, symbol: ir::Value, instead_of_one: Option<Size>) {
        self.non_negative_ints.insert(symbol, instead_of_one.map(|other| WidenedOne { other, span: self.site.span }));
    }

    /// Whether `size` is surely not negative.
    pub(super) fn is_non_negative(&self, size: &Size) -> bool {
        size.terms().all(|(_, coefficient)| coefficient > 0)
            && size.symbols().all(|symbol| self.non_negative_ints.contains_key(&symbol))
    }

    /// The result of a host operation that never gives a negative int.
    pub(super) fn non_negative(&mut self, op: HostOp, operands: &[&Size]) -> Result<Size> {
        let operands: Vec<Value> = operands.iter().map(|size| self.int(size)).collect();
        let result = self.host(op, &operands)?;
        self.as_length(&result)
    }

    /// Takes an int that a host operation has given, and that is never negative.
    pub(super) fn as_length(&mut self, int: &Value) -> Result<Size> {
        if let Some(symbol) = int.id() {
            self.mark_as_size(symbol, None);
        }
        self.expect_int(int, "a size")
    }

    /// A new run-time size, which the caller makes a result or a parameter.
    pub fn new_size(&mut self) -> ir::Value {
        let symbol = self.builder.values.add(Type::INT);
        self.mark_as_size(symbol, None);
        symbol
    }

    /// Fails unless `condition` holds. Each `{}` in the message takes the next of `values`.
    pub(super) fn require(&mut self, condition: &Value, message: &str, values: &[Value]) -> Result<()> {
        if matches!(condition, Value::Bool(true)) {
            return Ok(());
        }
        let mut pieces = Vec::new();
        for (position, text) in message.split("{}").enumerate() {
            pieces.push(Piece::Text(text.to_owned()));
            if let Some(value) = values.get(position) {
                self.append_text(value, &mut pieces);
            }
        }
        if matches!(condition, Value::Bool(false)) {
            return Err(self.error(self.preview(&pieces)));
        }
        self.require_when_run(condition, pieces);
        Ok(())
    }

    pub(super) fn require_when_run(&mut self, condition: &Value, pieces: Vec<Piece>) {
        let (mut message, mut operands) = (String::new(), vec![self.operand(condition)]);
        for piece in pieces {
            let value = match piece {
                Piece::Text(text) if !text.contains(['{', '}']) => {
                    message += &text;
                    continue;
                }
                Piece::Text(text) => Value::str(&text),
                Piece::Value(Value::Complex(z)) => self.emit_host(HostOp::Show, &z.parts, Kind::Str),
                Piece::Value(value) => value,
            };
            message += "{}";
            operands.push(self.operand(&value));
        }
        self.builder.emit_check(Op::Host(HostOp::Require(message.into())), operands, self.site.span);
    }

    /// Checks that two sizes are equal, and returns the simpler one. Each `{}` in the message takes the next of
    /// `shapes`.
    pub fn agree(&mut self, a: &Size, b: &Size, message: &str, shapes: &[&[Size]]) -> Result<Size> {
        if a != b {
            let sides = [self.int(a), self.int(b)];
            let are_equal = self.host(HostOp::Binary(BinaryOp::Eq), &sides)?;
            let shapes: Vec<Value> = shapes.iter().map(|shape| self.ints(shape)).collect();
            self.require(&are_equal, message, &shapes)?;
        }
        // The older size is in scope for longer.
        Ok(std::cmp::min_by_key(a, b, |size| size.symbols().max()).clone())
    }

    /// Like [`Self::agree`], but the error explains that only the constant 1 broadcasts.
    fn agree_to_broadcast(&mut self, a: &Size, b: &Size, message: &str, shapes: &[&[Size]]) -> Result<Size> {
        for (size, other) in [(a, b), (b, a)] {
            if let Some(Some(widened)) = size.as_symbol().and_then(|symbol| self.non_negative_ints.get(&symbol))
                && widened.other == *other
            {
                let other = self.size_text(other);
                return Err(self
                    .complaint(format!("would have to broadcast a size that is sometimes 1 and sometimes {other}"))
                    .also(widened.span, format!("the sizes 1 and {other} meet here, and widen to a run-time size"))
                    .note("only the constant 1 broadcasts")
                    .help("give the tensor its full shape from the start, or `expand` it"));
            }
        }
        let is_constant = a.as_constant().is_some() && b.as_constant().is_some();
        let rule =
            if is_constant { "" } else { ": only the constant 1 broadcasts, such as `unsqueeze` or `narrow` gives" };
        self.agree(a, b, &format!("{message}{rule}"), shapes)
    }

    /// The shape that two shapes broadcast to.
    pub(super) fn broadcast_shapes(&mut self, left: &[Size], right: &[Size]) -> Result<Vec<Size>> {
        if left == right {
            return Ok(left.to_vec());
        }
        let message = format!("`{}` cannot broadcast the shapes {{}} and {{}}", self.site.operation);
        let (rank, one) = (left.len().max(right.len()), Size::from(1));
        let size_at = |shape: &[Size], axis: usize| (axis + shape.len()).checked_sub(rank).map(|at| shape[at].clone());
        (0..rank)
            .map(|axis| match [left, right].map(|shape| size_at(shape, axis).unwrap_or_else(|| one.clone())) {
                [size, other] | [other, size] if other.is(1) => Ok(size),
                [a, b] => self.agree_to_broadcast(&a, &b, &message, &[left, right]),
            })
            .collect()
    }

    /// Checks that `shape` broadcasts to `target`, and returns `target` with its sizes simplified where possible.
    pub(super) fn broadcast_into(&mut self, shape: &[Size], target: &[Size]) -> Result<Vec<Size>> {
        let message = format!("`{}` cannot broadcast the shape {{}} to {{}}", self.site.operation);
        let Some(added) = target.len().checked_sub(shape.len()) else {
            let shapes = [self.ints(shape), self.ints(target)];
            return self.require(&Value::Bool(false), &message, &shapes).map(|()| Vec::new());
        };
        let mut result = target.to_vec();
        for (size, wanted) in shape.iter().zip(&mut result[added..]).filter(|(size, _)| !size.is(1)) {
            *wanted = self.agree_to_broadcast(size, wanted, &message, &[shape, target])?;
        }
        Ok(result)
    }

    /// Takes `value` as an int, and checks that it is not negative.
    pub(super) fn expect_size(&mut self, value: &Value) -> Result<Size> {
        let size = self.expect_int(value, "a size")?;
        if !self.is_non_negative(&size) {
            let int = self.int(&size);
            let is_non_negative = self.arithmetic(BinaryOp::Ge, &int, &Value::Int(0))?;
            self.require(&is_non_negative, "a size cannot be negative, but this is {}", &[int])?;
        }
        Ok(size)
    }

    pub(super) fn expect_shape(&mut self, value: &Value) -> Result<Vec<Size>> {
        self.expect_list(value)?.iter().map(|size| self.expect_size(size)).collect()
    }
}

/// Fails unless the condition holds, at compile time if it is a constant. The complaint follows the name of the
/// function that the user called, and each `{}` in it takes the next of `values`.
fn require(cx: &mut Context, [condition, complaint, values]: &[Value; 3]) -> Result<Value> {
    let complaint = cx.expect_constant_str(complaint, "a message")?;
    let message = format!("`{}` {complaint}", cx.site.operation);
    cx.require(condition, &message, &cx.expect_list(values)?).map(|()| Value::None)
}
