"""Turns the corpora into the datasets that students and the training checks use."""

import re
from collections import Counter
from typing import Any

SPECIAL_TOKENS = ["<s>", "</s>", "<unk>"]
LONGEST_SENTENCE = 10
LM_SIZES = {"train": 40_000, "dev": 1000, "heldout": 1000}
# The handout has students rebuild this vocabulary with the same count.
LM_MIN_COUNT = 25
SENTIMENT_MIN_COUNT = 2
# Ratings run from -4 to 4. Those nearer to 0 than this are neither positive nor negative.
CLEAR_RATING = 0.5

Rows = list[dict[str, str]]


def prepare(corpora: dict[str, Any]) -> dict[str, Any]:
    english = {
        split: short_sentences(getattr(corpora["tatoeba"], split), size)
        for split, size in LM_SIZES.items()
    }
    reviews = {split: labelled(getattr(corpora["reviews"], split)) for split in LM_SIZES}
    return {
        "lm_words": word_list(list(english["train"]), LM_MIN_COUNT),
        "lm_train": list(english["train"]),
        "lm_dev": list(english["dev"]),
        "heldout_lm": list(english["heldout"]),
        "attribution": {f"lm_{split}": list(english[split].values()) for split in ("train", "dev")},
        "sentiment_words": word_list(reviews["train"]["sentences"], SENTIMENT_MIN_COUNT),
        "sentiment_train": reviews["train"],
        "sentiment_dev": reviews["dev"],
        "heldout_sentiment": reviews["heldout"],
    }


def tokenise(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)*|[^\w\s]", text.lower())


def short_sentences(rows: Rows, count: int) -> dict[str, str]:
    """The first `count` different short sentences, each with its attribution."""
    found: dict[str, str] = {}
    for row in rows:
        tokens = tokenise(row["english"])
        if len(tokens) <= LONGEST_SENTENCE:
            found.setdefault(" ".join(tokens), row["attribution"])
        if len(found) == count:
            break
    return found


def labelled(rows: Rows) -> dict[str, list[Any]]:
    clear = [row for row in rows if abs(float(row["sentiment"])) >= CLEAR_RATING]
    return {
        "sentences": [" ".join(tokenise(row["text"])) for row in clear],
        "labels": [int(float(row["sentiment"]) > 0) for row in clear],
    }


def word_list(sentences: list[str], min_count: int) -> list[str]:
    counts = Counter(word for sentence in sentences for word in sentence.split())
    return SPECIAL_TOKENS + sorted(word for word, count in counts.items() if count >= min_count)
