//! The types of values.

use tl_kernels::DType;
use tl_runtime::device::DeviceId;
use tl_runtime::value::Kind;

use super::{Size, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A number or a string. It lives on the host.
    Host(Kind),
    Tensor(TensorType),
    /// A place in a GPU's residency cache for one upload, which is evicted when memory runs short.
    CacheSlot(DeviceId),
    /// A point in one of a GPU's streams.
    Event(DeviceId),
}

/// A tensor has no layout: whatever is in memory is dense and row-major, and a view is not in memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    pub dtype: DType,
    pub shape: Vec<Size>,
    /// Where it lives, and so where the operation that makes it runs.
    pub placement: Placement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Placement {
    /// Left for the `place` pass to settle.
    Unplaced,
    On(DeviceId),
}

impl Type {
    pub const BOOL: Self = Self::Host(Kind::Bool);
    pub const INT: Self = Self::Host(Kind::Int);

    pub fn as_tensor(&self) -> Option<&TensorType> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The run-time ints in its shape.
    pub fn symbols(&self) -> impl Iterator<Item = Value> {
        self.as_tensor().into_iter().flat_map(|tensor| &tensor.shape).flat_map(Size::symbols)
    }

    pub fn replace_symbols(&mut self, replacement: &impl Fn(Value) -> Value) {
        if let Self::Tensor(tensor) = self {
            tensor.shape.iter_mut().for_each(|size| size.replace_symbols(replacement));
        }
    }
}

impl TensorType {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn element_count(&self) -> Size {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> Size {
        &self.element_count() * &Size::from(self.dtype.bytes() as i64)
    }

    /// Whether the two have one dtype and shape, wherever they are.
    pub fn is_like(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.shape == other.shape
    }

    /// Whether the two have one dtype, and as many elements as far as constants can tell.
    pub fn may_reshape_to(&self, other: &Self) -> bool {
        let counts = self.element_count().as_constant().zip(other.element_count().as_constant());
        self.dtype == other.dtype && counts.is_none_or(|(before, after)| before == after)
    }

    pub fn is_batch_of(&self, batch: &[Size], matrix: [&Size; 2]) -> bool {
        self.shape.iter().eq(batch.iter().chain(matrix))
    }

    pub fn placed(&self, placement: Placement) -> Self {
        Self { placement, ..self.clone() }
    }

    /// The device of a tensor that the `place` pass has settled.
    pub fn device(&self) -> DeviceId {
        match self.placement {
            Placement::On(device) => device,
            Placement::Unplaced => unreachable!("the place pass settles every tensor"),
        }
    }
}

impl Placement {
    pub const CPU: Self = Self::On(DeviceId::Cpu);
}
