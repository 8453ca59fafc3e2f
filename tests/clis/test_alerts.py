import json
import subprocess
import time

from tests.rig.box import sh, until


def test_a_wall_a_stranded_session_and_a_minute_at_a_dialog_are_each_alerted_once(box, claude):
    def alerts():
        lines = (box.dir / "alerts").read_text().splitlines() if (box.dir / "alerts").exists() else []
        return {(event["agent"], event["kind"], event["id"]): event for event in map(json.loads, lines)}, len(lines)

    claude.mock.rules["sk-ant-oat01-a"] = {"fail": "five_hour", "until": int(time.time()) + 3600}
    agents = {
        "asks": claude.agent(dir=box.repo("untrusted")),
        "walls": claude.agent(account="a", prompt="hello"),
        "strays": claude.agent(prompt="the word is pear"),
    }
    accounts, notify = {"a": {"dir": claude.account("a")}}, {"command": sh("cat >>alerts")}
    box.fleet(agents, accounts=accounts, notify=notify, policy={"rehosts": {"limit": 0}})
    began = time.monotonic()
    box.run("up", status=1)
    until(lambda: "mock reply" in box.screen("strays"))
    conversation = box.wait("strays", activity="idle")["conversation"]
    box.run("stop", "strays")
    outside = f"exec claude --resume {conversation}"
    env = claude.env | {"CLAUDE_CODE_OAUTH_TOKEN": "made-up"}
    box.spawn(["script", "-qec", outside, "/dev/null"], env=env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    until(lambda: alerts()[1] == 2, what=alerts)
    assert "strays would not start: its conversation is open" in box.run("up", "--dry-run", status=1).stderr

    box.kill_supervisor()
    box.run("reload")
    until(lambda: alerts()[1] >= 3, timeout=75, what=alerts)
    assert time.monotonic() - began >= 60
    events, count = alerts()
    assert sorted(key[:2] for key in events) == [("asks", "waiting"), ("strays", "stranded"), ("walls", "walled")]
    assert count == 3
    assert "folder trust" in list(events.values())[-1]["message"]
