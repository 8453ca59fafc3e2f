"""From a request to the duty that answers it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from remuster.api.base import Request
from remuster.core.errors import Refusal
from remuster.core.roles import Caller

R = TypeVar("R")
Q = TypeVar("Q", bound=Request[Any])
Handler = Callable[["Call", Q], Awaitable[Any]]


class Call(ABC):
    """The other end of one request. `pid` is the peer's, and None for a request from another machine."""

    pid: int | None = None

    @property
    def gone(self) -> bool:
        return False

    @abstractmethod
    async def caller(self) -> Caller:
        """Raises Refusal if it cannot be told who is calling."""

    @abstractmethod
    def send(self, item: object) -> None:
        """Sends an item ahead of the result. A caller that has gone, or does not read, misses it."""

    async def while_listening(self, work: Awaitable[R]) -> R:
        """Runs `work` until the caller goes. All other handlers run to their end with or without it."""
        return await work


class _Head(Struct):
    op: str


class Router:
    def __init__(self) -> None:
        self._handlers: dict[type[Request[Any]], Handler[Any]] = {}
        self._decoders: dict[str, msgspec.json.Decoder[Request[Any]]] = {}
        self._head = msgspec.json.Decoder(_Head)

    def on(self, request: type[Q], handler: Handler[Q]) -> None:
        assert request not in self._handlers
        self._handlers[request] = handler
        self._decoders[str(request.__struct_config__.tag)] = msgspec.json.Decoder(request)

    def around(self, request: type[Q], wrapper: Callable[[Handler[Q], Call, Q], Awaitable[Any]]) -> None:
        """Puts `wrapper` in front of the handler that is there, which it gets as its first argument."""
        self._handlers[request] = functools.partial(wrapper, self._handlers[request])

    def decode(self, line: bytes) -> Request[Any]:
        try:
            op = self._head.decode(line).op
            if op not in self._decoders:
                raise Refusal("unknown-request", "this supervisor is older than the command; run `remuster reload`")
            return self._decoders[op].decode(line)
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            raise Refusal("bad-request", f"cannot understand the request: {error}") from None

    async def answer(self, call: Call, request: Request[R]) -> R:
        result: R = await self._handlers[type(request)](call, request)
        return result
