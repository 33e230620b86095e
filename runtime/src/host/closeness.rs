//! `assert_close` for one pair of tensors or numbers.

use crate::value::{HostError, HostTensor, HostValue};

/// Fails unless `|a - b| <= atol + rtol * |b|` for each element. NaN equals NaN. `label` names the pair in its tree.
pub(super) fn assert_close(label: &str, [a, b]: [&HostValue; 2], rtol: f64, atol: f64) -> Result<(), HostError> {
    let (a, b) = (HostTensor::of(a)?, HostTensor::of(b)?);
    let failure = |how: String| Err(HostError::new(format!("`assert_close` failed: {how}")));
    if a.shape != b.shape {
        let place = if label.is_empty() { String::new() } else { format!(" of {label}") };
        return failure(format!("the shapes{place} are {:?} and {:?}", a.shape, b.shape));
    }
    let numbers = |position| [&a, &b].map(|tensor| tensor.element(position).as_float().unwrap_or(f64::NAN));
    // How far each element is beyond its tolerance.
    let excesses = (0..a.element_count()).filter_map(|position| match numbers(position) {
        [a, b] if a == b || a.is_nan() && b.is_nan() => None,
        [a, b] if !a.is_finite() || !b.is_finite() => Some((position, f64::INFINITY)),
        [a, b] => Some((position, (a - b).abs() - (atol + rtol * b.abs()))).filter(|(_, excess)| *excess > 0.0),
    });
    let (count, worst, _) = excesses.fold((0_usize, 0, 0.0), |(count, worst, largest), (position, excess)| {
        if excess > largest { (count + 1, position, excess) } else { (count + 1, worst, largest) }
    });
    if count == 0 {
        return Ok(());
    }
    let pair = format!("{} against {} (rtol={rtol:e}, atol={atol:e})", a.exact_text(worst), b.exact_text(worst));
    match (&a.shape[..], label) {
        ([], "") => failure(pair),
        ([], _) => failure(format!("{label} is {pair}")),
        (shape, _) => failure(format!(
            "{count} of {} elements differ; the worst is {label}{:?}: {pair}",
            a.element_count(),
            index(worst, shape)
        )),
    }
}

fn index(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (place, size) in index.iter_mut().zip(shape).rev() {
        (*place, position) = (position % size, position / size);
    }
    index
}
