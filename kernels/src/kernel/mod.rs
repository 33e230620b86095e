//! The one description of a fused kernel that both back ends run.
//!
//! A kernel visits every point of its `axes`, evaluates its scalar `body` there and makes its `stores`.
//! It knows no tensors or views, only flat buffers and where in them each point reads and writes.
//!
//! Whoever launches a kernel promises that:
//! - it is well formed, which [`Kernel::is_well_typed`] checks;
//! - no extent is negative and every access is in bounds, which [`Kernel::stays_in_bounds`] checks (extents may be 0,
//!   and strides may be 0 or negative);
//! - no two points store to one element;
//! - an output shares memory with an input only if that input is not an [`Operand`], has the output's dtype, and is
//!   loaded only at exactly the [`Affine`] that the output is stored at.
//!
//! A back end promises that:
//! - every load of an element comes before any store to it, so that updates in place are sound;
//! - elements of an output that no point stores keep their value;
//! - `+ - * /` and `sqrt` round as IEEE 754 says, each by itself: only products and the insides of functions such as
//!   `exp` fuse a multiplication into an addition;
//! - the same launch on the same machine gives the same bits.

mod attention;
mod bounds;
mod interval;
mod parallel;
mod quantization;
mod routine;
mod text;
mod verify;

pub use attention::{Attention, AttentionOutput, Backward, Dropout};
pub use parallel::Member;
pub use quantization::Quantization;
pub(crate) use routine::Lengths;
pub use routine::{Bitcast, Factorize, Fourier, Routine, Scan, Scatter, Sort, Substitute, TruePositions};

use std::sync::Arc;

use crate::{BinaryOp, DType, ReduceOp, Scalar, ScalarType, UnaryOp};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub inputs: Vec<DType>,
    pub outputs: Vec<DType>,
    /// The types of the numbers that each launch passes: run-time sizes, strides and scalars.
    pub numbers: Vec<ScalarType>,
    /// The extent of each axis, outermost first. With no axes there is one point.
    pub axes: Vec<Dim>,
    pub form: Form,
    /// Each node refers only to nodes before it.
    pub body: Vec<Node>,
    pub stores: Vec<Store>,
    pub checks: Vec<Check>,
}

/// An extent, stride or offset, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dim {
    Const(i64),
    /// The launch's i64 number at this position.
    Number(usize),
}

/// `offset + Σ strides[a] * (position along axis a)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Affine {
    pub offset: Dim,
    /// One for each axis.
    pub strides: Vec<Dim>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// Every point is independent.
    Map,
    /// The first `outer` axes pick a row, and [`Node::Reduce`] combines its points along all the other axes.
    Rows { outer: usize },
    /// A matrix product, whose element at each point is [`Node::Product`]. The body is its epilogue.
    Contraction(Contraction),
    /// Attention, whose element at each point is [`Node::Product`]. The body is its epilogue.
    Attention(Box<Attention>),
    /// One algorithm over dense buffers, whose sizes are the axes. It has no body, stores or checks.
    Routine(Routine),
    /// Contractions without checks, none of which reads what another writes. See [`Kernel::parallel`].
    Parallel(Vec<Arc<Kernel>>),
}

/// `Σ lhs * rhs` over the `depth` axes.
///
/// The kernel's axes are `batch` axes, then `rows` axes, then the rest, which are columns. Any of these groups, and
/// `depth`, may have no axis or several: a view that one stride cannot describe splits its axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Contraction {
    pub batch: usize,
    pub rows: usize,
    pub depth: Vec<Dim>,
    /// Strides for the kernel's axes and then the depth axes; constant 0 along the columns.
    pub lhs: Operand,
    /// Strides for the kernel's axes and then the depth axes; constant 0 along the rows.
    pub rhs: Operand,
    /// What the operands are converted to and summed in. Never bool.
    pub ty: ScalarType,
}

/// An input that a product reads in place. It may be stored in any dtype.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub input: usize,
    pub at: Affine,
    /// For [quantized](Quantization) weights, the input that holds their scales. `input` then holds their codes, and
    /// `at` counts weights. Only a contraction's operands may have them.
    pub scales: Option<usize>,
}

/// A position in [`Kernel::body`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Const(Scalar),
    /// The launch's number at this position.
    Number(usize),
    /// An i64 computed from the point's position.
    Index(Affine),
    Load(Load),
    Unary(UnaryOp, NodeId),
    Binary(BinaryOp, NodeId, NodeId),
    /// `Select(condition, a, b)` is `a` if the bool `condition` is true, and otherwise `b`.
    Select(NodeId, NodeId, NodeId),
    /// `RandomWord(i, key, call)` is word `i % 4` of Philox-4x32-10 at the counter `(i / 4, call)`, from 0 to
    /// `2 ** 32 - 1`. All three are i64s that are read as unsigned, and the last two are numbers or constants.
    RandomWord(NodeId, NodeId, NodeId),
    /// Converts as [`Scalar::cast`] does.
    Cast(ScalarType, NodeId),
    /// Rounds or wraps to what a narrow dtype can hold, keeping the type: see [`DType::narrow`].
    Narrow(DType, NodeId),
    /// It is allowed only in [`Form::Rows`]. Its operand may depend on earlier reductions, or be the same all along the
    /// row.
    Reduce(ReduceOp, NodeId),
    /// The element of the product at this point. It is allowed only in [`Form::Contraction`] and [`Form::Attention`].
    Product,
}

/// Reads one element and converts it to its [`DType::computed_as`] type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    pub input: usize,
    pub at: Affine,
    /// An i64 added to `at`: a gather's looked-up position, or a view that strides cannot describe.
    pub shift: Option<NodeId>,
    /// A bool. Where it is false, nothing is read and the value is zero.
    pub guard: Option<NodeId>,
}

/// Writes `value`, of the output's [`DType::computed_as`] type, rounding or wrapping it to the dtype.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    pub output: usize,
    pub at: Affine,
    pub value: NodeId,
    /// Whether the store is made once for each row of a [`Form::Rows`] kernel, even an empty row. If so, neither `at`
    /// nor `value` varies along the row.
    pub per_row: bool,
}

/// A condition that must hold at each point. Where it does not, the kernel goes on and reports a [`Fault`].
///
/// In a [`Form::Rows`] kernel, one that does not vary along the row is tested once for each row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Check {
    pub holds: NodeId,
    /// Two i64s for the message, such as an index and its limit.
    pub details: [NodeId; 2],
}

/// A check that failed, at any one of the points where it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The position in [`Kernel::checks`], plus the number that the launch gave to its first check.
    pub check: usize,
    pub details: [i64; 2],
}

/// How often a node's value changes, so that a back end can compute it no more often than that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Varies {
    Never,
    PerRow,
    PerPoint,
}

impl Dim {
    pub const ZERO: Self = Self::Const(0);

    /// The value in a launch with these numbers.
    pub fn resolve(self, numbers: &[Scalar]) -> i64 {
        match self {
            Self::Const(value) => value,
            Self::Number(position) => numbers[position].bits().cast_signed(),
        }
    }
}

impl Affine {
    /// How it varies if the first `outer` axes pick a row.
    pub fn varies(&self, outer: usize) -> Varies {
        match self.strides.iter().rposition(|stride| *stride != Dim::ZERO) {
            None => Varies::Never,
            Some(axis) if axis < outer => Varies::PerRow,
            Some(_) => Varies::PerPoint,
        }
    }
}

impl Operand {
    pub fn reads(&self, input: usize) -> bool {
        self.input == input || self.scales == Some(input)
    }
}

impl Node {
    pub fn operands(&self) -> impl Iterator<Item = NodeId> + use<> {
        let operands = match *self {
            Self::Const(_) | Self::Number(_) | Self::Index(_) | Self::Product => [None; 3],
            Self::Load(Load { shift, guard, .. }) => [shift, guard, None],
            Self::Unary(_, a) | Self::Cast(_, a) | Self::Narrow(_, a) | Self::Reduce(_, a) => [Some(a), None, None],
            Self::Binary(_, a, b) => [Some(a), Some(b), None],
            Self::Select(a, b, c) | Self::RandomWord(a, b, c) => [Some(a), Some(b), Some(c)],
        };
        operands.into_iter().flatten()
    }

    /// How it varies if the first `outer` axes pick a row, given how its operands do.
    #[inline]
    fn varies(&self, outer: usize, of_operand: impl Fn(NodeId) -> Varies) -> Varies {
        let or_never = |operand: Option<NodeId>| operand.map_or(Varies::Never, &of_operand);
        match *self {
            Self::Const(_) | Self::Number(_) => Varies::Never,
            Self::Index(ref at) => at.varies(outer),
            Self::Load(Load { ref at, shift, guard, .. }) => at.varies(outer).max(or_never(shift)).max(or_never(guard)),
            Self::Unary(_, a) | Self::Cast(_, a) | Self::Narrow(_, a) => of_operand(a),
            Self::Binary(_, a, b) => of_operand(a).max(of_operand(b)),
            Self::Select(a, b, c) | Self::RandomWord(a, b, c) => of_operand(a).max(of_operand(b)).max(of_operand(c)),
            Self::Reduce(..) => Varies::PerRow,
            Self::Product => Varies::PerPoint,
        }
    }

    pub fn map_operands(self, new: impl Fn(NodeId) -> NodeId) -> Self {
        match self {
            Self::Const(_) | Self::Number(_) | Self::Index(_) | Self::Product => self,
            Self::Load(load) => Self::Load(Load { shift: load.shift.map(&new), guard: load.guard.map(&new), ..load }),
            Self::Unary(op, a) => Self::Unary(op, new(a)),
            Self::Binary(op, a, b) => Self::Binary(op, new(a), new(b)),
            Self::Select(condition, a, b) => Self::Select(new(condition), new(a), new(b)),
            Self::RandomWord(position, key, call) => Self::RandomWord(new(position), new(key), new(call)),
            Self::Cast(ty, a) => Self::Cast(ty, new(a)),
            Self::Narrow(dtype, a) => Self::Narrow(dtype, new(a)),
            Self::Reduce(op, a) => Self::Reduce(op, new(a)),
        }
    }
}

impl Form {
    /// The extents that a product sums over, which are not among the kernel's axes.
    pub fn summed_extents(&self) -> impl Iterator<Item = Dim> {
        let depth = if let Self::Contraction(product) = self { &product.depth[..] } else { &[] };
        let of_attention = if let Self::Attention(attention) = self { Some(attention.sizes()) } else { None };
        depth.iter().copied().chain(of_attention.into_iter().flatten())
    }

    /// The inputs that a product reads.
    pub fn operands(&self) -> Vec<&Operand> {
        match self {
            Self::Map | Self::Rows { .. } | Self::Routine(_) | Self::Parallel(_) => Vec::new(),
            Self::Contraction(product) => vec![&product.lhs, &product.rhs],
            Self::Attention(attention) => attention.operands().map(|(operand, _)| operand).collect(),
        }
    }
}

impl Kernel {
    /// The type of each node of the body.
    pub fn types(&self) -> Vec<ScalarType> {
        let mut types: Vec<ScalarType> = Vec::with_capacity(self.body.len());
        for node in &self.body {
            types.push(self.type_of(node, |operand| types[operand.0]));
        }
        types
    }

    /// The type of one node, given those of its operands.
    #[inline]
    fn type_of(&self, node: &Node, type_of_operand: impl Fn(NodeId) -> ScalarType) -> ScalarType {
        match *node {
            Node::Const(value) => value.ty(),
            Node::Number(position) => self.numbers[position],
            Node::Index(_) | Node::RandomWord(..) => ScalarType::I64,
            Node::Load(Load { input, .. }) => self.inputs[input].computed_as(),
            Node::Binary(op, ..) if op.is_comparison() => ScalarType::Bool,
            Node::Reduce(op, _) if op.gives_position() => ScalarType::I64,
            Node::Cast(ty, _) => ty,
            Node::Unary(_, a) | Node::Binary(_, a, _) | Node::Select(_, a, _) => type_of_operand(a),
            Node::Narrow(_, a) | Node::Reduce(_, a) => type_of_operand(a),
            Node::Product => match &self.form {
                Form::Contraction(product) => product.ty,
                Form::Attention(attention) => attention.ty,
                _ => unreachable!("only a product's epilogue has a product node"),
            },
        }
    }

    /// How each node of the body varies if the first `outer` axes pick a row.
    pub fn variation(&self, outer: usize) -> Vec<Varies> {
        let mut variation: Vec<Varies> = Vec::with_capacity(self.body.len());
        for node in &self.body {
            variation.push(node.varies(outer, |operand| variation[operand.0]));
        }
        variation
    }

    /// The extent of each axis in a launch with these numbers.
    pub(crate) fn extents(&self, numbers: &[Scalar]) -> impl Iterator<Item = i64> {
        self.axes.iter().map(|extent| extent.resolve(numbers))
    }

    /// The axes that pick a row in a row kernel, and all the axes in any other.
    #[inline]
    fn outer_axes(&self) -> &[Dim] {
        if let Form::Rows { outer } = self.form { &self.axes[..outer] } else { &self.axes }
    }

    /// Whether a launch has no point and no row. Then it must not touch any buffer.
    #[inline]
    pub(crate) fn does_nothing(&self, numbers: &[Scalar]) -> bool {
        self.outer_axes().iter().any(|extent| extent.resolve(numbers) == 0)
    }

    /// Whether `output` may be written over `input`, by the promise at the top of this module.
    pub fn may_overwrite(&self, input: usize, output: usize) -> bool {
        if let Some(Member { kernel, inputs, outputs, .. }) = self.members().find(|it| it.outputs.contains(&output)) {
            return inputs.contains(&input) && kernel.may_overwrite(input - inputs.start, output - outputs.start);
        }
        let mut stores = self.stores.iter().filter(|store| store.output == output);
        let (Some(store), None) = (stores.next(), stores.next()) else { return false };
        self.inputs[input] == self.outputs[output]
            && self.form.operands().iter().all(|operand| !operand.reads(input))
            && self.body.iter().all(|node| match node {
                Node::Load(load) if load.input == input => load.at == store.at && load.shift.is_none(),
                _ => true,
            })
    }
}
