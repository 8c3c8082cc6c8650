"""A corpus's rows, filtered and split the same way in every assignment and on every machine."""

import hashlib
import re
import unicodedata
import zipfile
import zlib
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from autograder.course.layouts import Row, read_rows
from autograder.course.manifest import Corpus
from autograder.errors import CourseError
from autograder.files import read_text

MAX_CORPUS_MB = 100
WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Splits:
    train: list[Row]
    dev: list[Row]
    heldout: list[Row]


def load_corpus(corpus: Corpus, file: Path, folder: Path) -> Splits:
    """`folder` is the manifest's, from which `blocked_words` is counted."""
    label = corpus.member or corpus.url or str(file)
    rows = read_rows(_content(file, corpus.member, label), corpus, label)
    if corpus.blocked_words is not None:
        blocked = _blocked_words(folder / corpus.blocked_words)
        rows = [row for row in rows if blocked.isdisjoint(_words(_text(row)))]
    if not rows:
        raise CourseError(f"{label} holds no rows")
    column = corpus.split_by or next(iter(rows[0]))
    if column not in rows[0]:
        raise CourseError(
            f"{label} has no column `{column}` to split by; it has {', '.join(rows[0])}"
        )
    splits = _split(rows, column)
    if not (splits.train and splits.dev and splits.heldout):
        hint = "; a blank line ends a sentence" if corpus.layout == "conll" else ""
        raise CourseError(
            f"{label} has too few different values of `{column}`, in {len(rows)} rows, "
            f"to fill the train, dev and held-out splits{hint}"
        )
    return splits


def _content(file: Path, member: str | None, label: str) -> bytes:
    limit = MAX_CORPUS_MB << 20
    try:
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(file.open("rb"))
            if member:
                stream = stack.enter_context(zipfile.ZipFile(stream)).open(member)
            content = stream.read(limit + 1)
    except OSError as error:
        raise CourseError(f"cannot read {file}: {error.strerror}") from error
    except KeyError as error:
        raise CourseError(f"the corpus's archive has no member {member}") from error
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise CourseError(f"cannot read the member {member}: {error}") from error
    if len(content) > limit:
        raise CourseError(f"{label} is over the limit of {MAX_CORPUS_MB} MB for a corpus")
    return content


def _blocked_words(path: Path) -> set[str]:
    blocked = set()
    for number, line in enumerate(read_text(path).split("\n"), 1):
        words = _words(line.partition("#")[0])
        if len(words) > 1:
            raise CourseError(f"{path}:{number}: write one word a line, in letters and digits")
        blocked.update(words)
    return blocked


def _words(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _text(value: Row | list[str] | str) -> str:
    if isinstance(value, dict):
        return " ".join(map(_text, value.values()))
    return value if isinstance(value, str) else " ".join(value)


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big")


def _split(rows: list[Row], column: str) -> Splits:
    """Rows that differ only in the column's case or punctuation land in the same split."""
    splits = Splits([], [], [])
    tenths = [splits.train] * 8 + [splits.dev, splits.heldout]
    # The prefix keeps the order independent of the split.
    for row in sorted(rows, key=lambda row: _digest("order " + _text(row))):
        tenths[_digest(" ".join(_words(_text(row[column])))) % 10].append(row)
    return splits
