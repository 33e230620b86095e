//! The operations, in families: tensor primitives, control flow, host work, transfers, and what the passes schedule.
//!
//! Each operation's comment starts with `operands -> results`.

use tl_runtime::host::{Effect, HostOp};

use super::{Launch, Primitive, Schedule, Size, Value, Window};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Work on tensors, which fusion turns into kernels.
    Primitive(Primitive),
    Control(Control),
    /// Numbers, strings, files and output. Tensors among its results are on the CPU.
    Host(HostOp),
    /// `-> int`: the value of a size.
    Evaluate(Size),
    Transfer(Transfer),
    /// It exists only inside `grad`, and no pass sees one.
    Hint(Hint),
    /// Launches, buffers, streams and events, which exist only after fusion.
    Schedule(Schedule),
}

/// What changes no value, and tells `grad` how to differentiate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hint {
    /// `value, surrogate -> value`, whose gradient passes to the surrogate, or stops if there is none.
    Surrogate,
    /// `values..., arguments... -> values...`, whose gradients pass to the arguments. Its block takes its results and
    /// then their cotangents, and yields the arguments' cotangents.
    Custom,
    /// `->`. The backward pass computes again what lies between this and its `CheckpointEnd`, in the same block.
    Checkpoint,
    CheckpointEnd,
}

/// Structured control flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Control {
    /// `bool -> results`, with two blocks that have no parameters and yield the results.
    If,
    /// `iterations: int, carried... -> carried...`. Its block takes the iteration's number and the carried values. It
    /// yields whether to go on, and their next values.
    For,
    /// `bool, carried... -> carried...`. While the bool holds, its block takes the carried values, and yields the bool
    /// and their next values.
    While,
    /// `repeat: int -> float`: the median seconds that its block takes, after one warm-up. The block computes all that
    /// it yields each time, and shares no work with the code around it.
    Timed,
    /// `values... ->`, the end of a block.
    Yield,
}

/// A change of where a tensor is, before it is given a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    /// `tensor -> tensor` with the result's placement. The `copies` pass makes it a copy, or drops it if the tensor is
    /// there already.
    Place,
    /// `tensor -> tensor` on another device.
    Copy,
    /// `CPU tensor -> GPU tensor`: a copy that the program did not ask to keep there. It may be made again for each use.
    Borrow,
    /// `GPU chunk, CPU tensor, offset: int -> CPU tensor`: downloads the chunk to that byte offset of a tensor that
    /// nothing else holds.
    CopyInto,
    /// `CPU tensor -> CPU tensor` in page-locked memory. It costs nothing if the operand is there already.
    Pin,
}

impl Op {
    /// The operation's effect, which limits how the compiler may move or drop it. The effects of its blocks are not
    /// counted.
    pub fn effect(&self) -> Effect {
        match self {
            Self::Primitive(primitive) if primitive.properties().may_fail => Effect::MayFail,
            Self::Primitive(_) | Self::Transfer(_) | Self::Hint(Hint::Surrogate) => Effect::Pure,
            Self::Control(Control::If | Control::For | Control::Timed) | Self::Hint(_) => Effect::Reads,
            // A `while` may never end, which the program can see.
            Self::Control(Control::While | Control::Yield) => Effect::Writes,
            Self::Host(op) => op.effect(),
            Self::Evaluate(_) => Effect::MayFail,
            Self::Schedule(op) => op.effect(),
        }
    }

    pub fn as_primitive(&self) -> Option<&Primitive> {
        if let Self::Primitive(primitive) = self { Some(primitive) } else { None }
    }

    pub fn as_launch(&self) -> Option<&Launch> {
        if let Self::Schedule(Schedule::Launch(launch)) = self { Some(launch) } else { None }
    }

    pub fn is_primitive(&self) -> bool {
        self.as_primitive().is_some()
    }

    /// Whether it only shows its operand's elements in another arrangement.
    pub fn is_view(&self) -> bool {
        matches!(self, Self::Primitive(Primitive::View(_) | Primitive::Reshape))
    }

    /// The window of a view that has one.
    pub fn view_window(&self) -> Option<&Window> {
        if let Self::Primitive(Primitive::View(view)) = self { Some(&view.0) } else { None }
    }

    /// Whether it moves data between devices, and has no stream yet.
    pub fn is_copy(&self) -> bool {
        matches!(self, Self::Transfer(Transfer::Copy | Transfer::Borrow | Transfer::CopyInto))
    }

    pub fn is_async_copy(&self) -> bool {
        matches!(self, Self::Schedule(Schedule::CopyAsync | Schedule::CopyIntoAsync))
    }

    pub fn reads_clock(&self) -> bool {
        matches!(self, Self::Host(op) if op.reads_clock())
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, Self::Control(Control::For | Control::While))
    }

    pub fn is_if(&self) -> bool {
        *self == Self::Control(Control::If)
    }

    pub fn is_yield(&self) -> bool {
        *self == Self::Control(Control::Yield)
    }

    /// The run-time numbers that it mentions, other than as operands.
    pub fn numbers(&self) -> Vec<Value> {
        match self {
            Self::Primitive(primitive) => primitive.numbers(),
            Self::Evaluate(size) => size.symbols().collect(),
            Self::Schedule(op) => op.numbers(),
            Self::Control(_) | Self::Host(_) | Self::Transfer(_) | Self::Hint(_) => Vec::new(),
        }
    }

    pub fn replace_numbers(&mut self, replacement: &impl Fn(Value) -> Value) {
        match self {
            Self::Primitive(primitive) => primitive.replace_numbers(replacement),
            Self::Evaluate(size) => size.replace_symbols(replacement),
            Self::Schedule(op) => op.replace_numbers(replacement),
            Self::Control(_) | Self::Host(_) | Self::Transfer(_) | Self::Hint(_) => {}
        }
    }
}

impl<P: Into<Primitive>> From<P> for Op {
    fn from(primitive: P) -> Self {
        Self::Primitive(primitive.into())
    }
}
