//! The values of the partial evaluator. Each is either static, or a symbol for a value computed at run time.

use std::cell::{Cell, OnceCell};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use tl_kernels::DType;
use tl_runtime::device::DeviceId;
use tl_runtime::files::Tokenizer;
use tl_runtime::host::OutputStream;
use tl_runtime::value::{Constant, HostValue, Kind, Strings};

use super::builtins::Intrinsic;
use super::choices::{Choices, NumberedFields};
use super::limits::TreeSize;
use super::pullbacks::Trace;
use super::usage::{Charge, charge_string};
use super::{Cause, Closure, Complex, Home, Sequence, TypeValue};
use crate::ir::{self, Size};
use crate::source::Span;

#[derive(Clone)]
pub enum Value {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Arc<str>),
    /// A number, a string or a `str[n]` that is not a constant.
    RunTime(Rc<RunTime>),
    /// A `str[n]` that an earlier entry of a session made. Nothing is folded on it, so it behaves as it did there.
    Strings(Rc<Strings>),
    Tensor(Tensor),
    Complex(Rc<Complex>),
    List(Rc<List>),
    Record(Rc<Record>),
    /// What `range`, `enumerate`, `zip`, `batches` and `progress` give.
    Sequence(Rc<Sequence>),
    Function(Function),
    DType(DType),
    /// The complex dtype whose parts have this one.
    ComplexDType(DType),
    /// Such as `f32[_, 8]`, for `like=`.
    Type(Rc<TypeValue>),
    Device(DeviceId),
    Stream(OutputStream),
    /// A tokenizer. Only the standard library ever holds one.
    Tokenizer(Rc<Tokenizer>),
    /// What a pullback needs of its forward pass. Only the standard library ever holds one.
    Trace(Rc<Trace>),
    /// A poison value, made by joining incompatible types. Using it is an error, so it is never an operand or an item.
    Conflict(Rc<Conflict>),
}

pub struct RunTime {
    pub id: ir::Value,
    pub kind: Kind,
    /// For an int, its normal form as a polynomial.
    pub size: Option<Size>,
}

pub type Tensor = Rc<TensorValue>;

pub struct TensorValue {
    pub id: ir::Value,
    pub dtype: DType,
    pub shape: Vec<Size>,
    /// The tensor's placement, or `None` if it is unplaced.
    pub home: Option<Home>,
}

pub struct List {
    items: Vec<Value>,
    tree_size: TreeSize,
    is_named: Cell<bool>,
    /// Whether its two items are also `.values` and `.indices`.
    pub has_indices: bool,
    /// How to read it at a run-time index, if it can be. The first such read works this out.
    pub(super) choices: OnceCell<Option<Box<Choices>>>,
    _charge: Charge,
}

pub struct Record {
    fields: IndexMap<Rc<str>, Value>,
    tree_size: TreeSize,
    is_named: Cell<bool>,
    /// How to read it at a run-time key, if it can be. The first such read works this out.
    pub(super) numbered: OnceCell<Option<Box<NumberedFields>>>,
    _charge: Charge,
}

#[derive(Clone)]
pub enum Function {
    Intrinsic(&'static Intrinsic),
    Closure(Rc<Closure>),
}

pub struct Conflict {
    /// The `if` or loop where the paths meet.
    pub span: Span,
    /// Describes the type on each path.
    pub note: String,
    pub help: &'static str,
    pub cause: Cause,
}

impl Value {
    pub fn list(items: Vec<Value>) -> Self {
        Self::List(Rc::new(List::new(items, false)))
    }

    pub fn record(fields: IndexMap<Rc<str>, Value>) -> Self {
        // A field also has a hash, and a place in the index.
        let _charge = Charge::of_objects::<(Rc<str>, Value, [usize; 2])>(fields.len());
        Self::Record(Rc::new(Record {
            tree_size: TreeSize::of_parts(fields.values()),
            is_named: Cell::new(false),
            numbered: OnceCell::new(),
            fields,
            _charge,
        }))
    }

    pub fn str(text: &str) -> Self {
        Self::from_constant(Constant::Str(text.into()))
    }

    pub fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    /// The number or string that `id` holds, about which nothing more is known.
    pub fn run_time(id: ir::Value, kind: Kind) -> Self {
        Self::RunTime(Rc::new(RunTime { id, kind, size: (kind == Kind::Int).then(|| id.into()) }))
    }

    pub fn from_constant(constant: Constant) -> Self {
        match constant {
            Constant::Bool(value) => Self::Bool(value),
            Constant::Int(value) => Self::Int(value),
            Constant::Float(value) => Self::Float(value),
            Constant::Str(text) => {
                charge_string(&text);
                Self::Str(text)
            }
            Constant::Strings(items) => Self::Strings(Rc::new(items)),
        }
    }

    pub fn as_constant(&self) -> Option<Constant> {
        match self {
            Self::Bool(value) => Some(Constant::Bool(*value)),
            Self::Int(value) => Some(Constant::Int(*value)),
            Self::Float(value) => Some(Constant::Float(*value)),
            Self::Str(text) => Some(Constant::Str(text.clone())),
            Self::Strings(items) => Some(Constant::Strings((**items).clone())),
            _ => None,
        }
    }

    /// A constant that operations are folded on.
    pub(super) fn as_host_value(&self) -> Option<HostValue> {
        self.as_constant().filter(|_| !self.is_strings()).map(HostValue::from)
    }

    /// The kind of a number, a string or a `str[n]`, and `None` for any other value.
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::RunTime(value) => Some(value.kind),
            _ => self.as_constant().map(|constant| constant.kind()),
        }
    }

    pub fn is_number(&self) -> bool {
        self.kind().is_some_and(Kind::is_number)
    }

    /// Whether it is a `str[n]`.
    pub fn is_strings(&self) -> bool {
        self.kind() == Some(Kind::Strings)
    }

    /// Whether it is a `str[n]`, or a list that can become one.
    pub fn is_list_of_strings(&self) -> bool {
        match self {
            Self::List(items) => items.iter().all(|item| item.kind() == Some(Kind::Str)),
            _ => self.is_strings(),
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub fn as_tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The normal form of an int.
    pub fn as_size(&self) -> Option<Size> {
        match self {
            Self::Int(value) => Some((*value).into()),
            Self::RunTime(value) => value.size.clone(),
            _ => None,
        }
    }

    /// The IR value of a tensor, or of a run-time number or string.
    pub fn id(&self) -> Option<ir::Value> {
        match self {
            Self::RunTime(value) => Some(value.id),
            Self::Tensor(tensor) => Some(tensor.id),
            _ => None,
        }
    }

    /// Whether the two are surely the same, judged without looking inside lists and records.
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, Self::None) => true,
            (Self::List(a), Self::List(b)) => Rc::ptr_eq(a, b),
            (Self::Record(a), Self::Record(b)) => Rc::ptr_eq(a, b),
            (Self::Sequence(a), Self::Sequence(b)) => Rc::ptr_eq(a, b),
            (Self::Function(Function::Closure(a)), Self::Function(Function::Closure(b))) => Rc::ptr_eq(a, b),
            (Self::Complex(a), Self::Complex(b)) => Rc::ptr_eq(a, b),
            (Self::DType(a), Self::DType(b)) | (Self::ComplexDType(a), Self::ComplexDType(b)) => a == b,
            (Self::Type(a), Self::Type(b)) => a == b,
            (Self::Device(a), Self::Device(b)) => a == b,
            (Self::Stream(a), Self::Stream(b)) => a == b,
            (Self::RunTime(_) | Self::Tensor(_), _) => self.id() == other.id(),
            _ => self.as_constant().is_some_and(|constant| Some(constant) == other.as_constant()),
        }
    }

    pub(super) fn tree_size(&self) -> TreeSize {
        match self {
            Self::List(list) => list.tree_size,
            Self::Record(record) => record.tree_size,
            Self::Sequence(sequence) => TreeSize::of_parts(sequence.sources()),
            Self::Function(_) => TreeSize::FUNCTION,
            Self::Complex(_) | Self::ComplexDType(_) => TreeSize::COMPLEX,
            _ => TreeSize::LEAF,
        }
    }

    /// Whether it is a function, or holds one at any depth.
    pub fn has_function(&self) -> bool {
        self.tree_size().has_function
    }

    /// Whether it is a complex tensor or dtype, or holds one at any depth.
    pub fn has_complex(&self) -> bool {
        self.tree_size().has_complex
    }

    /// How many values it is made of, at all depths.
    pub fn node_count(&self) -> usize {
        self.tree_size().values
    }

    /// Marks a list or record as fully named. Returns whether it already was, in which case it need not be walked.
    pub(super) fn mark_as_named(&self) -> bool {
        match self {
            Self::List(list) => list.is_named.replace(true),
            Self::Record(record) => record.is_named.replace(true),
            _ => false,
        }
    }

    /// The name of its type, as `_kind` gives it.
    pub fn type_name(&self) -> &'static str {
        match (self, self.kind()) {
            (_, Some(Kind::Bool)) => "bool",
            (_, Some(Kind::Int)) => "int",
            (_, Some(Kind::Float)) => "float",
            (_, Some(Kind::Str)) => "str",
            (_, Some(Kind::Strings)) => "str[_]",
            (Self::Tensor(_), _) => "tensor",
            (Self::Complex(_), _) => "complex",
            (Self::ComplexDType(_), _) => "complex dtype",
            (Self::List(_), _) => "list",
            (Self::Record(_), _) => "record",
            (Self::Sequence(_), _) => "sequence",
            (Self::Function(_), _) => "function",
            (Self::DType(_), _) => "dtype",
            (Self::Type(_), _) => "type",
            (Self::Device(_), _) => "device",
            (Self::Stream(_), _) => "stream",
            (Self::Tokenizer(_), _) => "tokenizer",
            (Self::Trace(_), _) => "trace",
            _ => "none",
        }
    }
}

impl TensorValue {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn element_count(&self) -> Size {
        self.shape.iter().product()
    }
}

impl List {
    pub(super) fn new(items: Vec<Value>, has_indices: bool) -> Self {
        let _charge = Charge::of_objects::<Value>(items.capacity());
        let (tree_size, is_named, choices) = (TreeSize::of_parts(&items), Cell::new(false), OnceCell::new());
        Self { tree_size, is_named, items, has_indices, choices, _charge }
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.items
    }
}

impl Deref for Record {
    type Target = IndexMap<Rc<str>, Value>;

    fn deref(&self) -> &Self::Target {
        &self.fields
    }
}
