//! A finished group's axes as its kernel has them: in order of role, and merged wherever every access allows.

use super::group::{Form, Group, Source};
use super::space::{AxisId, Computed, Index, Role};
use crate::ir::Size;

pub struct Layout(Vec<MergedAxis>);

pub struct MergedAxis {
    role: Role,
    pub extent: Size,
    /// The innermost of the axes that were merged, whose strides the merged axis takes.
    pub innermost: AxisId,
}

impl Layout {
    pub fn new(group: &Group) -> Self {
        let (space, indices) = (&group.space, indices(group));
        let mut merged: Vec<MergedAxis> = Vec::new();
        for role in [Role::Outer, Role::Row, Role::Column, Role::Inner, Role::Term] {
            for axis in space.axes_for(role) {
                let extent = space.extent(axis);
                let continues = |outer: &&mut MergedAxis| {
                    outer.role == role && indices.iter().all(|i| i.stride(outer.innermost) == &i.stride(axis) * extent)
                };
                match merged.last_mut().filter(continues) {
                    Some(outer) => *outer = MergedAxis { role, extent: &outer.extent * extent, innermost: axis },
                    None => merged.push(MergedAxis { role, extent: extent.clone(), innermost: axis }),
                }
            }
        }
        Self(merged)
    }

    /// The axes with these roles, in the order that the roles are given in.
    pub fn axes(&self, roles: &[Role]) -> Vec<&MergedAxis> {
        roles.iter().flat_map(|&role| self.0.iter().filter(move |axis| axis.role == role)).collect()
    }
}

/// The roles of the axes that a kernel of this form evaluates its body on.
pub fn visited_roles(form: &Form) -> &'static [Role] {
    match form {
        Form::Map | Form::Rows => &[Role::Outer, Role::Inner],
        Form::Contraction { .. } | Form::Attention(_) => &[Role::Outer, Role::Row, Role::Column],
    }
}

/// Every function of the axes that the kernel will hold.
fn indices(Group { space, reads, stores, .. }: &Group) -> Vec<Index> {
    let of_reads = reads.iter().filter_map(|read| match &read.source {
        Source::Memory | Source::Quantized(_) => Some(space.flat(&read.position)),
        Source::Iota(index) | Source::Dequantize { half: Some(index), .. } => Some(space.current(index)),
        _ => None,
    });
    let of_divisions = space.computed.iter().filter_map(|computed| match computed {
        Computed::Quotient(index, _) | Computed::Remainder(index, _) => Some(space.current(index)),
        Computed::Lookup { .. } => None,
    });
    of_reads.chain(of_divisions).chain(stores.iter().map(|store| space.flat(&store.position))).collect()
}
