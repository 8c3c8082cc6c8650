import pytest
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw, draw_ids

WEIGHTS = "first_weight, first_bias, second_weight, second_bias"


@pytest.mark.part("ffnn")
class TestNetwork:
    @weight(2)
    def test_logits(self):
        """The logits of a batch."""
        x = draw(3, 6)
        compare(lambda m: m.FFNN(6, 7, 5)(x), returns="z[B, C]")

    @weight(1.5)
    def test_equal_sizes(self):
        """Logits and gradients when all sizes are equal."""
        x = draw(6, 6)
        compare(lambda m: m.FFNN(6, 6, 6)(x), returns="z[B, C]", gradients=True)

    @weight(1)
    def test_probabilities(self):
        """The probabilities of a batch."""
        x = draw(3, 6)
        compare(lambda m: m.FFNN(6, 7, 5).probabilities(x), returns="y[B, C]")

    @weight(1.5)
    @visibility("after_published")
    def test_two_leading_axes(self):
        """Logits and gradients for an input with two leading axes."""
        x = draw(3, 4, 6, scale=3.0)
        compare(lambda m: m.FFNN(6, 7, 5)(x), returns="z[B, T, C]", gradients=True)

    @weight(1)
    @visibility("after_published")
    def test_probabilities_with_two_leading_axes(self):
        """Probabilities and gradients for an input with two leading axes."""
        x = draw(3, 4, 6)
        compare(lambda m: m.FFNN(6, 7, 5).probabilities(x), returns="y[B, T, C]", gradients=True)

    @weight(1)
    @visibility("after_published")
    def test_small_shapes(self):
        """One model on a batch of one, then on a single vector."""
        row, vector = draw(1, 6), draw(6)

        def scenario(m):
            model = m.FFNN(6, 7, 5)
            return model(row), model(vector)

        compare(scenario, returns="z_of_row, z_of_vector")


def take_steps(m, model, batches, learning_rate):
    """The losses that `train_step` returns, then the model's weights."""
    losses = [m.train_step(model, m.kit.toy_loss, *batch, learning_rate) for batch in batches]
    return *losses, *model.state_dict().values()


def draw_batch(size):
    return draw(size, 4), draw_ids(5, size)


@pytest.mark.part("train_step")
class TestTrainStep:
    @weight(1)
    def test_loss(self):
        """The loss that a step returns."""
        batches = [draw_batch(3)]
        compare(lambda m: take_steps(m, m.kit.ToyModel(4, 5), batches, 0.2)[0], returns="loss")

    @weight(2.5)
    def test_update(self):
        """The weights after one step."""
        batches = [draw_batch(3)]
        compare(lambda m: take_steps(m, m.kit.ToyModel(4, 5), batches, 0.2)[1:], returns=WEIGHTS)

    @weight(2)
    def test_two_steps(self):
        """The weights after two steps."""
        batches = [draw_batch(3), draw_batch(6)]
        compare(lambda m: take_steps(m, m.kit.ToyModel(4, 5), batches, 0.1)[2:], returns=WEIGHTS)

    @weight(1.5)
    @visibility("after_published")
    def test_earlier_gradients(self):
        """A model that already holds gradients."""
        batches = [draw_batch(3)]

        def scenario(m):
            model = m.kit.ToyModel(4, 5)
            m.kit.leave_gradients(model)
            return take_steps(m, model, batches, 0.3)[1:]

        compare(scenario, returns=WEIGHTS)

    @weight(1)
    @visibility("after_published")
    def test_frozen_layer(self):
        """A model whose first layer is frozen."""
        batches = [draw_batch(3)]
        compare(
            lambda m: take_steps(m, m.kit.ToyModel(4, 5, freeze_first=True), batches, 0.3)[1:],
            returns=WEIGHTS,
        )

    @weight(0.5)
    @visibility("after_published")
    def test_frozen_layer_with_earlier_gradients(self):
        """A layer that was frozen after a backward pass."""
        batches = [draw_batch(3)]

        def scenario(m):
            model = m.kit.ToyModel(4, 5, freeze_first=True)
            m.kit.leave_gradients(model)
            return take_steps(m, model, batches, 0.3)[1:]

        compare(scenario, returns=WEIGHTS)

    @weight(0.5)
    @visibility("after_published")
    def test_unused_layer(self):
        """A model with a layer that the loss does not depend on."""
        batches = [draw_batch(3)]
        compare(
            lambda m: take_steps(m, m.kit.ToyModel(4, 5, spare=True), batches, 0.3)[1:],
            returns=f"{WEIGHTS}, unused_weight",
        )

    @weight(1)
    @visibility("after_published")
    def test_batches_of_one(self):
        """Losses and weights over two batches of one."""
        batches = [draw_batch(1), draw_batch(1)]
        compare(
            lambda m: take_steps(m, m.kit.ToyModel(4, 5), batches, 0.05),
            returns=f"first_loss, second_loss, {WEIGHTS}",
        )
