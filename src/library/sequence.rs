//! The sequences that `for` iterates over. Each has a length and random access, so a loop needs only a counter.

use std::rc::Rc;

use tl_runtime::host::{BinaryOp, HostOp, Progress};
use tl_runtime::value::Kind;

use super::builtins::{Intrinsic, intrinsics};
use super::tensor::batches::Batches;
use super::{Caller, Context, Error, Result, Value};
use crate::ir::{Op, Size};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![range, enumerate, zip, progress, len; calling list];

#[derive(Clone)]
pub enum Sequence {
    /// The items of a list or another sequence, or the rows of a tensor.
    Of(Value),
    Range {
        start: Value,
        stop: Value,
        step: Value,
    },
    Enumerate {
        items: Value,
        start: Value,
    },
    Zip(Vec<Value>),
    Batches(Batches),
    /// Like `Of`, but a loop over it shows a progress bar.
    Progress(Value),
}

impl Sequence {
    /// The lists, tensors and sequences that it takes its items from.
    pub(super) fn sources(&self) -> &[Value] {
        match self {
            Self::Of(items) | Self::Progress(items) | Self::Enumerate { items, .. } => std::slice::from_ref(items),
            Self::Zip(sources) => sources,
            Self::Range { .. } | Self::Batches(_) => &[],
        }
    }

    /// Whether a list gives some of its items, so that a loop over it is always unrolled.
    pub fn has_list(&self) -> bool {
        self.sources().iter().any(|source| match source {
            Value::Sequence(inner) => inner.has_list(),
            other => matches!(other, Value::List(_)),
        })
    }

    pub fn has_range(&self) -> bool {
        self.has(|sequence| matches!(sequence, Self::Range { .. }))
    }

    pub fn has_progress(&self) -> bool {
        self.has(|sequence| matches!(sequence, Self::Progress(_)))
    }

    /// Whether it, or a sequence that it takes items from, passes the test.
    fn has(&self, test: fn(&Self) -> bool) -> bool {
        test(self) || self.sources().iter().any(|source| matches!(source, Value::Sequence(inner) if inner.has(test)))
    }

    /// Prepares `source` for a loop that starts now, which is when shuffled batches get their order.
    pub fn start(source: &Value, caller: &mut dyn Caller) -> Result<Self> {
        let Value::Sequence(sequence) = source else { return Ok(Self::Of(source.clone())) };
        let mut start = |inner: &Value| Self::start(inner, caller).map(|started| Value::Sequence(Rc::new(started)));
        Ok(match &**sequence {
            Self::Of(items) => Self::Of(start(items)?),
            Self::Progress(items) => Self::Progress(start(items)?),
            Self::Enumerate { items, start: first } => Self::Enumerate { items: start(items)?, start: first.clone() },
            Self::Zip(sources) => Self::Zip(sources.iter().map(start).collect::<Result<_>>()?),
            Self::Batches(batches) => Self::Batches(batches.started(caller)?),
            range @ Self::Range { .. } => range.clone(),
        })
    }

    /// Returns the text of the call that makes this sequence, up to its opening bracket, and the call's arguments.
    pub fn as_call(&self) -> (&'static str, Vec<Value>) {
        match self {
            Self::Of(items) => ("list(", vec![items.clone()]),
            Self::Range { start, stop, step: Value::Int(1) } => ("range(", vec![start.clone(), stop.clone()]),
            Self::Range { start, stop, step } => ("range(", vec![start.clone(), stop.clone(), step.clone()]),
            Self::Enumerate { items, start } => ("enumerate(", vec![items.clone(), start.clone()]),
            Self::Zip(sources) => ("zip(", sources.clone()),
            Self::Batches(Batches { data, size, shuffle, drop_last, .. }) => {
                ("batches(", vec![data.clone(), size.clone(), shuffle.clone(), Value::Bool(*drop_last)])
            }
            Self::Progress(items) => ("progress(", vec![items.clone()]),
        }
    }
}

impl Context {
    pub fn length(&mut self, sequence: &Sequence) -> Result<Size> {
        if let Sequence::Range { start, stop, step } = sequence {
            let [start, stop, step] = [start, stop, step].map(|int| int.as_size().expect("a range is made of ints"));
            let distance = &stop - &start;
            if step.is(1) && self.is_non_negative(&distance) && (start.is(0) || distance.as_constant().is_some()) {
                return Ok(distance);
            }
            return self.non_negative(HostOp::RangeLength, &[&start, &stop, &step]);
        }
        if let Sequence::Batches(batches) = sequence {
            return self.batch_count(batches);
        }
        let mut shortest: Option<Size> = None;
        for source in sequence.sources() {
            let length = self.length_of(source)?;
            shortest = Some(match shortest {
                Some(other) if other != length => {
                    self.non_negative(HostOp::Binary(BinaryOp::Min), &[&other, &length])?
                }
                _ => length,
            });
        }
        Ok(shortest.unwrap_or_default())
    }

    fn length_of(&mut self, source: &Value) -> Result<Size> {
        match source {
            Value::List(items) => Ok(Size::from(items.len() as i64)),
            Value::Tensor(tensor) if tensor.rank() > 0 => Ok(tensor.shape[0].clone()),
            Value::Sequence(inner) => self.length(inner),
            _ => Err(self.not_a_sequence(source)),
        }
    }

    fn not_a_sequence(&self, value: &Value) -> Error {
        self.error(format!("{} is not a sequence", self.describe(value))).help_if(match value {
            Value::Record(_) => Some("go over `keys(r)` or `values(r)`"),
            Value::Str(_) => Some("`list(s)` gives its characters"),
            _ => (value.kind() == Some(Kind::Int)).then_some("`range(n)` counts up to it"),
        })
    }

    /// The item at a position below the length, which must be a constant if the sequence has a list.
    pub fn item_at(&mut self, sequence: &Sequence, position: &Size) -> Result<Value> {
        match sequence {
            Sequence::Of(source) | Sequence::Progress(source) => self.item_of(source, position),
            Sequence::Batches(batches) => self.batch_at(batches, position),
            Sequence::Range { start, step, .. } => {
                let position = self.int(position);
                let distance = self.arithmetic(BinaryOp::Mul, &position, step)?;
                self.arithmetic(BinaryOp::Add, start, &distance)
            }
            Sequence::Enumerate { items, start } => {
                let counted = self.int(position);
                Ok(Value::list(vec![self.arithmetic(BinaryOp::Add, start, &counted)?, self.item_of(items, position)?]))
            }
            Sequence::Zip(sources) => {
                sources.iter().map(|source| self.item_of(source, position)).collect::<Result<_>>().map(Value::list)
            }
        }
    }

    fn item_of(&mut self, source: &Value, position: &Size) -> Result<Value> {
        match (source, position.as_constant()) {
            (Value::List(items), Some(position)) => Ok(items[position as usize].clone()),
            (Value::Tensor(tensor), _) => self.row(tensor, position).map(Value::Tensor),
            (Value::Sequence(inner), _) => self.item_at(inner, position),
            _ => {
                let position = self.int(position);
                Err(self.needs_constant("this index", &position))
            }
        }
    }

    /// The length of a sequence that is about to be unrolled.
    pub fn constant_length(&mut self, sequence: &Sequence) -> Result<i64> {
        let length = self.length(sequence)?;
        let length = self.int(&length);
        let length = self.expect_constant_int(&length, "the length of a list, or of what is unrolled with one,")?;
        self.check_item_count(length as usize).map(|()| length)
    }

    pub(super) fn all_items(&mut self, sequence: &Sequence) -> Result<Vec<Value>> {
        (0..self.constant_length(sequence)?).map(|position| self.item_at(sequence, &position.into())).collect()
    }

    /// The parts of a value that is unpacked into `count` names.
    pub fn unpack(&mut self, value: &Value, count: usize) -> Result<Vec<Value>> {
        if value.is_number() || value.is_none() {
            return Err(self.error(format!("cannot unpack {} into {count} parts", self.describe(value))));
        }
        let (length, wanted) = (self.length_of(value)?, Value::count(count));
        let length = self.int(&length);
        let fits = self.arithmetic(BinaryOp::Eq, &length, &wanted)?;
        self.require(&fits, "cannot unpack {} items into {} parts", &[length, wanted])?;
        (0..count as i64).map(|position| self.item_of(value, &position.into())).collect()
    }

    pub fn show_progress(&mut self, event: Progress, operands: &[Value]) {
        let operands = self.operands(operands);
        self.push(Op::Host(HostOp::Progress(event)), operands, Vec::new());
    }

    /// Checks the sequence now, so that an error points at the call that made it.
    pub(super) fn sequence_value(&mut self, sequence: Sequence) -> Result<Value> {
        self.length(&sequence)?;
        self.within_limits(Value::Sequence(Rc::new(sequence)))
    }
}

/// Makes a range. The caller has checked that the arguments are ints.
fn range(cx: &mut Context, [start, stop, step]: &[Value; 3]) -> Result<Value> {
    cx.sequence_value(Sequence::Range { start: start.clone(), stop: stop.clone(), step: step.clone() })
}

fn enumerate(cx: &mut Context, [items, start]: &[Value; 2]) -> Result<Value> {
    cx.sequence_value(Sequence::Enumerate { items: items.clone(), start: start.clone() })
}

fn zip(cx: &mut Context, [sources]: &[Value; 1]) -> Result<Value> {
    let sources = cx.expect_list(sources)?.to_vec();
    cx.sequence_value(Sequence::Zip(sources))
}

fn progress(cx: &mut Context, [items]: &[Value; 1]) -> Result<Value> {
    cx.sequence_value(Sequence::Progress(items.clone()))
}

fn list(caller: &mut dyn Caller, [source]: &[Value; 1]) -> Result<Value> {
    if source.kind() != Some(Kind::Str) {
        let sequence = Sequence::start(source, caller)?;
        return caller.context().all_items(&sequence).map(Value::list);
    }
    let cx = caller.context();
    let text = cx.expect_constant_str(source, "a string that becomes a list")?;
    cx.check_item_count(text.chars().count())?;
    Ok(Value::list(text.chars().map(|character| Value::str(character.encode_utf8(&mut [0; 4]))).collect()))
}

fn len(cx: &mut Context, operands @ [value]: &[Value; 1]) -> Result<Value> {
    match value {
        Value::Record(fields) => Ok(Value::count(fields.len())),
        _ if value.kind() == Some(Kind::Str) => cx.host(HostOp::Len, operands),
        _ => cx.length_of(value).map(|length| cx.int(&length)),
    }
}
