#!/usr/bin/env python3
"""Fetch the real wheels of wheels.tsv, and compare `nightwheel inspect` with its peers on them.

real_wheels.py fetch [--quick]       download into .tools/wheels
real_wheels.py compare [PATTERN]     needs `cargo build --release`; auditwheel takes minutes on the large ones
"""

import argparse
import csv
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any, Optional

ROOT = Path(__file__).resolve().parent.parent
WHEELS = ROOT / ".tools" / "wheels"
NIGHTWHEEL = ROOT / "target" / "release" / "nightwheel"
QUICK_MB = 4


def rows() -> list[dict[str, str]]:
    with (ROOT / "scripts" / "wheels.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def fetch(row: dict[str, str]) -> Path:
    path = WHEELS / row["file"]
    if path.exists():
        return path
    name, version, *_, python, abi, platforms = path.stem.split("-")
    minor = int(python[3:]) if python.startswith("cp3") else 11
    minor = max(minor, 11) if abi == "abi3" else minor
    options = ["--platform", platforms.split(".")[0], "--python-version", f"3.{minor}", "--only-binary=:all:"]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", *options, "--dest", str(WHEELS)]
    subprocess.run([*command, f"{name}=={version}"], check=True)
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    if digest.hexdigest() != row["sha256"]:
        path.unlink()
        raise SystemExit(f"{path.name} does not have the sha256 of the list")
    return path


def auditwheel_tag(path: Path) -> Optional[str]:
    shown = subprocess.run([sys.executable, "-m", "auditwheel", "show", "--json", path], capture_output=True)
    try:
        return str(json.loads(shown.stdout)["sym_tag"])
    except (ValueError, KeyError):
        return None


def macos_tag(files: list[Path], claimed_arch: str) -> Optional[str]:
    """The highest minimum among the slices of the claimed architecture, by macholib."""
    macho, util = import_module("macholib.MachO"), import_module("macholib.util")
    wanted = {"arm64": {0x100000C}, "x86_64": {0x1000007}}.get(claimed_arch, {0x100000C, 0x1000007})
    minima = [(11, 0)] if claimed_arch == "arm64" else []
    for file in filter(lambda file: util.is_platform_file(str(file)), files):
        for header in macho.MachO(str(file), allow_unknown_load_commands=True).headers:
            for load, command, _ in header.commands if header.header.cputype in wanted else []:
                if load.cmd in (0x24, 0x32):
                    packed = command.version if load.cmd == 0x24 else command.minos
                    minima.append((packed >> 16, packed >> 8 & 0xFF if packed >> 16 == 10 else 0))
    return "macosx_{}_{}_{}".format(*max(minima), claimed_arch) if minima else None


def windows_tag(files: list[Path]) -> Optional[str]:
    """The machine of most binaries, by pefile."""
    names = {0x14C: "win32", 0x8664: "win_amd64", 0xAA64: "win_arm64"}
    binaries = [file for file in files if file.suffix.lower() in (".pyd", ".dll", ".exe")]
    tags = [names[import_module("pefile").PE(file, fast_load=True).FILE_HEADER.Machine] for file in binaries]
    return max(tags, key=tags.count) if tags else None


def cuobjdump_lists(files: list[Path]) -> dict[str, list[str]]:
    found: dict[str, set[str]] = {"sass": set(), "ptx": set()}
    for file in (file for file in files if ".so" in file.name):
        for kind, option in (("sass", "-lelf"), ("ptx", "-lptx")):
            lines = subprocess.run(["cuobjdump", option, file], capture_output=True, text=True).stdout.splitlines()
            found[kind].update(line.rsplit("sm_", 1)[1].split(".")[0] for line in lines if "sm_" in line)
    return {kind: sorted(numbers) for kind, numbers in found.items()}


def disagreements(path: Path, report: dict[str, Any], skip_auditwheel: bool) -> list[str]:
    claimed = report["claimed"][0]
    notes = []
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(path).extractall(folder)
        files = [file for file in Path(folder).rglob("*") if file.is_file()]
        if "linux" in claimed:
            tag = None if skip_auditwheel else auditwheel_tag(path)
            ours = {kind: sorted(name.split("_")[1] for name in report["cuda"][kind]) for kind in ("sass", "ptx")}
            if shutil.which("cuobjdump") and (theirs := cuobjdump_lists(files)) != ours:
                notes.append(f"cuobjdump says {theirs}")
        elif claimed.startswith("macosx"):
            tag = macos_tag(files, claimed.split("_", 3)[3])
        else:
            tag = windows_tag(files) if claimed.startswith("win") else "any"
    if tag != report["proved"]:
        notes.append(f"the peer says {tag or 'nothing'}")
    if "-abi3-" in path.name:
        passed = (
            subprocess.run([Path(sys.executable).with_name("abi3audit"), path], capture_output=True).returncode == 0
        )
        if passed == any("stable-abi" in finding["code"] for finding in report["findings"]):
            notes.append("abi3audit disagrees")
    return notes


def compare(pattern: str, auditwheel_mb: int) -> int:
    wrong = 0
    for row in (row for row in rows() if pattern in row["file"]):
        path = fetch(row)
        start = time.perf_counter()
        report = json.loads(subprocess.run([NIGHTWHEEL, "inspect", "--json", path], capture_output=True).stdout)[0]
        seconds = time.perf_counter() - start
        notes = disagreements(path, report, skip_auditwheel=int(row["mb"]) > auditwheel_mb)
        if row["proved"] not in ("?", report["proved"]) or row["ok"] not in ("?", str(report["ok"]).lower()):
            wrong += 1
            notes.append(f"WRONG: the list says {row['proved']}, ok {row['ok']}")
        print(f"{path.name}\t{report['proved']}\tok {report['ok']}\t{seconds:.2f} s\t{'; '.join(notes)}", flush=True)
    return 1 if wrong else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["fetch", "compare"])
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--quick", action="store_true", help=f"only the wheels of up to {QUICK_MB} MB")
    parser.add_argument("--auditwheel-mb", type=int, default=500, help="run auditwheel on wheels up to this size")
    arguments = parser.parse_args()
    if arguments.command == "compare":
        return compare(arguments.pattern, arguments.auditwheel_mb)
    for row in rows():
        if arguments.pattern in row["file"] and (not arguments.quick or int(row["mb"]) <= QUICK_MB):
            fetch(row)
    return 0


if __name__ == "__main__":
    sys.exit(main())
