//! An epilogue that only adds a bias or a residual needs no interpreter: the sums go from registers to the output.
//!
//! The additions are the body's own, in its order, so a block has the same bits whichever way it is finished.

use std::ops::Range;

use super::gemm::Target;
use super::matrix::Axes;
use crate::cpu::LaunchContext;
use crate::cpu::copy::Strided;
use crate::cpu::element::Number;
use crate::{Affine, BinaryOp, Load, Node, NodeId};

/// A buffer that the epilogue loads from or stores to, in contiguous rows.
#[derive(Clone, Copy)]
struct Access<'a, T> {
    rows: Strided<T>,
    batches: Axes<'a>,
}

pub struct DirectEpilogue<'a, T> {
    output: Access<'a, T>,
    terms: [Option<Access<'a, T>>; 2],
}

// SAFETY: threads take different blocks, whose points neither read nor write what another's write.
unsafe impl<T> Sync for DirectEpilogue<'_, T> {}

impl<'a, T: Number> DirectEpilogue<'a, T> {
    /// `groups` are the kernel's axes for the batch, the rows and the columns.
    pub fn new(launch: &'a LaunchContext, groups: [Range<usize>; 3]) -> Option<Self> {
        let kernel = launch.kernel();
        let ([store], []) = (&kernel.stores[..], &kernel.checks[..]) else { return None };
        let access = |start: *mut u8, dtype, at: &'a Affine| {
            let axes = |own: Range<usize>| Axes::new(&kernel.axes[own.clone()], &at.strides[own], launch.numbers);
            let [batches, rows, columns] = groups.clone().map(axes);
            let start = start.cast::<T>().wrapping_offset(at.offset.resolve(launch.numbers) as isize);
            let fits = dtype == T::DTYPE && rows.is_linear() && columns.is_contiguous();
            fits.then_some(Access { rows: Strided { start, steps: [rows.step(), 1] }, batches })
        };
        let term = |node: NodeId| match &kernel.body[node.0] {
            Node::Load(Load { input, at, shift: None, guard: None }) => {
                access(launch.inputs[*input].cast_mut(), kernel.inputs[*input], at)
            }
            _ => None,
        };
        // The walk starts at the stored value, so it meets the last addition first.
        let (mut sum, mut terms) = (store.value, [None; 2]);
        for place in terms.iter_mut().rev() {
            if let Node::Binary(BinaryOp::Add, a, b) = kernel.body[sum.0] {
                (*place, sum) = [(a, b), (b, a)].into_iter().find_map(|(one, rest)| Some((Some(term(one)?), rest)))?;
            }
        }
        let output = access(launch.outputs[store.output], kernel.outputs[store.output], &store.at)?;
        (kernel.body[sum.0] == Node::Product).then_some(Self { output, terms })
    }

    /// The microkernel's target for the block that starts at this row and column.
    pub fn target(&self, batch: usize, [row, column]: [usize; 2]) -> Target<T> {
        let block = |Access { rows, batches }: Access<T>| {
            let in_batch = Strided { start: rows.start.wrapping_offset(batches.offset(batch)), ..rows };
            in_batch.starting_at(row, column)
        };
        Target { to: block(self.output), so_far: None, terms: self.terms.map(|term| term.map(block)) }
    }
}
