//! Ctrl-C during each kind of long work: it ends `tl run`, and stops an entry of the REPL. Neither leaves a file,
//! and nor do SIGTERM and SIGHUP.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use libtest_mimic::Trial;

use crate::conversation::{Conversation, PATIENCE};
use crate::support::{Backend, Scratch, named_trials, tl};

const SIGHUP: i32 = 1;
const SIGTERM: i32 = 15;

pub fn trials() -> Vec<Trial> {
    named_trials![
        during_a_loop,
        during_a_product,
        during_attention,
        during_a_reduction,
        during_a_compile,
        during_a_save,
        during_a_download,
        a_progress_bar_is_erased,
        sigterm_and_sighup_leave_no_unfinished_file,
        a_signal_that_the_parent_ignores_is_ignored,
    ]
}

/// `wait` returns once the work on `source` is under way, and `check` looks at the folder afterwards.
fn interrupt(source: &str, wait: impl Fn(&mut Conversation, &Path), check: impl Fn(&Path)) {
    let hub = stalling_hub();
    for arguments in [&["run", "main.tl"][..], &["repl"]] {
        let (scratch, mut command) = (Scratch::with_program(source), tl(Backend::Cpu));
        command.env("HF_HOME", scratch.path()).env("HF_ENDPOINT", &hub).env("HF_HUB_DOWNLOAD_TIMEOUT", "1000");
        for variable in ["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "HF_TOKEN_PATH"] {
            command.env_remove(variable);
        }
        let mut tl = Conversation::with_pipes(
            command.env("no_proxy", "*").current_dir(scratch.path()).args(arguments).args(["--threads", "2"]),
        );
        tl.send("let x = arange(2)\n:load main.tl\nprint(x)\n");
        wait(&mut tl, scratch.path());
        tl.interrupt();
        if arguments == ["repl"] {
            let stopped = "note: interrupted; the variables are as they were before this entry\n[0, 1]\n";
            assert_eq!(tl.wait_for(stopped), stopped);
        }
        assert_eq!(tl.end(), (Some(if arguments == ["repl"] { 1 } else { 130 }), String::new()));
        check(scratch.path());
    }
}

/// `work` must be endless even for one of many threads, so that a loop which never polls fails on any machine.
fn while_running(work: &str) {
    let is_inside = |tl: &mut Conversation, _: &Path| {
        tl.wait_for("started\n");
        let_it_work(tl);
    };
    let source = format!("let x = rand(4000000)\nlet endless = 1000000000000\nprint(\"started\")\n{work}");
    interrupt(&source, is_inside, |_| ());
}

fn during_a_loop() {
    while_running("while true {}");
}

fn during_a_product() {
    while_running("print(x[:600, none].expand(600, endless) @ x[none, :100].expand(endless, 100))");
}

fn during_attention() {
    for queries in [1, 64] {
        while_running(&format!(
            "let k = x[none, :64].expand(endless, 64)\nprint(attention(rand({queries}, 64), k, k))"
        ));
    }
}

fn during_a_reduction() {
    while_running("print(sin(x[:, none] - x).sum())");
}

fn during_a_compile() {
    let source = "fn count(n) => if n == 0 { 1 } else { count(n - 1) + count(n - 1) }\nlet x = count(60)";
    interrupt(source, |tl, _| let_it_work(tl), |_| ());
}

fn during_a_save() {
    let source = "save(\"w.csv\", ones(1))\nprint(\"started\")\nsave(\"w.csv\", rand(30000000))";
    let is_writing = |tl: &mut Conversation, folder: &Path| {
        tl.wait_for("started\n");
        wait_until(|| files_under(folder).len() == 3);
    };
    interrupt(source, is_writing, |folder| {
        assert_eq!(files_under(folder), ["main.tl", "w.csv"].map(|name| folder.join(name)));
        assert_eq!(fs::read_to_string(folder.join("w.csv")).unwrap(), "1.0\n");
    });
}

fn during_a_download() {
    let has_part = |folder: &Path| files_under(folder).iter().any(|file| file.parent().unwrap().ends_with("blobs"));
    let is_stalled = |_: &mut Conversation, folder: &Path| {
        wait_until(|| has_part(folder));
        thread::sleep(Duration::from_millis(100));
    };
    interrupt("let x = load(\"hf://owner/model/x.npy\")", is_stalled, |folder| assert!(!has_part(folder)));
}

fn a_progress_bar_is_erased() {
    let scratch = Scratch::with_program("for i in progress(range(9)) { while true {} }");
    let mut tl = Conversation::on_a_terminal("run main.tl", &scratch, false);
    tl.wait_for("0/9");
    tl.send("\x03");
    tl.wait_for("^C\r\x1b[K");
    assert_eq!(tl.end().0, Some(130));
}

/// Starts `tl`, and returns once it is writing a long file over `w.csv`. `signals` is a flag for `env`.
fn start_saving(signals: &str, arguments: &[&str]) -> (Child, Scratch) {
    let scratch = Scratch::with_program("save(\"w.csv\", rand(30000000))");
    fs::write(scratch.path().join("w.csv"), "old").unwrap();
    let mut command = Command::new("env");
    command.args([signals, env!("CARGO_BIN_EXE_tl")]).args(arguments).args(["--device", "cpu", "--gpu", "off"]);
    let program = fs::File::open(scratch.path().join("main.tl")).unwrap();
    let child = command.current_dir(scratch.path()).stdin(program).stdout(Stdio::null()).spawn().unwrap();
    wait_until(|| files_under(scratch.path()).len() == 3);
    (child, scratch)
}

/// Sends the signals in order, and gives the one that ended the process.
fn signal(mut child: Child, signals: &[i32]) -> Option<i32> {
    for signal in signals {
        assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap().success());
    }
    child.wait().unwrap().signal()
}

fn sigterm_and_sighup_leave_no_unfinished_file() {
    for (number, arguments) in [SIGTERM, SIGHUP].into_iter().flat_map(|n| [(n, &["run", "-"][..]), (n, &["repl"])]) {
        let (child, scratch) = start_saving("--default-signal", arguments);
        assert_eq!(signal(child, &[number]), Some(number));
        assert_eq!(files_under(scratch.path()), ["main.tl", "w.csv"].map(|name| scratch.path().join(name)));
        assert_eq!(fs::read_to_string(scratch.path().join("w.csv")).unwrap(), "old");
    }
}

fn a_signal_that_the_parent_ignores_is_ignored() {
    let (child, _scratch) = start_saving("--ignore-signal=HUP", &["run", "-"]);
    assert_eq!(signal(child, &[SIGHUP, SIGTERM]), Some(SIGTERM));
}

/// The address of a hub that sends the first bytes of any file, and then nothing.
fn stalling_hub() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let answer = |mut stream: TcpStream| {
        let request: Vec<String> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let body = if request.first().is_some_and(|line| line.starts_with("GET")) { "part" } else { "" };
        let headers = "x-repo-commit: c1\r\netag: e1\r\ncontent-length: 1000\r\nconnection: close";
        write!(stream, "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}").map(|()| stream)
    };
    thread::spawn(move || listener.incoming().flatten().map(answer).collect::<Vec<_>>());
    address
}

fn let_it_work(tl: &Conversation) {
    let enough = tl.processor_time() + Duration::from_millis(100);
    wait_until(|| tl.processor_time() >= enough);
}

#[track_caller]
fn wait_until(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "the work does not begin");
        thread::sleep(Duration::from_millis(5));
    }
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
    let mut files: Vec<PathBuf> = entries.flatten().flat_map(|entry| files_under(&entry.path())).collect();
    files.sort();
    files
}
