//! Files that another program changes while tl is using them.

use std::fs;

use libtest_mimic::Trial;

use crate::conversation::Conversation;
use crate::support::{Backend, Scratch, named_trials, outcome, shell, tl};

/// `large.npy` and `large.safetensors` are mapped, and `small.npy` is read. Each has a twin that holds twos.
const MAKE_FILES: &str = r#"
for name, value in [["large", 1.0], ["large_twos", 2.0]] {
    save(f"{name}.npy", full([2_200_000], value))
    save(f"{name}.safetensors", {x: full([2_200_000], value)})
}
save("small.npy", ones(1000)); save("small_twos.npy", ones(1000) * 2)
save("flag.npy", tensor(0)); save("raised.npy", tensor(1))
"#;

/// `pause()` returns once the test has changed the files.
const PAUSE: &str = r#"fn pause() { print("paused"); while load("flag.npy") == 0 {} }"#;

const CHANGED: &str = "error: `large.npy` changed while it was in use";
const OVERWRITE: &str = "dd if=large_twos.npy of=large.npy conv=notrunc status=none";
const TRUNCATE: &str = ": > large.npy";

pub fn trials() -> Vec<Trial> {
    named_trials![
        a_small_file_keeps_its_values,
        every_kind_of_write_stops_the_run,
        every_kind_of_output_waits_for_the_check,
        a_truncation_does_not_kill_an_upload,
        links_renames_and_saves_are_harmless,
        a_file_may_change_once_it_has_been_read,
        a_backward_pass_sees_the_file_as_it_was,
        many_mapped_files_leave_descriptors_free,
        the_repl_loses_only_the_changed_variables,
        exists_follows_a_dangling_link,
    ]
}

fn with_files() -> Scratch {
    let scratch = Scratch::with_program(MAKE_FILES);
    run(&scratch, "tl run main.tl");
    scratch
}

#[track_caller]
fn run(scratch: &Scratch, line: &str) -> String {
    outcome(&mut shell(scratch, line)).printed()
}

/// Runs `program`, and the shell's line `change` while it pauses. Gives its status and what it writes from then on.
fn changing(backend: Backend, scratch: &Scratch, program: &str, change: &str) -> (Option<i32>, String) {
    fs::write(scratch.path().join("main.tl"), format!("{PAUSE}\n{program}")).unwrap();
    let mut running = Conversation::with_pipes(tl(backend).current_dir(scratch.path()).args(["run", "main.tl"]));
    running.wait_for("paused\n");
    run(scratch, &format!("{change} && mv raised.npy flag.npy"));
    running.end()
}

#[track_caller]
fn assert_stopped((status, written): (Option<i32>, String), case: &str) {
    assert!(status == Some(1) && written.starts_with(CHANGED), "{case}: {status:?}\n{written}");
}

fn a_small_file_keeps_its_values() {
    for change in ["cat small_twos.npy > small.npy", ": > small.npy"] {
        let program = r#"let x = load("small.npy"); pause(); print(x.sum())"#;
        assert_eq!(changing(Backend::Cpu, &with_files(), program, change), (Some(0), "1000.0\n".to_owned()));
    }
}

fn every_kind_of_write_stops_the_run() {
    for change in [
        OVERWRITE,
        TRUNCATE,
        "echo more >> large.npy",
        &format!("touch -r large.npy time && {OVERWRITE} && touch -r time large.npy"),
        "mv large.npy moved.npy && cat large_twos.npy > moved.npy",
        "ln large.npy link.npy && rm large.npy && cat large_twos.npy > link.npy",
    ] {
        let program = r#"let x = load("large.npy"); pause(); print(x.sum())"#;
        assert_stopped(changing(Backend::Cpu, &with_files(), program, change), change);
    }
}

fn every_kind_of_output_waits_for_the_check() {
    for ending in [
        "print(x)",
        "assert(x[-1] == 1)",
        "assert(x[-1] != 1)",
        "assert_close(x[-1], 1.0)",
        "print(ones(2)[(x[-1:] * 3 - 3).long()])",
        r#"save("small.npy", x)"#,
        r#"save("small.npy", x[-5:] + 1)"#,
    ] {
        for change in [OVERWRITE, TRUNCATE] {
            let (scratch, program) = (with_files(), format!(r#"let x = load("large.npy"); pause(); {ending}"#));
            let saved = || fs::read(scratch.path().join("small.npy")).unwrap();
            let before = saved();
            assert_stopped(changing(Backend::Cpu, &scratch, &program, change), ending);
            assert!(saved() == before && !run(&scratch, "ls -A").contains(".tl-"), "{ending}");
        }
    }
}

fn a_truncation_does_not_kill_an_upload() {
    let program = r#"@cpu let x = load("large.npy"); pause(); @cuda let y = x[:100_000] * 2; print(y.sum())"#;
    assert_stopped(changing(Backend::Simulator, &with_files(), program, TRUNCATE), "an upload");
}

fn links_renames_and_saves_are_harmless() {
    let program = r#"let x = load("large.npy"); pause(); print(x[-1]); save("large.npy", x * 3); print(x[-2])"#;
    for change in [
        "mv large_twos.npy large.npy",
        "rm large.npy",
        "ln large.npy link.npy",
        "mv large.npy moved.npy",
        "ln large.npy backup.npy && mv large_twos.npy large.npy",
        "chmod 700 large.npy",
    ] {
        let ended = changing(Backend::Cpu, &with_files(), program, change);
        assert_eq!(ended, (Some(0), "1.0\n1.0\n".to_owned()), "{change}");
    }
}

fn a_file_may_change_once_it_has_been_read() {
    let program = r#"let x = load("large.safetensors").x; let last = x[-1].item(); print(last); pause()
        print(last, load("large.safetensors").x[-1])"#;
    let ended = changing(Backend::Cpu, &with_files(), program, "cat large_twos.safetensors > large.safetensors");
    assert_eq!(ended, (Some(0), "1.0 2.0\n".to_owned()));
}

fn a_backward_pass_sees_the_file_as_it_was() {
    for name in ["small", "large"] {
        let program = format!(
            r#"fn f(x) {{ for _ in range(3) {{ x = x * load("{name}.npy")[0] }}; pause(); x }}
            print(grad(f)(tensor(1.0)))"#
        );
        let ended = changing(Backend::Cpu, &with_files(), &program, &format!("mv {name}_twos.npy {name}.npy"));
        assert_eq!(ended, (Some(0), "1.0\n".to_owned()), "{name}");
    }
}

/// The file that changes is among those that have no descriptor.
fn many_mapped_files_leave_descriptors_free() {
    let scratch = with_files();
    let program = r#"let all = [load(f"{i}.npy") for i in range(100)] + [load("large.npy")]; pause()
        for x in all { print(x[0]) }"#;
    fs::write(scratch.path().join("main.tl"), format!("{PAUSE}\n{program}")).unwrap();
    run(&scratch, "for i in {0..99}; do ln large_twos.npy $i.npy; done");
    let mut running = Conversation::with_pipes(&mut shell(&scratch, "ulimit -n 32; exec tl run main.tl"));
    running.wait_for("paused\n");
    run(&scratch, &format!("{OVERWRITE} && mv raised.npy flag.npy"));
    let (status, written) = running.end();
    assert_stopped((status, written.trim_start_matches("2.0\n").to_owned()), "the last of many");
}

fn the_repl_loses_only_the_changed_variables() {
    let scratch = with_files();
    let mut repl = Conversation::with_pipes(tl(Backend::Cpu).current_dir(scratch.path()));
    // Together they are too large to be read in.
    repl.send("let all = [load(\"large.npy\") for _ in range(8)]; let x = all[0]; let first = x[0]\nfirst\n");
    repl.wait_for("1.0 : f32[] @cpu\n");
    run(&scratch, TRUNCATE);
    for entry in ["x\n", "let total = x.sum()\n", "print(all[1][0])\n"] {
        repl.send(entry);
        assert_eq!(repl.wait_for(CHANGED), CHANGED, "{entry}");
        repl.send("print(\"alive\", first)\n");
        repl.wait_for("alive 1.0\n");
    }
    run(&scratch, "cat large_twos.npy > large.npy");
    repl.send("x = load(\"large.npy\"); print(x[0])\n");
    assert_eq!(repl.end(), (Some(1), "2.0\n".to_owned()));
}

fn exists_follows_a_dangling_link() {
    let program = r#"print(exists("link.npy")); save("target.npy", ones(1)); print(exists("link.npy"))"#;
    assert_eq!(run(&Scratch::with_program(program), "ln -s target.npy link.npy; tl run main.tl"), "false\ntrue\n");
}
