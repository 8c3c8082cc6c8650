import pytest
from decoders import check_chosen_rows, check_first_step, check_order, check_three_steps
from gradescope_utils.autograder_utils.decorators import visibility, weight


class WithAttention:
    name: str
    token_moves_weights: bool

    def with_toy(self, m, *sizes):
        return getattr(m, self.name)(*sizes, m.kit.toy_score)

    def with_dot(self, m, *sizes):
        return getattr(m, self.name)(*sizes, m.dot_score)

    def with_general(self, m, *sizes):
        return getattr(m, self.name)(*sizes, m.GeneralScore(sizes[-1]))

    @weight(1)
    def test_first_step(self):
        """The first step, with the dot score and without padding."""
        check_first_step(self.with_dot, [5, 5, 5], 5, attends=True)

    @weight(0.5)
    def test_order(self):
        """The order of attending and updating."""
        check_order(self.with_toy, self.token_moves_weights)

    @weight(2)
    def test_three_steps(self):
        """Three steps over padded sources, with the kit's toy score and gradients."""
        check_three_steps(self.with_toy, [2, 5, 3, 4], 5, attends=True, gradients=True)

    @weight(0.5)
    def test_chosen_rows(self):
        """Decoding can go on from any rows of a state."""
        check_chosen_rows(self.with_toy)

    @weight(1.5)
    @visibility("after_published")
    def test_equal_sizes(self):
        """All sizes equal, without padding."""
        check_three_steps(self.with_toy, [3, 3, 3], 3, attends=True, sizes=(3, 3, 3))

    @weight(1)
    @visibility("after_published")
    def test_one(self):
        """A batch of one, and sources of one token."""
        check_three_steps(self.with_toy, [4], 4, attends=True)
        check_three_steps(self.with_toy, [1, 1], 1, attends=True)

    @weight(1.5)
    @visibility("after_published")
    def test_learnt_score(self):
        """The general score, and padding on every row, with gradients."""
        check_three_steps(self.with_general, [4, 2], 8, attends=True, gradients=True)


@pytest.mark.part("attention_decoder")
class TestLecture(WithAttention):
    name = "AttentionDecoder"
    token_moves_weights = False


@pytest.mark.part("luong_decoder")
class TestLuong(WithAttention):
    name = "LuongDecoder"
    token_moves_weights = True
