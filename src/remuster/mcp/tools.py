"""The tools: each is a name, a description, its arguments, and the request that they make."""

import os
from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Struct

from remuster.api import board, bus, lifecycle
from remuster.api.base import Request
from remuster.api.looking import Status

A = TypeVar("A", bound=Struct)


class Arguments(Struct, forbid_unknown_fields=True):
    pass


class OneAgent(Arguments):
    name: Annotated[str | None, Meta(description="One agent; leave out for all.")] = None


class Sending(Arguments):
    to: Annotated[str, Meta(description="An agent's name, operator, or all.")]
    text: Annotated[str, Meta(description="At most 16 KiB.")]
    key: Annotated[str | None, Meta(description="A send that is repeated with the same key is stored once.")] = None


class Paging(Arguments):
    limit: Annotated[int, Meta(ge=1, le=bus.LARGEST_PAGE)] = bus.PAGE


class Title(Arguments):
    title: str


class TaskId(Arguments):
    id: int


class Named(Arguments):
    name: Annotated[str, Meta(description="The agent.")]


class Starting(Named):
    fresh: Annotated[bool, Meta(description="Begin a new conversation.")] = False


class Tool(Struct, Generic[A], frozen=True):
    """A tool that is `for_commanders` is listed for leads and the operator. Permission is the request's to check."""

    name: str
    description: str
    arguments: type[A]
    request: Callable[[A], Request[Any]]
    for_commanders: bool = False


TOOLS: tuple[Tool[Any], ...] = (
    Tool("whoami", "Your name and role in the fleet.", Arguments, lambda _: bus.WhoAmI()),
    Tool("status", "Each agent's state, with whoever needs a person first.", OneAgent, lambda a: Status(a.name)),
    Tool(
        "send",
        "Send mail. It is kept until it is read, and wakes the recipient.",
        Sending,
        lambda a: bus.Send(a.to, a.text, a.key or os.urandom(12).hex()),
    ),
    Tool(
        "receive",
        "Read your next page of mail. Call it again until remaining_pending is 0.",
        Paging,
        lambda a: bus.Receive(a.limit),
    ),
    Tool("task_list", "The tasks that are not done, and who holds each.", Arguments, lambda _: board.ListTasks(True)),
    Tool("task_add", "Put a task on the board.", Title, lambda a: board.AddTask(a.title)),
    Tool("task_claim", "Take a task. Work on it only if this succeeds.", TaskId, lambda a: board.ClaimTask(a.id)),
    Tool("task_release", "Give a task back.", TaskId, lambda a: board.ReleaseTask(a.id)),
    Tool("task_done", "Mark a task as done.", TaskId, lambda a: board.FinishTask(a.id)),
    Tool(
        "start",
        "Start an agent in its own conversation.",
        Starting,
        lambda a: lifecycle.Start((a.name,), fresh=a.fresh),
        for_commanders=True,
    ),
    Tool(
        "stop",
        "Stop an agent and all that it started.",
        Named,
        lambda a: lifecycle.Stop((a.name,)),
        for_commanders=True,
    ),
    Tool(
        "restart",
        "Stop an agent and start it again.",
        Starting,
        lambda a: lifecycle.Restart((a.name,), fresh=a.fresh),
        for_commanders=True,
    ),
)
