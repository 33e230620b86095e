//! Function calls: matching arguments to parameters, and inlining. Every call is inlined.

use std::rc::Rc;

use tl_runtime::device::DeviceId;

use super::comprehensions::Items;
use super::flow::{Evaluated, Stop};
use super::names::keyword_hint;
use super::{Evaluator, Frame};
use crate::ir::Callee;
use crate::library::{Caller, Closure, Context, Error, Function, Home, Result, Scope, Site, Time, Value};
use crate::source::Span;
use crate::syntax::tree::{self, Expr, ExprKind, Keyword, Name, Parameter, WILDCARD};

/// The functions that take no keywords, here as in Python.
const POSITIONAL: [&str; 10] = ["range", "len", "list", "str", "int", "float", "keys", "values", "progress", "seed"];
/// Functions whose first argument is the upper bound if it is the only one, though it has the lower bound's name.
const BOUNDED: [[&str; 3]; 2] = [["arange", "start", "end"], ["randint", "low", "high"]];

impl Closure {
    /// Whether `parameter` takes all further positional arguments.
    fn is_variadic(&self, parameter: &Parameter) -> bool {
        self.operation.is_some() && parameter.is_variadic()
    }

    /// Whether `parameter` can be given by its name.
    fn accepts_by_name(&self, parameter: &Parameter) -> bool {
        let is_rest = self.is_variadic(parameter) && parameter.has_type("rest");
        let is_positional = self.is_library_function() && self.operation.is_some_and(|it| POSITIONAL.contains(&it));
        !is_rest && !is_positional && &*parameter.name.text != WILDCARD
    }

    /// Whether `parameter` takes all keyword arguments.
    fn is_keyword_variadic(&self, parameter: &Parameter) -> bool {
        self.operation.is_some() && parameter.has_type("keywords")
    }
}

#[derive(Clone)]
pub(super) struct Arguments {
    pub positional: Vec<Value>,
    pub keywords: Vec<(Name, Value)>,
}

impl Arguments {
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.positional.iter_mut().chain(self.keywords.iter_mut().map(|(_, value)| value))
    }
}

impl Caller for Evaluator<'_> {
    fn context(&mut self) -> &mut Context {
        &mut self.cx
    }

    fn call_with(
        &mut self,
        function: &Value,
        positional: Vec<Value>,
        keywords: Vec<(Rc<str>, Value)>,
    ) -> Result<Value> {
        let span = self.cx.site.span;
        let keywords = keywords.into_iter().map(|(text, value)| (Name { text, span }, value)).collect();
        match self.apply_for_user(function, Arguments { positional, keywords })? {
            Value::Conflict(conflict) => Err(self.conflict_error(&conflict, "the function's result", conflict.span)),
            result => Ok(result),
        }
    }
}

impl Evaluator<'_> {
    pub(super) fn closure(
        &mut self,
        function: &Rc<tree::Function>,
        name: Option<Rc<str>>,
        scope: &Rc<Scope>,
    ) -> Evaluated {
        let home = self.annotation(function.annotation.as_ref(), scope)?;
        let operation = self.frame.is_library.then_some(self.cx.site.operation);
        self.captured.iter_mut().for_each(|captured| captured.push(Rc::downgrade(scope)));
        let (function, scope, created_at) = (function.clone(), Some(scope.clone()), self.variables.tick());
        Ok(Closure { function, name, scope, home, operation, created_at }.into_value())
    }

    pub(super) fn call_expression(
        &mut self,
        callee: &Expr,
        arguments: &tree::Arguments,
        span: Span,
        scope: &Rc<Scope>,
    ) -> Evaluated {
        let function = self.evaluate(callee, scope)?;
        let (function, arguments) = self.collecting_call(function, arguments, scope)?;
        self.here(span);
        self.apply(&function, arguments).map_err(|error| {
            let name = self.sources.text(callee.span);
            let is_hidden =
                !matches!(function, Value::Function(_) | Value::Device(_)) && self.library.has_function(name);
            error
                .help_if(
                    is_hidden
                        .then(|| format!("a variable hides the built-in `{name}`, which `x.{name}(...)` still calls")),
                )
                .into()
        })
    }

    /// Evaluates the arguments. If the first is a comprehension that collects tensors in a loop, the function to call
    /// is the variant that takes those.
    fn collecting_call(
        &mut self,
        function: Value,
        written: &tree::Arguments,
        scope: &Rc<Scope>,
    ) -> Evaluated<(Value, Arguments)> {
        let Some((Expr { kind: ExprKind::Comprehension(comprehension), .. }, rest)) = written.positional.split_first()
        else {
            return Ok((function, self.arguments(&written.positional, &written.keywords, scope)?));
        };
        let variant = self.library.collected_variant(&function);
        let (function, first) =
            match (self.deeper(|this| this.comprehension(comprehension, variant.is_some(), scope))?, variant) {
                (Items::Collected(items), Some(variant)) => (self.builtin(variant)?, items),
                (Items::Listed(items) | Items::Collected(items), _) => (function, items),
            };
        let mut arguments = self.arguments(rest, &written.keywords, scope)?;
        arguments.positional.insert(0, first);
        Ok((function, arguments))
    }

    /// Calls one of the library's own functions, whose errors name the current operation.
    pub(super) fn call_helper(&mut self, name: &str, positional: Vec<Value>) -> Result<Value> {
        let function = self.builtin(self.library.helper(name))?;
        let was_library = std::mem::replace(&mut self.frame.is_library, true);
        let result = self.call(&function, positional);
        self.frame.is_library = was_library;
        result
    }

    /// Calls the receiver's field, or else the built-in of that name, even if a variable shadows the built-in.
    pub(super) fn method_call(
        &mut self,
        receiver: &Expr,
        name: &Name,
        arguments: &tree::Arguments,
        span: Span,
        scope: &Rc<Scope>,
    ) -> Evaluated {
        let receiver = self.evaluate(receiver, scope)?;
        let field = match &receiver {
            Value::Record(fields) => {
                fields.get(&name.text).filter(|field| matches!(field, Value::Function(_))).cloned()
            }
            _ => None,
        };
        let (function, first) = match field {
            Some(function) => (function, None),
            None => (self.method(&receiver, name)?, Some(receiver)),
        };
        let mut arguments = self.arguments(&arguments.positional, &arguments.keywords, scope)?;
        arguments.positional.splice(..0, first);
        self.here(self.on_one_line(span, name.span));
        Ok(self.apply(&function, arguments)?)
    }

    fn arguments(&mut self, positional: &[Expr], keywords: &[Keyword], scope: &Rc<Scope>) -> Evaluated<Arguments> {
        let positional = self.evaluate_all(positional, scope)?;
        let keywords = keywords.iter().map(|keyword| Ok((keyword.name.clone(), self.evaluate(&keyword.value, scope)?)));
        Ok(Arguments { positional, keywords: keywords.collect::<Evaluated<_>>()? })
    }

    /// Calls `function` from the current site.
    fn apply(&mut self, function: &Value, arguments: Arguments) -> Result<Value> {
        if self.frame.is_library {
            self.apply_as_given(function, arguments)
        } else {
            self.apply_for_user(function, arguments)
        }
    }

    /// `autocast` applies to the calls that the user writes or passes on, and not to those inside the library.
    fn apply_for_user(&mut self, function: &Value, mut arguments: Arguments) -> Result<Value> {
        if let Some(operation) = Closure::of(function).filter(|it| it.is_library_function()).and_then(|it| it.operation)
        {
            self.cx.autocast(operation, arguments.values_mut())?;
        }
        self.apply_as_given(function, arguments)
    }

    fn apply_as_given(&mut self, function: &Value, mut arguments: Arguments) -> Result<Value> {
        match Closure::of(function) {
            Some(closure) if closure.is_library_function() && arguments.values_mut().any(|it| it.has_complex()) => {
                return self.apply_to_complex(closure, arguments);
            }
            Some(closure) => return self.apply_closure(closure, arguments),
            None => {}
        }
        match (function, &arguments.positional[..], &arguments.keywords[..]) {
            (Value::Function(Function::Intrinsic(intrinsic)), positional, []) => (intrinsic.run)(self, positional),
            (
                &Value::Device(device @ (DeviceId::Cpu | DeviceId::Cuda(0))),
                [tree @ (Value::Tensor(_) | Value::Complex(_) | Value::List(_) | Value::Record(_))],
                [],
            ) => Ok(self.cx.placed(tree.clone(), Some(Home { device, span: self.cx.site.span }))),
            (Value::Device(DeviceId::Cuda(0)), [ordinal], []) => self.cx.gpu(ordinal).map(Value::Device),
            (Value::Device(device), [Value::Tensor(_)], []) => {
                Err(self.not_callable(function).help(format!("write `x.to({device})`")))
            }
            (Value::DType(dtype), ..) => Err(self.not_callable(function).help(format!("write `x.to({dtype})`"))),
            _ => Err(self.not_callable(function)),
        }
    }

    fn not_callable(&self, value: &Value) -> Error {
        self.cx.error(format!("{} cannot be called like this", self.cx.describe(value)))
    }

    pub(super) fn apply_closure(&mut self, closure: &Closure, arguments: Arguments) -> Result<Value> {
        let call = self.cx.site;
        self.check_calls()?;
        let given = self.match_arguments(closure, arguments)?;
        if let (Some(operation), false) = (closure.operation, self.frame.is_library) {
            self.cx.site.operation = operation;
        }
        let is_library = self.sources.is_library(closure.function.span.file);
        let callee = match is_library {
            true => (!self.frame.is_library).then_some(Callee::Library(self.cx.site.operation)),
            false => Some(Callee::User(closure.function.span)),
        };
        let outer_call = callee.map(|callee| self.cx.builder.enter_call(call.span, callee, closure.name.clone()));
        let frame = Frame { is_library, calls: self.frame.calls + 1, result_home: closure.home, ..Frame::default() };
        let caller = std::mem::replace(&mut self.frame, frame);
        let call_path = self.loop_memo.path_through(call.span);
        let call_path = std::mem::replace(&mut self.loop_memo.call_path, call_path);
        let result = self.run(closure, given);
        outer_call.into_iter().for_each(|outer| self.cx.builder.leave_call(outer));
        (self.frame, self.loop_memo.call_path, self.cx.site) = (caller, call_path, call);
        result.map_err(|error| if is_library { error } else { error.came_through(call.span, "in this call") })
    }

    /// The argument for each parameter, or `None` where it takes its default.
    fn match_arguments(&self, closure: &Closure, arguments: Arguments) -> Result<Vec<Option<Value>>> {
        let parameters = &closure.function.parameters;
        let (count, mut positional) = (arguments.positional.len(), arguments.positional.into_iter());
        let mut keywords = arguments.keywords;
        let star = parameters.iter().position(|parameter| parameter.follows_star);
        if let Some(first) = star.filter(|&star| count > star && !self.frame.is_library) {
            let complaint = format!("takes `{}` only by name", parameters[first].name.text);
            return Err(self.wrong_call(closure, self.cx.site.span, &complaint));
        }
        let mut given: Vec<Option<Value>> = Vec::with_capacity(parameters.len());
        for parameter in parameters {
            let takes_rest = closure.is_variadic(parameter) && positional.len() > 0;
            given.push(if closure.is_keyword_variadic(parameter) {
                Some(Value::record(keywords.drain(..).map(|(name, value)| (name.text, value)).collect()))
            } else if takes_rest {
                Some(variadic_list(parameter, positional.by_ref().collect()))
            } else {
                positional.next()
            });
        }
        if positional.len() > 0 {
            let max_count = parameters.len();
            let title =
                format!("takes at most {max_count} argument{}, but got {count}", if max_count == 1 { "" } else { "s" });
            return Err(self.wrong_call(closure, self.cx.site.span, &title));
        }
        let is_named = |name: &str| keywords.iter().any(|(keyword, _)| *keyword.text == *name);
        let lacks_upper = |&[function, lower, upper]: &[&str; 3]| {
            closure.operation == Some(function) && is_named(lower) && !is_named(upper)
        };
        if let Some([.., upper]) = BOUNDED.into_iter().find(lacks_upper) {
            return Err(self.wrong_call(closure, self.cx.site.span, &format!("needs the argument `{upper}`")));
        }
        for (keyword, value) in keywords {
            let span = if self.frame.is_library { self.cx.site.span } else { keyword.span };
            let Some(position) = parameters.iter().position(|parameter| parameter.name.text == keyword.text) else {
                let error = self.wrong_call(closure, span, &format!("has no parameter `{}`", keyword.text));
                return Err(match keyword_hint(&keyword.text).filter(|_| closure.operation.is_some()) {
                    Some(advice) => error.help(advice),
                    None => error.suggest(&keyword.text, parameters.iter().map(|parameter| &parameter.name.text)),
                });
            };
            let parameter = &parameters[position];
            if !closure.accepts_by_name(parameter) {
                return Err(self.wrong_call(closure, span, &format!("takes `{}` only by position", keyword.text)));
            }
            let value = if closure.is_variadic(parameter) { variadic_list(parameter, vec![value]) } else { value };
            if given[position].replace(value).is_some() {
                return Err(self.wrong_call(closure, span, &format!("got `{}` twice", keyword.text)));
            }
        }
        for (parameter, given) in parameters
            .iter()
            .zip(&mut given)
            .filter(|(parameter, given)| given.is_none() && parameter.default.is_none())
        {
            if !closure.is_variadic(parameter) || parameter.has_type("sizes") {
                return Err(self.wrong_call(
                    closure,
                    self.cx.site.span,
                    &format!("needs the argument `{}`", parameter.name.text),
                ));
            }
            *given = Some(Value::list(Vec::new()));
        }
        Ok(given)
    }

    fn wrong_call(&self, closure: &Closure, span: Span, complaint: &str) -> Error {
        let spelt = |parameter: &Parameter| match &parameter.default {
            _ if closure.is_variadic(parameter) => format!("{}...", parameter.name.text),
            Some(default) => {
                let star = if parameter.follows_star { "*, " } else { "" };
                format!("{star}{}={}", parameter.name.text, self.sources.text(default.span))
            }
            None => parameter.name.text.to_string(),
        };
        let parameters: Vec<String> = closure.function.parameters.iter().map(spelt).collect();
        let signature = format!("{}({})", closure.name.as_deref().unwrap_or("fn"), parameters.join(", "));
        Error::new(span, format!("{} {complaint}", closure.title())).note(format!("it is `{signature}`"))
    }

    /// Evaluates a function's body in its new frame.
    fn run(&mut self, closure: &Closure, given: Vec<Option<Value>>) -> Result<Value> {
        let (function, call, start) = (&closure.function, self.cx.site, self.mark());
        let scope = Scope::of_function(closure.scope.clone());
        let mut observed = Vec::new();
        let result = self.bind_parameters(closure, given, call, &scope).and_then(|()| {
            if self.is_observed() {
                let value =
                    |Parameter { name, .. }: &Parameter| scope.find(&name.text).map(|variable| variable.value());
                observed.extend(function.parameters.iter().filter_map(value));
            }
            let value = self.under(closure.home, |this| this.evaluate_tail(&function.body, &scope))?;
            self.cx.site = call;
            Err(self.leave_function(value))
        });
        let returned = self.join_branches(start.open_branches, Time::MAX, result)?.returned.unwrap_or(Value::None);
        self.variables.commit(start.trail);
        if self.is_observed() && !matches!(returned, Value::Conflict(_)) {
            observed.push(returned.clone());
            self.observe(function.span, &Value::list(observed));
        }
        let Some(ty) = &function.result else { return Ok(returned) };
        if let Value::Conflict(conflict) = &returned {
            return Err(self.conflict_error(conflict, "the result", ty.span));
        }
        self.here(ty.span);
        match self.checked(ty, returned, &|| format!("the result of {}", closure.title()), &scope) {
            Ok(result) if self.open_branches.len() == start.open_branches => Ok(result),
            Err(Stop::Error(error)) => Err(error),
            _ => Err(self.here(ty.span).error("a type cannot `return`")),
        }
    }

    fn bind_parameters(
        &mut self,
        closure: &Closure,
        given: Vec<Option<Value>>,
        call: Site,
        scope: &Rc<Scope>,
    ) -> Evaluated<()> {
        for (Parameter { name, ty, default, .. }, given) in closure.function.parameters.iter().zip(given) {
            let mut value = match (given, default) {
                (None, Some(default)) => self.evaluate(default, scope)?,
                (given, _) => given.unwrap_or(Value::None),
            };
            let is_optional = matches!(default, Some(Expr { kind: ExprKind::None, .. })) && self.frame.is_library;
            if let Some(ty) = ty.as_ref().filter(|_| !(is_optional && value.is_none())) {
                self.cx.site = call;
                let owner =
                    || if closure.is_library_function() { format!("`{}`", call.operation) } else { closure.title() };
                value = self.checked(ty, value, &|| format!("the argument `{}` of {}", name.text, owner()), scope)?;
            }
            if value.id().is_some() {
                self.name(&value, &name.text);
            }
            self.observe(name.span, &value);
            self.variables.declare(scope, &name.text, value, Some(closure.function.span));
        }
        Ok(())
    }
}

/// The list that a `rest` or `sizes` parameter takes.
fn variadic_list(parameter: &Parameter, arguments: Vec<Value>) -> Value {
    match &arguments[..] {
        [only @ (Value::List(_) | Value::None)] if parameter.has_type("sizes") => only.clone(),
        _ => Value::list(arguments),
    }
}
