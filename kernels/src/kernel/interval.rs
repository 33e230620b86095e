//! Interval analysis of a kernel's integers, which bounds the shift of a gather before the kernel runs.
//!
//! A forward sweep gives each node the interval that it has at every point. For a guarded load, a backward sweep
//! narrows the intervals by assuming that the guard is true, and a second forward sweep carries that to the shift.

use super::{Affine, Kernel, Load, Node, NodeId, Varies};
use crate::{BinaryOp, Scalar, ScalarType};

/// The integers from `low` to `high`, both included.
#[derive(Clone, Copy)]
pub struct Interval {
    pub low: i64,
    pub high: i64,
}

impl Interval {
    /// It stands for a value that is unknown, that may have wrapped, or that is not an integer.
    const ANY: Self = Self { low: i64::MIN, high: i64::MAX };
    pub const ZERO: Self = Self { low: 0, high: 0 };

    fn of(value: Scalar) -> Self {
        match value {
            Scalar::Bool(_) | Scalar::I64(_) => Self::between(value.bits().cast_signed(), value.bits().cast_signed()),
            Scalar::F32(_) | Scalar::F64(_) => Self::ANY,
        }
    }

    fn between(a: i64, b: i64) -> Self {
        Self { low: a.min(b), high: a.max(b) }
    }

    /// The values of `at` over axes with these extents, or `None` on overflow. An empty axis counts as one position.
    pub fn of_affine(at: &Affine, extents: impl Iterator<Item = i64>, numbers: &[Scalar]) -> Option<Self> {
        let offset = at.offset.resolve(numbers);
        extents.zip(&at.strides).try_fold(Self::between(offset, offset), |sum, (extent, stride)| {
            sum.plus(Self::between(0, (extent.max(1) - 1).checked_mul(stride.resolve(numbers))?))
        })
    }

    /// `None` on overflow.
    pub fn plus(self, other: Self) -> Option<Self> {
        Some(Self { low: self.low.checked_add(other.low)?, high: self.high.checked_add(other.high)? })
    }

    /// `None` if they have no value in common.
    fn intersect(self, other: Self) -> Option<Self> {
        let (low, high) = (self.low.max(other.low), self.high.min(other.high));
        (low <= high).then_some(Self { low, high })
    }

    /// The results of an operation that is monotonic in each operand, so that its extremes lie at the corners.
    fn at_corners(self, other: Self, apply: impl Fn(i64, i64) -> Option<i64>) -> Option<Self> {
        let of_low = Self::between(apply(self.low, other.low)?, apply(self.low, other.high)?);
        let of_high = Self::between(apply(self.high, other.low)?, apply(self.high, other.high)?);
        Some(Self { low: of_low.low.min(of_high.low), high: of_low.high.max(of_high.high) })
    }

    /// `None` if nothing is known. That is always so for floats, whose intervals are [`Self::ANY`].
    fn apply(op: BinaryOp, a: Self, b: Self) -> Option<Self> {
        match op {
            BinaryOp::Add => a.plus(b),
            BinaryOp::Mul => a.at_corners(b, i64::checked_mul),
            BinaryOp::FloorDiv if b.low > 0 => a.at_corners(b, i64::checked_div_euclid),
            BinaryOp::Mod if b.low > 0 => Some(Self { low: 0, high: b.high - 1 }),
            _ => None,
        }
    }
}

/// What is known about one node.
#[derive(Clone, Copy)]
pub struct Fact {
    pub varies: Varies,
    ty: ScalarType,
    /// It holds at every point.
    always: Interval,
    /// It holds at the points where the guard that was last assumed is true.
    guarded: Interval,
    /// Whether it is a bool that must be true for that guard to be true.
    is_assumed: bool,
}

/// Replaces `facts` with those about `body`, which is the start of the kernel's.
pub fn analyze(kernel: &Kernel, body: &[Node], numbers: &[Scalar], facts: &mut Vec<Fact>) {
    facts.clear();
    for node in body {
        let always = match *node {
            Node::Const(value) => Some(Interval::of(value)),
            // A caller may pass any value for a number that is not an i64, so only those are trusted.
            Node::Number(position) if kernel.numbers[position] == ScalarType::I64 => {
                Some(Interval::of(numbers[position]))
            }
            Node::Index(ref at) => Interval::of_affine(at, kernel.extents(numbers), numbers),
            Node::Binary(op, a, b) => Interval::apply(op, facts[a.0].always, facts[b.0].always),
            _ => None,
        };
        let (always, ty) = (always.unwrap_or(Interval::ANY), kernel.type_of(node, |operand| facts[operand.0].ty));
        let varies = node.varies(kernel.outer_axes().len(), |operand| facts[operand.0].varies);
        facts.push(Fact { varies, ty, always, guarded: always, is_assumed: false });
    }
}

/// The values of a load's shift at the points where its guard is true, or `None` if there are no such points.
pub fn guarded_shift(body: &[Node], load: &Load, facts: &mut [Fact]) -> Option<Interval> {
    let Some(guard) = load.guard else { return Some(load.shift.map_or(Interval::ZERO, |it| facts[it.0].always)) };
    let facts = &mut facts[..=load.shift.map_or(guard, |shift| shift.max(guard)).0];
    facts.iter_mut().for_each(|fact| (fact.guarded, fact.is_assumed) = (fact.always, false));
    assume(body, guard, facts)?;
    let Some(shift) = load.shift else { return Some(Interval::ZERO) };
    for (position, node) in body[..=shift.0].iter().enumerate() {
        if let Node::Binary(op, a, b) = *node
            && let Some(result) = Interval::apply(op, facts[a.0].guarded, facts[b.0].guarded)
        {
            narrow(&mut facts[position], result)?;
        }
    }
    Some(facts[shift.0].guarded)
}

/// Narrows the intervals to the points where `guard` is true. `None` means that there are no such points.
fn assume(body: &[Node], guard: NodeId, facts: &mut [Fact]) -> Option<()> {
    let mark = |fact: &mut Fact| {
        fact.is_assumed = true;
        narrow(fact, Interval::of(Scalar::Bool(true)))
    };
    mark(&mut facts[guard.0])?;
    for (position, node) in body[..=guard.0].iter().enumerate().rev() {
        let Node::Binary(op, a, b) = *node else { continue };
        match op {
            _ if !facts[position].is_assumed => {}
            BinaryOp::And => mark(&mut facts[a.0]).and(mark(&mut facts[b.0]))?,
            BinaryOp::Lt | BinaryOp::Le if facts[a.0].ty == ScalarType::I64 => {
                let gap = i64::from(op == BinaryOp::Lt);
                let (low, high) = (facts[a.0].guarded.low.checked_add(gap)?, facts[b.0].guarded.high.checked_sub(gap)?);
                narrow(&mut facts[a.0], Interval { high, ..Interval::ANY })?;
                narrow(&mut facts[b.0], Interval { low, ..Interval::ANY })?;
            }
            _ => {}
        }
    }
    Some(())
}

fn narrow(fact: &mut Fact, to: Interval) -> Option<()> {
    fact.guarded = fact.guarded.intersect(to)?;
    Some(())
}
