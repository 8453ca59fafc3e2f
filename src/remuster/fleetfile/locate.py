"""Which fleet file a command is about."""

import os
from pathlib import Path

from remuster.core.errors import Refusal
from remuster.system.home import Home, home_of, known_homes

FILE_NAME = "remuster.yaml"
FILE_VARIABLE = "REMUSTER_FILE"


def locate(given: str | None) -> str:
    """The file's real path. It may be gone, if a fleet is still known by it."""
    if chosen := given or os.environ.get(FILE_VARIABLE):
        path = os.path.realpath(os.path.expanduser(chosen))
        inside = os.path.realpath(os.path.join(path, FILE_NAME))
        return inside if os.path.isdir(path) or (not os.path.exists(path) and home_of(inside)) else path
    try:
        here = Path.cwd()
    except OSError:
        here = Path("/")
    for folder in (here, *here.parents):
        if os.path.isfile(folder / FILE_NAME):
            return os.path.realpath(folder / FILE_NAME)
        if os.path.isfile(misnamed := folder / "remuster.yml"):
            raise Refusal("no-fleet-file", f"cannot find {FILE_NAME}: rename {misnamed}, or give it with -f")
    homes = known_homes()
    candidates = homes if len(homes) == 1 else [home for home in homes if _has_agent_in(home, here)]
    if len(candidates) == 1:
        return candidates[0].file
    if homes:
        listed = "".join(f"\n  {home.name}: {home.file}" for home in candidates or homes)
        raise Refusal("no-fleet-file", f"cannot tell which fleet is meant; choose one with -f PATH:{listed}")
    raise Refusal(
        "no-fleet-file", f"cannot find {FILE_NAME} here or above; write one with `remuster init`, or give -f PATH"
    )


def _has_agent_in(home: Home, directory: Path) -> bool:
    fleet = home.saved_fleet()
    specs = fleet.agents.values() if fleet else ()
    return any(directory.is_relative_to(os.path.realpath(spec.workdir)) for spec in specs)
