//! Runs a chain of float operations as one instruction, with an accumulator that stays in the machine's registers.
//!
//! The steps are interpreted for a group of points at a time, which fills most of those registers. A step then costs
//! only its arithmetic and the loads of its other operands, and only values that are read later are stored.

use super::frame::Entry;
use super::store::DirectStore;
use super::{Frame, Instruction, Register};
use crate::ScalarType;
use crate::cpu::copy::{CHUNK, chunk_indices};
use crate::cpu::floats::{self, Floats, constant, unrolled};
use crate::cpu::simd::{Simd, Vector};

/// How a step updates the accumulator `x` from its operands `a` and `b`.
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
    /// `x * a + b`. Here and in [`Op::AddProduct`] the product is rounded first, so the bits are those of two separate
    /// steps.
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

/// A chain never saves to a register that it reads as an input, so it is safe to compute a point twice.
#[derive(Default)]
pub struct Chain {
    pub steps: Vec<Step>,
    pub inputs: Vec<Register>,
    pub saved: Vec<Register>,
    /// The values that it saves for stores. They go straight to the output when the tile allows it.
    pub direct: Vec<DirectStore>,
}

/// How many f32s the largest group has.
pub fn group<S: Simd>() -> usize {
    S::F32::LANES * if S::F32::REGISTERS >= 32 { 16 } else { 12 }
}

impl Chain {
    pub fn instruction<S: Simd>(self, ty: ScalarType) -> Instruction {
        if ty == ScalarType::F32 { self.boxed::<S, S::F32>() } else { self.boxed::<S, S::F64>() }
    }

    fn boxed<S: Simd, V: Floats>(self) -> Instruction {
        Instruction::simd::<S, _>(
            #[inline(always)]
            move |frame: &mut Frame| self.run::<S, V>(frame),
        )
    }

    #[inline(always)]
    fn run<S: Simd, V: Floats>(&self, frame: &mut Frame) {
        let step = self.inputs.iter().fold(0, |step, input| step | frame.value(*input).step);
        for register in &self.saved {
            frame.define::<V::Lane>(*register, step);
        }
        for direct in &self.direct {
            direct.define::<V::Lane>(frame, step);
        }
        let points = if step == 0 { CHUNK } else { frame.tile.points().max(CHUNK) };
        let done = if const { V::REGISTERS >= 32 } {
            self.cover::<S, V, 16>(frame, 0, points)
        } else {
            self.cover::<S, V, 12>(frame, 0, points)
        };
        let done = self.cover::<S, V, 4>(frame, done, points);
        self.cover::<S, V, 1>(frame, done, points);
    }

    /// Computes the points from `done` on in groups of `N` vectors, until too few are left. Returns how many points are
    /// then done.
    #[inline(always)]
    fn cover<S: Simd, V: Floats, const N: usize>(&self, frame: &mut Frame, mut done: usize, points: usize) -> usize {
        let (width, mut accumulator) = (N * V::LANES, [constant::<V>(0.0); N]);
        let lines = frame.lookahead.map_or(0, |lookahead| lookahead.lines_for(width * self.steps.len()));
        // If the tile is not a whole number of chunks, its last group overlaps the one before it.
        let may_overlap = !points.is_multiple_of(CHUNK) && points >= width;
        let min_points = if may_overlap { N / 2 * V::LANES + 1 } else { width };
        while done + min_points <= points {
            let first = done.min(points - width);
            if lines > 0 {
                frame.prefetch_queue.issue(lines);
            }
            // SAFETY: the group is inside the tile, or inside a first chunk, which every value has.
            unsafe { self.group::<S, V, N>(&frame.entries, first, &mut accumulator) };
            done = first + width;
        }
        done
    }

    /// Runs every step for the `N` vectors of points from `first` on.
    ///
    /// # Safety
    /// Every register of the chain is among the entries, and has the group's points.
    #[inline(always)]
    unsafe fn group<S: Simd, V: Floats, const N: usize>(
        &self,
        entries: &[Entry],
        first: usize,
        accumulator: &mut [V; N],
    ) {
        // SAFETY: as the caller promises.
        let entry = |register: Register| unsafe { entries.get_unchecked(register.0) };
        for Step { op, operands } in &self.steps {
            macro_rules! each {
                (|$x:ident $(, $operand:ident)*| $value:expr) => {{
                    let [$($operand,)* ..] = *operands;
                    each!([$($operand)*] unrolled(accumulator, #[inline(always)] |_index, $x| {
                        // SAFETY: as the caller promises.
                        $(let $operand = unsafe { $operand.vector(_index) };)*
                        $value
                    }))
                }};
                // The work is compiled once for each kind of each operand, unless the group fits in a chunk. A uniform
                // value has a whole chunk, and can then be loaded as any other is.
                ([$operand:ident $($others:ident)*] $work:expr) => {{
                    let value = entry($operand).value;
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
                Op::Save => unsafe { save(entry(operands[0]), first, accumulator) },
                Op::Add => each!(|x, a| x.add(a)),
                Op::Sub => each!(|x, a| x.sub(a)),
                Op::SubFrom => each!(|x, a| a.sub(x)),
                Op::Mul => each!(|x, a| x.mul(a)),
                Op::Div => each!(|x, a| x.div(a)),
                Op::DivInto => each!(|x, a| a.div(x)),
                Op::Min => each!(|x, a| x.nan_min(a)),
                Op::Max => each!(|x, a| x.nan_max(a)),
                Op::MulAdd => each!(|x, a, b| x.mul(a).add(b)),
                Op::AddProduct => each!(|x, a, b| a.mul(b).add(x)),
                Op::Square => each!(|x| x.mul(x)),
                Op::Neg => each!(|x| constant::<V>(-0.0).sub(x)),
                Op::Abs => each!(|x| x.magnitude()),
                Op::Sqrt => each!(|x| x.sqrt()),
                Op::Rsqrt => each!(|x| constant::<V>(1.0).div(x.sqrt())),
                Op::Exp => *accumulator = exp::<S, V, N>(*accumulator),
                Op::RoundToF16 | Op::RoundToBF16 if const { size_of::<V::Lane>() != size_of::<f32>() } => {}
                Op::RoundToF16 => each!(|x| x.rounded_to_f16()),
                Op::RoundToBF16 => each!(|x| x.rounded_to_bf16()),
            }
        }
    }
}

/// An operand's vectors for one group: one uniform vector, or consecutive ones in memory.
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
unsafe fn save<V: Floats, const N: usize>(register: &Entry, first: usize, accumulator: &mut [V; N]) {
    let to = register.value.start.cast::<V::Lane>().wrapping_add(first);
    macro_rules! each {
        ($write:ident) => {
            unrolled(
                accumulator,
                #[inline(always)]
                |index, x| {
                    // SAFETY: as the caller promises. A register gets streaming stores only if it is whole, aligned
                    // chunks.
                    unsafe { x.$write(to.add(index * V::LANES)) };
                    x
                },
            )
        };
    }
    if register.streams { each!(stream) } else { each!(store) }
}

/// Computes the exponential of a large group in memory, and in a function of its own. Inlined, it needs so many registers
/// that the compiler keeps a part of the accumulator on the stack in every other step too.
#[inline(always)]
fn exp<S: Simd, V: Floats, const N: usize>(mut vectors: [V; N]) -> [V; N] {
    const TOGETHER: usize = 4;
    #[inline(never)]
    fn in_memory<S: Simd, V: Floats>(parts: &mut [[V; TOGETHER]]) {
        S::enable(
            #[inline(always)]
            || {
                for part in chunk_indices(0..parts.len()) {
                    parts[part] = floats::exp(parts[part]);
                }
            },
        );
    }
    if const { N <= TOGETHER } {
        return floats::exp(vectors);
    }
    in_memory::<S, V>(vectors.as_chunks_mut().0);
    vectors
}
