import pytest
from gradescope_utils.autograder_utils.decorators import visibility, weight
from scripts import SAYS_MORE, saying, spelt, tangled

from autograder.checks import compare

pytestmark = pytest.mark.part("greedy_decode")


def check(scripts, max_length, packed=False):
    def scenario(m):
        decoder = m.kit.ScriptedDecoder(*scripts)
        rows = m.greedy_decode(decoder, decoder.first_state(packed), max_length)
        assert hasattr(rows, "__len__"), "Return a list that holds one list of ids for each row."
        return {f"row {index}": spelt(row) for index, row in enumerate(rows)}

    compare(scenario, returns="translations")


@weight(1.5)
def test_same_length():
    """Rows that end on the same step."""
    check([saying("c a c"), saying("c d b")], max_length=6)


@weight(2)
def test_different_lengths():
    """Rows that end on different steps, and one that is cut off."""
    check([saying("b c"), saying("d d a c b d c"), saying("c"), saying("a b d c")], max_length=6)


@weight(1)
@visibility("after_published")
def test_one():
    """A batch of one, whose state is a single tensor of integers."""
    check([saying("d b b c")], max_length=9, packed=True)


@weight(1.5)
@visibility("after_published")
def test_limit():
    """Rows that reach max_length, a max_length of 1, and an empty translation."""
    check([saying("b c d"), saying("d c"), saying(""), saying("c b d a")], max_length=3)
    check([saying("c a"), saying("d")], max_length=1)


@weight(1)
@visibility("after_published")
def test_many_choices():
    """Close choices, a row that chooses id 0, and rows that say more after their end token."""
    close = [tangled(number, depth=3) for number in range(6)]
    check([SAYS_MORE, saying("c <pad> b"), *close], max_length=7)
