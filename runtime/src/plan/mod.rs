//! A plan: everything that a call of a compiled function does, in order, with every decision already made.
//!
//! Steps read and write numbered registers, each of which holds a number, a string, a buffer, a slot of the residency
//! cache or an event. The compiler writes a [`Draft`], and only [`Plan::verify`] can make that into a plan.

mod verify;

use std::ops::Deref;
use std::sync::Arc;

use tl_kernels::{DType, Kernel, ScalarType};

use crate::device::{DeviceId, Stream};
use crate::host::HostOp;
use crate::value::Kind;

/// A copy between the host and a GPU goes in pieces of at most this size.
pub const PIECE_BYTES: usize = 8 << 20;

/// A verified draft, which can be read but no longer changed.
pub struct Plan {
    draft: Draft,
    /// When each launch site's bounds are checked.
    pub(crate) bounds: Vec<Bounds>,
    /// How deeply its blocks nest.
    pub(crate) depth: usize,
}

/// When a launch site's accesses are checked against the sizes of its buffers.
pub(crate) enum Bounds {
    /// Its shapes are constant, and it stays within inputs of these sizes in bytes.
    Checked(Vec<usize>),
    AtLaunch,
}

impl Deref for Plan {
    type Target = Draft;

    fn deref(&self) -> &Draft {
        &self.draft
    }
}

#[derive(Default)]
pub struct Draft {
    pub registers: usize,
    /// How many steps there are. Their origins count from 0, with a step's before those of its blocks.
    pub steps: usize,
    pub kernels: Vec<Arc<Kernel>>,
    pub launches: Vec<LaunchSite>,
    pub transfers: Vec<TransferSite>,
    pub syncs: Vec<SyncSite>,
    /// The kind and origin of each run-time check of each launch.
    pub checks: Vec<(CheckKind, Origin)>,
    /// Every GPU that a step mentions, with the first step that does.
    pub gpus: Vec<(u32, Origin)>,
    /// The type of each of the body's parameters. A tensor's sizes may name the int parameters.
    pub parameters: Vec<Type>,
    /// The type of each value that the body yields.
    pub results: Vec<Type>,
    pub body: Block,
}

impl Draft {
    pub fn gpu_ids(&self) -> impl Iterator<Item = DeviceId> {
        self.gpus.iter().map(|&(ordinal, _)| DeviceId::Cuda(ordinal))
    }
}

pub enum Type {
    Plain(Kind),
    Tensor(TensorType, DeviceId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub usize);

/// A place in the program. The runtime only passes it back in errors, and the compiler maps it to a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin(pub usize);

pub struct Step {
    pub action: Action,
    pub operands: Vec<Register>,
    /// The operands that the step empties. A buffer goes back to its pool when no register holds it.
    pub moved: Vec<Register>,
    pub results: Vec<Register>,
    pub origin: Origin,
}

/// Operands and results are those of the IR operation of the same name.
pub enum Action {
    Host {
        op: HostOp,
        /// The type of each operand that is a tensor, in order.
        tensors: Vec<TensorType>,
        results: Vec<Type>,
    },
    Evaluate(Size),
    /// The result holds the operand's buffer.
    Alias,
    /// A position in [`Draft::launches`].
    Launch(usize),
    If(Block, Block),
    For(Block),
    While(Block),
    Timed(Block),
    Part {
        start: Size,
        bytes: Size,
    },
    /// Allocates a buffer of this many bytes.
    Allocate(DeviceId, Size),
    Pin,
    CacheSlot(DeviceId),
    Fetch {
        upload: Block,
        reuse_distance: Option<u64>,
    },
    Prefetch(Block),
    /// A position in [`Draft::transfers`].
    CopyAsync(usize),
    CopyIntoAsync(usize),
    Record(DeviceId, Stream),
    Wait(DeviceId, Stream),
    /// A position in [`Draft::syncs`].
    Sync(usize),
    /// Only empties its operands' registers.
    Free,
}

#[derive(Default)]
pub struct Block {
    pub parameters: Vec<Register>,
    pub steps: Vec<Step>,
    pub yielded: Vec<Register>,
    /// The registers that the block empties as it yields.
    pub moved: Vec<Register>,
}

impl Action {
    pub(crate) fn blocks(&self) -> impl Iterator<Item = &Block> {
        let blocks = match self {
            Self::If(then, otherwise) => [Some(then), Some(otherwise)],
            Self::For(body) | Self::While(body) | Self::Timed(body) => [Some(body), None],
            Self::Fetch { upload, .. } | Self::Prefetch(upload) => [Some(upload), None],
            Self::Host { .. }
            | Self::Evaluate(_)
            | Self::Alias
            | Self::Launch(_)
            | Self::Part { .. }
            | Self::Allocate(..)
            | Self::Pin
            | Self::CacheSlot(_)
            | Self::CopyAsync(_)
            | Self::CopyIntoAsync(_)
            | Self::Record(..)
            | Self::Wait(..)
            | Self::Sync(_)
            | Self::Free => [None, None],
        };
        blocks.into_iter().flatten()
    }
}

impl Block {
    /// Visits every step, an outer one before those inside it.
    pub(crate) fn walk(&self, visit: &mut impl FnMut(&Step)) {
        for step in &self.steps {
            visit(step);
            step.action.blocks().for_each(|block| block.walk(visit));
        }
    }
}

pub struct TensorType {
    pub dtype: DType,
    pub shape: Vec<Size>,
}

/// A sum of terms, each a coefficient times the ints in some registers.
pub struct Size(pub Vec<(i128, Vec<Register>)>);

impl Size {
    /// `None` if an int is not known, or the size does not fit 64 bits.
    #[inline]
    pub(crate) fn evaluate(&self, int: impl Fn(Register) -> Option<i64>) -> Option<i64> {
        let total = self.0.iter().try_fold(0_i128, |total, (coefficient, factors)| {
            let times = |product: i128, &factor: &Register| product.checked_mul(int(factor)?.into());
            total.checked_add(factors.iter().try_fold(*coefficient, times)?)
        });
        total?.try_into().ok()
    }
}

/// A place that launches a kernel.
pub struct LaunchSite {
    /// A position in [`Draft::kernels`].
    pub kernel: usize,
    pub device: DeviceId,
    pub numbers: Vec<Argument>,
    /// The number of elements of each input.
    pub inputs: Vec<Size>,
    /// The number of elements of each output, and where it goes.
    pub outputs: Vec<(Size, Destination)>,
    /// Where its checks start in [`Draft::checks`].
    pub first_check: usize,
    /// The source lines of all the operations that were fused into the kernel.
    pub lines: Vec<usize>,
    /// That of its last operation.
    pub line: usize,
    pub origin: Origin,
}

pub enum Argument {
    Size(Size),
    Number(Register, ScalarType),
}

/// Which buffer a kernel's output goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Destination {
    Fresh,
    /// The buffer of the operand at this position if it has no other holder, or else a fresh one.
    Over(usize),
    /// The buffer of the operand at this position if it has no other holder, or else a copy of it, since the kernel
    /// writes only a part.
    Into(usize),
    /// A fresh buffer, in staging if some can be spared, since the output is made only to be uploaded.
    Staging,
}

/// A place that copies between devices.
pub struct TransferSite {
    pub from: DeviceId,
    pub to: DeviceId,
    pub bytes: Size,
    /// What the user calls the tensor.
    pub name: String,
    pub line: usize,
    pub origin: Origin,
    /// How many runs of the step make one of the user's copies.
    pub chunks: u64,
}

/// A place where the host waits for a value.
pub struct SyncSite {
    pub cause: &'static str,
    pub line: usize,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CheckKind {
    /// An index must be in range. The fault's details are the index and the size.
    Index,
    DivisionByZero,
    /// The probabilities given to `multinomial` must be valid.
    Probabilities,
    /// A 0-d tensor that is used to fill a tensor of this dtype must be in the dtype's range.
    FillValue(DType),
    Singular,
    PositiveDefinite,
    Convergence,
    UnitInterval,
}
