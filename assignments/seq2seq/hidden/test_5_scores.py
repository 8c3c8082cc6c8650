import pytest
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw


def check(name, *arguments, gradients=True):
    compare(lambda m: getattr(m, name)(*arguments), returns="scores[B, S]", gradients=gradients)


@pytest.mark.part("dot_score")
class TestDot:
    @weight(0.5)
    def test_values(self):
        """All sizes different."""
        check("dot_score", draw(3, 7), draw(3, 5, 7), gradients=False)

    @weight(1)
    def test_equal_sizes(self):
        """All sizes equal, with gradients."""
        check("dot_score", draw(4, 4), draw(4, 4, 4))

    @weight(0.5)
    @visibility("after_published")
    def test_gradients(self):
        """More rows than positions, with gradients."""
        check("dot_score", draw(6, 9, scale=2), draw(6, 2, 9, scale=2))

    @weight(1)
    @visibility("after_published")
    def test_one(self):
        """A batch of one, a single key, and a single feature."""
        check("dot_score", draw(1, 7), draw(1, 5, 7))
        check("dot_score", draw(3, 7), draw(3, 1, 7))
        check("dot_score", draw(3, 1), draw(3, 5, 1))


@pytest.mark.part("cosine_score")
class TestCosine:
    @weight(1)
    def test_values(self):
        """All sizes different, with gradients."""
        check("cosine_score", draw(3, 7), draw(3, 5, 7))

    @weight(0.5)
    def test_zero_vectors(self):
        """A query and a key that are all zeros."""
        query, keys = draw(3, 7), draw(3, 5, 7)
        query[1] = keys[2, 4] = 0
        check("cosine_score", query, keys, gradients=False)

    @weight(1)
    @visibility("after_published")
    def test_equal_sizes(self):
        """All sizes equal, and vectors shorter than 1."""
        check("cosine_score", draw(6, 6, scale=0.3), draw(6, 6, 6, scale=0.3), gradients=False)

    @weight(0.5)
    @visibility("after_published")
    def test_one(self):
        """A batch of one, and a single key."""
        check("cosine_score", draw(1, 7), draw(1, 5, 7))
        check("cosine_score", draw(3, 7), draw(3, 1, 7))


@pytest.mark.part("general_score")
class TestGeneral:
    def check(self, B, S, Q, K, gradients=True):
        W_s = draw(Q, K, scale=Q**-0.5)
        check("general_score", draw(B, Q), draw(B, S, K), W_s, gradients=gradients)

    @weight(1)
    def test_square_matrix(self):
        """Queries and keys of the same size."""
        self.check(B=3, S=5, Q=7, K=7, gradients=False)

    @weight(1)
    def test_different_sizes(self):
        """All sizes different, with gradients."""
        self.check(B=3, S=5, Q=6, K=7)

    @weight(1)
    @visibility("after_published")
    def test_equal_sizes(self):
        """All sizes equal, with gradients."""
        self.check(B=4, S=4, Q=4, K=4)

    @weight(1)
    @visibility("after_published")
    def test_one(self):
        """A batch of one, a single key, and a single feature."""
        self.check(B=1, S=5, Q=7, K=4)
        self.check(B=3, S=1, Q=7, K=4)
        self.check(B=3, S=5, Q=1, K=1)


@pytest.mark.part("additive_score")
class TestAdditive:
    def check(self, B, S, Q, K, A, gradients=True):
        weights = draw(A, Q, scale=Q**-0.5), draw(A, K, scale=K**-0.5), draw(A)
        check("additive_score", draw(B, Q), draw(B, S, K), *weights, gradients=gradients)

    @weight(1)
    def test_equal_sizes(self):
        """All sizes equal."""
        self.check(B=4, S=4, Q=4, K=4, A=4, gradients=False)

    @weight(1)
    def test_different_sizes(self):
        """All sizes different, with gradients."""
        self.check(B=3, S=5, Q=6, K=7, A=4)

    @weight(1)
    @visibility("after_published")
    def test_square_matrices(self):
        """Square matrices, with gradients."""
        self.check(B=5, S=2, Q=6, K=6, A=6)

    @weight(1)
    @visibility("after_published")
    def test_one(self):
        """A batch of one, and a single key."""
        self.check(B=1, S=5, Q=7, K=4, A=3)
        self.check(B=3, S=1, Q=7, K=4, A=5)
