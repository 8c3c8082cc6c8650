"""Scripts for the kit's ScriptedDecoder. None depends on the seed, so their margins always hold."""

import itertools
import random

from seq2seq_kit import TOY

HANDOUT = {
    "<s>": {"a": 0.5, "b": 0.4, "</s>": 0.1},
    "<s> a": {"c": 0.5, "d": 0.3, "</s>": 0.2},
    "<s> b": {"</s>": 0.9, "c": 0.1},
    "<s> a c": {"</s>": 1.0},
}


def saying(sentence):
    """A script whose likeliest token follows `sentence` at every step, and then ends it."""
    words = sentence.split()
    script = {}
    for position, word in enumerate([*words, "</s>"]):
        rival = "b" if word == "</s>" else "</s>"
        script[" ".join(["<s>", *words[:position]])] = {word: 0.6, rival: 0.4}
    return script


# What follows its first end token is certain, and so would raise a score per token.
SAYS_MORE = {**saying("b"), "<s> b </s>": {"c": 1.0}, "<s> b </s> c": {"</s>": 1.0}}


def tangled(number, depth=4):
    """A script with other probabilities after every prefix of up to `depth` words."""
    generator = random.Random(number)
    script = {}
    for length in range(depth + 1):
        for prefix in itertools.product("abc", repeat=length):
            odds = {word: 0.02 + generator.random() ** 2 for word in ["a", "b", "c", "</s>"]}
            odds["</s>"] *= 0.2 + 0.3 * length
            total = sum(odds.values())
            script[" ".join(["<s>", *prefix])] = {word: odd / total for word, odd in odds.items()}
    return script


def spelt(ids):
    """Token ids as text, which reads better in a report than numbers do."""
    try:
        return " ".join(TOY.words[index] for index in ids)
    except (TypeError, IndexError):
        raise AssertionError("A translation must be a list of token ids, each an int.") from None
