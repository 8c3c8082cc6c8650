"""Data, devices and thresholds for checks that train."""

import math
from typing import Any

import msgspec

from autograder.checks.attempt import current
from autograder.checks.links import handle_of
from autograder.course.datasets import SECRET_PREFIX
from autograder.errors import GraderError
from autograder.wire.messages import LoadWeights


def dataset(name: str) -> Any:
    """A public dataset that prepare.py made."""
    if name.startswith(SECRET_PREFIX):
        raise GraderError(f"`{name}` is secret: read it with held_out()")
    return _read(name)


def held_out(name: str) -> Any:
    """A held-out dataset. From here on, the student's prints and error messages are withheld."""
    current().subject.keep_secret()
    return _read(name)


def device() -> str:
    """Where to train: "cpu" or "cuda"."""
    return "cuda" if current().subject.on_gpu else "cpu"


def threshold(name: str, value: float) -> None:
    """Scores a metric against `[thresholds.<name>]` of the manifest."""
    attempt = current()
    if name not in attempt.manifest.thresholds:
        raise GraderError(f"the manifest has no [thresholds.{name}]")
    bar = attempt.manifest.thresholds[name]
    value = attempt.metrics[name] = float(value)
    side = "at most" if bar.lower_is_better else "at least"
    shown = f"{value:.4g}" if math.isfinite(value) else "not a finite number"
    attempt.notes.append(
        f"{bar.title}: {shown} (full credit: {side} {bar.full:g}; none: {bar.zero:g})"
    )


def load_uploaded_weights(model: Any) -> bool:
    """Loads the student's weights file into `model`, in the worker. False if there is none."""
    attempt = current()
    if attempt.weights is not None:
        attempt.subject.ask(LoadWeights(handle_of(model), attempt.weights))
    return attempt.weights is not None


def _read(name: str) -> Any:
    folder = current().data_folder
    if folder is None:
        raise GraderError("only a check marked `training` can read a dataset")
    try:
        return msgspec.json.decode((folder / f"{name}.json").read_bytes())
    except OSError as error:
        raise GraderError(f"prepare.py made no dataset called `{name}`") from error
