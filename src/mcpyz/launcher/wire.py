"""JSON-RPC lines on raw descriptors."""

from __future__ import annotations

import json
import os
from _thread import allocate_lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Message = dict[str, Any]

_stdout = allocate_lock()


def chunks(descriptor: int) -> Iterator[bytes]:
    try:
        while chunk := os.read(descriptor, 1 << 16):
            yield chunk
    except OSError:  # a reset or closed stream has ended too
        return


def write(descriptor: int, data: bytes) -> None:
    """Write everything, or nothing more once the reader has gone."""
    try:
        view = memoryview(data)
        while view:
            view = view[os.write(descriptor, view) :]
    except OSError:
        return


def send(line: bytes) -> None:
    """One whole line to the host."""
    with _stdout:
        write(1, line)


def say(text: str) -> None:
    write(2, f"mcpyz: {text}\n".encode(errors="replace"))


def encode(message: Message) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def decode(line: bytes) -> Message:
    """The JSON object on this line, or an empty one."""
    try:
        message = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def is_request(message: Message) -> bool:
    return "id" in message and "method" in message


class Lines:
    """Cuts a stream of chunks into lines, in linear time however long they are."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The lines that this chunk completes. An empty chunk ends the stream."""
        self.rest += chunk
        if chunk and b"\n" not in chunk:
            return []
        *lines, last = bytes(self.rest).split(b"\n")
        self.rest = bytearray(last if chunk else b"")
        return [line + b"\n" for line in (lines if chunk or not last else [*lines, last])]


def message_start(line: bytes) -> int:
    """Where the protocol message on a line of the server's stdout starts, or the line's length.

    A banner without a line end shares its line with the next message.
    """
    if line.startswith(b'{"jsonrpc"') and line.endswith((b"}\n", b"}\r\n")):
        return 0
    if b'"jsonrpc"' in line:
        if line.startswith(b"[{") and "batch" in decode(b'{"batch":%s}' % line):
            return 0
        start = -1
        for _ in range(64):
            start = line.find(b"{", start + 1)
            if start < 0:
                break
            if "jsonrpc" in decode(line[start:]):
                return start
    return len(line)
