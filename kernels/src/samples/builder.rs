//! Writes a sample a node at a time, sizing and filling each buffer from the way it is accessed.

use super::Sample;
use crate::{
    Affine, Attention, BinaryOp, Check, DType, Dim, Form, Kernel, Load, Node, NodeId, Operand, Quantization, ReduceOp,
    Scalar, Store, UnaryOp,
};

/// What an output holds before the launch: an ordinary value in every dtype.
const UNTOUCHED: u8 = 0x5a;

pub struct Builder {
    sample: Sample,
    extents: Vec<i64>,
    random: u64,
}

impl Builder {
    pub fn new(name: impl Into<String>, form: Form, extents: &[i64]) -> Self {
        let kernel = Kernel {
            inputs: Vec::new(),
            outputs: Vec::new(),
            numbers: Vec::new(),
            axes: extents.iter().copied().map(Dim::Const).collect(),
            form,
            body: Vec::new(),
            stores: Vec::new(),
            checks: Vec::new(),
        };
        let sample = Sample {
            name: format!("{} {extents:?}", name.into()),
            kernel,
            inputs: Vec::new(),
            outputs: Vec::new(),
            numbers: Vec::new(),
            in_place: Vec::new(),
            magnitude: 0.0,
            is_exact: false,
        };
        Self { sample, extents: extents.to_vec(), random: 1 }
    }

    /// See [`Sample::magnitude`].
    pub fn finish(self, magnitude: f64) -> Sample {
        Sample { magnitude, ..self.sample }
    }

    /// See [`Sample::is_exact`].
    pub fn finish_exact(self) -> Sample {
        Sample { is_exact: true, ..self.sample }
    }

    pub fn set_form(&mut self, form: Form) {
        self.sample.kernel.form = form;
    }

    /// Adds a number to the launch and returns its position.
    pub fn number(&mut self, value: Scalar) -> usize {
        self.sample.add_number(value)
    }

    pub fn node(&mut self, node: Node) -> NodeId {
        self.sample.kernel.body.push(node);
        NodeId(self.sample.kernel.body.len() - 1)
    }

    pub fn constant(&mut self, dtype: DType, value: f64) -> NodeId {
        self.node(Node::Const(Scalar::F64(value).cast(dtype.computed_as())))
    }

    pub fn index(&mut self, offset: i64, strides: &[i64]) -> NodeId {
        self.node(Node::Index(affine(offset, strides)))
    }

    pub fn unary(&mut self, op: UnaryOp, a: NodeId) -> NodeId {
        self.node(Node::Unary(op, a))
    }

    pub fn binary(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> NodeId {
        self.node(Node::Binary(op, a, b))
    }

    /// `a op value`, with the constant in the type of `a`.
    pub fn with_constant(&mut self, op: BinaryOp, a: NodeId, value: f64) -> NodeId {
        let b = self.constant(self.sample.kernel.types()[a.0].dtype(), value);
        self.binary(op, a, b)
    }

    pub fn reduce(&mut self, op: ReduceOp, a: NodeId) -> NodeId {
        self.node(Node::Reduce(op, a))
    }

    pub fn check(&mut self, holds: NodeId, details: [NodeId; 2]) {
        self.sample.kernel.checks.push(Check { holds, details });
    }

    pub fn input(&mut self, dtype: DType, values: impl IntoIterator<Item = Scalar>) -> usize {
        let mut bytes = Vec::new();
        for value in values {
            let mut word = [0; 8];
            dtype.write(value, &mut word);
            bytes.extend_from_slice(&word[..dtype.bytes()]);
        }
        self.sample.kernel.inputs.push(dtype);
        self.sample.inputs.push(bytes);
        self.sample.inputs.len() - 1
    }

    /// An input of floats in `-1..1`, integers in `-100..100` or bools.
    pub fn random_input(&mut self, dtype: DType, count: i64) -> usize {
        let mut state = self.random;
        let values = (0..count).map(|_| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let value = (state >> 11) as f64 / (1_u64 << 52) as f64 - 1.0;
            Scalar::F64(match dtype {
                DType::Bool => value.max(0.0),
                _ if dtype.is_float() => value,
                _ => value * 100.0,
            })
        });
        let input = self.input(dtype, values);
        self.random = state;
        input
    }

    /// A random input just large enough for a view.
    pub fn operand(&mut self, dtype: DType, extents: &[i64], strides: &[i64]) -> Operand {
        let (offset, count) = span(extents, strides);
        Operand { input: self.random_input(dtype, count), at: affine(offset, strides), scales: None }
    }

    /// Random quantized weights for a view, in whole groups. Their scales have the second dtype.
    pub fn quantized(&mut self, [codes, scales]: [DType; 2], extents: &[i64], strides: &[i64]) -> Operand {
        let (offset, count) = span(extents, strides);
        let groups = (count as usize).div_ceil(Quantization::GROUP);
        let bytes = groups * Quantization::of(codes).expect("these are codes").group_bytes();
        let input = self.input(codes, (0..bytes as i64).map(|at| Scalar::I64(at * at / 7 + 37 * at)));
        Operand { input, at: affine(offset, strides), scales: Some(self.random_input(scales, groups as i64)) }
    }

    /// Loads from a new random input.
    pub fn load(&mut self, dtype: DType, strides: &[i64]) -> NodeId {
        let Operand { input, at, .. } = self.operand(dtype, &self.extents.clone(), strides);
        self.node(Node::Load(Load { input, at, shift: None, guard: None }))
    }

    /// Loads from a new input that holds `values`.
    pub fn load_values(&mut self, dtype: DType, values: &[Scalar], strides: &[i64]) -> NodeId {
        let input = self.input(dtype, values.iter().copied());
        self.load_from(input, 0, strides, None, None)
    }

    pub fn load_from(
        &mut self,
        input: usize,
        offset: i64,
        strides: &[i64],
        shift: Option<NodeId>,
        guard: Option<NodeId>,
    ) -> NodeId {
        self.node(Node::Load(Load { input, at: affine(offset, strides), shift, guard }))
    }

    /// Stores to a new output.
    pub fn store(&mut self, dtype: DType, strides: &[i64], value: NodeId) {
        self.store_over(dtype, strides, value, self.extents.len(), false);
    }

    /// Stores to a new output, once for each row. `strides` are those of the axes that pick a row.
    pub fn store_per_row(&mut self, dtype: DType, strides: &[i64], value: NodeId) {
        let mut padded = strides.to_vec();
        padded.resize(self.extents.len(), 0);
        self.store_over(dtype, &padded, value, strides.len(), true);
    }

    fn store_over(&mut self, dtype: DType, strides: &[i64], value: NodeId, axes: usize, per_row: bool) {
        let (offset, count) = span(&self.extents[..axes], strides);
        let output = self.output(dtype, vec![UNTOUCHED; count as usize * dtype.bytes()]);
        self.sample.kernel.stores.push(Store { output, at: affine(offset, strides), value, per_row });
    }

    /// Stores over the elements that the node `loaded` reads.
    pub fn overwrite(&mut self, loaded: NodeId, value: NodeId) {
        let Node::Load(Load { input, at, .. }) = self.sample.kernel.body[loaded.0].clone() else {
            panic!("only a load can be overwritten")
        };
        let output = self.output(self.sample.kernel.inputs[input], self.sample.inputs[input].clone());
        self.sample.kernel.stores.push(Store { output, at, value, per_row: false });
        self.sample.in_place.push((input, output));
    }

    fn output(&mut self, dtype: DType, contents: Vec<u8>) -> usize {
        self.sample.kernel.outputs.push(dtype);
        self.sample.outputs.push(contents);
        self.sample.outputs.len() - 1
    }
}

impl Sample {
    fn add_number(&mut self, value: Scalar) -> usize {
        self.kernel.numbers.push(value.ty());
        self.numbers.push(value);
        self.numbers.len() - 1
    }

    fn pass_as_number(&mut self, dim: &mut Dim) {
        *dim = Dim::Number(self.add_number(Scalar::I64(dim.resolve(&self.numbers))));
    }

    /// The same launch, with every extent, and every offset and stride but 0, passed as a number.
    pub fn sized_at_run_time(self) -> Self {
        self.with_numbers_except(&[Dim::ZERO])
    }

    /// Like [`Self::sized_at_run_time`], but a stride of 1 stays a constant, as it does in a compiled program.
    pub fn dense_at_run_time(self) -> Self {
        self.with_numbers_except(&[Dim::ZERO, Dim::Const(1)])
    }

    fn with_numbers_except(mut self, kept: &[Dim]) -> Self {
        let mut kernel = self.kernel.clone();
        let mut extents: Vec<&mut Dim> = kernel.axes.iter_mut().collect();
        let mut accesses: Vec<&mut Affine> = kernel.stores.iter_mut().map(|store| &mut store.at).collect();
        accesses.extend(kernel.body.iter_mut().filter_map(|node| match node {
            Node::Index(at) | Node::Load(Load { at, .. }) => Some(at),
            _ => None,
        }));
        match &mut kernel.form {
            Form::Map | Form::Rows { .. } | Form::Routine(_) | Form::Parallel(_) => {}
            Form::Contraction(product) => {
                extents.extend(&mut product.depth);
                accesses.extend([&mut product.lhs.at, &mut product.rhs.at]);
            }
            Form::Attention(attention) => {
                let Attention { queries, keys, depth, features, diagonal, .. } = &mut **attention;
                let sizes = [queries, keys, depth, features].into_iter().chain(diagonal);
                sizes.for_each(|dim| self.pass_as_number(dim));
                extents.truncate(extents.len() - 2);
                accesses.extend(attention.addresses_mut().0.map(|(operand, _)| &mut operand.at));
            }
        }
        let steps = accesses.into_iter().flat_map(|at| at.strides.iter_mut().chain([&mut at.offset]));
        extents.into_iter().chain(steps.filter(|dim| !kept.contains(dim))).for_each(|dim| self.pass_as_number(dim));
        if let (Form::Attention(attention), Some(sides)) = (&kernel.form, kernel.axes.last_chunk_mut()) {
            *sides = attention.sides();
        }
        kernel.numbers = self.kernel.numbers;
        Self { name: self.name + ", sized at run time", kernel, ..self }
    }
}

pub(super) fn affine(offset: i64, strides: &[i64]) -> Affine {
    Affine { offset: Dim::Const(offset), strides: strides.iter().copied().map(Dim::Const).collect() }
}

/// The offset that puts a view's lowest element at 0, and the number of elements from there to its highest.
fn span(extents: &[i64], strides: &[i64]) -> (i64, i64) {
    if extents.contains(&0) {
        return (0, 0);
    }
    let reaches = || extents.iter().zip(strides).map(|(extent, stride)| (extent - 1) * stride);
    (reaches().map(|reach| (-reach).max(0)).sum(), reaches().map(i64::abs).sum::<i64>() + 1)
}
