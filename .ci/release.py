#!/usr/bin/env python3
"""Builds tl for this machine and packs it with the examples, the manual, completions and licences."""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHIPPED = ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "docs", "editors", "examples"]
COMPLETIONS = {"bash": "tl.bash", "zsh": "_tl", "fish": "tl.fish", "powershell": "tl.ps1", "elvish": "tl.elv"}
LICENCE_FILES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def build() -> Path:
    messages = output_of("cargo", "build", "--release", "--locked", "--bin=tl", "--message-format=json-render-diagnostics")
    return next(Path(path) for line in messages.splitlines() if (path := json.loads(line).get("executable")))


def third_party_licences(host: str) -> str:
    """The terms of each crate in the binary, most of which ask to be passed on with it."""
    tree = output_of("cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(output_of("cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={host}"))
    parts = []
    for crate in metadata["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            parts.append(f"==== {crate['name']} {crate['version']}: {crate['license']}\n{crate['repository'] or ''}\n")
            files = sorted(file for file in Path(crate["manifest_path"]).parent.iterdir() if file.is_file())
            parts += [file.read_text("utf-8", "replace") for file in files if file.name.upper().startswith(LICENCE_FILES)]
    return "\n".join(parts)


def pack(binary: Path, out: Path) -> str:
    host = output_of("rustc", "--print=host-tuple").strip()
    name = "-".join([*output_of(binary, "--version").split(), host])
    with tempfile.TemporaryDirectory() as staging:
        folder = Path(staging, name)
        (folder / "completions").mkdir(parents=True)
        shutil.copy(binary, folder)
        for path in SHIPPED:
            if (ROOT / path).is_dir():
                shutil.copytree(ROOT / path, folder / path, ignore=shutil.ignore_patterns("node_modules"))
            else:
                shutil.copy(ROOT / path, folder / path)
        for shell, file in COMPLETIONS.items():
            (folder / "completions" / file).write_text(output_of(binary, "completions", shell), "utf-8")
        (folder / "THIRD-PARTY-LICENSES").write_text(third_party_licences(host), "utf-8")
        return shutil.make_archive(str(out / name), "zip" if "windows" in host else "gztar", staging, name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="pack this tl instead of building one")
    parser.add_argument("--out", type=Path, default=ROOT / "target", help="the folder to write to")
    arguments = parser.parse_args()
    try:
        print(pack((arguments.binary or build()).resolve(), arguments.out.resolve()))
    except (OSError, subprocess.CalledProcessError) as error:
        parser.exit(1, f"no archive was made: {error}\n")


if __name__ == "__main__":
    main()
