"""A stand-in for a coding agent. Its work is pretence; its mail, tasks, commits and parking are real.

usage: python -m remuster.demo.standin DEMO_PID
"""

import contextlib
import itertools
import os
import queue
import re
import sys
import threading
from pathlib import Path

from remuster.api.board import ClaimTask, FinishTask, ListTasks
from remuster.api.bus import PAGE, Message, Page, Send, Waiting, Watch
from remuster.api.lifecycle import Down
from remuster.api.parking import ReportParked, ReportResumed
from remuster.client import Client
from remuster.client.mail import receive_page
from remuster.core.errors import Refusal
from remuster.core.tasks import TaskState
from remuster.core.text import one_line
from remuster.core.words import OPERATOR
from remuster.demo.cast import CAST, LEAD
from remuster.system import git, processes

_PACE = 1.5
_GREEN, _CYAN, _YELLOW, _DIM = 32, 36, 33, 2


def _say(mark: str, colour: int, text: str) -> None:
    print(f"\x1b[{colour}m{mark}\x1b[0m {one_line(text)}", flush=True)


class StandIn:
    def __init__(self, name: str) -> None:
        self._name = name
        self._part = CAST[name]
        self._client = Client(None)
        self._rings: queue.SimpleQueue[Waiting] = queue.SimpleQueue()
        self._parked = False

    def run(self, demo_pid: int) -> None:
        demo = processes.identify(demo_pid)
        print(f"\x1b[1m{self._name}\x1b[0m \x1b[{_DIM}m(a stand-in: it calls no model)\x1b[0m\n", flush=True)
        threading.Thread(target=self._watch, daemon=True).start()
        _say(">", _CYAN, self._part.job)
        if "PARK.md" in os.environ.get("REMUSTER_PROMPT", ""):
            self._resume()
        for task in self._held():
            _say("●", _YELLOW, f"I still hold task {task}, so I carry on with it")
        for step in itertools.cycle(self._part.steps):
            if demo is None or processes.alive(demo) is False:  # It was killed, and cannot clear up.
                self._client.ask(Down())
                return
            if not self._parked:
                _say("●", _GREEN, step)
            with contextlib.suppress(queue.Empty):
                self._rings.get(timeout=_PACE)
                for message in self._drain():
                    self._answer(message)

    def _watch(self) -> None:
        for waiting in self._client.follow(Watch, Waiting):
            if waiting:
                self._rings.put(waiting)

    def _drain(self) -> list[Message]:
        pages: list[Page] = []
        while not pages or pages[-1].remaining_pending:
            receive_page(self._client, PAGE, pages.append)
        messages = [message for page in pages for message in page.messages]
        for message in messages:
            _say("<", _CYAN, f"{message.sender}: {message.text}")
        return messages

    def _answer(self, message: Message) -> None:
        try:
            self._act(message.sender, message.text)
        except Refusal as refusal:
            _say("!", _YELLOW, refusal.message)

    def _act(self, sender: str, text: str) -> None:
        if text == "PARK":
            self._commit("WIP: pause for a park")
            _say("●", _YELLOW, self._client.ask(ReportParked(self._part.job)).message)
            self._parked = True
        elif text == "BACK-TO-WORK":
            self._parked = False
        elif self._name == LEAD and (asked := re.match(r"Give task (\d+) to (\w+)", text)):
            self._send(asked[2], f"Please take task {asked[1]}.")
        elif asked := re.match(r"Please take task (\d+)", text):
            _say("●", _YELLOW, f"Claim task {asked[1]}: {self._client.ask(ClaimTask(int(asked[1]))).title}")
        elif text.startswith("Wrap up"):
            for task in self._held():
                commit = self._commit(self._part.job)
                self._client.ask(FinishTask(task))
                self._send(sender, f"Task {task} is done, in {commit}.")
        elif sender == OPERATOR:
            self._send(sender, f"Noted. I am on: {self._part.job}.")

    def _resume(self) -> None:
        self._drain()  # A PARK from before the restart is over.
        _say("●", _YELLOW, self._client.ask(ReportResumed()).message)

    def _held(self) -> list[int]:
        tasks = self._client.ask(ListTasks(unfinished=True)).tasks
        return [task.id for task in tasks if task.state is TaskState.CLAIMED and task.agent == self._name]

    def _send(self, to: str, text: str) -> None:
        self._client.ask(Send(to, text, os.urandom(12).hex()))
        _say(">", _CYAN, f"to {to}: {text}")

    def _commit(self, subject: str) -> str:
        with Path(self._part.file).open("a") as file:
            file.write(f"{subject}\n")
        git.ask(".", "commit", "-qam", subject)
        commit = git.ask(".", "rev-parse", "--short", "HEAD")
        _say("●", _GREEN, f"Commit {commit}  {subject}")
        return commit


if __name__ == "__main__":
    StandIn(os.environ["REMUSTER_AGENT"]).run(int(sys.argv[1]))
