"""How the engine behaves as a guest in a Python process."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fast_mmd import _progress, mmd_test

X, Y = np.random.default_rng(0).normal(size=(2, 600, 5))
PRELUDE = """
import os, sys
import numpy as np
from fast_mmd import mmd_test
rng = np.random.default_rng(0)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def command(script):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]


def run(script):
    return subprocess.check_output(command(script), text=True, timeout=120).strip()


def test_importing_loads_nothing_heavy():
    heavy = {"scipy", "pandas", "sklearn", "lime", "matplotlib", "joblib", "tqdm"}
    script = "import sys, fast_mmd; fast_mmd.mmd_test([1, 2], [3, 4]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "fast_mmd._core" in loaded
    assert heavy.isdisjoint(loaded)


@posix_only
@pytest.mark.parametrize(
    "hours_of_work",
    [
        "mmd_test(*rng.normal(size=(2, 500_000, 3)), n_threads=1)",
        "mmd_test(*rng.normal(size=(2, 9000, 3)), n_permutations=10**7, n_threads=3)",
        "mmd_test(*rng.normal(size=(2, 400_000)), n_permutations=10**7, n_threads=2)",
        "mmd_test(*rng.normal(size=(2, 500_000, 3)), method='binned', n_threads=2)",
        "mmd_test(*[np.broadcast_to(rng.random(9), (10**10, 9))] * 2, method='landmarks')",
    ],
)
def test_ctrl_c_stops_the_work_and_leaves_the_engine_usable(hours_of_work):
    # The timer's thread can only speak up if the engine has released the GIL.
    script = f"""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.7, print, ["working"], dict(flush=True)).start()
        try:
            {hours_of_work}
        except KeyboardInterrupt:
            print(mmd_test([0, 1, 2], [7, 8, 9]).pvalue)
    """
    with subprocess.Popen(command(script), stdout=subprocess.PIPE, text=True) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        assert process.stdout.readline() == "working\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "0.1\n"
        watchdog.cancel()


@posix_only
def test_threads_work_in_a_forked_child():
    script = """
        x, y = rng.normal(size=(2, 600, 5))
        before = mmd_test(x, y, random_state=0, n_threads=2)
        if os.fork() == 0:
            print(mmd_test(x, y, random_state=0, n_threads=2) == before, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(script) == "True"


def test_python_threads_can_share_the_engine_and_their_input():
    def test(seed):
        return mmd_test(X, Y, random_state=seed, n_threads=2)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(test, range(12))) == list(map(test, range(12)))


@pytest.mark.parametrize("n_permutations", [10**13, 10**30])
def test_a_null_that_cannot_fit_is_a_memory_error(n_permutations):
    with pytest.raises(MemoryError, match="n_permutations"):
        mmd_test(X, Y, n_permutations=n_permutations)


@linux_only
def test_a_memory_cap_gives_an_exception_and_not_an_abort():
    script = """
        import resource
        x = np.ones((100, 100_000))
        x[0] = 2
        used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + 50_000_000,) * 2)
        try:
            mmd_test(x, x)
        except MemoryError as error:
            print(error)
    """
    assert "memory for a copy of the rows" in run(script)


@linux_only
@pytest.mark.parametrize("values", ["rng.normal(size=shape)", "rng.integers(2, size=shape)"])
def test_the_kernel_matrix_is_never_held(values):
    script = f"""
        shape = (2, 8000, 3)  # The matrix would take 2 GB.
        mmd_test(*{values}, n_permutations=99)
        print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
    """
    assert int(run(script)) < 150_000


def test_the_bar_is_drawn_on_request_and_only_then(capsys):
    mmd_test(X, Y)
    mmd_test(X, Y, progress=False)
    assert capsys.readouterr() == ("", "")
    mmd_test(X, Y, progress=True)
    assert "MMD test: 100%" in capsys.readouterr().err


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_test_shows_its_bar_on_a_terminal_only(is_terminal, capsys, monkeypatch):
    monkeypatch.setattr(_progress, "_AUTO_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    mmd_test(X, Y, n_permutations=100_000, n_threads=1)
    assert ("MMD test:" in capsys.readouterr().err) == is_terminal


@pytest.mark.parametrize(("shape", "method"), [((2, 3000), "full"), ((2, 600, 2), "landmarks")])
def test_nan_from_another_thread_gives_a_result_or_an_error_but_no_hang(shape, method):
    script = f"""
        import threading
        rows, is_done = rng.normal(size={shape}), threading.Event()
        values, nans = rows.copy(), np.full_like(rows, np.nan)

        def scribble():
            while not is_done.is_set():
                np.copyto(rows[:, 300:], nans[:, 300:])
                for _ in range(20):
                    np.copyto(rows, values)

        threading.Thread(target=scribble, daemon=True).start()
        for _ in range(300):
            try:
                assert 0 < mmd_test(*rows, method={method!r}, n_permutations=9).pvalue <= 1
            except ValueError:
                pass
        is_done.set()
        print("returned")
    """
    assert run(script) == "returned"
