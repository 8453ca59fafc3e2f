"""A second installation of the package, which a test may damage or tamper with."""

import shutil
import venv
from pathlib import Path

import psutil

import remuster


def install(folder, *, in_supervisor=""):
    """Returns the copy's `remuster` command. `in_supervisor` is Python that each of its supervisors runs first."""
    shutil.copytree(Path(remuster.__file__).parent, folder / "lib/remuster")
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/python*/site-packages"))
    (site / "tampering.py").write_text(in_supervisor)
    first = "import sys; 'supervise' in sys.orig_argv and __import__('tampering')"
    (site / "copy.pth").write_text(f"{folder / 'lib'}\n{Path(psutil.__file__).parent.parent}\n{first}\n")
    command = folder / "bin/remuster"
    command.write_text(f"#!{folder}/bin/python\nfrom remuster.cli.entry import main\nmain()\n")
    command.chmod(0o755)
    return command
