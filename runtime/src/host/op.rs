//! The host operations, with their operands, results and effects.

use std::fmt;
use std::sync::Arc;

use tl_kernels::DType;

use super::{BinaryOp, Table, UnaryOp};
use crate::files::{Load, Tokenizer};
use crate::value::{Constant, FormatSpec, HostValue, Literal};

/// An operation on the host. Each variant's comment starts with `operands -> results`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum HostOp {
    /// `-> number or str`
    Constant(Constant),
    /// `number -> number`
    Unary(UnaryOp),
    /// `number, number -> number`; `==` and `!=` also take two strings.
    Binary(BinaryOp),
    /// `bool, if true, if false -> either`. Numbers of different kinds promote to the wider one.
    Select,
    /// `int, choices... -> one of them`. A negative index counts from the end. Numbers promote as in `Select`.
    Pick,
    /// `int -> number or str`: the table's item. A negative index counts from the end.
    Lookup(Table),
    /// `number or str -> int`: its first position in the table, which is of the same kind, or else -1.
    Find(Table),
    /// `number -> number`: the same one, and an error if it is out of this dtype's range.
    CheckRange(DType),

    /// `str... -> str`
    Concat,
    /// `str, str -> bool`: whether the first is part of the second.
    In,
    /// `str -> int`: the number of characters.
    Len,
    /// `any value -> str`: what `print` writes for it.
    Show,
    /// `number or str -> str`: what `f"{value:spec}"` gives.
    Format(FormatSpec),
    /// `str... ->`: writes the operands with nothing between or after them, and flushes.
    Print,
    /// `int or nothing ->`: updates the bar of a loop over `progress`.
    Progress(Progress),

    /// `index: int, size: int -> int` in `0..size`. A negative index counts from the end.
    Index,
    /// `bound: int, size: int -> int`: the start or stop of a slice, wrapped and clamped as Python does, to `0..=size`
    /// or, for a negative step, to `-1..size`.
    ///
    /// Bounds that are left out must not go through this. They are `0` and `size`, or `size - 1` and `-1` backwards.
    SliceBound { backwards: bool },
    /// `start: int, stop: int -> int`: the length of a slice whose bounds came from `SliceBound`. `step` is not 0.
    SliceLength { step: i64 },
    /// `start: int, stop: int, step: int -> int`: `len(range(start, stop, step))`.
    RangeLength,
    /// `bool, any value... ->`: unless the first is true, fails with this message, each `{}` filled with the next
    /// value.
    Require(Arc<str>),

    /// `int ->`: seeds the random generator, and starts counting its calls again.
    Seed,
    /// `-> seed: int, call: int`: the RNG state for one random call, after which it is advanced.
    AdvanceRng,
    /// `-> seed: int, call: int`: what `AdvanceRng` would give after this many others.
    PeekRng(i64),
    /// `seed: int, call: int ->`: sets the RNG state, so that a backward pass gets the same random numbers again.
    RestoreRng,

    /// `tensor -> number`. The tensor must have one element.
    Item,
    /// `-> tensor`
    Literal(Literal),
    /// `number... -> tensor`, filled in row-major order as [`Literal::from_numbers`] does.
    Pack { dtype: DType, shape: Vec<usize> },
    /// `path: str, given sizes: int... -> found sizes: int..., value`: one item of a file, mapped if it can be.
    Load(Arc<Load>),
    /// `path: str -> bool`: whether there is a file or folder there now.
    Exists,
    /// Work on the log that lets a backward pass see what its forward pass read from files.
    Log(LogOp),
    /// `path: str, tensor or number... ->`: writes a file of values with these names, or of one value without.
    Save(Arc<[Option<Arc<str>>]>),
    /// `tensor or number, tensor or number, rtol: float, atol: float ->`. The label names the pair in a failure.
    AssertClose(Arc<str>),
    /// `str -> n: int, u8[n]`
    Utf8,
    /// `u8 tensor -> str`. What is not UTF-8 becomes U+FFFD.
    FromUtf8,
    /// `str -> n: int, i64[n]`
    Encode(Tokenizer),
    /// `integer tensor -> str`. Special tokens are kept.
    Decode(Tokenizer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Progress {
    /// A loop with this many iterations starts, perhaps inside others.
    Start,
    /// The innermost loop has done this many iterations.
    Advance,
    /// The innermost loop is over.
    End,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LogOp {
    /// `the read's operands... -> entry: int`: advances the position by one entry. At the log's end it first runs the
    /// read, a `Load` or an `Exists`, and appends its results.
    Record(Arc<HostOp>),
    /// `entry: int -> the read's results...`
    Results,
    /// `-> position: int`
    Position,
    /// `position: int ->`
    Seek,
    /// `->`: empties the log.
    Clear,
}

/// What the compiler may do with an operation. Each allows less than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Effect {
    /// It may be merged with an equal one (CSE), hoisted out of a loop (LICM), and dropped if unused.
    Pure,
    /// It may be merged and dropped, but must not run where the program would not have run it.
    MayFail,
    /// It may be dropped if unused, but not merged or moved, since it reads state that can change.
    Reads,
    /// It always runs, in order.
    Writes,
}

impl HostOp {
    /// Its name in a profile, if it can take long enough to be worth timing.
    pub(crate) fn slow_work(&self) -> Option<&'static str> {
        match self {
            Self::Print => Some("print"),
            Self::Load(_) => Some("load"),
            Self::Log(LogOp::Record(read)) => read.slow_work(),
            Self::Save(_) => Some("save"),
            Self::AssertClose(_) => Some("assert_close"),
            Self::Encode(_) | Self::Decode(_) => Some("tokenizer"),
            _ => None,
        }
    }

    /// Whether its results depend on what is on the disk when it runs.
    pub fn reads_file(&self) -> bool {
        matches!(self, Self::Load(_) | Self::Exists)
    }

    pub fn effect(&self) -> Effect {
        let fails_if = |may_fail| if may_fail { Effect::MayFail } else { Effect::Pure };
        match self {
            Self::Unary(op) => fails_if(op.may_fail()),
            Self::Binary(op) => fails_if(op.may_fail()),
            Self::Pack { dtype, .. } => fails_if(dtype.is_integer()),
            Self::Constant(_) | Self::Literal(_) | Self::Select | Self::Find(_) => Effect::Pure,
            Self::Pick | Self::Lookup(_) => Effect::MayFail,
            Self::In | Self::Len | Self::Show | Self::Utf8 | Self::FromUtf8 => Effect::Pure,
            Self::SliceBound { .. } | Self::SliceLength { .. } => Effect::Pure,
            Self::CheckRange(_) | Self::Index | Self::RangeLength | Self::Item => Effect::MayFail,
            Self::Load(_) | Self::Exists | Self::PeekRng(_) => Effect::Reads,
            Self::Log(LogOp::Results | LogOp::Position) => Effect::Reads,
            Self::Log(LogOp::Record(_) | LogOp::Seek | LogOp::Clear) => Effect::Writes,
            Self::Concat | Self::Format(_) | Self::Encode(_) | Self::Decode(_) => Effect::MayFail,
            Self::Print | Self::Require(_) | Self::Seed | Self::AdvanceRng | Self::RestoreRng => Effect::Writes,
            Self::Progress(_) | Self::Save(_) | Self::AssertClose(_) => Effect::Writes,
        }
    }
}

/// As in IR text, where the operands and the types of the results follow.
impl fmt::Display for HostOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_LITERAL_ELEMENTS: usize = 16;
        match self {
            Self::Constant(constant) => write!(f, "const {constant}"),
            Self::Unary(op) => f.write_str(op.name()),
            Self::Binary(op) => f.write_str(op.name()),
            Self::Select => f.write_str("select"),
            Self::Pick => f.write_str("pick"),
            Self::Lookup(table) => write!(f, "lookup {table}"),
            Self::Find(table) => write!(f, "find {table}"),
            Self::CheckRange(dtype) => write!(f, "check_range({dtype})"),
            Self::Concat => f.write_str("concat"),
            Self::In => f.write_str("in"),
            Self::Len => f.write_str("len"),
            Self::Show => f.write_str("show"),
            Self::Format(spec) => write!(f, "format \"{spec}\""),
            Self::Print => f.write_str("print"),
            Self::Progress(Progress::Start) => f.write_str("start_progress"),
            Self::Progress(Progress::Advance) => f.write_str("advance_progress"),
            Self::Progress(Progress::End) => f.write_str("end_progress"),
            Self::Index => f.write_str("index"),
            Self::SliceBound { backwards: false } => f.write_str("slice_bound"),
            Self::SliceBound { backwards: true } => f.write_str("slice_bound_backwards"),
            Self::SliceLength { step: 1 } => f.write_str("slice_length"),
            Self::SliceLength { step } => write!(f, "slice_length(step {step})"),
            Self::RangeLength => f.write_str("range_length"),
            Self::Require(message) => write!(f, "require {}", Constant::Str(message.clone())),
            Self::Seed => f.write_str("seed"),
            Self::RestoreRng => f.write_str("restore_rng"),
            Self::AdvanceRng => f.write_str("advance_rng"),
            Self::PeekRng(others) => write!(f, "peek_rng after {others}"),
            Self::Item => f.write_str("item"),
            Self::Literal(literal) => match literal.to_tensor() {
                small if small.element_count() <= MAX_LITERAL_ELEMENTS => {
                    write!(f, "literal {}", HostValue::Tensor(small))
                }
                large => write!(f, "literal <{} elements>", large.element_count()),
            },
            Self::Pack { .. } => f.write_str("pack"),
            Self::Load(load) => match &load.name {
                Some(name) => write!(f, "load {name:?} from"),
                None => f.write_str("load"),
            },
            Self::Exists => f.write_str("exists"),
            Self::Log(op) => op.fmt(f),
            Self::Save(_) => f.write_str("save"),
            Self::AssertClose(_) => f.write_str("assert_close"),
            Self::Utf8 => f.write_str("utf8"),
            Self::FromUtf8 => f.write_str("from_utf8"),
            Self::Encode(tokenizer) => write!(f, "encode {:?}", tokenizer.file_name),
            Self::Decode(tokenizer) => write!(f, "decode {:?}", tokenizer.file_name),
        }
    }
}

impl fmt::Display for LogOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record(read) => write!(f, "log {read}"),
            Self::Results => f.write_str("logged"),
            Self::Position => f.write_str("log_position"),
            Self::Seek => f.write_str("seek_log"),
            Self::Clear => f.write_str("clear_log"),
        }
    }
}
