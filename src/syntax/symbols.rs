//! Name resolution by syntax alone, for tools. It follows the evaluator's rules of scope, but also covers the code that
//! is never evaluated.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use super::tree::*;
use crate::source::Span;

/// The position of a symbol in [`Symbols::symbols`].
pub type SymbolId = usize;

#[derive(Default)]
pub struct Symbols {
    pub symbols: Vec<Symbol>,
    /// Every name in the file, in order.
    pub occurrences: Vec<Occurrence>,
}

pub struct Symbol {
    /// Where it is first declared.
    pub name: Name,
    pub kind: SymbolKind,
    /// The statement or the function that declares it.
    pub declaration: Span,
    pub scope: Span,
    pub is_top_level: bool,
}

#[derive(Clone)]
pub enum SymbolKind {
    Variable,
    Parameter,
    Function(Rc<Function>),
    /// A standard module, by its name.
    Module(Rc<str>),
    /// An imported file, by its path as it is written.
    File(Rc<str>),
}

#[derive(Clone, Copy)]
pub struct Occurrence {
    pub span: Span,
    pub meaning: Meaning,
    pub role: Role,
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Symbol(SymbolId),
    /// A built-in, or nothing at all.
    Global,
    /// What follows a dot. It has an `owner` if a variable stands before the dot.
    Member {
        owner: Option<SymbolId>,
        is_called: bool,
    },
    /// The name of an argument, in a call of the name at this offset.
    Keyword {
        callee: u32,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    /// It is bound by a `let`.
    Let,
    /// It is both the key and the value of a record's entry.
    Shorthand,
    /// It is both the name of a module and the variable that holds it.
    Import,
}

impl Symbols {
    pub fn of(file: &Block, is_builtin: &dyn Fn(&str) -> bool) -> Self {
        let (found, scopes, pending) = Default::default();
        let mut resolver = Resolver { found, scopes, current: 0, pending, is_builtin };
        resolver.scopes.push(Scope { parent: None, is_function: true, span: file.span, names: HashMap::new() });
        resolver.statements(file);
        // A function sees the variables as they are when it is called, so also those that are declared after it.
        while let Some((function, scope)) = resolver.pending.pop_front() {
            resolver.current = scope;
            resolver.body(&function);
        }
        resolver.found.occurrences.sort_by_key(|occurrence| occurrence.span.start);
        resolver.found
    }

    /// The name that holds the offset, or ends there.
    pub fn at(&self, offset: u32) -> Option<&Occurrence> {
        let after = self.occurrences.partition_point(|occurrence| occurrence.span.start <= offset);
        self.occurrences[..after].last().filter(|occurrence| offset <= occurrence.span.end)
    }

    pub fn top_level(&self, name: &str) -> Option<SymbolId> {
        self.symbols.iter().position(|symbol| symbol.is_top_level && &*symbol.name.text == name)
    }

    /// What each name would mean if it were written at the offset.
    pub fn visible_at(&self, offset: u32) -> HashMap<Rc<str>, SymbolId> {
        let holds = |span: Span| (span.start..=span.end).contains(&offset);
        let is_in_function = self
            .symbols
            .iter()
            .any(|symbol| matches!(&symbol.kind, SymbolKind::Function(function) if holds(function.span)));
        let is_visible = |Symbol { name, scope, is_top_level, .. }: &Symbol| {
            holds(*scope) && (name.span.end < offset || *is_top_level && is_in_function)
        };
        let mut visible = Vec::from_iter((0..self.symbols.len()).filter(|&id| is_visible(&self.symbols[id])));
        visible.sort_by_key(|&id| self.symbols[id].scope.start);
        visible.into_iter().map(|id| (self.symbols[id].name.text.clone(), id)).collect()
    }
}

struct Scope {
    parent: Option<usize>,
    is_function: bool,
    span: Span,
    names: HashMap<Rc<str>, SymbolId>,
}

struct Resolver<'a> {
    found: Symbols,
    scopes: Vec<Scope>,
    current: usize,
    /// The functions whose bodies are still to be resolved, each with the scope around it.
    pending: VecDeque<(Rc<Function>, usize)>,
    is_builtin: &'a dyn Fn(&str) -> bool,
}

impl Resolver<'_> {
    fn in_scope(&mut self, span: Span, is_function: bool, work: impl FnOnce(&mut Self)) {
        self.scopes.push(Scope { parent: Some(self.current), is_function, span, names: HashMap::new() });
        let outer = std::mem::replace(&mut self.current, self.scopes.len() - 1);
        work(self);
        self.current = outer;
    }

    fn outwards(&self) -> impl Iterator<Item = &Scope> {
        std::iter::successors(Some(&self.scopes[self.current]), |scope| Some(&self.scopes[scope.parent?]))
    }

    fn find_in_function(&self, name: &str) -> Option<SymbolId> {
        let scope = self.outwards().find(|scope| scope.is_function || scope.names.contains_key(name))?;
        scope.names.get(name).copied()
    }

    fn note(&mut self, span: Span, meaning: Meaning, role: Role) {
        self.found.occurrences.push(Occurrence { span, meaning, role });
    }

    fn declare(&mut self, name: &Name, kind: SymbolKind, declaration: Span, role: Role) {
        let (Scope { names, span, parent, .. }, symbols) = (&mut self.scopes[self.current], &mut self.found.symbols);
        let id = *names.entry(name.text.clone()).or_insert_with(|| {
            symbols.push(Symbol {
                name: name.clone(),
                kind,
                declaration,
                scope: *span,
                is_top_level: parent.is_none(),
            });
            symbols.len() - 1
        });
        self.note(name.span, Meaning::Symbol(id), role);
    }

    /// Declares the name, unless the function has it already.
    fn bind(&mut self, name: &Name, kind: SymbolKind, declaration: Span, role: Role) {
        match self.find_in_function(&name.text) {
            Some(id) => self.note(name.span, Meaning::Symbol(id), role),
            None => self.declare(name, kind, declaration, role),
        }
    }

    /// After `fn f(x) => sum(x)`, a later `let sum = f(y)` is not what `f` calls.
    fn read(&mut self, name: &str, span: Span, is_called: bool, role: Role) -> Option<SymbolId> {
        let is_too_late = |id: &SymbolId| {
            let Symbol { name, kind, .. } = &self.found.symbols[*id];
            is_called && name.span.start > span.start && matches!(kind, SymbolKind::Variable)
        };
        let candidates = || self.outwards().filter_map(|scope| scope.names.get(name).copied());
        let id = candidates().find(|id| !is_too_late(id)).or_else(|| candidates().find(|_| !(self.is_builtin)(name)));
        if name != WILDCARD {
            self.note(span, id.map_or(Meaning::Global, Meaning::Symbol), role);
        }
        id
    }

    fn block(&mut self, block: &Block) {
        self.in_scope(block.span, false, |this| this.statements(block));
    }

    fn statements(&mut self, block: &Block) {
        for Statement { kind, span } in &block.statements {
            match kind {
                StatementKind::Let { annotation, pattern, ty, value } => {
                    self.annotation(annotation.as_ref());
                    self.expr(value);
                    ty.iter().for_each(|ty| self.ty(ty));
                    let kind = match &value.kind {
                        ExprKind::Function(function) => SymbolKind::Function(function.clone()),
                        _ => SymbolKind::Variable,
                    };
                    pattern.names().into_iter().for_each(|name| self.bind(name, kind.clone(), *span, Role::Let));
                }
                StatementKind::Function { name, function } => {
                    self.function(function);
                    self.declare(name, SymbolKind::Function(function.clone()), *span, Role::Plain);
                }
                StatementKind::For { annotation, pattern, sequence, body } => {
                    self.annotation(annotation.as_ref());
                    self.expr(sequence);
                    self.with_loop_variables(pattern, *span, |this| this.block(body));
                }
                StatementKind::While { annotation, condition, body } => {
                    self.annotation(annotation.as_ref());
                    self.expr(condition);
                    self.block(body);
                }
                StatementKind::ImportModule { module, alias } => {
                    let (name, role) = alias.as_ref().map_or((module, Role::Import), |alias| (alias, Role::Plain));
                    self.declare(name, SymbolKind::Module(module.text.clone()), *span, role);
                }
                StatementKind::ImportFile { path, alias, .. } => {
                    self.declare(alias, SymbolKind::File(path.clone()), *span, Role::Plain);
                }
                StatementKind::Assign { target, value } => {
                    self.expr(value);
                    self.target(target);
                }
                StatementKind::Update { place, value, .. } => {
                    self.expr(value);
                    self.place(place);
                }
                StatementKind::Return(Some(value)) | StatementKind::Expr(value) => self.expr(value),
                StatementKind::Return(None)
                | StatementKind::Break
                | StatementKind::Continue
                | StatementKind::Broken => {}
            }
        }
    }

    fn with_loop_variables(&mut self, pattern: &Pattern, span: Span, work: impl FnOnce(&mut Self)) {
        self.in_scope(span, false, |this| {
            pattern
                .names()
                .into_iter()
                .for_each(|name| this.declare(name, SymbolKind::Variable, name.span, Role::Plain));
            work(this);
        });
    }

    fn target(&mut self, target: &Target) {
        match target {
            Target::Place(place) => self.place(place),
            Target::Drop(_) => {}
            Target::Unpack(targets, _) => targets.iter().for_each(|target| self.target(target)),
        }
    }

    fn place(&mut self, Place { variable, steps, .. }: &Place) {
        let mut owner = self.read(&variable.text, variable.span, false, Role::Plain);
        for step in steps {
            match &step.kind {
                StepKind::Field(name) => self.note(name.span, Meaning::Member { owner, is_called: false }, Role::Plain),
                StepKind::Index(subscripts) => {
                    subscripts.iter().flat_map(Subscript::exprs).for_each(|expr| self.expr(expr))
                }
            }
            owner = None;
        }
    }

    fn function(&mut self, function: &Rc<Function>) {
        self.annotation(function.annotation.as_ref());
        self.pending.push_back((function.clone(), self.current));
    }

    fn body(&mut self, Function { parameters, result, body, span, .. }: &Function) {
        self.in_scope(*span, true, |this| {
            for Parameter { name, ty, default, .. } in parameters {
                default.iter().for_each(|default| this.expr(default));
                ty.iter().for_each(|ty| this.ty(ty));
                if &*name.text != WILDCARD {
                    this.declare(name, SymbolKind::Parameter, name.span, Role::Plain);
                }
            }
            this.expr(body);
            result.iter().for_each(|ty| this.ty(ty));
        });
    }

    fn ty(&mut self, ty: &Type) {
        for size in ty.sizes.iter().flatten() {
            match size {
                Size::Name(name) => self.bind(name, SymbolKind::Variable, name.span, Role::Plain),
                Size::Expr(expr) => self.expr(expr),
                Size::Any | Size::Rest(_) => {}
            }
        }
        self.annotation(ty.annotation.as_ref());
    }

    fn annotation(&mut self, annotation: Option<&Annotation>) {
        annotation.and_then(Annotation::argument).into_iter().for_each(|expr| self.expr(expr));
    }

    /// Resolves an expression, and gives its symbol if it is a name.
    fn operand(&mut self, expr: &Expr, is_called: bool) -> Option<SymbolId> {
        let ExprKind::Name(name) = &expr.kind else {
            self.expr(expr);
            return None;
        };
        self.read(name, expr.span, is_called, Role::Plain)
    }

    fn member(&mut self, owner: &Expr, name: &Name, is_called: bool) {
        let owner = self.operand(owner, false);
        self.note(name.span, Meaning::Member { owner, is_called }, Role::Plain);
    }

    fn arguments(&mut self, callee: Option<Span>, Arguments { positional, keywords }: &Arguments) {
        positional.iter().for_each(|argument| self.expr(argument));
        for Keyword { name, value } in keywords {
            callee.inspect(|callee| self.note(name.span, Meaning::Keyword { callee: callee.start }, Role::Plain));
            self.expr(value);
        }
    }

    fn expr(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::None | ExprKind::Bool(_) | ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Str(_) => {}
            ExprKind::Name(_) => drop(self.operand(expr, false)),
            ExprKind::Format(parts) => parts.iter().filter_map(FormatPart::value).for_each(|value| self.expr(value)),
            ExprKind::List(items) => items.iter().for_each(|item| self.expr(item)),
            ExprKind::Comprehension(parts) => {
                self.expr(&parts.sequence);
                let inner = parts.condition.iter().chain([&parts.item]);
                self.with_loop_variables(&parts.pattern, expr.span, |this| inner.for_each(|expr| this.expr(expr)));
            }
            ExprKind::Record(entries) => {
                for Entry { key, value } in entries {
                    if key.span == value.span {
                        self.read(&key.text, key.span, false, Role::Shorthand);
                    } else {
                        self.expr(value);
                    }
                }
            }
            ExprKind::Unary { operand, .. } => self.expr(operand),
            ExprKind::Binary { left, right, .. } | ExprKind::Logical { left, right, .. } => {
                self.expr(left);
                self.expr(right);
            }
            ExprKind::Call { callee, arguments } => {
                self.operand(callee, true);
                self.arguments(matches!(callee.kind, ExprKind::Name(_)).then_some(callee.span), arguments);
            }
            ExprKind::MethodCall { receiver, name, arguments } => {
                self.member(receiver, name, true);
                self.arguments(Some(name.span), arguments);
            }
            ExprKind::Field { owner, name } => self.member(owner, name, false),
            ExprKind::Index { owner, subscripts } => {
                self.expr(owner);
                subscripts.iter().flat_map(Subscript::exprs).for_each(|expr| self.expr(expr));
            }
            ExprKind::If { condition, then, otherwise } => {
                self.expr(condition);
                self.block(then);
                otherwise.iter().for_each(|otherwise| self.expr(otherwise));
            }
            ExprKind::Block(block) => self.block(block),
            ExprKind::Placed { annotation, body } => {
                self.annotation(Some(annotation));
                self.block(body);
            }
            ExprKind::Function(function) => self.function(function),
        }
    }
}
