//! Turns a kernel's PTX into operations on whole warps, with every call inlined.
//!
//! Decoding an instruction consumes its modifiers and operands. Any that are left over make it an unknown instruction,
//! so nothing is ignored by accident.

mod async_copy;
mod bits;
mod convert;
mod float;
mod half;
mod integer;
mod matrix;
mod memory;
mod operands;
mod warp;

use crate::error::{Error, Result, require, violation};
use crate::execute::kernel::{Kernel, Operation, Preset, Variable, WINDOW_BITS};
use crate::execute::registers::Slot;
use crate::ptx::{Declaration, Instruction, Module, Operand, Space, Statement, Type};
use std::collections::{HashMap, HashSet};

/// `globals` has the address of each of the module's variables in global memory.
pub fn decode(module: &Module, globals: &HashMap<String, u64>, name: &str) -> Result<Kernel> {
    let mut decoder = Decoder {
        module,
        globals,
        kernel: Kernel { name: name.into(), ..Kernel::default() },
        scopes: Vec::new(),
        calls: Vec::new(),
        presets: HashMap::new(),
        predicates: HashSet::new(),
        carry: Slot { row: 0, wide: false },
        text: "",
        modifiers: Vec::new(),
        operands: &[],
    };
    decoder.carry = decoder.temporary(Type::U32);
    let parameters = module.functions[name].parameters.iter();
    let arguments = parameters.map(|parameter| decoder.variable(parameter, Space::Parameter).map(Symbol::Address));
    let arguments = arguments.collect::<Result<_>>()?;
    decoder.inline(name, arguments).map_err(|error| error.within(format_args!("kernel {name}")))?;
    decoder.emit(Operation::Exit);
    Ok(decoder.kernel)
}

#[derive(Clone, Copy)]
enum Symbol<'a> {
    Register(Slot),
    Address(u64),
    Label(usize),
    Targets(&'a [Operand]),
}

struct Decoder<'a> {
    module: &'a Module,
    globals: &'a HashMap<String, u64>,
    kernel: Kernel,
    scopes: Vec<HashMap<&'a str, Symbol<'a>>>,
    /// The functions being inlined, each with the label of its end.
    calls: Vec<(&'a str, usize)>,
    presets: HashMap<(Preset, bool), Slot>,
    /// The rows of the registers that were declared as predicates.
    predicates: HashSet<u32>,
    carry: Slot,
    /// The instruction being decoded, and what is left of it.
    text: &'a str,
    modifiers: Vec<&'a str>,
    operands: &'a [Operand],
}

impl<'a> Decoder<'a> {
    fn emit(&mut self, operation: Operation) {
        self.kernel.operations.push(operation);
        self.kernel.texts.push(self.text.into());
    }

    fn unknown(&self) -> Error {
        violation!("unknown instruction: the simulator cannot run `{}`", self.text.trim_end())
    }

    fn new_label(&mut self) -> usize {
        self.kernel.labels.push(0);
        self.kernel.labels.len() - 1
    }

    fn place_label(&mut self, label: usize) {
        self.kernel.labels[label] = self.kernel.operations.len();
    }

    /// The address of a variable. A name has one window, however often its function is inlined.
    fn variable(&mut self, declaration: &Declaration, space: Space) -> Result<u64> {
        let &Declaration { size, alignment, .. } = declaration;
        let name = match (declaration.space, self.calls.last()) {
            (Space::Shared, _) if size == 0 => "(dynamic)".into(),
            (Space::Parameter, Some((caller, _))) => format!("{} in {caller}", declaration.name),
            _ => declaration.name.clone(),
        };
        let variables = &mut self.kernel.variables;
        if let Some(known) = variables.iter_mut().find(|variable| variable.name == name) {
            known.size = known.size.max(size);
            return Ok(known.address);
        }
        // Shared memory gets no better alignment than it asks for.
        let misalignment = if space == Space::Shared { alignment as u64 } else { 0 };
        let address = ((variables.len() as u64 + 1) << WINDOW_BITS) + misalignment;
        require!(
            address < 1 << 32 && size <= 1 << (WINDOW_BITS - 1),
            "the simulator has no room for the variable {name}"
        );
        variables.push(Variable { name, space, address, size, alignment });
        Ok(address)
    }

    fn lookup(&mut self, name: &str) -> Result<Symbol<'a>> {
        if let Some(symbol) = self.scopes.iter().rev().find_map(|scope| scope.get(name)) {
            return Ok(*symbol);
        }
        if let Some(&address) = self.globals.get(name) {
            return Ok(Symbol::Address(address));
        }
        match self.module.variables.iter().find(|variable| variable.name == name) {
            Some(shared) => self.variable(shared, Space::Shared).map(Symbol::Address),
            None => self.special_register(name).map(Symbol::Register),
        }
    }

    fn symbol(&mut self, operand: &Operand) -> Result<Symbol<'a>> {
        if let Operand::Name(name) = operand { self.lookup(name) } else { Err(self.unknown()) }
    }

    /// `arguments` stand for the function's results and then its parameters.
    fn inline(&mut self, name: &str, arguments: Vec<Symbol<'a>>) -> Result {
        let (name, function) = self.module.functions.get_key_value(name).ok_or_else(|| self.unknown())?;
        require!(self.calls.iter().all(|(caller, _)| caller != name), "the simulator cannot run the recursive {name}");
        let names = function.results.iter().chain(&function.parameters).map(|parameter| parameter.name.as_str());
        let callers_scopes = std::mem::replace(&mut self.scopes, vec![names.zip(arguments).collect()]);
        let end = self.new_label();
        self.calls.push((name, end));
        self.block(&function.body)?;
        self.calls.pop();
        self.place_label(end);
        self.scopes = callers_scopes;
        Ok(())
    }

    fn block(&mut self, body: &'a [Statement]) -> Result {
        let scope = body.iter().filter_map(|statement| self.declare(statement).transpose()).collect::<Result<_>>()?;
        self.scopes.push(scope);
        for statement in body {
            match statement {
                Statement::Label(name) => {
                    if let Symbol::Label(label) = self.lookup(name)? {
                        self.place_label(label);
                    }
                }
                Statement::Instruction(instruction) => self.instruction(instruction)?,
                Statement::Block(inner) => self.block(inner)?,
                Statement::Declaration(_) | Statement::Targets(..) => {}
            }
        }
        self.scopes.pop();
        Ok(())
    }

    fn declare(&mut self, statement: &'a Statement) -> Result<Option<(&'a str, Symbol<'a>)>> {
        Ok(Some(match statement {
            Statement::Label(name) => (name, Symbol::Label(self.new_label())),
            Statement::Targets(name, labels) => (name, Symbol::Targets(labels)),
            Statement::Declaration(declared @ Declaration { name, space, element, .. }) => match space {
                Space::Register => {
                    let slot = self.temporary(*element);
                    if *element == Type::PREDICATE {
                        self.predicates.insert(slot.row);
                    }
                    (name, Symbol::Register(slot))
                }
                Space::Shared => (name, Symbol::Address(self.variable(declared, Space::Shared)?)),
                Space::Local | Space::Parameter => (name, Symbol::Address(self.variable(declared, Space::Local)?)),
                Space::Global => return Err(violation!("the simulator cannot place {name} within a function")),
            },
            Statement::Instruction(_) | Statement::Block(_) => return Ok(None),
        }))
    }

    fn instruction(&mut self, instruction: &'a Instruction) -> Result {
        self.text = &instruction.text;
        self.modifiers = instruction.opcode.split('.').collect();
        self.operands = &instruction.operands;
        let name = self.modifiers.remove(0);
        let guard = instruction.guard.as_ref().map(|guard| self.value(guard, Type::PREDICATE)).transpose()?;
        if name == "bra" {
            self.take("uni");
            let target = self.operand()?;
            self.branch(target, guard)?;
        } else if let Some(guard) = guard {
            let label = self.new_label();
            self.emit(Operation::Branch { label, condition: Some((guard, false)) });
            self.unguarded(name)?;
            self.place_label(label);
        } else {
            self.unguarded(name)?;
        }
        if self.modifiers.is_empty() && self.operands.is_empty() { Ok(()) } else { Err(self.unknown()) }
    }

    fn unguarded(&mut self, name: &str) -> Result {
        match name {
            "call" => self.call(),
            "brx" => self.indexed_branch(),
            "ret" | "exit" | "trap" => {
                self.take("uni");
                self.emit(match (name, &self.calls[..]) {
                    ("trap", _) => Operation::Trap,
                    ("ret", [_, .., (_, end)]) => Operation::Branch { label: *end, condition: None },
                    _ => Operation::Exit,
                });
                Ok(())
            }
            "ld" | "ldu" | "st" | "atom" | "red" => self.access(name),
            "shfl" | "vote" | "activemask" | "bar" | "barrier" | "membar" | "fence" => self.cooperation(name),
            "mov" | "cvta" | "selp" => self.movement(name),
            "cvt" => self.conversion(),
            "setp" => self.comparison(),
            "mma" | "ldmatrix" | "cp" if self.module.architecture < 80 => Err(violation!(
                "unknown instruction: `{}` needs sm_80, and the module is for sm_{}",
                self.text.trim_end(),
                self.module.architecture
            )),
            "mma" => self.matrix_product(),
            "ldmatrix" => self.matrix_load(),
            "cp" if self.take("async") => self.async_copy(),
            _ if let Some(halves) = self.take_halves() => self.half_arithmetic(name, halves),
            _ => match self.take_type()? {
                Type::F32 => self.float::<f32>(name),
                Type::F64 => self.float::<f64>(name),
                ty if ty.is_float() => Err(self.unknown()),
                ty => self.integer(name, ty),
            },
        }
    }

    fn branch(&mut self, target: &Operand, predicate: Option<Slot>) -> Result {
        let Symbol::Label(label) = self.symbol(target)? else { return Err(self.unknown()) };
        self.emit(Operation::Branch { label, condition: predicate.map(|slot| (slot, true)) });
        Ok(())
    }

    fn indexed_branch(&mut self) -> Result {
        self.take_all(&["idx", "uni"]);
        let (index, list) = (self.source(Type::U32)?, self.operand()?);
        let Symbol::Targets(targets) = self.symbol(list)? else { return Err(self.unknown()) };
        let chosen = self.temporary(Type::PREDICATE);
        for (number, target) in (0..).zip(targets) {
            self.map1(chosen, index, move |index: u32| u32::from(index == number));
            self.branch(target, Some(chosen))?;
        }
        self.emit(Operation::Trap);
        Ok(())
    }

    fn call(&mut self) -> Result {
        self.take("uni");
        let (mut callee, mut arguments) = (None, Vec::new());
        for operand in std::mem::take(&mut self.operands) {
            match operand {
                Operand::Name(name) if callee.is_none() => callee = Some(name),
                Operand::Group(names) => arguments.extend(names.iter().map(|name| self.symbol(name))),
                _ => return Err(self.unknown()),
            }
        }
        let callee = callee.filter(|_| self.modifiers.is_empty()).ok_or_else(|| self.unknown())?;
        self.inline(callee, arguments.into_iter().collect::<Result<_>>()?)
    }
}
