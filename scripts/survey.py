#!/usr/bin/env python3
"""Publish several hundred wheels from PyPI, and install those that run here with pip and uv.

It prints each wheel that was refused, whose tag was changed, or that did not install, with the reason, and then totals.
The wheels are those of the projects in survey_projects.txt, spread over platforms and years. They are kept in
.tools/survey. It needs `scripts/setup`. Run it with `.tools/venv/bin/python`.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from packaging.tags import parse_tag, sys_tags

ROOT = Path(__file__).resolve().parent.parent
WHEELS = ROOT / ".tools" / "survey"
MAX_BYTES = 2_000_000
PER_PROJECT = 5
# Later uploads are left out, so that each run takes the same wheels.
UPLOADED_BEFORE = "2026-12"
TAGS_HERE = frozenset(sys_tags())


class Listed(NamedTuple):
    name: str
    url: str
    sha256: str
    year: str


class Result(NamedTuple):
    """`outcome` is `kept`, `retagged` or `refused`."""

    outcome: str
    notes: list[str]
    installed: bool = False
    failed_to_install: bool = False


def platform_tags(name: str) -> set[str]:
    return set(name.removesuffix(".whl").rsplit("-", 1)[1].split("."))


def platform_family(name: str) -> str:
    """The tag without its version: `manylinux_aarch64`, `macosx_arm64`."""
    return re.sub(r"(?<=[a-z])(2010|2014|1)?(_\d+)*_(?=[a-z])", "_", min(platform_tags(name)), count=1)


def runs_here(name: str) -> bool:
    return not TAGS_HERE.isdisjoint(parse_tag("-".join(name.removesuffix(".whl").split("-")[-3:])))


def listed_wheels(project: str) -> list[Listed]:
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    with urllib.request.urlopen(urllib.request.Request(f"https://pypi.org/simple/{project}/", headers=accept)) as page:
        files = json.load(page)["files"]
    return [
        Listed(file["filename"], file["url"], file["hashes"]["sha256"], file["upload-time"][:4])
        for file in files
        if file["filename"].endswith(".whl")
        and not file["yanked"]
        and file["size"] <= MAX_BYTES
        and file["upload-time"] < UPLOADED_BEFORE
    ]


def choose(projects: list[list[Listed]]) -> list[Listed]:
    """From each project, one wheel that runs here, and then those of the platforms and years that are rarest so far."""
    families: Counter[str] = Counter()
    years: Counter[str] = Counter()
    chosen = []
    for wheels in projects:
        left = sorted(wheels, key=lambda wheel: wheel.sha256)
        for number in range(min(PER_PROJECT, len(left))):
            candidates = [wheel for wheel in left if number == 0 and runs_here(wheel.name)] or left
            wheel = min(candidates, key=lambda wheel: families[platform_family(wheel.name)] * 3 + years[wheel.year])
            families[platform_family(wheel.name)] += 1
            years[wheel.year] += 1
            left.remove(wheel)
            chosen.append(wheel)
    return chosen


def fetch(wheel: Listed) -> Path:
    path = WHEELS / wheel.name
    if not path.exists():
        with urllib.request.urlopen(wheel.url) as response:
            content = response.read()
        if hashlib.sha256(content).hexdigest() != wheel.sha256:
            raise SystemExit(f"{wheel.name} does not have the sha256 that the index states")
        path.write_bytes(content)
    return path


def back_end(path: Path) -> str:
    with zipfile.ZipFile(path) as wheel:
        texts = [wheel.read(name) for name in wheel.namelist() if name.endswith(".dist-info/WHEEL")]
    found = re.search(rb"Generator: ([\w.-]+)", b"".join(texts))
    return found[1].decode().lower() if found else "unknown"


def refusals_to_install(arguments: list[str], folder: str) -> dict[str, str]:
    """Returns the last words of each installer that fails."""
    tools = Path(sys.executable).parent
    commands = {
        "pip": [f"{tools}/pip", "install", "--no-compile", "--ignore-requires-python"],
        "uv": [f"{tools}/uv", "pip", "install", "--no-cache", "--python", sys.executable],
    }
    failed = {}
    for name, command in commands.items():
        target = tempfile.mkdtemp(dir=folder)
        ran = subprocess.run(
            [*command, "-q", "--no-deps", "--target", target, *arguments], capture_output=True, text=True
        )
        if ran.returncode:
            failed[name] = " ".join(ran.stderr.split())[-200:]
    return failed


def publish(nightwheel: Path, path: Path) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "publish.toml").write_text('[store]\nurl = "public"\n')
        ran = subprocess.run([nightwheel, "upload", "--json", path], cwd=folder, capture_output=True, text=True)
        notes = [line.strip()[:250] for line in ran.stderr.splitlines() if line.strip()][:6]
        if ran.returncode:
            if runs_here(path.name):
                refusing = refusals_to_install([str(path)], folder)
                notes.append(f"the original is refused by: {', '.join(refusing) or 'neither installer'}")
            return Result("refused", notes)
        published = Path(json.loads(ran.stdout)["files"][0]["path"]).name
        is_kept = platform_tags(published) == platform_tags(path.name)
        outcome, notes = ("kept", []) if is_kept else ("retagged", [f"now {published}", *notes])
        if not runs_here(published):
            return Result(outcome, notes)
        project, version = published.split("-")[:2]
        variant = f"{version.split('+')[1]}/" if "+" in version else ""
        index = f"file://{folder}/public/{variant}simple"
        failed = refusals_to_install(["--index-url", index, f"{project}=={version}"], folder)
        notes += [f"{name}: {words}" for name, words in failed.items()]
        return Result(outcome, notes, installed=not failed, failed_to_install=bool(failed))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nightwheel", type=Path, default=ROOT / "target/release/nightwheel", help="the program")
    parser.add_argument("--fetch-only", action="store_true")
    parser.add_argument("pattern", nargs="?", default="", help="only the wheels whose names match this regex")
    arguments = parser.parse_args()
    WHEELS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(8) as pool:
        projects = (ROOT / "scripts" / "survey_projects.txt").read_text().split()
        chosen = choose(list(pool.map(listed_wheels, projects)))
        chosen = [wheel for wheel in chosen if re.search(arguments.pattern, wheel.name)]
        paths = list(pool.map(fetch, chosen))
    print(f"{len(paths)} wheels of {len(projects)} projects")
    print("platforms:", dict(Counter(platform_family(wheel.name) for wheel in chosen)))
    print("years:", dict(sorted(Counter(wheel.year for wheel in chosen).items())))
    print("back ends:", dict(Counter(map(back_end, paths))), flush=True)
    if arguments.fetch_only:
        return 0

    results = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for path, result in zip(paths, pool.map(lambda path: publish(arguments.nightwheel.resolve(), path), paths)):
            results.append(result)
            if result.notes:
                print(f"{result.outcome}: {path.name}", *result.notes, sep="\n    ", flush=True)
    failures = sum(result.failed_to_install for result in results)
    print(dict(Counter(result.outcome for result in results)))
    print(f"{sum(result.installed for result in results)} installed with pip and uv, and {failures} did not")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
