"""A stream of any length, kept as its start and its end."""


class Excerpt:
    def __init__(self, characters: int) -> None:
        self._half = characters // 2
        self._kept = bytearray()

    def add(self, data: bytes) -> None:
        self._kept += data
        # A character takes four bytes at most, so `take` still cuts out the seam.
        margin = 4 * self._half + 4
        if len(self._kept) > 2 * margin:
            del self._kept[margin:-margin]

    def take(self) -> str:
        text = self._kept.decode(errors="replace")
        self._kept.clear()
        if len(text) <= 2 * self._half:
            return text
        return f"{text[: self._half]}\n[... more output left out ...]\n{text[-self._half :]}"
