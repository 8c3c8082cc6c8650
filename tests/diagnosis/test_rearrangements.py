"""A moved bracket gives the other reading of a formula, however that is laid out."""

import ast

import pytest

from autograder.diagnosis.mutations import Code
from autograder.diagnosis.rearrangements import regroupings


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("torch.sqrt(a) + b", "torch.sqrt(a + b)"),
        ("((a + b)\n    .sqrt())", "a.sqrt() + b"),
        ("a + b / c", "(a + b) / c"),
        ("a.add_(b).sqrt_()", "a.sqrt_().add_(b)"),
    ],
)
def test_the_other_reading_is_offered(written, meant):
    code = Code(written)
    offered = regroupings(code, code.tree.body[0].value)
    assert meant in [ast.unparse(ast.parse(f"({text})")) for text in offered]
