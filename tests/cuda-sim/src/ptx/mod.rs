//! The syntax tree of a PTX module, and how to get one from a CUBIN.

pub mod cubin;
mod parse;

pub use parse::parse;
use std::collections::HashMap;

#[derive(Default)]
pub struct Module {
    /// The PTX version's major number: 8 for CUDA 12, 9 for CUDA 13.
    pub version: u32,
    pub architecture: u32,
    pub variables: Vec<Declaration>,
    pub functions: HashMap<String, Function>,
}

#[derive(Default)]
pub struct Function {
    pub is_kernel: bool,
    pub results: Vec<Declaration>,
    pub parameters: Vec<Declaration>,
    /// From `__launch_bounds__`.
    pub max_block: Option<[usize; 3]>,
    /// From `.reqntid`.
    pub required_block: Option<[usize; 3]>,
    pub body: Vec<Statement>,
}

pub enum Statement {
    Declaration(Declaration),
    Label(String),
    /// The named list of labels that an indexed branch chooses from.
    Targets(String, Vec<Operand>),
    Instruction(Instruction),
    Block(Vec<Statement>),
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Space {
    Register,
    Parameter,
    Local,
    Shared,
    Global,
}

impl Space {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "reg" => Self::Register,
            "param" => Self::Parameter,
            "local" => Self::Local,
            "shared" | "shared::cta" => Self::Shared,
            "global" | "const" => Self::Global,
            _ => return None,
        })
    }
}

pub struct Declaration {
    pub name: String,
    pub space: Space,
    pub element: Type,
    pub alignment: usize,
    /// Zero for dynamic shared memory.
    pub size: usize,
    pub initial: Vec<Operand>,
}

pub struct Instruction {
    pub guard: Option<Operand>,
    /// Such as `ld.global.f32`.
    pub opcode: String,
    pub operands: Vec<Operand>,
    pub text: String,
}

pub enum Operand {
    Name(String),
    Not(String),
    Integer(i64),
    Single(f32),
    Double(f64),
    /// `[base+offset]`, with or without the brackets.
    Offset(Box<Operand>, i64),
    /// `{a, b}`, `(a, b)` or `a|b`.
    Group(Vec<Operand>),
}

impl Operand {
    /// A literal's bits, as a value of the given type.
    pub fn bits(&self, ty: Type) -> Option<u64> {
        Some(match *self {
            Self::Integer(value) if ty == Type::PREDICATE => (value != 0).into(),
            Self::Integer(value) => value as u64,
            Self::Single(value) if ty.bits == 64 => f64::from(value).to_bits(),
            Self::Single(value) => value.to_bits().into(),
            Self::Double(value) if ty.bits == 64 => value.to_bits(),
            Self::Double(value) => (value as f32).to_bits().into(),
            _ => return None,
        })
    }

    pub fn base_and_offset(&self) -> (&Self, i64) {
        if let Self::Offset(base, offset) = self { (base, *offset) } else { (self, 0) }
    }

    /// The members of a group, or else the operand alone.
    pub fn members(&self) -> &[Self] {
        if let Self::Group(members) = self { members } else { std::slice::from_ref(self) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Predicate,
    Unsigned,
    Signed,
    Float,
    Brain,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    pub class: Class,
    pub bits: u32,
}

impl Type {
    pub const PREDICATE: Self = Self { class: Class::Predicate, bits: 32 };
    pub const U32: Self = Self { class: Class::Unsigned, bits: 32 };
    pub const U64: Self = Self { class: Class::Unsigned, bits: 64 };
    pub const F32: Self = Self { class: Class::Float, bits: 32 };
    pub const F64: Self = Self { class: Class::Float, bits: 64 };

    pub fn named(name: &str) -> Option<Self> {
        if name == "pred" {
            return Some(Self::PREDICATE);
        }
        let (class, bits) = name.split_at(name.find(|letter: char| letter.is_ascii_digit())?);
        let class = match class {
            "b" | "u" => Class::Unsigned,
            "s" => Class::Signed,
            "f" => Class::Float,
            "bf" => Class::Brain,
            _ => return None,
        };
        Some(Self { class, bits: bits.parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))? })
    }

    /// The element type of `f16x2` or `bf16x2`.
    pub fn paired(name: &str) -> Option<Self> {
        Self::named(name.strip_suffix("x2")?).filter(|ty| ty.is_half())
    }

    pub fn is_half(self) -> bool {
        self.is_float() && self.bits == 16
    }

    pub fn size(self) -> usize {
        self.bits as usize / 8
    }

    pub fn is_float(self) -> bool {
        matches!(self.class, Class::Float | Class::Brain)
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    /// Takes the type's own bits of a value and extends them to 64.
    pub fn extend(self, value: u64) -> u64 {
        let spare = 64 - self.bits;
        if self.is_signed() { ((value << spare) as i64 >> spare) as u64 } else { value << spare >> spare }
    }
}
