"""Further calls of a wrong answer, which show what its result depends on."""

import dataclasses
from typing import Any

import torch

from autograder.checks.differences import Gap, Observation, find_gaps
from autograder.checks.subjects import Subject
from autograder.checks.traces import Scenario, Trace


def dependencies(observation: Observation, subject: Subject, reference: Subject) -> str:
    """Each experiment counts only where the reference does not behave the same way."""
    scenario = dataclasses.replace(observation.scenario, gradients=False)
    reseeded = dataclasses.replace(scenario, seed=scenario.seed + 1)
    # Another seed would also give a module other weights.
    again = scenario if observation.expected.parameters else reseeded

    def wavers(who: Subject, before: Trace) -> bool:
        return any(
            g.is_wrong and g.kind == "value" for g in find_gaps(again, before, again.run(who))
        )

    if wavers(subject, observation.actual) and not wavers(reference, observation.expected):
        return " The same call gives another result the second time."
    sizes = [g.expected.shape[g.axes.index("B")] for g in observation.gaps if _has_rows(g)]
    if not sizes or sizes[0] < 2:
        return ""
    mixes = _first_row_moves(scenario, subject, observation.actual, sizes[0])
    if mixes and _first_row_moves(scenario, reference, observation.expected, sizes[0]) is False:
        return " One row's result depends on the other rows of the batch."
    return ""


def _has_rows(gap: Gap) -> bool:
    return gap.kind == "value" and gap.errors is not None and "B" in gap.axes


def _first_row_moves(scenario: Scenario, who: Subject, before: Trace, batch: int) -> bool | None:
    def change_other_rows(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor) or leaf.dim() < 2 or len(leaf) != batch:
            return leaf
        return torch.cat(
            [leaf[:1], leaf[1:] * -0.7 if leaf.is_floating_point() else leaf[1:].flip(1)]
        )

    after = scenario.run(who, change_other_rows)
    if after.failure:
        return None
    return any(
        gap.errors is not None and bool((gap.errors.select(gap.axes.index("B"), 0) > 10).any())
        for gap in filter(_has_rows, find_gaps(scenario, before, after))
    )
