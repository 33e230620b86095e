//! Making an expression of a given type, and keeping its elements small.

use super::scope::Device;
use super::types::{DType, Expr, Size, Type, capacity, commas, epsilon};
use super::{
    Generator, Simplification, Weighted, elementwise, images, indexing, products, reductions, require, rounding, views,
};

pub type Rule = fn(&mut Generator, &Type) -> Option<Expr>;

const RULES: &[Weighted<Rule>] = &[(6, elsewhere), (3, branch)];

/// How many rules may give up before a leaf has to do.
const ATTEMPTS: usize = 12;

impl Generator {
    pub fn expr(&mut self, ty: &Type) -> Expr {
        self.expr_by(Self::operation, ty)
    }

    /// What `rule` makes, if there is depth left and it applies, and otherwise a leaf.
    pub fn expr_by(&mut self, rule: Rule, ty: &Type) -> Expr {
        let (first_inner, depth) =
            (self.expressions.len(), self.context.depth.checked_sub(self.choices.pick(&[1, 1, 1, 2])));
        let made = depth.and_then(|depth| self.with(|context| context.depth = depth, |g| rule(g, ty)));
        let mut made = made.unwrap_or_else(|| self.leaf(ty));
        match ty.dtype {
            DType::Bool | DType::U8 => made.bound = made.bound.min(capacity(ty.dtype)),
            dtype if dtype.is_integer() => made.bound = made.bound.min(capacity(dtype) + 1.0),
            dtype if made.error > 0.0 => made.error += epsilon(dtype) * made.bound,
            _ => {}
        }
        self.note_simplifications(&made, ty, first_inner);
        made
    }

    /// Shrinking may replace an expression by a count, or by one from inside it.
    pub fn note_simplifications(&mut self, made: &Expr, ty: &Type, first_inner: usize) {
        let (count, values) = (Size::product(&ty.shape), made.bound.min(4.0).floor() + 1.0);
        let counted = format!("(arange({count}) % {values}).to({}).reshape([{}])", ty.dtype, commas(&ty.shape));
        let fits = |(inner, its_type): &&(Expr, Type)| {
            (its_type.dtype, &its_type.shape) == (ty.dtype, &ty.shape)
                && inner.bound <= made.bound
                && inner.error <= made.error
        };
        let inner = self.expressions[first_inner..].iter().filter(fits).map(|(inner, _)| inner.text.clone());
        self.simplifications.extend(inner.chain([counted]).map(|to| Simplification { from: made.text.clone(), to }));
        self.expressions.push((made.clone(), ty.clone()));
    }

    fn operation(&mut self, ty: &Type) -> Option<Expr> {
        let families = [
            views::RULES,
            elementwise::RULES,
            indexing::RULES,
            reductions::RULES,
            products::RULES,
            images::RULES,
            RULES,
        ];
        let rules = [&families.concat()[..], if ty.is_exact { &[] } else { rounding::RULES }].concat();
        (0..ATTEMPTS).find_map(|_| self.pick_rule(&rules)(self, ty))
    }

    /// An expression with no element beyond `limit`, which is at least 1.
    pub fn within(&mut self, ty: &Type, limit: f64) -> Expr {
        let made = self.expr(ty);
        self.tamed(made, ty.dtype, limit)
    }

    pub fn tamed(&mut self, value: Expr, dtype: DType, limit: f64) -> Expr {
        let form = self.choices.below(8);
        if value.bound <= limit {
            return value;
        }
        if value.error > 0.0 {
            let scale = (limit / value.bound).log2().floor().exp2();
            return Expr { text: format!("({value} * {scale:e})"), bound: limit, error: value.error * scale + 1e-7 };
        }
        let (modulus, is_signed) = (limit.min(6.0).floor() + 1.0, dtype != DType::U8);
        match form {
            0 => Expr::exact(format!("{value}.clamp({}, 1)", -i32::from(is_signed)), 1.0),
            1..5 if is_signed && limit >= 3.0 => Expr::exact(format!("({value} % 7 - 3)"), 3.0),
            _ => Expr::exact(format!("({value} % {modulus})"), modulus - 1.0),
        }
    }

    /// A cast whose result is specified: no float is out of the new range, and no whole number is rounded.
    pub fn converted(&mut self, value: Expr, from: DType, to: DType) -> Expr {
        let cast = format!(".to({to})");
        match to {
            _ if from == to => value,
            DType::Bool => Expr::exact(value.then(cast).text, 1.0),
            DType::U8 if from.is_float() => self.tamed(value, from, capacity(to)).then(".abs()").then(cast),
            DType::U8 if from != DType::Bool => Expr::exact(value.then(cast).text, capacity(to)),
            _ if from.is_float() || to.is_float() => self.tamed(value, from, capacity(to)).then(cast),
            _ => value.then(cast),
        }
    }

    /// The type for an operand of a function with kinks, where rounding could change a gradient by any amount.
    pub fn for_kinks(&self, ty: &Type) -> Type {
        if self.context.is_differentiated { ty.made_exact() } else { ty.clone() }
    }

    /// An expression that is on `home` or unplaced, as one that meets a variable of that home must be.
    pub fn at_home(&mut self, home: Device, make: impl FnOnce(&mut Self) -> Expr) -> Expr {
        match self.context.is_annotated {
            true => make(self).then(format!(".to({home})")),
            false => self.with(|context| context.site = home, make),
        }
    }

    /// An int below `count`, which is at least 1. It often changes from iteration to iteration.
    pub fn position(&mut self, count: &Size) -> String {
        let (constant, form) = (self.choices.below(count.least), self.choices.below(4));
        match (self.pick_number(), form) {
            (Some(number), 0) => format!("{number} % {count}"),
            (Some(number), 1) => format!("({number} + {}) % {count}", constant + 1),
            _ => constant.to_string(),
        }
    }

    /// A position, which may count from the end.
    pub fn index(&mut self, count: &Size) -> String {
        let position = self.position(count);
        if self.choices.percent(20) { format!("-1 - {position}") } else { position }
    }

    pub fn condition(&mut self) -> String {
        let (modulus, form) = (self.choices.among(2..=3), self.choices.below(6));
        match (self.pick_number(), form) {
            (Some(number), 0 | 1) => format!("{number} % {modulus} == {form}"),
            (Some(number), 2) => format!("{number} >= {}", modulus - 1),
            (Some(number), 3) => format!("{number} == {}", modulus - 1),
            _ => {
                let counted = self.with(|context| context.depth = 1, |g| g.expr(&Type::exact(DType::I64, Vec::new())));
                format!("{counted} % {modulus} != 1")
            }
        }
    }
}

fn elsewhere(g: &mut Generator, ty: &Type) -> Option<Expr> {
    require(g.devices.len() > 1)?;
    let (here, there) = (g.context.site, g.any_device());
    let made = if g.choices.percent(50) {
        let inner = g.with(|context| context.annotate(there), |g| g.expr(ty));
        inner.rewritten(format!("(@{there} {{ {inner} }})"))
    } else {
        g.at_home(there, |g| g.expr(ty))
    };
    Some(if g.context.is_annotated { made } else { made.then(format!(".to({here})")) })
}

fn branch(g: &mut Generator, ty: &Type) -> Option<Expr> {
    let (condition, here) = (g.condition(), g.context.site);
    let [a, b] = [(); 2].map(|()| g.at_home(here, |g| g.expr(ty)));
    Some(a.or(&b, format!("(if {condition} {{ {a} }} else {{ {b} }})")))
}
