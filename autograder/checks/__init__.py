"""The test author's vocabulary. docs/checks.md describes it; the submodules are private."""

from autograder.checks.comparison import compare
from autograder.checks.feedback import heatmap, note, plot
from autograder.checks.inputs import draw, draw_ids
from autograder.checks.proxy import student
from autograder.checks.training import dataset, device, held_out, load_uploaded_weights, threshold

__all__ = [
    "compare",
    "dataset",
    "device",
    "draw",
    "draw_ids",
    "heatmap",
    "held_out",
    "load_uploaded_weights",
    "note",
    "plot",
    "student",
    "threshold",
]
