//! The tensor primitives. Each has a module with its [`Rules`]: text, type rule, cost, derivative and
//! batching rule.
//!
//! A primitive takes the shape, dtype and device of what it makes from its result's type. It neither broadcasts nor
//! promotes: views and casts say that. Most are lowered by fusion, which matches on all of them. A [`Routine`] is a
//! kernel by itself, and its module has its lowering too.

mod attention;
mod batch;
mod bitcast;
mod contract;
mod dequantize;
mod elementwise;
mod factorize;
mod fill;
mod fourier;
mod gather;
mod reduce;
mod scan;
mod scatter;
mod sort;
mod substitute;
mod true_positions;
mod update;
mod view;
mod vjp;

use tl_kernels::{DType, Routine};

pub use self::attention::{Attention, AttentionOperands};
pub use self::batch::Batch;
pub use self::elementwise::Elementwise;
pub use self::factorize::stacked_height;
pub use self::fill::Iota;
pub use self::gather::{Gather, Pick};
pub use self::reduce::Reduce;
pub use self::update::Update;
pub use self::view::View;
pub use self::vjp::{Cotangent, Views, Vjp};
use super::{Size, TensorType, Term, Type, Value, Values};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    Fill,
    Iota(Iota),
    Map(Elementwise),
    Reduce(Reduce),
    Contract,
    Dequantize,
    Attention(Attention),
    View(View),
    Reshape,
    Gather(Gather),
    Update(Update),
    Routine(Routine),
}

/// What the compiler has to know of a primitive. No method has a default, so a missing rule does not compile.
pub trait Rules {
    /// Its IR text, given that of its operands and a way to write a size.
    fn text(&self, operands: &[String], size: &dyn Fn(&Size) -> String) -> String;

    /// The type rule, which the verifier checks.
    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool;

    fn properties(&self) -> Properties;

    /// The vector-Jacobian product for one operand. It emits only primitives, so it can be differentiated again.
    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a>;

    /// Its results for all the rows of a `vmap` at once.
    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a>;
}

/// The rules of a primitive that is a kernel by itself.
pub trait RoutineRules: Rules {
    fn lower(&self, operands: &[Value], result: &TensorType, values: &Values) -> RoutineCall;
}

/// What the passes go by when they move, repeat or drop a primitive.
#[derive(Clone, Copy)]
pub struct Properties {
    pub cost: Cost,
    /// Whether it can report a run-time error.
    pub may_fail: bool,
    /// Whether its result is its first operand with some elements changed, and so can take over that buffer.
    pub updates_target: bool,
}

/// The work for each element of the result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    /// Only index arithmetic, so every reader computes it for itself.
    Free,
    /// About one instruction, so repeating it is cheaper than storing it.
    Cheap,
    /// A bounded amount, but too much to repeat.
    Moderate,
    /// The work grows with the operands, so it is worth hoisting out of a loop.
    Heavy,
}

/// How a routine's kernel is launched.
pub struct RoutineCall {
    /// The dtype of the elements that it works on.
    pub dtype: DType,
    /// The extent of each of the kernel's axes.
    pub extents: Vec<Size>,
    pub inputs: Vec<Value>,
    /// The tensor whose elements the output starts with.
    pub target: Option<Value>,
}

impl Primitive {
    pub fn rules(&self) -> &dyn Rules {
        match self {
            Self::Fill => &fill::Fill,
            Self::Iota(iota) => iota,
            Self::Map(op) => op,
            Self::Reduce(reduce) => reduce,
            Self::Contract => &contract::Contract,
            Self::Dequantize => &dequantize::Dequantize,
            Self::Attention(attention) => attention,
            Self::View(view) => view,
            Self::Reshape => &view::Reshape,
            Self::Gather(gather) => gather,
            Self::Update(update) => update,
            Self::Routine(routine) => routine_rules(routine),
        }
    }

    pub fn properties(&self) -> Properties {
        self.rules().properties()
    }

    pub(super) fn numbers(&self) -> Vec<Value> {
        match self {
            Self::View(View(window)) | Self::Update(Update(window)) => window.symbols().collect(),
            Self::Attention(Attention { diagonal, .. }) => diagonal.iter().flat_map(Size::symbols).collect(),
            Self::Fill | Self::Iota(_) | Self::Map(_) | Self::Reduce(_) | Self::Contract => Vec::new(),
            Self::Dequantize | Self::Reshape | Self::Gather(_) | Self::Routine(_) => Vec::new(),
        }
    }

    pub(super) fn replace_numbers(&mut self, replacement: &impl Fn(Value) -> Value) {
        match self {
            Self::View(View(window)) | Self::Update(Update(window)) => window.replace_symbols(replacement),
            Self::Attention(Attention { diagonal, .. }) => {
                diagonal.iter_mut().for_each(|it| it.replace_symbols(replacement))
            }
            Self::Fill | Self::Iota(_) | Self::Map(_) | Self::Reduce(_) | Self::Contract => {}
            Self::Dequantize | Self::Reshape | Self::Gather(_) | Self::Routine(_) => {}
        }
    }
}

pub fn routine_rules(routine: &Routine) -> &dyn RoutineRules {
    match routine {
        Routine::TruePositions(positions) => positions,
        Routine::Scan(scan) => scan,
        Routine::Sort(sort) => sort,
        Routine::Scatter(scatter) => scatter,
        Routine::Bitcast(bitcast) => bitcast,
        Routine::Factorize(factorize) => factorize,
        Routine::Substitute(substitute) => substitute,
        Routine::Fourier(fourier) => fourier,
    }
}

impl Properties {
    const fn of(cost: Cost) -> Self {
        Self { cost, may_fail: false, updates_target: false }
    }
}

macro_rules! conversions {
    ($($payload:ident => $variant:ident,)*) => {$(
        impl From<$payload> for Primitive {
            fn from(payload: $payload) -> Self {
                Self::$variant(payload)
            }
        }
    )*};
}

conversions! {
    Iota => Iota,
    Elementwise => Map,
    Reduce => Reduce,
    Attention => Attention,
    View => View,
    Gather => Gather,
    Update => Update,
    Routine => Routine,
}
