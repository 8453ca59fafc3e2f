import sys
import venv
import zipfile
from pathlib import Path

import psutil

TOP = Path(__file__).parents[2]


def test_the_wheel_holds_the_whole_package_and_its_demo_runs_outside_the_checkout(box):
    box.exec([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", box.root / "dist"], cwd=TOP)
    (wheel,) = (box.root / "dist").iterdir()
    source = {str(path.relative_to(TOP / "src")) for path in (TOP / "src").rglob("*") if path.is_file()}
    assert {name for name in source if "__pycache__" not in name} <= set(zipfile.ZipFile(wheel).namelist())

    folder = box.root / "elsewhere"
    venv.create(folder, symlinks=True)
    libraries = Path(psutil.__file__).parent.parent  # The tests have no network to fetch them from.
    (next(folder.glob("lib/python*/site-packages")) / "libraries.pth").write_text(f"{libraries}\n")
    pip = [folder / "bin/python", "-m", "pip", "install", "--no-index", "--no-deps", "--ignore-installed"]
    box.exec([*pip, wheel])
    where = box.exec([folder / "bin/python", "-c", "import remuster; print(remuster.__file__)"]).stdout
    assert where.startswith(str(folder))
    box.exec([folder / "bin/remuster", "demo"], timeout=200)
