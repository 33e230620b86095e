//! The first and last elements along each dimension of a huge tensor, which are all that is shown of it.
//!
//! Cutting them out where the tensor is spares a download, and the memory for all of a broadcast.

use tl_runtime::value::EDGE;

use crate::ir::{Coordinate, Size, View, Window};
use crate::library::{Context, Tensor};

/// A smaller tensor is downloaded sooner than a GPU's kernel is compiled.
const MIN_ELEMENTS: i64 = 1 << 22;
const SHOWN: i64 = 2 * EDGE as i64;

/// A view of them, if the tensor is known to be huge. A long dimension becomes two: the end, and the place in it.
pub fn cut_out(cx: &mut Context, tensor: &Tensor) -> Option<Tensor> {
    tensor.element_count().as_constant().filter(|count| *count >= MIN_ELEMENTS)?;
    let (mut coordinates, mut shape) = (Vec::new(), Vec::new());
    for size in &tensor.shape {
        let mut coordinate = Coordinate::along(shape.len());
        match size.as_constant().filter(|size| *size > SHOWN) {
            Some(size) => {
                coordinate.steps = vec![(shape.len(), (size - EDGE as i64).into()), (shape.len() + 1, 1.into())];
                shape.extend([2, EDGE as i64].map(Size::from));
            }
            None => shape.push(size.clone()),
        }
        coordinates.push(coordinate);
    }
    let edges = cx.new_tensor(tensor.dtype, shape, tensor.home);
    cx.push_nested(View(Window(coordinates)).into(), vec![tensor.id], vec![edges.id], Vec::new());
    Some(edges)
}

/// What `print` writes for a tensor of this shape, given what it writes for the view of its edges.
pub fn as_printed(edges: &str, shape: &[Size]) -> String {
    nest(&mut edges.split(", ").map(|piece| piece.trim_matches(['[', ']'])), shape)
}

fn nest<'a>(elements: &mut impl Iterator<Item = &'a str>, shape: &[Size]) -> String {
    let Some((size, inner)) = shape.split_first() else { return elements.next().unwrap_or_default().to_owned() };
    let size = size.as_constant().unwrap_or_default();
    let mut parts: Vec<String> = (0..size.min(SHOWN)).map(|_| nest(elements, inner)).collect();
    if size > SHOWN {
        parts.insert(EDGE, "...".to_owned());
    }
    format!("[{}]", parts.join(", "))
}
