//! The operations: a few tensor primitives, host work, control flow, and what the passes turn them into.

use tl_kernels::{BinaryOp, Dim, ReduceOp, ScalarType, UnaryOp};
use tl_runtime::device::{DeviceId, Stream};
use tl_runtime::host::{Effect, HostOp};
use tl_runtime::plan::{CheckKind, Destination};

use super::{Size, Value, Window};
use crate::source::Span;

/// Each variant's comment starts with `operands -> results`. A tensor operation takes the shape, dtype and device of
/// what it makes from its result's type. It neither broadcasts nor promotes: views and casts say that.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Numbers, strings, files and output. Tensors among its results are on the CPU.
    Host(HostOp),
    /// `-> int`
    Evaluate(Size),

    /// `number -> tensor`, with that number, converted to the dtype, in every element.
    Fill,
    /// `-> i64 tensor`, where each element is its own position along this axis.
    Iota(usize),
    /// `tensors of the result's shape, or numbers -> tensor`. A number is converted to the type that the tensors beside
    /// it are computed in, without rounding to their dtype. The result is always rounded to its own.
    Map(Elementwise),
    /// `tensor -> tensor` without these dimensions, which are in ascending order.
    Reduce(ReduceOp, Vec<usize>),
    /// `[batch..., m, k], [batch..., k, n] -> [batch..., m, n]`
    Contract,
    /// `[batch..., q, d], [batch..., k, d], [batch..., k, f], scale: float -> [batch..., q, f]`, and optionally a fifth
    /// operand, a bool or float mask `[batch..., q, k]`. See [`tl_kernels::Attention`].
    Attention { diagonal: Option<Size> },
    /// `tensor -> tensor`, seen through a window.
    View(Window),
    /// `tensor -> tensor` with the same elements in the same order.
    Reshape,
    /// `source, integer tensors of the result's shape... -> tensor`, with a pick for each dimension of the source.
    /// An index out of range is a run-time error; a negative one counts from the end if it `wraps`.
    Gather { picks: Vec<Pick>, wraps: bool },
    /// `target, value -> target` with `value` in place of what the window shows. The window shows no element twice.
    Update(Window),
    /// `seed: int, call: int -> i32 tensor` of random bits. See [`tl_kernels::Routine::RandomBits`].
    RandomBits,
    /// `tensor -> tensor`: the inclusive sums or products along this dimension. Not for bools.
    Scan(ReduceOp, usize),
    /// `tensor -> i64 tensor`: the positions that put the last dimension in order. NaN is the greatest value, -0.0
    /// equals 0.0, and equal elements keep their order.
    Sort { descending: bool },
    /// `target [t, w], positions i64[n], values [n, w] -> target` with row `positions[i]` set to `values[i]`, or
    /// increased by it. The last write wins, adding bools is `or`, and a position outside `0..t` is skipped.
    Scatter { adds: bool },
    /// `tensor -> tensor` with another placement. A chunk's download is `chunk, whole, offset: int -> whole`, which
    /// fills a tensor that nothing else holds, from that byte on.
    Copy,
    /// `CPU tensor -> GPU tensor`: a copy that the program did not ask to keep there. It may be made again for each
    /// use.
    Borrow,
    /// `CPU tensor -> CPU tensor` in page-locked memory. It costs nothing if the operand is there already.
    Pin,
    /// `value, surrogate -> value`, whose gradient passes to the surrogate, or with none stops. It exists only inside
    /// `grad`, and no pass sees one.
    Surrogate,

    /// `bool -> results`, with two blocks that have no parameters and yield the results.
    If,
    /// `iterations: int, carried... -> carried...`. Its block takes the iteration's number and the carried values, and
    /// yields whether to go on, a bool, and their next values.
    For,
    /// `bool, carried... -> carried...`. While the bool holds, its block takes the carried values, and yields the bool
    /// and their next values.
    While,
    /// `repeat: int -> float`: the median seconds that its block takes, after one warm-up. The block computes all that
    /// it yields each time, and shares no work with the code around it.
    Timed,
    /// `values... ->`, the end of a nested block.
    Yield,

    /// `-> tensor` that an earlier program kept, at this position among those that the run is given. If it is
    /// unplaced, it is on the default device. Only the REPL's programs have these, at their start.
    Recall(usize),
    /// `values... ->`: hands them to later programs. A tensor stays where it is, and an unplaced one must be on the
    /// default device. Only the REPL's programs have this, at their end.
    Keep,

    /// `inputs..., other targets of updates... -> outputs...`
    Launch(Box<Launch>),

    /// `CPU tensor -> CPU tensor` of its elements from this position on, read where they are.
    Part(Size),
    /// `-> tensor` whose elements are yet to be written.
    Allocate,

    /// `-> shelf`, empty at first.
    Shelf,
    /// `shelf, keys: numbers... -> tensor`: what is on the shelf if it was put there with these keys, or else the
    /// upload that its block yields. Later kernels wait for either. It is left on the shelf if it is wanted again,
    /// which is expected after so many fetches.
    Fetch { again_in: Option<u64> },
    /// `shelf ->`: its block yields an upload and keys, which are put on the shelf. If the block fails, nothing is.
    SendAhead,

    /// `tensor -> tensor`: queues a copy on the upload stream of the GPU that it goes to, or else on the download
    /// stream of the one that it comes from. On the host it passes through pinned staging, a piece at a time.
    CopyAsync,
    /// `-> event` that happens when the work now on this stream has run.
    Record(DeviceId, Stream),
    /// `event ->`: later work on this stream waits for it.
    Wait(DeviceId, Stream),
    /// `events... ->`: the host waits for them, for this reason.
    Sync(&'static str),
    /// `tensors or shelves... ->`: nothing uses them any more.
    Free,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elementwise {
    Unary(UnaryOp),
    /// An integer `FloorDiv` or `Mod` by zero is a run-time error.
    Binary(BinaryOp),
    /// `bool tensor, if true, if false`
    Select,
    /// To the result's dtype.
    Cast,
    /// `bool tensor, tensor`: the second, and a run-time error of this kind where the first is false.
    Checked(CheckKind),
}

/// Where a gather finds its position along one dimension of the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pick {
    /// The element's own position along this axis of the result.
    Axis(usize),
    /// The element of the operand at this position, which is at least 1.
    Operand(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Launch {
    /// A position in [`super::Program::kernels`].
    pub kernel: usize,
    pub numbers: Vec<Argument>,
    /// One for each output.
    pub destinations: Vec<Destination>,
    /// What each of the kernel's checks is about.
    pub checks: Vec<(CheckKind, Span)>,
    /// Of all that was fused.
    pub spans: Vec<Span>,
}

/// A number that a kernel takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Size(Size),
    Number(Value, ScalarType),
}

impl Op {
    /// What the compiler may do with it. What its blocks do is not counted.
    pub fn effect(&self) -> Effect {
        match self {
            Self::Host(op) => op.effect(),
            Self::Fill | Self::Iota(_) | Self::View(_) | Self::Reshape | Self::Update(_) => Effect::Pure,
            Self::Reduce(..) | Self::Contract | Self::Attention { .. } => Effect::Pure,
            Self::Copy | Self::Borrow | Self::Pin => Effect::Pure,
            Self::Map(Elementwise::Binary(BinaryOp::FloorDiv | BinaryOp::Mod)) => Effect::MayFail,
            Self::Map(Elementwise::Checked(_)) => Effect::MayFail,
            Self::Map(_) | Self::Surrogate => Effect::Pure,
            Self::RandomBits | Self::Scan(..) | Self::Sort { .. } | Self::Scatter { .. } => Effect::Pure,
            Self::Evaluate(_) | Self::Gather { .. } | Self::Launch(_) | Self::Part(_) => Effect::MayFail,
            Self::If | Self::For | Self::Timed | Self::Allocate | Self::Shelf | Self::Fetch { .. } => Effect::Reads,
            Self::Recall(_) => Effect::Reads,
            Self::Keep => Effect::Writes,
            // A `while` may never end, which the program can see.
            Self::While | Self::Yield | Self::Free | Self::SendAhead => Effect::Writes,
            Self::CopyAsync | Self::Record(..) | Self::Wait(..) | Self::Sync(_) => Effect::Writes,
        }
    }

    pub fn is_view(&self) -> bool {
        matches!(self, Self::View(_) | Self::Reshape)
    }

    pub fn is_copy(&self) -> bool {
        matches!(self, Self::Copy | Self::Borrow)
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, Self::For | Self::While)
    }

    /// Whether it is a primitive that is never fused, but is a kernel by itself.
    pub fn is_routine(&self) -> bool {
        matches!(self, Self::RandomBits | Self::Scan(..) | Self::Sort { .. } | Self::Scatter { .. })
    }

    /// Whether it is a tensor primitive, which fusion turns into a kernel or a part of one.
    pub fn is_primitive(&self) -> bool {
        self.is_view()
            || self.is_routine()
            || matches!(self, Self::Fill | Self::Iota(_) | Self::Map(_) | Self::Gather { .. } | Self::Update(_))
            || matches!(self, Self::Reduce(..) | Self::Contract | Self::Attention { .. })
    }

    /// The run-time numbers that it mentions, other than as operands.
    pub fn numbers(&self) -> Vec<Value> {
        match self {
            Self::Evaluate(size) | Self::Part(size) | Self::Attention { diagonal: Some(size) } => {
                size.symbols().collect()
            }
            Self::View(window) | Self::Update(window) => window.symbols().collect(),
            Self::Launch(launch) => launch.numbers.iter().flat_map(Argument::values).collect(),
            _ => Vec::new(),
        }
    }

    pub fn replace_numbers(&mut self, replacement: &impl Fn(Value) -> Value) {
        match self {
            Self::Evaluate(size) | Self::Part(size) | Self::Attention { diagonal: Some(size) } => {
                size.replace_symbols(replacement)
            }
            Self::View(window) | Self::Update(window) => window.replace_symbols(replacement),
            Self::Launch(launch) => launch.numbers.iter_mut().for_each(|argument| match argument {
                Argument::Size(size) => size.replace_symbols(replacement),
                Argument::Number(value, _) => *value = replacement(*value),
            }),
            _ => {}
        }
    }
}

impl Launch {
    /// An extent, stride or offset of its kernel.
    pub fn size_of(&self, dim: Dim) -> Size {
        match dim {
            Dim::Const(value) => value.into(),
            Dim::Number(position) => match &self.numbers[position] {
                Argument::Size(size) => size.clone(),
                Argument::Number(value, _) => (*value).into(),
            },
        }
    }
}

impl Argument {
    fn values(&self) -> Vec<Value> {
        match self {
            Self::Size(size) => size.symbols().collect(),
            Self::Number(value, _) => vec![*value],
        }
    }
}
