//! Runs a chain of float operations as one instruction, whose running value stays in the machine's registers.
//!
//! The steps are interpreted for a group of points at a time, as many as most of those registers hold. A step so
//! costs its arithmetic and the loading of its other operands, and only the values that are read later are stored.

use std::hint::black_box;

use super::frame::Entry;
use super::store::Direct;
use super::{Frame, Instruction, Register};
use crate::ScalarType;
use crate::cpu::copy::{CHUNK, chunk_indices};
use crate::cpu::floats::{self, Floats, constant, unrolled};
use crate::cpu::simd::Simd;

/// What a step makes of the running value `x` and its operands `a` and `b`.
#[derive(Clone, Copy)]
pub enum Op {
    Load,
    /// Writes `x` to `a`.
    Save,
    Add,
    Sub,
    /// `a - x`
    SubFrom,
    Mul,
    Div,
    /// `a / x`
    DivInto,
    Min,
    Max,
    /// `x * a + b`. Like the next step, it rounds the product first, so it gives the bits of two separate steps.
    MulAdd,
    /// `a * b + x`
    AddProduct,
    Square,
    Neg,
    Abs,
    Sqrt,
    Rsqrt,
    Exp,
    /// Rounds an f32 to the nearest f16.
    RoundToF16,
    /// Rounds an f32 to the nearest bf16.
    RoundToBF16,
}

pub struct Step {
    pub op: Op,
    pub operands: [Register; 2],
}

/// No register that it saves to is one of its inputs, so points can be computed twice.
#[derive(Default)]
pub struct Chain {
    pub steps: Vec<Step>,
    pub inputs: Vec<Register>,
    pub saved: Vec<Register>,
    /// The values that it also saves for a store, straight to the output if it can.
    pub direct: Vec<Direct>,
}

impl Chain {
    pub fn instruction<S: Simd>(self, ty: ScalarType) -> Instruction {
        if ty == ScalarType::F32 { self.boxed::<S, S::F32>() } else { self.boxed::<S, S::F64>() }
    }

    fn boxed<S: Simd, V: Floats>(self) -> Instruction {
        Instruction::simd::<S, _>(
            #[inline(always)]
            move |frame: &mut Frame| self.run::<V>(frame),
        )
    }

    #[inline(always)]
    fn run<V: Floats>(&self, frame: &mut Frame) {
        let step = self.inputs.iter().fold(0, |step, input| step | frame.value(*input).step);
        for register in &self.saved {
            frame.define::<V::Lane>(*register, step);
        }
        for direct in &self.direct {
            direct.define::<V::Lane>(frame, step);
        }
        let points = if step == 0 { CHUNK } else { frame.tile.points().max(CHUNK) };
        let done = if const { V::REGISTERS >= 32 } {
            self.cover::<V, 16>(frame, 0, points)
        } else {
            self.cover::<V, 12>(frame, 0, points)
        };
        let done = self.cover::<V, 4>(frame, done, points);
        self.cover::<V, 1>(frame, done, points);
    }

    /// Goes on from `done` in groups of `N` vectors, while that is worth it, and says how far it came.
    #[inline(always)]
    fn cover<V: Floats, const N: usize>(&self, frame: &mut Frame, mut done: usize, points: usize) -> usize {
        let (width, entries) = (N * V::LANES, &frame.entries[..]);
        let lines = frame.ahead.map_or(0, |ahead| ahead.lines_for(width * self.steps.len()));
        // A tile that is not whole chunks ends in a group that overlaps the one before.
        let may_overlap = !points.is_multiple_of(CHUNK) && points >= width;
        let least = if may_overlap { N / 2 * V::LANES + 1 } else { width };
        while done + least <= points {
            let first = done.min(points - width);
            if lines > 0 {
                frame.backlog.work(lines);
            }
            // SAFETY: the group is inside the tile, or inside a first chunk, which every value has.
            unsafe { self.group::<V, N>(entries, first) };
            done = first + width;
        }
        done
    }

    /// # Safety
    /// Every register of the chain has the group's points.
    #[inline(always)]
    unsafe fn group<V: Floats, const N: usize>(&self, entries: &[Entry], first: usize) {
        let mut running = [constant::<V>(0.0); N];
        for Step { op, operands } in &self.steps {
            macro_rules! each {
                (|$x:ident $(, $operand:ident)*| $value:expr) => {{
                    let [$($operand,)* ..] = *operands;
                    each!([$($operand)*] unrolled(&mut running, #[inline(always)] |_index, $x| {
                        // SAFETY: as the caller promises.
                        $(let $operand = unsafe { $operand.vector(_index) };)*
                        $value
                    }))
                }};
                // The work is compiled once for each kind of each operand, unless the group fits in a chunk. A uniform
                // value has a whole chunk, and can then be loaded as any other is.
                ([$operand:ident $($others:ident)*] $work:expr) => {{
                    let value = entries[$operand.0].value;
                    if const { N * V::LANES > CHUNK } && value.step == 0 {
                        // SAFETY: every value has a chunk.
                        let $operand = Operand::Same(unsafe { V::load(value.start.cast()) });
                        each!([$($others)*] $work)
                    } else {
                        let first = if const { N * V::LANES > CHUNK } { first } else { first * value.step };
                        let $operand = Operand::<V>::From(value.start.cast::<V::Lane>().wrapping_add(first));
                        each!([$($others)*] $work)
                    }
                }};
                ([] $work:expr) => { $work };
            }
            match op {
                Op::Load => each!(|_x, a| a),
                // SAFETY: as the caller promises.
                Op::Save => unsafe { save(&entries[operands[0].0], first, &mut running) },
                Op::Add => each!(|x, a| x.add(a)),
                Op::Sub => each!(|x, a| x.sub(a)),
                Op::SubFrom => each!(|x, a| a.sub(x)),
                Op::Mul => each!(|x, a| x.mul(a)),
                Op::Div => each!(|x, a| x.over(a)),
                Op::DivInto => each!(|x, a| a.over(x)),
                Op::Min => each!(|x, a| x.least(a)),
                Op::Max => each!(|x, a| x.greatest(a)),
                Op::MulAdd => each!(|x, a, b| x.mul(a).add(b)),
                Op::AddProduct => each!(|x, a, b| a.mul(b).add(x)),
                Op::Square => each!(|x| x.mul(x)),
                Op::Neg => each!(|x| constant::<V>(-0.0).sub(x)),
                Op::Abs => each!(|x| x.magnitude()),
                Op::Sqrt => each!(|x| x.root()),
                Op::Rsqrt => each!(|x| constant::<V>(1.0).over(x.root())),
                Op::Exp => running = exp(running),
                Op::RoundToF16 | Op::RoundToBF16 if const { size_of::<V::Lane>() != size_of::<f32>() } => {}
                Op::RoundToF16 => each!(|x| x.rounded_to_f16()),
                Op::RoundToBF16 => each!(|x| x.rounded_to_bf16()),
            }
        }
    }
}

/// The vectors of an operand at a group.
#[derive(Clone, Copy)]
enum Operand<V: Floats> {
    Same(V),
    From(*const V::Lane),
}

impl<V: Floats> Operand<V> {
    /// # Safety
    /// The operand has this vector.
    #[inline(always)]
    unsafe fn vector(self, index: usize) -> V {
        match self {
            Self::Same(vector) => vector,
            // SAFETY: as the caller promises.
            Self::From(start) => unsafe { V::load(start.add(index * V::LANES)) },
        }
    }
}

/// # Safety
/// The register has been defined, and has the group's points.
#[inline(always)]
unsafe fn save<V: Floats, const N: usize>(register: &Entry, first: usize, running: &mut [V; N]) {
    let to = register.value.start.cast::<V::Lane>().wrapping_add(first);
    macro_rules! each {
        ($write:ident) => {
            unrolled(
                running,
                #[inline(always)]
                |index, x| {
                    // SAFETY: as the caller promises. A register streams only if it is whole, aligned chunks.
                    unsafe { x.$write(to.add(index * V::LANES)) };
                    x
                },
            )
        };
    }
    if register.streams { each!(stream) } else { each!(store) }
}

/// The vectors wait in memory for their turn. Otherwise the compiler would keep some of them there in every step.
#[inline(always)]
fn exp<V: Floats, const N: usize>(mut waiting: [V; N]) -> [V; N] {
    const TOGETHER: usize = 4;
    if const { N <= TOGETHER } {
        return floats::exp(waiting);
    }
    let parts = black_box(&mut waiting).as_chunks_mut::<TOGETHER>().0;
    for part in chunk_indices(0..parts.len()) {
        parts[part] = floats::exp(parts[part]);
    }
    waiting
}
