"""The task board."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from remuster.api.board import AddTask, ClaimTask, FinishTask, ListTasks, ReleaseTask, TaskList, TaskRow
from remuster.api.looking import Status
from remuster.core import roles, tasks
from remuster.core.clock import iso
from remuster.core.errors import Refusal
from remuster.core.process import Proc
from remuster.core.roles import Caller
from remuster.core.tasks import Task, TaskState
from remuster.core.text import one_line
from remuster.core.words import OPERATOR
from remuster.supervisor.observing.observer import Observer
from remuster.supervisor.serving.router import Call, Router
from remuster.supervisor.state.config import Config
from remuster.supervisor.state.journal import Journal
from remuster.supervisor.state.roster import Roster
from remuster.system import processes


class Tasks(Protocol):
    """Where tasks are kept. `change` is atomic, and gives None for a task that does not exist."""

    async def all(self) -> list[Task]: ...
    def claimed(self) -> list[Task]: ...
    async def add(self, make: Callable[[int], Task]) -> Task: ...
    async def change(self, number: int, change: Callable[[Task], Task]) -> Task | None: ...


def _row(task: Task) -> TaskRow:
    times = iso(task.added_at), iso(task.changed_at)
    return TaskRow(task.id, task.title, task.state, task.agent, task.conversation, task.added_by, *times)


class Board:
    def __init__(
        self, kept: Tasks, config: Config, roster: Roster, observer: Observer, router: Router, journal: Journal
    ) -> None:
        self._tasks = kept
        self._config = config
        self._roster = roster
        self._observer = observer
        self._router = router
        self._journal = journal

    def serve(self, router: Router) -> None:
        router.on(AddTask, self._add)
        router.on(ClaimTask, self._claim)
        router.on(ReleaseTask, self._release)
        router.on(FinishTask, self._finish)
        router.on(ListTasks, self._list)

    def keep_in(self, kept: Tasks) -> None:
        """For a fleet that joins or leaves a cluster."""
        self._tasks = kept

    def drivers(self) -> dict[str, str]:
        """The conversations that drive a task, each with the task's holder, who may be the operator."""
        return {task.conversation: task.agent for task in self._tasks.claimed() if task.conversation and task.agent}

    async def _add(self, call: Call, request: AddTask) -> TaskRow:
        caller, now = await call.caller(), time.time()
        tasks.check_title(request.title)
        task = await self._tasks.add(lambda number: Task(number, request.title, caller.name, now, now))
        self._note(task, caller, "added")
        return _row(task)

    async def _change(self, caller: Caller, verb: str, done: str, number: int, rule: Callable[[Task], Task]) -> TaskRow:
        """A repeated request makes no second event."""
        roles.require_lasting(caller, f"{verb} task {number}")
        before = None

        def change(old: Task) -> Task:
            nonlocal before
            before = old.state
            return rule(old)

        if (task := await self._tasks.change(number, change)) is None:
            raise Refusal(
                "unknown-task", f"cannot {verb} task {number}: there is none; `remuster task list` shows them"
            )
        if task.state is not before:
            self._note(task, caller, done)
        return _row(task)

    async def _claim(self, call: Call, request: ClaimTask) -> TaskRow:
        caller = await call.caller()
        conversation = await self._conversation(call, caller)
        return await self._change(
            caller, "claim", "claimed", request.id, lambda one: tasks.claim(one, caller, conversation, time.time())
        )

    async def _release(self, call: Call, request: ReleaseTask) -> TaskRow:
        caller = await call.caller()
        return await self._change(
            caller, "release", "released", request.id, lambda one: tasks.release(one, caller, time.time())
        )

    async def _finish(self, call: Call, request: FinishTask) -> TaskRow:
        caller = await call.caller()
        return await self._change(
            caller, "finish", "finished", request.id, lambda one: tasks.finish(one, caller, time.time())
        )

    def _note(self, task: Task, caller: Caller, done: str) -> None:
        agent = None if caller.name == OPERATOR else caller.name
        self._journal.add(
            "task", agent, f"{caller.name} {done} task {task.id}: {one_line(task.title, 80)}", task=task.id
        )

    async def _conversation(self, call: Call, caller: Caller) -> str | None:
        if agent := self._roster.agents.get(caller.name):
            await self._observer.refresh([agent])
            present = agent.present
            return present.conversation.id if present and present.conversation else None
        return await asyncio.to_thread(self._conversation_above, call.pid or 0)

    def _conversation_above(self, pid: int) -> str | None:
        """The operator may be working through a CLI session of their own."""
        held: dict[Proc, str] = {}
        for cli, directory in self._config.config_dirs():
            with contextlib.suppress(OSError):
                held |= {session.proc: session.conversation for session in cli.sessions(directory) if session.alive}
        return next((held[row.proc] for row in processes.ancestry(pid) or () if row.proc in held), None)

    async def _list(self, call: Call, request: ListTasks) -> TaskList:
        rows = [
            _row(task) for task in await self._tasks.all() if not (request.unfinished and task.state is TaskState.DONE)
        ]
        held = [at for at, row in enumerate(rows) if row.state is TaskState.CLAIMED and row.agent != OPERATOR]
        agents = {one.name: one for one in (await self._router.answer(call, Status())).agents} if held else {}
        for at in held:
            name = rows[at].agent or ""
            if holder := agents.get(name):
                why = tasks.stuck_because(name, holder.state, holder.activity, has_process=holder.pid is not None)
            else:
                why = tasks.stuck_because(name, None, None, has_process=False)
            rows[at] = replace(rows[at], stuck=why is not None, stuck_because=why)
        return TaskList(rows)
