"""This machine's name in a cluster."""

import os


def host_name() -> str:
    return os.environ.get("REMUSTER_HOST") or os.uname().nodename
