"""Time whole jobs, from building the model to the last epoch: `python benchmarks/jobs.py`.

Name some of `TARGETS` to run only those. Each round builds, traces and lowers its model anew. Only
the imports and the loading of the kernel are left out.
"""

import sys
import time
from typing import Any

import numpy as np
import peers
from nets import JOBS, Work

import nn

# The peer's time over ours that each job is meant to reach, and how many rounds it is run.
TARGETS: dict[str, tuple[float | None, int]] = {
    "tagger": (1.0, 1),
    "tagger40": (1.0, 1),
    "dropout": (5.0, 3),
    "mnist": (1.5, 15),
    "lenet": (2.5, 15),
    "sum": (0.8, 51),
    "standardized": (None, 7),
    "class": (None, 7),
}


def ours(work: Work, X: Any, y: Any) -> peers.Run:
    def run() -> tuple[float, list[float]]:
        start = time.perf_counter()
        model = work.model()
        losses = work.fit(model, X, y, work.epochs)
        return time.perf_counter() - start, losses

    return run


def compare(name: str) -> None:
    work, (target, rounds) = JOBS[name], TARGETS[name]
    X, y = work.data()
    runs = {"stepgrad": ours(work, X, y)}
    if name == "sum":
        runs["stepgrad with dot"] = ours(JOBS["dot"], X, y)
    else:
        state = work.model().state_dict()
        for threads in peers.thread_counts():
            runs[f"PyTorch, {threads} thread(s)"] = peers.pytorch_job(work, state, X, y, threads)

    results = peers.race(runs, rounds)
    own = results.pop("stepgrad")
    losses = own.losses
    for peer, (_, theirs) in results.items():
        # Later on, rounding differences grow. With dropout, each side draws its own masks.
        tolerance = 0.05 if work.dropout else 1e-8
        np.testing.assert_allclose(theirs[:3], losses[:3], rtol=tolerance, err_msg=peer)
    peer = min(results, key=lambda peer: own.against(results[peer]))
    ratio = own.against(results[peer])
    each = np.divide(results[peer].times, own.times)
    verdict = f"{'meets' if ratio >= target else 'MISSES'} {target:g}×; " if target else ""
    print(
        f"{work.title:30}{work.epochs:3} epochs {own.seconds:6.2f} s   {peer:21}"
        f"{results[peer].seconds:6.2f} s {ratio:6.2f}× "
        f"({verdict}rounds {each.min():.2f} to {each.max():.2f})   "
        f"loss {losses[0]:.4f} → {losses[-1]:.4f}",
        flush=True,
    )


if __name__ == "__main__":
    nn.fit(nn.Neuron(1), [0.0], [0.0], epochs=1, progress=False)  # loads the kernel
    for name in sys.argv[1:] or TARGETS:
        compare(name)
