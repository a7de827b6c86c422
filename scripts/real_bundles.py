#!/usr/bin/env python3
"""Try `nightwheel bundle` on the real wheels of wheels.tsv.

real_bundles.py rewrite [PATTERN]    rewrites every library, checks each, and imports those that run here
real_bundles.py compare              lists what it bundles beside auditwheel, delvewheel and repairwheel

It needs `scripts/setup`, `scripts/setup-windows` and `cargo build --release`. Run it with `.tools/venv/bin/python`.
If `rcodesign` is on `PATH`, that checks the Mach-O signatures too.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any, Optional

import check_binaries
import real_wheels
from bench_rig import ENV, ROOT, empty_folder, install_peers, wheels

WINDOWS = ROOT / ".tools" / "windows"
WINE = {"WINEPREFIX": str(WINDOWS / "prefix"), "WINEDEBUG": "-all"}
ZIG = [sys.executable, "-m", "ziglang"]
# A name that is long enough to be overwritten by any path.
PLACEHOLDER = "/" + "x" * 900
ARCHES = {"amd64": "x86_64", "win32": "x86", "arm64": "aarch64", "universal2": "aarch64"}
# What to run of each project, where a plain import would leave most of its libraries unloaded.
CODE = {
    "apache_tvm_ffi": "import tvm_ffi",
    "bitsandbytes": "import ctypes; ctypes.CDLL('bitsandbytes/libbitsandbytes_cpu.so')",
    "cryptography": "from cryptography.hazmat.primitives import hashes; hashes.Hash(hashes.SHA256()).finalize()",
    "numpy": "import numpy.linalg, numpy.random, numpy.fft; assert round(numpy.linalg.det([[2, 0], [0, 3]])) == 6",
    "nvidia_curand_cu12": "import ctypes, glob, nvidia.curand; ctypes.CDLL(glob.glob('n*/*/*/*curand*1*[0l]')[-1])",
    "paddlepaddle": "import paddle; assert paddle.to_tensor([1.0, 2.0]).sum() == 3",
    "scipy": "import scipy.linalg, scipy.signal, scipy.stats; assert round(scipy.linalg.det([[2, 0], [0, 3]])) == 6",
}


def call(*command: object, env: Optional[dict[str, str]] = None, cwd: Optional[Path] = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env={**os.environ, **ENV, **(env or {})}, cwd=cwd, input="", capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{words[0]} exited with {done.returncode}: {done.stderr.strip()[-600:]}")
    return done.stdout


def unpack(wheel: Path, folder: str) -> Path:
    zipfile.ZipFile(wheel).extractall(folder)
    return Path(folder).resolve()


def pack(tree: Path) -> Path:
    folder = Path(tempfile.mkdtemp(dir="."))
    call("wheel", "pack", "--dest-dir", folder, tree)
    return next(folder.iterdir())


def bundle(wheel: Path, *options: object) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(call("nightwheel", "bundle", "--json", *options, wheel))["files"][0]
    return result


def arch_of(tag: str) -> str:
    arch = "x86_64" if tag.endswith("x86_64") else tag.split("_")[-1]
    return ARCHES.get(arch, arch)


def libraries_in(tree: Path, kind: str) -> list[Path]:
    files = (path for path in sorted(tree.rglob("*")) if path.is_file() and not path.is_symlink())
    named_so = (path for path in files if re.search(r"\.(so|dylib|dll|pyd)(\.|$)", path.name, re.IGNORECASE))
    return [path for path in named_so if check_binaries.kind_of(path) == kind]


def cpus_of(path: Path) -> list[str]:
    names = import_module("macholib.mach_o").CPU_TYPE_NAMES
    return [names[it.header.cputype].upper() for it in import_module("macholib.MachO").MachO(str(path)).headers]


def rewrite_by_copying(wheel: Path, tree: Path, tag: str, options: list[str]) -> dict[Path, Path]:
    """Bundles a wheel of stubs that need each library, and returns the copy of each."""
    is_mac = tag.startswith("macosx")
    system = "macos.11.0" if is_mac else "linux-musl" if "musl" in tag else "linux-gnu"
    compile_library = [*ZIG, "cc", "-shared", "-nostdlib", "-target", f"{arch_of(tag)}-{system}"]
    Path("a.c").write_text("int a() { return 0; }")
    Path("stub.c").write_text("int a(); int m() { return a(); }")
    name_option = f"-Wl,{'-install_name' if is_mac else '-soname'},{PLACEHOLDER}"
    library = "a.dylib" if is_mac else "a.so"
    call(*compile_library, "a.c", name_option, "-o", library)
    call(*compile_library, "stub.c", library, "-o", "stub")

    libraries = libraries_in(tree, "macho" if is_mac else "elf")
    if is_mac:
        # Paddle's wheel for arm64 holds libraries for x86-64, which `bundle` rightly does not take.
        cpu = "X86_64" if arch_of(tag) == "x86_64" else "ARM64"
        libraries = [path for path in libraries if cpu in cpus_of(path)]
    Path("p-1/p-1.dist-info").mkdir(parents=True)
    Path("p-1/p-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: p\nVersion: 1\n")
    python = "-".join(wheel.stem.split("-")[-3:-1])
    tag = tag.replace("universal2", "arm64")
    Path("p-1/p-1.dist-info/WHEEL").write_text(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {python}-{tag}\n")
    for number, path in enumerate(libraries):
        name = bytes(path).ljust(len(PLACEHOLDER), b"\0")
        Path(f"p-1/{number}.so").write_bytes(Path("stub").read_bytes().replace(PLACEHOLDER.encode(), name))
    result = bundle(pack(Path("p-1")), *options, *(f"--search={folder}" for folder in {it.parent for it in libraries}))
    copies = unpack(Path(result["path"]), "copies")
    return {Path(library["origin"]): copies / library["member"] for library in result["bundled"]}


def rewrite_by_importing(tree: Path, tag: str, options: list[str]) -> dict[Path, Path]:
    """Makes each DLL import from a stand-in for a DLL of Windows, and bundles that. Returns the changed DLLs."""
    forwarded: set[str] = set()
    libraries = []
    for path in libraries_in(tree, "pe"):
        image = import_module("pefile").PE(data=path.read_bytes(), fast_load=True)
        image.parse_data_directories([1])
        for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", []):
            if entry.dll.lower() == b"kernel32.dll":
                forwarded.update(symbol.name.decode() for symbol in entry.imports)
                image.set_bytes_at_rva(entry.struct.Name, b"kernel_2.dll")
                libraries.append(path)
        image.write(str(path))
    exports = [f"{name} = kernel32.{name}" for name in sorted(forwarded)]
    Path("kernel.def").write_text("\n".join(["LIBRARY kernel_2.dll", "EXPORTS", *exports]))
    machine = {"x86_64": "x64", "aarch64": "arm64"}.get(arch_of(tag), "x86")
    # With no object file, the linker would write only an import library.
    Path("empty.c").touch()
    call(*ZIG, "cc", "-c", "-target", f"{arch_of(tag)}-windows-gnu", "empty.c", "-o", "empty.obj")
    link = [*ZIG, "lld-link", "-dll", "-noentry", "-safeseh:no", f"-machine:{machine}"]
    call(*link, "-def:kernel.def", "empty.obj", "-out:kernel_2.dll")
    copies = unpack(Path(bundle(pack(tree), *options, "--search=.")["path"]), "copies")
    return {path: copies / path.relative_to(tree) for path in libraries}


def signature_problems(path: Path) -> list[str]:
    """rcodesign also complains that an ad hoc signature has no certificate."""
    if not shutil.which("rcodesign") or check_binaries.kind_of(path) != "macho":
        return []
    lines = subprocess.run(["rcodesign", "verify", path], capture_output=True, text=True).stdout.splitlines()
    return [line for line in lines if "CMS" not in line and "cryptographic signature" not in line]


def try_import(wheel: Path, tree: Path, copies: dict[Path, Path]) -> str:
    project, _, *_, python, abi, tag = wheel.stem.split("-")
    fits_python = python in ("py3", "cp311") or (abi == "abi3" and int(python[3:]) <= 11)
    if not fits_python or not re.match(r"manylinux.*x86_64|win_amd64", tag):
        return "cannot run here"
    target = "x86_64-pc-windows-msvc" if tag == "win_amd64" else "x86_64-manylinux_2_34"
    install = ["uv", "pip", "install", "-q", "--python-version=3.11", f"--python-platform={target}", "--target=others"]
    # Later versions of NumPy call functions that Wine 8 lacks.
    call(*install, "--python", sys.executable, wheel, "setuptools", "numpy<=2.2.1")
    call("uv", "pip", "uninstall", "-q", "--python", sys.executable, "--target=others", project)
    code = f"import sys; sys.path.append('../others'); {CODE.get(project, f'import {project}')}"
    if tag == "win_amd64":
        call("wine", WINDOWS / "python" / "python.exe", "-c", code, env=WINE, cwd=Path("copies"))
    else:
        for original, copy in copies.items():
            original.unlink()
            original.symlink_to(copy)
        call(sys.executable, "-c", code, env={"LD_LIBRARY_PATH": str(Path("copies/p.libs").resolve())}, cwd=tree)
    return "imports"


def rewrite(wheel: Path) -> bool:
    report = json.loads(
        subprocess.run([real_wheels.NIGHTWHEEL, "inspect", "--json", wheel], capture_output=True).stdout
    )
    tag = report[0]["claimed"][0]
    tree = unpack(wheel, "tree")
    kind = "pe" if tag.startswith("win") else "macho" if tag.startswith("macosx") else "elf"
    count = len(libraries_in(tree, kind))
    if not count:
        return True
    options = [f"--external={name}" for name in report[0]["needs"].get("external", [])]
    copies = rewrite_by_importing(tree, tag, options) if kind == "pe" else rewrite_by_copying(wheel, tree, tag, options)
    problems = []
    rewritten = 0
    for original, copy in copies.items():
        found = check_binaries.problems_of(copy) + signature_problems(copy)
        # What the tools said of the original is not nightwheel's doing.
        known = (
            {line.replace(str(original), str(copy)) for line in check_binaries.problems_of(original)}
            if found
            else set()
        )
        problems += [f"{original.name}: {line}" for line in found if line not in known]
        # A Mach-O bundle has no install name, so one that needs only the system has nothing to change.
        rewritten += subprocess.run(["cmp", "-s", original, copy]).returncode != 0
    print(f"{wheel.name}\t{rewritten} of {count} rewritten\t{len(problems)} problems", end="\t", flush=True)
    print(try_import(wheel, tree, copies), *problems[:5], sep="\n  ", flush=True)
    return rewritten > 0 and not problems


def without_repair(wheel: Path) -> tuple[Path, Path]:
    """Takes the libraries that auditwheel has bundled out of a wheel. Returns the new wheel, and their folder."""
    tree = unpack(wheel, tempfile.mkdtemp(dir="."))
    folder = Path(shutil.move(next(tree.glob("*.libs")), tempfile.mkdtemp(dir="."))).resolve()
    return pack(tree).resolve(), folder


def added_libraries(before: Path, folder: str) -> set[str]:
    """The names of the libraries that a tool has added, without their hashes and versions."""
    added = set(zipfile.ZipFile(next(Path(folder).glob("*.whl"))).namelist()) - set(zipfile.ZipFile(before).namelist())
    names = (Path(name).name.lower() for name in added if re.search(r"\.(so|dylib|dll)", name, re.IGNORECASE))
    return {re.sub(r"-[0-9a-f]{8,}|\..*", "", name) for name in names}


def compare() -> None:
    install_peers()
    libraries = ROOT / ".tools" / "libraries"
    cases = [(wheels("lightgbm", "linux")[0], Path("/usr/lib/x86_64-linux-gnu"))]
    cases += [without_repair(wheels(name, "cp311", "manylinux")[0]) for name in ("numpy", "scipy", "ctranslate2")]
    cases += [(wheels(name, "win_amd64")[0], WINDOWS / "python") for name in ("lightgbm", "onnxruntime", "openvino")]
    cases += [(wheels("lightgbm", "macosx")[0], libraries / "osx-arm64" / "lib")]
    for number, (wheel, folder) in enumerate(cases):
        tools: dict[str, list[object]] = {"nightwheel": ["bundle", "--search", folder, "--out"]}
        if "linux" in wheel.name:
            tools["auditwheel"] = ["repair", "--plat", "auto", "-w"]
        elif "win" in wheel.name:
            tools["delvewheel"] = ["repair", "--add-path", folder, "-w"]
        tools["repairwheel"] = ["--lib-dir", folder, "--output-dir"]
        print(wheel.name)
        for tool, arguments in tools.items():
            out = f"{tool}-{number}"
            try:
                call(tool, *arguments, out, wheel, env={"LD_LIBRARY_PATH": str(folder)})
                tag = next(Path(out).glob("*.whl")).stem.split("-")[-1]
                print(f"  {tool}\t{tag}\t{' '.join(sorted(added_libraries(wheel, out)))}", flush=True)
            except RuntimeError as error:
                print(f"  {tool}\tfails: {str(error).splitlines()[-1]}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["rewrite", "compare"])
    parser.add_argument("pattern", nargs="?", default="")
    arguments = parser.parse_args()
    if arguments.command == "compare":
        with empty_folder():
            compare()
        return 0
    failures = 0
    for wheel in wheels(arguments.pattern):
        with empty_folder():
            try:
                failures += not rewrite(wheel)
            except RuntimeError as error:
                failures += 1
                print(f"{wheel.name}\tFAILED: {error}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
