"""The step after a suite's own: imports each project under test as its user would, away from the source."""

from __future__ import annotations

import ctypes
import fnmatch
import importlib
import importlib.machinery
import importlib.metadata
import json
import os
import re
import tempfile
import traceback
from pathlib import Path
from types import ModuleType

from nightwheel_guard import is_test_name
from nightwheel_harness import INSTALLED, call_in_venv, installed_files, module_name, report, settings

# The exit code of an import whose failure has been reported.
REPORTED = 3
# Packages that get into wheels by accident, and that no user imports.
STRAY_PACKAGES = ("benchmarks", "doc", "docs", "examples", "scripts", "setup", "tools")
# How the loaders of glibc, musl, macOS and Windows name a library that they cannot find.
MISSING_LIBRARY = re.compile(
    r"(\S+): cannot open shared object file|Error loading shared library (\S+):|Library not loaded: '?([^\s']+)"
    r"|dlopen\(([^,]+),(?!.*Library not loaded).*no such file|Could not find module '(.+?)'"
)
# What CUDA and PyTorch say on a machine that has no GPU, or too old a driver.
NO_GPU = re.compile(r"CUDA driver version is insufficient|no CUDA-capable device|no NVIDIA driver|CUDA_ERROR_NO_DEVICE")


def main() -> int:
    return call_in_venv("nightwheel_imports.check")


def check() -> int:
    installed: dict[str, dict[str, str]] = json.loads(INSTALLED.read_bytes())
    for project, files in installed.items():
        if not is_still_installed(project, files):
            report("result", f"a step has replaced the wheel of `{project}`, as `pip install .` does")
            return 1
    named = settings()["imports"]
    if named is None:
        modules = [(each, module) for each, files in installed.items() for module in own_modules(each, set(files))]
    else:
        modules = [("", module) for module in named]
    for project, module in modules:
        # A private module may rely on what the public ones have set up.
        public = [name for other, name in modules if other == project and not is_private(name)]
        first = public if is_private(module) else []
        # Each gets a process of its own, so that no module finds what another has loaded.
        with tempfile.TemporaryDirectory() as empty:
            code = call_in_venv("nightwheel_imports.import_module", module, project, *first, cwd=empty)
        if code not in (0, REPORTED):
            report("result", f"`import {module}` ended Python with code {code}")
        if code != 0:
            return 1
    return 0


def is_still_installed(project: str, files: dict[str, str]) -> bool:
    try:
        return installed_files(project) == files
    except importlib.metadata.PackageNotFoundError:
        return False


def own_modules(project: str, files: set[str]) -> list[str]:
    """Returns the module that is named after the project, or else each one at the top of its wheel."""
    modules = sorted({module for file in files for module in outermost_module(project, file, files)})
    named = [module for module in modules if module_name(module) == project]
    if named:
        return named
    # The build has left the project's module out, unless a required wheel is meant to supply it.
    places = [root / path for root in (Path(), Path("src")) for path in (f"{project}.py", f"{project}/__init__.py")]
    if any(place.is_file() for place in places) or not (files or importlib.metadata.requires(project)):
        return [project]
    return sorted((module for module in modules if not is_stray(module.split("."))), key=is_private)


def is_private(module: str) -> bool:
    return any(part.startswith("_") for part in module.split("."))


def is_stray(parts: list[str]) -> bool:
    return parts[0] in STRAY_PACKAGES or any(map(is_test_name, parts))


def outermost_module(project: str, file: str, files: set[str]) -> list[str]:
    """Returns the top-level module or the outermost regular package that `file` is, if it is one."""
    *folders, name = file.split("/")
    found = re.fullmatch(r"(\w+)\.(py|pyd|abi3\.so|[\w-]+-\w+\.(?:so|pyd)|(so))", name)
    if not found or not all(part.isidentifier() for part in (*folders, found[1])):
        return []
    if found[1] == "__init__":
        is_nested = any("/".join([*folders[:depth], "__init__.py"]) in files for depth in range(1, len(folders)))
        return [".".join(folders)] if folders and not is_nested else []
    module = ".".join([*folders, found[1]])
    # A plain `.so` is more often a library, and a file in a folder with no `__init__.py` is often a script.
    return [module] if module_name(module) == project or not (folders or found[3]) else []


def watch_extension_modules() -> list[ImportError]:
    """Returns a list that gets the error of each extension module under test that cannot be loaded from now on.

    A package may catch that error and fall back on slower code, and then its wheel is broken all the same.
    """
    own_files = {Path(file).name for files in json.loads(INSTALLED.read_bytes()).values() for file in files}
    errors: list[ImportError] = []
    create = importlib.machinery.ExtensionFileLoader.create_module

    def create_module(
        loader: importlib.machinery.ExtensionFileLoader, spec: importlib.machinery.ModuleSpec
    ) -> ModuleType:
        try:
            return create(loader, spec)
        except ImportError as error:
            # The system's loader sets the path. An error without one is the module's own code's.
            if error.path == loader.path and Path(loader.path).name in own_files:
                errors.append(error)
            raise

    importlib.machinery.ExtensionFileLoader.create_module = create_module  # type: ignore[method-assign,assignment]
    return errors


def import_module(name: str, project: str, *first: str) -> int:
    print(f"import {name}", flush=True)
    caught = watch_extension_modules()
    try:
        *_, module = map(importlib.import_module, (*first, name))
        spec = getattr(module, "__spec__", None)
        if project and spec and spec.origin in (None, "namespace"):
            raise ImportError(f"the wheel lacks `{name}/__init__.py`")
        for failure in caught:
            if not excuse(str(failure)):
                raise ImportError(f"its extension module `{failure.name}` cannot be loaded: {failure}")
    except BaseException as error:
        details = traceback.format_exc()
        print(details, end="", flush=True)
        cause = excuse(details)
        if cause:
            report("result", f"`{name}` was not imported, because this machine lacks {cause}")
            return 0
        summary = traceback.format_exception_only(type(error), error)[-1].strip().splitlines()[0]
        report("result", f"`import {name}` failed: {summary}")
        return REPORTED
    if project and hasattr(module, "__version__"):
        compare_versions(name, str(module.__version__), importlib.metadata.version(project))
    return 0


def excuse(details: str) -> str | None:
    """Returns the GPU driver or the declared external library whose absence has caused an error, if one has."""
    rules = settings()
    missing = [next(filter(None, groups)) for groups in MISSING_LIBRARY.findall(details)]
    # Windows does not say which of a module's libraries it has missed.
    if os.name == "nt" and re.search(r"DLL load failed|WinError 126|Could not find module", details):
        missing += [library for library in rules["outside_libraries"] if not can_load(library)]
    for library in missing:
        name = re.split(r"[/\\]", library)[-1]
        patterns = rules["external_patterns"]
        is_declared = any(fnmatch.fnmatch(each, pattern) for each in (library, name) for pattern in patterns)
        if is_declared or re.match(rules["driver_pattern"], name, re.IGNORECASE):
            return f"`{name}`"
    return "a GPU with its driver" if NO_GPU.search(details) else None


def can_load(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def compare_versions(module: str, said: str, installed: str) -> None:
    from pip._vendor.packaging.version import Version

    try:
        same = Version(said) == Version(installed)
    except ValueError:
        same = False
    if not same:
        report("version", f"`{module}.__version__` is {said!r}, but the wheel's version is {installed}")
