//! Where expressions end: a variable that is cut and stretched to the type, a new input, or data made on the spot.

use super::scope::{Device, Variable};
use super::statements::MIN_BOUND;
use super::types::{DType, Expr, Size, Type, at, commas};
use super::{Generator, Scale, require};

/// A tensor with no more elements than this may be written out.
const MAX_LISTED: usize = 8;

impl Generator {
    pub fn leaf(&mut self, ty: &Type) -> Expr {
        let (form, wants_favourite) = (self.choices.below(10), self.choices.percent(70));
        let favourite = self.context.favourite.clone().filter(|_| wants_favourite);
        let fitting = self.pick_variable(|variable| variable.ty.shape == ty.shape && form < 6);
        let other = self.pick_variable(|variable| variable.ty.volume() * 4 >= ty.volume() && form < 7);
        if let Some(read) = [favourite, fitting, other].iter().flatten().find_map(|known| self.adapted(known, ty)) {
            return read;
        }
        if form == 9 || !ty.shape.iter().all(|size| size.is_global) {
            return self.data(ty);
        }
        let home = if self.choices.percent(50) { self.context.site } else { self.any_device() };
        let input = self.input(ty, home);
        self.read(&input)
    }

    /// A variable as an operand.
    pub fn read(&mut self, variable: &Variable) -> Expr {
        self.scope.note_read(variable);
        let is_usable = self.context.is_annotated || variable.home == self.context.site;
        variable.value.then(if is_usable { String::new() } else { format!(".to({})", self.context.site) })
    }

    /// Declares a variable at the top of the program.
    pub fn input(&mut self, ty: &Type, home: Device) -> Variable {
        let (name, data) = (self.scope.fresh_name("x"), self.with(|context| context.may_draw = true, |g| g.data(ty)));
        let data = if self.choices.percent(6) { self.stored(&name, data, ty) } else { data };
        let form = if self.devices.len() == 1 { 0 } else { self.choices.below(6) };
        let saves_kernels = self.scale == Scale::Small && home != "cpu";
        self.inputs.push(match form {
            _ if saves_kernels => format!("let {name} = (@cpu {{ {data} }}).to({home})"),
            0 => format!("let {name} = {data}"),
            1 if home == "cpu" => format!("@pinned let {name} = {data}"),
            _ => format!("@{home} let {name} = {data}"),
        });
        let value = Expr::exact(name, if ty.dtype == DType::Bool { 1.0 } else { MIN_BOUND });
        let input = Variable { value, ty: ty.made_exact(), home, is_placed: form != 0, is_mutable: true };
        self.declare(&input, 0);
        input
    }

    /// A file's tensors are read where the file is mapped, and must never be written there.
    fn stored(&mut self, name: &str, data: Expr, ty: &Type) -> Expr {
        if ty.shape.iter().any(|size| size.constant().is_none()) {
            return data;
        }
        self.inputs.push(format!("save(\"{name}.safetensors\", {{data: {data}}})"));
        data.rewritten(format!("load(\"{name}.safetensors\").data"))
    }

    /// Small whole numbers that depend on no variable.
    pub fn data(&mut self, ty: &Type) -> Expr {
        let (shape, count, dtype) = (commas(&ty.shape), Size::product(&ty.shape), ty.dtype);
        let (values, least) = match dtype {
            DType::Bool => (2, 0),
            DType::U8 => (8, 0),
            _ => (8, -4),
        };
        let shifted = |text: String| if least < 0 { format!("({text} - {})", -least) } else { format!("({text})") };
        let text = match self.choices.below(10) {
            0 => format!("full([{shape}], {}, dtype={dtype})", self.choices.below(values)),
            1..6 if count.constant().is_some_and(|count| count <= MAX_LISTED) => {
                let listed = commas((0..count.most).map(|_| self.choices.below(values) as isize + least));
                format!("tensor([{listed}], dtype={dtype}).reshape([{shape}])")
            }
            1..6 if self.context.may_draw => {
                format!("{}.to({dtype})", shifted(format!("floor(rand([{shape}]) * {values})")))
            }
            _ => {
                let (step, period) = (self.choices.among(3..=60), self.choices.pick(&[61, 67, 101]));
                let counted = shifted(format!("arange({count}) * {step} % {period} % {values}"));
                format!("{counted}.to({dtype}).reshape([{shape}])")
            }
        };
        Expr::exact(text, values as f64 - 1.0)
    }

    /// `variable` as a value of type `ty`.
    pub fn adapted(&mut self, variable: &Variable, ty: &Type) -> Option<Expr> {
        let (own, wanted) = (&variable.ty.shape, &ty.shape);
        let sources = self.match_dimensions(own, wanted);
        let serves = |dim: usize| sources.iter().position(|&source| source == Some(dim));
        require(variable.ty.is_exact || !ty.is_exact)?;
        require((0..own.len()).all(|dim| serves(dim).is_some() || own[dim].least > 0))?;

        let mut value = self.read(variable);
        for dim in (0..own.len()).rev() {
            value = value.then(match serves(dim) {
                Some(target) => self.resized(dim, &own[dim], &wanted[target]),
                None => at(dim, self.index(&own[dim])),
            });
        }
        let kept: Vec<usize> = sources.iter().flatten().copied().collect();
        if !kept.is_sorted() {
            let order = kept.iter().map(|dim| kept.iter().filter(|other| *other < dim).count());
            value = value.then(format!(".permute({})", commas(order)));
        }
        if kept.len() < wanted.len() {
            let keys = commas(sources.iter().map(|source| if source.is_some() { ":" } else { "none" }));
            value = value.then(format!("[{keys}].expand({})", commas(wanted)));
        }
        Some(self.converted(value, variable.ty.dtype, ty.dtype))
    }

    /// For each wanted size, the dimension to take it from: an equal one, else a larger one, else any that is not
    /// empty.
    fn match_dimensions(&mut self, own: &[Size], wanted: &[Size]) -> Vec<Option<usize>> {
        let mut free: Vec<usize> = (0..own.len()).collect();
        let (shuffled, repeats) = (self.choices.shuffled(free.clone()), self.choices.percent(60));
        if self.choices.percent(30) {
            free = shuffled;
        }
        let suits = |round: usize, own: &Size, wanted: &Size| match round {
            0 => own == wanted,
            1 => own.least >= wanted.most,
            _ => repeats && own.least > 0,
        };
        let mut sources = vec![None; wanted.len()];
        for round in 0..3 {
            for (source, size) in sources.iter_mut().zip(wanted).filter(|(source, _)| source.is_none()) {
                *source =
                    free.iter().position(|&dim| suits(round, &own[dim], size)).map(|position| free.remove(position));
            }
        }
        sources
    }

    /// The index or method that makes a dimension of size `own` have the size `wanted`.
    pub fn resized(&mut self, dim: usize, own: &Size, wanted: &Size) -> String {
        if own == wanted {
            return if self.choices.percent(15) { at(dim, "::-1") } else { String::new() };
        }
        let Some(spare) = own.least.checked_sub(wanted.most) else {
            return at(dim, format!("arange({wanted}) % {own}"));
        };
        if let Some(number) = self.pick_number().filter(|_| spare >= wanted.most && self.choices.percent(8)) {
            // A step of 2 or of -1.
            return format!("{}.narrow({dim}, 0, {wanted})", at(dim, format!("::2 - {number} % 2 * 3")));
        }
        let (start, is_sliced) = (self.position(&Size::fixed(spare + 1)), self.choices.percent(65));
        match (own.constant(), wanted.constant()) {
            (Some(own), Some(wanted)) if is_sliced => at(dim, self.slice(own, wanted)),
            // The compiler takes this for a new size, which no loop on a gradient's way may give a variable.
            (_, None) if is_sliced && !self.context.is_differentiated => at(dim, format!("{start}:{start} + {wanted}")),
            _ => format!(".narrow({dim}, {start}, {wanted})"),
        }
    }

    /// A slice that takes `length` of `size` elements.
    pub fn slice(&mut self, size: usize, length: usize) -> String {
        let longest_step = if length > 1 { (size - 1) / (length - 1) } else { 2 };
        let step = self.choices.pick(&[1, 1, 1, 2, 3]).min(longest_step);
        let span = (length * step).saturating_sub(step - 1);
        let first = self.choices.among(0..=size - span);
        let end = first + span;
        match self.choices.below(8) {
            0 if length > 0 && first == 0 => format!("{}::-{step}", end - 1),
            0 if length > 0 => format!("{}:{}:-{step}", end - 1, first - 1),
            1 if length > 0 && end < size => format!("-{}:-{}:{step}", size - first, size - end),
            _ if step == 1 => format!("{first}:{end}"),
            _ => format!("{first}:{end}:{step}"),
        }
    }
}
