//! Runs a kernel one point at a time, as plainly as possible. Tests compare both back ends with it.
//!
//! It panics on an access out of bounds or an ill-typed body, since either is a mistake in the test.

mod attention;
mod numerics;
mod routine;

use crate::extended::Extended;
use crate::{
    Affine, BinaryOp, Contraction, Dim, Fault, Form, Kernel, Member, Node, Operand, Quantization, ReduceOp, Scalar,
    ScalarType, Varies,
};

const ILL_TYPED: &str = "the kernel is ill-typed";

/// Makes the kernel's stores into `outputs`, and returns every check that failed.
pub fn run(kernel: &Kernel, inputs: &[&[u8]], outputs: &mut [Vec<u8>], numbers: &[Scalar]) -> Vec<Fault> {
    let evaluator = Evaluator { kernel, inputs, numbers };
    for Member { kernel, inputs: own_inputs, outputs: own_outputs, numbers: own_numbers } in kernel.members() {
        run(kernel, &inputs[own_inputs], &mut outputs[own_outputs], &numbers[own_numbers]);
    }
    if let Form::Routine(routine) = kernel.form {
        evaluator.run_routine(routine, &mut outputs[0]);
        return Vec::new();
    }
    let outer = if let Form::Rows { outer } = kernel.form { outer } else { kernel.axes.len() };
    let (types, variation) = (kernel.types(), kernel.variation(outer));
    let mut faults = Vec::new();
    for row in evaluator.points(&kernel.axes[..outer]) {
        let points: Vec<_> =
            evaluator.points(&kernel.axes[outer..]).iter().map(|at| [&row, &at[..]].concat()).collect();
        let where_of = |per_point: bool| if per_point { &points[..] } else { std::slice::from_ref(&row) };
        // A node that does not vary along the row has a single value.
        let mut values: Vec<Vec<Scalar>> = Vec::new();
        let get = |values: &[Vec<Scalar>], node: crate::NodeId, place: usize| {
            values[node.0][if variation[node.0] == Varies::PerPoint { place } else { 0 }]
        };
        for (node, varies) in kernel.body.iter().zip(&variation) {
            values.push(if let Node::Reduce(op, operand) = *node {
                vec![reduce(op, types[operand.0], (0..points.len()).map(|place| get(&values, operand, place)))]
            } else {
                let places = where_of(*varies == Varies::PerPoint).iter().enumerate();
                places.map(|(place, point)| evaluator.evaluate(node, point, |id| get(&values, id, place))).collect()
            });
        }
        for (check, condition) in kernel.checks.iter().enumerate() {
            for place in 0..values[condition.holds.0].len() {
                if get(&values, condition.holds, place) == Scalar::Bool(false) {
                    let details = condition.details.map(|detail| get(&values, detail, place).bits().cast_signed());
                    faults.push(Fault { check, details });
                }
            }
        }
        for store in &kernel.stores {
            let dtype = kernel.outputs[store.output];
            for (place, point) in where_of(!store.per_row).iter().enumerate() {
                let start = evaluator.position(&store.at, point) as usize * dtype.bytes();
                dtype.write(get(&values, store.value, place), &mut outputs[store.output][start..]);
            }
        }
    }
    faults
}

struct Evaluator<'a> {
    kernel: &'a Kernel,
    inputs: &'a [&'a [u8]],
    numbers: &'a [Scalar],
}

impl Evaluator<'_> {
    fn points(&self, axes: &[Dim]) -> Vec<Vec<i64>> {
        axes.iter().fold(vec![Vec::new()], |prefixes, axis| {
            let extend = |prefix: Vec<i64>| (0..axis.resolve(self.numbers)).map(move |i| [&prefix[..], &[i]].concat());
            prefixes.into_iter().flat_map(extend).collect()
        })
    }

    fn position(&self, at: &Affine, point: &[i64]) -> i64 {
        let steps = at.strides.iter().zip(point).map(|(stride, i)| stride.resolve(self.numbers) * i);
        at.offset.resolve(self.numbers) + steps.sum::<i64>()
    }

    fn load(&self, input: usize, position: i64) -> Scalar {
        let dtype = self.kernel.inputs[input];
        dtype.read(&self.inputs[input][position as usize * dtype.bytes()..])
    }

    fn operand(&self, operand: &Operand, outer: &[i64], inner: &[i64]) -> Scalar {
        let at = self.position(&operand.at, &[outer, inner].concat());
        let Some(scales) = operand.scales else { return self.load(operand.input, at) };
        let code = |position| self.load(operand.input, position).bits().cast_signed();
        let integer = match self.kernel.quantization(operand).expect(ILL_TYPED) {
            Quantization::Bytes => code(at),
            Quantization::Nibbles => (code(at / 32 * 16 + at % 16) >> (at % 32 / 16 * 4) & 15) - 8,
        };
        Scalar::F32(integer as f32 * float(self.load(scales, at / 32)) as f32)
    }

    fn evaluate(&self, node: &Node, point: &[i64], get: impl Fn(crate::NodeId) -> Scalar) -> Scalar {
        match (node, &self.kernel.form) {
            (Node::Const(value), _) => *value,
            (Node::Number(position), _) => self.numbers[*position],
            (Node::Index(at), _) => Scalar::I64(self.position(at, point)),
            (Node::Load(load), _) if load.guard.is_some_and(|guard| get(guard) == Scalar::Bool(false)) => {
                Scalar::I64(0).cast(self.kernel.inputs[load.input].computed_as())
            }
            (Node::Load(load), _) => {
                let shift = load.shift.map_or(0, |shift| get(shift).bits().cast_signed());
                self.load(load.input, self.position(&load.at, point) + shift)
            }
            (Node::Unary(op, a), _) => op.apply(get(*a)).expect(ILL_TYPED),
            (Node::Binary(op, a, b), _) => op.apply(get(*a), get(*b)).expect(ILL_TYPED),
            (Node::Select(condition, a, b), _) => get(if get(*condition) == Scalar::Bool(true) { *a } else { *b }),
            (&Node::RandomWord(position, key, call), _) => random_word([position, key, call].map(|it| get(it).bits())),
            (Node::Cast(ty, a), _) => get(*a).cast(*ty),
            (Node::Narrow(dtype, a), _) => dtype.narrow(get(*a)),
            (Node::Product, Form::Contraction(product)) => self.contract(product, point),
            (Node::Product, Form::Attention(attention)) => self.attend(attention, point),
            (Node::Product | Node::Reduce(..), _) => panic!("{ILL_TYPED}"),
        }
    }

    fn contract(&self, product: &Contraction, point: &[i64]) -> Scalar {
        let terms = self.points(&product.depth).into_iter().map(|depth| {
            let [a, b] = [&product.lhs, &product.rhs].map(|side| self.operand(side, point, &depth).cast(product.ty));
            BinaryOp::Mul.apply(a, b).expect(ILL_TYPED)
        });
        reduce(ReduceOp::Sum, product.ty, terms)
    }
}

fn float(value: Scalar) -> f64 {
    f64::from_bits(value.cast(ScalarType::F64).bits())
}

fn widened(ty: ScalarType) -> ScalarType {
    if ty.is_float() { ScalarType::F64 } else { ty }
}

fn combining(op: ReduceOp) -> BinaryOp {
    match op {
        ReduceOp::Sum => BinaryOp::Add,
        ReduceOp::Prod => BinaryOp::Mul,
        ReduceOp::Min | ReduceOp::ArgMin => BinaryOp::Min,
        ReduceOp::Max | ReduceOp::ArgMax => BinaryOp::Max,
    }
}

/// The result for each prefix of `elements`, which have the type `ty`.
fn running_totals(op: ReduceOp, ty: ScalarType, elements: &[Scalar]) -> Vec<Scalar> {
    let (mut total, mut product) = (op.identity(ty), Extended::from(1.0));
    let take = |element: &Scalar| {
        total = if op == ReduceOp::Prod && ty.is_float() {
            product = product.times(float(*element).into());
            Scalar::F64(product.to_f64())
        } else {
            combining(op).apply(total, *element).expect(ILL_TYPED)
        };
        total
    };
    elements.iter().map(take).collect()
}

fn reduce(op: ReduceOp, ty: ScalarType, elements: impl Iterator<Item = Scalar>) -> Scalar {
    let elements: Vec<Scalar> = elements.map(|element| element.cast(widened(ty))).collect();
    let total = running_totals(op, widened(ty), &elements).pop().unwrap_or(op.identity(widened(ty)));
    if !op.gives_position() {
        return total.cast(ty);
    }
    let wins = |x: &Scalar| float(*x).is_nan() || BinaryOp::Eq.apply(*x, total) == Some(Scalar::Bool(true));
    Scalar::I64(elements.iter().position(wins).unwrap_or(0) as i64)
}

fn random_word([position, seed, call]: [u64; 3]) -> Scalar {
    const LOW: u64 = 0xffff_ffff;
    let counter = position / 4;
    let words = (0..10).fold([counter & LOW, counter >> 32, call & LOW, call >> 32], |[a, b, c, d], round| {
        let key = [(seed & LOW) + round * 0x9e37_79b9, (seed >> 32) + round * 0xbb67_ae85];
        let (first, second) = (a * 0xd251_1f53, c * 0xcd9e_8d57);
        [second >> 32 ^ b ^ key[0], second, first >> 32 ^ d ^ key[1], first].map(|word| word & LOW)
    });
    Scalar::I64(words[position as usize % 4].cast_signed())
}
