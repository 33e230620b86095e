//! Which line each step of a plan is charged to, and what it is called there.
//!
//! Real models go through helpers such as `dense`, so a helper's work is charged to each place that calls it. A kernel is
//! charged to its product, if it has one, and not to the last operation that was fused into it.

use std::rc::Rc;

use super::readable::operations;
use crate::ir::{Function, Instruction};
use crate::source::{Sources, Span};

#[derive(Clone)]
pub struct Charge {
    pub place: Span,
    pub is_backward: bool,
    /// If the work is written in a helper, where, and the helper's name.
    helper: Option<(Span, Option<Rc<str>>)>,
    is_convolution: bool,
}

/// One for each step of the function's plan, by its origin.
pub fn charges(function: &Function) -> Vec<Charge> {
    let (attribution, mut charges) = (function.calls.attribution(), Vec::new());
    function.body.walk(&mut |Instruction { op, span, .. }| {
        let span = op.as_launch().map_or(*span, |launch| launch.main_span);
        let (place, helper) = attribution.call_site(span);
        charges.extend((!op.is_yield()).then(|| Charge {
            place,
            is_backward: span.provenance.is_backward(),
            helper: helper.map(|call| (span.place(), call.name.clone())),
            is_convolution: function.calls.builtin(span).is_some_and(|name| name.starts_with("conv")),
        }));
    });
    charges
}

impl Charge {
    /// What the step's kernel computes, as in `convolution, add`.
    pub fn operations(&self, kernel: &tl_kernels::Kernel) -> String {
        operations(kernel, if self.is_convolution { "convolution" } else { "matmul" })
    }

    /// What tells it from other work on its line, as in ``, backward, in `dense` on line 5``.
    pub fn qualifier(&self, sources: &Sources) -> String {
        let pass = if self.is_backward { ", backward" } else { "" };
        let Some((span, name)) = &self.helper else { return pass.to_owned() };
        let place =
            if span.file == self.place.file { format!("line {}", sources.line(*span)) } else { sources.place(*span) };
        match name {
            Some(name) => format!("{pass}, in `{name}` on {place}"),
            None => format!("{pass}, in the function on {place}"),
        }
    }
}
