import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture
def script(tmp_path):
    """Runs Python in a process of its own, which must succeed without a word on standard error. Gives its output."""

    def run(source):
        (tmp_path / "script.py").write_text("import numpy as np\nimport tl_lang as tl\n" + textwrap.dedent(source))
        command = [sys.executable, "script.py"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


@pytest.fixture
def manual(tmp_path, monkeypatch, capsys):
    """Runs a page's Python up to a heading, beside its first tl as `model.tl`. Gives how many blocks there were.

    A text block after one is what it prints, or how that starts if it ends in dots.
    """

    def run(page, until="\0"):
        text, names = (Path(__file__).parents[2] / page).read_text().partition(until)[0], {}
        (tmp_path / "model.tl").write_text(re.search(r"```tl\n(.*?)```", text, re.DOTALL)[1])
        monkeypatch.chdir(tmp_path)
        blocks = re.findall(r"```python\n(.*?)```\n(?:```text\n(.*?)```)?", text, re.DOTALL)
        for source, shown in blocks:
            exec(source, names)  # noqa: S102
            printed = capsys.readouterr().out
            assert printed.startswith(shown[:-4]) if shown.endswith("...\n") else printed == shown, printed
        return len(blocks)

    return run
