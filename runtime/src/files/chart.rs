//! What a `plot` draws.

use std::sync::Arc;

use super::cannot_save;
use super::format::ends_in;
use crate::value::{HostError, HostTensor, HostValue};

pub struct Chart<'a> {
    /// Empty if there is none.
    pub title: &'a str,
    pub is_logarithmic: bool,
    /// Each is a 1-d tensor, with its name in the legend.
    pub series: Vec<(&'a str, &'a HostTensor)>,
    /// As long as each series. Without it, the points are at 0, 1, 2 and so on.
    pub x: Option<&'a HostTensor>,
}

impl<'a> Chart<'a> {
    /// `operands` are those of [`HostOp::Plot`](crate::host::HostOp::Plot) after the path.
    pub(crate) fn new(names: &'a [Arc<str>], operands: &'a [HostValue]) -> Self {
        let [HostValue::Str(title), HostValue::Bool(is_logarithmic), tensors @ ..] = operands else {
            unreachable!("the library checks the arguments of `plot`")
        };
        let mut tensors = tensors.iter().filter_map(|it| if let HostValue::Tensor(it) = it { Some(it) } else { None });
        let series = names.iter().map(|name| &**name).zip(&mut tensors).collect();
        Self { title, is_logarithmic: *is_logarithmic, series, x: tensors.next() }
    }

    pub fn check_path(path: &str) -> Result<(), HostError> {
        if ends_in(path, &[".svg"]) && !path.contains("://") {
            return Ok(());
        }
        Err(cannot_save(path, "a chart is an .svg file on this machine").with_help("name it as in `loss.svg`"))
    }
}
