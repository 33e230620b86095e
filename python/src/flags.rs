//! The run's flags as keywords. The command line's parser reads them, so the two cannot differ.

use std::error::Error;

use clap::error::ContextKind;
use clap::{Args, Command, FromArgMatches};
use pyo3::PyResult;
use tl::cli::Flags;

use crate::error;

pub fn parse(keywords: &[(String, String)]) -> PyResult<Flags> {
    let words = keywords.iter().map(|(name, value)| format!("--{}={value}", name.replace('_', "-")));
    let matches = Flags::augment_args(Command::new("tl").no_binary_name(true)).try_get_matches_from(words);
    matches.and_then(|matches| Flags::from_arg_matches(&matches)).map_err(|mistake| {
        let context = |kind| mistake.get(kind).map(ToString::to_string).unwrap_or_default();
        // It is written as `--gpu-memory <SIZE>`.
        let name = context(ContextKind::InvalidArg).trim_start_matches('-').replace('-', "_");
        let choices = || format!("write one of {}", context(ContextKind::ValidValue));
        let advice = mistake.source().map_or_else(choices, ToString::to_string);
        let (name, value) = (name.split(' ').next().unwrap_or_default(), context(ContextKind::InvalidValue));
        error(format!("`{name}` cannot be `{value}`: {advice}"))
    })
}
