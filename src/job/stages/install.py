"""Makes a virtual environment for a test suite, and installs the wheels under test in it.

nightwheel reads the lines that start with "nightwheel: " back from the log.
"""

import glob
import itertools
import os
import re
import subprocess
import sys
import venv

# Runs in the new environment, and prints a line for each module whose `__version__` is not the wheel's.
COMPARE_VERSIONS = """
import importlib, importlib.metadata, sys
from pip._vendor.packaging.version import Version

wheel = importlib.metadata.distribution(sys.argv[1])
tops = {path.parts[0].split(".")[0] for path in wheel.files if path.suffix in (".py", ".so", ".pyd")}
named = {top for top in tops if top.lower() == sys.argv[1].lower().replace("-", "_")}
for top in sorted(named or (top for top in tops if top.isidentifier() and top[0] != "_")):
    try:
        said = str(importlib.import_module(top).__version__)
    except Exception:
        continue
    try:
        same = Version(said) == Version(wheel.version)
    except ValueError:
        same = False
    if not same:
        print(f"nightwheel: version: `{top}.__version__` is {said!r}, but the wheel's version is {wheel.version}")
"""


# Runs in the new environment, and prints the tags that it can install, the best first.
LIST_TAGS = "from pip._vendor.packaging.tags import sys_tags; print(*sys_tags())"


def fitting(python: str, wheels: "list[str]") -> "list[str]":
    """Returns each project's best wheel for this Python. If none fits, pip gets one anyway, and says why it fails."""
    listed = subprocess.run([python, "-I", "-c", LIST_TAGS], stdout=subprocess.PIPE, check=True).stdout.decode().split()
    ranks = {tag: rank for rank, tag in enumerate(listed)}

    def rank(wheel: str) -> int:
        parts = (part.split(".") for part in wheel[: -len(".whl")].split("-")[-3:])
        return min(ranks.get("-".join(tag), len(listed)) for tag in itertools.product(*parts))

    best: dict[str, str] = {}
    for wheel in sorted(wheels, key=rank):
        name = os.path.basename(wheel)
        if best.setdefault(name.split("-")[0], wheel) != wheel:
            print(f"This suite does not test {name}, because another wheel fits its Python better.", flush=True)
    return list(best.values())


def install(python: str, arguments: "list[str]") -> int:
    """Runs pip, and says so if it failed for want of another job's nightly."""
    pip = [python, "-m", "pip", "install", "--disable-pip-version-check"]
    result = subprocess.run([*pip, *arguments], stderr=subprocess.PIPE, check=False)
    sys.stderr.buffer.write(result.stderr)
    sys.stderr.flush()
    missing = re.search(rb"No matching distribution found for (\S+==\S*\.dev20\d{6}[\w.+]*)", result.stderr)
    if missing and "NIGHTLY_PROJECTS" not in os.environ:
        print("nightwheel: sibling:", missing.group(1).decode(), flush=True)
    return result.returncode


def compare_versions(python: str, project: str) -> None:
    """Whether a module can be imported at all is for the suite to say, so a failure here is ignored."""
    try:
        command = [python, "-I", "-c", COMPARE_VERSIONS, project]
        subprocess.run(command, stderr=subprocess.DEVNULL, timeout=300, check=False)
    except subprocess.TimeoutExpired:
        pass


def main() -> int:
    place = os.environ["NIGHTLY_VENV"]
    venv.create(place, clear=True, with_pip=True, symlinks=os.name != "nt")
    python = os.path.join(place, "Scripts" if os.name == "nt" else "bin", "python")

    folder = os.environ["ARTIFACTS_DIR"]
    wheels = glob.glob(os.path.join(glob.escape(folder), "*.whl"))
    versions = dict(sorted(os.path.basename(wheel).split("-")[:2] for wheel in wheels))
    if "NIGHTLY_PROJECTS" in os.environ:
        # A whole night has wheels for several Pythons, so pip chooses among them.
        pins = [f"{project}=={version.split('+')[0]}" for project, version in versions.items()]
        arguments = [f"--find-links={folder}", *pins]
    else:
        needs = os.environ.get("NEEDS_DIR")
        links = [f"--find-links={entry.path}" for entry in os.scandir(needs)] if needs else []
        arguments = [*links, *fitting(python, wheels)]

    status = install(python, arguments)
    if status == 0:
        for project in versions:
            compare_versions(python, project)
    return status


sys.exit(main())
