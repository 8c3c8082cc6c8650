"""Makes the datasets of the language model and the tagger."""

import re
from collections import Counter

TOKEN = re.compile(r"\w+(?:'\w+)*|[^\w\s]")
MARKS = {",": "COMMA", ".": "PERIOD", "!": "PERIOD", "?": "QUESTION"}

LM_VOCABULARY = 1000
LM_LONGEST = 10
LM_SIZES = {"train": 24_000, "dev": 1000, "heldout": 1500}

TAGGER_VOCABULARY = 2000
TAGGER_LONGEST = 60
TAGGER_SIZES = {"train": 8000, "dev": 1000, "heldout": 1500}
PLACEHOLDERS = ["<unk>", "<Unk>", "<number>"]


def prepare(corpora):
    english = {split: distinct_english(getattr(corpora["tatoeba"], split)) for split in LM_SIZES}
    vocabulary, sentences = common_sentences(english)
    if "ner" in corpora:
        tagged = {split: getattr(corpora["ner"], split) for split in TAGGER_SIZES}
    else:
        tagged = {split: unpunctuated_pairs(rows) for split, rows in english.items()}
    tagged["train"] = [row for row in tagged["train"] if len(row["tokens"]) <= TAGGER_LONGEST]
    tagged = {split: tagged[split][:size] for split, size in TAGGER_SIZES.items()}
    words = PLACEHOLDERS + common_words(tagged["train"], TAGGER_VOCABULARY - len(PLACEHOLDERS))

    public = [*sentences["train"], *sentences["dev"]]
    public += [source for row in tagged["train"] + tagged["dev"] for source in row.get("from", [])]
    return {
        "lm": {
            "vocabulary": vocabulary,
            "train": as_text(sentences["train"]),
            "dev": as_text(sentences["dev"]),
        },
        "heldout_lm": as_text(sentences["heldout"]),
        "tagging": {
            "vocabulary": words,
            "tags": sorted({tag for rows in tagged.values() for r in rows for tag in r["tags"]}),
            "train": as_tagged_text(tagged["train"], set(words)),
            "dev": as_tagged_text(tagged["dev"], set(words)),
        },
        "heldout_tagging": as_tagged_text(tagged["heldout"], set(words)),
        "attribution": {row["english"]: row["attribution"] for row in public},
    }


def distinct_english(rows):
    """One row for each English sentence, which has a row for each translation, with its tokens."""
    rows = [row | {"tokens": TOKEN.findall(row["english"].lower())} for row in rows]
    return list({tuple(row["tokens"]): row for row in rows}.values())


def common_words(rows, count):
    """Words seen once stay out, so that training meets the placeholders that stand for them."""
    counts = Counter(token for row in rows for token in row["tokens"])
    return [word for word, seen in counts.most_common(count) if seen > 1]


def common_sentences(english):
    """Short sentences of common words: a small model learns them in seconds, with no <unk>."""
    short = {
        split: [row for row in rows if len(row["tokens"]) <= LM_LONGEST]
        for split, rows in english.items()
    }
    vocabulary = ["<s>", "</s>", *common_words(short["train"], LM_VOCABULARY - 2)]
    known = set(vocabulary)
    return vocabulary, {
        split: [row for row in short[split] if known.issuperset(row["tokens"])][:size]
        for split, size in LM_SIZES.items()
    }


def unpunctuated_pairs(rows):
    """Joins sentences in twos, and tags each word with the mark that followed it."""
    plain = [
        row
        for row in rows
        if len(row["tokens"]) <= LM_LONGEST
        and row["tokens"][0] not in MARKS
        and row["tokens"][-1] in MARKS
        and all(token in MARKS or token[0].isalpha() for token in row["tokens"])
    ]
    pairs = []
    for first, second in zip(plain[::2], plain[1::2], strict=False):
        tokens, tags = [], []
        for token in first["tokens"] + second["tokens"]:
            if token in MARKS:
                tags[-1] = MARKS[token]
            else:
                tokens.append(token)
                tags.append("O")
        pairs.append({"tokens": tokens, "tags": tags, "from": [first, second]})
    return pairs


def placeholder(word):
    """A rare word keeps its capital, the best sign of a name."""
    if word[0].isdigit():
        return "<number>"
    return "<Unk>" if word[0].isupper() else "<unk>"


def as_text(rows):
    return [" ".join(row["tokens"]) for row in rows]


def as_tagged_text(rows, known):
    return [
        {
            "tokens": [word if word in known else placeholder(word) for word in row["tokens"]],
            "tags": row["tags"],
        }
        for row in rows
    ]
