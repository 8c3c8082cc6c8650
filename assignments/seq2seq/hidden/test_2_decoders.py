import pytest
from decoders import check_chosen_rows, check_first_step, check_three_steps
from gradescope_utils.autograder_utils.decorators import visibility, weight


class WithoutAttention:
    name: str

    def build(self, m, *sizes):
        return getattr(m, self.name)(*sizes)

    @weight(1)
    def test_first_step(self):
        """The first step."""
        check_first_step(self.build, [2, 5, 3], 5, attends=False)

    @weight(1.5)
    def test_three_steps(self):
        """Three steps, with gradients."""
        check_three_steps(self.build, [2, 5, 3, 4], 5, attends=False, gradients=True)

    @weight(0.5)
    def test_chosen_rows(self):
        """Decoding can go on from any rows of a state."""
        check_chosen_rows(self.build)

    @weight(1)
    @visibility("after_published")
    def test_equal_sizes(self):
        """All sizes equal."""
        check_three_steps(self.build, [3, 3, 3], 3, attends=False, sizes=(3, 3, 3))

    @weight(1)
    @visibility("after_published")
    def test_one(self):
        """A batch of one with a source of one token, with gradients."""
        check_three_steps(self.build, [1], 1, attends=False, gradients=True)


@pytest.mark.part("plain_decoder")
class TestPlain(WithoutAttention):
    name = "PlainDecoder"


@pytest.mark.part("context_decoder")
class TestContext(WithoutAttention):
    name = "ContextDecoder"
