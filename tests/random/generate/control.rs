//! Branches, counted loops, jumps and annotated blocks.

use super::scope::{Context, Device, Variable};
use super::statements::{MIN_BOUND, Rule, annotation};
use super::types::{DType, Expr, Size};
use super::{Generator, Weighted, require};

pub const RULES: &[Weighted<Rule>] = &[
    (7, branch),
    (9, counted_loop),
    (3, while_loop),
    (3, iteration),
    (2, growing_loop),
    (7, jump),
    (3, annotated_block),
];

impl Generator {
    /// Writes a loop whose body runs on `site`, if that is given.
    pub fn any_loop(&mut self, site: Option<Device>, header: &str, body: impl FnOnce(&mut Self)) {
        let header = annotation(site) + header;
        self.with(
            |context| {
                context.is_in_loop = true;
                site.into_iter().for_each(|site| context.annotate(site));
            },
            |g| g.block(&header, body),
        );
    }

    fn any_annotation(&mut self) -> Option<Device> {
        Some(self.any_device()).filter(|_| self.choices.percent(40) && self.devices.len() > 1)
    }
}

fn branch(g: &mut Generator) -> Option<()> {
    require(g.may_nest())?;
    let (condition, has_else) = (g.condition(), g.choices.percent(50));
    g.block(&format!("if {condition}"), Generator::body);
    if has_else {
        g.block("else", Generator::body);
    }
    Some(())
}

fn counted_loop(g: &mut Generator) -> Option<()> {
    require(g.may_nest())?;
    let (counter, site) = (g.scope.fresh_name("j"), g.any_annotation());
    let bounds = match g.choices.pick(&["0", "1", "2", "3", "3", "4", "1, 6, 2", "3, 0, -1", "", ""]) {
        "" => g.position(&Size::fixed(4)),
        bounds => bounds.to_owned(),
    };
    g.any_loop(site, &format!("for {counter} in range({bounds})"), |g| {
        g.scope.add_number(&counter, 5);
        g.body();
    });
    Some(())
}

fn while_loop(g: &mut Generator) -> Option<()> {
    require(g.may_nest())?;
    let (counter, iterations) = (g.scope.fresh_name("j"), g.choices.among(1..=4));
    let (site, mut further) = (g.any_annotation(), String::new());
    if g.choices.percent(40) {
        // The condition is inside the annotation.
        let annotate = |context: &mut Context| site.into_iter().for_each(|site| context.annotate(site));
        further = g.with(annotate, |g| format!(" and {}", g.condition()));
    }
    g.line(format!("let {counter} = 0"));
    g.any_loop(site, &format!("while {counter} < {iterations}{further}"), |g| {
        g.line(format!("{counter} += 1"));
        g.scope.add_number(&counter, iterations);
        g.body();
    });
    g.scope.add_number(&counter, iterations);
    Some(())
}

/// A loop whose whole iteration can be one kernel, which works in place.
fn iteration(g: &mut Generator) -> Option<()> {
    const FIRST: [&str; 3] = ["A = (A * 3 + B) % 7", "A = minimum(abs(A - B) + 1, 8)", "A[...] = (A + 1) % 7"];
    const SECOND: [&str; 3] = ["B = (B + A * 2) % 7", "B = (A * A - B).clamp(0, 8)", "B = A"];
    let (ty, site) = (g.any_type(), g.context.site);
    require(g.may_nest() && ty.dtype != DType::Bool)?;
    let [a, b] = [(); 2].map(|()| g.bind(&ty, |g| g.within(&ty, MIN_BOUND)));
    require(a.home == site && b.home == site)?;
    let (count, iterations) = (g.choices.among(1..=2), g.choices.pick(&[1, 2, 3, 5, 9]));
    g.block(&format!("for _ in range({iterations})"), |g| {
        for (forms, target) in [(FIRST, &a), (SECOND, &b)].into_iter().take(count) {
            let form = g.choices.pick(&forms);
            g.line(form.replace('A', &a.value.text).replace('B', &b.value.text));
            g.scope.note_written(target);
        }
    });
    Some(())
}

/// A tensor that gains rows on every iteration, as a cache does.
fn growing_loop(g: &mut Generator) -> Option<()> {
    const ITERATIONS: usize = 3;
    require(g.may_nest() && !g.context.is_differentiated)?;
    let (ty, home) = (g.any_type(), g.context.site);
    let (dim, first, step) = (g.any_dim(&ty, |_| true)?, g.choices.pick(&[0, 2, 3]), g.choices.among(1..=2));
    let most = first + ITERATIONS * step;
    g.affordable(ty.with_size(dim, Size::fixed(most)))?;
    let rows = |g: &mut Generator, count| g.within(&ty.with_size(dim, Size::fixed(count)), MIN_BOUND);
    let (name, counter) = (g.scope.fresh_name("v"), g.scope.fresh_name("j"));
    let declare = |g: &mut Generator| {
        let ty = ty.with_size(dim, g.name_size(&name, dim, first, most));
        let value = Expr::exact(name.clone(), MIN_BOUND);
        g.declare(&Variable { value, ty, home, is_placed: false, is_mutable: false }, g.scope.level);
    };
    let start = g.at_home(home, |g| rows(g, first));
    g.line(format!("let {name} = {start}"));
    g.any_loop(None, &format!("for {counter} in range({ITERATIONS})"), |g| {
        g.scope.add_number(&counter, ITERATIONS);
        declare(g);
        g.body();
        let grown = g.at_home(home, |g| Expr::exact(format!("cat([{name}, {}], {dim})", rows(g, step)), MIN_BOUND));
        g.line(format!("{name} = {grown}"));
    });
    declare(g);
    Some(())
}

pub fn jump(g: &mut Generator) -> Option<()> {
    let (result, returns) = (g.context.result.clone(), g.choices.percent(25));
    let result = result.filter(|_| returns);
    require(g.context.is_in_loop || result.is_some())?;
    let condition = g.condition();
    let jump = match result {
        Some((ty, home)) => format!("return {}", g.at_home(home, |g| g.expr(&ty))),
        None => g.choices.pick(&["break", "continue"]).to_owned(),
    };
    g.line(format!("if {condition} {{ {jump} }}"));
    Some(())
}

fn annotated_block(g: &mut Generator) -> Option<()> {
    require(g.may_nest() && g.devices.len() > 1)?;
    let site = g.any_device();
    g.with(|context| context.annotate(site), |g| g.block(&format!("@{site}"), Generator::body));
    Some(())
}
