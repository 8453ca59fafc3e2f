"""Removing a worktree that remuster made, which is done only when it is known to hold no work."""

import contextlib
import os
from pathlib import Path

from remuster.system import git, processes


def is_ours(path: str) -> bool:
    mark = git.worktree_mark(path)
    return mark is not None and mark.exists()


def reason_to_keep(path: str) -> str | None:
    try:
        return _work_in(path) or _user_of(path)
    except (git.GitError, OSError) as error:
        return f"it cannot be examined: {error}"


def _work_in(path: str) -> str | None:
    status = git.ask(path, "status", "--porcelain", "--ignored", "--untracked-files=normal", "--ignore-submodules=none")
    codes = {line[:2] for line in status.splitlines()}
    if codes - {"??", "!!"}:
        return "it has changes"
    if codes:
        return f"it has {'untracked' if '??' in codes else 'ignored'} files"
    if any(line[0] != "H" for line in git.ask(path, "ls-files", "-v").splitlines()):
        return "git has been told to overlook changes in it"
    branch = git.ask(path, "branch", "--show-current")
    if not branch:
        return "it is on no branch"
    if git.ask(path, "rev-list", "-1", "HEAD", "--not", f"--exclude={branch}", "--branches", "--"):
        return "it has commits of its own"
    return None


def _user_of(path: str) -> str | None:
    real = os.path.realpath(path)
    for pid in processes.pids():
        if Path(processes.working_directory(pid) or "/").is_relative_to(real):
            return f"process {pid} is working in it"
    return None


def remove(path: str) -> str | None:
    """Why it was kept, if it was. Its branch always stays."""
    if reason := reason_to_keep(path):
        return reason
    try:
        git.ask(path, "worktree", "remove", "--", path, timeout=600)
    except git.GitError as error:
        return str(error)
    with contextlib.suppress(OSError):  # Up to the first folder that holds something.
        for folder in Path(path).parents:
            folder.rmdir()
            if folder.name.endswith(".worktrees"):
                break
    return None
