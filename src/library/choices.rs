//! Run-time indexing and searching of lists and records that hold numbers or strings.
//!
//! Constants go into a table, which is built once for each list and read in constant time. Run-time items are operands,
//! and reading them all would take time in proportion to the list. So a long list of them is searched by bisection.

use std::ops::Range;

use tl_runtime::host::{BinaryOp, HostOp, Table};
use tl_runtime::value::{Constant, Kind};

use super::collections::number_named;
use super::usage::count_copy;
use super::value::{List, Record};
use super::{Context, Error, Result, Value};
use crate::ir::{Block, Control, Op, Type};

/// One `pick` takes at most this many items as its operands.
const MAX_PICKED_ITEMS: usize = 64;
/// A shorter list is searched by comparing each item.
const MIN_HASHED_ITEMS: usize = 8;

/// The plan for indexing a list, which the list caches. It holds no IR values, so no rollback invalidates it.
pub(super) struct Choices {
    /// The kind that holds every item.
    kind: Kind,
    root: Node,
}

/// The plan for indexing a record whose keys are all ints, which the record caches.
pub(super) struct NumberedFields {
    keys: Table,
    fields: List,
}

/// A run of adjacent items.
enum Node {
    Constants(Table),
    Operands(Range<usize>),
    /// Two halves, of which the first has this many items.
    Split(usize, Box<[Node; 2]>),
}

impl Context {
    /// `items[index]`, for a run-time index.
    pub(super) fn pick(&mut self, index: &Value, items: &List) -> Result<Value> {
        let choices = self.choices(items).ok_or_else(|| self.cannot_choose(index))?;
        let index = match choices.root {
            Node::Split(..) => self.host(HostOp::Index, &[index.clone(), Value::count(items.len())])?,
            Node::Constants(_) | Node::Operands(_) => index.clone(),
        };
        self.pick_from(&choices.root, choices.kind, index, items)
    }

    fn pick_from(&mut self, node: &Node, kind: Kind, index: Value, items: &[Value]) -> Result<Value> {
        match node {
            Node::Constants(table) => self.host(HostOp::Lookup(table.clone()), &[index]),
            Node::Operands(range) => {
                let picked = self.host(HostOp::Pick, &[&[index], &items[range.clone()]].concat())?;
                if picked.kind() == Some(kind) {
                    return Ok(picked);
                }
                // Adding a zero of the wider kind promotes a bool or an int.
                let zero = if kind == Kind::Float { Value::Float(0.0) } else { Value::Int(0) };
                self.host(HostOp::Binary(BinaryOp::Add), &[picked, zero])
            }
            Node::Split(middle, halves) => {
                let is_first = self.arithmetic(BinaryOp::Lt, &index, &Value::count(*middle))?;
                let (is_first, mut blocks) = (self.operand(&is_first), Vec::new());
                for (half, offset) in halves.iter().zip([0, *middle]) {
                    self.builder.open(Block::default());
                    let index = self.arithmetic(BinaryOp::Sub, &index, &Value::count(offset))?;
                    let picked = self.pick_from(half, kind, index, items)?;
                    let picked = self.operand(&picked);
                    blocks.push(self.close_yielding(vec![picked]));
                }
                let result = self.builder.values.add(Type::Host(kind));
                self.push_nested(Op::Control(Control::If), vec![is_first], vec![result], blocks);
                Ok(Value::run_time(result, kind))
            }
        }
    }

    /// Returns `None` unless the items are all numbers or all strings.
    fn choices<'a>(&mut self, items: &'a List) -> Option<&'a Choices> {
        let plan = || {
            let kind = common_kind(items)?;
            Some(Box::new(Choices { kind, root: self.node(items, 0..items.len(), kind) }))
        };
        items.choices.get_or_init(plan).as_deref()
    }

    fn node(&mut self, items: &[Value], range: Range<usize>, kind: Kind) -> Node {
        if let Some(constants) = items[range.clone()].iter().map(Value::as_constant).collect() {
            return Node::Constants(self.table(constants, kind));
        }
        if range.len() <= MAX_PICKED_ITEMS {
            return Node::Operands(range);
        }
        let middle = range.start.midpoint(range.end);
        let halves = [range.start..middle, middle..range.end].map(|half| self.node(items, half, kind));
        Node::Split(middle - range.start, Box::new(halves))
    }

    fn table(&mut self, constants: Vec<Constant>, kind: Kind) -> Table {
        // The IR keeps the table, and the strings in it, after the list is gone.
        let text_bytes = |constant: &Constant| if let Constant::Str(text) = constant { text.len() } else { 0 };
        count_copy(constants.iter().map(text_bytes).sum());
        self.count_ir_bytes(size_of_val(&constants[..]));
        Table::new(constants, kind)
    }

    fn cannot_choose(&self, index: &Value) -> Error {
        self.needs_constant("this index", index)
            .help("a run-time index works on numbers or strings; `stack` tensors to choose among them")
            .avoided_by("`stack` the items into one tensor, which takes a run-time index")
    }

    /// Assigns `new` to the item at a run-time index.
    pub(super) fn replace_picked(&mut self, index: &Value, items: &mut [Value], new: &Value) -> Result<()> {
        common_kind(&[items, std::slice::from_ref(new)].concat()).ok_or_else(|| self.cannot_choose(index))?;
        let position = self.host(HostOp::Index, &[index.clone(), Value::count(items.len())])?;
        for (at, item) in items.iter_mut().enumerate() {
            let is_chosen = self.arithmetic(BinaryOp::Eq, &position, &Value::count(at))?;
            *item = self.host(HostOp::Select, &[is_chosen, new.clone(), item.clone()])?;
        }
        Ok(())
    }

    /// The field whose key is a run-time int.
    pub(super) fn pick_field(&mut self, record: &Record, key: &Value) -> Result<Value> {
        let plan = || {
            let keys = record.keys().map(|key| number_named(key).map(Constant::Int));
            let keys = self.table(keys.collect::<Option<_>>()?, Kind::Int);
            Some(Box::new(NumberedFields { keys, fields: List::new(record.values().cloned().collect(), false) }))
        };
        let numbered = record.numbered.get_or_init(plan).as_deref();
        let NumberedFields { keys, fields } = numbered.ok_or_else(|| self.needs_constant("this key", key))?;
        self.choices(fields).ok_or_else(|| self.cannot_choose(key))?;
        let (position, exists) = self.find(keys, key)?;
        self.require(&exists, "this record has no key {}", std::slice::from_ref(key))?;
        self.pick(&position, fields)
    }

    /// `part in items`, if `part` is a run-time int or string and the items are many constants of its kind.
    pub(super) fn contains_by_hash(&mut self, items: &List, part: &Value) -> Result<Option<Value>> {
        let Value::RunTime(run_time) = part else { return Ok(None) };
        if items.len() < MIN_HASHED_ITEMS || !matches!(run_time.kind, Kind::Int | Kind::Str) {
            return Ok(None);
        }
        match self.choices(items) {
            Some(Choices { kind, root: Node::Constants(table) }) if *kind == run_time.kind => {
                Ok(Some(self.find(table, part)?.1))
            }
            _ => Ok(None),
        }
    }

    /// Returns the position of `item` in the table, and whether it is there at all.
    fn find(&mut self, table: &Table, item: &Value) -> Result<(Value, Value)> {
        let position = self.host(HostOp::Find(table.clone()), std::slice::from_ref(item))?;
        let exists = self.arithmetic(BinaryOp::Ge, &position, &Value::Int(0))?;
        Ok((position, exists))
    }
}

fn common_kind(items: &[Value]) -> Option<Kind> {
    let kind = items.iter().try_fold(items.first()?.kind()?, |kind, item| kind.common(item.kind()?));
    kind.filter(|kind| *kind != Kind::Strings)
}
