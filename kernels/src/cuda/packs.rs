//! Vectorised memory access. A *pack* is a few neighbouring points that one thread takes together, so that its loads
//! and stores are up to 16 bytes wide.
//!
//! The pack that node `k` loads is the variable `pk`, and the one for the `k`th store of a loop is `sk`.

use super::Bindings;
use super::body::{element_type, write_store};
use super::code::{Code, emit};
use crate::{Affine, DType, Dim, Kernel, Load, Node, NodeId, Store};

const MAX_ACCESS_BYTES: usize = 16;
const MAX_POINTS: usize = 8;
/// Beyond these limits, packs would spill registers or take long to compile, and such a kernel is compute-bound anyway.
const MAX_ACCESSES: usize = 24;
const MAX_NODES: usize = 256;

#[derive(Clone, Copy)]
pub struct Packs<'a> {
    kernel: &'a Kernel,
    axis: usize,
    /// The points in a pack.
    pub points: u64,
}

/// A load or store that varies along the packs' axis.
struct Access<'a> {
    /// The buffer's position in the list of all inputs followed by all outputs.
    buffer: usize,
    dtype: DType,
    at: &'a Affine,
    is_plain: bool,
}

impl<'a> Packs<'a> {
    /// One point at a time, which suits every run.
    pub fn single(kernel: &'a Kernel) -> Self {
        Self { kernel, axis: 0, points: 1 }
    }

    /// The widest packs along an axis, unless constants show that no run suits them.
    ///
    /// A single access that cannot be packed rules out packs altogether, since they would leave that access
    /// uncoalesced.
    pub fn along(kernel: &'a Kernel, axis: usize) -> Option<Self> {
        let packs = Self { kernel, axis, points: 1 };
        let widest = packs.accesses().map(|access| access.dtype.bytes()).max()?;
        let packs = Self { points: (MAX_ACCESS_BYTES / widest).min(MAX_POINTS) as u64, ..packs };
        let may_be_packed = |Access { at, is_plain, .. }: Access<'_>| {
            is_plain && at.strides[axis] == Dim::Const(1) && packs.other_terms(at).all(|term| packs.may_divide(term))
        };
        let is_small = kernel.body.len() <= MAX_NODES && packs.accesses().count() <= MAX_ACCESSES;
        (is_small && packs.accesses().all(may_be_packed)).then_some(packs)
    }

    /// Whether every pack of this run starts at an aligned address.
    pub fn are_aligned(&self, Bindings { inputs, outputs, numbers, .. }: &Bindings<'_>) -> bool {
        self.accesses().all(|Access { buffer, dtype, at, .. }| {
            let address = inputs.get(buffer).unwrap_or_else(|| &outputs[buffer - inputs.len()]);
            address.is_multiple_of(self.points * dtype.bytes() as u64)
                && self.other_terms(at).all(|term| self.divide(term.resolve(numbers)))
        })
    }

    /// Whether every pack starts at an aligned address in any run whose buffers do.
    pub fn are_always_aligned(&self) -> bool {
        self.accesses().all(|Access { at, .. }| self.other_terms(at).all(|term| matches!(term, Dim::Const(_))))
    }

    /// Whether this many points are a whole number of packs.
    pub fn divide(&self, points: i64) -> bool {
        points.unsigned_abs().is_multiple_of(self.points)
    }

    pub fn may_divide(&self, points: Dim) -> bool {
        !matches!(points, Dim::Const(points) if !self.divide(points))
    }

    fn accesses(&self) -> impl Iterator<Item = Access<'a>> {
        let Kernel { inputs, outputs, body, stores, .. } = self.kernel;
        let loads = body.iter().filter_map(|node| match node {
            Node::Load(load @ Load { input, at, .. }) => {
                Some(Access { buffer: *input, dtype: inputs[*input], at, is_plain: is_plain(load) })
            }
            _ => None,
        });
        let stores = stores.iter().filter(|store| !store.per_row).map(|Store { output, at, .. }| Access {
            buffer: inputs.len() + output,
            dtype: outputs[*output],
            at,
            is_plain: true,
        });
        let axis = self.axis;
        loads.filter(move |load| load.at.strides[axis] != Dim::ZERO).chain(stores)
    }

    fn other_terms(&self, at: &Affine) -> impl Iterator<Item = Dim> {
        let strides = at.strides.iter().enumerate().filter(|(axis, _)| *axis != self.axis);
        strides.map(|(_, stride)| *stride).chain([at.offset])
    }

    /// The node's load, if it can be made for a whole pack before anything is computed.
    pub fn load_of(&self, node: NodeId) -> Option<&'a Load> {
        let Node::Load(load) = &self.kernel.body[node.0] else { return None };
        (is_plain(load) && (self.points == 1 || load.at.strides[self.axis] != Dim::ZERO)).then_some(load)
    }

    pub fn type_of(&self, dtype: DType) -> String {
        format!("Pack<{}, {}>", element_type(dtype), self.points)
    }

    pub fn loaded(&self, Load { input, at, .. }: &Load) -> String {
        format!("load_pack<{}>(in{input} + ({at}))", self.points)
    }

    /// Writes `point` for each `member` of the pack that starts at the positions in scope, and then makes the stores.
    pub fn write_members(&self, code: &mut Code, stores: &[&Store], point: impl FnOnce(&mut Code)) {
        if self.points == 1 {
            code.line("constexpr int member = 0;");
            point(code);
            return stores.iter().for_each(|store| write_store(code, store));
        }
        let stores = || stores.iter().enumerate();
        stores().for_each(|(k, store)| emit!(code, "{} s{k};", self.type_of(self.kernel.outputs[store.output])));
        emit!(code, "const Index first = i{};", self.axis);
        code.unrolled("member", self.points, |code| {
            emit!(code, "const Index i{} = first + member;", self.axis);
            point(code);
            stores().for_each(|(k, store)| emit!(code, "put(s{k}.at[member], {});", store.value));
        });
        stores().for_each(|(k, Store { output, at, .. })| emit!(code, "store_pack(out{output} + ({at}), s{k});"));
    }
}

/// Whether the load has no shift and no guard, so that its address depends on the point alone.
pub fn is_plain(load: &Load) -> bool {
    load.shift.is_none() && load.guard.is_none()
}
