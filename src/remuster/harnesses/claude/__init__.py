"""Claude Code. None of its files is a documented interface, so a shape that is not known reads as unknown."""

from collections.abc import Sequence
from pathlib import Path

from remuster.core.reading import Reading, Remains, Session
from remuster.core.words import Activity
from remuster.harnesses.base import Cli, Launch, Live, Order
from remuster.harnesses.claude import launching, records, transcripts
from remuster.harnesses.claude.accounts import ClaudeAccounts
from remuster.harnesses.claude.bell import ClaudeBell
from remuster.harnesses.claude.history import ClaudeHistory

_ACTIVITY = {"idle": Activity.IDLE, "shell": Activity.IDLE, "busy": Activity.BUSY, "waiting": Activity.WAITING}
_DIALOGS = (
    ("trust this folder", "folder trust"),
    ("do you trust", "folder trust"),
    ("api key", "API key approval"),
    ("bypass permissions", "the bypass-permissions warning"),
    ("mcp server", "approval of a project's MCP server"),
    ("login method", "sign-in"),
    ("text style", "first-run set-up"),
    ("another account", "consent to use another account"),
    ("enter to confirm", "a start-up dialog"),
    ("enter to continue", "a start-up dialog"),
)


class Claude(Cli):
    name = "claude"
    title = "Claude Code"
    programs = ("claude", "claude.exe")
    config_variable = "CLAUDE_CONFIG_DIR"
    default_folder = ".claude"
    token_variables = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
    tested_versions = ("2.1.358",)
    history = ClaudeHistory()
    accounts = ClaudeAccounts()
    bell = ClaudeBell()
    reports_version = True

    def launch(self, order: Order) -> Launch:
        return launching.launch(order, self.program_index(order.command))

    def _record(self, live: Live) -> records.LiveRecord | None:
        if record := records.of(live.config_dir, live.proc):
            return record
        inner = self.session_process(live.proc)
        return records.of(live.config_dir, inner) if inner and inner != live.proc else None

    def read(self, live: Live) -> Reading:
        record = self._record(live)
        if record is None or record.status is None:
            return Reading()
        activity = _ACTIVITY.get(record.status, Activity.UNKNOWN)
        waiting_for = (record.waiting_for or "a dialog") if activity is Activity.WAITING else None
        path = None
        if record.prompted_at or (live.spoken and live.conversation == record.session_id):
            try:
                path = self.transcript(live.config_dir, record.session_id)
            except OSError:
                activity = Activity.UNKNOWN
        outcome = transcripts.outcome(path) if path else transcripts.Outcome()
        # The weekly limit's menu is a dialog too, but it is the limit that holds the agent up.
        behind_menu = outcome.wall is not None and record.waiting_for == "dialog open"
        if outcome.wall and (activity is Activity.IDLE or behind_menu):
            activity, waiting_for = Activity.WALLED, None
        elif outcome.signed_out and activity is Activity.IDLE:
            activity, waiting_for = Activity.WAITING, "sign-in"
        return Reading(
            activity=activity,
            ready=True,
            waiting_for=waiting_for,
            conversation=record.session_id,
            spoken=path is not None,
            version=record.version,
            wall=outcome.wall,
            behind_menu=behind_menu,
            replied_at=outcome.replied_at,
        )

    def is_headless(self, argv: Sequence[str]) -> bool:
        return "-p" in argv or "--print" in argv

    def is_shared_daemon(self, argv: Sequence[str]) -> bool:
        words = " ".join(argv[:3]).split()[1:3]
        return self.is_program(argv) and bool({"daemon", "bg-pty-host", "bg-spare"} & set(words))

    def dialog(self, screen: str) -> str | None:
        text = screen.lower()
        if not any(hint in text for hint in ("enter to", "esc to", "text style", "login method")):
            return None
        return next((name for hint, name in _DIALOGS if hint in text), None)

    def transcript(self, config_dir: str, conversation: str) -> Path | None:
        return transcripts.find(config_dir, conversation)

    def sessions(self, config_dir: str) -> list[Session]:
        return records.sessions(config_dir)

    def remains(self, live: Live, notes: Path) -> Remains:
        noted_pid, noted = records.noted(notes)
        record = records.left_by(live.config_dir, live.proc, noted_pid)
        conversation = record.session_id if record else noted or live.conversation
        # A dialog may be a question in a turn, or a menu that a person opened between two.
        if record and record.status in _ACTIVITY and record.waiting_for != "dialog open":
            return Remains(conversation, mid_turn=record.status in ("busy", "waiting"), record_left=True)
        try:
            path = self.transcript(live.config_dir, conversation) if conversation else None
        except OSError:
            path = None
        return Remains(conversation, path is not None and transcripts.mid_turn(path), record is not None)
