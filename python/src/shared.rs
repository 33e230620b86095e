//! A session that any Python thread may use, one at a time.
//!
//! Its values count their references without atomics, so none may be touched without the lock. A result's memory is
//! therefore not sent out but lent: the tensor stays here, and its borrower holds a number.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;

use pyo3::exceptions::{PyKeyboardInterrupt, PySystemExit};
use pyo3::prelude::*;
use tl::cli::{Flags, last_panic};
use tl::{Diagnostic, GenericFunction, Session};
use tl_formats::{Disk, Mappings, Snapshot};
use tl_runtime::Tensor;
use tl_runtime::cuda::OtherStreams;
use tl_runtime::device::DeviceId;

use crate::console::{Console, Messages};
use crate::ctrl_c::Watch;
use crate::{Error, error, fork};

/// How often the main thread tries a lock that another holds. Blocking on it would make it deaf to Ctrl-C.
const POLL: Duration = Duration::from_micros(100);

thread_local! {
    /// The addresses of the sessions that this thread is in. `sys.stdout` may call another.
    static ENTERED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

pub struct State {
    pub session: Session,
    /// By their variables and the paths in those. One without a call's form reads its variable.
    pub functions: HashMap<Arc<Place>, GenericFunction>,
    pub disk: Rc<Disk>,
    pub loans: Loans,
    pub streams: OtherStreams,
    console: Console,
}

/// A variable, and the positions that lead to a part of it.
pub type Place = (String, Vec<usize>);

/// What Python holds.
#[derive(Default)]
pub struct Loans {
    lent: Vec<Option<Lent>>,
    vacant: Vec<usize>,
}

pub enum Lent {
    Result(Tensor),
    /// What a forward pass has read from files.
    Snapshot(Rc<Snapshot>),
}

impl Loans {
    pub fn snapshot(&self, loan: &Loan) -> Option<Rc<Snapshot>> {
        if let Some(Lent::Snapshot(snapshot)) = self.lent.get(loan.number)? { Some(snapshot.clone()) } else { None }
    }
}

/// Keeps a result's memory alive. It may be dropped on any thread, without the GIL, and after the interpreter has ended.
pub struct Loan {
    lender: Arc<Shared>,
    number: usize,
}

/// Keeps a session's variables and functions alive, which a loan does not.
pub struct Handle(Arc<Shared>);

struct Shared {
    confined: Mutex<Confined>,
    /// The loans that have ended. A borrower never waits for a call, so the next holder of the lock frees these.
    returned: Mutex<Vec<usize>>,
    is_closed: AtomicBool,
}

struct Confined {
    /// `None` only while it is made or dropped.
    state: Option<State>,
    mappings: Mappings,
}

// SAFETY: every `Rc` that it reaches has all its clones in it. Only closures and results that are `Send` get in or out,
// and the one thread-local that would keep such a value, the registry of mapped files, moves with it.
unsafe impl Send for Confined {}

impl Handle {
    pub fn new(py: Python<'_>, flags: Flags, named_values: Vec<(String, String)>) -> PyResult<Self> {
        let start = || {
            let disk = Rc::new(Disk::default());
            let environment = disk.clone().environment();
            let console = Console::new(environment.interrupt.clone());
            let mut machine = flags.machine_printing_to(Box::new(console.clone()), environment);
            let reader = console.clone();
            machine.set_error_output(Box::new(console.for_errors()));
            machine.set_input(Box::new(move |line| reader.read_line(line)));
            let (settings, notified) = (flags.settings(&mut machine), console.clone());
            let mut session = Session::new(machine, settings, move |notice| notified.notify(notice));
            session.set_named_values(named_values);
            let (functions, loans, streams) = Default::default();
            let state = State { session, functions, disk, loans, streams, console };
            Confined { state: Some(state), mappings: Mappings::default() }
        };
        let confined = Mutex::new(py.detach(|| fork::without_forks(|| catching_panics(start)))?);
        Ok(Self(Arc::new(Shared { confined, returned: Mutex::default(), is_closed: AtomicBool::new(false) })))
    }

    /// Does `work` with the lock and without the GIL.
    pub fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut State) -> Result<T, Diagnostic> + Send,
    ) -> PyResult<T> {
        let address = Arc::as_ptr(&self.0).addr();
        if ENTERED.with_borrow(|entered| entered.contains(&address)) {
            return Err(error("a module cannot be used from the Python code that one of its own `print`s runs"));
        }
        let watch = Watch::start(py)?;
        ENTERED.with_borrow_mut(|entered| entered.push(address));
        let outcome = py.detach(|| fork::without_forks(|| catching_panics(|| self.0.run(watch.as_ref(), work))));
        ENTERED.with_borrow_mut(Vec::pop);
        let was_pressed = watch.is_some_and(|watch| watch.was_pressed());
        let (result, messages) = outcome?;
        messages.deliver(py)?;
        if was_pressed {
            py.check_signals()?;
            return Err(PyKeyboardInterrupt::new_err(()));
        }
        result
    }

    /// Lends something that nothing else refers to. `loans` are this session's.
    pub fn lend(&self, loans: &mut Loans, lent: Lent) -> Loan {
        let number = loans.vacant.pop().unwrap_or_else(|| {
            loans.lent.push(None);
            loans.lent.len() - 1
        });
        loans.lent[number] = Some(lent);
        Loan { lender: self.0.clone(), number }
    }
}

impl Shared {
    fn run<T>(
        &self,
        watch: Option<&Watch>,
        work: impl FnOnce(&mut State) -> Result<T, Diagnostic>,
    ) -> (PyResult<T>, Messages) {
        let Some(mut confined) = self.lock(watch) else {
            return (Err(PyKeyboardInterrupt::new_err(())), Messages::default());
        };
        confined.enter(|state| {
            let interrupt = state.session.interrupt().clone();
            interrupt.clear();
            let attempt = || {
                state.take_back(self.take_returned());
                work(state).map_err(|problem| match state.session.machine.take_exit_status() {
                    Some(status) => PySystemExit::new_err(i32::from(status)),
                    None => Error::new_err(problem.render(&state.session.sources).trim_end().to_owned()),
                })
            };
            let result = catching_panics(|| match watch {
                Some(watch) => watch.raising(&interrupt, attempt),
                None => attempt(),
            });
            state.disk.go_live();
            state.session.machine.rest();
            (result.flatten(), state.console.take_messages())
        })
    }

    /// `None` if Ctrl-C comes first.
    fn lock(&self, watch: Option<&Watch>) -> Option<MutexGuard<'_, Confined>> {
        let Some(watch) = watch else { return Some(self.confined.lock().unwrap_or_else(PoisonError::into_inner)) };
        while !watch.was_pressed() {
            match self.try_lock() {
                None => std::thread::sleep(POLL),
                confined => return confined,
            }
        }
        None
    }

    fn try_lock(&self) -> Option<MutexGuard<'_, Confined>> {
        match self.confined.try_lock() {
            Ok(confined) => Some(confined),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    fn returned(&self) -> MutexGuard<'_, Vec<usize>> {
        self.returned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_returned(&self) -> Vec<usize> {
        std::mem::take(&mut self.returned())
    }

    /// Frees all that a closed session holds beside its loans. If another thread is doing so, the next one goes on.
    fn clear_out(&self) {
        let Some(mut confined) = self.try_lock() else { return };
        // There is nobody to tell.
        let _ = catching_panics(|| {
            confined.enter(|state| {
                state.functions.clear();
                state.session.forget_variables();
                state.take_back(self.take_returned());
                state.session.machine.release_unused();
            });
        });
    }
}

impl State {
    /// A library ends a loan when it has queued its last use, on any of its streams. So a GPU's memory is free only once
    /// all of those have got that far, as it is with `cudaFree`.
    fn take_back(&mut self, returned: Vec<usize>) {
        let mut awaited = BTreeSet::new();
        for number in returned {
            if let Some(Lent::Result(tensor)) = self.loans.lent[number].take()
                && let DeviceId::Cuda(ordinal) = self.session.machine.holder_of(tensor.device())
                && awaited.insert(ordinal)
            {
                // A GPU that has failed says so when it is next used.
                let _ = self.streams.wait_for_all(ordinal);
            }
            self.loans.vacant.push(number);
        }
    }
}

impl Confined {
    fn enter<T>(&mut self, work: impl FnOnce(&mut State) -> T) -> T {
        self.mappings.enter(|| work(self.state.as_mut().expect("it is there until the session is dropped")))
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        // The registry is gone if the thread is ending. The state is then leaked.
        let state = ManuallyDrop::new(self.state.take());
        let _ = catching_panics(|| self.mappings.enter(|| drop(ManuallyDrop::into_inner(state))));
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.is_closed.store(true, SeqCst);
        self.0.clear_out();
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.lender.returned().push(self.number);
        if self.lender.is_closed.load(SeqCst) {
            self.lender.clear_out();
        }
    }
}

fn catching_panics<T>(work: impl FnOnce() -> T) -> PyResult<T> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| Error::new_err(last_panic().render(&tl::Sources::default()).trim_end().to_owned()))
}
