//! The scalar operations, one row each: its name, the types that it takes, and what it computes.
//!
//! `apply` is the definition that both back ends are tested against, and the compiler folds constants with it.

use crate::{DType, Scalar, ScalarType};

const FLOATS: &[ScalarType] = &[ScalarType::F32, ScalarType::F64];
const NUMBERS: &[ScalarType] = &[ScalarType::I64, ScalarType::F32, ScalarType::F64];
const INTEGERS: &[ScalarType] = &[ScalarType::I64];
const BITS: &[ScalarType] = &[ScalarType::Bool, ScalarType::I64];
const ANY: &[ScalarType] = &[ScalarType::Bool, ScalarType::I64, ScalarType::F32, ScalarType::F64];

macro_rules! operations {
    ($(#[$about:meta])* $family:ident { $($(#[$doc:meta])* $op:ident $name:literal $types:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $family { $($(#[$doc])* $op,)* }

        impl $family {
            pub const ALL: &[Self] = &[$(Self::$op,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$op => $name,)* }
            }

            pub fn accepts(self, ty: ScalarType) -> bool {
                match self { $(Self::$op => $types.contains(&ty),)* }
            }
        }
    };
}

operations! {
    /// The result has the operand's type. Integers wrap.
    UnaryOp {
        Neg "neg" NUMBERS,
        Abs "abs" NUMBERS,
        Not "not" BITS,
        Sqrt "sqrt" FLOATS,
        Rsqrt "rsqrt" FLOATS,
        Exp "exp" FLOATS,
        Expm1 "expm1" FLOATS,
        Log "log" FLOATS,
        Log1p "log1p" FLOATS,
        Log2 "log2" FLOATS,
        Log10 "log10" FLOATS,
        Sin "sin" FLOATS,
        Cos "cos" FLOATS,
        Tan "tan" FLOATS,
        Tanh "tanh" FLOATS,
        Atan "atan" FLOATS,
        Erf "erf" FLOATS,
        Erfc "erfc" FLOATS,
        /// The logarithm of the gamma function's magnitude.
        Lgamma "lgamma" FLOATS,
        Floor "floor" FLOATS,
        Ceil "ceil" FLOATS,
        /// Ties go to the even neighbour.
        Round "round" FLOATS,
        Trunc "trunc" FLOATS,
    }
}

operations! {
    /// Both operands have one type, and so has the result, except that comparisons give a bool. Integers wrap.
    BinaryOp {
        Add "add" NUMBERS,
        Sub "sub" NUMBERS,
        Mul "mul" NUMBERS,
        Div "div" FLOATS,
        /// Rounds down. An integer zero divisor gives 0: reporting it is a [`crate::Check`]'s job.
        FloorDiv "floor_div" NUMBERS,
        /// Has the divisor's sign. An integer zero divisor gives 0.
        Mod "mod" NUMBERS,
        /// An integer to a negative power is 0, unless the base is 1 or -1.
        Pow "pow" NUMBERS,
        Atan2 "atan2" FLOATS,
        /// NaN if either operand is.
        Min "min" NUMBERS,
        /// NaN if either operand is.
        Max "max" NUMBERS,
        And "and" BITS,
        Or "or" BITS,
        Xor "xor" BITS,
        /// A count outside `0..64` shifts every bit out.
        Shl "shl" INTEGERS,
        /// Keeps the sign. A count outside `0..64` shifts every bit out.
        Shr "shr" INTEGERS,
        Eq "eq" ANY,
        Ne "ne" ANY,
        Lt "lt" NUMBERS,
        Le "le" NUMBERS,
    }
}

operations! {
    /// The result has the operand's type, except that a position is an i64.
    ReduceOp {
        /// Stays accurate over 10^8 floats.
        Sum "sum" NUMBERS,
        /// Only the result can overflow or underflow, and no partial product does.
        Prod "prod" NUMBERS,
        /// NaN if any element is.
        Min "min" NUMBERS,
        /// NaN if any element is.
        Max "max" NUMBERS,
        /// The row-major position of the first NaN, or else of the first least element; 0 if there are none.
        ArgMin "argmin" NUMBERS,
        /// The row-major position of the first NaN, or else of the first greatest element; 0 if there are none.
        ArgMax "argmax" NUMBERS,
    }
}

impl UnaryOp {
    /// `None` if the operation does not take this type.
    pub fn apply(self, x: Scalar) -> Option<Scalar> {
        match (self, x) {
            (Self::Not, Scalar::Bool(x)) => Some(Scalar::Bool(!x)),
            (Self::Not, Scalar::I64(x)) => Some(Scalar::I64(!x)),
            (Self::Neg, Scalar::I64(x)) => Some(Scalar::I64(x.wrapping_neg())),
            (Self::Abs, Scalar::I64(x)) => Some(Scalar::I64(x.wrapping_abs())),
            (_, Scalar::F32(x)) => self.on_float(x.into()).map(|y| Scalar::F32(y as f32)),
            (_, Scalar::F64(x)) => self.on_float(x).map(Scalar::F64),
            _ => None,
        }
    }

    fn on_float(self, x: f64) -> Option<f64> {
        Some(match self {
            Self::Not => return None,
            Self::Neg => -x,
            Self::Abs => x.abs(),
            Self::Sqrt => x.sqrt(),
            Self::Rsqrt => x.sqrt().recip(),
            Self::Exp => x.exp(),
            Self::Expm1 => x.exp_m1(),
            Self::Log => x.ln(),
            Self::Log1p => x.ln_1p(),
            Self::Log2 => x.log2(),
            Self::Log10 => x.log10(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Tanh => x.tanh(),
            Self::Atan => x.atan(),
            Self::Erf => libm::erf(x),
            Self::Erfc => libm::erfc(x),
            Self::Lgamma => libm::lgamma(x),
            Self::Floor => x.floor(),
            Self::Ceil => x.ceil(),
            Self::Round => x.round_ties_even(),
            Self::Trunc => x.trunc(),
        })
    }
}

impl BinaryOp {
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le)
    }

    /// `None` if the operation does not take these types.
    pub fn apply(self, a: Scalar, b: Scalar) -> Option<Scalar> {
        match (a, b) {
            _ if !self.accepts(a.ty()) => None,
            (Scalar::Bool(a), Scalar::Bool(b)) => Some(self.on_integers(a.into(), b.into())?.cast(ScalarType::Bool)),
            (Scalar::I64(a), Scalar::I64(b)) => self.on_integers(a, b),
            (Scalar::F32(a), Scalar::F32(b)) => self.on_floats(a.into(), b.into(), ScalarType::F32),
            (Scalar::F64(a), Scalar::F64(b)) => self.on_floats(a, b, ScalarType::F64),
            _ => None,
        }
    }

    fn compare<T: PartialOrd>(self, a: T, b: T) -> Option<Scalar> {
        Some(Scalar::Bool(match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
            _ => return None,
        }))
    }

    fn on_integers(self, a: i64, b: i64) -> Option<Scalar> {
        let rounds_up = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
        let in_word = (0..64).contains(&b);
        Some(Scalar::I64(match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::FloorDiv | Self::Mod if b == 0 => 0,
            Self::FloorDiv => a.wrapping_div(b) - i64::from(rounds_up()),
            Self::Mod => a.wrapping_rem(b) + if rounds_up() { b } else { 0 },
            Self::Pow => integer_power(a, b),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl if in_word => a << b,
            Self::Shl => 0,
            Self::Shr => a >> if in_word { b } else { 63 },
            _ => return self.compare(a, b),
        }))
    }

    fn on_floats(self, a: f64, b: f64, ty: ScalarType) -> Option<Scalar> {
        let rounds_up = || a % b != 0.0 && (a % b < 0.0) != (b < 0.0);
        let exact = match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::FloorDiv if b == 0.0 => a / b,
            // Going through the remainder is exact where `floor(a / b)` would round up to the next integer.
            Self::FloorDiv => (((a - a % b) / b).round() - f64::from(u8::from(rounds_up()))).copysign(a / b),
            Self::Mod if rounds_up() => a % b + b,
            Self::Mod => a % b,
            Self::Pow => a.powf(b),
            Self::Atan2 => a.atan2(b),
            Self::Min | Self::Max if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            _ => return self.compare(a, b),
        };
        Some(Scalar::F64(exact).cast(ty))
    }
}

fn integer_power(mut base: i64, exponent: i64) -> i64 {
    if exponent < 0 && !matches!(base, -1 | 1) {
        return 0;
    }
    let (mut power, mut bits) = (1_i64, exponent.unsigned_abs());
    while bits > 0 {
        if bits % 2 == 1 {
            power = power.wrapping_mul(base);
        }
        (base, bits) = (base.wrapping_mul(base), bits / 2);
    }
    power
}

impl ReduceOp {
    pub fn gives_position(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }

    /// The value that the search or the sum starts from, and so the result for no elements.
    pub fn identity(self, ty: ScalarType) -> Scalar {
        // Infinity saturates to the extreme integer.
        let start = match self {
            Self::Sum => 0.0,
            Self::Prod => 1.0,
            Self::Min | Self::ArgMin => f64::INFINITY,
            Self::Max | Self::ArgMax => f64::NEG_INFINITY,
        };
        Scalar::F64(start).cast(ty)
    }
}

impl DType {
    /// What `value`, of this dtype's computed type, reads as after it is stored.
    pub fn narrow(self, value: Scalar) -> Scalar {
        let mut bytes = [0; 8];
        self.write(value, &mut bytes);
        self.read(&bytes)
    }

    /// The little-endian element at the start of `bytes`.
    pub fn read(self, bytes: &[u8]) -> Scalar {
        let mut word = [0; 8];
        word[..self.bytes()].copy_from_slice(&bytes[..self.bytes()]);
        let bits = u64::from_le_bytes(word);
        match self {
            Self::Bool => Scalar::Bool(bits != 0),
            Self::U8 | Self::I64 => Scalar::I64(bits.cast_signed()),
            Self::I8 => Scalar::I64((bits as i8).into()),
            Self::I16 => Scalar::I64((bits as i16).into()),
            Self::I32 => Scalar::I64((bits as i32).into()),
            Self::F16 => Scalar::F32(half::f16::from_bits(bits as u16).to_f32()),
            Self::BF16 => Scalar::F32(half::bf16::from_bits(bits as u16).to_f32()),
            Self::F32 => Scalar::F32(f32::from_bits(bits as u32)),
            Self::F64 => Scalar::F64(f64::from_bits(bits)),
        }
    }

    /// Converts `value` to this dtype and puts it at the start of `bytes`.
    pub fn write(self, value: Scalar, bytes: &mut [u8]) {
        let bits = match (self, value.cast(self.computed_as())) {
            (Self::F16, Scalar::F32(x)) => half::f16::from_f32(x).to_bits().into(),
            (Self::BF16, Scalar::F32(x)) => half::bf16::from_f32(x).to_bits().into(),
            (_, value) => value.bits(),
        };
        bytes[..self.bytes()].copy_from_slice(&bits.to_le_bytes()[..self.bytes()]);
    }
}
