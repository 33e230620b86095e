//! The sequences that `for` iterates over. Each has a length and random access, so a loop needs only a counter.
//! The exception is standard input, which is read until it ends.

use std::rc::Rc;

use tl_runtime::host::{BinaryOp, HostOp, ListOp, Progress, STANDARD_INPUT};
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
    /// The lines of standard input, one by one or in batches of this size.
    Input {
        batch: Option<Value>,
    },
}

impl Sequence {
    /// The lists, tensors and sequences that it takes its items from.
    pub(super) fn sources(&self) -> &[Value] {
        match self {
            Self::Of(items) | Self::Progress(items) | Self::Enumerate { items, .. } => std::slice::from_ref(items),
            Self::Zip(sources) => sources,
            Self::Range { .. } | Self::Batches(_) | Self::Input { .. } => &[],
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

    /// Whether its length comes from a `str[n]`, so that no unrolling can make that a constant.
    pub fn has_strings(&self) -> bool {
        self.has(|sequence| sequence.sources().iter().any(Value::is_strings))
    }

    /// Whether it is standard input, or counts the items of that.
    pub fn is_stream(&self) -> bool {
        match self {
            Self::Enumerate { items: Value::Sequence(inner), .. } => inner.is_stream(),
            other => matches!(other, Self::Input { .. }),
        }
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
            other @ (Self::Range { .. } | Self::Input { .. }) => other.clone(),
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
            Self::Input { batch: None } => ("lines(", vec![Value::str(STANDARD_INPUT)]),
            Self::Input { batch: Some(size) } => {
                ("batches(", vec![Value::Sequence(Rc::new(Self::Input { batch: None })), size.clone()])
            }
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
        if let Sequence::Input { .. } = sequence {
            let error = self.error("standard input has no length: it goes only in `for`, `enumerate` and `batches`");
            return Err(error.help("`list(lines(\"-\"))` waits for all of its lines"));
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
            Value::Complex(z) => self.length_of(&z.parts[0]),
            Value::Sequence(inner) => self.length(inner),
            _ if source.is_strings() => self.string_count(source),
            _ => Err(self.not_a_sequence(source)),
        }
    }

    fn not_a_sequence(&self, value: &Value) -> Error {
        self.error(format!("{} is not a sequence", self.describe(value))).help_if(match value {
            Value::Record(_) => Some("go over `keys(r)` or `values(r)`"),
            _ if value.kind() == Some(Kind::Str) => Some("`list(s)` gives its characters"),
            _ => (value.kind() == Some(Kind::Int)).then_some("`range(n)` counts up to it"),
        })
    }

    /// The item at a position below the length, which must be a constant if the sequence has a list.
    pub fn item_at(&mut self, sequence: &Sequence, position: &Size) -> Result<Value> {
        match sequence {
            Sequence::Of(source) | Sequence::Progress(source) => self.item_of(source, position),
            Sequence::Batches(batches) => self.batch_at(batches, position),
            Sequence::Input { .. } => unreachable!("it has no length, and so no position"),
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

    /// The most iterations that a loop over `sequence` makes.
    pub fn iteration_bound(&mut self, sequence: &Sequence) -> Result<Size> {
        if !sequence.is_stream() {
            return self.length(sequence);
        }
        let bound = self.emit_host(HostOp::InputBound, &[], Kind::Int);
        self.as_length(&bound)
    }

    /// Reads the lines of a stream's next item. Gives them, and whether the stream has ended instead.
    pub fn read_ahead(&mut self, stream: &Sequence) -> Result<(Value, Value)> {
        let lines = match stream {
            Sequence::Enumerate { items: Value::Sequence(inner), .. } => return self.read_ahead(inner),
            Sequence::Input { batch: Some(size) } => self.read_input(size)?,
            _ => self.read_input(&Value::Int(1))?,
        };
        let count = self.host(HostOp::List(ListOp::Len), std::slice::from_ref(&lines))?;
        Ok((lines, self.arithmetic(BinaryOp::Eq, &count, &Value::Int(0))?))
    }

    /// A stream's item at `position`, of the lines that [`Self::read_ahead`] gave.
    pub fn streamed_item(&mut self, stream: &Sequence, position: &Size, lines: Value) -> Result<Value> {
        match stream {
            Sequence::Enumerate { items: Value::Sequence(inner), start } => {
                let counted = self.int(position);
                let number = self.arithmetic(BinaryOp::Add, start, &counted)?;
                Ok(Value::list(vec![number, self.streamed_item(inner, position, lines)?]))
            }
            Sequence::Input { batch: Some(_) } => Ok(lines),
            _ => self.item_of(&lines, &Size::ZERO),
        }
    }

    fn item_of(&mut self, source: &Value, position: &Size) -> Result<Value> {
        match (source, position.as_constant()) {
            (Value::List(items), Some(position)) => Ok(items[position as usize].clone()),
            (Value::Tensor(tensor), _) => self.row(tensor, position).map(Value::Tensor),
            (Value::Complex(z), _) => self.partwise(z, |cx, part| cx.item_of(part, position)),
            (Value::Sequence(inner), _) => self.item_at(inner, position),
            _ if source.is_strings() => {
                let position = self.int(position);
                self.host(HostOp::List(ListOp::Item), &[source.clone(), position])
            }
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
        if !sequence.is_stream() {
            self.length(&sequence)?;
        }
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
    match source {
        _ if source.is_strings() => Ok(source.clone()),
        Value::Sequence(lines) if matches!(**lines, Sequence::Input { batch: None }) => {
            caller.context().read_input(&Value::Int(i64::MAX))
        }
        Value::RunTime(text) if text.kind == Kind::Str => {
            caller.context().note_run_time_list();
            caller.context().characters(source)
        }
        Value::Str(_) => caller.context().characters(source),
        _ => {
            let sequence = Sequence::start(source, caller)?;
            caller.context().all_items(&sequence).map(Value::list)
        }
    }
}

fn len(cx: &mut Context, [value]: &[Value; 1]) -> Result<Value> {
    match value {
        Value::Record(fields) => Ok(Value::count(fields.len())),
        _ if value.kind() == Some(Kind::Str) => cx.character_count(value).map(|count| cx.int(&count)),
        _ => cx.length_of(value).map(|length| cx.int(&length)),
    }
}
