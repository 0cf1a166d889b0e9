"""Run one peer's test on saved samples, inside the peer's own environment.

Usage: peer.py NAME SAMPLES.npz MEMORY_BYTES [OPTION]. Prints the results as a line of JSON.
"""

import json
import resource
import sys
import time

import numpy as np

N_PERMUTATIONS = 999
ALPHA = 0.05


def fast_mmd(x, y, bandwidth, seed, method="full", n_landmarks=None):
    from fast_mmd import mmd_test

    # The others are handed the bandwidth. This one's time includes finding it.
    options = {"method": method, "n_landmarks": int(n_landmarks) if n_landmarks else None}
    result = mmd_test(
        x, y, n_permutations=N_PERMUTATIONS, random_state=seed, n_threads=1, **options
    )
    return result.statistic, result.pvalue <= ALPHA


def hyppo(x, y, bandwidth, seed):
    from hyppo.ksample import MMD

    test = MMD(compute_kernel="gaussian", gamma=0.5 / bandwidth**2)
    _, pvalue = test.test(x, y, reps=N_PERMUTATIONS, auto=False, random_state=seed)
    return None, pvalue <= ALPHA  # Its statistic is a normalized HSIC.


def frouros(x, y, bandwidth, seed):
    from functools import partial

    from frouros.callbacks.batch import PermutationTestDistanceBased
    from frouros.detectors.data_drift import MMD
    from frouros.utils.kernels import rbf_kernel

    test = PermutationTestDistanceBased(N_PERMUTATIONS, num_jobs=1, random_state=seed, name="test")
    detector = MMD(kernel=partial(rbf_kernel, sigma=bandwidth), callbacks=[test])
    detector.fit(X=x)
    result, logs = detector.compare(X=y)
    return result.distance, logs["test"]["p_value"] <= ALPHA


def alibi_detect(x, y, bandwidth, seed):
    from alibi_detect.cd import MMDDrift

    sigma = np.array([bandwidth])  # A plain number would be ignored.
    test = MMDDrift(x, "pytorch", ALPHA, sigma=sigma, n_permutations=N_PERMUTATIONS, device="cpu")
    result = test.predict(y)["data"]
    return result["distance"], result["is_drift"]


def goodpoints(x, y, bandwidth, seed, compression):
    from goodpoints.ctt import ctt

    options = {"lam": np.sqrt(2) * bandwidth, "B": N_PERMUTATIONS, "alpha": ALPHA}
    result = ctt(x, y, int(compression), null_seed=seed, statistic_seed=seed + 1, **options)
    return None, result.rejects  # Its statistic is that of a subsample.


def main(name, path, memory_bytes, *options):
    resource.setrlimit(resource.RLIMIT_DATA, (int(memory_bytes),) * 2)
    test = globals()[name.replace("-", "_")]
    with np.load(path) as saved:
        trials = list(zip(saved["x"], saved["y"], saved["bandwidth"].tolist(), strict=True))
    x, y, bandwidth = trials[0]
    test(x[:64], y[:64], bandwidth, 0, *options)  # Imports and compilation are not timed.

    seconds, cpu_seconds, outcomes = [], [], []
    for seed, trial in enumerate(trials):
        start, cpu_start = time.perf_counter(), time.process_time()
        outcomes.append(test(*trial, seed, *options))
        seconds.append(time.perf_counter() - start)
        cpu_seconds.append(time.process_time() - cpu_start)
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    result = {
        "seconds": float(np.median(seconds)),
        "cpu_seconds": float(np.median(cpu_seconds)),
        "megabytes": max(usage.ru_maxrss for usage in usages) / 1000,
        "statistic": None if outcomes[0][0] is None else float(outcomes[0][0]),
        "power": float(np.mean([rejected for _, rejected in outcomes])),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
