"""Time fast_mmd beside other libraries' MMD tests, on one thread each (Linux).

Each peer is installed into an environment of its own on first use, and runs under a cap on time
and memory.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np

from fast_mmd import _style, median_bandwidth

HERE = Path(__file__).resolve().parent
REQUIREMENTS = {
    "hyppo": "hyppo==0.5.2",
    "frouros": "frouros==0.9.0",
    "alibi-detect": "alibi-detect[torch]==0.13.0 torch==2.8.0",  # It needs torch.jit.script.
    "goodpoints": "goodpoints==0.6.3",
}
# In the comparison of power: each point's label, and its peer and options.
CONTENDERS = {
    "32 landmarks": ("fast_mmd", "landmarks", "32"),
    "256 landmarks": ("fast_mmd", "landmarks"),
    "binned": ("fast_mmd", "binned"),
    "full": ("fast_mmd",),
    **{f"g = {g}": ("goodpoints", g) for g in "0123"},
}
ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def interpreter(name, folder, requirements=REQUIREMENTS):
    if name == "fast_mmd":
        return sys.executable
    python, marker = folder / name / "bin" / "python", folder / name / "installed"
    if not marker.exists() or marker.read_text() != requirements[name]:
        venv.create(folder / name, with_pip=True)
        install = [python, "-m", "pip", "install", "-q", *requirements[name].split()]
        subprocess.run(install, check=True)
        marker.write_text(requirements[name])
    return python


def save_trials(path, n_trials, n_rows, shift):
    x, y = np.random.default_rng(0).normal(size=(2, n_trials, n_rows, 10))
    y[..., 0] += shift
    np.savez(path, x=x, y=y, bandwidth=list(map(median_bandwidth, x[:, :1000], y[:, :1000])))


def measure(name, path, args, *options):
    """The peer's results, or why there are none."""
    command = [interpreter(name, args.environments), HERE / "peer.py", name, path]
    command += [str(int(args.gigabytes * 1e9)), *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | ONE_THREAD, process_group=0, **pipes) as peer:
        try:
            output, errors = peer.communicate(timeout=args.seconds)
        except subprocess.TimeoutExpired:
            return f"over {args.seconds} s"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(peer.pid, signal.SIGKILL)  # frouros starts workers.
    if peer.returncode:
        return f"failed under a cap of {args.gigabytes} GB: {errors.strip()[-200:]}"
    return json.loads(output.splitlines()[-1])


def compare_exact_tests(names, path, args):
    print("| Rows | Library | Seconds | Peak MB | MMD² |\n|---|---|---|---|---|")
    for n_rows, n_trials in ((100, 3), (1000, 1)):
        save_trials(path, n_trials, n_rows, shift=0.2)
        for name in ("fast_mmd", *names):
            result = measure(name, path, args)
            if isinstance(result, dict):
                statistic = "" if result["statistic"] is None else f"{result['statistic']:.10f}"
                result = f"{result['seconds']:.3g} | {result['megabytes']:.0f} | {statistic}"
            print(f"| {n_rows:,} + {n_rows:,} | {name} | {result} |", flush=True)


def compare_power(path, args):
    print("\n| 4,096 + 4,096 rows | CPU seconds | Power |\n|---|---|---|")
    save_trials(path, n_trials=200, n_rows=4096, shift=0.1)
    points = {}
    for label, (name, *options) in CONTENDERS.items():
        result = measure(name, path, args, *options)
        if isinstance(result, dict):
            points[label] = result
            result = f"{result['cpu_seconds']:.3g} | {result['power']:.1%}"
        print(f"| {label} | {result} |", flush=True)
    draw_power(points, args.figure)


def draw_power(points, path):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
    for library, title, color in (
        ("fast_mmd", "fast_mmd", _style.BLUE),
        ("goodpoints", "Compress Then Test", _style.ORANGE),
    ):
        own = {label: point for label, point in points.items() if CONTENDERS[label][0] == library}
        seconds, powers = (
            [point[key] for point in own.values()] for key in ("cpu_seconds", "power")
        )
        ax.semilogx(seconds, powers, "o-", color=color, label=title, markersize=4)
        for index, (label, *place) in enumerate(zip(own, seconds, powers, strict=True)):
            is_above = library == "fast_mmd" and index % 2 == 0
            offset = (0, 7) if is_above else (8, -13)
            ax.annotate(label, place, offset, textcoords="offset points", ha="center", size=8)
    _style.styled_axes(ax).set(xlabel="CPU seconds", ylabel="Power", ylim=(0, 1))
    ax.margins(x=0.1)
    ax.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="+", choices=REQUIREMENTS, default=list(REQUIREMENTS))
    parser.add_argument("--seconds", type=int, default=120, help="time cap for each run")
    parser.add_argument("--gigabytes", type=float, default=8, help="memory cap for each run")
    parser.add_argument("--environments", type=Path, default=HERE.parents[1] / ".venv-peers")
    parser.add_argument("--figure", default=HERE.parents[1] / "docs/images/power-and-time.png")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trials.npz")
        compare_exact_tests([name for name in args.peers if name != "goodpoints"], path, args)
        if "goodpoints" in args.peers:
            compare_power(path, args)


if __name__ == "__main__":
    main()
