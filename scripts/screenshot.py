"""Runs the demo's fleet for most of a minute, opens the dashboard on it in tmux, and saves that screen as SVG."""

import io
import re
import subprocess
import sys
import time
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from remuster.demo.stage import Stage
from remuster.demo.story import SCENES

WIDTH, HEIGHT = 112, 24
WORK_FOR = 42
COLOURS = [(40, 44, 52), (224, 108, 117), (152, 195, 121), (229, 192, 123), (97, 175, 239), (198, 120, 221)]
COLOURS += [(86, 182, 194), (215, 218, 224)]
THEME = TerminalTheme((30, 33, 39), (215, 218, 224), COLOURS, [(92, 99, 112), *COLOURS[1:]])


def svg(screen: str, width: int, theme: TerminalTheme = THEME) -> str:
    console = Console(record=True, width=width, file=io.StringIO(), color_system="truecolor")
    console.print(Text.from_ansi(screen.removesuffix("\n")), no_wrap=True)
    picture = console.export_svg(title="remuster top", theme=theme, unique_id="top", font_aspect_ratio=0.602)
    picture = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", picture, flags=re.DOTALL)  # It fetches nothing.
    picture = re.sub(r"<text [^>]*>(&#160;|\s)*</text>", "", picture).replace("<text ", '<text xml:space="preserve" ')
    return picture.replace("Fira Code", "Menlo, DejaVu Sans Mono, Consolas")


def dashboard(stage: Stage) -> str:
    def tmux(*arguments: str) -> str:
        argv = ["tmux", "-u", "-S", str(stage.root / "camera"), *arguments]
        return subprocess.run(argv, env=stage.env, check=True, capture_output=True, encoding="utf-8").stdout

    tmux("new-session", "-d", "-x", str(WIDTH), "-y", str(HEIGHT), *stage.command("top"))
    try:
        for _ in range(300):
            screen = tmux("capture-pane", "-p", "-e", "-N")
            if all(part in screen for part in ("TOKENS", "▓", "./deploy", "stopped")):
                return screen
            time.sleep(0.1)
        sys.exit(f"the dashboard did not fill:\n{screen}")
    finally:
        tmux("kill-server")


def main(file: Path) -> None:
    stage, began = Stage(), time.monotonic()
    stage.env.pop("NO_COLOR", None)
    try:
        for _, scene in SCENES:
            if scene is SCENES[-1][1]:
                time.sleep(max(0, began + WORK_FOR - time.monotonic()))
            print(*scene(stage), sep="\n")
        stage.ask(object, "send", "web", "The preview can wait until Monday.")
        time.sleep(9)
        screen = dashboard(stage)
    finally:
        stage.clear()
    if stage.root.name in screen or str(Path.home()) in screen:
        sys.exit("the picture would show a path of this machine")
    file.write_text(svg(screen, WIDTH), encoding="utf-8")
    print(f"wrote {file}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
