//! Merges kernels that differ only in constant offsets, so that each is compiled once.
//!
//! Before:
//! ```text
//! %2 = launch k0(%0) : f32[8] @cpu            # out0[i0] = exp(in0[i0])
//! %3 = launch k1(%1) : f32[8] @cpu            # out0[i0] = exp(in0[i0 + 8])
//! ```
//! After:
//! ```text
//! %2 = launch k0(%0, 0) : f32[8] @cpu         # out0[i0] = exp(in0[i0 + n0])
//! %3 = launch k0(%1, 8) : f32[8] @cpu
//! ```
//! An offset that is the same in all of them stays a constant. Both back ends test alignment at each launch, so wide
//! accesses are still used where an offset allows them.

use std::collections::HashMap;
use std::sync::Arc;

use tl_kernels::{Dim, Form, Kernel, Load, Node, ScalarType};

use super::{Pass, Settings};
use crate::ir::{Argument, Function, Op, Schedule, Stage};

pub const PASS: Pass = Pass { name: "offsets", run, produces: Stage::Fused };

fn run(function: &mut Function, _: &Settings) {
    let old = std::mem::take(&mut function.kernels);
    let (mut positions, mut replacements) = (HashMap::new(), vec![(0, Vec::new()); old.len()]);
    for Family { mut kernel, members } in families(&old) {
        // Each new number has a value for each member. Offsets that are equal in every member share one.
        let (mut numbers, first_number) = (Vec::<Vec<i64>>::new(), kernel.numbers.len());
        for (slot, offset) in constant_offsets(&mut kernel).enumerate() {
            let values: Vec<i64> = members.iter().map(|(_, offsets)| offsets[slot]).collect();
            if values.iter().all(|&value| value == values[0]) {
                *offset = Dim::Const(values[0]);
                continue;
            }
            let known = numbers.iter().position(|known| *known == values);
            *offset = Dim::Number(first_number + known.unwrap_or(numbers.len()));
            numbers.extend(known.is_none().then_some(values));
        }
        kernel.numbers.resize(first_number + numbers.len(), ScalarType::I64);
        let position = *positions.entry(Arc::new(kernel)).or_insert_with_key(|kernel| {
            function.kernels.push(kernel.clone());
            function.kernels.len() - 1
        });
        for (member, &(old, _)) in members.iter().enumerate() {
            replacements[old] =
                (position, numbers.iter().map(|values| Argument::Size(values[member].into())).collect());
        }
    }
    function.body.rewrite(&mut |block| {
        for instruction in &mut block.instructions {
            if let Op::Schedule(Schedule::Launch(launch)) = &mut instruction.op {
                let (kernel, numbers) = &replacements[launch.kernel];
                launch.kernel = *kernel;
                launch.numbers.extend_from_slice(numbers);
            }
        }
    });
}

/// Kernels that differ only in their constant offsets.
struct Family {
    /// What they have in common, with zeros for those offsets.
    kernel: Kernel,
    /// The position and the offsets of each.
    members: Vec<(usize, Vec<i64>)>,
}

fn families(kernels: &[Arc<Kernel>]) -> Vec<Family> {
    let (mut families, mut positions) = (Vec::new(), HashMap::new());
    for (position, original) in kernels.iter().enumerate() {
        let mut kernel = Kernel::clone(original);
        let offsets = constant_offsets(&mut kernel).map(|offset| std::mem::replace(offset, Dim::ZERO).resolve(&[]));
        let offsets = offsets.collect();
        // Working in place depends on equal offsets, so only kernels that agree about it are merged.
        let pairs =
            (0..kernel.inputs.len()).flat_map(|input| (0..kernel.outputs.len()).map(move |output| (input, output)));
        let in_place: Vec<_> = pairs.filter(|&(input, output)| original.may_overwrite(input, output)).collect();
        let family = *positions.entry((kernel.clone(), in_place)).or_insert_with(|| {
            families.push(Family { kernel, members: Vec::new() });
            families.len() - 1
        });
        families[family].members.push((position, offsets));
    }
    families
}

fn constant_offsets(Kernel { form, body, stores, .. }: &mut Kernel) -> impl Iterator<Item = &mut Dim> {
    let of_form = match form {
        Form::Map | Form::Rows { .. } | Form::Routine(_) | Form::Parallel(_) => Vec::new(),
        Form::Contraction(product) => vec![&mut product.lhs.at.offset, &mut product.rhs.at.offset],
        Form::Attention(attention) => {
            let tl_kernels::Attention { query, key, value, mask, backward, diagonal, .. } = &mut **attention;
            let operands =
                [query, key, value].into_iter().chain(mask).chain(backward.iter_mut().map(|it| &mut it.cotangent));
            operands.map(|operand| &mut operand.at.offset).chain(diagonal).collect()
        }
    };
    let of_body = body.iter_mut().filter_map(|node| match node {
        Node::Index(at) | Node::Load(Load { at, .. }) => Some(&mut at.offset),
        _ => None,
    });
    let of_stores = stores.iter_mut().map(|store| &mut store.at.offset);
    of_form.into_iter().chain(of_body).chain(of_stores).filter(|offset| matches!(offset, Dim::Const(_)))
}
