"""Works out one launch, and refuses one that cannot work: directory, program, environment, conversation."""

import asyncio
import os

from msgspec import Struct

from remuster import harnesses
from remuster.api.keeper import Launching
from remuster.core import walls
from remuster.core.environment import Environment
from remuster.core.errors import Refusal
from remuster.core.fleet import PLAIN, AgentSpec
from remuster.core.record import Carried, Conversation, Reason, Start
from remuster.fleetfile.cautions import find_program
from remuster.fleetfile.locate import FILE_VARIABLE
from remuster.harnesses import carrying
from remuster.harnesses.base import Cli, Order
from remuster.supervisor.state.config import Config
from remuster.supervisor.state.environments import Environments
from remuster.supervisor.state.roster import Agent
from remuster.system import git, secrets
from remuster.system.home import Home

_UNATTENDED = (Reason.REVIVAL, Reason.REBOOT, Reason.WALL, Reason.MOVE, Reason.REHOST)


class Prepared(Struct, frozen=True):
    run: str
    spec: AgentSpec
    launching: Launching
    files: dict[str, bytes]
    account: str | None
    config_dir: str | None
    conversation: Conversation | None
    missing: tuple[str, ...]
    secrets_seen: tuple[str, ...]
    carried: Carried | None


class Preparer:
    def __init__(self, home: Home, config: Config, environments: Environments) -> None:
        self._home = home
        self._config = config
        self._environments = environments
        self._fetching = asyncio.Semaphore(4)
        self._making_worktree = asyncio.Lock()

    def command(self, agent: Agent, start: Start) -> tuple[str, ...]:
        spec = agent.spec
        if spec.command is None:
            why = "it has no command, so a person starts it" if agent.wanted else "it has left the fleet file"
            raise Refusal("no-command", why)
        again = spec.harness == PLAIN and agent.record.last_exit is not None and not start.fresh
        return spec.resume_command if again and spec.resume_command else spec.command

    def environment(self, spec: AgentSpec, account: str | None) -> Environment:
        """The agent's variables, without its secrets."""
        env = self._environments.inherited(spec) | spec.env
        env["PATH"] = os.pathsep.join([str(self._home.bin), env.get("PATH", os.defpath)])
        env |= {FILE_VARIABLE: self._home.file, "REMUSTER_AGENT": spec.name}
        if account and (chosen := self._config.fleet.accounts.get(account)):
            return harnesses.cli(chosen.harness).under(chosen.dir, env)
        return env

    def program(self, agent: Agent, start: Start) -> str:
        """Raises Refusal if the directory or the program is missing."""
        spec, command = agent.spec, self.command(agent, start)
        if not os.path.isdir(spec.dir):
            raise Refusal("missing-directory", f"{spec.dir} does not exist ({spec.origin})")
        program = find_program(spec, self._home.file, command[0], self.environment(spec, None)["PATH"])
        if program is None:
            raise Refusal("missing-program", f"{command[0]} is not installed or not on PATH ({spec.origin})")
        return program

    def cli_program(self, spec: AgentSpec, cli: Cli) -> tuple[str, ...]:
        """What starts the agent's CLI, without its flags. Empty where its command hides the CLI in a wrapper."""
        command = spec.command or ()
        if (at := cli.program_index(command)) is None:
            return ()
        program = find_program(spec, self._home.file, command[0], self.environment(spec, None)["PATH"])
        return (program, *command[1 : at + 1]) if program else ()

    async def check(self, agent: Agent, start: Start, account: str | None) -> None:
        """Whether the agent could be started again, asked before it is stopped. Raises Refusal."""
        self.program(agent, start)
        await self.fetch_secrets(agent, start, only_insisted=True)
        known = agent.record.conversation
        if known and known.spoken and not start.fresh and known.harness == agent.spec.harness:
            await asyncio.to_thread(_require_transcript, harnesses.cli(known.harness), known)

    async def prepare(self, agent: Agent, start: Start, account: str | None) -> Prepared:
        spec, record, command = agent.spec, agent.record, self.command(agent, start)
        if spec.worktree and os.path.isdir(spec.dir):
            await self._ensure_worktree(spec, spec.worktree)
        program = self.program(agent, start)
        values, missing = await self.fetch_secrets(agent, start)
        env = self.environment(spec, account) | values
        harness, run = harnesses.get(spec.harness), os.urandom(8).hex()

        config_dir, resumable, carried = "", False, None
        known = None if start.fresh else record.conversation
        if known and known.harness != spec.harness:
            known = None
        if isinstance(harness, Cli):
            config_dir = harness.config_dir(env, spec.workdir)
            if known:
                resumable, carried = await asyncio.to_thread(self._bring, harness, known, config_dir, record.carried)
        first = record.conversation is None and not start.fresh
        order = Order(
            spec,
            command,
            self._home,
            run,
            env,
            config_dir,
            known.id if known else None,
            resumable,
            first,
            start.opening,
        )
        launch = harness.launch(order)
        conversation = None
        if isinstance(harness, Cli) and launch.conversation:
            conversation = Conversation(launch.conversation, spec.harness, config_dir, resumable)
            if first or (known and known.id == launch.conversation):
                await asyncio.to_thread(self._require_unheld, harness, conversation)

        source = self._environments.source(spec.name)
        inherited = self._environments.inherited(spec)
        inherited |= {ref.env: source[ref.env] for ref in spec.secrets.values() if ref.env and ref.env in source}
        unset = [name for name in spec.pass_env if name not in source and name.isidentifier()]
        return Prepared(
            run=run,
            spec=spec,
            launching=Launching(program, launch.argv, spec.workdir, env | launch.env, spec.count_stderr, inherited),
            files=launch.files,
            account=account,
            config_dir=config_dir or None,
            conversation=conversation,
            missing=(*missing, *(f"the variable {name}: it is not set where remuster was started" for name in unset)),
            secrets_seen=tuple(values),
            carried=carried,
        )

    async def _ensure_worktree(self, spec: AgentSpec, branch: str) -> None:
        async with self._making_worktree:
            if not git.is_top(spec.workdir):
                try:
                    await asyncio.to_thread(git.add_worktree, spec.dir, spec.workdir, branch)
                except git.GitError as error:
                    raise Refusal("worktree", f"its worktree cannot be made: {error} ({spec.origin})") from None

    async def fetch_secrets(
        self, agent: Agent, start: Start, *, only_insisted: bool = False
    ) -> tuple[Environment, list[str]]:
        """Their values, and what to say of those that are missing. Raises Refusal for one that it cannot do without."""
        values, missing = {}, []
        source, folder = self._environments.source(agent.name), os.path.dirname(self._home.file)
        for name, ref in agent.spec.secrets.items():
            # With nobody there to see it start without, a secret that worked before is waited for.
            insisted = ref.required or (start.reason in _UNATTENDED and name in agent.record.secrets_seen)
            if only_insisted and not insisted:
                continue
            try:
                async with self._fetching:
                    values[name] = await asyncio.to_thread(secrets.fetch, ref, source, folder)
            except secrets.Unavailable as error:
                if insisted:
                    raise Refusal("missing-secret", f"the secret {name} is not available: {error}") from None
                missing.append(f"the secret {name}: {error}")
        return values, missing

    def _bring(
        self, cli: Cli, known: Conversation, config_dir: str, earlier: Carried | None
    ) -> tuple[bool, Carried | None]:
        """Whether there is a transcript to resume, and how it came. A conversation that had one never starts blank.

        The record names the old config dir until a keeper takes the launch, so this may be done any number of times.
        """
        earlier = earlier if earlier and earlier.conversation == known.id else None
        if not os.path.lexists(known.config_dir) and cli.transcript(config_dir, known.id):
            return True, earlier  # The config dir itself was renamed.
        if known.spoken:
            _require_transcript(cli, known)
        if (transcript := cli.transcript(known.config_dir, known.id)) is None:
            return False, None
        if os.path.realpath(known.config_dir) == os.path.realpath(config_dir):
            return True, earlier
        self._require_unheld(cli, known)
        try:
            answered_at = walls.answered_at(cli.accounts.last_answer(transcript)) or 0.0
            carrying.carry(cli, known, transcript, config_dir)
        except OSError as error:
            raise Refusal(
                "cannot-carry", f"its conversation cannot be carried to {config_dir}: {error.strerror or error}"
            ) from None
        copies = dict.fromkeys((*(earlier.copies if earlier else ()), known.config_dir))
        return True, Carried(known.id, answered_at, tuple(place for place in copies if place != config_dir))

    def _require_unheld(self, cli: Cli, conversation: Conversation) -> None:
        known = [directory for owner, directory in self._config.config_dirs() if owner is cli]
        for directory in dict.fromkeys([conversation.config_dir, *known]):
            for session in cli.sessions(directory):
                if session.conversation == conversation.id and session.alive is not False:
                    holder = f"pid {session.proc.pid}" if session.alive else "a process that cannot be seen"
                    raise Refusal(
                        "conversation-held",
                        f"its conversation {conversation.id} is open in {holder}; end that, or see `remuster audit`",
                    )


def _require_transcript(cli: Cli, known: Conversation) -> None:
    if cli.transcript(known.config_dir, known.id) is None:
        raise Refusal(
            "missing-transcript",
            f"the transcript of its conversation {known.id} is no longer in {known.config_dir}; "
            "put it back, or begin a new conversation with --fresh",
        )
