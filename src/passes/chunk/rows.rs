//! Whether a kernel goes through a buffer row by row, and the kernel that does only some of its rows.
//!
//! A row is what one position along the kernel's first axis reaches.

use tl_kernels::{Affine, Dim, Form, Kernel, Node, Operand, ScalarType};

use crate::ir::{Argument, Launch, Size};

#[derive(Clone, Copy, PartialEq)]
pub enum Buffer {
    Input(usize),
    Output(usize),
}

struct Access<'a> {
    /// `None` for a position that is only computed.
    buffer: Option<Buffer>,
    at: &'a mut Affine,
    /// The extent that goes with each stride, or `None` if a looked-up position is added.
    extents: Option<Vec<Dim>>,
}

fn constant(dim: &Dim) -> Option<i64> {
    if let Dim::Const(value) = dim { Some(*value) } else { None }
}

/// How many rows the kernel has, if each can be done without the others.
pub fn count(kernel: &Kernel) -> Option<i64> {
    let independent_axes = match kernel.form {
        Form::Map | Form::Contraction(_) => kernel.axes.len(),
        Form::Rows { outer } => outer,
        Form::Attention(_) => kernel.axes.len() - 2,
        Form::Routine(_) | Form::Parallel(_) => 0,
    };
    kernel.axes[..independent_axes].first().and_then(constant).filter(|&rows| rows > 1)
}

/// Whether each row reaches only its own share of a buffer that has this many elements.
pub fn is_row_wise(kernel: &Kernel, buffer: Buffer, elements: i64) -> bool {
    let stays_in_row = |Access { at, extents, .. }: &Access| {
        let mut axes = at.strides.iter().zip(extents.as_ref()?).map(|(a, b)| constant(a).zip(constant(b)));
        let (row, rows) = axes.next()??;
        let (mut lowest, mut highest) = (constant(&at.offset)?, constant(&at.offset)?);
        for axis in axes {
            let reach = axis.and_then(|(stride, extent)| stride.checked_mul(extent - 1))?;
            (lowest, highest) = (lowest + reach.min(0), highest + reach.max(0));
        }
        Some(row.checked_mul(rows)? == elements && lowest >= 0 && highest < row)
    };
    // The positions of quantized weights are not those of their codes and scales.
    let decodes =
        |operand: &&Operand| operand.scales.is_some() && matches!(buffer, Buffer::Input(input) if operand.reads(input));
    let mut kernel = kernel.clone();
    !kernel.form.operands().iter().any(decodes)
        && accesses(&mut kernel)
            .iter()
            .all(|access| access.buffer != Some(buffer) || stays_in_row(access) == Some(true))
}

/// Makes `kernel` do `rows` rows from `first` on. A buffer that `is_cut` holds just those.
pub fn restrict(kernel: &mut Kernel, launch: &mut Launch, first: &Size, rows: &Size, is_cut: impl Fn(Buffer) -> bool) {
    let dim = |launch: &mut Launch, size: Size| {
        size.as_constant().map(Dim::Const).unwrap_or_else(|| {
            launch.numbers.push(Argument::Size(size));
            Dim::Number(launch.numbers.len() - 1)
        })
    };
    for Access { at, .. } in accesses(kernel).into_iter().filter(|access| !access.buffer.is_some_and(&is_cut)) {
        if at.strides[0] != Dim::ZERO {
            let offset = &launch.size_of(at.offset) + &(first * &launch.size_of(at.strides[0]));
            at.offset = dim(launch, offset);
        }
    }
    kernel.axes[0] = dim(launch, rows.clone());
    kernel.numbers.resize(launch.numbers.len(), ScalarType::I64);
}

fn accesses(Kernel { axes, form, body, stores, .. }: &mut Kernel) -> Vec<Access<'_>> {
    let mut first_words = Vec::new();
    let operands = match form {
        Form::Contraction(product) => {
            let extents = [&axes[..], &product.depth].concat();
            vec![(&mut product.lhs, extents.clone()), (&mut product.rhs, extents)]
        }
        Form::Attention(attention) => {
            let batch = &axes[..axes.len() - 2];
            let (operands, first_word) = attention.addresses_mut();
            first_words.extend(first_word.map(|at| Access { buffer: None, at, extents: None }));
            operands.map(|(operand, own)| (operand, [batch, &own].concat())).collect()
        }
        Form::Map | Form::Rows { .. } | Form::Routine(_) | Form::Parallel(_) => Vec::new(),
    };
    let operands = operands.into_iter().map(|(operand, extents)| Access {
        buffer: Some(Buffer::Input(operand.input)),
        at: &mut operand.at,
        extents: Some(extents),
    });
    let nodes = body.iter_mut().filter_map(|node| match node {
        Node::Index(at) => Some(Access { buffer: None, at, extents: None }),
        Node::Load(load) => {
            let extents = load.shift.is_none().then(|| axes.clone());
            Some(Access { buffer: Some(Buffer::Input(load.input)), at: &mut load.at, extents })
        }
        _ => None,
    });
    let stores = stores.iter_mut().map(|store| Access {
        buffer: Some(Buffer::Output(store.output)),
        at: &mut store.at,
        extents: Some(axes.clone()),
    });
    operands.chain(first_words).chain(nodes).chain(stores).collect()
}
