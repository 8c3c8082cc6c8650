"""Lines and examples in a package whose checks take sizes, caches and live scenarios."""

from pathlib import Path

import pytest

from autograder.course.assignment import load_assignment
from autograder.judge.client import Grader
from autograder.judge.jobs import Selection
from tests.diagnosis.home import edited, keeps_its_promise, quoted_lines, shown

WRONG = {
    "causal_mask": {"arange(num_keys - num_queries, num_keys,": "arange(num_queries,"},
    "multi_head": {"start = 0 if cache is None else cache.length": "start = 0"},
    "clip_gradients": {"gradient.square().sum()": "gradient.abs().sum()"},
    "dropout": {"rand_like": "randn_like"},  # a share of 30,000 draws
    "block": {"h + self.dropout(self.down(hidden))": "h + self.down(hidden)"},  # a quoted width
}
TURN = "return torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1).flatten(-2)"
FILLED = """y = torch.empty_like(x)
    y[..., 0::2] = a * cos - b * sin
    y[..., 1::2] = a * sin + b * cos
    return y"""
# The part, the edits, and some text of the line to be shown. None has a name in mistakes.toml.
SLIPS = {
    "a number for a variable": (
        "multi_head",
        {"rotate(queries, start), rotate(keys, start)": "rotate(queries, 0), rotate(keys, start)"},
        "rotate(queries, 0)",
    ),
    "a bracket": ("adamw", {'v_hat.sqrt() + group["eps"]': '(v_hat + group["eps"]).sqrt()'}, "eps"),
    "indentation": (
        "language_model",
        {"return self.norm(x) @": "    x = self.norm(x)\n        return x @"},
        "x = self.norm(x)",
    ),
    "an overwritten variable": (
        "block",
        {
            "attended, _ = self.attention(self.norm_1(x),": (
                "x = self.norm_1(x)\n        attended, _ = self.attention(x,"
            )
        },
        "x = self.norm_1(x)",
    ),
    "a setting that is written out": ("layer_norm", {"+ self.eps)": "+ 1e-5)"}, "1e-5"),
    "a default of torch's": (
        "multi_head",
        {"to_output = nn.Linear(width, width, bias=False)": "to_output = nn.Linear(width, width)"},
        "self.to_output = ",
    ),
    "a kept argument": ("multi_head", {".weight.copy_(W_k)": ".weight.data = W_k"}, "= W_k"),
    "a large argument": ("dropout", {"x * kept / (1": "x.mul_(kept) / (1"}, "mul_"),
    "an edit that would only cancel it": (
        "rotate",
        {"a * cos - b * sin, a * sin + b * cos": "a * cos + b * sin, b * cos - a * sin"},
        "a * cos + b * sin",
    ),
    "beside uninitialised memory": ("rotate", {TURN: FILLED, "= base **": "= 1e4 **"}, "1e4"),
}
# Each of these gives the right values on a first call on the CPU.
EASILY_MISSED = {
    "causal_mask": {"    key_positions = ": "    device = None\n    key_positions = "},
    "multi_head": {"cache.extend(keys, values)": "cache.extend(keys.detach(), values.detach())"},
    "rotate": {"= base **": "= vars(rotate).setdefault(str((length, width, start)), base) **"},
}


@pytest.fixture(scope="module")
def assignment():
    return load_assignment(Path(__file__).parents[2], "transformer")


@pytest.fixture(scope="module")
def grader(assignment):
    with Grader(assignment, device="cpu") as grader:
        yield grader


@pytest.mark.parametrize("part", WRONG)
def test_the_example_keeps_its_promise(assignment, grader, part, tmp_path):
    wrong = edited(assignment, WRONG[part])
    script = shown(grader.grade_source(wrong, Selection(parts=(part,))), part, "example")
    assert keeps_its_promise(script, assignment, wrong, [assignment.solution_sources], tmp_path)


def test_a_step_that_is_left_out_is_named_and_no_right_line_is_blamed(assignment, grader):
    wrong = edited(assignment, {"not self.training": "not self.train"})
    report = grader.grade_source(wrong, Selection(parts=("dropout",)))
    assert shown(report, "dropout", "mistakes") == ["dropout_in_eval"]
    assert shown(report, "dropout", "lines") is None


def test_a_result_that_is_thrown_away_is_pointed_at(assignment, grader):
    wrong = edited(assignment, {"keys, values = cache.extend(": "cache.extend("})
    report = grader.grade_source(wrong, Selection(parts=("multi_head",)))
    assert "cache.extend" in quoted_lines(report, "multi_head", wrong)


@pytest.mark.parametrize("slip", SLIPS)
def test_the_faulty_line_is_shown(assignment, grader, slip):
    part, edits, text = SLIPS[slip]
    wrong = edited(assignment, edits)
    report = grader.grade_source(wrong, Selection(parts=(part,)))
    assert text in quoted_lines(report, part, wrong)


@pytest.mark.parametrize("part", EASILY_MISSED)
def test_a_mistake_that_is_easily_missed_costs_points(assignment, grader, part):
    wrong = edited(assignment, EASILY_MISSED[part])
    report = grader.grade_source(wrong, Selection(parts=(part,)))
    assert "wrong" in {result.outcome for result in report.results}
