"""A ban is enforced, under the name of what was called, or refused when the course is opened."""

from dataclasses import replace

import pytest
from msgspec import structs

from autograder.errors import CourseError
from autograder.judge.client import Grader
from autograder.judge.jobs import Selection
from autograder.sandbox.bans import check_bans
from tests.judge.answers import answer, feedback, outcomes

BANS = (
    *("AdamW", "torch.optim.SGD", "lr_scheduler.CosineAnnealingLR", "clip_grad_norm_", "nn.LSTM"),
    *("RNNCell", "rnn_relu_cell", "nn.MultiheadAttention", "F.dropout", "from_numpy"),
    *("Categorical", "convolve", "np.dot", "np.matmul", "numpy.maximum", "heapq.nlargest"),
)
TOP = """
import heapq, numpy as np
from numpy import convolve as slide
from torch.optim import _functional as functional
from torch.optim.sgd import sgd
from torch.nn.utils.clip_grad import clip_grad_norm_ as clip
z, a, weights = torch.zeros(1, 2), np.ones(2), [torch.ones(1, requires_grad=True)]
made_at_load = torch.optim.AdamW(weights)
class Dropout(nn.Module):
    def forward(self, x): return x
class Mine(torch.optim.SGD): pass
"""
CALLS = {
    "made_at_load.step()": "torch's AdamW,",
    "sgd([], [], [])": "torch's sgd,",
    "functional.adamw([])": "torch's adamw,",
    "Mine(weights)": "torch's SGD,",
    "torch.optim.lr_scheduler.CosineAnnealingLR(made_at_load, 2)": "torch's CosineAnnealingLR,",
    "clip(weights, 1)": "torch's clip_grad_norm_,",
    "nn.LSTM(2, 2)(z)": "torch's LSTM,",
    "nn.RNNCell(2, 2)(z)": "torch's RNNCell,",
    "torch.rnn_tanh_cell(z, z, z, z)": "torch's rnn_tanh_cell,",
    "nn.TransformerEncoderLayer(2, 1)(z)": "torch's MultiheadAttention,",
    "nn.Dropout()(z)": "torch's Dropout,",
    "torch.from_numpy(a)": "torch's from_numpy,",
    "torch.distributions.Categorical(logits=z)": "torch's Categorical,",
    "slide(a, a)": "NumPy's convolve,",
    "np.dot(a, a)": "NumPy's dot,",
    "a.dot(a)": "NumPy's dot,",
    "np.maximum.accumulate(a)": "NumPy's maximum,",
    "heapq.nlargest(1, [1])": "heapq's nlargest,",
    "pass": "NumPy's matmul,",  # the solution's own `@`
}
STEP = Selection(parts=("step",), skip_training=True)


@pytest.fixture(scope="module")
def banning(toy):
    with Grader(replace(toy, manifest=structs.replace(toy.manifest, banned=BANS))) as grader:
        yield grader


def without_the_operator(source):
    return source.replace("h_prev @ U.T", "h_prev.mm(U.T)")


@pytest.mark.parametrize("call", CALLS)
def test_a_banned_call_is_named_as_it_was_made(toy, banning, call):
    # The import of an optimizer's helpers is slow, so only the cases about them pay for it.
    top = TOP if "made_at_load" in call else TOP.replace("made_at_load =", "#")
    source = answer(toy, top=top, step=call)
    report = banning.grade_source(source if call == "pass" else without_the_operator(source), STEP)
    assert outcomes(report, "step") == {"forbidden"}
    assert f"uses {CALLS[call]}" in feedback(report, "step")


def test_what_only_resembles_a_banned_call_is_allowed(toy, banning):
    calls = "Dropout()(z); nn.LSTM(2, 2); np.linalg.norm(a); np.polymul(a, a); z[0].dot(z[0])"
    source = answer(toy, top=TOP.replace("made_at_load =", "#"), step=calls)
    assert outcomes(banning.grade_source(without_the_operator(source), STEP), "step") == {"passed"}


def test_an_answer_that_is_the_banned_function_itself_is_noticed(toy, grader):
    source = (
        toy.solution + "\nimport functools\nnormalise = functools.partial(torch.softmax, dim=1)"
    )
    report = grader.grade_source(source, Selection(skip_training=True))
    assert outcomes(report, "normalise") == {"forbidden"}


def test_all_bans_that_cannot_be_enforced_are_refused_at_once():
    refused = [
        "scaled_dot_product_atention",
        "nn.LSTMM",
        "is_cuda",
        "np.ndarray",
        "torch.nn",
        "a.b",
    ]
    with pytest.raises(CourseError) as refusal:
        check_bans([*BANS, *refused])
    assert all(f"`{name}`" in str(refusal.value) for name in refused)
    assert not any(f"`{name}`" in str(refusal.value) for name in BANS)
    assert "is it `scaled_dot_product_attention`?" in str(refusal.value)


def test_a_course_with_a_misspelt_ban_grades_nobody(toy):
    misspelt = replace(toy, manifest=structs.replace(toy.manifest, banned=("sofmax",)))
    with Grader(misspelt) as grader, pytest.raises(CourseError, match="sofmax"):
        grader.grade_source(toy.solution)


# None of these is a built-in method of tensors, so no function mode watches for them.
WITHOUT_A_MODE = ("RNNCell", "gelu", "backward", "nn.LayerNorm")
BACK_DOORS = {
    "torch._VF.rnn_tanh_cell(z, z, z, z)": "rnn_tanh_cell",
    "torch._C._VariableFunctions.rnn_relu_cell(z, z, z, z)": "rnn_relu_cell",
    "torch.ops.aten.rnn_tanh_cell(z, z, z, z)": "rnn_tanh_cell",
    "torch.ops.aten.gelu.default(z)": "gelu",
    "torch._C._nn.gelu(z)": "gelu",
    "torch._C._nn.gelu_(z)": "gelu",
    "nn.GELU()(z)": "GELU",
    "torch.native_layer_norm(z, [1], None, None, 0.1)": "native_layer_norm",
    "z.requires_grad_().sum().backward()": "backward",
    "try: torch._VF.layer_norm(z, [1])\nexcept BaseException: pass": "layer_norm",
}


@pytest.fixture(scope="module", params=[WITHOUT_A_MODE, (*WITHOUT_A_MODE, "cumprod")])
def guarding(toy, request):
    manifest = structs.replace(toy.manifest, banned=request.param)
    with Grader(replace(toy, manifest=manifest)) as grader:
        yield grader


@pytest.mark.parametrize("call", BACK_DOORS)
def test_a_private_name_is_no_way_round_a_ban(toy, guarding, call):
    report = guarding.grade_source(answer(toy, top="z = torch.zeros(1, 1)", step=call), STEP)
    assert outcomes(report, "step") == {"forbidden"}
    assert f"uses torch's {BACK_DOORS[call]}," in feedback(report, "step")


def test_other_operators_still_work_under_their_private_names(toy, guarding):
    calls = "z = 1 - torch._VF.tanh(torch.ones(1, 1)); torch.ops.aten.add(torch.block_diag(z), z)"
    calls += "; torch.optim.SGD([z], 0.1).step()"
    assert outcomes(guarding.grade_source(answer(toy, step=calls), STEP), "step") == {"passed"}
