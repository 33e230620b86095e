//! Times, counts, kernels and source lines, as they are written for people.

use std::collections::BTreeSet;

use tl_kernels::cuda::Route;
use tl_kernels::{Form, Kernel, Node};

const MAX_OPERATIONS: usize = 6;

/// Writes a duration with about three significant digits.
pub fn duration(seconds: f64) -> String {
    let (amount, unit) = match seconds {
        0.9995.. => (seconds, "s"),
        0.9995e-3.. => (seconds * 1e3, "ms"),
        _ => (seconds * 1e6, "µs"),
    };
    format!("{amount:.*} {unit}", usize::from(amount < 99.95) + usize::from(amount < 9.995))
}

/// Writes a count with commas between the thousands.
pub fn count(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", self::count(count / 1000), count % 1000) }
}

/// Writes line numbers as ranges, as in `3-5, 9`.
pub fn line_ranges(lines: &BTreeSet<usize>) -> String {
    let lines = Vec::from_iter(lines);
    let range = |run: &[&usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    lines.chunk_by(|a, b| **a + 1 == **b).map(range).collect::<Vec<_>>().join(", ")
}

/// What a kernel computes, as in `matmul, add, tanh`. A `|` stands between products that run side by side.
pub fn operations(kernel: &Kernel, product: &str) -> String {
    let form = match &kernel.form {
        Form::Map | Form::Rows { .. } => None,
        Form::Contraction(_) => Some(product),
        Form::Attention(attention) => Some(attention.output.name()),
        Form::Routine(routine) => Some(routine.name()),
        Form::Parallel(members) => return Vec::from_iter(members.iter().map(|it| operations(it, product))).join(" | "),
    };
    let of_body = kernel.body.iter().zip(is_indexing(kernel)).filter_map(|(node, is_indexing)| match node {
        _ if is_indexing => None,
        Node::Load(load) if load.shift.is_some() => Some("gather"),
        Node::Unary(op, _) => Some(op.name()),
        Node::Binary(op, ..) => Some(op.name()),
        Node::Reduce(op, _) => Some(op.name()),
        Node::Select(..) => Some("where"),
        Node::RandomWord(..) => Some("random"),
        _ => None,
    });
    let mut seen = BTreeSet::new();
    let names: Vec<&str> = form.into_iter().chain(of_body).filter(|name| seen.insert(*name)).collect();
    match names.len() {
        0 if kernel.inputs.is_empty() => "fill".to_owned(),
        0 => "copy".to_owned(),
        1..=MAX_OPERATIONS => names.join(", "),
        _ => format!("{}, ...", names[..MAX_OPERATIONS].join(", ")),
    }
}

/// What computes a product on a GPU, as in ` by cuBLAS`. It is empty for other kernels.
pub fn route(kernel: &Kernel) -> String {
    let name = |route| match route {
        Route::Blas => "cuBLAS",
        Route::TensorCores => "tensor cores",
        Route::MatrixVector => "the matrix-vector kernel",
        Route::Scalar => "the scalar kernel",
    };
    match &Vec::from_iter(tl_runtime::cuda::routes(kernel).into_iter().map(name))[..] {
        [] => String::new(),
        [only] => format!(" by {only}"),
        [others @ .., last] => format!(" by {} or {last}, as its sizes turn out", others.join(", ")),
    }
}

/// For each node, whether it only serves to find or check a position.
fn is_indexing(kernel: &Kernel) -> Vec<bool> {
    let mut is_indexing = vec![true; kernel.body.len()];
    kernel.stores.iter().for_each(|store| is_indexing[store.value.0] = false);
    for (position, node) in kernel.body.iter().enumerate().rev() {
        if !is_indexing[position] && !matches!(node, Node::Load(_)) {
            node.operands().for_each(|operand| is_indexing[operand.0] = false);
        }
    }
    is_indexing
}

/// `name` with `[*]` for each index in it, so that the same weight of every layer has one name.
pub fn pattern(name: &str) -> String {
    let without_index = |piece: &str| match piece.split_once(']') {
        Some((index, rest)) if index.parse::<usize>().is_ok() => format!("*]{rest}"),
        _ => piece.to_owned(),
    };
    Vec::from_iter(name.split('[').map(without_index)).join("[")
}

/// The user's text on one line, with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace('\t', "    ").replace(['\r', '\n'], " ").replace(char::is_control, "\u{fffd}")
}

/// As [`printable`], cut to about `width` characters.
pub fn shortened(text: &str, width: usize) -> String {
    let text = printable(&text.split_whitespace().take(width).collect::<Vec<_>>().join(" "));
    text.char_indices().nth(width).map_or_else(|| text.clone(), |(cut, _)| format!("{}...", &text[..cut]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_short() {
        assert_eq!([12.34, 0.99999, 0.25, 4e-6].map(duration), ["12.3 s", "1.00 s", "250 ms", "4.00 µs"]);
        assert_eq!([7, 1000, 12_003_456].map(count), ["7", "1,000", "12,003,456"]);
        assert_eq!(line_ranges(&BTreeSet::from([3, 4, 5, 9])), "3-5, 9");
        assert_eq!(pattern("w.h[11].experts[0][i].up"), "w.h[*].experts[*][i].up");
    }

    #[test]
    fn text_cannot_steer_a_terminal() {
        assert_eq!(shortened("  größe \u{1b}[2J\n  and more", 12), "größe \u{fffd}[2J a...");
    }
}
