"""Sampling and generation. Right answers draw differently, so no check needs a given draw."""

import pytest
import torch
from cases import toy_model
from gradescope_utils.autograder_utils.decorators import visibility, weight

from autograder.checks import compare, draw

# 2 generates every non-zero number modulo 29, and the toy model doubles its sum at each step. So it
# walks along 1 2 4 8 16 3 6 12 24 19 9 18 7 14 28 27 ..., starting at its prompt's sum.
V = 29


def check_choice(B, V, lead, *temperature):
    """One token of each row leads the others by at least `lead`."""
    logits = draw(B, V).tanh() * lead + draw(B, 1) * lead
    logits[range(B), draw(B, V).argmax(dim=1)] += 3 * lead
    compare(lambda m: m.sample_tokens(logits, *temperature), returns="tokens[B]")


def check_frequencies(tenths, *temperature):
    """Over 4,000 draws, a share must stray by six standard deviations to round to another tenth."""
    scale = temperature[0] if temperature else 1
    logits = (scale * torch.tensor(tenths).log() - 1).repeat(4000, 1)

    def scenario(m):
        tokens = m.sample_tokens(logits, *temperature)
        return [round(int((tokens == token).sum()) / 400) for token in range(len(tenths))]

    compare(scenario, returns="tenths_of_the_draws_by_token")


def check_generate(prompts, lengths, eos, max_tokens, *temperature, lead=50.0):
    table, prompts, lengths = lead * torch.eye(V), torch.tensor(prompts), torch.tensor(lengths)
    compare(
        lambda m: m.generate(toy_model(m, table), prompts, lengths, eos, max_tokens, *temperature),
        returns="continuations",
    )


def check_generated_frequencies(*temperature):
    """Token 1 takes four fifths of 600 draws, six standard deviations from another fifth."""
    scale = temperature[0] if temperature else 1
    table = scale * torch.tensor([1, 4, 1e-15]).log().repeat(3, 1)
    prompts, lengths = torch.ones(600, 1, dtype=torch.long), torch.ones(600, dtype=torch.long)

    def scenario(m):
        rows = m.generate(toy_model(m, table), prompts, lengths, 2, 2, *temperature)
        return [round(sum(map(int, step)) / 120) for step in zip(*rows, strict=False)]

    compare(scenario, returns="fifths_of_the_draws_by_step")


@pytest.mark.part("sample_tokens")
class TestSampling:
    @weight(0.5)
    def test_greedy(self):
        """Temperature 0."""
        check_choice(6, 6, 0.1, 0)
        check_choice(1, 5, 0.1, 0.0)

    @weight(1)
    def test_warm(self):
        """How often each token is drawn at temperature 2."""
        check_frequencies([1, 3, 6], 2.0)

    @weight(0.5)
    @visibility("after_published")
    def test_cool(self):
        """How often each token is drawn at temperature 0.5."""
        check_frequencies([1, 1, 4, 1, 1, 1, 1], 0.5)

    @weight(0.5)
    @visibility("after_published")
    def test_default(self):
        """How often each token is drawn when no temperature is given."""
        check_frequencies([7, 1, 2])

    @weight(0.5)
    @visibility("after_published")
    def test_confident(self):
        """Each row has a token that is all but certain."""
        check_choice(5, 7, 1, 0.02)
        check_choice(1, 4, 50)


@pytest.mark.part("generate")
class TestGeneration:
    @weight(1)
    def test_one_prompt(self):
        """One prompt, which never reaches the end token."""
        check_generate([[3, 5, 1]], [3], 20, 5, 0.0, lead=0.5)

    @weight(1)
    def test_endings(self):
        """Rows that end at different steps."""
        check_generate([[1, 3], [1, 2], [5, 7], [4, 5]], [2, 2, 2, 2], 12, 7)

    @weight(0.5)
    def test_padding(self):
        """Prompts of different lengths."""
        check_generate([[2, 5, 9, 4], [1, 6, 2, 7], [3, 8, 8, 2]], [2, 4, 1], 20, 3)

    @weight(0.5)
    @visibility("after_published")
    def test_one_token(self):
        """A prompt of one token, and a limit of one."""
        check_generate([[6]], [1], 20, 1)

    @weight(1)
    @visibility("after_published")
    def test_all_together(self):
        """Padded prompts, early endings, and unusual ids for the end token."""
        prompts = [[7, 9, 3, 3, 1], [1, 4, 4, 2, 6], [20, 4, 5, 8, 2], [2, 2, 1, 1, 9]]
        check_generate(prompts, [2, 1, 3, 4], 6, 9, 0.04, lead=1.0)
        check_generate(prompts, [2, 1, 3, 4], 0, 3, 0.04, lead=1.0)

    @weight(1)
    @visibility("after_published")
    def test_temperature(self):
        """How often each token is drawn at two steps, with and without a temperature."""
        check_generated_frequencies(4.0)
        check_generated_frequencies()
