"""The settings and flags that turn Claude Code's hooks off."""

import itertools
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

_MANAGED = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"


def _settings(source: str) -> dict[str, object]:
    try:
        settings = json.loads(source if source.lstrip().startswith("{") else Path(source).read_bytes())
    except (OSError, ValueError):
        return {}
    return settings if isinstance(settings, dict) else {}


def find(command: Sequence[str], directory: str, config_dir: str) -> str | None:
    """Of the layers of settings, the first to speak decides."""
    managed, project = f"{_MANAGED}/managed-settings.json", f"{directory}/.claude"
    if _settings(managed).get("allowManagedHooksOnly") is True:
        return f"allowManagedHooksOnly in {managed}"
    if flag := next((word for word in command if word in ("--bare", "--safe-mode")), None):
        return f"{flag} in its command"
    words = [part for word in command for part in (word.split("=", 1) if word.startswith("--settings=") else [word])]
    own = [after for word, after in itertools.pairwise(words) if word == "--settings"][-1:]
    own = [one if "{" in one else os.path.join(directory, os.path.expanduser(one)) for one in own]
    layers = (managed, *own, f"{project}/settings.local.json", f"{project}/settings.json")
    for layer in (*layers, f"{config_dir}/settings.json"):
        if (disabled := _settings(layer).get("disableAllHooks")) is not None:
            return f"disableAllHooks in {'its --settings' if layer in own else layer}" if disabled else None
    return None
