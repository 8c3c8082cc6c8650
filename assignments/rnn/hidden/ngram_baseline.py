"""The count model whose perplexity is shown beside the RNN's."""

import math
from collections import Counter
from itertools import pairwise

DISCOUNT = 0.75


def bigrams(sentences):
    return [pair for text in sentences for pair in pairwise(["<s>", *text.split(), "</s>"])]


def kneser_ney(sentences, vocab_size):
    """Returns P(word | previous) of an interpolated Kneser-Ney bigram model."""
    pairs = Counter(bigrams(sentences))
    seen = Counter(previous for previous, _ in pairs.elements())
    followers = Counter(previous for previous, _ in pairs)
    leaders = Counter(word for _, word in pairs)

    def probability(previous, word):
        # Adding one leaves some probability for a word that training never showed.
        novel = (leaders[word] + 1) / (len(pairs) + vocab_size)
        if not seen[previous]:
            return novel
        kept = max(pairs[previous, word] - DISCOUNT, 0)
        return (kept + DISCOUNT * followers[previous] * novel) / seen[previous]

    return probability


def bigram_perplexity(train, test, vocab_size):
    probability = kneser_ney(train, vocab_size)
    losses = [-math.log(probability(*pair)) for pair in bigrams(test)]
    return math.exp(sum(losses) / len(losses))
