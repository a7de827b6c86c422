#!/usr/bin/env python3
"""Check ELF, PE and Mach-O files with readers that share no code with nightwheel, and print what is wrong.

It needs readelf, llvm-objdump, and the Python of `.tools/venv`.
"""

import hashlib
import struct
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Optional

LC_CODE_SIGNATURE = 0x1D
CPU_TYPE_ARM64 = 0x100000C
SIGNATURE_MAGIC = 0xFADE0CC0
CODE_DIRECTORY_MAGIC = 0xFADE0C02
HASHES = {1: "sha1", 2: "sha256"}


def kind_of(path: Path) -> Optional[str]:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic in (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"):
        return "macho"
    return "elf" if magic == b"\x7fELF" else "pe" if magic[:2] == b"MZ" else None


def complaints(*command: object) -> list[str]:
    done = subprocess.run([str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    return done.stderr.splitlines() or ([f"{command[0]} exited with {done.returncode}"] if done.returncode else [])


def elf_problems(path: Path) -> list[str]:
    gnu = complaints("readelf", "--wide", "--headers", "--dynamic", "--version-info", "--dyn-syms", "--notes", path)
    return gnu + complaints("llvm-objdump", "--private-headers", "--section-headers", "--dynamic-syms", path)


def pe_problems(path: Path) -> list[str]:
    pefile = import_module("pefile")
    image = pefile.PE(path, fast_load=True)
    tables = ("IMPORT", "DELAY_IMPORT", "DEBUG")
    image.parse_data_directories([pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{name}"] for name in tables])
    # pefile also warns of what malware does, such as having no entry point or few imports.
    problems = [line for line in image.get_warnings() if "EntryPoint" not in line and "packed" not in line]
    if image.OPTIONAL_HEADER.CheckSum and not image.verify_checksum():
        problems.append("its checksum is wrong")
    return problems + complaints("llvm-readobj", "--sections", "--coff-imports", "--coff-debug-directory", path)


def signature_problems(code: bytes, offset: int) -> list[str]:
    """Compares each page of a slice with its hash, in every code directory of the signature at `offset`."""
    magic, _, count = struct.unpack_from(">3I", code, offset)
    if magic != SIGNATURE_MAGIC:
        return ["its signature has the wrong magic number"]
    blobs = [offset + struct.unpack_from(">2I", code, offset + 12 + 8 * index)[1] for index in range(count)]
    directories = [start for start in blobs if struct.unpack_from(">I", code, start)[0] == CODE_DIRECTORY_MAGIC]
    problems = [] if directories else ["its signature has no code directory"]
    for start in directories:
        hashes, _, _, pages, limit, size, kind, _, page_bits = struct.unpack_from(">5I4B", code, start + 16)
        starts = range(0, limit, 1 << page_bits)
        digests = (hashlib.new(HASHES[kind], code[at : min(at + starts.step, limit)]).digest() for at in starts)
        if limit != offset or pages != len(starts):
            problems.append("its signature does not cover all that comes before it")
        elif b"".join(digests) != code[start + hashes : start + hashes + pages * size]:
            problems.append("its signature does not match its bytes")
    return problems


def macho_problems(path: Path) -> list[str]:
    problems = complaints("llvm-objdump", "--macho", "--arch=all", "--private-headers", "--syms", path)
    data = path.read_bytes()
    for header in import_module("macholib.MachO").MachO(str(path), allow_unknown_load_commands=True).headers:
        signatures = [command for load, command, _ in header.commands if load.cmd == LC_CODE_SIGNATURE]
        if signatures:
            problems += signature_problems(data[header.offset : header.offset + header.size], signatures[0].dataoff)
        elif header.header.cputype == CPU_TYPE_ARM64:
            problems.append("its arm64 code is not signed")
    return problems


def problems_of(path: Path) -> list[str]:
    check = {"elf": elf_problems, "pe": pe_problems, "macho": macho_problems}.get(kind_of(path) or "")
    return check(path) if check else ["it is not a binary"]


def main() -> int:
    problems = [f"{name}: {problem}" for name in sys.argv[1:] for problem in problems_of(Path(name))]
    print(*problems or [f"{len(sys.argv) - 1} binaries are sound"], sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
