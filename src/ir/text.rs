//! The text form, which is for people: `tl ir` prints it, and golden files hold it. Nothing parses it.
//!
//! ```text
//! %x.3 = for %1 iterations, carrying %x.2 : f32[8] @cpu {    # line 2
//!   given %i.4 : int, %x.5 : f32[8] @cpu
//!     %x.6 = mul %x.5, %0 : f32[8] @cpu                 # line 3
//!     yield %2, %x.6
//! }
//! ```
//! Values are numbered in the order of their definitions, after the user's name for them if they have one.

use std::collections::HashMap;

use super::{
    Argument, Block, Control, Destination, Function, Instruction, Launch, Op, Placement, Remark, Schedule, Size,
    Transfer, Type, Value,
};
use crate::source::Sources;

/// The column at which comments start.
const COMMENTS: usize = 100;

impl Function {
    pub fn text(&self, sources: &Sources) -> String {
        let mut printer = Printer { function: self, sources, numbers: HashMap::new(), line: 0, text: String::new() };
        for (position, kernel) in self.kernels.iter().enumerate() {
            printer.text += &format!("kernel k{position}{kernel}\n\n");
        }
        printer.parameters(&self.body, 0);
        // A whole program has no results, and its text does not say so.
        let body = if self.body.yielded().is_empty() { self.body.body() } else { &self.body.instructions };
        body.iter().for_each(|instruction| printer.instruction(instruction, 0));
        printer.text
    }
}

struct Printer<'a> {
    function: &'a Function,
    sources: &'a Sources,
    numbers: HashMap<Value, usize>,
    /// The source line that was mentioned last.
    line: usize,
    text: String,
}

fn list<T>(items: impl IntoIterator<Item = T>, show: impl Fn(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

impl Printer<'_> {
    fn define(&mut self, values: &[Value]) {
        for &value in values {
            self.numbers.insert(value, self.numbers.len());
        }
    }

    fn parameters(&mut self, block: &Block, indent: usize) {
        self.define(&block.parameters);
        if !block.parameters.is_empty() {
            let parameters = list(&block.parameters, |&value| format!("{} : {}", self.value(value), self.ty(value)));
            self.text += &format!("{:1$}given {parameters}\n", "", indent);
        }
    }

    fn block(&mut self, block: &Block, indent: usize) {
        self.parameters(block, indent - 2);
        block.instructions.iter().for_each(|instruction| self.instruction(instruction, indent));
    }

    fn instruction(&mut self, instruction: &Instruction, indent: usize) {
        let Instruction { results, blocks, .. } = instruction;
        self.define(results);
        let mut text = self.operation(instruction).trim_end().to_owned();
        if !results.is_empty() {
            let names = list(results, |&result| self.value(result));
            text = format!("{names} = {text} : {}", list(results, |&result| self.ty(result)));
        }
        text = format!("{:indent$}{text}{}", "", if blocks.is_empty() { "" } else { " {" });
        let line = self.sources.line(instruction.span);
        if !instruction.op.is_yield() && std::mem::replace(&mut self.line, line) != line {
            text = format!("{text:COMMENTS$}  # line {line}");
        }
        self.text += &(text + "\n");
        for (position, block) in blocks.iter().enumerate() {
            self.block(block, indent + 4);
            self.text += &format!("{:indent$}{}\n", "", if position + 1 < blocks.len() { "} else {" } else { "}" });
        }
    }

    fn operation(&self, instruction: &Instruction) -> String {
        let operand = |value: &Value| {
            format!("{}{}", if instruction.moved.contains(value) { "move " } else { "" }, self.value(*value))
        };
        let operands: Vec<String> = instruction.operands.iter().map(operand).collect();
        let all = operands.join(", ");
        let carrying =
            || if operands.len() > 1 { format!(", carrying {}", operands[1..].join(", ")) } else { "".into() };
        match &instruction.op {
            Op::Host(op) => format!("{op} {all}"),
            Op::Evaluate(size) => format!("size {}", self.size(size)),
            Op::Primitive(primitive) => primitive.rules().text(&operands, &|size| self.size(size)),
            Op::Control(Control::If) => format!("if {all}"),
            Op::Control(Control::For) => format!("for {} iterations{}", operands[0], carrying()),
            Op::Control(Control::While) => format!("while {}{}", operands[0], carrying()),
            Op::Control(Control::Timed) => format!("timed {all} times"),
            Op::Control(Control::Yield) => format!("yield {all}"),
            Op::Transfer(Transfer::Place) => format!("place {all}"),
            Op::Transfer(Transfer::Copy) => format!("copy {all}{}", self.remark(instruction)),
            Op::Transfer(Transfer::Borrow) => format!("borrow {all}{}", self.remark(instruction)),
            Op::Transfer(Transfer::CopyInto) => format!("copy_into {all}{}", self.remark(instruction)),
            Op::Transfer(Transfer::Pin) => format!("pin {all}"),
            Op::Hint(hint) => format!("{hint:?} {all}"),
            Op::Schedule(op) => self.scheduled(op, instruction, &operands),
        }
    }

    fn scheduled(&self, op: &Schedule, instruction: &Instruction, operands: &[String]) -> String {
        let all = operands.join(", ");
        match op {
            Schedule::Launch(launch) => self.launch(launch, instruction, operands),
            Schedule::Alias => format!("alias {all}"),
            Schedule::Part(start) => format!("part {all} from {}", self.size(start)),
            Schedule::Allocate => "allocate".to_owned(),
            Schedule::Free => format!("free {all}"),
            Schedule::CacheSlot => "cache_slot".to_owned(),
            Schedule::Fetch { reuse_distance: None } => format!("fetch {all}"),
            Schedule::Fetch { reuse_distance: Some(fetches) } => format!("fetch {all}, reuse distance {fetches}"),
            Schedule::Prefetch => format!("prefetch {all}"),
            Schedule::CopyAsync => format!("copy_async {all}{}", self.remark(instruction)),
            Schedule::CopyIntoAsync => format!("copy_into_async {all}{}", self.remark(instruction)),
            Schedule::Record(device, stream) => format!("record {device}.{stream}"),
            Schedule::Wait(device, stream) => format!("wait {device}.{stream} for {all}"),
            Schedule::Sync(cause) => format!("wait host for {all}, because of {cause}"),
        }
    }

    fn remark(&self, copy: &Instruction) -> String {
        let Remark { chunks, no_chunks, no_prefetch, .. } = self.function.values[copy.results[0]].remark;
        let remarks = [
            chunks.map(|chunks| format!(" (one of {chunks} chunks)")),
            no_chunks.map(|why| format!(" (whole: {why})")),
            no_prefetch.map(|why| format!(" (not prefetched: {why})")),
        ];
        remarks.into_iter().flatten().collect()
    }

    fn launch(&self, launch: &Launch, instruction: &Instruction, operands: &[String]) -> String {
        let input_count = self.function.kernels[launch.kernel].inputs.len();
        let numbers = launch.numbers.iter().map(|number| match number {
            Argument::Size(size) => self.size(size),
            Argument::Number(value, _) => self.value(*value),
        });
        let arguments: Vec<String> = operands[..input_count].iter().cloned().chain(numbers).collect();
        let destinations = launch.destinations.iter().enumerate().map(|(output, destination)| match *destination {
            Destination::Fresh => String::new(),
            Destination::Staging => format!(", out{output} in staging"),
            Destination::Over(operand) => format!(", out{output} over {}", self.value(instruction.operands[operand])),
            Destination::Into(operand) => format!(", out{output} into {}", operands[operand]),
        });
        format!("launch k{}({}){}", launch.kernel, arguments.join(", "), destinations.collect::<String>())
    }

    fn value(&self, value: Value) -> String {
        let number = self.numbers.get(&value).map_or("?".to_owned(), usize::to_string);
        match &self.function.values[value].name {
            Some(name) => format!("%{name}.{number}"),
            None => format!("%{number}"),
        }
    }

    fn ty(&self, value: Value) -> String {
        match &self.function.values[value].ty {
            Type::Host(kind) => kind.to_string(),
            Type::CacheSlot(gpu) => format!("cache_slot @{gpu}"),
            Type::Event(_) => "event".to_owned(),
            Type::Tensor(tensor) => {
                let text = format!("{}[{}]", tensor.dtype, list(&tensor.shape, |size| self.size(size)));
                match tensor.placement {
                    Placement::Unplaced => text,
                    Placement::On(device) => format!("{text} @{device}"),
                }
            }
        }
    }

    fn size(&self, size: &Size) -> String {
        size.text(|symbol| self.value(symbol))
    }
}

impl Size {
    /// As in `2*n + 1`, with `name` giving the run-time ints' names.
    pub fn text(&self, name: impl Fn(Value) -> String) -> String {
        let term = |(factors, coefficient): (&[Value], i128)| {
            let factors = factors.iter().map(|&factor| name(factor)).collect::<Vec<_>>().join("*");
            match coefficient {
                _ if factors.is_empty() => coefficient.to_string(),
                1 => factors,
                -1 => format!("-{factors}"),
                _ => format!("{coefficient}*{factors}"),
            }
        };
        let terms: Vec<String> = self.terms().rev().map(term).collect();
        if terms.is_empty() { "0".to_owned() } else { terms.join(" + ").replace("+ -", "- ") }
    }
}
