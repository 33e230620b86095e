//! What one call has seen of the disk, kept for a later call that must see the same.
//!
//! A backward pass that PyTorch asks for is a call of its own, and by then the files may hold something else.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use tl_runtime::value::{HostError, Strings};

use super::Source;

/// The first answer to each question, by its path or pattern. It is `None` once a later answer has differed.
type Answers<T> = RefCell<HashMap<String, Option<T>>>;

#[derive(Default)]
pub struct Snapshot {
    files: Answers<Source>,
    exists: Answers<bool>,
    globs: Answers<Strings>,
}

impl Snapshot {
    pub fn is_empty(&self) -> bool {
        self.files.borrow().is_empty() && self.exists.borrow().is_empty() && self.globs.borrow().is_empty()
    }
}

/// Where a disk takes its answers from.
#[derive(Clone, Default)]
pub(super) enum View {
    #[default]
    Live,
    Recording(Rc<Snapshot>),
    Replaying(Rc<Snapshot>),
}

type Look<T> = Result<T, HostError>;

impl View {
    pub fn file(&self, path: &str, find: impl FnOnce() -> Look<Source>) -> Look<Source> {
        let find = || if let Self::Recording(_) = self { find()?.pinned() } else { find() };
        self.answer(|snapshot| &snapshot.files, path, find, |a, b| a.version() == b.version())
    }

    pub fn exists(&self, path: &str, look: impl FnOnce() -> Look<bool>) -> Look<bool> {
        self.answer(|snapshot| &snapshot.exists, path, look, PartialEq::eq)
    }

    pub fn glob(&self, pattern: &str, look: impl FnOnce() -> Look<Strings>) -> Look<Strings> {
        self.answer(|snapshot| &snapshot.globs, pattern, look, PartialEq::eq)
    }

    fn answer<T: Clone>(
        &self,
        answers: fn(&Snapshot) -> &Answers<T>,
        question: &str,
        look: impl FnOnce() -> Look<T>,
        is_same: fn(&T, &T) -> bool,
    ) -> Look<T> {
        match self {
            Self::Live => look(),
            Self::Recording(snapshot) => look().inspect(|answer| {
                let mut answers = answers(snapshot).borrow_mut();
                let first = answers.entry(question.to_owned()).or_insert_with(|| Some(answer.clone()));
                first.take_if(|first| !is_same(first, answer));
            }),
            Self::Replaying(snapshot) => match answers(snapshot).borrow().get(question) {
                None => look(),
                Some(answer) => answer.clone().ok_or_else(|| {
                    HostError::new(format!(
                        "the backward pass needs `{question}`, which changed during the forward pass"
                    ))
                    .with_help("read it once, or take the gradient inside tl with `grad`")
                }),
            },
        }
    }
}
