"""tl inside a program that has threads, forks, signals and an end of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tl_lang as tl

# `spin` ends only when it is interrupted.
SPIN = """
m = tl.loads('''
fn spin(x) { print("started"); while x.sum() > 0 { x = x * 1 }; x }
fn twice(x) => x * 2
''', threads=2)

class Pressing:
    def write(self, text):
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
    def flush(self):
        pass
"""
IMPORTS = "import contextlib, os, signal, sys, threading, time\n"


def test_threads_share_a_module_and_each_others_results():
    m = tl.loads("fn twice(x) => x * 2")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: m.twice(np.full(50_000 + i, i)), range(200)))
        assert list(pool.map(lambda x: m.twice(x).mean(), results)) == [4 * i for i in range(200)]


def test_a_mapped_file_moves_between_threads_with_its_module(tmp_path):
    path = tmp_path / "big.npy"
    np.save(path, np.ones(17 << 20, np.float32))
    source = f'let big = load("{path}")\nfn first() => big[:2] * 2'
    with ThreadPoolExecutor(1) as pool:
        m = pool.submit(tl.loads, source).result()
        assert m.first().tolist() == pool.submit(m.first).result().tolist() == [2, 2]
    with path.open("r+b") as file:
        file.truncate(100)
    with pytest.raises(tl.Error, match=r"big\.npy"):
        m.first()


def test_a_call_releases_the_gil(tmp_path):
    # It ends only once this thread has run Python.
    path = tmp_path / "go.npy"
    np.save(path, np.zeros(1))
    m = tl.loads("fn wait(flag) { while load(flag, like=zeros(1, dtype=f64)).sum() == 0 {} }")
    waiting = threading.Thread(target=m.wait, args=[str(path)], daemon=True)
    waiting.start()
    waiting.join(0.3)
    assert waiting.is_alive()
    np.save(tmp_path / "next.npy", np.ones(1))
    (tmp_path / "next.npy").rename(path)
    waiting.join(60)
    assert not waiting.is_alive()


def test_ctrl_c_raises_keyboard_interrupt_and_the_module_goes_on(script):
    printed = script(f"""{IMPORTS}{SPIN}
for size in (2, 1 << 20, 3):
    # Notebooks install the handler anew for each cell.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with contextlib.redirect_stdout(Pressing()):
            m.spin(np.ones(size))
    except KeyboardInterrupt:
        print(m.twice(np.ones(size)).sum())
try:
    Pressing().write("")
    time.sleep(100)
except KeyboardInterrupt:
    print("and Python's own")
""")
    assert printed == "4.0\n2097152.0\n6.0\nand Python's own\n"


def test_ctrl_c_ends_the_wait_for_another_threads_call_and_leaves_that_running(script):
    printed = script(f"""{IMPORTS}{SPIN}
signal.signal(signal.SIGINT, signal.default_int_handler)
other = threading.Thread(target=m.spin, args=[np.ones(2)], daemon=True)
try:
    with contextlib.redirect_stdout(Pressing()):
        other.start()
        while True:
            m.twice(1)
except KeyboardInterrupt:
    other.join(0.2)
    print(other.is_alive())
""")
    assert printed == "True\n"


def test_a_handler_of_the_programs_own_stops_no_call(script):
    printed = script(f"""{IMPORTS}
pressed = []
signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
class Pressing:
    def write(self, text):
        os.kill(os.getpid(), signal.SIGINT)
with contextlib.redirect_stdout(Pressing()):
    result = tl.loads("fn f(x) {{ print(1); x + 1 }}").f(np.ones(2))
print(result, pressed)
""")
    assert printed == "[2. 2.] [True]\n"


def test_a_forked_child_can_call_and_drop_a_module_that_another_thread_is_using(script):
    printed = script(f"""{IMPORTS}
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
modules, x, done = [tl.loads("fn f(x) => (x * 2).sum()", threads=2) for _ in "ab"], np.ones(1 << 20), threading.Event()
def work():
    while not done.is_set():
        modules[0].f(x)
modules[1].f(x)
other = threading.Thread(target=work)
other.start()
statuses = set()
for _ in range(20):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        right = [m.f(x) for m in modules] == [2 << 20] * 2
        modules.clear()
        os._exit(0 if right and tl.loads("fn f(x) => x.sum()", threads=2).f(x) == 1 << 20 else 1)
    statuses.add(os.waitpid(child, 0)[1])
done.set()
other.join()
print(statuses)
""")
    assert printed == "{0}\n"


def test_results_outlive_their_module_and_the_interpreter(script):
    printed = script("""
        import atexit, ctypes, gc, threading

        source = "let w = ones(1 << 20)\\nfn f(x) => w * x"
        results = [tl.loads(source, threads=2).f(k) for k in (1.0, 2.0, 3.0)]
        gc.collect()
        print([int(result.mean()) for result in results])
        threading.Thread(target=results.pop).start()
        atexit.register(lambda: print(int(results[0].mean())))

        # A consumer in C may call the deleter once the interpreter has gone, as the C library does here.
        class Array:
            __dlpack__, __dlpack_device__ = np.ones(1, "f4").__dlpack__, np.ones(1).__dlpack_device__

        def from_dlpack(result):
            return result.__dlpack__(max_version=(1, 0))

        capsule, api, used = tl.loads(source).f(Array()), ctypes.pythonapi, ctypes.c_char_p(b"used_dltensor_versioned")
        api.PyCapsule_GetPointer.restype = ctypes.POINTER(ctypes.c_void_p)
        tensor = api.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor_versioned")
        api.PyCapsule_SetName(ctypes.py_object(capsule), used)
        del capsule
        ctypes.CDLL(None)["__cxa_atexit"](ctypes.c_void_p(tensor[2]), tensor, None)
    """)
    assert printed == "[1, 2, 3]\n1\n"


def test_a_panic_is_an_error(capfd):
    m = tl.loads("fn twice(x) => x * 2")
    with pytest.raises(tl.Error, match=r"(?s)internal error.*on purpose.*bug in tl"):
        m.__tl_session__.panic("on purpose")
    assert m.twice(2) == 4 and capfd.readouterr().err == ""


# The bytes that malloc has handed out, in kilobytes.
IN_USE = """
import ctypes
class Counts(ctypes.Structure):
    _fields_ = [("words", ctypes.c_size_t * 10)]
libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Counts
def in_use():
    words = libc.mallinfo2().words
    return (words[4] + words[7]) // 1024
"""


def test_calls_do_not_grow(script):
    # A leak of one allocation in each call would be 600 kilobytes. `benches/from_python.py` makes a million.
    printed = script(f"""{IN_USE}
import sys
m = tl.loads("fn f(p, k, name) => {{y: p.x * k, same: p.x, name}}")
xs = [np.ones(n) for n in range(2, 9)]
def calls(count):
    for i in range(count):
        m.f({{"x": xs[i % 7]}}, i, str(i))
    return in_use(), sys.getallocatedblocks()
before, after = calls(100), calls(20_000)
print(after[0] - before[0] < 100, after[1] - before[1] < 100)
""")
    assert printed == "True True\n"


def test_a_function_that_needs_constants_keeps_only_so_many_specializations(script):
    printed = script(f"""{IN_USE}
m = tl.loads("fn f(key) {{ let r = {{}}; r[key] = 1; r }}")
def calls(keys):
    assert all(m.f(str(key)) == {{str(key): 1}} for key in keys)
    return in_use()
before, after = calls(range(1000, 1200)), calls(range(2000, 3000))
print(m.f.compilations, after - before < 50)
""")
    assert printed == "1200 True\n"


def test_memory_is_given_back(script):
    printed = script(f"""{IN_USE}
def megabytes():
    return round((in_use() - start) / 1024 / 16) * 16
start = in_use()
m = tl.loads("let w = ones(4 << 20)\\nfn f(k) => w * k")
kept, dropped = m.f(1.0), m.f(2.0)
del dropped
print(megabytes())
tl.empty_cache(m)
print(megabytes())
del m
print(megabytes())
del kept
print(megabytes())
""")
    assert printed.split() == ["48", "32", "16", "0"]


def test_idle_workers_sleep(script):
    printed = script("""
        import pathlib, time

        f, x = tl.loads("fn f(x) => x.exp()", threads=2).f, np.ones(1 << 16)
        f(x)
        tasks = pathlib.Path("/proc/self/task").iterdir()
        time.sleep(0.1)
        [worker] = [task for task in tasks if (task / "comm").read_text() == "tl-worker\\n"]
        print((worker / "stat").read_text().split()[2])
    """)
    assert printed == "S\n"
