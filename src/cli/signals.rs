//! Handles the signals that end a process: SIGINT (Ctrl-C), SIGTERM and SIGHUP.
//!
//! Each removes unfinished files and the status line first. In the REPL, Ctrl-C only interrupts the current entry.

use tl_runtime::Interrupt;
use tl_runtime::process::clean_up_before_exit;

/// The exit status that shells give a process that Ctrl-C has ended.
const CTRL_C_STATUS: i32 = 130;

/// Installs the handlers for the whole process. If that fails, the signals keep their default action.
#[cfg(unix)]
pub fn install_handlers(interrupt: Option<Interrupt>) {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    // A signal that the parent ignores stays ignored, which is how `nohup` works.
    let terminating = [SIGTERM, SIGHUP].into_iter().filter(|signal| !is_ignored(*signal));
    let Ok(mut signals) = signal_hook::iterator::Signals::new(terminating.chain([SIGINT])) else { return };
    let handle = move |signal| if signal == SIGINT { on_ctrl_c(interrupt.as_ref()) } else { terminate(signal) };
    // A failure to start a thread is no reason to refuse to run the program.
    let _ = std::thread::Builder::new().spawn(move || signals.forever().for_each(handle));
}

/// Installs the handler for the whole process. If that fails, Ctrl-C keeps its default action.
#[cfg(not(unix))]
pub fn install_handlers(interrupt: Option<Interrupt>) {
    let _ = ctrlc::set_handler(move || on_ctrl_c(interrupt.as_ref()));
}

/// With a flag, Ctrl-C raises that instead of ending the process.
fn on_ctrl_c(interrupt: Option<&Interrupt>) {
    if let Some(interrupt) = interrupt {
        interrupt.raise();
    } else {
        let _locks = clean_up_before_exit();
        exit(CTRL_C_STATUS);
    }
}

/// Ends the process by the signal itself, so that a supervisor such as systemd sees the usual cause.
#[cfg(unix)]
fn terminate(signal: libc::c_int) -> ! {
    let _locks = clean_up_before_exit();
    // SAFETY: restoring the default action and raising a signal touch no memory.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    // The first process of a container is immune to a signal's default action.
    exit(128 + signal)
}

#[cfg(unix)]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads the current one into it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

fn exit(status: i32) -> ! {
    // SAFETY: `_exit` may be called at any time. `exit` would unload the GPU's driver under a thread that uses it.
    unsafe { libc::_exit(status) }
}
