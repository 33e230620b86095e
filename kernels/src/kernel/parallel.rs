//! Kernels that do not depend on each other, as one kernel, so that a GPU can run them in one launch.

use std::ops::Range;
use std::sync::Arc;

use super::{Form, Kernel};

/// One of the kernels in a [`Form::Parallel`], and which of the whole's buffers and numbers are its own.
pub struct Member<'a> {
    pub kernel: &'a Arc<Kernel>,
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
    pub numbers: Range<usize>,
}

impl Kernel {
    /// The kernel whose buffers and numbers are those of each member in turn.
    pub fn parallel(members: Vec<Arc<Self>>) -> Self {
        let inputs = members.iter().flat_map(|member| member.inputs.clone()).collect();
        let outputs = members.iter().flat_map(|member| member.outputs.clone()).collect();
        let numbers = members.iter().flat_map(|member| member.numbers.clone()).collect();
        let (axes, body, stores, checks) = Default::default();
        Self { inputs, outputs, numbers, axes, form: Form::Parallel(members), body, stores, checks }
    }

    /// A kernel of any other form has none.
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        let members = if let Form::Parallel(members) = &self.form { &members[..] } else { &[] };
        members.iter().scan([0; 3], |starts, kernel| {
            let counts = [kernel.inputs.len(), kernel.outputs.len(), kernel.numbers.len()];
            let [inputs, outputs, numbers] = [0, 1, 2].map(|list| starts[list]..starts[list] + counts[list]);
            *starts = [inputs.end, outputs.end, numbers.end];
            Some(Member { kernel, inputs, outputs, numbers })
        })
    }
}

impl Member<'_> {
    /// Its share of a launch's inputs, outputs and numbers.
    pub fn share<'a, I, O, N>(
        &self,
        inputs: &'a [I],
        outputs: &'a [O],
        numbers: &'a [N],
    ) -> (&'a [I], &'a [O], &'a [N]) {
        (&inputs[self.inputs.clone()], &outputs[self.outputs.clone()], &numbers[self.numbers.clone()])
    }
}
