//! The calls that were inlined into a function, so that the cost of a helper can be charged to each of its callers.

use std::collections::HashMap;
use std::rc::Rc;

use crate::source::{Provenance, Span};

#[derive(Clone, Debug)]
pub struct InlinedCall {
    /// Where the call is written. Its provenance is the call around it.
    pub site: Span,
    pub callee: Callee,
    pub name: Option<Rc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    /// The function of the user's that is written here.
    User(Span),
    /// The built-in of this name. The calls that it makes to others are not listed.
    Library(&'static str),
}

/// Every call comes after the one around it.
#[derive(Clone, Debug, Default)]
pub struct InlinedCalls(pub(super) Vec<InlinedCall>);

/// Finds the line that a user would look at for an instruction's cost.
pub struct Attribution<'a> {
    calls: &'a InlinedCalls,
    /// For each of the user's functions, whether it is called from more than one place.
    is_helper: HashMap<Callee, bool>,
}

impl InlinedCalls {
    /// The calls around an instruction, innermost first.
    fn around(&self, provenance: Provenance) -> impl Iterator<Item = &InlinedCall> {
        let call = |provenance: Provenance| Some(&self.0[provenance.call()?]);
        std::iter::successors(call(provenance), move |inner| call(inner.site.provenance))
    }

    /// The built-in that the instruction at `span` is a part of.
    pub fn builtin(&self, span: Span) -> Option<&'static str> {
        match self.around(span.provenance).next()?.callee {
            Callee::Library(name) => Some(name),
            Callee::User(_) => None,
        }
    }

    /// The name and the site of each call of the user's own functions around an instruction, innermost first.
    pub fn named_calls(&self, span: Span) -> impl Iterator<Item = (&str, Span)> {
        let calls = self.around(span.provenance).filter(|call| matches!(call.callee, Callee::User(_)));
        calls.map(|call| (call.name.as_deref().unwrap_or("fn"), call.site))
    }

    pub fn attribution(&self) -> Attribution<'_> {
        let (mut first_site, mut is_helper) = (HashMap::new(), HashMap::new());
        for InlinedCall { site, callee, .. } in self.0.iter().filter(|call| matches!(call.callee, Callee::User(_))) {
            *is_helper.entry(*callee).or_default() |= *first_site.entry(callee).or_insert(site.place()) != site.place();
        }
        Attribution { calls: self, is_helper }
    }
}

impl<'a> Attribution<'a> {
    /// The instruction's own place, or if that is in a helper, the place that called it, and so on outwards. With it
    /// comes the call of the helper that the instruction is in.
    pub fn call_site(&self, span: Span) -> (Span, Option<&'a InlinedCall>) {
        let calls = self.calls.around(span.provenance).filter(|call| matches!(call.callee, Callee::User(_)));
        let mut helpers = calls.take_while(|call| self.is_helper[&call.callee]);
        let innermost = helpers.next();
        (helpers.last().or(innermost).map_or(span, |call| call.site).place(), innermost)
    }
}
