"""`calibration.json`: how right and broken models score, and where each threshold belongs."""

import math
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from autograder.course.assignment import Assignment
from autograder.course.manifest import Threshold
from autograder.errors import CourseError
from autograder.files import read_text, write_atomically

# By answer or mistake, then in the order of the seeds. None is a run that gave no finite metric.
Runs = dict[str, list[float | None]]


class Proposal(Struct, frozen=True):
    full: float
    zero: float


class Measurement(Struct, frozen=True):
    device: str
    versions: dict[str, str]
    seeds: list[int]
    right: Runs
    broken: Runs
    proposed: Proposal | None


class Calibration(Struct, frozen=True):
    format: Literal[1]
    thresholds: dict[str, Measurement]


def calibration_path(assignment: Assignment) -> Path:
    return assignment.folder / "calibration.json"


def read_calibration(assignment: Assignment) -> dict[str, Measurement]:
    path = calibration_path(assignment)
    try:
        return msgspec.json.decode(read_text(path), type=Calibration).thresholds
    except msgspec.DecodeError as error:
        raise CourseError(f"{path}: {error}; calibrate all parts to write it anew") from error


def write_calibration(assignment: Assignment, measurements: dict[str, Measurement]) -> None:
    """Leaves out thresholds that the manifest no longer has."""
    names = [name for name in assignment.manifest.thresholds if name in measurements]
    content = msgspec.json.encode(Calibration(1, {name: measurements[name] for name in names}))
    write_atomically(calibration_path(assignment), msgspec.json.format(content) + b"\n")


def measured(runs: Runs) -> list[float]:
    return [value for values in runs.values() for value in values if value is not None]


def propose(threshold: Threshold, right: Runs, broken: Runs) -> Proposal | None:
    """None if there is no gap. Only the direction is taken from the present threshold."""
    sign = -1 if threshold.lower_is_better else 1  # so that higher is better below
    good, bad = ([sign * value for value in measured(runs)] for runs in (right, broken))
    if not good:
        return None
    worst_right, best_broken = min(good), max(bad, default=-math.inf)
    gap = worst_right - best_broken
    if gap <= 0:
        return None
    # Unseen right answers get half of a narrow gap. Half of a vast one would pass poor models.
    ample = max(2 * (max(good) - worst_right), abs(worst_right) / 10) or 1.0
    room = min(gap / 2, ample)
    full = roundest(worst_right - 1.25 * room, worst_right - 0.75 * room)
    floor = best_broken if bad else full - 2 * room
    zero = roundest(floor - (full - floor) / 5, floor)
    return Proposal(sign * full + 0.0, sign * zero + 0.0)  # adding 0.0 turns -0.0 into 0.0


def roundest(low: float, high: float) -> float:
    """The number from `low` to `high` with the fewest digits, where a last digit of 5 is best."""
    power = Decimal(10) ** math.ceil(math.log10(max(abs(low), abs(high))))
    while True:
        for step in (power, power / 2):
            number = float(math.floor(Decimal(str(high)) / step) * step)
            if number >= low:
                return number
        power /= 10


def disagreements(threshold: Threshold, measurement: Measurement) -> Iterator[str]:
    """Why the threshold, as the manifest has it, cannot be trusted."""
    for answer, values in measurement.right.items():
        for seed, value in zip(measurement.seeds, values, strict=True):
            if value is None:
                yield f"{answer} gives no metric with seed {seed}"
            elif threshold.credit(value) < 1:
                yield f"full = {threshold.full:g} fails {answer}: {value:.4g} with seed {seed}"
    for mistake, values in measurement.broken.items():
        for seed, value in zip(measurement.seeds, values, strict=True):
            if value is not None and threshold.credit(value) == 1:
                yield f"full = {threshold.full:g} passes `{mistake}`: {value:.4g} with seed {seed}"
    if not measurement.broken:
        yield "`broken` lists no mistake, so nothing shows that the threshold fails a wrong model"
    if measurement.proposed is None and measured(measurement.right):
        yield "there is no gap: a broken run does as well as a right one"
