//! Functions with statements of their own, their first and second derivatives, and the other transformations.

use super::scope::Variable;
use super::statements::{MIN_BOUND, Rule, sample};
use super::types::{DType, Expr, Type};
use super::{Generator, Weighted, require};

pub const RULES: &[Weighted<Rule>] = &[(9, gradient)];

/// Other ways to the gradient of `F` at `X`. `vmap` batches a whole backward pass, in which no condition differs by row.
const TRANSFORMATIONS: [&str; 5] = [
    "grad(checkpoint(F))(X)",
    "grad(fn(t) => checkpoint(F)(t) / 2)(X) * 2",
    "vjp(F, X)[1](ones([], dtype=X.dtype))",
    "vmap(vjp(F, X)[1])(tensor([2, 1], dtype=X.dtype))[1]",
    "grad(fn(t) => jvp(F, X, t)[1])(X)",
];
/// Fails unless two functions give the same gradient, but for rounding.
pub const AGREE: &str = "fn agree(f, g) { seed(0); let a = f().cpu(); seed(0); let b = g().cpu(); \
    assert(not ((a - b).abs() > 1e-3 * (1 + b.abs().sum())).any()) }";

impl Generator {
    /// A sum in which each element of `value` has a weight of its own, so that a misplaced gradient shows.
    fn weighted_sum(&mut self, value: &Expr, ty: &Type, dtype: DType) -> String {
        let weights = self.with(|context| context.may_draw = false, |g| g.data(&ty.with_dtype(dtype)));
        format!("({value}.to({dtype}) * {weights}).sum()")
    }

    /// The body of a function of `parameter`, which gives a scalar.
    fn loss(&mut self, parameter: &Variable) {
        let (dtype, home) = (parameter.ty.dtype, parameter.home);
        self.declare(parameter, self.scope.level);
        // A copy that can be updated, and carried through loops.
        let state = self.bind(&parameter.ty, |g| g.read(parameter));
        let count = self.choices.below(if self.is_brief() { 2 } else { 4 });
        self.with(|context| context.favourite = Some(state.clone()), |g| g.statements(count));
        let loss = self.at_home(home, |g| {
            let ty = Type { is_exact: g.choices.percent(50), ..g.any_type().with_dtype(dtype) };
            let last = g.with(|context| context.favourite = Some(state.clone()), |g| g.expr(&ty));
            let mut terms = vec![g.weighted_sum(&last, &ty, dtype)];
            for variable in g.scope.unseen().iter().filter(|variable| variable.ty.dtype.is_float()) {
                let value = g.read(variable);
                terms.push(g.weighted_sum(&value, &variable.ty, dtype));
            }
            Expr::exact(format!("({})", terms.join(" + ")), f64::INFINITY)
        });
        self.line(loss.text);
    }
}

fn gradient(g: &mut Generator) -> Option<()> {
    require(g.may_nest() && !g.context.is_differentiated)?;
    let dtype = g.choices.pick(&[DType::F32, DType::F32, DType::F64]);
    let (ty, is_second_order) = (g.any_type().with_dtype(dtype), g.choices.percent(12));
    let argument = g.with(|context| context.depth = 0, |g| g.bind(&ty, |g| g.within(&ty, MIN_BOUND)));
    g.scope.note_read(&argument);
    let (function, name, level) = (g.scope.fresh_name("loss"), g.scope.fresh_name("p"), g.scope.level + 1);
    let parameter = Variable { value: argument.value.rewritten(name), is_mutable: false, ..argument.clone() };
    g.with(
        |context| {
            (context.is_differentiated, context.is_in_loop, context.function_level) = (true, false, level);
            context.result = Some((Type::exact(dtype, Vec::new()), argument.home));
        },
        |g| g.block(&format!("fn {function}({})", parameter.value), |g| g.loss(&parameter)),
    );
    let function = match is_second_order {
        true => format!("fn(t) => {}", g.weighted_sum(&Expr::exact(format!("grad({function})(t)"), 0.0), &ty, dtype)),
        false => function,
    };
    let gradient = sample(&format!("grad({function})({})", argument.value), &ty);
    g.line(format!("show(\"roughly\", {gradient})"));
    if !g.is_brief() && g.choices.percent(60) {
        let transformed = g.choices.pick(&TRANSFORMATIONS).replace('F', &function).replace('X', &argument.value.text);
        // Both start from one seed, since the function may draw.
        g.line(format!("agree(fn() => {transformed}, fn() => grad({function})({}))", argument.value));
    }
    Some(())
}
