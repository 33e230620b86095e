//! What the program has done with files so far, which settles the type of a `load` and whether `exists` is a constant.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tl_runtime::files::Saved;

/// The events in the order of elaboration. Paths are as `Files::canonical_path` gives them.
#[derive(Default)]
pub struct FileHistory(Vec<Event>);

enum Event {
    Save {
        path: PathBuf,
        contents: Rc<[Saved]>,
        /// Whether it can have run before the code that is being elaborated. It cannot on the other side of a branch.
        may_precede: bool,
    },
    SaveToRunTimePath,
    /// `exists` gave the constant `false`, or `load` gave constants.
    AssumedUnsaved(PathBuf),
    /// `load` gave constants, which no save to a run-time path could have replaced.
    AssumedNoRunTimePath,
}

/// The saves in a loop's body that an `exists` or a `load` earlier in the body sees on later iterations.
#[derive(Default)]
pub struct LoopCarriedSaves {
    by_path: BTreeMap<PathBuf, Rc<[Saved]>>,
    has_run_time_path: bool,
}

impl FileHistory {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn keep_first(&mut self, count: usize) {
        self.0.truncate(count);
    }

    /// Says whether the saves among these events can have run before the code that is elaborated next.
    pub fn set_may_precede(&mut self, events: Range<usize>, value: bool) {
        for event in &mut self.0[events] {
            if let Event::Save { may_precede, .. } = event {
                *may_precede = value;
            }
        }
    }

    /// Starts a loop's body as if an earlier iteration had made these saves.
    pub fn add_carried(&mut self, carried: &LoopCarriedSaves) {
        let save = |(path, contents)| Event::Save { path, contents, may_precede: true };
        self.0.extend(carried.by_path.clone().into_iter().map(save));
        self.0.extend(carried.has_run_time_path.then_some(Event::SaveToRunTimePath));
    }

    /// Updates `carried` from a loop's body, whose events are those from `start` on. Says whether the body assumed too
    /// much, and must be elaborated again.
    pub fn find_carried(&self, start: usize, carried: &mut LoopCarriedSaves) -> bool {
        let (mut unsaved, mut last_saves) = (HashSet::new(), BTreeMap::new());
        let (mut has_run_time_path, mut assumed_none) = (false, false);
        for event in &self.0[start..] {
            match event {
                Event::Save { path, contents, .. } => _ = last_saves.insert(path, contents),
                Event::AssumedUnsaved(path) => _ = unsaved.insert(path),
                Event::SaveToRunTimePath => has_run_time_path = true,
                Event::AssumedNoRunTimePath => assumed_none = true,
            }
        }
        let mut is_stale = has_run_time_path && assumed_none;
        carried.has_run_time_path |= is_stale;
        for (path, contents) in last_saves {
            if let Some(assumed) = carried.by_path.get_mut(path) {
                is_stale |= widen(assumed, contents);
            } else if unsaved.contains(path) {
                carried.by_path.insert(path.clone(), contents.clone());
                is_stale = true;
            }
        }
        is_stale
    }

    /// `path` is `None` if it is not a constant.
    pub(super) fn add_save(&mut self, path: Option<PathBuf>, contents: Rc<[Saved]>) {
        let save = |path| Event::Save { path, contents, may_precede: true };
        self.0.push(path.map_or(Event::SaveToRunTimePath, save));
    }

    pub(super) fn assume_unsaved(&mut self, path: PathBuf) {
        self.0.push(Event::AssumedUnsaved(path));
    }

    pub(super) fn assume_no_run_time_path(&mut self) {
        self.0.push(Event::AssumedNoRunTimePath);
    }

    pub(super) fn may_have_saved(&self, wanted: &Path) -> bool {
        self.0.iter().rev().any(|event| matches!(event, Event::Save { path, may_precede: true, .. } if path == wanted))
    }

    pub(super) fn last_to(&self, wanted: &Path) -> Option<Rc<[Saved]>> {
        self.0.iter().rev().find_map(|event| match event {
            Event::Save { path, contents, .. } if path == wanted => Some(contents.clone()),
            _ => None,
        })
    }

    pub(super) fn has_run_time_path(&self) -> bool {
        self.0.iter().any(|event| matches!(event, Event::SaveToRunTimePath))
    }
}

/// Makes `assumed` describe `saved` too, and says whether one of its sizes had to become a run-time one. Other names,
/// dtypes or ranks mean that the loop's variables have widened, and simply replace the old ones.
fn widen(assumed: &mut Rc<[Saved]>, saved: &Rc<[Saved]>) -> bool {
    let outline = |tensor: &Saved| (tensor.name.clone(), tensor.dtype, tensor.shape.len());
    if !assumed.iter().map(outline).eq(saved.iter().map(outline)) {
        *assumed = saved.clone();
        return false;
    }
    let sizes = Rc::make_mut(assumed).iter_mut().flat_map(|tensor| &mut tensor.shape);
    let mut has_widened = false;
    for (size, saved) in sizes.zip(saved.iter().flat_map(|tensor| &tensor.shape)) {
        has_widened |= size.take_if(|size| Some(*size) != *saved).is_some();
    }
    has_widened
}
