//! Quantized weights, with the numbers of GGUF's Q8_0 and Q4_0.

use super::{Kernel, Operand};
use crate::DType;

/// How weights are stored. Each group of [`Self::GROUP`] has a float scale, and each weight is an integer times that,
/// computed in f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantization {
    /// The integer is an i8.
    Bytes,
    /// The integer is half of a u8, minus 8. The low halves of a group's bytes come first, and then the high ones.
    Nibbles,
}

impl Quantization {
    pub const GROUP: usize = 32;

    /// The quantization whose codes have this dtype.
    pub fn of(codes: DType) -> Option<Self> {
        match codes {
            DType::I8 => Some(Self::Bytes),
            DType::U8 => Some(Self::Nibbles),
            _ => None,
        }
    }

    /// The bytes of a group's codes.
    pub const fn group_bytes(self) -> usize {
        match self {
            Self::Bytes => Self::GROUP,
            Self::Nibbles => Self::GROUP / 2,
        }
    }
}

impl Kernel {
    pub fn quantization(&self, operand: &Operand) -> Option<Quantization> {
        operand.scales.and_then(|_| Quantization::of(self.inputs[operand.input]))
    }
}
