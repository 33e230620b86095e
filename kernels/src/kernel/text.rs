//! The text form of a kernel, as `tl ir` shows it.
//!
//! ```text
//! (in0: f32, n0: i64) -> (out0: f32) rows [i0 < n0] along [i1 < 768] {
//!     v0 = in0[768*i0 + i1]
//!     v1 = reduce sum v0
//!     out0[i0] = v1, for each row
//! }
//! ```

use std::fmt::{self, Display, Formatter};

use super::{
    Affine, Attention, Backward, Contraction, Dim, Dropout, Form, Kernel, Load, Node, NodeId, Operand, Routine, Scan,
    Scatter, Sort, Substitute,
};

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let parameters = [declared("in", &self.inputs), declared("n", &self.numbers)].concat();
        write!(f, "({}) -> ({}) ", parameters.join(", "), declared("out", &self.outputs).join(", "))?;
        match &self.form {
            Form::Map => writeln!(f, "map {} {{", axes(&self.axes, 0))?,
            Form::Rows { outer } => {
                let (rows, row) = self.axes.split_at(*outer);
                writeln!(f, "rows {} along {} {{", axes(rows, 0), axes(row, *outer))?;
            }
            Form::Contraction(product) => self.write_contraction(f, product)?,
            Form::Attention(attention) => self.write_attention(f, attention)?,
            Form::Routine(routine) => return write!(f, "{routine} {}", axes(&self.axes, 0)),
            Form::Parallel(members) => {
                writeln!(f, "parallel {{")?;
                let texts = Vec::from_iter(members.iter().map(ToString::to_string));
                texts.iter().flat_map(|text| text.lines()).try_for_each(|line| writeln!(f, "    {line}"))?;
            }
        }
        for (position, node) in self.body.iter().enumerate() {
            writeln!(f, "    {} = {node}", NodeId(position))?;
        }
        for check in &self.checks {
            writeln!(f, "    check {}, reporting {} and {}", check.holds, check.details[0], check.details[1])?;
        }
        for store in &self.stores {
            let how_often = if store.per_row { ", for each row" } else { "" };
            writeln!(f, "    out{}[{}] = {}{how_often}", store.output, store.at, store.value)?;
        }
        write!(f, "}}")
    }
}

impl Kernel {
    fn write_contraction(&self, f: &mut Formatter<'_>, product: &Contraction) -> fmt::Result {
        let (batch, matrix) = self.axes.split_at(product.batch);
        let (rows, columns) = matrix.split_at(product.rows);
        let (rows, columns) = (axes(rows, batch.len()), axes(columns, batch.len() + rows.len()));
        writeln!(f, "contraction batch {} rows {rows} columns {columns} {{", axes(batch, 0))?;
        let depth = axes(&product.depth, self.axes.len());
        writeln!(f, "    product: {} = sum over {depth} of {} * {}", product.ty, product.lhs, product.rhs)
    }

    fn write_attention(&self, f: &mut Formatter<'_>, attention: &Attention) -> fmt::Result {
        let Attention { output, queries, keys, depth, features, query, key, value, scale, ty, .. } = attention;
        writeln!(f, "{} {} {{", output.name(), axes(&self.axes, 0))?;
        write!(f, "    product: {ty} = {queries} queries and {keys} keys of depth {depth}, {features} features")?;
        write!(f, ", scale n{scale}, weights in {}", attention.precision)?;
        if let Some(diagonal) = attention.diagonal {
            write!(f, ", up to diagonal {diagonal}")?;
        }
        writeln!(f, "\n        query {query}\n        key {key}\n        value {value}")?;
        attention.mask.iter().try_for_each(|mask| writeln!(f, "        mask {mask}"))?;
        if let Some(Backward { cotangent, statistics: [max_score, normalizer, delta] }) = &attention.backward {
            writeln!(f, "        cotangent {cotangent}\n        statistics {max_score}, {normalizer}, {delta}")?;
        }
        attention.dropout.iter().try_for_each(|Dropout { first_word, probability, seed, call }| {
            writeln!(f, "        dropout n{probability}, from random_word {first_word}, n{seed}, n{call}")
        })
    }
}

fn declared(prefix: &str, types: &[impl Display]) -> Vec<String> {
    types.iter().enumerate().map(|(position, ty)| format!("{prefix}{position}: {ty}")).collect()
}

fn axes(extents: &[Dim], first: usize) -> String {
    let bounds: Vec<_> = extents.iter().zip(first..).map(|(extent, axis)| format!("i{axis} < {extent}")).collect();
    format!("[{}]", bounds.join(", "))
}

impl Display for Routine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::TruePositions(_) => f.write_str("true_positions"),
            Self::Scan(Scan(op)) => write!(f, "scan {}", op.name()),
            Self::Sort(Sort { descending }) => f.write_str(if *descending { "sort_descending" } else { "sort" }),
            Self::Scatter(Scatter { adds }) => f.write_str(if *adds { "scatter_add" } else { "scatter" }),
            Self::Substitute(Substitute { is_upper, is_unit }) => {
                write!(f, "solve_{}{}", if *is_unit { "unit_" } else { "" }, if *is_upper { "upper" } else { "lower" })
            }
            Self::Bitcast(_) | Self::Factorize(_) | Self::Fourier(_) => f.write_str(self.name()),
        }
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Const(value) => write!(f, "{value}"),
            Self::Number(position) => write!(f, "n{position}"),
            Self::Index(at) => write!(f, "{at}"),
            Self::Load(Load { input, at, shift, guard }) => {
                write!(f, "in{input}[{at}")?;
                shift.iter().try_for_each(|shift| write!(f, " + {shift}"))?;
                write!(f, "]")?;
                guard.iter().try_for_each(|guard| write!(f, " if {guard}"))
            }
            Self::Unary(op, a) => write!(f, "{} {a}", op.name()),
            Self::Binary(op, a, b) => write!(f, "{} {a}, {b}", op.name()),
            Self::Select(condition, a, b) => write!(f, "select {condition}, {a}, {b}"),
            Self::RandomWord(position, key, call) => write!(f, "random_word {position}, {key}, {call}"),
            Self::Cast(ty, a) => write!(f, "cast {a} to {ty}"),
            Self::Narrow(dtype, a) => write!(f, "narrow {a} to {dtype}"),
            Self::Reduce(op, a) => write!(f, "reduce {} {a}", op.name()),
            Self::Product => write!(f, "product"),
        }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.scales {
            Some(scales) => write!(f, "dequantize(in{}, in{scales})[{}]", self.input, self.at),
            None => write!(f, "in{}[{}]", self.input, self.at),
        }
    }
}

impl Display for Affine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let term = |(axis, stride): (usize, &Dim)| match stride {
            Dim::Const(0) => None,
            Dim::Const(1) => Some(format!("i{axis}")),
            _ => Some(format!("{stride}*i{axis}")),
        };
        let mut terms: Vec<_> = self.strides.iter().enumerate().filter_map(term).collect();
        if self.offset != Dim::ZERO || terms.is_empty() {
            terms.push(self.offset.to_string());
        }
        f.write_str(&terms.join(" + "))
    }
}

impl Display for Dim {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Const(value) => write!(f, "{value}"),
            Self::Number(position) => write!(f, "n{position}"),
        }
    }
}

impl Display for NodeId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}
