"""The cases of real_programs.py, and their packages: fetched into a cache, and never installed on the machine."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

import tomllib

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools" / "venv" / "bin"
CACHE = ROOT / ".tools" / "real-programs"
CASES = ROOT / "scripts" / "real_programs" / "cases.toml"
# The machine's own copies of these are used, so that its programs go on working with a sysroot laid over them.
DEBIAN_BASE = re.compile(
    r"libc6(-dev)?|libc-(dev-)?bin|libgcc-s1|libstdc\+\+6|linux-libc-dev|dpkg|tar|perl.*|libperl.*"
)
# Debian's documentation has symlinks into other packages, which a project's own install tree would not have.
DOCUMENTATION = re.compile(r"(Library/)?share/(doc|man|info|lintian|bug)/")


class CaseError(Exception):
    """The case could not be tried, which says nothing about any bundler."""


@dataclass(frozen=True)
class Case:
    """A table of cases.toml, which explains the fields."""

    name: str
    source: str
    packages: list[str]
    also: list[str] = field(default_factory=list)
    search: list[str] = field(default_factory=list)
    include: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    script: str = ""
    program: str = ""
    cmake: list[str] = field(default_factory=list)
    pkg_config: str = ""

    @property
    def is_debian(self) -> bool:
        return self.source == "debian"

    @property
    def is_windows(self) -> bool:
        return self.source == "win-64"

    @property
    def is_sdk(self) -> bool:
        return bool(self.program)


@dataclass(frozen=True)
class Original:
    """A case's packages with all that they depend on."""

    # A conda prefix, or the `usr` folder of a Debian sysroot.
    folder: Path
    version: str
    # What belongs to the case's own packages, relative to the folder.
    files: list[str]


def read_cases() -> dict[str, Case]:
    return {name: Case(name, **table) for name, table in tomllib.loads(CASES.read_text()).items()}


def call(*command: object, cwd: Optional[Path] = None, text: str = "") -> str:
    words = [str(word) for word in command]
    env = {**os.environ, "PATH": f"{TOOLS}:{os.environ['PATH']}:/usr/sbin", "LC_ALL": "C"}
    done = subprocess.run(words, cwd=cwd, env=env, input=text, capture_output=True, text=True)
    if done.returncode:
        raise CaseError(f"{words[0]} exited with {done.returncode}: {(done.stderr or done.stdout).strip()[-600:]}")
    return done.stdout


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def make_merged_usr(root: Path) -> None:
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")


def copy_files(source: Path, names: list[str], target: Path) -> None:
    """Keeps symlinks, and the hard links among the files."""
    script = 'tar -cC "$1" --no-recursion --verbatim-files-from -T - | tar -xC "$2" --keep-directory-symlink'
    call("bash", "-o", "pipefail", "-c", script, "copy", source, target, text="\n".join(names))


def fetch_debian(case: Case, root: Path) -> tuple[str, list[str]]:
    as_on_an_empty_machine = ["-o", "Dir::State::status=/dev/null", "-o", "Dir::Cache::pkgcache="]
    install = ["install", "--simulate", "--no-install-recommends", *case.packages, *case.also]
    plan = call("apt-get", *as_on_an_empty_machine, *install)
    found = re.findall(r"^Inst (\S+) \((\S+)", plan, re.MULTILINE)
    versions = {name: version for name, version in found if not DEBIAN_BASE.fullmatch(name)}
    downloads = CACHE / "debs"
    downloads.mkdir(exist_ok=True)
    call("apt-get", "download", *(f"{name}={version}" for name, version in versions.items()), cwd=downloads)
    make_merged_usr(fresh(root))
    files = []
    for name, version in versions.items():
        deb = next(downloads.glob(f"{name}_{version.replace(':', '%3a')}_*.deb"))
        script = 'dpkg-deb --fsys-tarfile "$1" | tar -xvC "$2" --keep-directory-symlink'
        paths = call("bash", "-o", "pipefail", "-c", script, "unpack", deb, root).splitlines()
        if name in case.packages:
            in_usr = (path for path in paths if re.match(r"\./(usr|s?bin|lib)/.*[^/]$", path))
            files += [re.sub(r"^\./(usr/)?", "", path) for path in in_usr]
    return versions[case.packages[0]], files


def fetch_conda(case: Case, prefix: Path) -> tuple[str, list[str]]:
    shutil.rmtree(prefix, ignore_errors=True)
    create = ["create", "--yes", "--log-level=error", "--root-prefix", CACHE / "mamba", "--prefix", prefix]
    channel = ["--override-channels", "--channel", "conda-forge", "--platform", case.source]
    call("micromamba", *create, *channel, *case.packages, *case.also)
    records = {it["name"]: it for it in (json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json"))}
    return records[case.packages[0]]["version"], [path for name in case.packages for path in records[name]["files"]]


def fetch(case: Case) -> Original:
    """Cases that ask for the same packages share a folder."""
    digest = hashlib.sha256(" ".join([*case.packages, "+", *case.also]).encode()).hexdigest()[:6]
    folder = CACHE / "originals" / f"{case.source}-{case.packages[0]}-{digest}"
    record = folder / "fetched.json"
    if not record.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps((fetch_debian if case.is_debian else fetch_conda)(case, folder)))
    version, files = json.loads(record.read_text())
    return Original(folder / "usr" if case.is_debian else folder, version, files)


def stage(case: Case, original: Original, folder: Path) -> Path:
    """Copies only the case's own packages, as `cmake --install` would leave them."""
    files = [path for path in original.files if not DOCUMENTATION.match(path)]
    if case.is_windows:
        files = [path.removeprefix("Library/") for path in files if path.startswith("Library/")]
    copy_files(original.folder / "Library" if case.is_windows else original.folder, files, fresh(folder))
    return folder
