import textwrap

import pytest

from autograder.audit.mutants import make_mutants
from autograder.course.assignment import load_assignment


@pytest.fixture
def mutants_of(toy_course):
    """The mutants of a solution whose `step` has the given body, by id."""

    def make(body, before="", docstring="One step."):
        marked = f'"""{docstring}"""\n# BEGIN SOLUTION\n{body}\n# END SOLUTION\n'
        source = f"{before}def step(x, y, n):\n{textwrap.indent(marked, '    ')}"
        (toy_course / "solutions/toy/toy.py").write_text(source, encoding="utf-8")
        return {mutant.id: mutant for mutant in make_mutants(load_assignment(toy_course, "toy"))}

    return make


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return x + y", "x + y -> x - y"),
        ("return x + y", "x + y -> x"),
        ("return x @ y", "x @ y -> y @ x"),
        ("return x @ y.T", "y.T -> y"),
        ("return x < y", "x < y -> x <= y"),
        ("return x[~y]", "~y -> y"),
        ("return x if y is None else y", "y is None -> y is not None"),
        ("return x.sum(dim=-1)", "x.sum(dim=-1) -> x.sum(dim=-2)"),
        ("return x.sum(1, keepdim=True)", "x.sum(1, keepdim=True) -> x.sum(1, keepdim=False)"),
        ('return x.fill_(float("-inf"))', 'float("-inf") -> 0.0'),
        ('return einsum("bq,qk->bk", x)', 'einsum("bq,qk->bk", x) -> einsum("bq,kq->bk", x)'),
        ("return x[:, n]", "x[:, n] -> x[:, n - 1]"),
        ("return x[:, n]", "x[:, n] -> x[n, :]"),
        ("return x[:, 1:]", "x[:, 1:] -> x[:, :]"),
        ("return list(range(n))", "range(n) -> range(n - 1)"),
        ("return f(x, y)", "f(x, y) -> f(y, x)"),
        ("return f(x, h0=y)", "f(x, h0=y) -> f(x)"),
        ("return torch.cat([x, y])", "[x, y] -> [y, x]"),
        ("return torch.tanh(x)", "torch.tanh(x) -> x"),
        ("return x.tanh()", "x.tanh() -> x"),
        ("x += y\nreturn x", "x += y -> x = y"),
        ("x = x.tanh()\nreturn x", "x = x.tanh() -> pass"),
        ("if n > 3:\n    x.zero_()\nreturn x", "n > 3 -> False"),
        ("h = x * y\nreturn h", "x * y -> (x * y).detach()"),
        ("return x, y", "return x, y -> return x, y.detach()"),
    ],
)
def test_each_kind_of_slip_is_made(mutants_of, body, expected):
    assert expected in mutants_of(body)


@pytest.mark.parametrize(
    ("body", "harmless"),
    [
        ("return x + y", "y + x"),
        ("return x * y", "y * x"),
        ("return x.transpose(0, 1)", "transpose(1, 0)"),
        ("return torch.maximum(x, y)", "maximum(y, x)"),
        ("return x.sum(dim=(0, 2))", "(2, 0)"),
        ("y = y.to(x.device)\nreturn y", "pass"),
        ("return torch.ones(n, device=device(0))", "device(1)"),
    ],
)
def test_edits_that_change_nothing_are_not_made(mutants_of, body, harmless):
    mutants = mutants_of(body)
    assert mutants
    assert not [name for name in mutants if harmless in name]


def test_an_operand_keeps_its_brackets_when_it_moves(mutants_of):
    mutants = mutants_of("return n / (x - y)")
    values = set()
    for name in ("n / (x - y) -> (x - y) / n", "n / (x - y) -> n * (x - y)"):
        module = {}
        exec(mutants[name].source, module)
        values.add(module["step"](7, 1, 2))
    assert values == {3, 12}


def test_ids_survive_edits_elsewhere(mutants_of):
    original = mutants_of("return x.sum(dim=1) - y")
    edited = mutants_of(
        "n = n * 3  # é\nreturn x.sum(dim=1) - y",
        before="import torch\n\n\n",
        docstring="Gives x.sum(dim=1) less y.",
    )
    assert original.keys() < edited.keys()


def test_the_same_edit_in_two_places_gets_two_ids(mutants_of):
    mutants = mutants_of("x = x.exp()\ny = x.exp()\ny.zero_()\ny.zero_()\nreturn y")
    assert {"x = x.exp() -> x = x", "y = x.exp() -> y = x"} <= mutants.keys()
    assert {"y.zero_() -> pass", "y.zero_() -> pass (#2)"} <= mutants.keys()


def test_an_edit_after_an_accent_lands_in_its_place(mutants_of):
    mutant = mutants_of('return {"é": x - y}')["x - y -> x + y"]
    assert 'return {"é": x + y}\n' in mutant.source


def test_given_code_is_left_alone_and_a_marked_helper_belongs_to_its_caller(mutants_of):
    given = "def given(x):\n    return x + 1\n"
    helper = "# BEGIN SOLUTION\ndef helper(x):\n    return x - 1\n# END SOLUTION\n"
    mutants = mutants_of("return helper(given(x))", before=given + helper).values()
    assert {(each.definition, each.parts) for each in mutants} == {
        ("helper", ("step",)),
        ("step", ("step",)),
    }
