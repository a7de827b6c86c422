"""The step before a suite's own: makes a virtual environment, and installs the wheels under test in it."""

from __future__ import annotations

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from nightwheel_guard import is_test_name
from nightwheel_harness import HARNESS, INSTALLED, VENV, call_in_venv, installed_files, module_name, report, settings

# The exit code which says that the suite cannot run here, or not yet.
NOT_TESTED = 77
PIP_INSTALL = [sys.executable, "-I", "-m", "pip", "install", "--disable-pip-version-check"]
# With these, pip takes nothing but the wheels that it is shown, and no index learns their names.
OFFLINE = ["--isolated", "--no-index", "--no-deps", "--pre"]


def main() -> int:
    venv.create(VENV, clear=True, with_pip=True, symlinks=os.name != "nt")
    return call_in_venv("nightwheel_install.install")


def install() -> int:
    folder = Path(os.environ["ARTIFACTS_DIR"])
    wheels = wheels_in(folder)
    pins = [pin(project, files) for project, files in wheels.items()]
    # Of several wheels of a project, pip chooses. Given a single one by its path, it says why that does not fit.
    chosen = [str(files[0]) if len(files) == 1 else pin(project, files) for project, files in wheels.items()]
    if subprocess.call([*PIP_INSTALL, *OFFLINE, f"--find-links={folder}", *chosen]) != 0:
        if settings()["is_emulated"]:
            report("result", f"this machine's Python is not one for {os.environ['PLATFORM']}")
            return NOT_TESTED
        report("result", "pip cannot install the wheels in this Python")
        return 1
    name_untested_wheels(wheels)

    needs = os.environ.get("NEEDS_DIR")
    folders = [folder, HARNESS / "siblings", *(Path(needs).iterdir() if needs else [])]
    links = [f"--find-links={each}" for each in folders if each.is_dir()]
    siblings = {project for each in folders for project in wheels_in(each)}
    missing = install_siblings(set(wheels), siblings, links)
    if missing:
        report("result", f"it requires `{missing}` from another job; list that recipe in `needs` to wait for it")
        return NOT_TESTED
    has_requirements = any(importlib.metadata.requires(project) for project in wheels)
    if has_requirements and subprocess.call([*PIP_INSTALL, *links, *pins]) != 0:
        report("result", "pip cannot install what the wheels require")
        return 1

    files = {project: installed_files(project) for project in wheels}
    INSTALLED.write_text(json.dumps(files))
    install_guard(files)
    return 0


def wheels_in(folder: Path) -> dict[str, list[Path]]:
    wheels: dict[str, list[Path]] = {}
    for wheel in sorted(folder.glob("*.whl")):
        wheels.setdefault(module_name(wheel.name.split("-")[0]), []).append(wheel)
    return wheels


def pin(project: str, wheels: list[Path]) -> str:
    """A night may hold a fix beside the wheel that it replaces, so the local version is pinned only if there is one."""
    versions = sorted({wheel.name.split("-")[1] for wheel in wheels})
    return f"{project}=={versions[0] if len(versions) == 1 else versions[-1].split('+')[0]}"


def name_untested_wheels(wheels: dict[str, list[Path]]) -> None:
    others = []
    for project, files in wheels.items():
        lines = (importlib.metadata.distribution(project).read_text("WHEEL") or "").splitlines()
        tags = {tag for line in lines if line.startswith("Tag:") for tag in line[4:].strip().split("-")}
        for wheel in files if len(files) > 1 else []:
            if {tag for part in wheel.stem.split("-")[-3:] for tag in part.split(".")} != tags:
                others.append(wheel.name)
    if others:
        report("result", f"it did not install {', '.join(others)}, because another wheel fits its Python better")


def install_siblings(own: set[str], at_hand: set[str], links: list[str]) -> str | None:
    """Installs the channel's wheels that `own` require. Returns a requirement on one that has not arrived, if any."""
    from pip._vendor.packaging.requirements import Requirement

    awaited = settings()["awaited"]
    unvisited = [(project, "") for project in own]
    visited = set(unvisited)
    while unvisited:
        project, extra = unvisited.pop()
        for text in importlib.metadata.requires(project) or []:
            requirement = Requirement(text)
            name = module_name(requirement.name)
            if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
                continue
            is_installed = (name, "") in visited
            if not is_installed and name in at_hand:
                command = [*PIP_INSTALL, *OFFLINE, *links, f"{name}{requirement.specifier}"]
                is_installed = subprocess.call(command, stderr=subprocess.DEVNULL) == 0
            if is_installed:
                new = {(name, each) for each in ("", *requirement.extras)} - visited
                visited |= new
                unvisited += new
            elif text.strip() in awaited:
                return text.split(";")[0].strip()
    return None


def install_guard(files: dict[str, dict[str, str]]) -> None:
    """Has each Python of the suite import the guard: its own through a .pth file, and others through PYTHONPATH."""
    tops = {path.split("/")[0].split(".")[0] for paths in files.values() for path in paths}
    names = sorted({top for top in tops if top and not is_test_name(top)} | set(files))
    site_packages = Path(sysconfig.get_path("purelib"))
    guard = (HARNESS / "nightwheel_guard.py").read_text()
    guard += f"\n\nactivate({names!a}, {str(site_packages)!a}, {os.getcwd()!a})\n"
    startup = Path(os.environ["NIGHTLY_PYTHON_STARTUP"])
    startup.mkdir()
    for folder in (site_packages, startup):
        (folder / "nightwheel_active_guard.py").write_text(guard)
    (site_packages / "nightwheel_guard.pth").write_text("import nightwheel_active_guard\n")
    shutil.copyfile(HARNESS / "nightwheel_startup.py", startup / "sitecustomize.py")
