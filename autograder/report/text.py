"""Makes untrusted text inert, and words numbers."""

import re
from collections.abc import Sequence

# The symptom of a failed assert that has no words for students.
UNEXPECTED = "The result is not as expected."
# Controls other than tab and line feed, bidi controls, Unicode's own line ends, lone surrogates.
_ACTIVE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def inert(text: str) -> str:
    """Text that cannot move a cursor, reorder a line or fail to encode."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _ACTIVE.sub("\N{REPLACEMENT CHARACTER}", text)


def inert_line(text: str) -> str:
    return inert(text).replace("\n", " ")


def clipped(text: str, characters: int) -> str:
    """At most `characters` long, with the start and the end kept."""
    if len(text) <= characters:
        return text
    marker = "\n[... left out ...]\n"
    kept = (characters - len(marker)) // 2
    return text[:kept] + marker + text[-kept:]


def number(value: float) -> str:
    return f"{round(value, 4) + 0.0:.10g}"


def out_of(score: float, points: float) -> str:
    return f"{number(score)} / {number(points)}"


def counted(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], most: int = 4) -> str:
    """Such as "a, b and c", or "a, b, c, d and 3 more"."""
    names = [str(item) for item in items[:most]]
    if len(items) > most:
        names.append(f"{len(items) - most} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
