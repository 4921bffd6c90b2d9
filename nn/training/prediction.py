"""`predict`: a model's outputs for a whole data set."""

from typing import Any

import numpy as np

from autograd.compiled import Batches, blame, flatten, numbers
from autograd.support.floats import warn
from nn.training.data import read
from nn.training.objective import Model


def predict(model: Model, X: Any, *, compiled: bool = True) -> Any:
    """Return the model's raw outputs for each row of X.

    The result has the shape (n,) for one output and (n, ...) for more. If the outputs differ in
    length, as for sequences, it is a list of arrays.
    """
    data = read("the data", X=X)
    if compiled:
        groups, results = data.groups, Batches(model, [], data, gradient=False).results()
        if not all(np.isfinite(result).all() for result in results):
            warn("some outputs are inf or nan; compiled=False says at which op")
    else:
        groups, results = list(np.arange(data.count)[:, None]), []
        for row in range(data.count):
            with blame(data.name, row):
                shape, outputs = flatten(model(*data.sample(row)))
            results.append(np.reshape(numbers(outputs), (1, *shape)))

    places = np.argsort(np.concatenate(groups), kind="stable")
    if len({result.shape[1:] for result in results}) > 1:
        listed = [output for result in results for output in result]
        return [listed[place] for place in places]
    array = np.concatenate(results)[places]
    return array[:, 0] if array.shape[1:] == (1,) else array
