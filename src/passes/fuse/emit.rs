//! Writes a finished group as a kernel, and the instruction that launches it.

use std::collections::HashMap;

use tl_kernels as kernels;
use tl_kernels::{Affine, BinaryOp, Check, DType, Dim, Kernel, Load, Node, NodeId, Operand, Scalar, ScalarType};
use tl_runtime::plan::CheckKind;

use super::body::Body;
use super::group::{Form, Group, Input, Source};
use super::layout::{Layout, visited_roles};
use super::space::{Atom, Computed, Index, ReadId, Role};
use crate::ir::{Argument, Destination, Elementwise, Instruction, Launch, Schedule, Size, Value, Values};
use crate::source::Span;

/// Emits the group's launch. `register` adds the kernel to the function's list, and gives its position.
pub fn emit(
    group: &Group,
    values: &Values,
    constants: &HashMap<Value, Scalar>,
    register: impl FnOnce(Kernel) -> usize,
) -> Instruction {
    let layout = &Layout::new(group);
    let (body, nodes, computed, inputs, numbers, checks) = Default::default();
    let mut emitter = Emitter { group, values, constants, layout, body, nodes, computed, inputs, numbers, checks };
    let axes = emitter.extents(visited_roles(&group.form));
    let form = emitter.form();
    let stores = emitter.stores();
    // An index is checked even if a broadcast makes it irrelevant.
    for (position, computed) in group.space.computed.iter().enumerate() {
        if matches!(computed, Computed::Lookup { .. }) {
            emitter.computed(position);
        }
    }
    let Emitter { body, inputs: mut operands, numbers, checks, .. } = emitter;

    let results: Vec<Value> = group.stores.iter().map(|store| store.result).collect();
    let dtypes = |tensors: &[Value]| tensors.iter().map(|&tensor| values.tensor(tensor).dtype).collect();
    let number_type = |number: &Argument| if let Argument::Number(_, ty) = number { *ty } else { ScalarType::I64 };
    let (checks, meanings) = checks.into_iter().unzip();
    let (inputs, outputs, types) = (dtypes(&operands), dtypes(&results), numbers.iter().map(number_type).collect());
    let mut kernel = Kernel { inputs, outputs, numbers: types, axes, form, body: Vec::new(), stores, checks };
    body.finish(&mut kernel);

    let destinations = group.stores.iter().enumerate().map(|(output, store)| {
        let Some(target) = store.into else { return Destination::Fresh };
        let input = operands.iter().position(|&input| input == target);
        // A target that the kernel reads at other positions is passed a second time. Its buffer then has two holders,
        // so the executor copies it.
        Destination::Into(input.filter(|&input| kernel.may_overwrite(input, output)).unwrap_or_else(|| {
            operands.push(target);
            operands.len() - 1
        }))
    });
    let (destinations, spans) = (destinations.collect(), group.spans.clone());
    let launch =
        Launch { kernel: register(kernel), numbers, destinations, checks: meanings, spans, main_span: group.main_span };
    Instruction::schedule(Schedule::Launch(Box::new(launch)), operands, results, group.spans[0])
}

pub struct Emitter<'a> {
    pub group: &'a Group,
    values: &'a Values,
    constants: &'a HashMap<Value, Scalar>,
    layout: &'a Layout,
    body: Body,
    nodes: HashMap<ReadId, NodeId>,
    computed: HashMap<usize, Guarded>,
    inputs: Vec<Value>,
    numbers: Vec<Argument>,
    checks: Vec<(Check, (CheckKind, Span))>,
}

/// An i64, and the condition on which it is a valid position.
type Guarded = (NodeId, Option<NodeId>);

fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// A size that is not constant becomes one of the launch's `numbers`.
pub fn dim(numbers: &mut Vec<Argument>, size: &Size) -> Dim {
    size.as_constant().map_or_else(|| Dim::Number(intern(numbers, Argument::Size(size.clone()))), Dim::Const)
}

impl Emitter<'_> {
    pub fn dim(&mut self, size: &Size) -> Dim {
        dim(&mut self.numbers, size)
    }

    pub fn extents(&mut self, roles: &[Role]) -> Vec<Dim> {
        self.layout.axes(roles).iter().map(|axis| self.dim(&axis.extent)).collect()
    }

    pub fn affine(&mut self, index: &Index, roles: &[Role]) -> Affine {
        let strides = self.layout.axes(roles).iter().map(|axis| self.dim(&index.stride(axis.innermost))).collect();
        Affine { offset: self.dim(&index.offset), strides }
    }

    fn form(&mut self) -> kernels::Form {
        use Role::{Column, Inner, Outer, Row};
        let [outer, rows] = [Outer, Row].map(|role| self.layout.axes(&[role]).len());
        match &self.group.form {
            Form::Map => kernels::Form::Map,
            Form::Rows => kernels::Form::Rows { outer },
            &Form::Contraction { operands, ty } => {
                let [lhs, rhs] = operands.map(|read| self.operand(read, &[Outer, Row, Column, Inner]));
                let depth = self.extents(&[Inner]);
                kernels::Form::Contraction(kernels::Contraction { batch: outer, rows, depth, lhs, rhs, ty })
            }
            Form::Attention(attention) => kernels::Form::Attention(Box::new(attention.emit(self))),
        }
    }

    /// The position of one of the launch's numbers, converted to `ty`.
    pub fn number(&mut self, number: Value, ty: ScalarType) -> usize {
        intern(&mut self.numbers, Argument::Number(number, ty))
    }

    pub fn operand(&mut self, read: ReadId, roles: &[Role]) -> Operand {
        let read = self.group.base_read(read);
        let (stored, scales) = match self.group.reads[read.0].source {
            Source::Quantized([codes, scales]) => (codes, Some(scales)),
            _ => (self.group.reads[read.0].tensor, None),
        };
        let (input, scales) = (intern(&mut self.inputs, stored), scales.map(|it| intern(&mut self.inputs, it)));
        Operand { input, at: self.affine(&self.group.flat(read), roles), scales }
    }

    fn stores(&mut self) -> Vec<kernels::Store> {
        let Group { space, form, stores, .. } = self.group;
        let lowered = stores.iter().enumerate().map(|(output, store)| {
            let (value, at) = (self.read(store.read), self.affine(&space.flat(&store.position), visited_roles(form)));
            let value = self.body.before_narrowing(value, self.values.tensor(store.result).dtype);
            kernels::Store { output, at, value, per_row: store.per_row }
        });
        lowered.collect()
    }

    fn dtype(&self, read: ReadId) -> DType {
        self.values.tensor(self.group.reads[read.0].tensor).dtype
    }

    fn read(&mut self, read: ReadId) -> NodeId {
        if let Some(&node) = self.nodes.get(&read) {
            return node;
        }
        let dtype = self.dtype(read);
        let node = match self.group.reads[read.0].source {
            Source::Memory => self.load(read),
            Source::Nothing => self.body.constant(Scalar::I64(0).cast(dtype.computed_as())),
            Source::Same(source) => self.read(source),
            Source::Fill(number) => {
                let number = self.input(Input::Number(number), dtype.computed_as());
                self.narrow(number, dtype)
            }
            Source::Iota(ref index) => self.index(index).0,
            Source::Map(op, ref inputs, span) => self.map(op, inputs, dtype, span),
            Source::Reduce(op, operand) => {
                let operand = self.read(operand);
                self.computed_in(Node::Reduce(op, operand), dtype)
            }
            Source::Unrolled(op, ref terms) => {
                // Like any other sum, this one starts from +0.
                let zero = (op == BinaryOp::Add).then(|| self.body.constant(Scalar::I64(0).cast(dtype.computed_as())));
                let terms: Vec<NodeId> = zero.into_iter().chain(terms.iter().map(|&term| self.read(term))).collect();
                let total = terms[1..].iter().fold(terms[0], |total, &term| self.body.binary(op, total, term));
                self.narrow(total, dtype)
            }
            Source::Dequantize { code, scale, ref half } => self.weight(code, scale, half.as_ref()),
            Source::Quantized(_) => unreachable!("only a product reads that"),
            Source::Product => self.computed_in(Node::Product, dtype),
        };
        self.nodes.insert(read, node);
        node
    }

    fn weight(&mut self, code: ReadId, scale: ReadId, half: Option<&Index>) -> NodeId {
        let mut integer = self.read(code);
        if let Some(half) = half {
            let ([four, mask, eight], half) =
                ([4, 15, 8].map(|it| self.body.constant(Scalar::I64(it))), self.index(half).0);
            let shift = self.body.binary(BinaryOp::Mul, half, four);
            let steps = [(BinaryOp::Shr, shift), (BinaryOp::And, mask), (BinaryOp::Sub, eight)];
            integer = steps.into_iter().fold(integer, |integer, (op, operand)| self.body.binary(op, integer, operand));
        }
        let mut factor = self.read(scale);
        if self.dtype(scale) == DType::F64 {
            factor = self.body.add(Node::Cast(ScalarType::F32, factor));
        }
        let integer = self.body.add(Node::Cast(ScalarType::F32, integer));
        self.body.binary(BinaryOp::Mul, integer, factor)
    }

    fn narrow(&mut self, node: NodeId, dtype: DType) -> NodeId {
        if dtype.is_narrow() { self.body.add(Node::Narrow(dtype, node)) } else { node }
    }

    /// Every result is rounded or wrapped to its dtype, so that a reader in this kernel sees the value that a reader of
    /// the stored tensor would.
    fn computed_in(&mut self, node: Node, dtype: DType) -> NodeId {
        let is_exact = dtype.is_float() && self.body.needs_no_rounding(&node, dtype);
        let node = self.body.add(node);
        if is_exact { node } else { self.narrow(node, dtype) }
    }

    fn input(&mut self, input: Input, ty: ScalarType) -> NodeId {
        match input {
            Input::Read(read) => self.read(read),
            Input::Number(number) => match self.constants.get(&number) {
                Some(constant) => self.body.constant(constant.cast(ty)),
                None => {
                    let position = self.number(number, ty);
                    self.body.add(Node::Number(position))
                }
            },
        }
    }

    fn map(&mut self, op: Elementwise, inputs: &[Input], result: DType, span: Span) -> NodeId {
        let first_tensor =
            inputs.iter().find_map(|input| if let Input::Read(read) = input { Some(*read) } else { None });
        let operands = first_tensor.filter(|_| op != Elementwise::Select).map_or(result, |read| self.dtype(read));
        let ty = operands.computed_as();
        let nodes: Vec<NodeId> = inputs.iter().map(|&input| self.input(input, ty)).collect();
        match op {
            Elementwise::Unary(op) => self.computed_in(Node::Unary(op, nodes[0]), result),
            Elementwise::Binary(op) => {
                if matches!(op, BinaryOp::FloorDiv | BinaryOp::Mod) && operands.is_integer() {
                    let zero = self.body.constant(Scalar::I64(0));
                    let holds = self.body.binary(BinaryOp::Ne, nodes[1], zero);
                    self.check(Check { holds, details: [zero; 2] }, CheckKind::DivisionByZero, span);
                }
                self.computed_in(Node::Binary(op, nodes[0], nodes[1]), result)
            }
            Elementwise::Select => self.computed_in(Node::Select(nodes[0], nodes[1], nodes[2]), result),
            Elementwise::RandomWord => self.body.add(Node::RandomWord(nodes[0], nodes[1], nodes[2])),
            Elementwise::Checked(kind) => {
                let zero = self.body.constant(Scalar::I64(0));
                self.check(Check { holds: nodes[0], details: [zero; 2] }, kind, span);
                nodes[1]
            }
            Elementwise::Cast if operands == result => nodes[0],
            Elementwise::Cast if ty == result.computed_as() => self.narrow(nodes[0], result),
            Elementwise::Cast => {
                let converted = self.body.add(Node::Cast(result.computed_as(), nodes[0]));
                self.narrow(converted, result)
            }
        }
    }

    fn check(&mut self, check: Check, kind: CheckKind, span: Span) {
        if self.body.value_of(check.holds) != Some(Scalar::Bool(true)) {
            intern(&mut self.checks, (check, (kind, span)));
        }
    }

    fn load(&mut self, read: ReadId) -> NodeId {
        let flat = self.group.flat(read);
        let (shift, guard) = self.computed_part(&flat).map_or((None, None), |(shift, guard)| (Some(shift), guard));
        let input = intern(&mut self.inputs, self.group.reads[read.0].tensor);
        let at = self.affine(&flat, visited_roles(&self.group.form));
        self.body.add(Node::Load(Load { input, at, shift, guard }))
    }

    fn size(&mut self, size: &Size) -> NodeId {
        let node = match self.dim(size) {
            Dim::Const(value) => Node::Const(Scalar::I64(value)),
            Dim::Number(position) => Node::Number(position),
        };
        self.body.add(node)
    }

    fn index(&mut self, index: &Index) -> Guarded {
        let index = self.group.space.current(index);
        let at = self.affine(&index, visited_roles(&self.group.form));
        let is_fixed = at.strides.iter().all(|stride| *stride == Dim::ZERO);
        let affine = (if is_fixed { self.size(&index.offset) } else { self.body.add(Node::Index(at)) }, None);
        self.computed_part(&index).map_or(affine, |computed| self.sum(affine, computed))
    }

    /// The sum of the terms that are not affine, if there are any.
    fn computed_part(&mut self, index: &Index) -> Option<Guarded> {
        index.terms.iter().fold(None, |sum, (atom, coefficient)| {
            let Atom::Computed(position) = *atom else { return sum };
            let ((value, guard), coefficient) = (self.computed(position), self.size(coefficient));
            let term = (self.body.binary(BinaryOp::Mul, value, coefficient), guard);
            Some(sum.map_or(term, |sum| self.sum(sum, term)))
        })
    }

    fn sum(&mut self, (a, a_guard): Guarded, (b, b_guard): Guarded) -> Guarded {
        let guard = [a_guard, b_guard].into_iter().flatten().reduce(|x, y| self.body.binary(BinaryOp::And, x, y));
        (self.body.binary(BinaryOp::Add, a, b), guard)
    }

    fn computed(&mut self, position: usize) -> Guarded {
        let guarded = self.computed.get(&position).copied().unwrap_or_else(|| self.compute(position));
        self.computed.insert(position, guarded);
        guarded
    }

    fn compute(&mut self, position: usize) -> Guarded {
        let (op, index, divisor) = match self.group.space.computed[position] {
            Computed::Quotient(ref index, ref divisor) => (BinaryOp::FloorDiv, index, divisor),
            Computed::Remainder(ref index, ref divisor) => (BinaryOp::Mod, index, divisor),
            Computed::Lookup { read, ref limit, wraps, span } => return self.lookup(read, limit, wraps, span),
        };
        let ((dividend, guard), divisor) = (self.index(index), self.size(divisor));
        (self.body.binary(op, dividend, divisor), guard)
    }

    fn lookup(&mut self, read: ReadId, limit: &Size, wraps: bool, span: Span) -> Guarded {
        let (written, limit, zero) = (self.read(read), self.size(limit), self.size(&Size::ZERO));
        let mut index = written;
        if wraps {
            let is_negative = self.body.binary(BinaryOp::Lt, written, zero);
            let from_end = self.body.binary(BinaryOp::Add, written, limit);
            index = self.body.add(Node::Select(is_negative, from_end, written));
        }
        let bounds = [self.body.binary(BinaryOp::Le, zero, index), self.body.binary(BinaryOp::Lt, index, limit)];
        let holds = self.body.binary(BinaryOp::And, bounds[0], bounds[1]);
        self.check(Check { holds, details: [written, limit] }, CheckKind::Index, span);
        (index, Some(holds))
    }
}
