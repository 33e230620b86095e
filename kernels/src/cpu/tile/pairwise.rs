//! Reductions over every pair of rows from two tensors: distances, and products that are written as broadcasts.
//!
//! They have the shape of a matrix product, and use the same register tiling. A block of results stays in the machine's
//! registers for the whole reduced axis, and one operand is packed to lie along the block's columns.

use super::{Frame, Instruction, Register};
use crate::cpu::copy::{Strided, copy_block};
use crate::cpu::element::Lane;
use crate::cpu::floats::Floats;
use crate::cpu::simd::{Simd, Vector};
use crate::{BinaryOp, Kernel, Load, Node, NodeId, Operand, ReduceOp, ScalarType, UnaryOp};

/// How much of the reduced axis one instruction covers. It limits the size of the packed panel, and the rounding error
/// of a partial sum.
pub const DEPTH: usize = 128;
const ROWS: usize = 4;

/// A commutative function of two elements.
#[derive(Clone, Copy)]
enum Term {
    SquaredDifference,
    AbsoluteDifference,
    Product,
    Sum,
    Min,
}

/// A reduction whose operand is a [`Term`] of two loads.
#[derive(Clone)]
pub struct Pairwise {
    pub operands: [Operand; 2],
    term: Term,
    op: ReduceOp,
    ty: ScalarType,
}

impl Pairwise {
    pub fn of(kernel: &Kernel, reduction: NodeId, ty: ScalarType) -> Option<Self> {
        let node = |id: NodeId| &kernel.body[id.0];
        let Node::Reduce(op @ (ReduceOp::Sum | ReduceOp::Min | ReduceOp::Max), reduced) = *node(reduction) else {
            return None;
        };
        let difference = |id| if let Node::Binary(BinaryOp::Sub, a, b) = *node(id) { Some([a, b]) } else { None };
        let (term, loads) = match *node(reduced) {
            Node::Binary(BinaryOp::Mul, a, b) if a == b => (Term::SquaredDifference, difference(a)?),
            Node::Unary(UnaryOp::Abs, a) => (Term::AbsoluteDifference, difference(a)?),
            Node::Binary(BinaryOp::Mul, a, b) => (Term::Product, [a, b]),
            Node::Binary(BinaryOp::Add, a, b) => (Term::Sum, [a, b]),
            Node::Binary(BinaryOp::Min, a, b) => (Term::Min, [a, b]),
            _ => return None,
        };
        let [a, b] = loads.map(|id| match *node(id) {
            Node::Load(Load { input, ref at, shift: None, guard: None }) if kernel.inputs[input] == ty.dtype() => {
                Some(Operand { input, at: at.clone(), scales: None })
            }
            _ => None,
        });
        ty.is_float().then_some(Self { operands: [a?, b?], term, op, ty })
    }

    /// The most columns that a tile may have.
    pub fn width<S: Simd>(&self) -> usize {
        if self.ty == ScalarType::F32 { width::<S::F32>() } else { width::<S::F64>() }
    }

    /// The instruction that folds the next [`DEPTH`] terms for each point of the tile. One operand must be constant
    /// along the tile's rows, and the other along its columns.
    pub fn instruction<S: Simd>(&self, to: Register) -> Instruction {
        if self.ty == ScalarType::F32 { self.folding::<S, S::F32>(to) } else { self.folding::<S, S::F64>(to) }
    }

    fn folding<S: Simd, V: Floats>(&self, to: Register) -> Instruction {
        let (operands, identity) = (self.operands.clone(), V::Lane::from_scalar(self.op.identity(self.ty)));
        let fold = self.inner_loop::<S, V>();
        // SAFETY: the operands are loads of the frame's kernel, and the block is the frame's tile.
        Instruction::scalar(move |frame| unsafe { fold(&Block::prepare::<S>(frame, &operands, to), identity) })
    }

    /// [`Block::fold`] for this term and this reduction.
    fn inner_loop<S: Simd, V: Floats>(&self) -> unsafe fn(&Block<V>, V::Lane) {
        macro_rules! folding {
            (|$total:ident, $a:ident, $b:ident| $next:expr) => {
                |block, identity| {
                    S::enable(
                        // SAFETY: whoever calls the function promises that the block has just been prepared.
                        #[inline(always)]
                        || unsafe {
                            if const { V::REGISTERS >= 32 } {
                                block.fold::<4>(
                                    identity,
                                    #[inline(always)]
                                    |$total, $a, $b| $next,
                                );
                            } else {
                                block.fold::<2>(
                                    identity,
                                    #[inline(always)]
                                    |$total, $a, $b| $next,
                                );
                            }
                        },
                    )
                }
            };
        }
        macro_rules! of_term {
            (|$a:ident, $b:ident| $term:expr) => {
                match self.op {
                    ReduceOp::Min => folding!(|total, $a, $b| $term.nan_min(total)),
                    ReduceOp::Max => folding!(|total, $a, $b| $term.nan_max(total)),
                    _ => folding!(|total, $a, $b| $term.add(total)),
                }
            };
        }
        // Each term is rounded before it is folded, as it is in any other kernel.
        match self.term {
            Term::SquaredDifference => of_term!(|a, b| a.sub(b).mul(a.sub(b))),
            Term::AbsoluteDifference => of_term!(|a, b| a.sub(b).magnitude()),
            Term::Product => of_term!(|a, b| a.mul(b)),
            Term::Sum => of_term!(|a, b| a.add(b)),
            Term::Min => of_term!(|a, b| a.nan_min(b)),
        }
    }
}

/// The columns of a block. [`ROWS`] rows of this width fill half of the machine's registers.
const fn width<V: Vector>() -> usize {
    V::LANES * if V::REGISTERS >= 32 { 4 } else { 2 }
}

struct Block<V: Floats> {
    /// `[rows, depth]`
    left: Strided<V::Lane>,
    /// `[depth, width]`
    panel: *const V::Lane,
    /// `[rows, columns]`, with room for the rows to be a multiple of [`ROWS`] and as wide as the panel.
    results: Strided<V::Lane>,
    rows: usize,
    depth: usize,
}

impl<V: Floats> Block<V> {
    /// # Safety
    /// The operands are loads of the frame's kernel, and its tile has at most [`width`] columns.
    #[inline(never)]
    unsafe fn prepare<S: Simd>(frame: &mut Frame, operands: &[Operand; 2], to: Register) -> Self {
        let ([rows, columns], reduced) = (frame.tile.size, frame.position.len() - 1);
        let depth = DEPTH.min(frame.launch().extent(reduced) - frame.position[reduced] as usize);
        let [a, b] = operands.each_ref().map(|Operand { input, at, .. }| {
            let block = frame.block::<V::Lane>(frame.launch().inputs[*input], at);
            (block, frame.stride(at, reduced))
        });
        let ((left, left_step), (right, right_step)) =
            if a.0.steps[1] == 0 && b.0.steps[0] == 0 { (a, b) } else { (b, a) };
        let panel = frame.panel.reserve::<V::Lane>(DEPTH * width::<V>());
        let source = Some((right.start.addr(), [depth, columns]));
        if std::mem::replace(&mut frame.packed, source) != source {
            let (from, to) =
                (Strided { steps: [right_step, right.steps[1]], ..right }, Strided::rows(panel, width::<V>()));
            // SAFETY: a launch's loads are in bounds, and the panel has room.
            S::enable(
                #[inline(always)]
                || unsafe { copy_block::<S, _, _>(from, to, [depth, columns], |x| x) },
            );
        }
        let results = Strided::rows(frame.define(to, 1), columns);
        Self { left: Strided { steps: [left.steps[0], left_step], ..left }, panel, results, rows, depth }
    }

    /// Computes the block's results. Each row is written at the panel's full width, and in order, so the next row
    /// overwrites the excess.
    ///
    /// # Safety
    /// The block has just been prepared, and `W` vectors are as wide as its panel.
    #[inline(always)]
    unsafe fn fold<const W: usize>(&self, identity: V::Lane, next: impl Fn(V, V, V) -> V) {
        for first in (0..self.rows).step_by(ROWS) {
            let mut totals = [[V::splat(identity); W]; ROWS];
            // SAFETY: rows beyond the last read that one again, and the results have room for them.
            unsafe {
                for position in 0..self.depth {
                    let right = self.panel.cast::<[V; W]>().add(position).read();
                    for row in 0..ROWS {
                        let left = V::splat(self.left.at((first + row).min(self.rows - 1), position).read_unaligned());
                        for vector in 0..W {
                            totals[row][vector] = next(totals[row][vector], left, right[vector]);
                        }
                    }
                }
                for row in 0..ROWS {
                    self.results.at(first + row, 0).cast::<[V; W]>().write_unaligned(totals[row]);
                }
            }
        }
    }
}
