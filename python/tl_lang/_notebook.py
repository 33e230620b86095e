"""The `%%tl` cell of IPython and Jupyter."""

import itertools
import sys
from typing import Any

from ._module import Function, start_session
from ._native import Error


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext tl_lang` calls. All `%%tl` cells are entries of one program, as in the REPL."""
    session, numbers = start_session(None, {}), itertools.count(1)

    def tl(line: str, cell: str) -> None:
        """Runs the cell as tl. The functions and variables that it defines or changes become Python's too."""
        try:
            if line.strip():
                raise Error("error: `%%tl` takes nothing on its own line; the code goes below it")
            changed = session.run(f"<cell {next(numbers)}>", cell)
        except Error as error:
            # IPython shows this in place of a traceback, whose frames would all be tl's own.
            vars(error)["_render_traceback_"] = str(error).splitlines
            raise
        for name in changed:
            try:
                shell.user_ns[name] = session.read(name, Function)
            except Error as error:
                print(
                    f"note: `{name}` stays in tl: {str(error).splitlines()[0].removeprefix('error: ')}", file=sys.stderr
                )

    shell.register_magic_function(tl, "cell")
