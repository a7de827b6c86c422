#!/usr/bin/env python3
"""Derive the tables in crates/package/src/audit/data from the installed auditwheel, abi3info and delvewheel.

Run it with the tools' Python: `.tools/venv/bin/python scripts/derive_policy.py`.
With `--check` it changes nothing, and fails if a table is out of date.
"""

import argparse
import json
import sys
from importlib import import_module, metadata, resources
from pathlib import Path
from typing import Any

DATA = Path(__file__).resolve().parent.parent / "crates/package/src/audit/data"


def credit(package: str) -> str:
    return f"derived from {package} {metadata.version(package)} by scripts/derive_policy.py"


def policies(family: str) -> list[tuple[str, dict[str, Any]]]:
    """Each policy with its libc version, oldest first."""
    text = (resources.files("auditwheel.policy") / f"{family}-policy.json").read_text()
    named = [policy for policy in json.loads(text) if policy["name"] != "linux"]
    named.sort(key=lambda policy: -policy["priority"])
    return [(".".join(policy["name"].split("_")[1:]), policy) for policy in named]


def libc_table(family: str) -> dict[str, Any]:
    """Each policy allows all that the one before does, so a fact needs only the first that allows it."""
    ordered = policies(family)
    arches: dict[str, dict[str, Any]] = {}
    libraries: dict[str, str] = {}
    forbidden: dict[str, dict[str, str | None]] = {}
    for at, (libc, policy) in enumerate(ordered):
        following = ordered[at + 1][0] if at + 1 < len(ordered) else None
        for library in policy["lib_whitelist"]:
            libraries.setdefault(library, libc)
        for library, symbols in policy["blacklist"].items():
            forbidden.setdefault(library, {}).update(dict.fromkeys(symbols, following))
        for arch, families in policy["symbol_versions"].items():
            table = arches.setdefault(arch, {"policies": [], "versions": {}})
            table["policies"].append(libc)
            for prefix, versions in families.items():
                for version in versions:
                    table["versions"].setdefault(f"{prefix}_{version}", libc)
    return {"arches": arches, "libraries": libraries, "forbidden": forbidden}


def linux() -> str:
    table = {"source": credit("auditwheel"), "glibc": libc_table("manylinux"), "musl": libc_table("musllinux")}
    return json.dumps(table, indent=1, sort_keys=True) + "\n"


def stable_abi() -> str:
    abi3info = import_module("abi3info")
    members = {**abi3info.FUNCTIONS, **abi3info.DATAS}
    rows = sorted(f"{symbol.name} {member.added}" for symbol, member in members.items())
    return "\n".join([f"# Symbol, and the Python that added it to the stable ABI; {credit('abi3info')}", *rows, ""])


def windows() -> str:
    lists = import_module("delvewheel._dll_list")
    by_arch = {"i686": lists.ignore_names_x86, "x86_64": lists.ignore_names_x64, "aarch64": lists.ignore_names_arm64}
    rows = []
    for name in sorted(set().union(*by_arch.values())):
        arches = [arch for arch, names in by_arch.items() if name in names]
        rows.append(name if len(arches) == len(by_arch) else f"{name}\t{' '.join(arches)}")
    return "\n".join([f"# Windows' own DLLs, with their architectures if not all; {credit('delvewheel')}", *rows, ""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    for name, text in {"linux.json": linux(), "stable-abi.txt": stable_abi(), "windows-dlls.txt": windows()}.items():
        if not check:
            (DATA / name).write_text(text)
        elif (DATA / name).read_text() != text:
            print(f"{name} is out of date: run scripts/derive_policy.py", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
