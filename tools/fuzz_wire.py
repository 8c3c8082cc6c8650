"""Fuzzes the decoder of workers' replies with atheris. The arguments are libFuzzer's."""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris
import torch

with atheris.instrument_imports(include=["autograder.wire"]):
    from autograder.wire import frames, messages, values

EVERY_TYPE = [
    *(torch.ones(2, 1, dtype=dtype) for dtype in values.DTYPES.values()),
    *(None, True, 1, 0.5, float("nan"), "text", b"bytes", values.Handle(2, "Model", ("E",))),
    *((1,), {2}, {"key": [3]}),
]
RAISED = messages.Raised("ValueError", "text", [("rnn.py", 3)])
SEEDS = [
    *(messages.Returned(values.Box(value)) for value in [*EVERY_TYPE, EVERY_TYPE]),
    messages.Delegate("step", values.Box(())),
    messages.Loaded([(("rnn.py", 1), RAISED)]),
]


def decode(data: bytes) -> None:
    """An input is a tree, a NUL and a block: few random inputs would state their own lengths."""
    tree, _, block = data.partition(b"\0")
    for frame in (frames.PREFIX.pack(len(tree), len(block)) + tree + block, data):
        with contextlib.suppress(values.WireError):
            frames.unpack_reply(frame)


def main() -> None:
    with tempfile.TemporaryDirectory() as corpus:
        for number, message in enumerate(SEEDS):
            frame = frames.pack(message)
            end = frames.PREFIX.size + frames.PREFIX.unpack_from(frame)[0]
            Path(corpus, str(number)).write_bytes(
                frame[frames.PREFIX.size : end] + b"\0" + frame[end:]
            )
        atheris.Setup([*sys.argv, "-malloc_limit_mb=256", corpus], decode)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
