# Three agents on one repo, each on its own branch in its own git worktree.
# Save this as remuster.yaml at the top of the repo. The worktrees are made beside it, in <repo>.worktrees/.
name: app

defaults:
  command: [claude]

agents:
  search:
    worktree: feature/search
    prompt: Build the search page that docs/search.md describes.
  flaky:
    worktree: fix/flaky-tests
    prompt: Find out why the tests fail now and then, and mend it.
  upgrade:
    worktree: chore/upgrade
    command: [codex]
    prompt: Upgrade the dependencies, one commit for each.
