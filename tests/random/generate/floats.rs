//! Chains of elementwise operations on floats that are not whole numbers, whose results must match bit for bit.
//!
//! Each operation here has one correct result: the exact one, rounded to its dtype. So no bound on the error is needed,
//! and values may overflow, underflow, become NaN and reach comparisons. A run that fuses a multiplication into an
//! addition, or keeps a half in f32 from one operation to the next, gives other bits.

use super::scope::Variable;
use super::statements::{MIN_BOUND, sample};
use super::types::{DType, Expr, Type};
use super::{Generator, Weighted};

type Rule = fn(&mut Generator, &Type) -> String;

const RULES: &[Weighted<Rule>] = &[
    (20, arithmetic),
    (10, multiply_add),
    (10, with_number),
    (6, unary),
    (6, repeated),
    (8, cast),
    (4, promoted),
    (8, selected),
    (4, out_of_range),
];

const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];
const OPERATORS: [&str; 5] = ["+", "-", "*", "*", "/"];
/// No float dtype holds any of these exactly.
const FRACTIONS: [&str; 6] = ["0.1", "0.37", "0.7", "1.3", "2.9", "11.1"];

impl Generator {
    /// A whole program: a few variables that read each other, some of them updated in a loop, and their bits.
    pub fn float_chains(&mut self) {
        let shape = self.any_type().shape;
        let dtypes = [(); 2].map(|()| self.choices.pick(&FLOATS));
        for _ in 0..self.choices.among(if self.is_brief() { 2..=3 } else { 2..=6 }) {
            let ty = Type { dtype: self.choices.pick(&dtypes), shape: shape.clone(), is_exact: false };
            self.statement(|g| {
                let variable = g.bind(&ty, |g| g.float(&ty));
                match g.choices.below(6) {
                    0 => g.update_in_loop(&variable),
                    1 => g.show_count(&ty),
                    2 => g.show_bits(&variable),
                    _ => {}
                }
            });
        }
        for variable in self.scope.unseen().iter().filter(|variable| !variable.ty.is_exact) {
            self.show_bits(variable);
        }
    }

    fn update_in_loop(&mut self, variable: &Variable) {
        let (counter, operator) = (self.scope.fresh_name("i"), self.choices.pick(&["=", "+=", "-=", "*="]));
        self.block(&format!("for {counter} in range(3)"), |g| {
            g.scope.add_number(&counter, 2);
            let value = g.at_home(variable.home, |g| g.float(&variable.ty));
            g.line(format!("{} {operator} {value}", variable.value));
        });
        self.scope.note_written(variable);
    }

    fn show_bits(&mut self, variable: &Variable) {
        self.line(format!("bits({})", sample(&variable.value.text, &variable.ty)));
    }

    /// A reduction is a reader too, and must see the values that are printed.
    fn show_count(&mut self, ty: &Type) {
        let mask = self.float_mask(ty);
        self.line(format!("print(0, {mask}.sum())"));
    }

    fn float(&mut self, ty: &Type) -> Expr {
        let first_inner = self.expressions.len();
        let text = match self.context.depth.checked_sub(self.choices.pick(&[1, 1, 2])) {
            Some(depth) => self.with(|context| context.depth = depth, |g| g.pick_rule(RULES)(g, ty)),
            None => self.float_leaf(ty),
        };
        // An infinite error marks it as inexact, which keeps it out of every expression that has to be exact.
        let made = Expr { text, bound: f64::INFINITY, error: f64::INFINITY };
        self.note_simplifications(&made, ty, first_inner);
        made
    }

    /// An earlier variable, or else any exact expression moved off the whole numbers.
    fn float_leaf(&mut self, ty: &Type) -> String {
        let wants_variable = self.choices.percent(75);
        if let Some(variable) = self.pick_variable(|variable| wants_variable && !variable.ty.is_exact)
            && let Some(read) = self.adapted(&variable, &ty.with_dtype(variable.ty.dtype))
        {
            return if variable.ty.dtype == ty.dtype { read.text } else { format!("{read}.to({})", ty.dtype) };
        }
        let depth = usize::from(self.choices.percent(20));
        let whole = self.with(|context| context.depth = depth, |g| g.within(&ty.made_exact(), MIN_BOUND));
        // The sum also drops the sign of a zero, in which two exact results may differ.
        let [scale, shift] = [(); 2].map(|()| self.choices.pick(&FRACTIONS));
        format!("({whole} * {scale} + {shift})")
    }

    fn float_mask(&mut self, ty: &Type) -> String {
        let (a, comparison) = (self.float(ty), self.choices.pick(&["<", "<=", ">", ">=", "==", "!="]));
        match self.choices.below(6) {
            0 => format!("isfinite({a})"),
            1 => format!("isfinite({a} * {})", extremes(ty.dtype)[0]),
            2 => format!("({a} {comparison} {})", self.choices.pick(&FRACTIONS)),
            // Whether these are equal depends on how each step was rounded.
            3 => format!("({a} / 3 * 3 {comparison} {a})"),
            _ => format!("({a} {comparison} {})", self.float(ty)),
        }
    }
}

/// Factors that take some numbers between 1 and 10 to infinity, and among the subnormals.
fn extremes(dtype: DType) -> [&'static str; 2] {
    match dtype {
        DType::F16 => ["30000.0", "1e-6"],
        DType::F64 => ["1e308", "1e-310"],
        _ => ["1e38", "1e-39"],
    }
}

fn arithmetic(g: &mut Generator, ty: &Type) -> String {
    let (a, operator, b) = (g.float(ty), g.choices.pick(&OPERATORS), g.float(ty));
    format!("({a} {operator} {b})")
}

/// The forms that a processor has one instruction for.
fn multiply_add(g: &mut Generator, ty: &Type) -> String {
    let ([a, b, c], sign) = ([(); 3].map(|()| g.float(ty)), g.choices.pick(&["+", "-"]));
    if g.choices.percent(50) { format!("({a} * {b} {sign} {c})") } else { format!("({c} {sign} {a} * {b})") }
}

fn with_number(g: &mut Generator, ty: &Type) -> String {
    let (a, operator, fraction) = (g.float(ty), g.choices.pick(&OPERATORS), g.choices.pick(&FRACTIONS));
    let number = g.pick_number().map_or(fraction.to_owned(), |number| format!("({number} + {fraction})"));
    if g.choices.percent(70) { format!("({a} {operator} {number})") } else { format!("({number} {operator} {a})") }
}

fn unary(g: &mut Generator, ty: &Type) -> String {
    let function = g.choices.pick(&["sqrt(abs({}))", "sqrt(abs({}))", "sqrt({})", "(-{})"]);
    function.replace("{}", &g.float(ty).text)
}

/// Subexpressions that the compiler may share, and whose exact values cancel.
fn repeated(g: &mut Generator, ty: &Type) -> String {
    let [a, b] = [(); 2].map(|()| g.float(ty));
    match g.choices.below(4) {
        0 => format!("({a} * {b} - {b} * {a})"),
        1 => format!("({a} * {b} + (-{a}) * {b})"),
        2 => format!("({a} + {b} - {a})"),
        _ => format!("({a} * {b} / {b} - {a})"),
    }
}

/// The operand may have this dtype already.
fn cast(g: &mut Generator, ty: &Type) -> String {
    let from = g.choices.pick(&FLOATS);
    format!("{}.to({})", g.float(&ty.with_dtype(from)), ty.dtype)
}

fn promoted(g: &mut Generator, ty: &Type) -> String {
    let narrower = FLOATS.into_iter().filter(|dtype| *dtype == ty.dtype || dtype.bytes() < ty.dtype.bytes());
    let other = g.choices.pick(&narrower.collect::<Vec<_>>());
    let (a, operator, b) = (g.float(&ty.with_dtype(other)), g.choices.pick(&OPERATORS), g.float(ty));
    format!("({a} {operator} {b})")
}

fn selected(g: &mut Generator, ty: &Type) -> String {
    let compared = g.choices.pick(&[ty.dtype, ty.dtype, DType::F16, DType::BF16]);
    let (mask, a) = (g.float_mask(&ty.with_dtype(compared)), g.float(ty));
    match g.choices.below(4) {
        0 => format!("({a} * {mask})"),
        1 => format!("where({mask}, {a}, {})", g.choices.pick(&FRACTIONS)),
        _ => format!("where({mask}, {a}, {})", g.float(ty)),
    }
}

/// Dividing again hides the overflow or underflow from a run that skipped the rounding in between.
fn out_of_range(g: &mut Generator, ty: &Type) -> String {
    let (a, factor) = (g.float(ty), g.choices.pick(&extremes(ty.dtype)));
    if g.choices.percent(70) { format!("({a} * {factor} / {factor})") } else { format!("({a} * {factor})") }
}
