"""What the steps before and after a suite's own have in common. They run on the suite's machine, in its Python."""

from __future__ import annotations

import importlib.metadata
import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

HARNESS = Path(__file__).parent
VENV = Path(os.environ["NIGHTLY_VENV"])
PYTHON = VENV / ("Scripts" if os.name == "nt" else "bin") / "python"
# The digests of the files of each project under test, as they were installed.
INSTALLED = VENV / "installed.json"


def settings() -> dict[str, Any]:
    """Returns the `Settings` of steps.rs."""
    return dict(json.loads((HARNESS / "settings.json").read_bytes()))


def report(kind: str, text: str) -> None:
    """Prints a line that nightwheel reads back from the log, to show it. It decides nothing by that."""
    print(f"nightwheel: {kind}: {text}".encode("ascii", "backslashreplace").decode(), flush=True)


def call_in_venv(function: str, *arguments: str, cwd: str | None = None) -> int:
    """Calls `MODULE.FUNCTION` of this folder in a new process of the suite's Python, and returns its exit code."""
    code = f"import sys; sys.path.append(sys.argv[1]); import {function.split('.')[0]}; "
    code += f"sys.exit({function}(*sys.argv[2:]))"
    return subprocess.run([PYTHON, "-I", "-B", "-c", code, HARNESS, *arguments], cwd=cwd, check=False).returncode


def module_name(project: str) -> str:
    """Normalises a project's name, or a module's, so that the two can be compared."""
    return re.sub(r"[-_.]+", "_", project).lower()


def installed_files(project: str) -> dict[str, str]:
    """Returns the digest of each file of a project, apart from its metadata and the launchers that pip writes.

    The paths are relative to site-packages, so those of programs, headers and data begin with `..`.
    """
    distribution = importlib.metadata.distribution(project)
    launchers = {each.name for each in distribution.entry_points if each.group in ("console_scripts", "gui_scripts")}
    return {
        file.as_posix(): file.hash.value
        for file in distribution.files or []
        if file.hash
        and not file.parts[0].endswith(".dist-info")
        and not (file.parts[0] == ".." and re.sub(r"\.exe$", "", file.name) in launchers)
    }
