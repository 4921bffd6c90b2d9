"""Time single training steps through `nn.fit` against the peers: `python benchmarks/training.py`.

Name some of moons, digits, cnn, lstm, mnist and lenet to run only those.
"""

import sys
import time
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
import peers
import torch
from nets import WORK, Work

from nn.training.data import Loader

ROUNDS = 3


def ours(work: Work, X: np.ndarray, y: np.ndarray) -> peers.Run:
    """Time `fit` from its first epoch, as the peers are timed. jobs.py counts the set-up too."""
    model = work.model()
    state = model.state_dict()
    work.fit(model, X, y, 1)  # loads the kernel

    def run() -> tuple[float, list[float]]:
        model.load_state_dict(state)
        starts, epoch = [], Loader.__iter__

        def timed_epoch(loader: Loader) -> Iterator[np.ndarray]:
            starts.append(time.perf_counter())
            return epoch(loader)

        with patch.object(Loader, "__iter__", timed_epoch):
            losses = work.fit(model, X, y, work.epochs)
        return time.perf_counter() - starts[0], losses

    return run


def compare(name: str) -> None:
    work = WORK[name]
    X, y = work.data()
    epochs = work.epochs
    job = work, work.model().state_dict(), X, y
    runs = {"stepgrad": ours(work, X, y)}
    for threads in peers.thread_counts():
        runs[f"PyTorch, {threads}"] = peers.pytorch(*job, epochs, threads, torch.float64)
        runs[f"PyTorch float32, {threads}"] = peers.pytorch(*job, epochs, threads, torch.float32)
    runs["jax.jit"] = peers.jax_(*job, epochs, scan=False)
    runs["lax.scan"] = peers.jax_(*job, epochs, scan=True)
    if name == "moons":
        runs["micrograd"] = peers.micrograd(*job, 1)

    results = peers.race(runs, ROUNDS)
    losses = {peer: outcome.losses for peer, outcome in results.items()}

    best: dict[str, tuple[float, str]] = {}  # each peer at its best thread count
    for peer in runs:
        common = min(len(losses[peer]), 3)  # later on, rounding differences grow
        tolerance = 1e-2 if "float32" in peer else 1e-8
        np.testing.assert_allclose(
            losses[peer][:common], losses["stepgrad"][:common], rtol=tolerance, err_msg=peer
        )
        step_time = results[peer].seconds / (len(losses[peer]) * len(X) / work.batch)
        entry, family = (step_time, peer), peer.split(",")[0]
        best[family] = min(entry, best.get(family, entry))

    print(f"\n{work.title}, batch {work.batch}, {work.optimizer}, {work.epochs} epochs")
    for seconds, peer in best.values():
        label = peer + " thread(s)" * ("," in peer)
        ratio = seconds / best["stepgrad"][0]
        print(
            f"  {label:30}{seconds * 1e6:12,.1f} µs a step {ratio:10,.2f}×   "
            f"loss {losses[peer][0]:.8f} → {losses[peer][-1]:.8f} in epoch {len(losses[peer])}",
            flush=True,
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or WORK:
        compare(name)
