"""A message on a byte stream: two lengths, a JSON tree, and the tensors' bytes."""

import struct
from typing import Any

import msgspec

from autograder.wire.messages import Message, Reply, Request
from autograder.wire.values import Box, Reader, WireError, Writer

PREFIX = struct.Struct("<II")
MAX_REPLY_BYTES = 16 * 2**20
# Parsed JSON takes some sixty bytes a value, however few it took on the wire.
MAX_REPLY_VALUES = 1_000_000


def pack(message: Message) -> bytes:
    writer = Writer()
    tree = msgspec.json.encode(message, enc_hook=lambda box: writer.write(box.value))
    return b"".join([PREFIX.pack(len(tree), sum(map(len, writer.chunks))), tree, *writer.chunks])


def reply_size(prefix: bytes) -> int:
    """The size of the frame that starts so, which is checked before any more is read."""
    size: int = PREFIX.size + sum(PREFIX.unpack_from(prefix))
    if size > MAX_REPLY_BYTES:
        raise WireError(f"it is larger than {MAX_REPLY_BYTES // 2**20} MB")
    return size


def unpack_reply(frame: bytes) -> Reply:
    """Raises WireError, and nothing else, whatever the bytes."""
    if len(frame) < PREFIX.size or reply_size(frame) != len(frame):
        raise WireError("it is not as long as it says")
    tree_end = PREFIX.size + PREFIX.unpack_from(frame)[0]
    if sum(frame.count(mark, PREFIX.size, tree_end) for mark in b",[{") > MAX_REPLY_VALUES:
        raise WireError(f"it holds more than {MAX_REPLY_VALUES} values")
    reply: Reply = _unpack(frame, Reply)
    return reply


def unpack_request(frame: bytes) -> Request:
    request: Request = _unpack(frame, Request)
    return request


def _unpack(frame: bytes, kinds: Any) -> Any:
    tree_end = PREFIX.size + PREFIX.unpack_from(frame)[0]
    reader = Reader(memoryview(frame)[tree_end:])
    try:
        message = msgspec.json.decode(
            memoryview(frame)[PREFIX.size : tree_end],
            type=kinds,
            dec_hook=lambda _, tree: Box(reader.read(tree)),
        )
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise WireError("it is no message of the grader's") from error
    if reader.rest:
        raise WireError("it holds bytes that belong to no value")
    return message
