"""Sampling and generation. Right answers draw differently, so no check needs a given draw."""

from statistics import fmean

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
        assert (tokens != tokens[0]).any(), "Rows with equal logits all drew the same token."
        return [round(int((tokens == token).sum()) / 400) for token in range(len(tenths))]

    compare(scenario, returns="shares_by_token")


def check_generate(prompts, lengths, eos, max_tokens, *temperature):
    """Every draw is all but certain, so a wrong temperature costs nothing here."""
    table, prompts, lengths = 50 * torch.eye(V), torch.tensor(prompts), torch.tensor(lengths)
    compare(
        lambda m: m.generate(toy_model(m, table), prompts, lengths, eos, max_tokens, *temperature),
        returns="continuations",
    )


def generate_by_chance(m, eos, max_tokens, *temperature):
    """At this temperature, unless it is 0, a fifth of the draws are 0 and the rest 1."""
    scale = temperature[0] if any(temperature) else 1
    rows = 150 if temperature == (0,) else 600  # some right answers take the rows one by one
    table = scale * torch.tensor([1, 4, 1e-15]).log().repeat(3, 1)
    prompts, lengths = torch.ones(rows, 1, dtype=torch.long), torch.ones(rows, dtype=torch.long)
    return m.generate(toy_model(m, table), prompts, lengths, eos, max_tokens, *temperature)


def fifths(hits):
    """Of 600, a share of four fifths must stray by six standard deviations to round to another."""
    return round(5 * fmean(map(int, hits)))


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
        check_choice(2, 1, 1)


@pytest.mark.part("generate")
class TestGeneration:
    @weight(1)
    def test_one_prompt(self):
        """One prompt, which never reaches the end token."""
        check_generate([[3, 5, 1]], [3], 20, 5, 0.0)

    @weight(1)
    def test_endings(self):
        """Rows that end at different steps, for certain and by chance."""
        check_generate([[1, 3], [1, 2], [5, 7], [4, 5]], [2, 2, 2, 2], 12, 7)
        compare(
            lambda m: fifths(len(row) == 0 for row in generate_by_chance(m, 1, 3)),
            returns="the share of rows that end at once",
        )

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
        # The end tokens 6 and 0 stand in prompts too, and the third row draws 0 at every step.
        prompts = [[10, 6, 3, 3, 1], [1, 4, 4, 2, 6], [20, 4, 5, 8, 2], [6, 0, 1, 2, 9]]
        check_generate(prompts, [2, 1, 3, 4], 6, 9, 0.7)
        check_generate(prompts, [2, 1, 3, 4], 0, 3, 0.7)

    @weight(1)
    def test_temperature(self):
        """How often the likeliest token is drawn at two steps, at three temperatures."""

        def scenario(m):
            runs = [generate_by_chance(m, 2, 2, temperature) for temperature in (0.25, 4.0, 0.0)]
            return [[fifths(step) for step in zip(*rows, strict=False)] for rows in runs]

        compare(scenario, returns="its share at 0.25, its share at 4, its share at 0")
