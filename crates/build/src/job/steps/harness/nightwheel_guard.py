"""Makes Python import the wheels under test, and never their source, whatever a script or pytest puts on `sys.path`.

The source's tests and their helpers still import, even those that lie inside a package that is under test.
"""

from __future__ import annotations

import builtins
import importlib.machinery as machinery
import importlib.util
import os
import site
import sys

# Importing `typing` would slow down the start of each Python.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from types import FrameType, ModuleType
    from typing import Any

LOADERS = [
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
]


def is_test_name(name: str) -> bool:
    return name in ("test", "tests", "conftest") or name.startswith("test_") or name.endswith(("_test", "_tests"))


def is_below(path: str, folder: str) -> bool:
    path, folder = (os.path.normcase(os.path.realpath(each)) + os.sep for each in (path, folder))
    return path.startswith(folder)


def holds_tests(spec: machinery.ModuleSpec) -> bool:
    """A package named `test` may as well be a part of the API, as Django's is."""
    if not spec.name.endswith(".test"):
        return True
    files = (
        file for folder in spec.submodule_search_locations or [] for *_, files in os.walk(folder) for file in files
    )
    return any(file.endswith(".py") and is_test_name(file[:-3]) for file in files)


def activate(names: list[str], site_packages: str, source: str) -> None:
    """`names` are the top-level modules of the wheels that are installed in `site_packages`."""
    standard_library = os.path.dirname(os.__file__)

    def is_installed(path: str) -> bool:
        # Other projects that are installed beside the standard library do not count as a part of it.
        is_standard = is_below(path, standard_library) and "-packages" not in path
        return is_standard or is_below(path, site_packages)

    def is_wheel_module(namespace: Mapping[str, Any]) -> bool:
        return str(namespace.get("__name__")).split(".")[0] in names and is_installed(namespace.get("__file__") or "")

    def is_imported_by_wheel() -> bool:
        frame: FrameType | None = sys._getframe(2)
        while frame and frame.f_code.co_filename.startswith("<frozen importlib"):
            frame = frame.f_back
        return frame is not None and is_wheel_module(frame.f_globals)

    # The top-level modules that tests have loaded from the source. No finder is asked for those again.
    from_source: set[str] = set()

    def hide_from_wheel(name: str) -> None:
        if not from_source:
            from functools import partial

            builtins.__import__ = partial(checked_import, builtins.__import__)
        from_source.add(name)

    def checked_import(
        plain_import: Callable[..., ModuleType],
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if top in from_source and level == 0 and globals and is_wheel_module(globals):
            raise ModuleNotFoundError(f"No module named {top!r}: only the source has it", name=top)
        return plain_import(name, globals, locals, fromlist, level)

    def find_test_in_source(name: str) -> machinery.ModuleSpec | None:
        roots = [root for root in sys.path if is_below(root, source) and not is_installed(root)]
        for root in [*roots, source, os.path.join(source, "src")]:
            spec = machinery.FileFinder(os.path.join(root, *name.split(".")[:-1]), *LOADERS).find_spec(name)
            if spec and holds_tests(spec):
                return spec
        return None

    class Finder(machinery.FileFinder):
        """Looks in one folder. pytest's own import hook ends up here too."""

        def find_spec(self, name: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
            top, *below = name.split(".")
            spec = super().find_spec(name, target)
            if below:
                if top in names and is_test_name(below[-1]) and is_installed(self.path) and not is_imported_by_wheel():
                    return find_test_in_source(name) or spec
                return spec
            if top in names:
                if site_packages not in sys.path:
                    site.addsitedir(site_packages)
                return spec if is_installed(self.path) else None
            # A module that the wheel lacks must not be made up for by the source.
            if spec and is_below(self.path, source) and not is_installed(self.path):
                if is_imported_by_wheel():
                    return None
                installed = [folder for folder in sys.path if is_installed(folder)]
                if not is_test_name(name) and not machinery.PathFinder.find_spec(name, installed):
                    hide_from_wheel(name)
            return spec

    sys.path_hooks.insert(0, Finder.path_hook(*LOADERS))
    sys.path_importer_cache.clear()

    from_location = importlib.util.spec_from_file_location

    def from_wheel_or_location(name: str, location: Any = None, **options: Any) -> machinery.ModuleSpec | None:
        """pytest's `--import-mode=importlib` loads the packages around a test by their paths."""
        parts = name.split(".")
        if parts[0] in names and location and not any(map(is_test_name, parts)):
            path = os.fspath(location)
            is_own_file = os.path.splitext(path)[0].endswith(os.sep.join(["", *parts, "__init__"]))
            if is_own_file and not is_installed(path):
                return importlib.util.find_spec(name)
        return from_location(name, location, **options)

    importlib.util.spec_from_file_location = from_wheel_or_location
