"""The variables that choose a CLI's provider and sign it in. The allow-list drops them all."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from remuster.core import environment
from remuster.core.fleet import AgentSpec

_SETTINGS = {
    "claude": "ANTHROPIC_* CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_SKIP_*_AUTH CLAUDE_CONFIG_DIR "
    "CLAUDE_CODE_USE_BEDROCK CLAUDE_CODE_USE_VERTEX CLAUDE_CODE_USE_FOUNDRY AWS_BEARER_TOKEN_BEDROCK",
    "codex": "OPENAI_* CODEX_API_KEY AZURE_OPENAI_* CODEX_HOME",
}
# A cloud's own variables are a CLI's business only once it has been pointed at that cloud.
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "AWS_*",
    "CLAUDE_CODE_USE_VERTEX": "CLOUD_ML_REGION VERTEX_REGION_* GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_PROJECT",
    "CLAUDE_CODE_USE_FOUNDRY": "AZURE_CLIENT_* AZURE_TENANT_ID",
}


def is_credential(name: str) -> bool:
    return bool(re.search("TOKEN|SECRET|PASSWORD|_KEY|HEADERS", name))


def settings(harness: str, env: Mapping[str, str]) -> list[str]:
    """Those that are set in `env`."""
    if harness not in _SETTINGS:
        return []
    patterns = _SETTINGS[harness].split()
    for switch, cloud in _CLOUDS.items():
        if switch in patterns and env.get(switch, "").lower() not in ("", "0", "false"):
            patterns += cloud.split()
    found = environment.passed(env, patterns)
    return sorted(name for name, value in found.items() if value and name.isascii() and name.isidentifier())


def dropped(spec: AgentSpec, env: Mapping[str, str]) -> list[str]:
    """Those that the agent goes without. One with an account has chosen its sign-in, and they would override it."""
    names = [] if spec.accounts or spec.command is None else settings(spec.harness, env)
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
