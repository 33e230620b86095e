"""What pip has installed."""

import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import tl_lang as tl

WHEEL = distribution("tl-lang")


def test_it_is_one_abi3_wheel_that_needs_only_numpy():
    assert "Tag: cp311-abi3-" in WHEEL.read_text("WHEEL") and WHEEL.version == tl.__version__
    assert [needed for needed in WHEEL.requires if "extra" not in needed] == ["numpy>=2.2.5"]
    assert sum("nvidia" in needed for needed in WHEEL.requires) == 4


def test_it_has_its_types_and_one_copy_of_the_compiler():
    assert Path(tl.__file__).parent == WHEEL.locate_file("tl_lang")
    assert {"py.typed", "_native.pyi"} <= {file.name for file in WHEEL.files}
    assert [file.name for file in WHEEL.files if (file.size or 0) > 1_000_000] == ["_native.abi3.so"]


def test_it_has_the_command(tmp_path):
    command = [Path(sys.executable).with_name("tl"), "run", "-"]
    done = subprocess.run(
        command, cwd=tmp_path, env={}, input="print(1 + 1)", capture_output=True, text=True, check=True
    )
    assert done.stdout == "2\n"
