//! The loops that keep a block of totals in the machine's registers for a whole slice of the depth, as a GEMM's does.
//!
//! Each is composed of stages: `reduce(scale * shape(combine(a, b)))`, where the scale and the shape may be missing.
//! Each stage rounds, as it does in any other kernel.

use crate::cpu::copy::{CHUNK, Size, Strided};
use crate::cpu::element::{Lane, Number};
use crate::cpu::floats::{Floats, constant};
use crate::cpu::simd::Simd;
use crate::cpu::tile::Register;
use crate::cpu::tile::body::Body;
use crate::{BinaryOp, Node, NodeId, ReduceOp, ScalarType, UnaryOp, Varies};

/// No microkernel has more columns.
pub const MAX_WIDTH: usize = 4 * CHUNK;
const ROWS: usize = 4;

/// Computes the totals of a block that holds its type, and is no wider than its microkernel.
type Fold = unsafe fn(&Block);

pub struct Microkernel {
    /// One must be packed along the columns, and the other not.
    pub operands: [Register; 2],
    pub scale: Option<Register>,
    /// The loop for when the first operand is the packed one, and that for the second.
    pub folds: [Fold; 2],
    /// The most columns that a block may have.
    pub width: usize,
}

/// All its steps are in bytes.
pub struct Block {
    /// `[rows, depth]`
    pub rows: Strided<u8>,
    pub scale: Option<Strided<u8>>,
    /// `[depth, columns]`. Each line can be read for the microkernel's whole width.
    pub columns: Strided<u8>,
    /// `[rows, columns]`, with room for a multiple of [`ROWS`] rows of the whole width.
    pub totals: *mut u8,
    pub size: Size,
    pub depth: usize,
}

#[derive(Clone, Copy)]
struct Stages {
    combine: BinaryOp,
    shape: Shape,
    is_scaled: bool,
    reduce: ReduceOp,
}

#[derive(Clone, Copy)]
enum Shape {
    Same,
    Square,
    Abs,
    Relu,
}

impl Microkernel {
    /// The microkernel for a reduction, if its term has these stages. `registers` has each node's.
    pub fn of<S: Simd>(body: &Body, reduction: NodeId, registers: &[Register]) -> Option<Self> {
        let node = |id: NodeId| &body.kernel.body[id.0];
        let is_leaf = |id: NodeId| matches!(node(id), Node::Load(_)) && body.variation[id.0] == Varies::PerPoint;
        let unscaled = |term: NodeId| {
            let (shape, combined) = match *node(term) {
                Node::Binary(BinaryOp::Mul, a, b) if a == b => (Shape::Square, a),
                Node::Unary(UnaryOp::Abs, a) => (Shape::Abs, a),
                Node::Binary(BinaryOp::Max, a, b) if matches!(node(b), Node::Const(zero) if zero.bits() == 0) => {
                    (Shape::Relu, a)
                }
                _ => (Shape::Same, term),
            };
            let Node::Binary(combine, a, b) = *node(combined) else { return None };
            (is_leaf(a) && is_leaf(b)).then_some((combine, shape, [a, b]))
        };
        let Node::Reduce(reduce, term) = *node(reduction) else { return None };
        let scaled = || {
            let Node::Binary(BinaryOp::Mul, a, b) = *node(term) else { return None };
            let mut orders = [[a, b], [b, a]]
                .into_iter()
                .filter(|&[scale, _]| is_leaf(scale) || body.variation[scale.0] == Varies::Never);
            orders.find_map(|[scale, rest]| Some((unscaled(rest)?, Some(scale))))
        };
        let ((combine, shape, operands), scale) = unscaled(term).map(|stages| (stages, None)).or_else(scaled)?;
        let stages = Stages { combine, shape, is_scaled: scale.is_some(), reduce };
        let (folds, width) = match body.types[term.0] {
            ScalarType::F32 => stages.loops::<S, S::F32>()?,
            ScalarType::F64 => stages.loops::<S, S::F64>()?,
            ScalarType::I64 | ScalarType::Bool => return None,
        };
        Some(Self {
            operands: operands.map(|it| registers[it.0]),
            scale: scale.map(|it| registers[it.0]),
            folds,
            width,
        })
    }

    pub fn applies(&self, is_packed: impl Fn(Register) -> bool) -> bool {
        is_packed(self.operands[0]) != is_packed(self.operands[1]) && !self.scale.is_some_and(is_packed)
    }
}

impl Stages {
    /// Both loops, and their width. [`ROWS`] rows of that fill half of the machine's registers.
    fn loops<S: Simd, V: Floats>(self) -> Option<([Fold; 2], usize)> {
        let width = V::LANES * if V::REGISTERS >= 32 { 4 } else { 2 };
        Some(([self.fold::<S, V>(true)?, self.fold::<S, V>(false)?], width))
    }

    /// Only the compositions that make sense together are compiled.
    fn fold<S: Simd, V: Floats>(self, is_first_packed: bool) -> Option<Fold> {
        macro_rules! folding {
            ($reduce:ident $fold:ident, |$a:ident, $b:ident, $scale:ident| $term:expr) => {
                |block| {
                    let identity = V::Lane::from_scalar(ReduceOp::$reduce.identity(V::Lane::DTYPE.computed_as()));
                    S::enable(
                        // SAFETY: whoever calls the function vouches for the block.
                        #[inline(always)]
                        || unsafe {
                            if const { V::REGISTERS >= 32 } {
                                block.fold::<V, 4>(
                                    identity,
                                    #[inline(always)]
                                    |total, $a, $b, $scale| $term.$fold(total),
                                );
                            } else {
                                block.fold::<V, 2>(
                                    identity,
                                    #[inline(always)]
                                    |total, $a, $b, $scale| $term.$fold(total),
                                );
                            }
                        },
                    )
                }
            };
        }
        macro_rules! reduced {
            (|$a:ident, $b:ident| $term:expr) => {
                match (self.reduce, self.is_scaled) {
                    (ReduceOp::Sum, false) => folding!(Sum add, |$a, $b, _scale| $term),
                    (ReduceOp::Sum, true) => folding!(Sum add, |$a, $b, scale| $term.mul(scale)),
                    (ReduceOp::Min, false) => folding!(Min nan_min, |$a, $b, _scale| $term),
                    (ReduceOp::Max, false) => folding!(Max nan_max, |$a, $b, _scale| $term),
                    _ => return None,
                }
            };
        }
        // `a` is the row's element, and `b` the packed one.
        Some(match (self.combine, self.shape) {
            (BinaryOp::Sub, Shape::Square) => reduced!(|a, b| a.sub(b).mul(a.sub(b))),
            (BinaryOp::Sub, Shape::Abs) => reduced!(|a, b| a.sub(b).magnitude()),
            (BinaryOp::Sub, Shape::Relu) if is_first_packed => reduced!(|a, b| b.sub(a).nan_max(constant(0.0))),
            (BinaryOp::Sub, Shape::Relu) => reduced!(|a, b| a.sub(b).nan_max(constant(0.0))),
            (BinaryOp::Sub, Shape::Same) if is_first_packed => reduced!(|a, b| b.sub(a)),
            (BinaryOp::Sub, Shape::Same) => reduced!(|a, b| a.sub(b)),
            (BinaryOp::Add, Shape::Relu) => reduced!(|a, b| a.add(b).nan_max(constant(0.0))),
            (BinaryOp::Add, Shape::Same) => reduced!(|a, b| a.add(b)),
            (BinaryOp::Mul, Shape::Same) => reduced!(|a, b| a.mul(b)),
            (BinaryOp::Min, Shape::Same) => reduced!(|a, b| a.nan_min(b)),
            (BinaryOp::Max, Shape::Same) => reduced!(|a, b| a.nan_max(b)),
            _ => return None,
        })
    }
}

impl Block {
    /// Computes the block's totals. Each row is written at the whole width, and in order, so the next row overwrites the
    /// excess.
    ///
    /// # Safety
    /// The block holds `V`'s lanes, and is no wider than `W` vectors.
    #[inline(always)]
    unsafe fn fold<V: Floats, const W: usize>(&self, identity: V::Lane, next: impl Fn(V, V, V, V) -> V) {
        let ([rows, columns], scale) = (self.size, self.scale.unwrap_or(self.rows));
        for first in (0..rows).step_by(ROWS) {
            let mut totals = [[V::splat(identity); W]; ROWS];
            // SAFETY: rows beyond the last read that one again, and the totals have room for them.
            unsafe {
                for step in 0..self.depth {
                    let packed = self.columns.at(step, 0).cast::<[V; W]>().read_unaligned();
                    for row in 0..ROWS {
                        let own = (first + row).min(rows - 1);
                        let element = V::splat(self.rows.at(own, step).cast::<V::Lane>().read_unaligned());
                        let factor = V::splat(scale.at(own, step).cast::<V::Lane>().read_unaligned());
                        for vector in 0..W {
                            totals[row][vector] = next(totals[row][vector], element, packed[vector], factor);
                        }
                    }
                }
                for row in 0..ROWS {
                    self.totals
                        .cast::<V::Lane>()
                        .add((first + row) * columns)
                        .cast::<[V; W]>()
                        .write_unaligned(totals[row]);
                }
            }
        }
    }
}
