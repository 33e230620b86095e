//! Work on the batches, rows and slices of data, whose uploads get prefetched or cut into chunks.

use super::control::jump;
use super::scope::{Context, Device, Variable};
use super::statements::Rule;
use super::types::{Size, Type, commas};
use super::{Generator, Weighted, require};

pub const RULES: &[Weighted<Rule>] = &[(6, batches), (3, rows), (8, slices), (4, streamed)];

const MAX_ITERATIONS: usize = 6;

impl Generator {
    /// One or two tensors with equally many rows. They are mostly on the CPU, and the loop's work mostly is not.
    fn feed(&mut self, most_rows: usize) -> Option<(Vec<Variable>, Option<Device>)> {
        require(self.may_nest())?;
        let (is_upload, is_old) = (self.choices.percent(80), self.choices.percent(35));
        let [home, site] =
            [0, 1].map(|at| if is_upload { self.devices[at % self.devices.len()] } else { self.any_device() });
        let rows = Size::fixed(self.choices.pick(&[0, 1, 2, 3, 4, 4, 5, 6, 6, 7, 8, 11, 12, 37]).min(most_rows));
        let is_suitable = |old: &Variable| is_old && old.ty.shape.first().is_some_and(|rows| rows.most <= most_rows);
        let first = self.pick_variable(is_suitable).or_else(|| self.table(&rows, home))?;
        let second = if self.choices.percent(30) { self.table(&first.ty.shape[0], home) } else { None };
        let data: Vec<Variable> = [first].into_iter().chain(second).collect();
        data.iter().for_each(|tensor| self.scope.note_read(tensor));
        Some((data, (self.devices.len() > 1 && self.choices.percent(80)).then_some(site)))
    }

    fn table(&mut self, rows: &Size, home: Device) -> Option<Variable> {
        let row = self.any_type();
        let ty =
            self.affordable(row.with_shape(row.shape.iter().take(2).cloned().collect()).with_new(0, rows.clone()))?;
        ty.shape.iter().all(|size| size.is_global).then(|| self.input(&ty, home))
    }

    /// Declares the part of `whole` that an iteration sees.
    fn piece(&mut self, whole: &Variable, name: &str, ty: Type) -> Variable {
        let piece = Variable { value: whole.value.rewritten(name.to_owned()), ty, is_mutable: false, ..*whole };
        self.declare(&piece, self.scope.level);
        piece
    }

    /// Work on an iteration's piece, between statements that could go wrong if the next piece were fetched too early.
    fn iteration(&mut self, data: &Variable, declare: impl FnOnce(&mut Self) -> Variable) {
        let disturb = |g: &mut Self, chance: usize| {
            g.statement(|g| {
                let target = g.pick_target(g.scope.level, |target| target.value.text == data.value.text);
                match target.filter(|_| g.choices.percent(chance)) {
                    Some(target) => g.update_part(&target),
                    None if g.choices.percent(chance / 2) => _ = jump(g),
                    None if g.choices.percent(chance / 2) => g.line("show(0, (@cpu { floor(rand([2]) * 64) }))"),
                    None => {}
                }
            });
        };
        disturb(self, 15);
        let piece = declare(self);
        let (ty, more) =
            (piece.ty.with_dtype(self.any_dtype()), self.choices.below(if self.is_brief() { 2 } else { 3 }));
        self.with(
            |context| context.favourite = Some(piece),
            |g| {
                g.statement(|g| _ = g.bind(&ty, |g| g.expr(&ty)));
                g.statements(more);
                g.use_up_variables();
            },
        );
        disturb(self, 35);
    }

    fn piece_names(&mut self, data: &[Variable]) -> Vec<String> {
        data.iter().map(|_| self.scope.fresh_name("b")).collect()
    }
}

/// Declares a piece of each tensor, and gives the first.
fn pieces(g: &mut Generator, data: &[Variable], names: &[String], cut: impl Fn(&Type) -> Type) -> Variable {
    let pieces: Vec<Variable> =
        data.iter().zip(names).map(|(whole, name)| g.piece(whole, name, cut(&whole.ty))).collect();
    pieces[0].clone()
}

/// The rows to take on each iteration, for there to be few iterations.
fn batch_size(g: &mut Generator, rows: &Size) -> usize {
    rows.most.div_ceil(g.choices.among(1..=MAX_ITERATIONS)).max(1) + g.choices.pick(&[0, 0, 1])
}

fn batches(g: &mut Generator) -> Option<()> {
    let (data, site) = g.feed(usize::MAX)?;
    let (rows, names, counter) = (&data[0].ty.shape[0], g.piece_names(&data), g.scope.fresh_name("j"));
    let (size, shuffle, drop_last) = (batch_size(g, rows), g.choices.percent(40), g.choices.percent(30));
    let tensors = commas(data.iter().map(|tensor| &tensor.value));
    let sequence = format!("batches([{tensors}], {size}, shuffle={shuffle}, drop_last={drop_last})");
    g.any_loop(site, &format!("for {counter}, [{}] in enumerate({sequence})", commas(&names)), |g| {
        g.scope.add_number(&counter, MAX_ITERATIONS);
        g.iteration(&data[0], |g| {
            let is_even = drop_last || rows.constant().is_some_and(|rows| rows % size == 0);
            let length = if is_even { Size::fixed(size) } else { g.name_size(&names[0], 0, 1, size) };
            pieces(g, &data, &names, |ty| ty.with_size(0, length.clone()))
        });
    });
    Some(())
}

fn rows(g: &mut Generator) -> Option<()> {
    let (data, site) = g.feed(MAX_ITERATIONS)?;
    let (names, counter) = (g.piece_names(&data), g.scope.fresh_name("j"));
    let tensors = commas(data.iter().map(|tensor| &tensor.value));
    let header = match data.len() {
        1 => format!("for {counter}, {} in enumerate({tensors})", names[0]),
        _ => format!("for {counter}, {} in zip(range({MAX_ITERATIONS}), {tensors})", commas(&names)),
    };
    g.any_loop(site, &header, |g| {
        g.scope.add_number(&counter, MAX_ITERATIONS);
        g.iteration(&data[0], |g| pieces(g, &data, &names, |ty| ty.without(0)));
    });
    Some(())
}

/// Unlike batches and rows, these see what earlier iterations wrote to the data.
fn slices(g: &mut Generator) -> Option<()> {
    let (mut data, site) = g.feed(usize::MAX)?;
    let (whole, names, counter) = (data[0].clone(), g.piece_names(&data), g.scope.fresh_name("j"));
    let (rows, form) = (&whole.ty.shape[0], g.choices.below(7));
    let step = batch_size(g, rows);
    // Longer than the step, the slices overlap.
    let size = step + g.choices.pick(&[0, 0, 1]);
    let (key, has_rows) = match form {
        0 | 1 => (counter.clone(), false),
        2 => (format!("arange({rows}).flip(0)[{counter}:{counter} + {size}]"), true),
        _ => (format!("{counter}:{counter} + {size}"), true),
    };
    // Such a loop ends by a `break`, just before the iteration that would read past the end.
    let overshoots = rows.least > 0 && g.choices.percent(25);
    let end = if overshoots { rows.plus(2 * step as isize) } else { rows.clone() };
    g.any_loop(site, &format!("for {counter} in range(0, {end}, {step})"), |g| {
        g.scope.add_number(&counter, rows.most);
        g.context.is_in_loop = !overshoots;
        g.iteration(&whole, |g| {
            for (whole, name) in data.iter_mut().zip(&names) {
                whole.home = if g.context.is_annotated { g.context.site } else { whole.home };
                g.line(format!("let {name} = {}[{key}]", whole.value));
            }
            let length = has_rows.then(|| g.name_size(&names[0], 0, 1, size));
            pieces(g, &data, &names, |ty| length.clone().map_or(ty.without(0), |length| ty.with_size(0, length)))
        });
        if overshoots {
            g.line(format!("if {counter} + {step} >= {rows} {{ break }}"));
        }
    });
    Some(())
}

/// Work on each row of a table that is uploaded for nothing else, which a small budget has cut into chunks.
fn streamed(g: &mut Generator) -> Option<()> {
    require(g.devices.len() > 1)?;
    let rows = Size::fixed(g.choices.pick(&[6, 8, 11, 37, 300]));
    let (table, site) = (g.table(&rows, "cpu")?, g.choices.pick(&g.devices[1..]));
    let mut ty = table.ty.with_dtype(g.any_dtype());
    if ty.rank() > 1 && g.choices.percent(60) {
        ty = ty.without(ty.rank() - 1);
    }
    ty.is_exact = !ty.dtype.is_float() || g.choices.percent(60);
    let feed = |context: &mut Context| {
        context.annotate(site);
        context.favourite = Some(table);
    };
    g.with(feed, |g| g.bind(&ty, |g| g.expr(&ty)));
    Some(())
}
