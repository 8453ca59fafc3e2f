"""What all requests and replies share."""

import functools
from typing import Any, ClassVar, Generic, TypeVar, get_args

from msgspec import Raw, Struct

from remuster.keeper.wire import VERSION

R = TypeVar("R")
QUICK = 30.0


class Request(Struct, Generic[R], frozen=True, kw_only=True, tag_field="op"):
    """`R` is the result.

    A request that only `looks` never starts a supervisor, and is answered without one. One that is `repeatable` is
    made again if the supervisor dies before it answers. `thread` is the Codex thread whose shell makes the request, if
    that is a subagent's: nothing else shows it, and it can only take rights away.
    """

    looks: ClassVar[bool] = False
    repeatable: ClassVar[bool] = False
    v: int = VERSION
    thread: str | None = None

    @property
    def patience(self) -> float | None:
        """How long a silent supervisor is waited for. Work on agents takes as long as it takes."""
        return QUICK if self.looks else None


@functools.cache
def result_type(request: type[Request[Any]]) -> Any:
    return get_args(request.__orig_bases__[0])[0]  # type: ignore[attr-defined]


class Error(Struct, frozen=True):
    code: str
    message: str


class Reply(Struct, frozen=True, omit_defaults=True):
    ok: Raw = Raw()
    item: Raw = Raw()
    error: Error | None = None


class Progress(Struct, frozen=True):
    """The item that long work sends as it goes."""

    text: str
    done: int
    total: int


class Done(Struct, frozen=True):
    message: str
