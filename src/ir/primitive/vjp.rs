//! What a derivative rule is given, and what it gives back.

use std::collections::HashMap;

use crate::ir::{Term, Value, Window};

/// The source and the window of each view in the function that is being differentiated.
pub type Views = HashMap<Value, (Value, Window)>;

/// One use of a primitive, and the operand whose cotangent is wanted.
pub struct Vjp<'v, 'e, 'a> {
    pub operands: &'v [Value],
    pub position: usize,
    /// The operand at that position.
    pub x: Term<'e, 'a>,
    /// The result.
    pub y: Term<'e, 'a>,
    /// The result's cotangent.
    pub g: Term<'e, 'a>,
    /// What other uses have contributed to the operand's cotangent.
    pub so_far: Option<Value>,
    pub views: &'v Views,
}

/// A use's contribution to its operand's cotangent.
pub enum Cotangent<'e, 'a> {
    /// There is none, since the primitive takes or gives no float tensor.
    Zero,
    /// It only moves or adds up the elements of `g`, so it is zero wherever `g` is.
    Moved(Term<'e, 'a>),
    /// It multiplies `g` by a factor that may be infinite, so a `g` of zeros may give NaN.
    Scaled(Term<'e, 'a>),
    /// It is already added to [`Vjp::so_far`], in place, so that a loop over rows takes linear time.
    Accumulated(Term<'e, 'a>),
}

impl<'e, 'a> Vjp<'_, 'e, 'a> {
    pub fn operand(&self, position: usize) -> Term<'e, 'a> {
        self.g.emitter.term(self.operands[position])
    }

    /// Evaluates `formula(x, y, g)` on halves in f32 and rounds once, so that no intermediate result overflows.
    pub fn in_full_precision(
        &self,
        formula: impl FnOnce(Term<'e, 'a>, Term<'e, 'a>, Term<'e, 'a>) -> Term<'e, 'a>,
    ) -> Term<'e, 'a> {
        formula(self.x.widened(), self.y.widened(), self.g.widened()).cast(self.x.ty().dtype)
    }
}
