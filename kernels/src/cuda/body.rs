//! A kernel's nodes, checks and stores as C++ statements. Node `k` is the variable `vk`, as in the IR's text.

use super::code::{Code, emit};
use crate::{BinaryOp, Check, DType, Kernel, Load, Node, NodeId, Scalar, ScalarType, Store, UnaryOp};

pub struct Body<'a> {
    kernel: &'a Kernel,
    pub types: Vec<ScalarType>,
}

impl<'a> Body<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        Self { kernel, types: kernel.types() }
    }

    /// Writes all the nodes and checks. `fetched` gives the element of each load that has been made already.
    pub fn write_values(&self, code: &mut Code, fetched: impl Fn(NodeId) -> Option<String>) {
        for node in (0..self.kernel.body.len()).map(NodeId) {
            match fetched(node) {
                Some(element) => self.define(code, node, &format!("widen({element})")),
                None => self.write_node(code, node),
            }
        }
        (0..self.kernel.checks.len()).for_each(|check| self.write_check(code, check));
    }

    pub fn write_stores(&self, code: &mut Code) {
        self.kernel.stores.iter().for_each(|store| write_store(code, store));
    }

    /// A reduction `vk` takes its result from the reducer `rk`, and a product is the variable `product`.
    pub fn write_node(&self, code: &mut Code, id: NodeId) {
        let value = match &self.kernel.body[id.0] {
            Node::Const(value) => literal(*value),
            Node::Number(position) => format!("n{position}"),
            Node::Index(at) => at.to_string(),
            Node::Load(load) => loaded(load),
            Node::Unary(op, x) => unary(*op, self.types[x.0], *x),
            Node::Binary(op, a, b) => binary(*op, self.types[a.0], *a, *b),
            Node::Select(condition, a, b) => format!("{condition} ? {a} : {b}"),
            Node::RandomWord(position, key, call) => format!("random_word({position}, {key}, {call})"),
            Node::Cast(ty, x) => format!("cast<{}>({x})", value_type(*ty)),
            Node::Narrow(dtype, x) => format!("narrow<{}>({x})", element_type(*dtype)),
            Node::Reduce(..) => format!("r{}.result()", id.0),
            Node::Product => "product".into(),
        };
        self.define(code, id, &value);
    }

    pub fn define(&self, code: &mut Code, id: NodeId, value: &str) {
        emit!(code, "const {} {id} = {value};", value_type(self.types[id.0]));
    }

    pub fn write_check(&self, code: &mut Code, position: usize) {
        let Check { holds, details: [first, second] } = self.kernel.checks[position];
        emit!(code, "if (!{holds}) report(fault, first_check + {position}, {first}, {second});");
    }
}

pub fn write_store(code: &mut Code, store: &Store) {
    emit!(code, "put(out{}[{}], {});", store.output, store.at, store.value);
}

pub fn value_type(ty: ScalarType) -> &'static str {
    if ty == ScalarType::Bool { "bool" } else { element_type(ty.dtype()) }
}

pub fn element_type(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "flag",
        DType::U8 => "unsigned char",
        DType::I8 => "signed char",
        DType::I16 => "short",
        DType::I32 => "int",
        DType::I64 => "i64",
        DType::F16 => "f16",
        DType::BF16 => "bf16",
        DType::F32 => "float",
        DType::F64 => "double",
    }
}

pub fn literal(value: Scalar) -> String {
    match value {
        Scalar::Bool(x) => x.to_string(),
        Scalar::I64(i64::MIN) => format!("{}LL - 1", i64::MIN + 1),
        Scalar::I64(x) => format!("{x}LL"),
        Scalar::F32(x) if x.is_normal() || x == 0.0 => format!("{x:?}f"),
        Scalar::F64(x) if x.is_normal() || x == 0.0 => format!("{x:?}"),
        Scalar::F32(x) => format!("__uint_as_float({:#x}u) /* {x:?} */", x.to_bits()),
        Scalar::F64(x) => format!("__longlong_as_double({:#x}ull) /* {x:?} */", x.to_bits()),
    }
}

fn loaded(Load { input, at, shift, guard }: &Load) -> String {
    let shift = shift.map(|shift| format!(" + {shift}")).unwrap_or_default();
    let element = format!("widen(in{input}[{at}{shift}])");
    guard.map(|guard| format!("{guard} ? {element} : 0")).unwrap_or(element)
}

/// The name of a function of the maths library for this type.
fn maths(name: &str, ty: ScalarType) -> String {
    if ty == ScalarType::F32 { format!("{name}f") } else { name.into() }
}

fn unary(op: UnaryOp, ty: ScalarType, x: NodeId) -> String {
    use UnaryOp::*;
    let function = match op {
        Not if ty == ScalarType::Bool => return format!("!{x}"),
        Not => return format!("~{x}"),
        Neg if ty.is_float() => return format!("-{x}"),
        Neg => "negate".into(),
        Abs if ty.is_float() => maths("fabs", ty),
        Abs => "absolute".into(),
        Round => maths("rint", ty),
        Sqrt | Rsqrt | Exp | Expm1 | Log | Log1p | Log2 | Log10 => maths(op.name(), ty),
        Sin | Cos | Tan | Tanh | Atan | Erf | Erfc | Lgamma | Floor | Ceil | Trunc => maths(op.name(), ty),
    };
    format!("{function}({x})")
}

fn binary(op: BinaryOp, ty: ScalarType, a: NodeId, b: NodeId) -> String {
    use BinaryOp::*;
    let infix = |operator: &str| format!("{a} {operator} {b}");
    let call = |function: &str| format!("{function}({a}, {b})");
    match op {
        Add if ty.is_float() => infix("+"),
        Sub if ty.is_float() => infix("-"),
        Mul if ty.is_float() => infix("*"),
        Pow if ty.is_float() => call(&maths("pow", ty)),
        Add => call("add"),
        Sub => call("subtract"),
        Mul => call("multiply"),
        Pow => call("power"),
        Div => infix("/"),
        FloorDiv => call("floor_divide"),
        Mod => call("modulo"),
        Atan2 => call(&maths("atan2", ty)),
        Min => call("minimum"),
        Max => call("maximum"),
        And => infix("&"),
        Or => infix("|"),
        Xor => infix("^"),
        Shl => call("shift_left"),
        Shr => call("shift_right"),
        Eq => infix("=="),
        Ne => infix("!="),
        Lt => infix("<"),
        Le => infix("<="),
    }
}
