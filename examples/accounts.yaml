# Two Claude Code accounts. Sign in to each once: remuster exec --account work -- claude
name: studio

accounts:
  work: {harness: claude, dir: ~/.claude-work}
  spare: {harness: claude, dir: ~/.claude-spare}

defaults:
  command: [claude]

agents:
  api:
    dir: api
    account: [work, spare]
    on_limit: move       # at a usage limit, go on under the other account
  web:
    dir: web
    account: work        # at a usage limit, wait for the reset

notify:
  - command: [sh, -c, "cat >> alerts.jsonl"]
