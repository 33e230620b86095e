//! A running `tl` that a test writes to and reads from by turns, through pipes or a pseudo-terminal.

use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use crate::support::Scratch;

/// Only a test that is about to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Conversation {
    child: Child,
    /// Standard output and standard error together.
    output: Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

impl Conversation {
    pub fn with_pipes(command: &mut Command) -> Self {
        let (mut reader, writer) = io::pipe().unwrap();
        let child = command.stdin(Stdio::piped()).stderr(writer.try_clone().unwrap()).stdout(writer).spawn().unwrap();
        // The output ends only once the command has let go of the pipe too.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let (sender, output) = mpsc::channel();
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while reader.read(&mut bytes).is_ok_and(|count| count > 0 && sender.send(bytes[..count].to_vec()).is_ok()) {
            }
        });
        Self { child, output, unread: Vec::new() }
    }

    /// Runs `tl` with these arguments on a terminal, which util-linux's `script` provides. `home` holds its history.
    pub fn on_a_terminal(arguments: &str, home: &Scratch, is_coloured: bool) -> Self {
        let mut script = Command::new("script");
        script.args(["-qefc", &format!("exec \"$TL\" {arguments}"), "/dev/null"]).current_dir(home.path());
        script.envs([("TL", env!("CARGO_BIN_EXE_tl")), ("SHELL", "/bin/sh"), ("TERM", "xterm")]);
        script.envs([("TL_DEVICE", "cpu"), ("TL_GPU", "off"), ("NO_COLOR", if is_coloured { "" } else { "1" })]);
        Self::with_pipes(script.env("XDG_STATE_HOME", home.path()))
    }

    pub fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// What Ctrl-C does, where there is no terminal to type it on.
    pub fn interrupt(&self) {
        let sent = Command::new("sh").args(["-c", &format!("kill -INT {}", self.child.id())]).status();
        assert!(sent.unwrap().success());
    }

    /// The time that its threads have spent computing, which other work on the machine does not add to.
    pub fn processor_time(&self) -> Duration {
        let status = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let hundredths: u64 = status.split(' ').nth(13).unwrap().parse().unwrap();
        Duration::from_millis(10 * hundredths)
    }

    pub fn peak_kibibytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// All that it writes from the last wait on, up to the end of `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        loop {
            if let Some(start) = self.unread.windows(text.len()).position(|window| window == text.as_bytes()) {
                return String::from_utf8_lossy(self.unread.drain(..start + text.len()).as_slice()).into_owned();
            }
            match self.output.recv_timeout(PATIENCE) {
                Ok(bytes) => self.unread.extend(bytes),
                Err(_) => panic!("{text:?} does not come after {:?}", String::from_utf8_lossy(&self.unread)),
            }
        }
    }

    /// Closes its input. Gives its status, and the rest of what it writes.
    #[track_caller]
    pub fn end(mut self) -> (Option<i32>, String) {
        drop(self.child.stdin.take());
        loop {
            match self.output.recv_timeout(PATIENCE) {
                Ok(bytes) => self.unread.extend(bytes),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(_) => panic!("it does not end after {:?}", String::from_utf8_lossy(&self.unread)),
            }
        }
        (self.child.wait().unwrap().code(), String::from_utf8_lossy(&self.unread).into_owned())
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        // It has ended already unless the test has failed.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
