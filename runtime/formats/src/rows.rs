//! Writes a record as the rows of a table or of JSON Lines.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use tl_runtime::files::Json;
use tl_runtime::value::{HostValue, MAX_STRING_BYTES, Tree, excerpt, write_json};

use super::save::refusal;
use super::{json, table};

type Field = (Arc<str>, Tree<HostValue>);

/// A record that `check_save` has accepted.
pub(super) struct Rows<'a> {
    fields: Vec<&'a Field>,
    /// The length of the columns, or `None` if the fields are the values of one row.
    height: Option<usize>,
}

impl<'a> Rows<'a> {
    pub fn of(fields: &'a [Field]) -> Self {
        let length = |(_, field): &Field| match field {
            Tree::List(items) => Some(items.len()),
            Tree::Leaf(HostValue::Strings(items)) => Some(items.len()),
            Tree::Leaf(HostValue::Tensor(tensor)) => tensor.shape.first().copied(),
            _ => None,
        };
        Self { fields: fields.iter().collect(), height: fields.iter().map(length).min().flatten() }
    }

    fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.fields.iter().map(|(name, _)| name)
    }

    fn rows(&self) -> impl Iterator<Item = impl Iterator<Item = Tree<HostValue>>> {
        (0..self.height.unwrap_or(1)).map(move |row| {
            self.fields.iter().map(move |(_, field)| match field {
                _ if self.height.is_none() => field.clone(),
                Tree::List(items) => items[row].clone(),
                Tree::Leaf(HostValue::Strings(items)) => Tree::Leaf(HostValue::Str(items.get(row).clone())),
                Tree::Leaf(HostValue::Tensor(tensor)) => Tree::Leaf(HostValue::Tensor(tensor.row(row))),
                _ => unreachable!("every field is a column"),
            })
        })
    }

    pub fn write_json_lines(&self, output: &mut impl Write) -> io::Result<()> {
        self.rows().try_for_each(|row| {
            write_json(output, &Tree::Record(self.names().cloned().zip(row).collect()))?;
            output.write_all(b"\n")
        })
    }

    pub fn write_table(&self, output: &mut impl Write, separator: u8, has_header: bool) -> io::Result<()> {
        if has_header {
            let names = self.names().map(|name| Tree::Leaf(HostValue::Str(name.clone())));
            table::write_row(output, names, separator)?;
        }
        self.rows().try_for_each(|row| table::write_row(output, row, separator))
    }

    /// Puts the fields in the order of the header of the table that they are to be added to. Says whether it has one.
    pub fn follow_header(&mut self, table: impl Read, separator: u8) -> io::Result<bool> {
        let Some(header) = table::first_row(table, separator)? else { return Ok(false) };
        let header = Vec::from_iter(header.iter().map(|name| table::unguarded(name)));
        self.fields = self.ordered_as(&header)?;
        Ok(true)
    }

    /// Fails unless the first object of the JSON Lines that the rows are to be added to has the same keys.
    pub fn check_keys(&self, lines: impl BufRead) -> io::Result<()> {
        let mut lines = lines.take(MAX_STRING_BYTES as u64).split(b'\n');
        let first = lines.find(|line| !line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty())).transpose()?;
        match first.map(|line| json::parse_bytes(&line)) {
            None => Ok(()),
            Some(Ok(Json::Record(fields))) => {
                self.ordered_as(&Vec::from_iter(fields.iter().map(|(key, _)| &**key))).map(drop)
            }
            Some(_) => Err(refusal("its first line is not a JSON object", "append to another file")),
        }
    }

    fn ordered_as(&self, names: &[&str]) -> io::Result<Vec<&'a Field>> {
        let mut unused = self.fields.clone();
        let take = |name: &&str| Some(unused.remove(unused.iter().position(|(own, _)| **own == **name)?));
        names.iter().map(take).collect::<Option<_>>().filter(|_| names.len() == self.fields.len()).ok_or_else(|| {
            let [theirs, ours] = [listed(names.iter().copied()), listed(self.names().map(|name| &**name))];
            refusal(
                format!("its columns are {theirs}, not {ours}"),
                "give the record the same keys, or append to another file",
            )
        })
    }
}

pub(crate) fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const MAX_SHOWN: usize = 30;
    let mut shown = Vec::from_iter(names.take(MAX_SHOWN + 1).map(excerpt));
    shown.iter_mut().skip(MAX_SHOWN).for_each(|last| *last = "...".to_owned());
    shown.join(", ")
}
