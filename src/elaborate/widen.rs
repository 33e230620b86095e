//! Type widening: finds the common type of values at a control-flow join, and passes them as block arguments.
//!
//! Only the parts that differ are passed. The other parts, such as the constants in a record, stay as they are.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use tl_kernels::DType;
use tl_runtime::host::{HostOp, UnaryOp};
use tl_runtime::value::Kind;

use super::flow::Mark;
use crate::ir::{self, Size, Type};
use crate::library::{Cause, Closure, Conflict, Context, Home, Result, Tensor, Value, kind_of_elements};

/// How a value differs from path to path.
#[derive(Clone, Default, PartialEq)]
pub enum Widened {
    #[default]
    Same,
    /// A run-time number, string or `str[n]`.
    Scalar(Kind),
    /// Lists of strings of different constant lengths, which become a `str[n]`.
    Lists,
    Tensor(WideTensor),
    /// A list's items or a record's fields.
    Parts(Vec<Widened>),
}

#[derive(Clone)]
pub struct WideTensor {
    dtype: DType,
    home: Option<Home>,
    sizes: Vec<WideSize>,
}

#[derive(Clone, PartialEq)]
struct WideSize {
    /// The size on the first path that has a tensor.
    first: Size,
    /// Whether the size differs between paths, in which case it is passed as an int before the tensor.
    varies: bool,
    /// If the size is the constant 1 on one path, this is its value on the other path.
    instead_of_one: Option<Size>,
}

/// Two values that have no common type.
pub struct Mismatch {
    /// The path from the whole value to the mismatched parts, as in `.layers[0]`.
    path: String,
    sides: Box<[Value; 2]>,
}

type Widening = std::result::Result<(), Mismatch>;

/// Maps a size from an earlier visit to a loop to its current value, if that is known.
type SizeNow<'a> = &'a dyn Fn(&Size) -> Option<Size>;

impl Widened {
    /// Widens this type, which already covers `first`, to cover `second` too. The paths forked at `start`.
    pub fn widen(&mut self, first: &Value, second: &Value, start: &Mark) -> Widening {
        let mismatch = || Mismatch { path: String::new(), sides: Box::new([first.clone(), second.clone()]) };
        if first.is_identical(second) {
            return Ok(());
        }
        if let Some(pairs) = first.paired_with(second) {
            let parts = self.parts(pairs.len()).iter_mut().zip(pairs);
            return parts.enumerate().try_for_each(|(position, (part, (a, b)))| {
                part.widen(a, b, start).map_err(|mismatch| mismatch.inside(first, position))
            });
        }
        let widened = match (first, second) {
            _ if first.is_list_of_strings() && second.is_list_of_strings() => {
                let are_lists = *self == Self::Lists || !first.is_strings() && !second.is_strings();
                Some(if are_lists { Self::Lists } else { Self::Scalar(Kind::Strings) })
            }
            (Value::Tensor(a), Value::Tensor(b)) => self.as_tensor_like(a).join(a, b, start.autocast).map(Self::Tensor),
            (Value::Tensor(tensor), number) | (number, Value::Tensor(tensor)) => {
                Some(self.as_tensor_like(tensor)).filter(|wide| wide.can_be_filled(number, start)).map(Self::Tensor)
            }
            _ => match (first.kind(), second.kind()) {
                (Some(Kind::Int), Some(Kind::Float)) | (Some(Kind::Float), Some(Kind::Int)) => Some(Kind::Float),
                (a, b) => a.filter(|_| a == b),
            }
            .map(Self::Scalar),
        };
        *self = widened.ok_or_else(mismatch)?;
        Ok(())
    }

    /// Returns the parts that must be yielded for `value` to escape from a block that opened at `start`.
    pub fn escaping(value: &Value, start: &Mark) -> std::result::Result<Self, Mismatch> {
        if let Some(parts) = value.parts() {
            let parts = parts.into_iter().enumerate();
            let parts =
                parts.map(|(at, part)| Self::escaping(part, start).map_err(|mismatch| mismatch.inside(value, at)));
            return parts.collect::<std::result::Result<_, _>>().map(Self::Parts);
        }
        match (value, value.kind()) {
            _ if existed_at(value, start) => Ok(Self::Same),
            (_, Some(kind)) => Ok(Self::Scalar(kind)),
            (Value::Tensor(tensor), _) => {
                let mut wide = WideTensor::of(tensor);
                wide.sizes.iter_mut().for_each(|size| size.varies = !start.checkpoint.had_size(&size.first));
                Ok(Self::Tensor(wide))
            }
            _ => Err(Mismatch { path: String::new(), sides: Box::new([value.clone(), value.clone()]) }),
        }
    }

    /// Adapts the result of an earlier visit to a loop to the value that enters the loop now.
    ///
    /// A number's widening to a tensor may depend on types that have widened since, so it is reused only with
    /// `guesses`.
    pub fn adapted_to(&self, initial: &Value, guesses: Option<SizeNow>) -> Self {
        match (self, initial, initial.kind()) {
            (Self::Parts(known), ..) => match initial.parts().filter(|parts| parts.len() == known.len()) {
                Some(parts) => {
                    Self::Parts(known.iter().zip(parts).map(|(known, part)| known.adapted_to(part, guesses)).collect())
                }
                None => Self::Same,
            },
            (Self::Scalar(Kind::Float), _, Some(Kind::Int)) => self.clone(),
            (Self::Scalar(_), _, Some(kind)) => Self::Scalar(kind),
            (Self::Tensor(known), Value::Tensor(tensor), _) => Self::Tensor(WideTensor::of(tensor).varying_as(known)),
            (Self::Tensor(known), _, Some(kind)) if known.holds_kind(kind) => {
                guesses.and_then(|size_now| known.guessed(size_now)).map_or(Self::Same, Self::Tensor)
            }
            _ => Self::Same,
        }
    }

    /// The shapes of the tensors that numbers in `initial` have become.
    pub fn guesses(&self, initial: &Value) -> Vec<Vec<Size>> {
        match self {
            Self::Parts(parts) => {
                let pairs = parts.iter().zip(initial.parts().unwrap_or_default());
                pairs.flat_map(|(part, initial)| part.guesses(initial)).collect()
            }
            Self::Tensor(wide) if initial.is_number() => vec![wide.sizes.iter().map(|it| it.first.clone()).collect()],
            _ => Vec::new(),
        }
    }

    /// Hashes everything but the symbols of run-time sizes, which differ from one speculation to the next.
    pub fn hash_structure(&self, hasher: &mut impl Hasher) {
        std::mem::discriminant(self).hash(hasher);
        match self {
            Self::Same | Self::Lists => {}
            Self::Scalar(kind) => kind.hash(hasher),
            Self::Tensor(WideTensor { dtype, home, sizes }) => {
                (dtype, device(*home)).hash(hasher);
                sizes.iter().for_each(|size| (size.varies, size.first.as_constant()).hash(hasher));
            }
            Self::Parts(parts) => parts.iter().for_each(|part| part.hash_structure(hasher)),
        }
    }

    fn parts(&mut self, count: usize) -> &mut [Self] {
        if !matches!(self, Self::Parts(_)) {
            *self = Self::Parts(vec![Self::Same; count]);
        }
        match self {
            Self::Parts(parts) => parts,
            _ => &mut [],
        }
    }

    fn as_tensor_like(&self, tensor: &Tensor) -> WideTensor {
        match self {
            Self::Tensor(wide) => wide.clone(),
            _ => WideTensor::of(tensor),
        }
    }

    /// Converts `value` to this type, and appends its IR values to `passed`. Its keys may be in another order than
    /// those of `template`.
    pub fn pass(&self, cx: &mut Context, template: &Value, value: &Value, passed: &mut Vec<ir::Value>) -> Result<()> {
        match self {
            Self::Same => {}
            Self::Lists | Self::Scalar(Kind::Strings) => {
                let strings = cx.expect_strings(value)?;
                passed.push(cx.operand(&strings));
            }
            Self::Scalar(kind) if value.kind() == Some(*kind) => passed.push(cx.operand(value)),
            Self::Scalar(_) => {
                cx.widenings.insert(cx.site.span);
                let float = cx.host(HostOp::Unary(UnaryOp::ToFloat), std::slice::from_ref(value))?;
                passed.push(cx.operand(&float));
            }
            Self::Tensor(wide) => {
                let tensor = match value {
                    Value::Tensor(tensor) => {
                        let moved = cx.moved(tensor, wide.home);
                        cx.annotated(None, |cx| cx.cast(&moved, wide.dtype))?
                    }
                    number => wide.filled(cx, number, |size| size.first.clone())?,
                };
                if Some(tensor.id) != value.id() {
                    cx.widenings.insert(cx.site.span);
                }
                wide.pass(cx, &tensor, passed);
            }
            Self::Parts(parts) => {
                for (part, (template, value)) in parts.iter().zip(template.paired_with(value).unwrap_or_default()) {
                    part.pass(cx, template, value, passed)?;
                }
            }
        }
        Ok(())
    }

    /// Passes dummy values of the right types on a path where they are dead. `placeholder` is used where its type fits.
    pub fn pass_dummy(&self, cx: &mut Context, placeholder: Option<&Value>, passed: &mut Vec<ir::Value>) -> Result<()> {
        match self {
            Self::Same => {}
            Self::Lists => Self::Scalar(Kind::Strings).pass_dummy(cx, placeholder, passed)?,
            Self::Scalar(kind) => passed.push(cx.operand(&match kind {
                Kind::Bool => Value::Bool(false),
                Kind::Int => Value::Int(0),
                Kind::Float => Value::Float(0.0),
                Kind::Str => Value::str(""),
                Kind::Strings => Value::Strings(Rc::default()),
            })),
            Self::Tensor(wide) => {
                let tensor = match placeholder.and_then(Value::as_tensor).filter(|placeholder| wide.holds(placeholder))
                {
                    Some(placeholder) => placeholder.clone(),
                    None => wide
                        .filled(cx, &Value::Int(0), |size| if size.varies { Size::ZERO } else { size.first.clone() })?,
                };
                wide.pass(cx, &tensor, passed);
            }
            Self::Parts(parts) => {
                let placeholders = placeholder.and_then(Value::parts).unwrap_or_default();
                for (position, part) in parts.iter().enumerate() {
                    part.pass_dummy(cx, placeholders.get(position).copied(), passed)?;
                }
            }
        }
        Ok(())
    }

    /// Returns `template` with new IR values for the parts that are passed, and appends those values to `defined`.
    pub fn receive(&self, cx: &mut Context, template: &Value, defined: &mut Vec<ir::Value>) -> Value {
        match self {
            Self::Same => template.clone(),
            Self::Lists => {
                cx.note_run_time_list();
                Self::Scalar(Kind::Strings).receive(cx, template, defined)
            }
            Self::Scalar(kind) => {
                defined.push(cx.builder.values.add(Type::Host(*kind)));
                Value::run_time(defined[defined.len() - 1], *kind)
            }
            Self::Tensor(wide) => Value::Tensor(wide.receive(cx, defined)),
            Self::Parts(parts) => {
                let parts = parts.iter().zip(template.parts().unwrap_or_default());
                template.with_parts(parts.map(|(part, template)| part.receive(cx, template, defined)).collect())
            }
        }
    }
}

/// Whether a leaf value is made only of what existed at `start`.
fn existed_at(value: &Value, start: &Mark) -> bool {
    match (value, Closure::of(value)) {
        (_, Some(closure)) => closure.is_library_function() || closure.created_at < start.trail.time,
        (Value::Sequence(sequence), _) => {
            sequence.as_call().1.iter().flat_map(Value::leaves).all(|leaf| existed_at(leaf, start))
        }
        _ => value.id().is_none_or(|id| start.checkpoint.had_value(id)),
    }
}

fn device(home: Option<Home>) -> Option<tl_runtime::device::DeviceId> {
    home.map(|home| home.device)
}

impl PartialEq for WideTensor {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, device(self.home), &self.sizes) == (other.dtype, device(other.home), &other.sizes)
    }
}

impl WideTensor {
    fn of(tensor: &Tensor) -> Self {
        let fixed = |size: &Size| WideSize { first: size.clone(), varies: false, instead_of_one: None };
        Self { dtype: tensor.dtype, home: tensor.home, sizes: tensor.shape.iter().map(fixed).collect() }
    }

    fn join(mut self, a: &Tensor, b: &Tensor, autocast: Option<DType>) -> Option<Self> {
        let are_apart = device(a.home).zip(device(b.home)).is_some_and(|(a, b)| a != b);
        let are_mixed = [a, b].iter().all(|side| side.dtype == DType::F32 || Some(side.dtype) == autocast);
        if a.dtype != b.dtype && !are_mixed || a.rank() != b.rank() || are_apart {
            return None;
        }
        self.dtype = self.dtype.max(b.dtype);
        self.home = self.home.or(b.home);
        for (size, (a, b)) in self.sizes.iter_mut().zip(a.shape.iter().zip(&b.shape)) {
            if !size.varies && a != b {
                size.varies = true;
                size.instead_of_one =
                    [(a, b), (b, a)].into_iter().find(|(one, _)| one.is(1)).map(|(_, other)| other.clone());
            }
        }
        Some(self)
    }

    fn varying_as(mut self, known: &Self) -> Self {
        self.home = self.home.or(known.home);
        for (size, known) in self.sizes.iter_mut().zip(&known.sizes) {
            size.varies = known.varies;
            size.instead_of_one = known.instead_of_one.clone().filter(|other| other.as_constant().is_some());
        }
        self
    }

    fn holds_kind(&self, kind: Kind) -> bool {
        let elements = kind_of_elements(self.dtype);
        kind == elements || (kind, elements) == (Kind::Int, Kind::Float)
    }

    fn can_be_filled(&self, number: &Value, start: &Mark) -> bool {
        number.kind().is_some_and(|kind| self.holds_kind(kind))
            && self.sizes.iter().all(|size| start.checkpoint.had_size(&size.first))
    }

    fn guessed(&self, size_now: SizeNow) -> Option<Self> {
        let size =
            |size: &WideSize| Some(WideSize { first: size_now(&size.first).filter(|_| !size.varies)?, ..size.clone() });
        Some(Self { sizes: self.sizes.iter().map(size).collect::<Option<_>>()?, ..*self })
    }

    fn holds(&self, tensor: &Tensor) -> bool {
        (self.dtype, device(self.home), self.sizes.len()) == (tensor.dtype, device(tensor.home), tensor.rank())
            && self.sizes.iter().zip(&tensor.shape).all(|(wide, size)| wide.varies || wide.first == *size)
    }

    fn filled(&self, cx: &mut Context, number: &Value, size: impl Fn(&WideSize) -> Size) -> Result<Tensor> {
        cx.annotated(self.home, |cx| cx.filled(number, self.dtype, self.sizes.iter().map(size).collect()))
    }

    fn pass(&self, cx: &mut Context, tensor: &Tensor, passed: &mut Vec<ir::Value>) {
        for (size, _) in tensor.shape.iter().zip(&self.sizes).filter(|(_, wide)| wide.varies) {
            let int = cx.int(size);
            passed.push(cx.operand(&int));
        }
        passed.push(tensor.id);
    }

    fn receive(&self, cx: &mut Context, defined: &mut Vec<ir::Value>) -> Tensor {
        let size = |size: &WideSize| {
            if !size.varies {
                return size.first.clone();
            }
            let symbol = cx.builder.values.add(Type::INT);
            cx.mark_as_size(symbol, size.instead_of_one.clone());
            defined.push(symbol);
            symbol.into()
        };
        let shape = self.sizes.iter().map(size).collect();
        let tensor = cx.new_tensor(self.dtype, shape, self.home);
        defined.push(tensor.id);
        tensor
    }
}

impl Mismatch {
    fn inside(mut self, whole: &Value, position: usize) -> Self {
        let key = if let Value::Record(fields) = whole { fields.get_index(position) } else { None };
        self.path.insert_str(0, &key.map_or_else(|| format!("[{position}]"), |(key, _)| format!(".{key}")));
        self
    }

    /// Whether a list's length or a record's keys differ.
    pub fn is_of_structure(&self) -> bool {
        match &*self.sides {
            [Value::List(_), Value::List(_)] | [Value::Record(_), Value::Record(_)] => true,
            sides => {
                sides.iter().any(|side| matches!(side, Value::Conflict(conflict) if conflict.cause != Cause::Program))
            }
        }
    }

    /// Makes a poison value, which is an error only if it is read. `paths` describes when each side holds, and
    /// `decider` is the index of the run-time value that chooses between the sides.
    pub fn into_conflict(self, cx: &Context, name: &str, paths: [&str; 2], decider: usize) -> Value {
        if let Some(earlier) = self.sides.iter().find(|side| matches!(side, Value::Conflict(_))) {
            return earlier.clone();
        }
        let describe = |side: &Value| match side.as_tensor().and_then(|tensor| tensor.home) {
            Some(home) => format!("{} on {}", cx.describe(side), home.device),
            None => cx.describe(side),
        };
        let subject =
            if name.is_empty() && self.path.is_empty() { "it".to_owned() } else { format!("`{name}{}`", self.path) };
        let [first, second] = self.sides.each_ref().map(describe);
        let note = format!("{}, {subject} is {first}; {}, {second}", paths[0], paths[1]);
        let cause = if self.is_of_structure() { Cause::NeedsConstant(decider) } else { Cause::Program };
        Value::Conflict(Rc::new(Conflict { span: cx.site.span, note, help: self.help(), cause }))
    }

    fn help(&self) -> &'static str {
        match &*self.sides {
            _ if self.is_of_structure() => {
                "a list's length and a record's keys can change only in a `for` over a list or a constant `range` of \
                 up to 4,096 iterations; a list of strings can always grow, and a tensor can with `cat`"
            }
            [Value::Tensor(a), Value::Tensor(b)] if a.rank() == b.rank() => "make the two sides agree with `.to(...)`",
            [Value::Tensor(_), number] | [number, Value::Tensor(_)] if number.is_number() => {
                "write a tensor of the right dtype and shape, such as `zeros(...)`, in place of the number"
            }
            [Value::Function(_), Value::Function(_)] => {
                "a function cannot be chosen at run time: call it in each branch"
            }
            _ => "give it one type on every path",
        }
    }
}
