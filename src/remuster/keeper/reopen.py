"""Becomes a conversation that is no agent's. The launch comes over a socket, so that none of it passes through tmux."""

import sys

from remuster.keeper import child, wire


def main() -> None:
    try:
        launch = wire.ask(sys.argv[1], "reopen", 60)
        child.become(launch["program"], launch["argv"], launch["dir"], launch["env"])
    except (OSError, ValueError) as error:
        sys.exit(f"remuster: cannot reopen the conversation: {error}")
