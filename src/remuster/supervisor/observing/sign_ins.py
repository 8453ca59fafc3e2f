"""Whether an agent's CLI would get to its prompt under an account, with nobody there to answer a dialog."""

import asyncio
import os
import time
from collections.abc import Collection, Sequence

from remuster import harnesses
from remuster.core.environment import Environment
from remuster.core.errors import Refusal
from remuster.core.fleet import PLAIN, AgentSpec
from remuster.harnesses.base import Cli
from remuster.supervisor.acting.preparer import Preparer
from remuster.system import files

_Question = tuple[str, frozenset[str]]


class SignIns:
    def __init__(self, preparer: Preparer) -> None:
        self._preparer = preparer
        self._answers: dict[_Question, tuple[float, asyncio.Task[bool | None]]] = {}

    def own_token(self, spec: AgentSpec) -> str | None:
        """The variable that gives the agent a token, which outranks any account's login."""
        if spec.harness == PLAIN:
            return None
        given = self._preparer.environment(spec, None)
        names = harnesses.cli(spec.harness).token_variables
        return next((name for name in names if given.get(name) or name in spec.secrets), None)

    async def check(self, spec: AgentSpec, account: str | None, secrets: Collection[str], max_age: float = 0) -> None:
        """`secrets` are the names of those that it would have: only presence is asked about. Raises Refusal."""
        cli = harnesses.cli(spec.harness)
        env = self._preparer.environment(spec, account) | dict.fromkeys(secrets, "withheld")
        config_dir = cli.config_dir(env, spec.workdir)
        where = f"the account {account}" if account else files.shown(config_dir)
        by_hand = f"`remuster exec --account {account} -- {cli.programs[0]}`" if account else cli.programs[0]
        signed_in = await self._signed_in(cli, spec, config_dir, env, max_age)
        if signed_in is None and not any(env.get(name) for name in cli.token_variables):
            raise Refusal("unknown", f"{cli.title} did not say whether {where} is signed in")
        if signed_in is False:
            raise Refusal(
                "signed-out", f"{where} is not signed in, and {spec.name} has no token; sign in with {by_hand}"
            )
        directory = spec.workdir if os.path.isdir(spec.workdir) else spec.dir
        trusted = await asyncio.to_thread(cli.accounts.trusts, config_dir, directory, env)
        if trusted is None:
            raise Refusal("unknown", f"the folders that {where} trusts cannot be read")
        if not trusted:
            raise Refusal("untrusted", f"{where} does not trust {directory}; run {by_hand} there once, and trust it")

    async def _signed_in(
        self, cli: Cli, spec: AgentSpec, config_dir: str, env: Environment, max_age: float
    ) -> bool | None:
        question, now = (config_dir, frozenset(env)), time.monotonic()
        if question not in self._answers or now - self._answers[question][0] >= max_age:
            asking = asyncio.to_thread(cli.accounts.sign_in, config_dir, env, self._preparer.cli_program(spec, cli))
            self._answers[question] = (now, asyncio.create_task(asking))
        return await asyncio.shield(self._answers[question][1])

    async def usable(
        self, spec: AgentSpec, names: Sequence[str], max_age: float = 0
    ) -> tuple[list[str], list[Refusal]]:
        """The accounts that pass, and why the others do not."""
        checks = (self.check(spec, name, spec.secrets, max_age) for name in names)
        passed, refusals = [], []
        for name, outcome in zip(names, await asyncio.gather(*checks, return_exceptions=True), strict=True):
            if isinstance(outcome, Refusal):
                refusals.append(outcome)
            elif outcome is not None:
                raise outcome
            else:
                passed.append(name)
        return passed, refusals
