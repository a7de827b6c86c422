#!/usr/bin/env python3
"""Bundle real programs and SDKs from Debian and conda-forge, and try each where the originals are out of reach.

Only a package's own files are given to the bundler. A program is bundled as an archive, and also as a wheel, by
nightwheel and by auditwheel or delvewheel. It must then print what the original printed. Against an SDK, a small
program is built through `find_package` and through pkg-config, and run. As a control, each must fail unbundled.

  works      It did all that.
  refused    The bundler exited with an error.
  BROKEN     The bundler succeeded, and the result does not work. One of these from nightwheel makes the exit status 1.
  UNTRIED    The original failed or the control passed, so the case shows nothing. That makes the exit status 2.

Linux programs run in a root that has only BusyBox and this machine's copies of the manylinux libraries. If a result's
tag asks for a later distribution than this one, it gets conda-forge's libstdc++ and libgcc. To build against an SDK,
the root also has the compilers, but no other headers, .pc or CMake files, not even zlib's. A Debian package is bundled
with its dependencies laid over /usr, as if they were installed.

Windows programs run under Wine, with no drive but C:. Wine's own Visual C++ runtime is turned off, so a bundle must
bring Microsoft's. The universal C runtime is always Wine's, and Wine has a zlib1.dll, which Windows lacks. delvewheel
leaves it to a program's launcher to find the copies, so its folder is put on PATH; nightwheel gets no such help.

It needs Debian on x86-64, `scripts/setup`, `scripts/debian-packages`, `apt-get update`, micromamba, and the right to
make mount namespaces. Run it with `.tools/venv/bin/python`. The cases are in real_programs/cases.toml. Packages are
kept in .tools/real-programs, and nothing is installed. Two runs at once would share one Wine prefix, so make only one.
"""

import argparse
import json
import os
import platform
import re
import shutil
import sys
import tempfile
import time
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

from real_programs_machines import Run, Wine, as_if_installed, capture, layer, run_on_linux, wine_on_demand, with_inputs
from real_programs_packages import TOOLS, Case, CaseError, call, fetch, fresh, read_cases, stage
from real_projects import newest_build

WORKS, REFUSED, BROKEN = "works", "refused", "BROKEN"
ARCHIVE, WHEEL, AUDITWHEEL, DELVEWHEEL = "nightwheel archive", "nightwheel wheel", "auditwheel", "delvewheel"
# The name of each wheel, and of the folder in it that holds the staged files.
PROJECT = "program"
RUN_ON_LINUX = 'run() { local name=$1; shift; "$ROOT/bin/$name" "$@"; }'
RUN_UNDER_WINE = 'run() { local name=$1; shift; wine "$ROOT/bin/$name.exe" "$@"; }'
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.20)
project(user C CXX)
find_package(Threads)
find_package({0} CONFIG REQUIRED)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE {1})
"""
BUILD_WITH_CMAKE = """cmake -G Ninja -B build -DCMAKE_PREFIX_PATH="$ROOT" >/dev/null
cmake --build build >&2
mv build/user ."""
BUILD_WITH_PKG_CONFIG = """export PKG_CONFIG_LIBDIR=$(find "$ROOT/" -type d -name pkgconfig | tr '\\n' :)
flags=$(pkg-config --cflags --libs {0})
g++ user.cpp -o user $LDFLAGS $flags -Wl,-rpath,"$(pkg-config --variable=libdir {0})"
"""


@dataclass
class Outcome:
    verdict: str
    seconds: float
    detail: str = ""
    # The codes of what `nightwheel inspect` found in the result.
    findings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class View:
    """What a run can see of a package."""

    # The folder that is visible, and the place in it that has `bin` and `lib`.
    folder: Path
    inner: str = ""
    is_original: bool = False
    has_new_runtime: bool = False
    # A folder in it that is put on PATH under Wine.
    dll_folder: str = ""


def reason_of(run: Run) -> str:
    """The line that best says why something failed, with the next one if it only introduces that."""
    lines = [line.strip() for line in run.stderr.splitlines() if line.strip()]
    # A Python traceback ends with its reason. Other tools begin with theirs.
    if "Traceback (most recent call last):" in lines:
        return lines[-1]
    telling = re.compile(r"error(?!s)|not found|cannot|undefined|unable", re.IGNORECASE)
    start = next((number for number, line in enumerate(lines) if telling.search(line)), max(len(lines) - 1, 0))
    count = 3 if lines and re.search(r"(:|published)$", lines[start]) else 1
    return " ".join(lines[start : start + count])[:400] or f"exit status {run.code}"


def is_for_later_linux(result: Path) -> bool:
    needed = [int(minor) for minor in re.findall(r"manylinux_2_(\d+)", result.name)]
    return bool(needed) and min(needed) > int(platform.libc_ver()[1].split(".")[1])


def wheel_of(staged: Path, folder: Path, tag: str) -> Path:
    """A wheel has no links, so each becomes a copy."""
    tree = fresh(folder) / "tree"
    shutil.copytree(staged, tree / PROJECT, symlinks=True)
    for link in [path for path in tree.rglob("*") if path.is_symlink()]:
        target = (staged / link.relative_to(tree / PROJECT)).resolve()
        link.unlink()
        if target.is_file() and target.is_relative_to(staged):
            shutil.copy(target, link)
    (tree / PROJECT / "__init__.py").touch()
    metadata = fresh(tree / f"{PROJECT}-1.dist-info")
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {PROJECT}\nVersion: 1\n")
    (metadata / "WHEEL").write_text(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-{tag}\n")
    call("wheel", "pack", "--dest-dir", folder, tree)
    shutil.rmtree(tree)
    return next(folder.glob("*.whl"))


def unpack(result: Path, folder: Path) -> Path:
    if zipfile.is_zipfile(result):
        call("unzip", "-q", result, "-d", fresh(folder))
    else:
        call("tar", "-xf", result, "-C", fresh(folder))
    return folder


class Trial:
    """One case, in a folder of its own."""

    def __init__(self, case: Case, nightwheel: Path, folder: Path, wine: Wine) -> None:
        self.case, self.nightwheel, self.folder, self.wine = case, nightwheel, folder, wine
        self.original = fetch(case)
        self.staged = stage(case, self.original, folder / case.name)
        own = [] if case.is_debian else [self.original.folder / ("Library/bin" if case.is_windows else "lib")]
        self.search = [*(str(path) for path in own), *case.search]
        self.expected: dict[str, str] = {}

    def on_linux(self, view: View, script: str, scratch: Path, layers: list[Path]) -> Run:
        if not view.is_original:
            newer = [layer("new-runtime")] if view.has_new_runtime else []
            env = {"ROOT": str(Path("/package", view.inner))}
            return run_on_linux(script, scratch, [*newer, *layers], {"/package": view.folder}, env)
        if self.case.is_debian:
            env = {"ROOT": "/usr", "LD_LIBRARY_PATH": ":".join(self.search)}
            return run_on_linux(script, scratch, [*layers, view.folder.parent], {}, env)
        env = {"ROOT": str(view.folder), "LDFLAGS": f"-L{view.folder}/lib -Wl,-rpath,{view.folder}/lib"}
        return run_on_linux(script, scratch, layers, {str(view.folder): view.folder}, env)

    def run_program(self, view: View) -> Run:
        if self.case.is_windows:
            env = {"ROOT": f"C:/package/{view.inner}"}
            if view.dll_folder:
                env["WINEPATH"] = f"C:\\package\\{view.dll_folder}"
            return self.wine.run(f"{RUN_UNDER_WINE}\n{self.case.script}", view.folder, env)
        return self.on_linux(view, f"{RUN_ON_LINUX}\n{self.case.script}", with_inputs(self.folder / "scratch"), [])

    def build_and_run(self, view: View, build: str) -> Run:
        scratch = with_inputs(self.folder / "scratch")
        (scratch / "user.cpp").write_text(self.case.program)
        if self.case.cmake:
            (scratch / "CMakeLists.txt").write_text(CMAKE_LISTS.format(*self.case.cmake))
        built = self.on_linux(view, build, scratch, [layer("toolchain")])
        return built if built.code else self.on_linux(view, "./user", scratch, [])

    def use(self, view: View) -> dict[str, Run]:
        """Uses the package in each way that the case has."""
        runs = {"run": self.run_program(view)} if self.case.script else {}
        if self.case.cmake:
            runs["find_package"] = self.build_and_run(view, BUILD_WITH_CMAKE)
        if self.case.pkg_config:
            runs["pkg-config"] = self.build_and_run(view, BUILD_WITH_PKG_CONFIG.format(self.case.pkg_config))
        return runs

    def faults(self, view: View, log: str) -> dict[str, str]:
        faults = {}
        for way, run in self.use(view).items():
            self.log(f"{log} {way}", run)
            if run.code or run.stdout != self.expected[way]:
                faults[way] = reason_of(run) if run.code else "the output differs from the original's"
        return faults

    def log(self, title: str, run: Run) -> None:
        with (self.folder / "log.txt").open("a") as log:
            log.write(f"== {title}: exit status {run.code}\n{run.stdout}{run.stderr}\n")

    def check_original_and_control(self) -> None:
        inner = "Library" if self.case.is_windows else ""
        for way, run in self.use(View(self.original.folder, inner, is_original=True)).items():
            self.log(f"original {way}", run)
            if run.code or not run.stdout:
                raise CaseError(f"the original fails ({way}): {reason_of(run)}")
            self.expected[way] = run.stdout
        if self.faults(View(self.staged, has_new_runtime=True), "unbundled").keys() != self.expected.keys():
            raise CaseError("it works without being bundled")

    def command_of(self, tool: str, out: Path) -> list[object]:
        if tool == AUDITWHEEL:
            search = f"AUDITWHEEL_LD_LIBRARY_PATH={':'.join(self.search)}"
            return ["env", search, "auditwheel", "repair", "--wheel-dir", out]
        if tool == DELVEWHEEL:
            options = ["--analyze-existing", "--analyze-existing-exes"]
            options += [f"--include={':'.join(self.case.include)}"] if self.case.include else []
            return ["delvewheel", "repair", *options, "--add-path", ":".join(self.search), "--wheel-dir", out]
        options = [*(f"--search={it}" for it in self.search), *(f"--include={it}" for it in self.case.include)]
        return [self.nightwheel, "bundle", *options, *self.case.options, "--out", out]

    def judge(self, tool: str, given: Path) -> Outcome:
        folder = fresh(self.folder / tool.replace(" ", "-"))
        env = {"PATH": f"{TOOLS}:/usr/bin:/usr/sbin", "HOME": str(folder)}
        setting = as_if_installed(self.original.folder) if self.case.is_debian else []
        start = time.perf_counter()
        bundling = capture([*setting, *self.command_of(tool, folder / "out"), given], env, cwd=folder)
        seconds = time.perf_counter() - start
        self.log(tool, bundling)
        if bundling.code:
            return Outcome(REFUSED, seconds, reason_of(bundling).replace(f"{self.folder}/", ""))

        result = next(path for path in (folder / "out").iterdir() if path.is_file())
        view = View(
            unpack(result, folder / "unpacked"),
            inner=self.case.name if tool == ARCHIVE else PROJECT,
            has_new_runtime=is_for_later_linux(result),
            dll_folder=f"{PROJECT}.libs" if tool == DELVEWHEEL else "",
        )
        faults = self.faults(view, tool)
        outcome = Outcome(BROKEN if faults else WORKS, seconds)
        notes = [f"{way}: {fault}" for way, fault in faults.items()]
        notes += [f"{way} works" for way in self.expected if faults and way not in faults]
        notes += ["tagged for a later Linux, and run with its C++ runtime"] if view.has_new_runtime else []
        outcome.detail = "; ".join(notes)
        if tool in (ARCHIVE, WHEEL):
            inspection = capture([self.nightwheel, "inspect", "--json", result], env, cwd=folder)
            self.log(f"{tool} inspect", inspection)
            outcome.findings = sorted({it["code"] for it in json.loads(inspection.stdout)[0]["findings"]})
            if faults:
                outcome.detail += f"; inspect finds {', '.join(outcome.findings) or 'nothing'}"
        return outcome

    def run(self, with_peers: bool) -> dict[str, Outcome]:
        self.check_original_and_control()
        outcomes = {ARCHIVE: self.judge(ARCHIVE, self.staged)}
        if not self.case.is_sdk:
            wheel = wheel_of(
                self.staged, self.folder / "wheel", "win_amd64" if self.case.is_windows else "linux_x86_64"
            )
            peer = DELVEWHEEL if self.case.is_windows else AUDITWHEEL
            outcomes.update({tool: self.judge(tool, wheel) for tool in ([WHEEL, peer] if with_peers else [WHEEL])})
        return outcomes


@dataclass
class Row:
    case: Case
    version: str = "-"
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    why_untried: Optional[str] = None

    @property
    def kind(self) -> str:
        return "SDK" if self.case.is_sdk else "Windows program" if self.case.is_windows else "Linux program"

    def cell(self, *tools: str) -> str:
        found = [self.outcomes[tool] for tool in tools if tool in self.outcomes]
        return f"{found[0].verdict} {found[0].seconds:.2f} s" if found else "UNTRIED" if self.why_untried else "-"


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())
    print()


def report(rows: list[Row]) -> None:
    table = [["case", "version", "kind", ARCHIVE, WHEEL, "peer", "inspect's findings in the archive"]]
    for row in rows:
        findings = row.outcomes[ARCHIVE].findings if row.outcomes else []
        cells = [row.cell(ARCHIVE), row.cell(WHEEL), row.cell(AUDITWHEEL, DELVEWHEEL)]
        table.append([row.case.name, row.version, row.kind, *cells, " ".join(findings)])
    print_table(table)

    for row in rows:
        if row.why_untried:
            print(f"{row.case.name}: UNTRIED: {row.why_untried}")
        for tool, outcome in row.outcomes.items():
            if outcome.detail:
                print(f"{row.case.name}, {tool}: {outcome.verdict}: {outcome.detail}")
    print()

    totals = [["kind", "tool", "cases", WORKS, REFUSED, BROKEN, "seconds"]]
    for kind, tool in dict.fromkeys((row.kind, tool) for row in rows for tool in row.outcomes):
        outcomes = [row.outcomes[tool] for row in rows if row.kind == kind and tool in row.outcomes]
        verdicts = Counter(outcome.verdict for outcome in outcomes)
        counts = [len(outcomes), verdicts[WORKS], verdicts[REFUSED], verdicts[BROKEN]]
        totals.append([kind, tool, *map(str, counts), f"{sum(outcome.seconds for outcome in outcomes):.1f}"])
    print_table(totals)


def main() -> int:
    cases = read_cases()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(cases)}; default: all")
    parser.add_argument("--nightwheel", type=Path, metavar="PATH", help="default: the newest build in target/")
    parser.add_argument("--no-peers", action="store_true", help="leave out auditwheel and delvewheel")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave it, with logs")
    arguments = parser.parse_args()
    program = arguments.nightwheel or newest_build()
    if unknown := [name for name in arguments.names if name not in cases]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(cases)}")
    if not program or not program.is_file():
        parser.error("nightwheel was not found; run `cargo build`, or give its path with --nightwheel")
    if not (TOOLS / "auditwheel").exists():
        parser.error("the tools are missing; run scripts/setup")
    if arguments.keep and os.path.lexists(arguments.keep):
        parser.error(f"{arguments.keep} exists already")

    rows = [Row(cases[name]) for name in dict.fromkeys(arguments.names or cases)]
    with wine_on_demand() as wine:
        for row in rows:
            with tempfile.TemporaryDirectory() as temporary:
                folder = fresh((arguments.keep or Path(temporary)).resolve() / row.case.name)
                try:
                    trial = Trial(row.case, program.resolve(), folder, wine)
                    row.version = trial.original.version
                    row.outcomes = trial.run(with_peers=not arguments.no_peers)
                except CaseError as error:
                    row.why_untried = str(error)
            verdicts = ", ".join(outcome.verdict for outcome in row.outcomes.values())
            print(f"{row.case.name}: {row.why_untried or verdicts}", file=sys.stderr)
    report(rows)
    if any(it.verdict == BROKEN for row in rows for tool, it in row.outcomes.items() if tool in (ARCHIVE, WHEEL)):
        return 1
    return 2 if any(row.why_untried for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
