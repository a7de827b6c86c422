#!/usr/bin/env python3
"""Try nightwheel as a new user would, on real projects from their PyPI source archives.

Each project goes from `nightwheel init`, with at most five lines changed by hand, to three published nights, the last
one unchanged. pip and uv must then prefer the nightly to the release, `__version__` must be the wheel's version,
the project's own example must run, and a C program must link against each archive. Where a project names members that
it cannot do without, a night must fail when its wheel lacks one of them.

It needs Linux, `scripts/setup`, `cargo build`, git, C and C++ compilers, libyaml's headers, and the index that pip is
configured with.
"""

import argparse
import difflib
import doctest
import hashlib
import html
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from typing import Any, Callable, Optional, Union
from urllib.parse import urldefrag, urljoin
from urllib.request import urlopen

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools" / "venv" / "bin"
DOWNLOADS = ROOT / ".tools" / "real-projects"
MAX_CHANGED_LINES = 5
WHISPER_WEIGHTS = "https://huggingface.co/openai/whisper-tiny/resolve/main/model.safetensors"
WHISPER_SHA256 = "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395"

Word = Union[str, Path]


class Failure(Exception):
    """A project fell short. The others are still tried."""


@dataclass(frozen=True)
class Release:
    """A source archive on PyPI."""

    name: str
    version: str
    sha256: str
    # The module whose `__version__` must be the wheel's. None if the trial makes no wheel.
    module: Optional[str]
    # The folder of the archive that is taken, and where it goes in the repository.
    take: str = "."
    into: str = "."


@dataclass(frozen=True)
class Edit:
    """A change by hand to the recipe that `init` wrote."""

    old: str
    new: str


@dataclass(frozen=True)
class Archive:
    """A published archive, and one of the project's own C programs to link against it."""

    name: str
    program: str
    include: str
    libraries: Sequence[str]
    prints: str


@dataclass(frozen=True)
class Project:
    name: str
    back_end: str
    # The first is the one that users ask for, and it names the tag. It requires the others.
    releases: Sequence[Release]
    tag_prefix: str
    # The file that the commit between the first two nights changes.
    changed_file: str
    edits: Sequence[Edit] = ()
    # Takes the source and a Python that has the nightly.
    example: Optional[Callable[[Path, Path], None]] = None
    archive: Optional[Archive] = None
    # Patterns for members of the published wheel, each of which is taken out on a night of its own.
    vital_members: Sequence[str] = ()


@dataclass
class Result:
    """What was measured, as far as the trial came."""

    changed_lines: Optional[int] = None
    seconds: list[float] = field(default_factory=list)
    # Why each job that was built again on the unchanged night was built.
    rebuilt: Optional[list[str]] = None
    passed: bool = False


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


def run(*command: Word, cwd: Optional[Path] = None, env: Optional[dict[str, str]] = None, show: bool = False) -> str:
    """Return the standard output of a command that must succeed."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, text=True, errors="replace"
    )
    require(done.returncode == 0, f"`{shlex.join(words)}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    if show:
        print(done.stderr + done.stdout, end="", file=sys.stderr)
    return done.stdout


def replace_once(text: str, old: str, new: str) -> str:
    require(text.count(old) == 1, f"expected {old!r} exactly once in:\n{text}")
    return text.replace(old, new)


def pip_index() -> str:
    settings = dict(re.findall(r"^(\S+)\.index-url='(.*)'$", run(TOOLS / "pip", "config", "list"), re.MULTILINE))
    urls = (str(settings[section]) for section in (":env:", "install", "global") if section in settings)
    return next(urls, "https://pypi.org/simple").rstrip("/") + "/"


def download(name: str, sha256: str, url: Callable[[], str]) -> Path:
    path = DOWNLOADS / name
    if not path.exists():
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{name}.part")
        with urlopen(url(), timeout=180) as response, partial.open("wb") as file:
            shutil.copyfileobj(response, file)
        partial.rename(path)
    if hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
        path.unlink()
        raise Failure(f"{name} does not have the expected sha256")
    return path


def fetch(release: Release) -> Path:
    """`pip download` would run the back end to get the metadata, which for some projects is a whole build."""
    name = f"{release.name.replace('-', '_')}-{release.version}.tar.gz"

    def url() -> str:
        with urlopen(f"{pip_index()}{release.name}/", timeout=180) as page:
            links = re.findall(r'href="([^"]+)"', page.read().decode())
            urls = [urldefrag(urljoin(str(page.url), html.unescape(link))).url for link in links]
        matching = [url for url in urls if url.endswith(f"/{name}")]
        require(matching, f"the index does not list {name}")
        return matching[0]

    return download(name, release.sha256, url)


def code_blocks(page: Path, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def block_with(page: Path, text: str) -> str:
    blocks = [block for block in code_blocks(page, "python") if text in block]
    require(blocks, f"{page.name} has no example with {text!r}")
    return blocks[0]


def run_python(python: Path, *arguments: Word) -> str:
    """Isolated mode keeps the source from being imported in place of the wheel."""
    return run(python, "-I", *arguments, cwd=python.parent.parent)


def ujson_example(source: Path, python: Path) -> None:
    session = python.parent.parent / "readme.txt"
    session.write_text("\n".join(code_blocks(source / "README.md", "pycon")), encoding="utf-8")
    require("ujson.dumps" in run_python(python, "-m", "doctest", "-v", session), "the README has no example")


def pyyaml_example(source: Path, python: Path) -> None:
    """The README only sketches its calls. This one goes through libyaml, which must be the wheel's own copy."""
    code = "import yaml; assert yaml.load('a: [1]', Loader=yaml.CLoader) == {'a': [1]}; "
    maps = run_python(python, "-c", code + "print(open('/proc/self/maps').read())")
    require(re.search(r"site-packages/.*libyaml", maps), "the bundled libyaml was not loaded")


def opentelemetry_example(source: Path, python: Path) -> None:
    """The archives leave out the project's examples, so this is its test that records and exports nested spans."""
    tests = source / "opentelemetry-sdk" / "tests" / "trace" / "export"
    run_python(python, "-B", "-m", "unittest", "discover", "-s", tests, "-p", "test_in_memory_span_exporter.py")


def blake3_example(source: Path, python: Path) -> None:
    readme = source / "README.md"
    run_python(python, "-c", replace_once(block_with(readme, "assert"), '"/big/file.txt"', repr(str(readme))))


def contourpy_example(source: Path, python: Path) -> None:
    """The page's outputs are not spelled as NumPy prints them, so doctest cannot compare them."""
    steps = doctest.DocTestParser().get_examples((source / "docs" / "quickstart.rst").read_text(encoding="utf-8"))
    check = "import numpy; numpy.testing.assert_allclose(lines, [[[0.5, 1], [1, 0.75]]])"
    run_python(python, "-c", "".join(step.source for step in steps) + check)


def ggml_example(source: Path, python: Path) -> None:
    run_python(python, "-c", block_with(source / "README.md", "assert output"))


def whisper_example(source: Path, python: Path) -> None:
    weights = download("whisper-tiny.safetensors", WHISPER_SHA256, lambda: WHISPER_WEIGHTS)
    empty_model = source / "whisper.cpp" / "models" / "for-tests-ggml-tiny.bin"
    model = python.parent.parent / "tiny.bin"
    run_python(python, ROOT / "scripts" / "real_projects" / "whisper_model.py", empty_model, weights, model)
    code = replace_once(block_with(source / "README.md", "print(segment.text)"), "'base.en'", repr(str(model)))
    code = replace_once(code, "'file.wav'", repr(str(source / "whisper.cpp" / "samples" / "jfk.wav")))
    heard = run_python(python, "-c", code)
    require("what your country can do for you" in " ".join(heard.split()), f"the transcript is wrong: {heard}")


PROJECTS = [
    Project(
        name="ujson",
        back_end="setuptools_scm",
        releases=[
            Release("ujson", "6.1.0", "aef7ea4cd9e2e9f8a35c4538a9780d58c80d76c5da66a8dad269b4cc6d930c29", "ujson")
        ],
        tag_prefix="",
        changed_file="src/ujson/ujson.c",
        example=ujson_example,
    ),
    Project(
        name="pyyaml",
        back_end="setuptools, Cython",
        releases=[
            Release("pyyaml", "6.0.5", "0a4ff1cc504d5eb9d6b29df2b701379809d9a98a6d30c09a0ae135feb9b3b5f4", "yaml")
        ],
        tag_prefix="",
        changed_file="lib/yaml/parser.py",
        example=pyyaml_example,
        vital_members=["yaml/parser.py", "yaml/_yaml.*.so", "*.libs/libyaml*"],
    ),
    Project(
        name="opentelemetry",
        back_end="hatchling, a family",
        releases=[
            Release(
                "opentelemetry-sdk",
                "1.46.2",
                "b7d4f1089b9ffcd76a786c3531a9b781bfa546204828fb154d6b5900bf62c8da",
                "opentelemetry.sdk.version",
                into="opentelemetry-sdk",
            ),
            Release(
                "opentelemetry-api",
                "1.46.2",
                "8d740299afccbd592fce4e3b37cb48f5f4719ed1ace5415b6e5db9654725ad16",
                "opentelemetry.version",
                into="opentelemetry-api",
            ),
            Release(
                "opentelemetry-semantic-conventions",
                "0.67b2",
                "cdde2abfd9599c97a4bcf297a1554806e5b006f86e5213897ec6c14505bc4f90",
                "opentelemetry.semconv.version",
                into="opentelemetry-semantic-conventions",
            ),
        ],
        tag_prefix="v",
        changed_file="opentelemetry-api/src/opentelemetry/trace/span.py",
        example=opentelemetry_example,
    ),
    Project(
        name="scs",
        back_end="CMake",
        releases=[
            Release(
                "scs",
                "3.4.0",
                "83485340d17cd303c0650e4293a4e61885f8a4b38b706c16312c2fa7ba506ef9",
                module=None,
                take="scs_source",
            )
        ],
        tag_prefix="",
        changed_file="src/scs.c",
        # So that the machine needs no LAPACK.
        edits=[Edit("-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_BUILD_TYPE=Release -DUSE_LAPACK=OFF")],
        archive=Archive("scs", "docs/src/examples/qp.c", "include/scs", ["scsdir"], "SCS solved successfully: 1"),
    ),
    Project(
        name="blake3",
        back_end="maturin",
        releases=[
            Release("blake3", "1.0.9", "5fa374fa5070ca084368776c19b420157eb0f2d3f091343d6bc59189929d62e2", "blake3")
        ],
        tag_prefix="",
        changed_file="src/lib.rs",
        example=blake3_example,
    ),
    Project(
        name="contourpy",
        back_end="meson-python",
        # The last release for Python 3.11.
        releases=[
            Release(
                "contourpy", "1.3.3", "083e12155b210502d0bca491432bb04d56dc3432f95a979b429f2848c3dbe880", "contourpy"
            )
        ],
        tag_prefix="v",
        changed_file="src/wrap.cpp",
        example=contourpy_example,
    ),
    Project(
        name="ggml",
        back_end="scikit-build-core",
        releases=[
            Release("ggml-python", "0.0.45", "10aac52075cf3c7ef2b00d6c35b1c23f7b018dbeff8ae8df67339b4be1166f05", "ggml")
        ],
        tag_prefix="v",
        changed_file="vendor/ggml/src/ggml.c",
        edits=[
            # By default ggml uses every instruction of the machine that builds it.
            Edit("[build]", '[build]\nenv.CMAKE_ARGS = "-DGGML_NATIVE=OFF"'),
            # The back end runs CMake's install step, so the wheel has the headers and the libraries.
            Edit('wheelhouse ."]', 'wheelhouse .", "python3 -m zipfile -e wheelhouse/*.whl install"]'),
            Edit(
                '# [[archive]]\n# dir = "install"', '[[archive]]\ndir = "install"\ninclude = ["include/**", "lib/**"]'
            ),
        ],
        example=ggml_example,
        archive=Archive(
            "ggml", "vendor/ggml/tests/test-dup.c", "include", ["ggml", "ggml-cpu", "ggml-base"], "f32 -> f32 copy"
        ),
    ),
    Project(
        name="pywhispercpp",
        back_end="setuptools_scm, CMake",
        releases=[
            Release(
                "pywhispercpp",
                "1.5.1",
                "5df897e5dd9d9f16804fc937bd85b9f5880a0b29a55f8843585e0e03d76195e5",
                "pywhispercpp.model",
            )
        ],
        tag_prefix="v",
        changed_file="src/main.cpp",
        example=whisper_example,
    ),
]


class Trial:
    """One project, in a folder of its own."""

    def __init__(self, project: Project, program: Path, folder: Path) -> None:
        self.project = project
        self.program = program
        self.folder = folder
        self.source = folder / project.name
        self.result = Result()
        today = datetime.now(timezone.utc).date()
        self.nights = [today - timedelta(days) for days in (3, 2, 1)]

    def run(self) -> None:
        first, second, third = self.nights
        released = self.make_repository(first - timedelta(7))
        self.nightwheel("init", show=True)
        self.edit_recipe()
        self.publish_changed(first, released)
        with (self.source / self.project.changed_file).open("a") as file:
            file.write("\n")
        changed = self.commit(first, "Change the source")
        self.publish_changed(second, changed)
        self.publish_unchanged(third, changed)

        complete = json.loads(self.nightwheel("status", "--json"))["last_complete"]
        require(complete == str(third), f"the last complete night is {complete}, not {third}")
        self.nightwheel("verify", "--deep")
        if self.project.example:
            for installer in ("pip", "uv"):
                python = self.install(installer)
                self.check_versions(installer, python)
                self.project.example(self.source, python)
        if self.project.archive:
            self.link(self.project.archive)
        for pattern in self.project.vital_members:
            self.publish_without(pattern)
        self.result.passed = True

    def nightwheel(self, *arguments: Word, show: bool = False) -> str:
        return run(self.program, *arguments, cwd=self.source, show=show)

    def git(self, *arguments: str, env: Optional[dict[str, str]] = None) -> str:
        """The user's settings, such as signing and hooks, are left out."""
        return run("git", *arguments, cwd=self.source, env={"GIT_CONFIG_GLOBAL": os.devnull, **(env or {})}).strip()

    def commit(self, day: date, message: str) -> str:
        """Commit at noon, which is after that day's night has started."""
        values = {"NAME": "Trial", "EMAIL": "trial@example.org", "DATE": f"{day}T12:00:00Z"}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in values.items()}
        self.git("commit", "--all", "--message", message, env=env)
        return self.git("rev-parse", "HEAD")

    def make_repository(self, day: date) -> str:
        for release in self.project.releases:
            with tempfile.TemporaryDirectory(dir=self.folder) as unpacked:
                run("tar", "-xf", fetch(release), "--no-same-owner", "--strip-components=1", "-C", unpacked)
                shutil.copytree(Path(unpacked, release.take), self.source / release.into, symlinks=True)
        self.git("init", "--initial-branch=main")
        self.git("add", "--all", "--force")
        commit = self.commit(day, "Release")
        self.git("tag", self.project.tag_prefix + self.project.releases[0].version)
        return commit

    def edit_recipe(self) -> None:
        changed = 0
        if self.project.edits:
            recipe = self.source / "recipes" / self.project.name / "recipe.toml"
            before = after = recipe.read_text()
            for edit in self.project.edits:
                after = replace_once(after, edit.old, edit.new)
            recipe.write_text(after)
            spans = difflib.SequenceMatcher(None, before.splitlines(), after.splitlines()).get_opcodes()
            changed = sum(max(a_end - a, b_end - b) for kind, a, a_end, b, b_end in spans if kind != "equal")
        self.result.changed_lines = changed
        require(changed <= MAX_CHANGED_LINES, f"{changed} lines were changed by hand")

    def manifest(self, night: date) -> Any:
        return json.loads((self.source / "public" / "nights" / str(night) / "manifest.json").read_bytes())

    def publish(self, night: date, commit: str) -> dict[str, bool]:
        """Return whether each job ran its build."""
        start = time.perf_counter()
        self.nightwheel("publish", "--date", str(night), show=True)
        self.result.seconds.append(time.perf_counter() - start)
        attempts = {job["id"]: job["attempts"][-1] for job in self.manifest(night)["jobs"]}
        require(len(attempts) == len(self.project.releases), f"{night} has the jobs {list(attempts)}")
        for job, attempt in attempts.items():
            require(attempt["commit"] == commit, f"{job} took {attempt['commit']} on {night}, not {commit}")
        return {job: any(it["stage"] == "build" for it in attempt["stages"]) for job, attempt in attempts.items()}

    def publish_changed(self, night: date, commit: str) -> None:
        require(any(self.publish(night, commit).values()), f"nothing was built on {night}, though the source is new")

    def publish_unchanged(self, night: date, commit: str) -> None:
        reasons = []
        for job in (job for job, built in self.publish(night, commit).items() if built):
            log = self.nightwheel("logs", job, "--date", str(night))
            found = re.findall(r"so the job is built: (.*)", log)
            require(found, f"{job} was built again on {night}, and its log does not say why")
            reasons.append(found[0])
        self.result.rebuilt = reasons

    def publish_without(self, pattern: str) -> None:
        """Have the recipe bundle its wheel and then lose a member, and expect today's night to publish nothing."""
        recipe = self.source / "recipes" / self.project.name / "recipe.toml"
        before = recipe.read_text()
        repair = f"""repair = '''
            {shlex.quote(str(self.program))} bundle "$WHEEL" --out bundled
            wheel unpack bundled/*.whl --dest unpacked
            rm unpacked/*/{pattern}
            wheel pack unpacked/* --dest-dir "$DEST_DIR"
        '''"""
        recipe.write_text(re.sub(r"^bundle = true.*", lambda _: repair, before, flags=re.MULTILINE))
        done = subprocess.run([self.program, "publish"], cwd=self.source, capture_output=True, text=True)
        recipe.write_text(before)
        night = self.manifest(self.nights[-1] + timedelta(1))
        require(done.returncode == 1 and not night["files"], f"a wheel without {pattern} was published")
        attempt = night["jobs"][0]["attempts"][-1]
        notes = [test.get("note", "") for test in attempt["tests"] if test["outcome"] == "failed"]
        require(any("import" in note for note in notes), f"the night failed for another reason:\n{done.stderr}")
        print(f"without {pattern}: {notes[0]}", file=sys.stderr)

    def install(self, installer: str) -> Path:
        """Install with both PyPI and the channel in view, and return the new environment's Python."""
        run(TOOLS / "python", "-m", "venv", "--without-pip", self.folder / installer)
        python = self.folder / installer / "bin" / "python"
        command: list[Word] = [TOOLS / "pip", "--python", python, "install"]
        if installer == "uv":
            command = [TOOLS / "uv", "pip", "install", "--python", python, "--no-cache"]
            command += ["--index-strategy", "unsafe-best-match"]
        channel = (self.source / "public" / "simple").as_uri()
        command += ["--pre", "--index-url", pip_index(), "--extra-index-url", channel]
        release = self.project.releases[0]
        # The nightly has won nothing unless the installer could have taken the release.
        run(*command, "--dry-run", "--no-deps", f"{release.name}=={release.version}", cwd=self.folder)
        # The cap admits this release and its nightlies, and keeps out later releases.
        major, minor, patch = release.version.split(".")
        run(*command, f"{release.name}<={major}.{minor}.{int(patch) + 1}.dev99999999", cwd=self.folder)
        return python

    def check_versions(self, installer: str, python: Path) -> None:
        for release in self.project.releases:
            code = f"import importlib.metadata as m, {release.module} as it; "
            code += f"print(m.version({release.name!r}), it.__version__)"
            wheel, module = run_python(python, "-c", code).split()
            require(
                wheel.endswith(f".dev{self.nights[-1]:%Y%m%d}"),
                f"{installer} chose {release.name} {wheel}, which is not the last nightly",
            )
            # Cargo spells a version in its own way, as 1.0.1-dev.20261220, which is the same version to PEP 440.
            normalise = "import sys, packaging.version; print(packaging.version.Version(sys.argv[1]))"
            require(
                run(TOOLS / "python", "-c", normalise, module).strip() == wheel,
                f"{release.module}.__version__ is {module} in the wheel of {wheel}",
            )
            print(f"{installer} chose {release.name} {wheel}", file=sys.stderr)

    def link(self, archive: Archive) -> None:
        printed = self.nightwheel("download", archive.name, "--archive", "--extract", "--out", self.folder / "archive")
        top = Path(printed.strip())
        require(f".dev{self.nights[-1]:%Y%m%d}" in top.name, f"{top.name} is not the last nightly")
        libraries = next(iter(top.glob("lib*")), top / "lib")
        program = self.folder / "program"
        options = [f"-I{top / archive.include}", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
        run("cc", self.source / archive.program, "-o", program, *options, *(f"-l{it}" for it in archive.libraries))
        output = run(program, cwd=self.folder)
        require(archive.prints in output, f"{archive.program} did not print {archive.prints!r}:\n{output}")
        print(f"{archive.program} ran with {top.name}", file=sys.stderr)


def print_table(trials: Sequence[Trial]) -> None:
    rows = [["project", "back end", "lines by hand", "seconds per night", "night 3 rebuilt", "result"]]
    for trial in trials:
        result = trial.result
        lines = "-" if result.changed_lines is None else str(result.changed_lines)
        seconds = ", ".join(f"{it:.1f}" for it in result.seconds) or "-"
        rebuilt = "-" if result.rebuilt is None else "yes" if result.rebuilt else "no"
        verdict = "passed" if result.passed else "FAILED"
        rows.append([trial.project.name, trial.project.back_end, lines, seconds, rebuilt, verdict])
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())
    for trial in trials:
        for reason in trial.result.rebuilt or []:
            print(f"{trial.project.name} was rebuilt because {reason}")


def newest_build() -> Optional[Path]:
    builds = [ROOT / "target" / profile / "nightwheel" for profile in ("debug", "release")]
    return max(filter(Path.exists, builds), key=lambda path: path.stat().st_mtime, default=None)


def main() -> int:
    projects = {project.name: project for project in PROJECTS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(projects)}; default: all")
    parser.add_argument("--nightwheel", type=Path, metavar="PATH", help="default: the newest build in target/")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave it there")
    arguments = parser.parse_args()
    program = arguments.nightwheel or newest_build()
    if unknown := [name for name in arguments.names if name not in projects]:
        parser.error(f"there is no project {unknown[0]}; choose from {', '.join(projects)}")
    if not program or not program.is_file():
        parser.error("nightwheel was not found; run `cargo build`, or give its path with --nightwheel")
    if not (TOOLS / "uv").exists():
        parser.error("the tools are missing; run scripts/setup")
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists already")
    os.environ["PATH"] = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("NIGHTWHEEL_CHANNEL", None)

    trials = []
    with tempfile.TemporaryDirectory() as temporary:
        for name in dict.fromkeys(arguments.names or projects):
            print(f"== {name}", file=sys.stderr)
            folder = (arguments.keep or Path(temporary)).resolve() / name
            folder.mkdir(parents=True)
            trials.append(Trial(projects[name], program.resolve(), folder))
            try:
                trials[-1].run()
            except (Failure, OSError) as error:
                print(f"{name} FAILED: {error}", file=sys.stderr)
    print_table(trials)
    return 0 if all(trial.result.passed for trial in trials) else 1


if __name__ == "__main__":
    sys.exit(main())
