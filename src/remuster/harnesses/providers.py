"""The variables that choose a CLI's provider and sign it in. The allow-list drops them all."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from remuster import harnesses
from remuster.core import environment
from remuster.core.fleet import PLAIN, AgentSpec


def is_credential(name: str) -> bool:
    return bool(re.search("TOKEN|SECRET|PASSWORD|_KEY|HEADERS", name))


def dropped(spec: AgentSpec, env: Mapping[str, str]) -> list[str]:
    """Those that the agent goes without. One with an account has chosen its sign-in, and they would override it."""
    if spec.accounts or spec.command is None or spec.harness == PLAIN:
        return []
    names = harnesses.cli(spec.harness).provider_settings(env)
    if not names:
        return []
    given = {*spec.env, *spec.secrets, *environment.passed(env, spec.pass_env)}
    given.update(ref.env for ref in spec.secrets.values() if ref.env)
    return [name for name in names if name not in given]


def warnings(specs: Iterable[AgentSpec], env: Mapping[str, str]) -> list[str]:
    agents: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for spec in specs:
        if names := dropped(spec, env):
            agents[tuple(names)].append(spec.name)
    return [
        f"this shell sets {', '.join(names)}, which {_some(without)} will not get; to pass that on, add {_mend(names)}"
        for names, without in agents.items()
    ]


def _mend(names: tuple[str, ...]) -> str:
    secrets = ", ".join(f"{name}: {{env: {name}}}" for name in names if is_credential(name))
    plain = ", ".join(name for name in names if not is_credential(name))
    return " and ".join(filter(None, [secrets and f"`secrets: {{{secrets}}}`", plain and f"`pass_env: [{plain}]`"]))


def _some(agents: list[str]) -> str:
    return ", ".join(agents[:5]) + (f" and {len(agents) - 5} more" if len(agents) > 5 else "")
