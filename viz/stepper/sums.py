"""The scalar sum behind every entry of every gradient, packed for web/sums.js.

An entry's place counts along the rows. A slope that is an entry of another array is stored as that
place. Places are stored as differences, which repeat, so that gzip leaves almost nothing of them.
"""

import gzip
import json
from base64 import b64encode
from functools import cache

import numpy as np
from numpy.typing import NDArray

from autograd.arrays import Link, Variable
from autograd.support.floats import show
from autograd.text.notation import partial
from viz.render.shapes import visible
from viz.scene.arrays import ArrayScene
from viz.scene.labels import clip

Floats = NDArray[np.float64]
Index = tuple[int, ...]


class Sums:
    """Collects the links as they are played."""

    def __init__(self, scene: ArrayScene) -> None:
        self._scene = scene
        self._numbers = {variable: k for k, variable in enumerate(scene.graph.variables)}
        self._links: dict[Variable, list[object]] = {variable: [] for variable in self._numbers}
        self._factors: set[Variable] = set()
        self._targets: set[Variable] = set()
        self._places = cache(_places)

    def add(self, link: Link, frame: int, total: Floats) -> None:
        """Record a link, the frame that plays it, and its source's gradient after that frame."""
        ends, upstream_places, factors, factor_places, slopes = [], [], [], [], []
        in_target = self._places(link.target.shape)
        for index in np.ndindex(link.source.shape):
            for upstream, slope, factor in link.terms(index):
                upstream_places.append(in_target[upstream])
                factors.append(self._numbers[factor[0]] if factor else -1)
                factor_places.append(self._places(factor[0].shape)[factor[1]] if factor else 0)
                slopes.append("" if factor or slope == 1 else show(slope))
            ends.append(len(slopes))
        self._factors.update(self._scene.graph.variables[k] for k in set(factors) if k >= 0)
        self._targets.add(link.target)
        self._links[link.source].append(
            {
                "frame": frame,
                "target": self._numbers[link.target],
                "totals": _written(total),
                "ends": _differences(ends),  # where each entry's terms end, in the lists below
                "upstreamPlaces": _differences(upstream_places),
                "factors": factors,
                "factorPlaces": _differences(factor_places),
                "slopes": slopes,
            }
        )

    def packed(self) -> str:
        """Return the arrays, each with the links that add to its gradient, as zipped JSON."""
        text = json.dumps(list(map(self._array, self._numbers)), separators=(",", ":"))
        return b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()

    def _array(self, variable: Variable) -> dict[str, object]:
        box, name = self._scene.boxes.get(variable), clip(variable.name)
        array: dict[str, object] = {
            "box": box.id if box else "",
            "name": visible(name),
            "gradientName": visible(partial(clip(self._scene.root.name), name)),
            "isRoot": variable is self._scene.root,
            "shape": variable.shape,
            "links": self._links[variable],
        }
        if variable in self._factors:
            array["values"] = _written(variable.values)
        if variable in self._targets and not self._links[variable]:  # else its last link has them
            array["gradients"] = _written(variable.gradient)
        return array


def _places(shape: Index) -> dict[Index, int]:
    return {index: k for k, index in enumerate(np.ndindex(shape))}


def _differences(numbers: list[int]) -> list[int]:
    return np.diff(np.array(numbers, int), prepend=0).tolist()


def _written(numbers: Floats | None) -> list[str]:
    return [show(x) for x in np.asarray(numbers).ravel().tolist()]
