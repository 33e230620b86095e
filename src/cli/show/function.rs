//! A function's signature, and the remark above it.

use crate::source::Sources;
use crate::syntax::tree::{Function, Parameter};

/// The name, if there is one, and the parameters as they were written.
pub fn signature(name: Option<&str>, function: &Function, sources: &Sources) -> String {
    let parameters = Vec::from_iter(function.parameters.iter().map(|it| parameter(it, sources))).join(", ");
    let result = function.result.as_ref().map(|ty| format!(" -> {}", sources.text(ty.span)));
    format!("{}({parameters}){}", name.unwrap_or_default(), result.unwrap_or_default())
}

pub fn parameter(Parameter { follows_star, name, ty, default }: &Parameter, sources: &Sources) -> String {
    let equals = if ty.is_some() { " = " } else { "=" };
    let ty = ty.as_ref().map(|ty| format!(": {}", sources.text(ty.span))).unwrap_or_default();
    let default = default.as_ref().map(|value| match sources.text(value.span) {
        // The parentheses of a list lie outside its span.
        items if items.contains(',') && !items.starts_with(['[', '(']) => format!("{equals}({items})"),
        text => format!("{equals}{text}"),
    });
    format!("{}{}{ty}{}", if *follows_star { "*, " } else { "" }, name.text, default.unwrap_or_default())
}

/// The lines of the comment right above a function.
pub fn remark<'a>(function: &Function, sources: &'a Sources) -> Vec<&'a str> {
    let span = function.span;
    let above = sources.contents(span.file)[..span.range().start].rsplit_once('\n').map_or("", |(above, _)| above);
    let mut remark: Vec<&str> = above.rsplit('\n').map_while(|line| line.trim().strip_prefix("# ")).collect();
    if remark.is_empty() && sources.is_library(span.file) {
        remark.push("As in PyTorch, or else in Python.");
    }
    remark.reverse();
    remark
}
