//! Type annotations. Each is checked against a value, and binds the names of the sizes in it.

use std::rc::Rc;

use tl_kernels::DType;
use tl_runtime::value::Kind;

use super::Evaluator;
use super::flow::{Evaluated, Stop};
use crate::ir::Size;
use crate::library::{Error, Result, Scope, Sequence, Tensor, Value, complex_name};
use crate::syntax::tree::{self, Pattern, Type};

const KINDS: [(&str, Kind); 4] = [("int", Kind::Int), ("float", Kind::Float), ("bool", Kind::Bool), ("str", Kind::Str)];
const COMPLEX_PARTS: [DType; 2] = [DType::F32, DType::F64];

/// Says what is being checked, as the subject of an error.
type Role<'a> = &'a dyn Fn() -> String;

impl Evaluator<'_> {
    pub(super) fn checked_let(&mut self, ty: &Type, pattern: &Pattern, value: Value, scope: &Rc<Scope>) -> Evaluated {
        self.here(ty.span);
        let role =
            || if let Pattern::Bind(name) = pattern { format!("`{}`", name.text) } else { "the value".to_owned() };
        self.checked(ty, value, &role, scope)
    }

    /// Checks `value` against the type, and converts it if needed. An error points at the current site.
    pub(super) fn checked(&mut self, ty: &Type, value: Value, role: Role, scope: &Rc<Scope>) -> Evaluated {
        let (name, site) = (&*ty.name.text, self.cx.site);
        let dtype = DType::ALL.into_iter().find(|dtype| dtype.name() == name);
        let is_bare = ty.sizes.is_none() && ty.annotation.is_none();
        let is_number = is_bare && (name != "bool" || value.as_tensor().is_none());
        let checked = match KINDS.iter().find(|(spelling, _)| *spelling == name && is_number) {
            Some((_, kind)) if value.kind() == Some(*kind) => Ok(value),
            Some((_, kind)) => self.cx.expect_kind(&value, *kind, &role()).map_err(Stop::Error),
            None if let ("str", Some([length]), None) = (name, ty.sizes.as_deref(), &ty.annotation) => {
                self.checked_strings(ty, length, value, role, scope)
            }
            None if let Value::Complex(z) = &value
                && (name == complex_name(z.real().dtype) || name == "tensor" && !self.frame.is_library) =>
            {
                let [real, imaginary] = z.parts.each_ref().map(|part| self.checked_tensor(ty, None, part, role, scope));
                Ok(value.with_parts(vec![real?, imaginary?]))
            }
            None if COMPLEX_PARTS.map(complex_name).contains(&name) => {
                Err(self.cx.mismatch(&role(), &self.type_text(ty), &value).into())
            }
            None if dtype.is_some() || name == "tensor" => self.checked_tensor(ty, dtype, &value, role, scope),
            None if self.frame.is_library => self.checked_in_library(name, value, role).map_err(Stop::Error),
            None => return Err(unknown_type(ty).into()),
        };
        checked.map_err(|stop| match stop {
            Stop::Error(error) if !self.frame.is_library && site.span != ty.span => {
                error.also(ty.span, "the type is here").into()
            }
            other => other,
        })
    }

    /// Checks one of the types that only the standard library can write.
    fn checked_in_library(&self, name: &str, value: Value, role: Role) -> Result<Value> {
        match (name, &value) {
            ("dtype", _) => self.cx.expect_dtype(&value, &role()).map(Value::DType),
            ("device", _) => self.cx.expect_device(&value, &role()).map(Value::Device),
            ("keywords", _) | (_, Value::List(_)) => Ok(value),
            _ => Err(self.cx.mismatch(&role(), "a list", &value)),
        }
    }

    /// A list of constant length stays one.
    fn checked_strings(
        &mut self,
        ty: &Type,
        length: &tree::Size,
        value: Value,
        role: Role,
        scope: &Rc<Scope>,
    ) -> Evaluated {
        if !value.is_list_of_strings() {
            return Err(self.cx.mismatch(&role(), &self.type_text(ty), &value).into());
        }
        let (site, actual) = (self.cx.site, [self.cx.length(&Sequence::Of(value.clone()))?]);
        let wanted = self.wanted_shape(std::slice::from_ref(length), &actual, scope)?;
        self.cx.site = site;
        let message = format!("{} must be {}, which here is str{{}}, but is str{{}}", role(), self.type_text(ty));
        self.cx.agree(&wanted[0], &actual[0], &message, &[&wanted, &actual])?;
        Ok(value)
    }

    fn checked_tensor(
        &mut self,
        ty: &Type,
        dtype: Option<DType>,
        value: &Value,
        role: Role,
        scope: &Rc<Scope>,
    ) -> Evaluated {
        let site = self.cx.site;
        let accepts = |dtype, found| dtype == found || dtype == DType::F32 && self.cx.autocast == Some(found);
        let fits = |tensor: &&Tensor| dtype.is_none_or(|it| accepts(it, tensor.dtype)) && has_rank(ty, tensor.rank());
        let Some(tensor) = value.as_tensor().filter(fits) else {
            return Err(self.cx.mismatch(&role(), &self.type_text(ty), value).into());
        };
        let wanted = self.wanted_shape(ty.sizes.as_deref().unwrap_or_default(), &tensor.shape, scope)?;
        let home = self.annotation(ty.annotation.as_ref(), scope)?;
        self.cx.site = site;
        let mut tensor = tensor.clone();
        if wanted != tensor.shape {
            let message = format!(
                "{} must be {}, which here is the shape {{}}, but has the shape {{}}",
                role(),
                self.type_text(ty)
            );
            let sizes =
                wanted.iter().zip(&tensor.shape).map(|(a, b)| self.cx.agree(a, b, &message, &[&wanted, &tensor.shape]));
            let shape = sizes.collect::<Result<_>>()?;
            tensor = self.cx.with_equal_shape(&tensor, shape)?;
        }
        Ok(self.cx.placed(Value::Tensor(tensor), home))
    }

    /// Returns the shape that `sizes` require. A size that is unconstrained, or binds a name, is taken from `actual`.
    fn wanted_shape(&mut self, sizes: &[tree::Size], actual: &[Size], scope: &Rc<Scope>) -> Evaluated<Vec<Size>> {
        let mut wanted = actual.to_vec();
        let rest = sizes.iter().position(|size| matches!(size, tree::Size::Rest(_))).unwrap_or(sizes.len());
        for (position, size) in sizes.iter().enumerate().filter(|(position, _)| *position != rest) {
            let axis = if position < rest { position } else { position + actual.len() - sizes.len() };
            let (value, span) = match size {
                tree::Size::Any | tree::Size::Rest(_) => continue,
                tree::Size::Name(name) if scope.find_in_function(&name.text).is_none() => {
                    let int = self.cx.int(&actual[axis]);
                    self.name(&int, &name.text);
                    self.observe(name.span, &int);
                    self.variables.declare(scope, &name.text, int, None);
                    continue;
                }
                tree::Size::Name(name) => (self.read(&name.text, name.span, scope)?, name.span),
                tree::Size::Expr(expr) => (self.evaluate(expr, scope)?, expr.span),
            };
            wanted[axis] = self.here(span).expect_int(&value, "a size")?;
        }
        Ok(wanted)
    }

    fn type_text(&self, ty: &Type) -> String {
        let end = ty.annotation.as_ref().map_or(ty.span.end, |annotation| annotation.span.start);
        match self.sources.text(crate::source::Span { end, ..ty.span }).trim_end() {
            "tensor" => "a tensor".to_owned(),
            written => format!("`{written}`"),
        }
    }
}

fn has_rank(ty: &Type, rank: usize) -> bool {
    let Some(sizes) = &ty.sizes else { return true };
    if sizes.iter().any(|size| matches!(size, tree::Size::Rest(_))) {
        rank + 1 >= sizes.len()
    } else {
        rank == sizes.len()
    }
}

fn unknown_type(ty: &Type) -> Error {
    let name = &*ty.name.text;
    if KINDS.iter().any(|(spelling, _)| *spelling == name) {
        let error = Error::new(ty.span, format!("`{name}` is not a tensor, so it has no sizes and no device"));
        return error.help("a tensor's type starts with its dtype, as in `i64[n]` or `f32[n, d]`");
    }
    let names: Vec<&str> = KINDS
        .iter()
        .map(|(name, _)| *name)
        .chain(["tensor"])
        .chain(DType::ALL[1..].iter().map(|dtype| dtype.name()))
        .chain(COMPLEX_PARTS.map(complex_name))
        .collect();
    let error = Error::new(ty.name.span, format!("there is no type `{name}`"));
    error.note(format!("the types are {}", names.join(", "))).suggest(name, names)
}
