//! The host operations, with their operands, results and effects.

use std::fmt;
use std::sync::Arc;

use tl_kernels::DType;

use super::{BinaryOp, ListOp, Table, TextOp, UnaryOp};
use crate::files::{ChatTemplate, Load, Save, Tokenizer};
use crate::value::{Constant, FormatSpec, HostValue, Literal, Outline};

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
    Text(TextOp),
    List(ListOp),
    /// `str[n] -> str[m], i64[n]`: the different items, sorted, and the position of each item among those.
    Unique,
    /// `leaves... -> str`
    ToJson(Arc<Outline>),
    /// `text: str, given sizes: int... -> found sizes: int..., value`: one item of a JSON text.
    ParseJson(Arc<Load>),
    /// `any value, or the two parts of a complex tensor -> str`: what `print` writes for it.
    Show,
    /// `number or str -> str`: what `f"{value:spec}"` gives.
    Format(FormatSpec),
    /// `str... ->`: writes the operands with nothing between or after them, and flushes.
    Print(OutputStream),
    /// `-> int`: more lines than any input has. Only the run knows it, so a dry run takes the loop's length as unknown.
    InputBound,
    /// `count: int -> str[n]`: the next lines of standard input. There are fewer only at its end.
    Input,
    /// `-> float`: seconds on a monotonic clock. The plan waits for every device first.
    Now,
    /// `status: int ->`: ends the run. The status is from 0 to 255.
    Exit,
    /// `int or nothing ->`: updates the bar of a loop over `progress`.
    Progress(Progress),

    /// `index: int, size: int -> int` in `0..size`. A negative index counts from the end.
    Index,
    /// `bound: int, size: int -> int`: the start or stop of a slice, wrapped and clamped as Python does, to `0..=size`
    /// or, for a negative step, to `-1..size`.
    ///
    /// Bounds that are left out must not go through this. They are `0` and `size`, or `size - 1` and `-1` backwards.
    SliceBound {
        backwards: bool,
    },
    /// `start: int, stop: int -> int`: the length of a slice whose bounds came from `SliceBound`. `step` is not 0.
    SliceLength {
        step: i64,
    },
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
    Pack {
        dtype: DType,
        shape: Vec<usize>,
    },
    /// `path: str, given sizes: int... -> found sizes: int..., value`: one item of a file, mapped if it can be.
    Load(Arc<Load>),
    /// `path: str -> bool`: whether there is a file or folder there now.
    Exists,
    /// `pattern: str -> str[n]`
    Glob,
    /// `path: str -> str[n]`. The path `-` gives the rest of standard input.
    Lines,
    /// `path: str ->`: fails if the run has saved to this file, which the compiler has read as constants.
    CheckUnsaved,
    /// Work on the log that lets a backward pass see what its forward pass read from files.
    Log(LogOp),
    /// `path: str, leaves... ->`
    Save(Arc<Save>),
    /// `path: str, title: str, is_logarithmic: bool, a tensor for each name..., x: tensor or nothing ->`
    Plot(Arc<[Arc<str>]>),
    /// `f32 or f64 tensor, from: int, to: int -> tensor`: the signal along the last dimension, at another rate.
    Resample,
    /// `tensor or number, tensor or number, rtol: float, atol: float ->`. The label names the pair in a failure.
    AssertClose(Arc<str>),
    /// `str -> n: int, u8[n]`
    Utf8,
    /// `u8 tensor -> str`. What is not UTF-8 becomes U+FFFD.
    FromUtf8,
    /// `adds_special_tokens: bool, text: str, pair: str or nothing -> n: int, i64[n]`
    Encode(Tokenizer),
    /// `max_length: int, texts: str[n], pairs: str[n] or nothing -> longest: int, i64[3, n, longest]`: the ids, the
    /// mask and the type ids.
    EncodeBatch(Tokenizer),
    /// `integer tensor, skips_special_tokens: bool, start: int or nothing -> str`. `start` is at most the ids' count.
    Decode(Tokenizer),
    /// `adds_generation_prompt: bool, the messages' leaves... -> str`
    Chat(ChatTemplate, Arc<Outline>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OutputStream {
    Stdout,
    Stderr,
}

impl OutputStream {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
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
    /// read, such as a `Load`, and appends its results.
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
            Self::Print(_) => Some("print"),
            Self::Glob => Some("glob"),
            Self::Lines | Self::Input => Some("lines"),
            Self::Plot(_) => Some("plot"),
            Self::Resample => Some("resample"),
            Self::Unique => Some("unique"),
            Self::ToJson(_) | Self::ParseJson(_) => Some("json"),
            Self::Load(_) => Some("load"),
            Self::Log(LogOp::Record(read)) => read.slow_work(),
            Self::Save(_) => Some("save"),
            Self::AssertClose(_) => Some("assert_close"),
            Self::Encode(_) | Self::EncodeBatch(_) | Self::Decode(_) | Self::Chat(..) => Some("tokenizer"),
            _ => None,
        }
    }

    /// Whether its results depend on when it runs, since they come from the disk or the clock.
    pub fn reads_world(&self) -> bool {
        matches!(self, Self::Load(_) | Self::Exists | Self::Glob | Self::Lines | Self::Now)
    }

    pub fn reads_clock(&self) -> bool {
        matches!(self, Self::Now) || matches!(self, Self::Log(LogOp::Record(read)) if read.reads_clock())
    }

    /// Whether it needs the machine's files, their formats, or standard input.
    pub(super) fn uses_files(&self) -> bool {
        matches!(self, Self::Load(_) | Self::Exists | Self::Glob | Self::Lines | Self::CheckUnsaved | Self::Save(_))
            || matches!(self, Self::Plot(_) | Self::ParseJson(_) | Self::InputBound | Self::Input)
    }

    pub fn effect(&self) -> Effect {
        let fails_if = |may_fail| if may_fail { Effect::MayFail } else { Effect::Pure };
        match self {
            Self::Unary(op) => fails_if(op.may_fail()),
            Self::Binary(op) => fails_if(op.may_fail()),
            Self::Pack { dtype, .. } => fails_if(dtype.is_integer()),
            Self::Constant(_) | Self::Literal(_) | Self::Select | Self::Find(_) => Effect::Pure,
            Self::Pick | Self::Lookup(_) => Effect::MayFail,
            Self::In | Self::Show | Self::Utf8 | Self::FromUtf8 => Effect::Pure,
            Self::Text(op) => fails_if(*op != TextOp::Len),
            Self::List(op) => fails_if(*op != ListOp::Len),
            Self::Unique | Self::ToJson(_) | Self::ParseJson(_) | Self::Resample => Effect::MayFail,
            Self::EncodeBatch(_) | Self::Chat(..) => Effect::MayFail,
            Self::Glob | Self::Lines | Self::InputBound => Effect::Reads,
            Self::Input | Self::Now | Self::Exit | Self::CheckUnsaved | Self::Plot(_) => Effect::Writes,
            Self::SliceBound { .. } | Self::SliceLength { .. } => Effect::Pure,
            Self::CheckRange(_) | Self::Index | Self::RangeLength | Self::Item => Effect::MayFail,
            Self::Load(_) | Self::Exists | Self::PeekRng(_) => Effect::Reads,
            Self::Log(LogOp::Results | LogOp::Position) => Effect::Reads,
            Self::Log(LogOp::Record(_) | LogOp::Seek | LogOp::Clear) => Effect::Writes,
            Self::Concat | Self::Format(_) | Self::Encode(_) | Self::Decode(_) => Effect::MayFail,
            Self::Print(_) | Self::Require(_) | Self::Seed | Self::AdvanceRng | Self::RestoreRng => Effect::Writes,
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
            Self::Text(op) => f.write_str(op.name()),
            Self::List(op) => f.write_str(op.name()),
            Self::Unique => f.write_str("unique"),
            Self::ToJson(_) => f.write_str("to_json"),
            Self::ParseJson(load) => match &load.name {
                Some(name) => write!(f, "parse_json {name:?} from"),
                None => f.write_str("parse_json"),
            },
            Self::Show => f.write_str("show"),
            Self::Format(spec) => write!(f, "format \"{spec}\""),
            Self::Print(OutputStream::Stdout) => f.write_str("print"),
            Self::Print(OutputStream::Stderr) => f.write_str("print_to_stderr"),
            Self::InputBound => f.write_str("input_bound"),
            Self::Input => f.write_str("input"),
            Self::Now => f.write_str("now"),
            Self::Exit => f.write_str("exit"),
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
            Self::Glob => f.write_str("glob"),
            Self::Lines => f.write_str("lines"),
            Self::CheckUnsaved => f.write_str("check_unsaved"),
            Self::Save(save) => f.write_str(if save.appends { "append" } else { "save" }),
            Self::Plot(names) => write!(f, "plot {names:?}"),
            Self::Resample => f.write_str("resample"),
            Self::AssertClose(_) => f.write_str("assert_close"),
            Self::Utf8 => f.write_str("utf8"),
            Self::FromUtf8 => f.write_str("from_utf8"),
            Self::Encode(tokenizer) => write!(f, "encode {:?}", tokenizer.file_name),
            Self::EncodeBatch(tokenizer) => write!(f, "encode_batch {:?}", tokenizer.file_name),
            Self::Chat(template, _) => write!(f, "chat {:?}", template.file_name),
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
