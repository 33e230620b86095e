import multiprocessing

import client
import pytest

# A child is forked from a process that has imported the bindings but never called the driver.
FRESH = multiprocessing.get_context("forkserver")
FRESH.set_forkserver_preload(["client", "pytest"])


@pytest.fixture(scope="session")
def gpu():
    return client.use_gpu()


@pytest.fixture
def isolated(tmp_path):
    """Runs a function in a process of its own, with CUDA_SIM_* settings, and returns its exit status and stderr."""

    def run(function, *arguments, **settings):
        log = tmp_path / "stderr"
        settings = {f"CUDA_SIM_{name.upper()}": str(value) for name, value in settings.items()}
        process = FRESH.Process(target=client.main, args=(function, arguments, settings, log))
        process.start()
        process.join()
        return process.exitcode, log.read_text()

    return run
