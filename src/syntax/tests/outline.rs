//! Writes a tree in prefix form, so that tests can state its shape: `a + b * c` gives `(+ a (* b c))`.

use crate::syntax::tree::*;

pub fn statements(block: &Block) -> String {
    block.statements.iter().map(statement).collect::<Vec<_>>().join("; ")
}

/// `(head part part)`, without the parts that are empty.
fn node(head: &str, parts: impl IntoIterator<Item = String>) -> String {
    let parts: String = parts.into_iter().filter(|part| !part.is_empty()).map(|part| format!(" {part}")).collect();
    format!("({head}{parts})")
}

fn optional<T>(part: Option<&T>, outline: fn(&T) -> String) -> String {
    part.map(outline).unwrap_or_default()
}

fn name(name: &Name) -> String {
    name.text.to_string()
}

fn block(block: &Block) -> String {
    format!("{{{}}}", statements(block))
}

fn statement(statement: &Statement) -> String {
    match &statement.kind {
        StatementKind::Let { annotation, pattern: bound, ty: stated, value } => {
            node("let", [placement(annotation), pattern(bound), optional(stated.as_deref(), ty), expr(value)])
        }
        StatementKind::Function { name, function: definition } => function(&format!("fn {}", name.text), definition),
        StatementKind::For { annotation, pattern: bound, sequence, body } => {
            node("for", [placement(annotation), pattern(bound), expr(sequence), block(body)])
        }
        StatementKind::While { annotation, condition, body } => {
            node("while", [placement(annotation), expr(condition), block(body)])
        }
        StatementKind::ImportModule { module, alias } => node("import", [name(module), optional(alias.as_ref(), name)]),
        StatementKind::ImportFile { path, alias, .. } => node("import", [format!("{path:?}"), name(alias)]),
        StatementKind::Return(value) => node("return", value.iter().map(expr)),
        StatementKind::Break => "break".to_string(),
        StatementKind::Continue => "continue".to_string(),
        StatementKind::Assign { target: left, value } => node("=", [target(left), expr(value)]),
        StatementKind::Update { place: left, op, value } => {
            node(&format!("{}=", op.symbol()), [place(left), expr(value)])
        }
        StatementKind::Expr(value) => expr(value),
        StatementKind::Broken => "broken".to_string(),
    }
}

fn placement(placement: &Option<Annotation>) -> String {
    optional(placement.as_ref(), annotation)
}

fn annotation(annotation: &Annotation) -> String {
    match &annotation.kind {
        AnnotationKind::Cpu => "@cpu".to_string(),
        AnnotationKind::Pinned => "@pinned".to_string(),
        AnnotationKind::Cuda(index) => format!("@cuda{}", optional(index.as_deref(), expr)),
        AnnotationKind::On(device) => node("@on", [expr(device)]),
    }
}

fn function(head: &str, function: &Function) -> String {
    let parameters = function.parameters.iter().map(|parameter| {
        node(&parameter.name.text, [optional(parameter.ty.as_ref(), ty), optional(parameter.default.as_ref(), expr)])
    });
    let rest = [optional(function.result.as_ref(), ty), expr(&function.body)];
    node(head, [placement(&function.annotation)].into_iter().chain(parameters).chain(rest))
}

fn ty(ty: &Type) -> String {
    let size = |size: &Size| match size {
        Size::Any => "any".to_string(),
        Size::Rest(_) => "rest".to_string(),
        Size::Name(bound) => name(bound),
        Size::Expr(value) => node("check", [expr(value)]),
    };
    let sizes = ty.sizes.as_ref().map(|sizes| node("sizes", sizes.iter().map(size)));
    node(&format!(":{}", ty.name.text), sizes.into_iter().chain([placement(&ty.annotation)]))
}

fn pattern(bound: &Pattern) -> String {
    match bound {
        Pattern::Bind(bound) => name(bound),
        Pattern::Drop => "drop".to_string(),
        Pattern::Unpack(parts, _) => node("unpack", parts.iter().map(pattern)),
    }
}

fn target(left: &Target) -> String {
    match left {
        Target::Place(left) => place(left),
        Target::Drop(_) => "drop".to_string(),
        Target::Unpack(parts, _) => node("unpack", parts.iter().map(target)),
    }
}

fn place(place: &Place) -> String {
    let steps = place.steps.iter().map(|step| match &step.kind {
        StepKind::Field(field) => name(field),
        StepKind::Index(subscripts) => node("index", subscripts.iter().map(subscript)),
    });
    node(&place.variable.text, steps)
}

fn subscript(subscript: &Subscript) -> String {
    match subscript {
        Subscript::Expr(value) => expr(value),
        Subscript::Slice { start, stop, step } => {
            [start, stop, step].map(|bound| optional(bound.as_deref(), expr)).join(":")
        }
        Subscript::Ellipsis(_) => "...".to_string(),
    }
}

fn call(head: &str, callee: &Expr, arguments: &Arguments) -> String {
    let keywords = arguments.keywords.iter().map(|keyword| format!("{}={}", keyword.name.text, expr(&keyword.value)));
    node(head, [callee].into_iter().chain(&arguments.positional).map(expr).chain(keywords))
}

fn format_part(part: &FormatPart) -> String {
    match part {
        FormatPart::Text(text) => format!("{text:?}"),
        FormatPart::Value { value, spec: None } => expr(value),
        FormatPart::Value { value, spec: Some(spec) } => format!("{}:{:?}", expr(value), spec.text),
    }
}

fn expr(value: &Expr) -> String {
    match &value.kind {
        ExprKind::None => "none".to_string(),
        ExprKind::Bool(value) => value.to_string(),
        ExprKind::Int(value) => value.to_string(),
        ExprKind::Float(value) => format!("{value:?}"),
        ExprKind::Str(text) => format!("{text:?}"),
        ExprKind::Format(parts) => node("format", parts.iter().map(format_part)),
        ExprKind::Name(name) => name.to_string(),
        ExprKind::List(items) => node("list", items.iter().map(expr)),
        ExprKind::Comprehension(each) => {
            let condition = optional(each.condition.as_ref(), expr);
            node("each", [expr(&each.item), pattern(&each.pattern), expr(&each.sequence), condition])
        }
        ExprKind::Record(entries) => {
            node("record", entries.iter().map(|entry| format!("{}={}", entry.key.text, expr(&entry.value))))
        }
        ExprKind::Unary { op, operand } => node(&format!("{op:?}"), [expr(operand)]),
        ExprKind::Binary { op, left, right, .. } => node(op.symbol(), [expr(left), expr(right)]),
        ExprKind::Logical { op, left, right } => node(&format!("{op:?}"), [expr(left), expr(right)]),
        ExprKind::Call { callee, arguments } => call("call", callee, arguments),
        ExprKind::MethodCall { receiver, name, arguments } => {
            call(&format!("method {}", name.text), receiver, arguments)
        }
        ExprKind::Index { owner, subscripts } => {
            node("index", [expr(owner)].into_iter().chain(subscripts.iter().map(subscript)))
        }
        ExprKind::Field { owner, name: field } => node(".", [expr(owner), name(field)]),
        ExprKind::If { condition, then, otherwise } => {
            node("if", [expr(condition), block(then), optional(otherwise.as_deref(), expr)])
        }
        ExprKind::Block(body) => block(body),
        ExprKind::Placed { annotation: placement, body } => node(&annotation(placement), [block(body)]),
        ExprKind::Function(definition) => function("fn", definition),
    }
}
