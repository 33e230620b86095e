//! The REPL with its input from a pipe or a file.

use std::fs;
use std::process::Stdio;

use libtest_mimic::Trial;

use super::assert_session;
use crate::conversation::Conversation;
use crate::support::{Backend, Scratch, named_trials, outcome, shell, tl};

pub fn trials() -> Vec<Trial> {
    named_trials![
        functions_keep_what_they_read_and_nothing_else,
        run_time_values_become_constants,
        training_gives_what_it_gives_in_one_file,
        a_failed_entry_changes_nothing,
        a_variable_is_not_changed_through_another,
        windows_and_broadcasts_take_no_memory,
        entries_end_where_statements_do,
        values_are_shown_with_their_types,
        a_checkpoint_is_a_short_tree,
        commands_that_inspect_run_nothing,
        commands_are_checked,
        help_describes_functions,
        load_and_reset,
        files_may_change_between_entries,
        a_closed_output_ends_it_quietly,
        a_full_disk_and_other_encodings_are_errors,
    ]
}

#[track_caller]
fn on_the_cpu(session: &str) {
    assert_session(&mut tl(Backend::Cpu), &Scratch::new(), session);
}

fn functions_keep_what_they_read_and_nothing_else() {
    on_the_cpu(
        "
tl> fn adder(x) { let huge = x + zeros(1000000, 1000000, 2); let step = x * 2; fn(y) => y + step * scale() }
tl> fn scale() => 1
tl> let add = adder(tensor([1, 2]))
tl> let older = ones(3)
tl> add(10)
[12, 14] : i64[2] @cpu
tl> fn scale() => older.sum().long()
tl> add(10)
[16, 22] : i64[2] @cpu
tl> let slope = grad(fn(x) => (x * older).sum() ** 2)
tl> older = older * 2
tl> slope(ones(3))
[24.0, 24.0, 24.0] : f32[3] @cpu",
    );
}

fn run_time_values_become_constants() {
    on_the_cpu(
        r#"
tl> let x = arange(10); let odd = x[x % 2 == 1]; let n = len(odd); let both = cat([odd, odd[1:]])
tl> let cut = batches({odd}, n - 2); let counted = enumerate(range(n, 7)); let name = f"n={n}"
tl> [both.shape, [zeros(1), "a", 2.5, f32, none, cpu][n], name]
[[9], cpu, "n=5"] : list of 3 items
tl> for batch in cut { print(batch.odd) }
[1, 3, 5]
[7, 9]
tl> list(counted)
[[0, 5], [1, 6]] : list of 2 items"#,
    );
}

fn training_gives_what_it_gives_in_one_file() {
    let step = "for x in data { let g = grad(loss)(p, x); p, state = opt.step(p, g, state) }\nprint(p, state.step)\n";
    let source = format!(
        "import optim\nlet opt = optim.adam(lr=0.1)\n@cuda let p = {{w: randn(4), b: 0.5}}\nlet state = opt.init(p)\n\
         let data = batches(randn(10, 4), 4, shuffle=true)\nfn loss(p, x) => mean((dropout(x, 0.2) @ p.w + p.b) ** 2)\n\
         {step}{step}"
    );
    let scratch = Scratch::with_program(&source);
    let whole = outcome(tl(Backend::Cpu).current_dir(scratch.path()).args(["run", "main.tl", "--seed", "3"])).printed();
    let input = fs::File::open(scratch.path().join("main.tl")).unwrap();
    assert_eq!(outcome(tl(Backend::Cpu).args(["--seed", "3"]).stdin(input)).printed(), whole);
    assert!(whole.ends_with(" 6\n"), "{whole}");
}

fn a_failed_entry_changes_nothing() {
    on_the_cpu(
        r#"
tl> let x = arange(3); let n = 1; fn f() => "old"; seed(7); let first = rand(2); seed(7)
tl> x[0] = 9; n = 2; fn f() => "new"; let fresh = 1; import optim; x + zeros(2)
error: `+` cannot broadcast the shapes [3] and [2]
tl> for i in range(3) { x[i] += 5; n += 1 }; fn f() => 0; let fresh = rand(2); print("so far"); assert(n < 0)
so far
error: assertion failed
tl> n = 2; x = x[x[2].item() + 1]
error: index 3 is out of range for size 3
tl> print(x, n, f(), equal(rand(2), first))
[0, 1, 2] 1 old true
tl> fresh
error: there is no `fresh` here"#,
    );
}

fn a_variable_is_not_changed_through_another() {
    on_the_cpu(
        "
tl> let a = arange(4); let b = a; let c = a.reshape(2, 2)
tl> b[0] = 7
tl> a += 1
tl> print(a, b, c)
[1, 2, 3, 4] [7, 1, 2, 3] [[0, 1], [2, 3]]",
    );
}

fn windows_and_broadcasts_take_no_memory() {
    on_the_cpu(
        "
tl> let x = arange(2000000); let n = len(x[x >= 1000000])
tl> @cuda let windows = x[1:].unfold(0, len(x[x < n]), 1).flip(0); let wide = x.expand(n, -1).T
tl> x = 0; let one = arange(3).expand(len(arange(3)[arange(3) > 1]), 3)
tl> let corner = windows[:2, :3]; wide = wide[5:]
tl> print(windows.shape, windows.device, corner, wide[1, -2:], one)
[1000000, 1000000] cuda(0) [[1000000, 1000001, 1000002], [999999, 1000000, 1000001]] [6, 6] [[0, 1, 2]]
tl> corner[0, 1] = 0; one += 1; print(corner[1, 2], windows[0, 1], one)
1000001 1000001 [[1, 2, 3]]
tl> windows[none, 999993:]
[[[      7,       8,       9, ..., 1000004, 1000005, 1000006],
  [      6,       7,       8, ..., 1000003, 1000004, 1000005],
  [      5,       6,       7, ..., 1000002, 1000003, 1000004],
  ...,
  [      3,       4,       5, ..., 1000000, 1000001, 1000002],
  [      2,       3,       4, ...,  999999, 1000000, 1000001],
  [      1,       2,       3, ...,  999998,  999999, 1000000]]]
i64[1, 7, 1000000] @cuda(0)
tl> wide.flatten()
[5, 5, 5, ..., 1999999, 1999999, 1999999] : i64[1999995000000] @cpu",
    );
}

fn entries_end_where_statements_do() {
    on_the_cpu(
        r#"
tl> let x = 1 +
...     2
tl> if x > 5 { "big" }
... # a comment
... else { "small" }
"small" : str
tl> :type arange(x)
...     .float()
f32[3] @cpu
tl> print((1)
error: this `(` is never closed
tl> for i in range(2) {
...     print(i i)
... print("not by itself")
... }
error: expected `,` or `)`, found `i`
tl> print(2, end="")
2
tl> x
3 : int
tl> fn unfinished() {
error: this `{` is never closed"#,
    );
}

fn values_are_shown_with_their_types() {
    on_the_cpu(
        r#"
tl> "a\n"
"a\n" : str
tl> print("only this")
only this
tl> zeros(0, 2)
[] : f32[0, 2] @cpu
tl> arange(4000).reshape(2, -1).cuda(1)
[[   0,    1,    2, ..., 1997, 1998, 1999],
 [2000, 2001, 2002, ..., 3997, 3998, 3999]]
i64[2, 2000] @cuda(1)
tl> {a: ones(1), "b c": ones(9).cuda(), f: fn(x, n=2) => x}
{a: f32[1] @cpu = [1.0], "b c": f32[9] @cuda(0), f: fn(x, n=2)}
record with 2 tensors, 40 bytes @cpu @cuda(0)
tl> if rand(1).item() < 2 { 1 } else { print(2) }
tl> quit
error: there is no `quit` here
  = help: `:quit`, `exit()` or Ctrl-D leaves"#,
    );
}

fn a_checkpoint_is_a_short_tree() {
    on_the_cpu(
        r#"
tl> fn dense(n) => {weight: zeros(n, 4), bias: zeros(4)}
tl> fn block() => {attention: {query: dense(1), value: dense(2)}, norm: ones(4)}
tl> save("model.safetensors", {h: [block() for _ in range(12)], head: dense(3)})
tl> load("model.safetensors")
{
  h: 12 × {
    attention: {query: {bias: f32[4], weight: f32[1, 4]}, value: {bias: f32[4], weight: f32[2, 4]}},
    norm: f32[4]
  },
  head: {bias: f32[4], weight: f32[3, 4]}
}
record of 62 tensors, 1.2 KiB @cpu"#,
    );
}

fn commands_that_inspect_run_nothing() {
    let mut repl = Conversation::with_pipes(&mut tl(Backend::Cpu));
    repl.send("let x = arange(3.0)\n:type print(\"ran\"); x = 1; [x, arange(3)[randn(3) > 0]]\n");
    assert_eq!(repl.wait_for("@cpu\n"), "[int, i64[?]]\nlist with 1 tensor @cpu\n");
    repl.send(":ir x = exp(x)\n");
    assert!(repl.wait_for("yield").contains("given %x.0 : f32[3] @cpu"));
    repl.send(":cuda x = exp(x)\n");
    let kernel = repl.wait_for("__global__");
    assert!(kernel.contains("struct Kernel") && kernel.lines().count() < 40, "{kernel}");
    repl.send(":explain @cuda { x.sum() }\n");
    assert!(repl.wait_for("a wait.\n").contains("copy   `x` cpu → cuda(0), 12 bytes once"));
    repl.send(":time x += 1; x\n");
    assert!(repl.wait_for(" of compiling\n").contains("[1.0, 2.0, 3.0] : f32[3] @cpu\nran in "));
    repl.send(":quit\nprint(1)\n");
    assert_eq!(repl.end(), (Some(0), String::new()));
}

fn commands_are_checked() {
    on_the_cpu(
        "
tl> :q
error: there is no command `:q`
 = help: did you mean `:quit`?
tl> :type
error: `:type` needs something after it
 = help: write `:type CODE`
tl> :reset x
error: `:reset` takes nothing after it
 = help: write `:reset`
tl> :load absent.tl
error: cannot read `absent.tl`: there is no such file",
    );
}

fn help_describes_functions() {
    on_the_cpu(
        "
tl> # Twice as much.
... fn double(x: f32[n], by=2) -> f32[n] => x * by
tl> :help double
double(x: f32[n], by=2) -> f32[n]
    Twice as much.
tl> :help assert
assert(condition, message=none)
    Stops the program unless the condition holds.
tl> :help :vars
:vars           each variable's type, device and bytes",
    );
}

fn load_and_reset() {
    let scratch =
        Scratch::with_program("let w = ones(arg(\"n\", 2)) * scale\nfn total() => w.sum()\nprint(\"loaded\")");
    let session = "
tl> let scale = 3; let noise = rand(1)
tl> :load main.tl
loaded
tl> total()
6.0 : f32[] @cpu
tl> :reset
tl> let drawn = rand(4); seed(0); print(equal(drawn, rand(4)))
true
tl> :vars
drawn  f32[4]  cpu (unplaced)  16 bytes";
    assert_session(&mut tl(Backend::Cpu), &scratch, session);
}

fn files_may_change_between_entries() {
    let scratch = Scratch::with_program("let version = 1");
    let mut repl = Conversation::with_pipes(tl(Backend::Cpu).current_dir(scratch.path()));
    repl.send("import \"main.tl\" as lib; save(\"x.npy\", arange(3))\nlet x = load(\"x.npy\"); lib.version\n");
    repl.wait_for("1 : int\n");
    fs::write(scratch.path().join("main.tl"), "let version = 2").unwrap();
    fs::write(scratch.path().join("x.npy"), "").unwrap();
    repl.send("import \"main.tl\" as lib; print(lib.version, x)\n");
    assert_eq!(repl.end(), (Some(0), "2 [0, 1, 2]\n".to_owned()));
}

fn a_closed_output_ends_it_quietly() {
    let scratch = Scratch::with_program("while true { print(1) }\nwhile true {}");
    let input = fs::File::open(scratch.path().join("main.tl")).unwrap();
    let mut repl = tl(Backend::Cpu).stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(repl.stdout.take());
    let ended = repl.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(0), &b""[..]));
}

fn a_full_disk_and_other_encodings_are_errors() {
    let scratch = Scratch::new();
    let full = outcome(&mut shell(&scratch, "echo 1 | tl > /dev/full"));
    assert!(full.status == Some(1) && full.stderr.starts_with("error: cannot print"), "{}", full.stderr);
    let latin = outcome(&mut shell(&scratch, r#"printf '\xef\xbb\xbf1\r\nprint("gr\xf6")\r\n2' | tl"#));
    assert_eq!((latin.status, &*latin.stdout), (Some(1), "1 : int\n2 : int\n"));
    assert!(latin.stderr.starts_with("error: cannot read `<entry 2>`: line 1 is not UTF-8"), "{}", latin.stderr);
}
