//! Comprehensions. One of constant length is unrolled into a list, and any other becomes a real loop.
//!
//! That loop collects strings in a `str[n]`. Tensors and numbers go into a record that `std/comprehensions.tl` defines,
//! and that only the `_collected_` variants of `stack` and its like can take.

use std::rc::Rc;

use tl_runtime::value::Kind;

use super::Evaluator;
use super::flow::{Evaluated, Mark, Stop};
use super::loops::{Body, For};
use crate::ir::{Block, Size};
use crate::library::{Error, Home, Result, Scope, Sequence, Value, Variable};
use crate::syntax::tree::Comprehension;

/// What a comprehension gives.
pub enum Items {
    /// A list, or a `str[n]`.
    Listed(Value),
    /// The library's record of tensors or numbers.
    Collected(Value),
}

/// Why a comprehension is a real loop.
struct RunTimeLength {
    /// The error for a use that needs a list.
    error: Error,
    /// A position whose item may be kept. It is needed only if a list gives the items.
    position: i64,
}

impl Evaluator<'_> {
    /// `can_collect` says whether the caller takes [`Items::Collected`].
    pub(super) fn comprehension(
        &mut self,
        comprehension: &Comprehension,
        can_collect: bool,
        scope: &Rc<Scope>,
    ) -> Evaluated<Items> {
        let span = comprehension.sequence.span;
        let sequence = self.start_sequence(&comprehension.sequence, scope)?;
        self.with_progress_bar(&sequence, span, |this| {
            let length = this.at(span, "for").length(&sequence)?;
            let (length, start) = (this.cx.int(&length), this.mark());
            let reason = match length {
                Value::Int(_) => match this.list_items(comprehension, &sequence, scope)? {
                    Ok(list) => return Ok(Items::Listed(list)),
                    Err(reason) => reason,
                },
                _ => RunTimeLength { error: this.cx.needs_constant("the length of a list", &length), position: 0 },
            };
            this.roll_back(&start);
            if !sequence.has_strings() {
                this.here(span).note_run_time_list();
            }
            let empty = this.no_items(comprehension, &sequence, reason, can_collect, scope)?;
            this.collect_in_loop(comprehension, &sequence, empty, scope)
        })
    }

    /// Unrolls a comprehension over a sequence of constant length, unless its condition turns out not to be a constant.
    fn list_items(
        &mut self,
        comprehension: &Comprehension,
        sequence: &Sequence,
        scope: &Rc<Scope>,
    ) -> Evaluated<std::result::Result<Value, RunTimeLength>> {
        let (span, mut items) = (comprehension.sequence.span, Vec::new());
        for position in 0..self.at(span, "for").constant_length(sequence)? {
            let inner = self.scope_of_item(comprehension, sequence, &position.into(), scope)?;
            match self.keeps_item(comprehension, &inner)? {
                Value::Bool(false) => {}
                Value::Bool(true) => items.push(self.evaluate(&comprehension.item, &inner)?),
                run_time => {
                    let error = self.cx.needs_constant("the condition of a comprehension", &run_time);
                    return Ok(Err(RunTimeLength { error, position }));
                }
            }
        }
        Ok(Ok(self.here(span).within_limits(Value::list(items))?))
    }

    fn scope_of_item(
        &mut self,
        comprehension: &Comprehension,
        sequence: &Sequence,
        position: &Size,
        scope: &Rc<Scope>,
    ) -> Result<Rc<Scope>> {
        let (inner, value) = (scope.inner(), self.next_item(sequence, position, comprehension.sequence.span)?);
        self.bind_new(&comprehension.pattern, value, None, &inner).map(|()| inner)
    }

    fn keeps_item(&mut self, comprehension: &Comprehension, scope: &Rc<Scope>) -> Evaluated {
        comprehension.condition.as_ref().map_or(Ok(Value::Bool(true)), |it| self.condition(it, "a condition", scope))
    }

    /// What the loop starts from, which depends on the type of an item. That is found speculatively.
    fn no_items(
        &mut self,
        comprehension: &Comprehension,
        sequence: &Sequence,
        RunTimeLength { error, position }: RunTimeLength,
        can_collect: bool,
        scope: &Rc<Scope>,
    ) -> Result<Value> {
        let (mut start, position) = (self.mark(), sequence.has_list().then_some(position));
        let mut item = self.speculate_item(comprehension, sequence, position, scope)?;
        // A size that is the same for every item is computed before the loop, so that the items are known to be alike.
        let sizes = item.as_tensor().into_iter().flat_map(|tensor| &tensor.shape).flat_map(Size::symbols);
        let invariant = self.cx.builder.invariant_ints(sizes, start.checkpoint.builder);
        if !invariant.is_empty() {
            self.roll_back(&start);
            self.cx.builder.emit_again(invariant);
            start = self.mark();
            item = self.speculate_item(comprehension, sequence, position, scope)?;
        }
        let (is_text, is_numeric) =
            (item.kind() == Some(Kind::Str), item.as_tensor().is_some() || item.leaves().all(Value::is_number));
        if is_text || !is_numeric || !can_collect || sequence.has_list() {
            self.roll_back(&start);
            let help = "of run-time length it gives strings; or tensors or numbers, if it stands directly in `stack`, \
                        `cat`, `tensor` or `pad_sequence`";
            return if is_text { self.cx.expect_strings(&Value::list(Vec::new())) } else { Err(error.help(help)) };
        }
        let (like, home) = self.item_type(&item, &start)?;
        let length = self.cx.length(sequence)?;
        let arguments = vec![like, self.cx.int(&length), Value::Bool(comprehension.condition.is_some())];
        // The items are collected where they are made.
        let outer = std::mem::replace(&mut self.cx.annotation, home);
        let empty = self.call_helper("_no_items", arguments);
        self.cx.annotation = outer;
        empty
    }

    /// Evaluates an item in a block that the caller rolls back. Without a `position`, it is that of any iteration.
    fn speculate_item(
        &mut self,
        comprehension: &Comprehension,
        sequence: &Sequence,
        position: Option<i64>,
        scope: &Rc<Scope>,
    ) -> Result<Value> {
        let open_branches = self.open_branches.len();
        self.cx.builder.open(Block::default());
        let position = position.map_or_else(|| self.cx.new_size().into(), Size::from);
        let inner = self.scope_of_item(comprehension, sequence, &position, scope)?;
        let condition = self.keeps_item(comprehension, &inner);
        match condition.and_then(|_| self.evaluate(&comprehension.item, &inner)) {
            Ok(item) if self.open_branches.len() == open_branches => Ok(item),
            Err(Stop::Error(error)) => Err(error),
            _ => Err(self
                .here(comprehension.item.span)
                .error("a comprehension of run-time length cannot `break`, `continue` or `return`")),
        }
    }

    /// Rolls back to `start`, and gives the `like` of `_no_items` and the item's placement.
    fn item_type(&mut self, item: &Value, start: &Mark) -> Result<(Value, Option<Home>)> {
        let tensor =
            item.as_tensor().cloned().map_or_else(|| self.cx.annotated(None, |cx| cx.tensor_of(item, None)), Ok)?;
        self.roll_back(start);
        let size = |size: &Size| if start.checkpoint.had_size(size) { self.cx.int(size) } else { Value::None };
        let like = [
            ("dtype".into(), Value::DType(tensor.dtype)),
            ("shape".into(), Value::list(tensor.shape.iter().map(size).collect())),
            ("are_numbers".into(), Value::Bool(item.as_tensor().is_none())),
        ];
        Ok((Value::record(like.into()), tensor.home))
    }

    fn collect_in_loop(
        &mut self,
        comprehension: &Comprehension,
        sequence: &Sequence,
        empty: Value,
        scope: &Rc<Scope>,
    ) -> Evaluated<Items> {
        // No program can spell this name.
        let (name, inner) = (Rc::from("[...]"), scope.inner());
        self.variables.declare(&inner, &name, empty, None);
        let collected = inner.find(&name).expect("it was just declared");
        let (body, span) = (Body::Collect(comprehension, collected), comprehension.sequence.span);
        let looping =
            For { pattern: &comprehension.pattern, sequence: sequence.clone(), sequence_span: span, body, home: None };
        self.for_loop(&looping, span, &inner)?;
        let items = self.read(&name, span, &inner)?;
        Ok(if items.is_strings() { Items::Listed(items) } else { Items::Collected(items) })
    }

    /// One iteration of the loop, whose variables are bound in `scope`.
    pub(super) fn collect_item(
        &mut self,
        comprehension: &Comprehension,
        collected: &Rc<Variable>,
        scope: &Rc<Scope>,
    ) -> Evaluated {
        let keeps = self.keeps_item(comprehension, scope)?;
        self.branch(&keeps, |this, keeps| {
            if keeps {
                let (item, so_far) = (this.evaluate(&comprehension.item, scope)?, collected.value());
                let cx = this.at(comprehension.item.span, "for");
                let longer = match so_far.is_strings() {
                    true => cx.extended(&so_far, &Value::list(vec![item]))?,
                    false => this.call_helper("_with_item", vec![so_far, item])?,
                };
                this.assign_named(collected, longer);
            }
            Ok(Value::None)
        })
    }
}
