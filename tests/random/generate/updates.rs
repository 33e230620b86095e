//! Assignments to variables and to parts of them, mostly from values that read the same variable.

use super::scope::Variable;
use super::statements::{MIN_BOUND, Rule};
use super::types::{DType, Expr, Size, Type, at, commas, room};
use super::{Generator, Weighted, require};

pub const RULES: &[Weighted<Rule>] = &[(26, any_part), (8, stencil), (10, whole), (3, under_mask), (3, swap)];

impl Generator {
    /// Runs `write`, with `target` as the favourite and with operations running where it is.
    fn updating(&mut self, target: &Variable, write: impl FnOnce(&mut Self)) {
        let (is_overlapping, is_plain) = (self.choices.percent(65), self.choices.percent(30));
        let is_annotated = self.context.is_annotated;
        self.with(
            |context| {
                context.favourite = if is_overlapping { Some(target.clone()) } else { context.favourite.take() };
                context.site = if is_annotated { context.site } else { target.home };
                context.depth = if is_plain { 0 } else { context.depth.min(3) };
            },
            write,
        );
        self.scope.note_written(target);
        if is_annotated && !target.is_placed {
            self.line(format!("{0} = {0}.to({1})", target.value, target.home));
        }
    }

    /// An index into a tensor of type `ty`, and the type of the part that it chooses.
    fn keys(&mut self, ty: &Type) -> (String, Type) {
        let (mut keys, mut shape) = (Vec::new(), Vec::new());
        // Where positions repeat, PyTorch's gradient also reaches the elements that were written over.
        let mut may_gather = !self.context.is_differentiated;
        for size in &ty.shape {
            let shorter = [size.least.saturating_sub(1), size.least / 2, self.choices.among(0..=size.least)];
            let length = Size::fixed(self.choices.pick(&shorter));
            let (key, kept) = match self.choices.below(12) {
                0..2 if size.least > 0 => (self.index(size), None),
                2..6 if size.constant().is_some() => (self.slice(size.most, length.most), Some(length)),
                2..7 if length.most > 1 => {
                    let start = self.position(&Size::fixed(size.least - length.most + 1));
                    (format!("{start}:{start} + {length}"), Some(length))
                }
                7 => ("::-1".to_owned(), Some(size.clone())),
                8 if size.least > 0 && std::mem::take(&mut may_gather) => {
                    let change = |context: &mut super::Context| (context.may_draw, context.depth) = (false, 1);
                    (self.with(change, |g| g.positions(vec![length.clone()], size)), Some(length))
                }
                _ => (":".to_owned(), Some(size.clone())),
            };
            keys.push(key);
            shape.extend(kept);
        }
        (format!("[{}]", if keys.is_empty() { "...".to_owned() } else { commas(keys) }), ty.with_shape(shape))
    }

    pub fn update_part(&mut self, target: &Variable) {
        self.updating(target, |g| {
            let (Variable { value: name, ty, .. }, form) = (target, g.choices.below(10));
            let (keys, part) = g.keys(ty);
            let may_add = ty.dtype != DType::Bool && name.bound + MIN_BOUND <= room(ty.dtype);
            match form {
                0..2 if may_add => {
                    let added = g.lesser_operand(&part, MIN_BOUND);
                    // The second half brings the elements back within the variable's bound.
                    let wrapped = if g.choices.percent(40) && !g.context.is_annotated { "" } else { &keys };
                    g.line(format!("{name}{keys} {}= {added}; {name}{wrapped} %= 7", ["+", "-"][form]));
                }
                2 if may_add => {
                    let added = g.within(&part, MIN_BOUND);
                    g.line(format!("{name}{keys} = ({name}{keys} + {added}) % 7"));
                }
                3 => {
                    let value = g.lesser_operand(&part, name.bound);
                    g.line(format!("{name}{keys} = {value}"));
                }
                _ => {
                    let value = g.within(&part, name.bound);
                    g.line(format!("{name}{keys} = {value}"));
                }
            }
        });
    }

    /// Adds `variable` to one from outside its block, which spares a loop the wait that printing it would cause.
    pub fn fold_into_outer(&mut self, variable: &Variable) -> Option<()> {
        require(variable.ty.is_exact)?;
        let is_old = self.context.is_differentiated || self.choices.percent(20);
        let target = match is_old {
            true => self.pick_target(self.scope.level - 1, |target| target.ty.dtype != DType::Bool)?,
            false => self.input(&Type::exact(DType::I64, Vec::new()), self.context.site),
        };
        let (name, dtype) = (&target.value, target.ty.dtype);
        let sum = self.at_home(target.home, |g| {
            // Every element counts, and so does its position.
            let flat = format!("{}.long().flatten()", g.read(variable));
            let digest = format!("((fn(t) => (t * (arange(len(t)) % 5 + 1)).sum())({flat}) % 7)");
            Expr::exact(format!("(({name} % 7 * 2 + {digest}.to({dtype})) % 7)"), 6.0)
        });
        self.line(format!("{name} = {sum}"));
        self.scope.note_written(&target);
        Some(())
    }
}

fn any_part(g: &mut Generator) -> Option<()> {
    let target = g.pick_target(g.scope.level, |_| true)?;
    g.update_part(&target);
    Some(())
}

/// Moves all but a border along one dimension, which goes wrong if it is done in place.
fn stencil(g: &mut Generator) -> Option<()> {
    let target = g.pick_target(g.scope.level, |target| target.ty.shape.iter().any(|size| size.least >= 8))?;
    let dim = g.any_dim(&target.ty, |size| size.least >= 8)?;
    let part = |key: &str| format!("{}{}", target.value, at(dim, key));
    let may_compare = target.ty.is_exact && target.ty.dtype != DType::Bool;
    let line = match g.choices.below(4) {
        0 => format!("{} = {}", part(":-1"), part("1:")),
        1 if may_compare => format!("{} = maximum({}, {})", part("1:-1"), part(":-2"), part("2:")),
        2 => format!("{} = {}", part(":"), part("::-1")),
        _ => format!("{} = {}", part("1:"), part(":-1")),
    };
    g.updating(&target, |g| g.line(line));
    Some(())
}

fn whole(g: &mut Generator) -> Option<()> {
    let target = g.pick_target(g.scope.level, |_| true)?;
    let favourite = Some(target.clone());
    let make = |g: &mut Generator| g.at_home(target.home, |g| g.within(&target.ty, target.value.bound));
    let value = g.with(|context| context.favourite = favourite, make);
    g.line(format!("{} = {value}", target.value));
    g.scope.note_written(&target);
    Some(())
}

fn under_mask(g: &mut Generator) -> Option<()> {
    let target = g.pick_target(g.scope.level, |_| true)?;
    let dim = g.any_dim(&target.ty, |_| true)?;
    let end = g.choices.among(dim + 1..=target.ty.rank());
    g.updating(&target, |g| {
        let mask = g.expr(&Type::exact(DType::Bool, target.ty.shape[dim..end].to_vec()));
        let value = g.choices.below(2);
        g.line(format!("{}{} = {value}", target.value, at(dim, mask)));
    });
    Some(())
}

/// In a loop, the two buffers change places on every iteration.
fn swap(g: &mut Generator) -> Option<()> {
    let a = g.pick_target(g.scope.level, |_| true)?;
    let is_like_a = |b: &Variable| (&b.ty, b.home, b.value.bound) == (&a.ty, a.home, a.value.bound);
    let b =
        g.pick_target(g.scope.level, |b| is_like_a(b) && b.is_placed == a.is_placed && b.value.text != a.value.text)?;
    g.line(format!("{0}, {1} = {1}, {0}", a.value, b.value));
    [a, b].iter().for_each(|variable| g.scope.note_written(variable));
    Some(())
}
