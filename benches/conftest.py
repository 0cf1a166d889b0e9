"""Benchmarks report ratios beside their targets. They fail on a wrong answer, never on a time."""

import time

import pytest
from threadpoolctl import threadpool_info

from fast_mmd._core import instruction_set

_LINES = []


def pytest_addoption(parser):
    parser.addoption("--baseline", help="a file whose numpy_mmd_test replaces baseline.py's")
    parser.addoption("--newsgroups", help="the 20news-bydate folder or archive")


@pytest.fixture
def newsgroups_path(request):
    if not (path := request.config.getoption("--newsgroups")):
        pytest.skip("needs --newsgroups PATH")
    return path


@pytest.fixture
def compare(benchmark, request):
    """Time `subject` and `reference` in turns, and report the ratio of their best times.

    The target is a speedup of `at_least`, or a cost of `at_most` times the reference's. Each turn
    makes `repeats` calls, so that short ones are also timed with warm caches.
    """

    def run(subject, reference, *, rounds, repeats=1, at_least=None, at_most=None):
        reference_seconds = []
        calls = iter(range(rounds * repeats))

        def time_reference():
            if next(calls) % repeats == 0:
                for _ in range(repeats):
                    start = time.perf_counter()
                    reference()
                    reference_seconds.append(time.perf_counter() - start)
                if repeats > 1:
                    time.sleep(0.15)  # BLAS threads spin for a while after their work.

        benchmark.pedantic(subject, setup=time_reference, rounds=rounds * repeats)
        ours, theirs = benchmark.stats["min"], min(reference_seconds)
        benchmark.extra_info.update(reference_seconds=theirs, speedup=theirs / ours)
        if at_most is None:
            verdict = f"{theirs / ours:.3g}× as fast (target: at least {at_least})"
        else:
            verdict = f"{ours / theirs:.3g}× the time (target: at most {at_most})"
        times = f"{1e3 * ours:.4g} ms against {1e3 * theirs:.4g} ms"
        _LINES.append(f"{request.node.name}: {times}, {verdict}")

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios")
    blas = {info.get("architecture") for info in threadpool_info() if info["user_api"] == "blas"}
    terminalreporter.line(f"engine: {instruction_set()}; BLAS kernels: {', '.join(map(str, blas))}")
    for line in _LINES:
        terminalreporter.line(line)
