//! What the passes before fusion know of a function: where each tensor's data lies, what reads it, and
//! about how often each operation runs.

use tl_runtime::device::DeviceId;
use tl_runtime::host::{BinaryOp, HostOp};
use tl_runtime::value::Constant;

use crate::ir::{Block, Control, Instruction, Op, Size, Transfer, Value, Values};

/// The guess for a loop whose iterations only the run can count.
const UNKNOWN_ITERATIONS: f64 = 100.0;
/// The guesses for a run-time size of a data set or a table, and for any other one, such as that of a batch.
const UNKNOWN_ROWS: i64 = 1 << 16;
const UNKNOWN_BATCH: i64 = 256;

pub struct Survey<'a> {
    /// Every instruction, an outer one before those inside it.
    pub instructions: Vec<&'a Instruction>,
    facts: Vec<Facts<'a>>,
}

#[derive(Clone, Default)]
struct Facts<'a> {
    /// `None` for a parameter.
    definition: Option<&'a Instruction>,
    readers: Vec<&'a Instruction>,
    base: Option<Value>,
    nest: Nest,
}

/// The loops around a definition.
#[derive(Clone, Copy, Default)]
pub struct Nest {
    pub depth: usize,
    /// A number that no other loop than the innermost has.
    pub innermost: usize,
    /// About how often the definition runs.
    pub runs: f64,
}

impl<'a> Survey<'a> {
    pub fn new(values: &Values, body: &'a Block) -> Self {
        let mut survey = Self { instructions: Vec::new(), facts: vec![Facts::default(); values.len()] };
        survey.block(values, body, Nest { runs: 1.0, ..Nest::default() });
        survey
    }

    fn block(&mut self, values: &Values, block: &'a Block, nest: Nest) {
        block.parameters.iter().for_each(|parameter| self.facts[parameter.index()].nest = nest);
        for instruction @ Instruction { op, operands, results, blocks, .. } in &block.instructions {
            self.instructions.push(instruction);
            operands.iter().for_each(|operand| self.facts[operand.index()].readers.push(instruction));
            let base = shares_data(instruction, values).then(|| self.base(operands[0]));
            for result in results {
                self.facts[result.index()] = Facts { definition: Some(instruction), readers: Vec::new(), base, nest };
            }
            let mut inner = nest;
            if op.is_loop() {
                let count = self.constant(operands[0]).filter(|_| *op == Op::Control(Control::For));
                let runs = nest.runs * count.map_or(UNKNOWN_ITERATIONS, |count| count.max(1) as f64);
                inner = Nest { depth: nest.depth + 1, innermost: self.instructions.len(), runs };
            }
            blocks.iter().for_each(|block| self.block(values, block, inner));
        }
    }

    pub fn definition(&self, value: Value) -> Option<&'a Instruction> {
        self.facts[value.index()].definition
    }

    /// The instructions that have `value` as an operand, each as often as it has.
    pub fn readers(&self, value: Value) -> &[&'a Instruction] {
        &self.facts[value.index()].readers
    }

    pub fn nest(&self, value: Value) -> Nest {
        self.facts[value.index()].nest
    }

    /// About how often `inner` is made for each time that `outer` is.
    pub fn repeats(&self, inner: Value, outer: Value) -> f64 {
        self.nest(inner).runs / self.nest(outer).runs
    }

    /// The tensor that holds the data of `tensor`, beneath its views and borrows.
    pub fn base(&self, tensor: Value) -> Value {
        self.facts[tensor.index()].base.unwrap_or(tensor)
    }

    fn constant(&self, int: Value) -> Option<i64> {
        match &self.definition(int)?.op {
            Op::Host(HostOp::Constant(Constant::Int(int))) => Some(*int),
            Op::Evaluate(size) => size.as_constant(),
            _ => None,
        }
    }

    /// A guess at a size of `whole`, or of a part of it.
    pub fn estimate(&self, values: &Values, size: &Size, whole: Value) -> f64 {
        let guess = |int: Value| {
            let minimum = self.definition(int).filter(|it| it.op == Op::Host(HostOp::Binary(BinaryOp::Min)));
            let bound = minimum.and_then(|minimum| minimum.operands.iter().find_map(|&side| self.constant(side)));
            let is_of_whole = values[whole].ty.symbols().any(|symbol| symbol == int);
            self.constant(int).or(bound).or(Some(if is_of_whole { UNKNOWN_ROWS } else { UNKNOWN_BATCH }))
        };
        size.evaluate(guess).map_or(f64::MAX, |size| size.unsigned_abs() as f64)
    }

    /// A guess at the bytes of `part`, which is `whole` or is read from it.
    pub fn bytes(&self, values: &Values, part: Value, whole: Value) -> f64 {
        self.estimate(values, &values.tensor(part).bytes(), whole)
    }

    /// The operands of a primitive that runs on a GPU whose data is on the CPU, each with its base.
    pub fn uploads(&self, values: &Values, reader: &Instruction) -> Vec<(Value, Value)> {
        if !reader.op.is_primitive() || reader.op.is_view() || values.device(reader.results[0]) == DeviceId::Cpu {
            return Vec::new();
        }
        let tensors = reader.operands.iter().filter(|&&operand| values.is_tensor(operand));
        let based = tensors.map(|&operand| (operand, self.base(operand)));
        based.filter(|&(_, base)| values.device(base) == DeviceId::Cpu).collect()
    }
}

/// Whether the result is only another way to read the first operand's data.
pub fn shares_data(Instruction { op, operands, results, .. }: &Instruction, values: &Values) -> bool {
    match op {
        Op::Transfer(Transfer::Place) => values.device(operands[0]) == values.device(results[0]),
        _ => op.is_view() || *op == Op::Transfer(Transfer::Borrow),
    }
}
