"""Telling the models that run none of the user's code, so that their trace needs no check."""

from inspect import isfunction
from itertools import chain

from nn import activations, containers, conv, dense, dropout, losses, recurrent
from nn.module import Module, holdings
from nn.parameter import Parameter

# These keep no state, and treat a stand-in as they treat a float. tests/nn/test_stock.py shows it.
# They are named one by one, so that a layer or a loss that is added to `nn` is still checked.
_TYPES = {
    *(type(None), bool, int, float, str, Parameter),
    *(dense.Neuron, dense.Layer, dense.MLP, dense.Linear, dropout.Dropout),
    *(activations.ReLU, activations.Tanh, activations.Sigmoid),
    *(conv.Conv1d, conv.Conv2d, conv.Flatten, containers.Sequential, containers.Ensemble),
    *(conv.MaxPool1d, conv.MaxPool2d, conv.AvgPool1d, conv.AvgPool2d),
    *(recurrent.RNNCell, recurrent.LSTMCell, recurrent.GRUCell),
    *(recurrent.Recurrent, recurrent.Embedding),
}
_FUNCTIONS: set[object] = {
    *(losses.sse, losses.mse, losses.cross_entropy, losses.nll, losses.hinge, losses.cosine_loss),
    *(losses.binary_cross_entropy, losses.binary_cross_entropy_with_logits, activations.softmax),
}


def is_stock(model: object, loss: object) -> bool:
    """Tell whether a model and a loss are made of our own layers and functions, as we left them."""
    things = [model, loss]
    for _, attributes in holdings(model) if isinstance(model, Module) else ():
        things += chain(*attributes.values())
    if not all(x in _FUNCTIONS if isfunction(x) else type(x) in _TYPES for x in things):
        return False
    kinds = {kind for x in things if isinstance(x, Module) for kind in type(x).__mro__[:-1]}
    members = [x for kind in kinds for x in vars(kind).values()]
    return all(map(_is_ours, [*members, *activations.BY_NAME.values()]))


def _is_ours(member: object) -> bool:
    """Tell whether this runs no code, or only ours. A program may have put its own in its place."""
    for inner in "__func__", "fget", "func":  # of a static method, a property and a partial
        member = getattr(member, inner, member)
    if not isfunction(member):
        return not callable(member)
    return str(member.__globals__.get("__name__")).startswith(("nn.", "autograd."))
