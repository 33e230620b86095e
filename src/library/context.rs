//! What every operation needs: the program so far, the place in the user's code, and the annotation in force.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::rc::Rc;

use tl_kernels::DType;
use tl_runtime::device::DeviceId;
use tl_runtime::value::HostError;

use super::files::FileHistory;
use super::sizes::WidenedOne;
use super::value::TensorValue;
use super::{CommandLine, Error, Home, Result, Tensor, Value};
use crate::diagnostic::Diagnostic;
use crate::ir::{self, Block, Builder, Control, Instruction, Op, Placement, Size, TensorType, Type};
use crate::source::Span;

pub struct Context {
    pub builder: Builder,
    pub site: Site,
    /// The innermost annotation.
    pub annotation: Option<Home>,
    pub default_device: DeviceId,
    pub command_line: CommandLine,
    /// How many calls so far have done something that the user can see.
    pub effects: usize,
    pub warnings: Vec<Diagnostic>,
    /// How many calls of `grad` the work at hand is inside.
    pub(super) open_gradients: usize,
    /// The places inside them where a float tensor has served as a number without `item` being written.
    pub(super) tensors_as_numbers: HashSet<Span>,
    pub saves: FileHistory,
    /// The run-time ints that are never negative.
    pub(super) naturals: BTreeMap<ir::Value, Option<WidenedOne>>,
}

/// What the user wrote that led to the work at hand.
#[derive(Clone, Copy)]
pub struct Site {
    pub span: Span,
    /// The operator or built-in function, as errors call it.
    pub operation: &'static str,
}

/// A moment that [`Context::roll_back`] returns to.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    pub builder: ir::Checkpoint,
    /// How many IR values there were.
    pub values: usize,
    saves: usize,
    warnings: usize,
}

impl Checkpoint {
    pub fn knew(&self, value: ir::Value) -> bool {
        value.index() < self.values
    }

    pub fn knew_size(&self, size: &Size) -> bool {
        size.symbols().all(|symbol| self.knew(symbol))
    }
}

impl Context {
    pub fn new(span: Span, default_device: DeviceId, command_line: CommandLine) -> Self {
        Self {
            builder: Builder::default(),
            site: Site { span, operation: "" },
            annotation: None,
            default_device,
            command_line,
            effects: 0,
            warnings: Vec::new(),
            open_gradients: 0,
            tensors_as_numbers: HashSet::new(),
            saves: FileHistory::default(),
            naturals: BTreeMap::new(),
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let (saves, warnings) = (self.saves.count(), self.warnings.len());
        Checkpoint { builder: self.builder.checkpoint(), values: self.builder.values.len(), saves, warnings }
    }

    pub fn roll_back(&mut self, checkpoint: Checkpoint) {
        self.builder.roll_back(checkpoint.builder);
        self.saves.keep_first(checkpoint.saves);
        self.warnings.truncate(checkpoint.warnings);
        while let Some(newest) = self.naturals.last_entry().filter(|newest| !checkpoint.knew(*newest.key())) {
            newest.remove();
        }
    }

    pub fn error(&self, title: impl Into<String>) -> Error {
        Error::new(self.site.span, title)
    }

    /// An error whose subject is the operation at hand: "`cat` " and then the complaint.
    pub fn complaint(&self, complaint: impl Display) -> Error {
        self.error(format!("`{}` {complaint}", self.site.operation))
    }

    pub(super) fn host_error(&self, error: HostError) -> Error {
        self.error(error.message).help_if(error.help)
    }

    /// The IR value of a number, string or tensor. A constant is emitted.
    pub fn operand(&mut self, value: &Value) -> ir::Value {
        match value.as_constant() {
            Some(constant) => self.builder.emit_constant(constant, self.site.span),
            None => value.id().expect("an operand is a number, a string or a tensor"),
        }
    }

    pub(super) fn operands(&mut self, values: &[Value]) -> Vec<ir::Value> {
        values.iter().map(|value| self.operand(value)).collect()
    }

    pub(super) fn push(&mut self, op: Op, operands: Vec<ir::Value>, results: Vec<ir::Value>) {
        self.push_nested(op, operands, results, Vec::new());
    }

    pub fn push_nested(&mut self, op: Op, operands: Vec<ir::Value>, results: Vec<ir::Value>, blocks: Vec<Block>) {
        self.builder.push(Instruction { blocks, ..Instruction::new(op, operands, results, self.site.span) });
    }

    /// Ends the open block, and gives it.
    pub fn close_yielding(&mut self, yielded: Vec<ir::Value>) -> Block {
        self.push(Op::Control(Control::Yield), yielded, Vec::new());
        self.builder.close()
    }

    /// A new tensor, which the caller makes a result or a parameter.
    pub fn new_tensor(&mut self, dtype: DType, shape: Vec<Size>, home: Option<Home>) -> Tensor {
        let placement = home.map_or(Placement::Unplaced, |home| Placement::On(home.device));
        let id = self.builder.values.add(Type::Tensor(TensorType { dtype, shape: shape.clone(), placement }));
        Rc::new(TensorValue { id, dtype, shape, home })
    }

    /// Emits a tensor operation, which runs where the placement rules say.
    pub(super) fn emit(
        &mut self,
        op: impl Into<Op>,
        operands: &[Value],
        dtype: DType,
        shape: Vec<Size>,
    ) -> Result<Tensor> {
        self.check_shape(&shape)?;
        self.check_value_count()?;
        let home = self.home_of(operands)?;
        let operands = self.operands(operands);
        let result = self.new_tensor(dtype, shape, home);
        self.push(op.into(), operands, vec![result.id]);
        Ok(result)
    }

    /// Gives the user's name to the tensors and run-time numbers in `value` that have none yet.
    pub fn name(&mut self, value: &Value, name: &dyn Fn() -> String) {
        match value {
            _ if value.mark_as_named() => {}
            Value::List(items) => {
                items.iter().enumerate().for_each(|(at, item)| self.name(item, &|| format!("{}[{at}]", name())));
            }
            Value::Record(fields) => {
                fields.iter().for_each(|(key, field)| self.name(field, &|| format!("{}.{key}", name())));
            }
            _ => {
                if let Some(id) = value.id() {
                    self.builder.values[id].name.get_or_insert_with(|| name().into());
                }
            }
        }
    }
}
