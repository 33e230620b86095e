"""Loading a program, and its attributes."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tl_lang as tl


def test_the_top_level_runs_once_with_its_args(tmp_path, capsys):
    (tmp_path / "lib.tl").write_text("let base = 10\nfn shift(x) => x + base")
    (tmp_path / "m.tl").write_text("""
import "lib.tl" as lib
let scale, name, loud = arg("scale", 2.0), arg("name", "a"), arg("loud", false)
print("loaded")
fn f(x) => lib.shift(x) * scale + arg("later", 0)
""")
    m = tl.load(tmp_path / "m.tl", args={"scale": 3, "name": tmp_path, "loud": True, "later": 5}, threads=1)
    assert (m.scale, m.name, m.loud, m.f(1), m.f(2)) == (3.0, str(tmp_path), True, 38.0, 41.0)
    assert capsys.readouterr().out == "loaded\n"


def test_variables_are_copies():
    m = tl.loads("let p = {w: arange(6.0).reshape(2, 3), wide: ones(2).expand(2, 2), n: 3, kind: f16, no: none}")
    m.p["w"][0, 0] = 9
    p = m.p
    assert (p.pop("w").tolist(), p.pop("wide").tolist()) == ([[0, 1, 2], [3, 4, 5]], [[1, 1], [1, 1]])
    assert p == {"n": 3, "kind": "f16", "no": None}


def test_functions_inside_variables_can_be_called():
    m = tl.loads(
        "fn times(k) => fn(x) => x * k\nlet model = {size: 2, layers: [times(2), times(tensor(3.0))], f: relu}"
    )
    assert m.model["layers"][0](5) == 10
    assert m.model["layers"][1](np.ones(2, np.float32)).tolist() == [3, 3]
    assert m.model["f"](np.array([-1.0, 1.0])).tolist() == [0, 1]


def test_attributes():
    m = tl.loads("let weights = 1\nfn forward(x) => x\nlet load = 2\nlet steps = range(3)")
    assert dir(m) == ["forward", "load", "steps", "weights"] and m.load == 2
    assert repr(m.forward) == "<tl function forward>"
    with pytest.raises(AttributeError, match="did you mean `forward`"):
        _ = m.froward
    with pytest.raises(AttributeError, match="cannot be changed"):
        m.weights = 2
    with pytest.raises(tl.Error, match=r"list\(\.\.\.\)"):
        _ = m.steps
    assert copy.deepcopy([m, m.forward]) == [m, m.forward]
    with pytest.raises(TypeError, match="in each process"):
        pickle.dumps(m.forward)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"threads": 0}, "`threads` cannot be `0`: write a whole number"),
        ({"device": "tpu"}, "`device` cannot be `tpu`: write cpu, cuda"),
        ({"gpu": "maybe"}, "`gpu` cannot be `maybe`: write one of auto, require, off"),
        ({"gpu_memory": "lots"}, "`gpu_memory` cannot be `lots`"),
        ({"args": {"stpes": 1}}, "did you mean `steps`"),
        ({"args": {"steps": 0.5}}, "`steps` must be an int"),
    ],
)
def test_a_bad_flag_or_arg_stops_the_program_from_running(keywords, message, capsys):
    with pytest.raises(tl.Error, match=message):
        tl.loads('print(arg("steps", 1))', **keywords)
    assert capsys.readouterr().out == ""


def test_an_unknown_keyword_points_to_args():
    with pytest.raises(TypeError, match="args={'steps'"):
        tl.loads("", steps=1)


def test_errors_have_the_whole_message(tmp_path):
    with pytest.raises(tl.Error, match="there is no such file"):
        tl.load(tmp_path / "absent.tl")
    with pytest.raises(tl.Error, match=r"(?s)<string>:2:7.*print\(wieght\).*did you mean `weight`") as caught:
        tl.loads("let weight = 1\nprint(wieght)")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_warnings_are_pythons():
    with pytest.warns(RuntimeWarning, match="this gradient is zero"):
        tl.loads("let g = grad(fn(x) => tensor(1.0))(ones(2))")


def test_an_emulated_gpu_gives_arrays_on_the_cpu():
    m = tl.loads("let w = ones(2, 2)\nfn f(x) => x @ w", device="cuda", gpu="off", overlap=False, gpu_memory="1G")
    assert m.f(np.ones(2, np.float32)).tolist() == [2, 2] and m.w.tolist() == [[1, 1], [1, 1]]
    assert "cuda(0)" in m.f.explain(np.ones(2, np.float32))


def test_draws_go_on_from_call_to_call_and_follow_the_seed():
    source = "fn noise() => rand(3)\nfn failing(i) => rand(3)[i]"
    m, same, other = tl.loads(source, seed=-1), tl.loads(source, seed=-1), tl.loads(source)
    with pytest.raises(tl.Error):
        same.failing(np.array(3))
    first, second = m.noise().tolist(), m.noise().tolist()
    assert first != second and [same.noise().tolist() for _ in "ab"] == [first, second]
    assert other.noise().tolist() != first


def test_explain_shows_the_plan_and_runs_nothing(capsys):
    m = tl.loads('fn f(x, k=2) {\n    print("ran")\n    (x * k).exp()\n}')
    assert "kernel [mul, exp] on cpu" in m.f.explain(np.ones(3), k=0.5)
    assert (capsys.readouterr().out, m.f.compilations) == ("", 0)


def test_the_command_needs_no_numpy():
    def run(*arguments, source=""):
        command = [sys.executable, "-X", "importtime", "-m", "tl_lang", *arguments]
        return subprocess.run(command, input=source, capture_output=True, text=True, check=False)

    done = run("run", "-", source='print(1 + 1, end="")')
    assert (done.returncode, done.stdout) == (0, "2") and "numpy" not in done.stderr
    assert [run("run", "-", source="x").returncode, run("--no-such-flag").returncode] == [1, 2]
    assert run("--version").stdout == f"tl {tl.__version__}\n"


def test_the_manuals_code_runs(manual):
    assert manual("docs/python.md", until="## PyTorch") == 2
