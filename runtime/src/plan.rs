//! A plan: everything that a run does, in order, with every decision already made.
//!
//! Steps read and write numbered registers, each of which holds a number, a string, a buffer, a shelf or an event.

use std::sync::Arc;

use tl_kernels::{DType, Kernel, ScalarType};

use crate::device::{DeviceId, Stream};
use crate::host::HostOp;

/// A copy between the host and a GPU goes in pieces of at most this size.
pub const PIECE_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Plan {
    pub registers: usize,
    pub kernels: Vec<Arc<Kernel>>,
    /// The places that launch a kernel.
    pub launches: Vec<Launch>,
    /// The places that copy between devices.
    pub transfers: Vec<Transfer>,
    /// The places where the host waits for a value.
    pub syncs: Vec<Sync>,
    /// What each check of each launch is about.
    pub checks: Vec<(CheckKind, Origin)>,
    /// Every GPU that a step mentions, with the first step that does.
    pub gpus: Vec<(u32, Origin)>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub usize);

/// A place in the program. Only the compiler knows which: an error hands it back.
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
    /// With the type of each operand that is a tensor, in order.
    Host(HostOp, Vec<TensorType>),
    Evaluate(Size),
    /// The result holds the operand's buffer.
    Alias,
    /// A position in [`Plan::launches`].
    Launch(usize),
    If(Block, Block),
    For(Block),
    While(Block),
    Timed(Block),
    /// A position among the tensors that the run was given.
    Recall(usize),
    Keep,
    Part {
        start: Size,
        bytes: Size,
    },
    /// With its size in bytes.
    Allocate(DeviceId, Size),
    Pin,
    CacheSlot(DeviceId),
    Fetch {
        upload: Block,
        reuse_distance: Option<u64>,
    },
    Prefetch(Block),
    /// A position in [`Plan::transfers`].
    CopyAsync(usize),
    Record(DeviceId, Stream),
    Wait(DeviceId, Stream),
    /// A position in [`Plan::syncs`].
    Sync(usize),
    /// Nothing but the emptying of its operands.
    Free,
}

pub struct Block {
    pub parameters: Vec<Register>,
    pub steps: Vec<Step>,
    pub yielded: Vec<Register>,
    /// The registers that the block empties as it yields.
    pub moved: Vec<Register>,
}

pub struct TensorType {
    pub dtype: DType,
    pub shape: Vec<Size>,
}

/// A sum of terms, each a coefficient times the ints in some registers.
pub struct Size(pub Vec<(i128, Vec<Register>)>);

pub struct Launch {
    /// A position in [`Plan::kernels`].
    pub kernel: usize,
    pub device: DeviceId,
    pub numbers: Vec<Argument>,
    /// The number of elements of each output, and where it goes.
    pub outputs: Vec<(Size, Destination)>,
    /// Where its checks start in [`Plan::checks`].
    pub first_check: usize,
    /// Of all that was fused.
    pub lines: Vec<usize>,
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
    /// That of the operand at this position if nothing else holds it, or else a fresh one.
    Over(usize),
    /// That of the operand at this position if nothing else holds it, or else a copy: only a part is written.
    Into(usize),
    /// A fresh one, in staging if some can be spared: the output is only made to be uploaded.
    Staging,
}

pub struct Transfer {
    pub from: DeviceId,
    pub to: DeviceId,
    /// What the user calls the tensor.
    pub name: String,
    pub line: usize,
    pub origin: Origin,
    /// How many runs of the step make one of the user's copies.
    pub chunks: u64,
}

pub struct Sync {
    pub cause: &'static str,
    pub line: usize,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CheckKind {
    /// Its details are the index and the size.
    Index,
    DivisionByZero,
    /// Of what `multinomial` draws by.
    Probabilities,
    /// A 0-d tensor that fills one of this dtype must be in its range.
    FillValue(DType),
}
