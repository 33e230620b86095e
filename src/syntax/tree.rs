//! The syntax tree: plain data, with a span on every node.
//!
//! A tree that the parser returns obeys every rule that needs no values: `break` and `continue` are in loops,
//! `return` is in a function, no parameter, keyword, record key or name in a pattern is repeated (`_` may be), and
//! its depth is bounded, so it can be walked by recursion.
//!
//! Parentheses that only group leave no node, and lie outside the span of what they hold.

use std::rc::Rc;

use crate::source::Span;

/// The name that drops a value, or takes any size.
pub const WILDCARD: &str = "_";

/// A name or a record key, where it was written.
#[derive(Clone, Debug)]
pub struct Name {
    pub text: Rc<str>,
    pub span: Span,
}

/// Statements in braces, or a whole file.
#[derive(Debug)]
pub struct Block {
    pub statements: Vec<Statement>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum StatementKind {
    /// `@cuda let a, b: ty = value`
    Let { annotation: Option<Annotation>, pattern: Pattern, ty: Option<Box<Type>>, value: Expr },
    /// `fn name(...) ...`. Its annotation is in `function`.
    Function { name: Name, function: Rc<Function> },
    /// `@cuda for pattern in sequence { body }`
    For { annotation: Option<Annotation>, pattern: Pattern, sequence: Expr, body: Block },
    /// `@cuda while condition { body }`
    While { annotation: Option<Annotation>, condition: Expr, body: Block },
    /// `import module` or `import module as alias`
    ImportModule { module: Name, alias: Option<Name> },
    /// `import "path" as alias`
    ImportFile { path: Rc<str>, path_span: Span, alias: Name },
    /// `return` or `return value`
    Return(Option<Expr>),
    /// `break`
    Break,
    /// `continue`
    Continue,
    /// `target = value`
    Assign { target: Target, value: Expr },
    /// `place += value`, or another arithmetic operator
    Update { place: Place, op: BinaryOp, value: Expr },
    /// An expression, for its effect or as the value of its block.
    Expr(Expr),
    /// Text with a syntax error. Only a parser that recovers leaves one.
    Broken,
}

/// Says where operations run.
#[derive(Debug)]
pub struct Annotation {
    pub kind: AnnotationKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum AnnotationKind {
    /// `@cpu`
    Cpu,
    /// `@pinned`, which stands only before `let`
    Pinned,
    /// `@cuda` or `@cuda(index)`
    Cuda(Option<Box<Expr>>),
    /// `@on(device)`
    On(Box<Expr>),
}

/// A function's definition, named or not.
#[derive(Debug)]
pub struct Function {
    pub annotation: Option<Annotation>,
    /// The parameters that have a default come last.
    pub parameters: Vec<Parameter>,
    pub result: Option<Type>,
    /// What follows `=>`, or an [`ExprKind::Block`].
    pub body: Expr,
    pub span: Span,
}

/// `name: ty = default`
#[derive(Debug)]
pub struct Parameter {
    /// After a `*`, which only the library may write, a program gives this and all later arguments by name.
    pub follows_star: bool,
    pub name: Name,
    pub ty: Option<Type>,
    pub default: Option<Expr>,
}

/// `f32[n, 64] @cuda`, `tensor` or `int`. The parser does not check the name.
#[derive(Debug)]
pub struct Type {
    pub name: Name,
    /// Absent without brackets, and empty for `f32[]`. At most one is [`Size::Rest`].
    pub sizes: Option<Vec<Size>>,
    pub annotation: Option<Annotation>,
    pub span: Span,
}

/// One size in a type.
#[derive(Debug)]
pub enum Size {
    /// `_`
    Any,
    /// `...`
    Rest(Span),
    /// A bare name. It is checked if the function has a variable of that name, and is bound otherwise.
    Name(Name),
    /// Any other expression, including `(width)`. Its value is checked against the size.
    Expr(Expr),
}

/// What `let`, `for` and a comprehension bind.
#[derive(Debug)]
pub enum Pattern {
    /// `name`
    Bind(Name),
    /// `_`
    Drop,
    /// `a, b`, `(a, b)` or `[a, b]`
    Unpack(Vec<Pattern>, Span),
}

/// The left side of `=`.
#[derive(Debug)]
pub enum Target {
    /// `x` or `x[i].k`
    Place(Place),
    /// `_`
    Drop(Span),
    /// `a, b`, `(a, b)` or `[a, b]`
    Unpack(Vec<Target>, Span),
}

/// A variable, or a part of one: `cache[i].k[:, t]`.
#[derive(Debug)]
pub struct Place {
    pub variable: Name,
    /// The way from the variable to the part, as written from left to right.
    pub steps: Vec<Step>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Step {
    pub kind: StepKind,
    /// From the variable to the end of this step.
    pub span: Span,
}

#[derive(Debug)]
pub enum StepKind {
    Field(Name),
    Index(Vec<Subscript>),
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum ExprKind {
    /// `none`
    None,
    /// `true` or `false`
    Bool(bool),
    /// Never negative, except `-9223372036854775808`, which cannot be written as a negation.
    Int(i64),
    /// `0.5` or `1e-3`
    Float(f64),
    /// `"text"`, with its escapes decoded
    Str(Rc<str>),
    /// `f"loss {loss:.4f}"`
    Format(Vec<FormatPart>),
    /// A variable or a built-in.
    Name(Rc<str>),
    /// `[a, b]`, `(a, b)` or `a, b`
    List(Vec<Expr>),
    /// `[item for pattern in sequence if condition]`
    Comprehension(Box<Comprehension>),
    /// `{key: value}`
    Record(Vec<Entry>),
    /// `-operand`, `~operand` or `not operand`
    Unary { op: UnaryOp, operand: Box<Expr> },
    /// `left + right`, or another operator that evaluates both sides
    Binary { op: BinaryOp, op_span: Span, left: Box<Expr>, right: Box<Expr> },
    /// `left and right` or `left or right`
    Logical { op: LogicalOp, left: Box<Expr>, right: Box<Expr> },
    /// `callee(a, b, name=c)`
    Call { callee: Box<Expr>, arguments: Arguments },
    /// `receiver.name(a, b, name=c)`. In contrast, `(receiver.name)(a)` is a call of a field.
    MethodCall { receiver: Box<Expr>, name: Name, arguments: Box<Arguments> },
    /// `owner[i, a:b]`, with at least one subscript
    Index { owner: Box<Expr>, subscripts: Vec<Subscript> },
    /// `owner.name`
    Field { owner: Box<Expr>, name: Name },
    /// `if condition { then } else ...`, where `otherwise` is a [`ExprKind::Block`] or another `If`
    If { condition: Box<Expr>, then: Block, otherwise: Option<Box<Expr>> },
    /// A function's body, or what follows `else`.
    Block(Block),
    /// `@cuda { body }`
    Placed { annotation: Annotation, body: Block },
    /// `fn(x) => ...`
    Function(Rc<Function>),
}

/// A piece of an f-string.
#[derive(Debug)]
pub enum FormatPart {
    /// Text, with its escapes and doubled braces decoded.
    Text(Rc<str>),
    /// `{value}` or `{value:spec}`
    Value { value: Expr, spec: Option<FormatSpec> },
}

/// What follows the colon in `{loss:.4f}`. It is not empty; the parser does not check it further.
#[derive(Debug)]
pub struct FormatSpec {
    pub text: Rc<str>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Comprehension {
    pub item: Expr,
    pub pattern: Pattern,
    pub sequence: Expr,
    pub condition: Option<Expr>,
}

/// `key: value` in a record. `{w}` is `{w: w}`; the key of `{2: a}` is `"2"`.
#[derive(Debug)]
pub struct Entry {
    pub key: Name,
    pub value: Expr,
}

#[derive(Debug)]
pub struct Arguments {
    pub positional: Vec<Expr>,
    pub keywords: Vec<Keyword>,
}

/// `name=value` in a call.
#[derive(Debug)]
pub struct Keyword {
    pub name: Name,
    pub value: Expr,
}

/// One subscript of `x[...]`.
#[derive(Debug)]
pub enum Subscript {
    /// Any expression. The parser refuses `x[(i, j)]`, so a list here holds positions along one dimension.
    Expr(Expr),
    /// `start:stop:step`
    Slice { start: Option<Box<Expr>>, stop: Option<Box<Expr>>, step: Option<Box<Expr>> },
    /// `...`, at most once
    Ellipsis(Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Negate,
    Invert,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogicalOp {
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
    MatMul,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    In,
    NotIn,
}

impl Annotation {
    pub fn argument(&self) -> Option<&Expr> {
        match &self.kind {
            AnnotationKind::Cuda(Some(argument)) | AnnotationKind::On(argument) => Some(argument),
            AnnotationKind::Cuda(None) | AnnotationKind::Cpu | AnnotationKind::Pinned => None,
        }
    }
}

impl Function {
    /// The first parameter without a default.
    pub fn required_parameter(&self) -> Option<&Parameter> {
        self.parameters.first().filter(|parameter| parameter.default.is_none())
    }
}

impl Parameter {
    pub fn has_type(&self, name: &str) -> bool {
        self.ty.as_ref().is_some_and(|ty| &*ty.name.text == name)
    }

    /// Whether it takes all further positional arguments, as only one of the library's can.
    pub fn is_variadic(&self) -> bool {
        self.has_type("rest") || self.has_type("sizes")
    }
}

impl Pattern {
    /// The names that it binds, from left to right.
    pub fn names(&self) -> Vec<&Name> {
        let (mut names, mut pending) = (Vec::new(), vec![self]);
        while let Some(pattern) = pending.pop() {
            match pattern {
                Pattern::Bind(name) => names.push(name),
                Pattern::Drop => {}
                Pattern::Unpack(parts, _) => pending.extend(parts.iter().rev()),
            }
        }
        names
    }
}

impl FormatPart {
    pub fn value(&self) -> Option<&Expr> {
        match self {
            FormatPart::Value { value, .. } => Some(value),
            FormatPart::Text(_) => None,
        }
    }
}

impl Subscript {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let parts = match self {
            Subscript::Expr(expr) => [Some(expr), None, None],
            Subscript::Slice { start, stop, step } => [start, stop, step].map(Option::as_deref),
            Subscript::Ellipsis(_) => [None; 3],
        };
        parts.into_iter().flatten()
    }
}

impl BinaryOp {
    /// The operator as it is written.
    pub fn symbol(self) -> &'static str {
        match self {
            BinaryOp::Add => "+",
            BinaryOp::Subtract => "-",
            BinaryOp::Multiply => "*",
            BinaryOp::Divide => "/",
            BinaryOp::FloorDivide => "//",
            BinaryOp::Remainder => "%",
            BinaryOp::Power => "**",
            BinaryOp::MatMul => "@",
            BinaryOp::BitAnd => "&",
            BinaryOp::BitOr => "|",
            BinaryOp::BitXor => "^",
            BinaryOp::ShiftLeft => "<<",
            BinaryOp::ShiftRight => ">>",
            BinaryOp::Equal => "==",
            BinaryOp::NotEqual => "!=",
            BinaryOp::Less => "<",
            BinaryOp::LessEqual => "<=",
            BinaryOp::Greater => ">",
            BinaryOp::GreaterEqual => ">=",
            BinaryOp::In => "in",
            BinaryOp::NotIn => "not in",
        }
    }
}
