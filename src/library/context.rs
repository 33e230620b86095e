//! The context of every operation: the IR builder, the current source location, and the annotation in force.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Display;
use std::path::PathBuf;
use std::rc::Rc;

use tl_kernels::DType;
use tl_runtime::Environment;
use tl_runtime::device::DeviceId;
use tl_runtime::files::{ChatTemplate, Tokenizer};
use tl_runtime::host::HostOp;
use tl_runtime::value::HostError;

use super::files::{FileHistory, Observation};
use super::sizes::WidenedOne;
use super::usage::count_copy;
use super::value::TensorValue;
use super::{Bindings, CommandLine, Error, Home, Result, Tensor, Value};
use crate::ir::{self, Block, Builder, Control, Instruction, Op, Placement, Size, TensorType, Type, Values};
use crate::source::{Diagnostic, FileId, Span};

/// The approximate memory for one term of a size, in a tensor's type and in the operation that makes the tensor.
const BYTES_PER_TERM: usize = 128;

pub struct Context {
    pub builder: Builder,
    pub site: Site,
    /// The innermost annotation.
    pub annotation: Option<Home>,
    pub default_device: DeviceId,
    pub command_line: CommandLine,
    /// The file of a whole program. A session has none.
    pub main_file: Option<FileId>,
    pub environment: Environment,
    /// How many calls so far have done something that the user can see.
    pub effects: usize,
    pub warnings: Vec<Diagnostic>,
    /// They are only recorded for an editor.
    pub bindings: Option<Bindings>,
    /// How many calls of `grad` enclose the current code.
    pub(super) grad_depth: usize,
    /// The dtype of the innermost `autocast`.
    pub autocast: Option<DType>,
    /// For each `vmap` around the current code, how many rows it has, and the row's number as a 0-d tensor.
    pub(super) vmaps: Vec<(Size, Tensor)>,
    /// It tells this function's IR values from those of a session's other entries.
    pub(super) identity: Rc<()>,
    /// The places inside `grad` where a float tensor was implicitly converted to a number.
    pub(super) tensors_as_numbers: HashSet<Span>,
    /// The places where paths meet and a number became a float or a tensor, or a tensor was placed.
    pub widenings: HashSet<Span>,
    /// How often a list has had to get a run-time length, where unrolling a loop might have kept it constant.
    pub run_time_lists: usize,
    pub observations: Vec<Observation>,
    pub saves: FileHistory,
    /// The tokenizers that have been opened, by their canonical paths.
    pub(super) tokenizers: HashMap<PathBuf, Rc<Tokenizer>>,
    /// The same for chat templates, by the paths of their tokenizers.
    pub(super) chat_templates: HashMap<PathBuf, ChatTemplate>,
    /// About how much the IR takes beyond a fixed size for each value: shapes, operand lists and literals.
    pub ir_bytes: usize,
    /// The run-time ints that are never negative.
    pub(super) non_negative_ints: BTreeMap<ir::Value, Option<WidenedOne>>,
}

/// The user's code that led to the current operation.
#[derive(Clone, Copy)]
pub struct Site {
    pub span: Span,
    /// The operator or built-in function, as errors call it.
    pub operation: &'static str,
}

/// A state that [`Context::roll_back`] can return to.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    pub builder: ir::Checkpoint,
    /// How many IR values there were.
    pub values: usize,
    saves: usize,
    warnings: usize,
    bindings: usize,
    ir_bytes: usize,
}

impl Checkpoint {
    pub fn had_value(&self, value: ir::Value) -> bool {
        value.index() < self.values
    }

    pub fn had_size(&self, size: &Size) -> bool {
        size.symbols().all(|symbol| self.had_value(symbol))
    }
}

impl Context {
    pub fn new(span: Span, default_device: DeviceId, command_line: CommandLine, environment: Environment) -> Self {
        Self {
            builder: Builder::default(),
            site: Site { span, operation: "" },
            annotation: None,
            default_device,
            command_line,
            main_file: None,
            environment,
            effects: 0,
            warnings: Vec::new(),
            bindings: None,
            grad_depth: 0,
            autocast: None,
            vmaps: Vec::new(),
            identity: Rc::new(()),
            tensors_as_numbers: HashSet::new(),
            widenings: HashSet::new(),
            run_time_lists: 0,
            observations: Vec::new(),
            saves: FileHistory::default(),
            tokenizers: HashMap::new(),
            chat_templates: HashMap::new(),
            ir_bytes: 0,
            non_negative_ints: BTreeMap::new(),
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let (saves, warnings, ir_bytes) = (self.saves.count(), self.warnings.len(), self.ir_bytes);
        let (builder, bindings) = (self.builder.checkpoint(), self.bindings.as_ref().map_or(0, Bindings::count));
        Checkpoint { builder, values: self.builder.values.len(), saves, warnings, bindings, ir_bytes }
    }

    pub fn roll_back(&mut self, checkpoint: Checkpoint) {
        self.builder.roll_back(checkpoint.builder);
        self.saves.keep_first(checkpoint.saves);
        self.warnings.truncate(checkpoint.warnings);
        self.bindings.iter_mut().for_each(|bindings| bindings.keep_first(checkpoint.bindings));
        self.ir_bytes = checkpoint.ir_bytes;
        while let Some(newest) =
            self.non_negative_ints.last_entry().filter(|newest| !checkpoint.had_value(*newest.key()))
        {
            newest.remove();
        }
    }

    pub fn error(&self, title: impl Into<String>) -> Error {
        Error::new(self.site.span, title)
    }

    /// Makes an error that starts with the current operation's name, such as "`cat` ", followed by the complaint.
    pub fn complaint(&self, complaint: impl Display) -> Error {
        self.error(format!("`{}` {complaint}", self.site.operation))
    }

    pub(super) fn host_error(&self, error: HostError) -> Error {
        self.error(error.message).help_if(error.help)
    }

    /// Notes that a list gets a run-time length here.
    pub fn note_run_time_list(&mut self) {
        self.run_time_lists += 1;
        self.widenings.insert(self.site.span);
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
        let literal_bytes = if let Op::Host(HostOp::Literal(literal)) = &op { literal.bytes.len() } else { 0 };
        self.count_ir_bytes(size_of_val(&operands[..]) + literal_bytes);
        let span = self.builder.in_current_call(self.site.span);
        self.builder.push(Instruction { blocks, ..Instruction::new(op, operands, results, span) });
    }

    pub(super) fn count_ir_bytes(&mut self, bytes: usize) {
        count_copy(bytes);
        self.ir_bytes += bytes;
    }

    /// Ends the open block with a `yield`, and returns the block.
    pub fn close_yielding(&mut self, yielded: Vec<ir::Value>) -> Block {
        self.push(Op::Control(Control::Yield), yielded, Vec::new());
        self.builder.close()
    }

    /// A new tensor, which the caller makes a result or a parameter.
    pub fn new_tensor(&mut self, dtype: DType, shape: Vec<Size>, home: Option<Home>) -> Tensor {
        self.count_ir_bytes(BYTES_PER_TERM * shape.iter().flat_map(Size::terms).count());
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
}

impl Value {
    /// Gives the user's name to the tensors and run-time numbers in this value that have no name yet.
    pub fn give_name(&self, values: &mut Values, name: &dyn Fn() -> String) {
        match self {
            _ if self.mark_as_named() => {}
            Self::List(items) => {
                items.iter().enumerate().for_each(|(at, item)| item.give_name(values, &|| format!("{}[{at}]", name())));
            }
            Self::Complex(parts) => {
                parts.named().for_each(|(key, part)| part.give_name(values, &|| format!("{}.{key}", name())));
            }
            Self::Record(fields) => {
                fields.iter().for_each(|(key, field)| field.give_name(values, &|| format!("{}.{key}", name())));
            }
            _ => {
                if let Some(id) = self.id() {
                    values[id].name.get_or_insert_with(|| name().into());
                }
            }
        }
    }
}
