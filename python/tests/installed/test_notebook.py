"""The cell magic, in a real IPython kernel."""

import re
from pathlib import Path

import pytest
from jupyter_client import KernelManager


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Gives what a cell shows. With `interrupt`, the kernel is interrupted once the cell has printed."""
    folder = tmp_path_factory.mktemp("kernel")
    manager = KernelManager(transport="ipc", ip=str(folder / "k"), connection_file=str(folder / "k.json"))
    manager.start_kernel(extra_arguments=[f"--ipython-dir={folder}"])
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(100)

    def run(cell, interrupt=False):
        shown = []

        def show(message):
            content = message["content"]
            shown.append(content.get("text", "") + "\n".join(content.get("traceback", [])))
            if interrupt and "text" in content:
                manager.interrupt_kernel()

        client.execute_interactive(cell, output_hook=show, timeout=100, stop_on_error=False)
        return "".join(shown)

    assert run("%load_ext tl_lang\nimport numpy as np") == ""
    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_cells_build_on_each_other_and_define_python_names(run):
    assert run('%%tl\nlet w = arange(3.0)\nfn f(x) => x * w\nprint("sum", w.sum())') == "sum 3.0\n"
    assert run("print(w, f(np.ones(3)))\nw = 'mine'") == "[0. 1. 2.] [0. 1. 2.]\n"
    assert run("%%tl\nlet n = len(w)") == ""
    assert run("print(w, n)") == "mine 3\n"
    assert (
        run("%%tl\nw += 1\nlet steps = range(3)")
        == "note: `steps` stays in tl: a sequence cannot be passed out of tl\n"
    )
    assert run("print(w, f(np.ones(3)))") == "[1. 2. 3.] [1. 2. 3.]\n"


def test_an_error_is_shown_without_a_traceback_and_changes_nothing(run):
    run("%%tl\nlet a = 1")
    shown = run("%%tl\na = 2\nprint(zeros(2)[tensor(5)])")
    assert shown.startswith("error: ") and "print(zeros(2)[tensor(5)])" in shown and ".py" not in shown
    assert run("%%tl\nprint(a)") == "1\n"


def test_interrupting_the_kernel_stops_a_cell(run):
    cell = '%%tl\nlet x = ones(2)\nprint("started")\nwhile x.sum() > 0 { x = x * 1 }'
    assert "KeyboardInterrupt" in run(cell, interrupt=True)
    assert run("%%tl\nprint(1 + 1)") == "2\n"


def test_the_manuals_cells_run(run):
    page = (Path(__file__).parents[3] / "docs/python.md").read_text().partition("## Notebooks")[2]
    _, *cells = re.findall(r"```ipython\n(.*?)```", page, re.DOTALL)
    assert "".join(map(run, cells)) == re.search(r"```text\n(.*?)```", page, re.DOTALL)[1]
