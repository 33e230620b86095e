//! The operations of a scheduled program: kernel launches, buffers, the residency cache, streams and events.

use tl_kernels::{Dim, ScalarType};
use tl_runtime::device::{DeviceId, Stream};
use tl_runtime::host::Effect;
use tl_runtime::plan::{CheckKind, Destination};

use super::{Size, Value};
use crate::source::Span;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Schedule {
    /// `inputs..., other targets of updates... -> outputs...`
    Launch(Box<Launch>),

    /// `tensor -> tensor` of another shape, which shares its buffer.
    Alias,
    /// `CPU tensor -> CPU tensor` of its elements from this position on, read where they are.
    Part(Size),
    /// `-> tensor` whose elements are yet to be written.
    Allocate,
    /// `tensors or cache slots... ->`: nothing uses them any more.
    Free,

    /// `-> cache slot`, empty at first.
    CacheSlot,
    /// `cache slot, keys: numbers... -> tensor`: the slot's entry if it has these keys, or else the upload that its
    /// block yields. Later kernels wait for either. It stays in the slot if it is used again, which is expected after
    /// `reuse_distance` other fetches. If there are keys too, the slot keeps an entry for each. The block may also just
    /// yield a tensor that is on the GPU already, to leave it in the slot.
    Fetch { reuse_distance: Option<u64> },
    /// `cache slot ->`: its block yields an upload and keys, which become the slot's entry. If the block fails, there
    /// is none.
    Prefetch,

    /// `tensor -> tensor`: queues a copy on the upload stream of the GPU that it goes to, or else on the download stream
    /// of the one that it comes from. On the host it passes through pinned staging, a piece at a time.
    CopyAsync,
    /// Queues a [`Transfer::CopyInto`](super::Transfer::CopyInto) in the same way.
    CopyIntoAsync,
    /// `-> event` that happens when the work now on this stream has run.
    Record(DeviceId, Stream),
    /// `event ->`: later work on this stream waits for it.
    Wait(DeviceId, Stream),
    /// `events... ->`: the host waits for them, for this reason.
    Sync(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Launch {
    /// A position in [`super::Function::kernels`].
    pub kernel: usize,
    pub numbers: Vec<Argument>,
    /// Which buffer each output goes to.
    pub destinations: Vec<Destination>,
    /// The kind and source span of each of the kernel's run-time checks.
    pub checks: Vec<(CheckKind, Span)>,
    /// The places of all the operations that were fused into it.
    pub spans: Vec<Span>,
    /// The one that its time is charged to: that of its product, if it has one, or else that of its last operation.
    pub main_span: Span,
}

/// A number that a kernel takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Size(Size),
    Number(Value, ScalarType),
}

impl Schedule {
    pub(super) fn effect(&self) -> Effect {
        match self {
            Self::Alias => Effect::Pure,
            Self::Launch(_) | Self::Part(_) => Effect::MayFail,
            Self::Allocate | Self::CacheSlot | Self::Fetch { .. } => Effect::Reads,
            Self::Free | Self::Prefetch | Self::CopyAsync | Self::CopyIntoAsync => Effect::Writes,
            Self::Record(..) | Self::Wait(..) | Self::Sync(_) => Effect::Writes,
        }
    }

    pub(super) fn numbers(&self) -> Vec<Value> {
        match self {
            Self::Launch(launch) => launch.numbers.iter().flat_map(Argument::values).collect(),
            Self::Part(start) => start.symbols().collect(),
            Self::Alias | Self::Allocate | Self::Free => Vec::new(),
            Self::CacheSlot | Self::Fetch { .. } | Self::Prefetch => Vec::new(),
            Self::CopyAsync | Self::CopyIntoAsync | Self::Record(..) | Self::Wait(..) | Self::Sync(_) => Vec::new(),
        }
    }

    pub(super) fn replace_numbers(&mut self, replacement: &impl Fn(Value) -> Value) {
        match self {
            Self::Launch(launch) => launch.numbers.iter_mut().for_each(|argument| match argument {
                Argument::Size(size) => size.replace_symbols(replacement),
                Argument::Number(value, _) => *value = replacement(*value),
            }),
            Self::Part(start) => start.replace_symbols(replacement),
            Self::Alias | Self::Allocate | Self::Free => {}
            Self::CacheSlot | Self::Fetch { .. } | Self::Prefetch => {}
            Self::CopyAsync | Self::CopyIntoAsync | Self::Record(..) | Self::Wait(..) | Self::Sync(_) => {}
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
