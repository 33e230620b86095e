//! A kernel, decoded and ready to run.

use super::registers::{Lanes, Mask, Registers, Slot, each_lane};
use super::touch::Manner;
use crate::ptx::{Space, Type};

/// Each parameter, shared array and local array has a range of `1 << WINDOW_BITS` addresses to itself, all below
/// `1 << 32`. So an address tells its space, converting between spaces changes nothing, and an overrun hits no neighbour.
pub const WINDOW_BITS: u32 = 20;

#[derive(Default)]
pub struct Kernel {
    pub name: String,
    pub operations: Vec<Operation>,
    /// The PTX that each operation came from.
    pub texts: Vec<String>,
    /// The operation that each label stands before.
    pub labels: Vec<usize>,
    pub rows: u32,
    pub presets: Vec<(Slot, Preset)>,
    /// In the order of their windows, and the kernel's parameters first.
    pub variables: Vec<Variable>,
}

impl Kernel {
    pub fn variables_in(&self, space: Space) -> impl Iterator<Item = &Variable> {
        self.variables.iter().filter(move |variable| variable.space == space)
    }

    pub fn size_of(&self, space: Space) -> usize {
        self.variables_in(space).map(|variable| variable.size).sum()
    }

    /// The size of the smallest store that may reach a space: races need tracking no more finely than this.
    pub fn smallest_store(&self, space: Space) -> usize {
        let sizes = self.operations.iter().filter_map(|operation| match operation {
            Operation::Access(Access { action: Action::Load(_), .. }) => None,
            Operation::Access(access) if access.address.space.is_none_or(|named| named == space) => Some(access.size()),
            Operation::AsyncCopy(copy) if space == Space::Shared => Some(copy.size),
            _ => None,
        });
        sizes.min().unwrap_or(16)
    }
}

pub struct Variable {
    pub name: String,
    pub space: Space,
    pub address: u64,
    /// Zero for dynamic shared memory.
    pub size: usize,
    pub alignment: usize,
}

/// A register that is filled before a block starts. The numbers 0 to 2 stand for x, y and z.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u64),
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Lane,
    Argument { index: usize, offset: usize, size: usize },
}

pub type Compute = Box<dyn Fn(&mut Registers, Mask) + Send + Sync>;

pub enum Operation {
    Compute(Compute),
    /// A computation that is counted.
    MultiplyAdd {
        compute: Compute,
        unit: Unit,
        per_thread: u32,
    },
    Access(Access),
    MatrixLoad(MatrixLoad),
    AsyncCopy(AsyncCopy),
    CommitCopies,
    /// Completes all but the latest groups of a thread's copies.
    AwaitCopies {
        groups_left: u32,
    },
    /// Gathers all 32 lanes for the next operation.
    Converge,
    /// Lanes jump if the predicate has the given value, or if there is none.
    Branch {
        label: usize,
        condition: Option<(Slot, bool)>,
    },
    /// A shuffle or vote, which runs once all its members have arrived.
    Collective {
        members: Slot,
        compute: Compute,
    },
    SyncWarp {
        members: Slot,
    },
    Barrier(Option<BarrierVote>),
    Fence,
    Trap,
    Exit,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Scalar,
    TensorCore,
}

pub struct BarrierVote {
    pub result: Slot,
    pub predicate: Slot,
    /// Computes a barrier's result from the number of threads whose predicate holds and the number of all threads.
    pub decide: fn(u32, u32) -> u32,
}

pub struct Address {
    /// The state space. It is `None` for a generic address.
    pub space: Option<Space>,
    pub base: Slot,
    pub offset: i64,
}

impl Address {
    #[inline(always)]
    pub fn of_lanes(&self, registers: &Registers) -> Lanes<u64> {
        let is_short = !self.base.wide || self.space.is_some_and(|space| space != Space::Global);
        let address_bits = if is_short { u32::MAX.into() } else { u64::MAX };
        let bases = registers.bits(self.base);
        each_lane(|lane| bases[lane].wrapping_add_signed(self.offset) & address_bits)
    }
}

pub struct MatrixLoad {
    /// Each eight lanes give the rows of one matrix.
    pub rows: Address,
    pub matrices: Vec<Slot>,
    pub transposes: bool,
}

pub struct AsyncCopy {
    pub to: Address,
    pub from: Address,
    pub size: usize,
    /// The bytes that each lane reads. Zeros make up the rest.
    pub source_size: Slot,
}

pub struct Access {
    pub address: Address,
    pub element: Type,
    /// The registers that are loaded or stored: several for a vector.
    pub values: Vec<Slot>,
    pub action: Action,
}

impl Access {
    pub fn size(&self) -> usize {
        self.element.size() * self.values.len()
    }

    pub fn manner(&self) -> Manner {
        match self.action {
            Action::Load(Coherence::Plain) => Manner::Load,
            Action::Load(Coherence::ReadOnly) => Manner::ReadOnlyLoad,
            Action::Load(Coherence::Volatile) => Manner::VolatileLoad,
            Action::Store(Coherence::Volatile) | Action::Atomic { .. } => Manner::Atomic,
            Action::Store(_) => Manner::Store,
        }
    }
}

pub enum Action {
    Load(Coherence),
    Store(Coherence),
    Atomic { operands: [Slot; 2], update: Update },
}

/// An atomic's new value, from the old one and two operands.
pub type Update = fn(u64, [u64; 2]) -> u64;

#[derive(Clone, Copy, PartialEq)]
pub enum Coherence {
    Plain,
    /// `ld.global.nc`, which may miss the launch's own writes.
    ReadOnly,
    Volatile,
}
