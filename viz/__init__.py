"""See every derivative: drawings of a graph, the backprop stepper, and plots of training."""

from viz.drawing import Drawing, draw
from viz.gallery import derivatives
from viz.networks import network
from viz.plots import boundary, feature_maps, gradient_flow, history
from viz.stepper.stepper import Stepper, step

__all__ = [
    "Drawing",
    "Stepper",
    "boundary",
    "derivatives",
    "draw",
    "feature_maps",
    "gradient_flow",
    "history",
    "network",
    "step",
]
