//! Blocks, declarations and output.

use super::scope::{Device, Variable};
use super::types::{DType, Expr, Size, Type, at, capacity};
use super::{Generator, Weighted, control, gradients, layers, require, sequences, updates};

pub type Rule = fn(&mut Generator) -> Option<()>;

const RULES: &[Weighted<Rule>] =
    &[(24, declaration), (3, alias), (8, output), (3, masked_rows), (2, number), (3, varying_size)];

/// Every variable that can be assigned may hold elements this large, so that most of them can take each other's.
pub const MIN_BOUND: f64 = 8.0;
/// `print` shortens a tensor with more elements.
const MAX_SHOWN: usize = 1000;

impl Generator {
    pub fn line(&mut self, text: impl AsRef<str>) {
        self.lines.push("    ".repeat(self.scope.level) + text.as_ref());
    }

    pub fn top_level(&mut self) {
        let count = self.choices.among(if self.is_brief() { 1..=2 } else { 1..=5 });
        self.statements(count);
        self.use_up_variables();
    }

    /// Writes `header { ... }`. Whatever `body` declares is gone afterwards.
    pub fn block<T>(&mut self, header: &str, body: impl FnOnce(&mut Self) -> T) -> T {
        self.line(format!("{header} {{"));
        self.scope.level += 1;
        let made = body(self);
        self.scope.close_block();
        self.line("}");
        made
    }

    /// The statements of a nested block.
    pub fn body(&mut self) {
        let count = self.choices.among(if self.is_brief() { 1..=1 } else { 1..=3 });
        self.statements(count);
        self.use_up_variables();
    }

    pub fn statements(&mut self, count: usize) {
        let rules = [RULES, updates::RULES, control::RULES, sequences::RULES, gradients::RULES, layers::RULES].concat();
        for written in 0..count {
            if written == 0 || !self.is_long_enough() {
                self.statement(|g| while g.pick_rule(&rules)(g).is_none() {});
            }
        }
    }

    /// Gives `write` a depth for its expressions and, unless an annotation has done so, a device.
    pub fn statement(&mut self, write: impl FnOnce(&mut Self)) {
        let depths: &[usize] = if self.is_brief() { &[1, 1, 2, 2, 3] } else { &[1, 2, 2, 3, 3, 4, 5] };
        let depth = self.choices.pick(depths);
        let site = if self.context.is_annotated { self.context.site } else { self.any_device() };
        self.with(|context| (context.depth, context.site) = (depth, site), write);
    }

    /// Whether a further block may be opened here.
    pub fn may_nest(&self) -> bool {
        !self.is_long_enough() && self.scope.level < if self.is_brief() { 2 } else { 3 }
    }

    /// Makes the output depend on the block's variables. The others are left to die, so that kernels write over them.
    pub fn use_up_variables(&mut self) {
        for variable in self.scope.unseen() {
            self.statement(|g| {
                let is_folded = g.scope.level > 0 && g.choices.percent(65) && g.fold_into_outer(&variable).is_some();
                if !is_folded {
                    g.show(&variable.value, &variable.ty);
                }
            });
        }
    }

    pub fn show(&mut self, value: &Expr, ty: &Type) {
        // Each of two runs may be off by the error.
        let tolerance = if value.error > 0.0 { format!("{:.1e}", 2.1 * value.error) } else { "0".to_owned() };
        match ty.volume() > MAX_SHOWN && value.error == 0.0 {
            true => self.line(format!("print(0, digest({value}))")),
            false => self.line(format!("show({tolerance}, {})", sample(&value.text, ty))),
        }
    }

    /// Declares a variable whose value `make` gives, with an annotation or without one.
    pub fn bind(&mut self, ty: &Type, make: impl FnOnce(&mut Self) -> Expr) -> Variable {
        let (site, is_chosen) = (self.any_device(), self.choices.percent(40));
        // Under an annotation, a value that no operation made would stay where it was.
        let is_placed = self.context.is_annotated || (is_chosen && self.devices.len() > 1);
        let home = if is_placed && is_chosen { site } else { self.context.site };
        let value = if is_placed { self.with(|context| context.annotate(home), make) } else { make(self) };
        let name = self.scope.fresh_name("v");
        self.line(format!("{}let {name} = {value}", annotation(is_placed.then_some(home))));
        let (is_exact, bound) = (value.error == 0.0, value.bound.max(MIN_BOUND.min(capacity(ty.dtype))));
        let value = Expr { text: name, bound, error: value.error };
        let variable = Variable { value, ty: Type { is_exact, ..ty.clone() }, home, is_placed, is_mutable: is_exact };
        self.declare(&variable, self.scope.level);
        variable
    }

    /// Names the size of a dimension that nothing else has.
    pub fn name_size(&mut self, tensor: &str, dim: usize, least: usize, most: usize) -> Size {
        let size = Size::named(&self.scope.fresh_name("n"), least, most);
        self.line(format!("let {size} = {tensor}.shape[{dim}]"));
        self.scope.add_size(&size);
        size
    }

    /// Any type, which is often allowed to round if it can.
    pub fn any_result_type(&mut self) -> Type {
        let ty = self.any_type();
        Type { is_exact: !(self.choices.percent(35) && ty.dtype.is_float()), ..ty }
    }
}

/// Few enough of a tensor's elements for `print` to show them all.
pub fn sample(tensor: &str, ty: &Type) -> String {
    match ty.volume() > MAX_SHOWN {
        true => format!("{tensor}.cpu().flatten()[::{}]", (ty.volume() / 500 + 1) | 1),
        false => tensor.to_owned(),
    }
}

/// What stands before a statement.
pub fn annotation(site: Option<Device>) -> String {
    site.map_or(String::new(), |site| format!("@{site} "))
}

fn declaration(g: &mut Generator) -> Option<()> {
    let ty = g.any_result_type();
    let limit = g.choices.pick(&[MIN_BOUND, capacity(ty.dtype), capacity(ty.dtype) + 1.0]);
    g.bind(&ty, |g| g.within(&ty, limit));
    Some(())
}

/// Two names for one buffer, which an update of either must part.
fn alias(g: &mut Generator) -> Option<()> {
    let original = g.pick_variable(|variable| variable.is_mutable)?;
    g.bind(&original.ty, |g| g.read(&original));
    Some(())
}

fn output(g: &mut Generator) -> Option<()> {
    let ty = g.any_result_type();
    let value = g.expr(&ty);
    g.show(&value, &ty);
    Some(())
}

/// A size that depends on data.
fn masked_rows(g: &mut Generator) -> Option<()> {
    let ty = g.any_type();
    let (dim, site) = (g.any_dim(&ty, |_| true)?, g.context.site);
    let (source, mask) = (g.expr(&ty), g.expr(&Type::exact(DType::Bool, vec![ty.shape[dim].clone()])));
    let name = g.scope.fresh_name("v");
    g.line(format!("let {name} = {source}{}", at(dim, mask)));
    let ty = ty.with_size(dim, g.name_size(&name, dim, 0, ty.shape[dim].most));
    let value = Expr::exact(name, source.bound.max(MIN_BOUND.min(capacity(ty.dtype))));
    g.declare(&Variable { value, ty, home: site, is_placed: false, is_mutable: true }, g.scope.level);
    Some(())
}

/// A number that depends on data.
fn number(g: &mut Generator) -> Option<()> {
    let (value, name) = (g.expr(&Type::exact(DType::I64, Vec::new())), g.scope.fresh_name("k"));
    g.line(format!("let {name} = int({value}) % 6"));
    g.scope.add_number(&name, 5);
    Some(())
}

/// A size that differs from iteration to iteration.
fn varying_size(g: &mut Generator) -> Option<()> {
    let (number, least, count) = (g.pick_number()?, g.choices.below(3), g.choices.among(2..=4));
    require(g.scope.level > 0)?;
    let size = Size::named(&g.scope.fresh_name("n"), least, least + count - 1);
    g.line(format!("let {size} = {number} % {count} + {least}"));
    g.scope.add_size(&size);
    Some(())
}
