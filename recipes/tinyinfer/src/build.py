"""Cross-compiles tinyinfer for PLATFORM and VARIANT, into out/install (the archive) and out/python (the wheel)."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ZIG_VERSION = "0.17.1"
TARGETS = {
    "linux-x86_64": "x86_64-linux-gnu.2.17",
    "linux-aarch64": "aarch64-linux-gnu.2.17",
    "windows-x86_64": "x86_64-windows-gnu",
    "macos-arm64": "aarch64-macos.11.0",
    "macos-x86_64": "x86_64-macos.10.15",
}
C_FUNCTIONS = ["calloc", "exit", "free", "malloc", "memcmp", "memcpy", "memset", "puts"]
SOURCES = ["lib/kernels.c", "lib/model.c"]

platform = os.environ["PLATFORM"]
cache = Path(os.environ["CACHE_DIR"])
install = Path("out/install")


def find_zig() -> Path:
    """The `ziglang` package of this Python, or else a copy in the cache, which the first job fetches."""
    installed = importlib.util.find_spec("ziglang")
    if installed and installed.origin:
        return Path(installed.origin).parent
    folder, turn = cache / f"zig-{ZIG_VERSION}", cache / "fetching-zig"
    # Waiting only saves a download: the rename below keeps two fetches apart.
    while not folder.exists() and turn.exists() and time.time() - turn.stat().st_mtime < 120:
        time.sleep(0.5)
    if not folder.exists():
        turn.touch()
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            subprocess.run([sys.executable, "-m", "venv", f"{draft}/venv"], check=True)
            python = Path(draft, "venv", "Scripts" if os.name == "nt" else "bin", "python")
            pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
            subprocess.run([*pip, "--target", f"{draft}/zig", f"ziglang=={ZIG_VERSION}"], check=True)
            try:
                Path(draft, "zig").rename(folder)
            except OSError:
                if not folder.exists():
                    raise
    return folder / "ziglang"


def zig(*arguments: str) -> None:
    print("zig", *arguments, flush=True)
    caches = {"ZIG_GLOBAL_CACHE_DIR": str(cache / "zig-cache"), **os.environ, "ZIG_LOCAL_CACHE_DIR": "out/zig"}
    subprocess.run([str(zig_folder / "zig"), *arguments], check=True, env=caches)


def cc(*arguments: str) -> None:
    avx2 = ["-DTINYINFER_AVX2"] if platform.endswith("x86_64") and os.environ.get("VARIANT") != "noavx" else []
    zig("cc", "-target", TARGETS[platform], "-O2", "-g0", "-Wall", "-Werror", "-Iinclude", *avx2, *arguments)


def build_windows() -> Path:
    """Links against the system's C runtime directly. Zig would take minutes to build MinGW's."""
    Path("out/ucrt.def").write_text("\n".join(["LIBRARY ucrtbase.dll", "EXPORTS", *C_FUNCTIONS, ""]))
    zig("dlltool", "-m", "i386:x86-64", "-d", "out/ucrt.def", "-l", "out/ucrt.lib")
    objects = [f"out/{Path(source).stem}.obj" for source in SOURCES]
    for source, output in zip(SOURCES, objects):
        cc("-DTINYINFER_BUILDING", "-fno-stack-protector", "-c", source, "-o", output)
    cc("-DTINYINFER_NO_STARTUP", "-fno-stack-protector", "-c", "selftest.c", "-o", "out/selftest.obj")
    library, imports = install / "bin/tinyinfer.dll", install / "lib/tinyinfer.lib"
    link = ["lld-link", "-nodefaultlib", "-Brepro", "out/ucrt.lib"]
    zig(*link, "-dll", "-noentry", *objects, f"-out:{library}", f"-implib:{imports}")
    program = f"-out:{install}/bin/tinyinfer-selftest.exe"
    zig(*link, "-entry:start", "-subsystem:console", "out/selftest.obj", str(imports), program)
    return library


def build_unix() -> Path:
    if platform.startswith("macos"):
        name, link, origin = "libtinyinfer.0.dylib", "libtinyinfer.dylib", "@loader_path"
        identity = f"-Wl,-install_name,@rpath/{name}"
    else:
        name, link, origin = "libtinyinfer.so.0", "libtinyinfer.so", "$ORIGIN"
        identity = f"-Wl,-soname,{name}"
    cc("-shared", "-s", "-fvisibility=hidden", identity, *SOURCES, "-o", f"{install}/lib/{name}")
    (install / "lib" / link).symlink_to(name)
    program = f"{install}/bin/tinyinfer-selftest"
    cc("-s", "selftest.c", f"-L{install}/lib", "-ltinyinfer", f"-Wl,-rpath,{origin}/../lib", "-o", program)
    return install / "lib" / link


zig_folder = find_zig()
for part in ["bin", "lib/cmake/tinyinfer", "lib/pkgconfig"]:
    (install / part).mkdir(parents=True)
built = build_windows() if platform.startswith("windows") else build_unix()
shutil.copytree("include", install / "include")
shutil.copy("share/tinyinfer.pc", install / "lib/pkgconfig")
shutil.copy("share/tinyinfer-config.cmake", install / "lib/cmake/tinyinfer")
shutil.copytree("python", "out/python")
shutil.copy(built, "out/python/tinyinfer")
