//! The types that tensors store, and the wider ones that kernels compute in.

use std::fmt;
use std::hash::{Hash, Hasher};

/// How the elements of a tensor are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DType {
    /// One byte. Kernels write 0 or 1, and read any other value as true.
    Bool,
    U8,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

impl DType {
    pub const ALL: [Self; 10] =
        [Self::Bool, Self::U8, Self::I8, Self::I16, Self::I32, Self::I64, Self::F16, Self::BF16, Self::F32, Self::F64];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// The type that an element has once it is loaded.
    pub fn computed_as(self) -> ScalarType {
        match self {
            Self::Bool => ScalarType::Bool,
            Self::U8 | Self::I8 | Self::I16 | Self::I32 | Self::I64 => ScalarType::I64,
            Self::F16 | Self::BF16 | Self::F32 => ScalarType::F32,
            Self::F64 => ScalarType::F64,
        }
    }

    /// Whether storing a computed value can round or wrap it.
    pub fn is_narrow(self) -> bool {
        self.computed_as().dtype() != self
    }

    pub fn is_float(self) -> bool {
        self.computed_as().is_float()
    }

    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    pub fn is_integer(self) -> bool {
        self.computed_as() == ScalarType::I64
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The type of a value inside a kernel. There are only four, which keeps both back ends small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ScalarType {
    Bool,
    I64,
    F32,
    F64,
}

impl ScalarType {
    /// The dtype that stores this type exactly.
    pub fn dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::I64 => DType::I64,
            Self::F32 => DType::F32,
            Self::F64 => DType::F64,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }
}

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dtype().fmt(f)
    }
}

/// One value. Scalars are equal when their bits are, so NaN equals itself and -0.0 differs from 0.0.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Bool(bool),
    I64(i64),
    F32(f32),
    F64(f64),
}

impl Scalar {
    pub fn ty(self) -> ScalarType {
        match self {
            Self::Bool(_) => ScalarType::Bool,
            Self::I64(_) => ScalarType::I64,
            Self::F32(_) => ScalarType::F32,
            Self::F64(_) => ScalarType::F64,
        }
    }

    /// The value's bits, zero-extended.
    pub fn bits(self) -> u64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::I64(value) => value.cast_unsigned(),
            Self::F32(value) => value.to_bits().into(),
            Self::F64(value) => value.to_bits(),
        }
    }

    /// Converts as Rust's `as` does: floats truncate and saturate, and NaN gives 0. Anything but zero is true.
    pub fn cast(self, to: ScalarType) -> Self {
        macro_rules! convert {
            ($value:expr) => {
                match to {
                    ScalarType::Bool => Self::Bool($value as f64 != 0.0),
                    ScalarType::I64 => Self::I64($value as i64),
                    ScalarType::F32 => Self::F32($value as f32),
                    ScalarType::F64 => Self::F64($value as f64),
                }
            };
        }
        match self {
            Self::Bool(value) => convert!(u8::from(value)),
            Self::I64(value) => convert!(value),
            Self::F32(value) => convert!(value),
            Self::F64(value) => convert!(value),
        }
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        (self.ty(), self.bits()) == (other.ty(), other.bits())
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.ty(), self.bits()).hash(state);
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::I64(value) => write!(f, "{value}"),
            Self::F32(value) => write!(f, "{value:?}"),
            Self::F64(value) => write!(f, "{value:?}"),
        }
    }
}
