import shutil
import subprocess
import sys
import zipfile

from support import ROOT


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    """The other tests run on the checkout, where a file that the packaging leaves out is not missed."""
    shutil.copytree(ROOT / "speechconf", tmp_path / "speechconf", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    files = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()}
    for name in "pyproject.toml", "setup.py", "README.md", "LICENSE":
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools import build_meta; build_meta.build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files
