"""The machines on which real_programs.py runs things. Each has only what its platform promises."""

import contextlib
import json
import math
import os
import re
import shlex
import shutil
import struct
import subprocess
import wave
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Optional

from real_programs_packages import CACHE, ROOT, TOOLS, Case, call, copy_files, fetch, fresh, make_merged_usr

LIBRARIES = "usr/lib/x86_64-linux-gnu"
TIME_LIMIT = 180
UNSHARE = ["unshare", *(["--map-root-user"] if os.getuid() else []), "--mount", "--net", "--pid", "--kill-child"]
VISUAL_CPP_RUNTIME = (
    "concrt140,msvcp140,msvcp140_1,msvcp140_2,msvcp140_atomic_wait,msvcp140_codecvt_ids,"
    "vcomp140,vcruntime140,vcruntime140_1"
)
PDF = """%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 72 72] /Contents 4 0 R /Resources <<>> >> endobj
4 0 obj <</Length 40>> stream
1 0 0 rg 9 9 m 60 20 l 30 60 l 20 40 l f
endstream endobj
trailer <</Root 1 0 R /Size 5>>
%%EOF
"""


class Run(NamedTuple):
    code: int
    stdout: str
    stderr: str


def capture(command: Sequence[object], env: dict[str, str], cwd: Optional[Path] = None) -> Run:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, env=env, cwd=cwd, input=b"", capture_output=True, timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        return Run(1, "", f"error: no end after {TIME_LIMIT} s")
    return Run(done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"))


def with_inputs(folder: Path) -> Path:
    """Empties a folder, and puts in it the files on which the cases' scripts work."""
    (fresh(folder) / "words.txt").write_text("".join(f"line {it} squared is {it * it}\n" for it in range(2000)))
    (folder / "shape.pdf").write_text(PDF)
    pixels = bytes(value for y in range(64) for x in range(64) for value in (4 * x, 4 * y, x * y % 256))
    (folder / "picture.ppm").write_bytes(b"P6\n64 64\n255\n" + pixels)
    with wave.open(str(folder / "tone.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(b"".join(struct.pack("<h", int(9000 * math.sin(it / 3))) for it in range(8000)))
    return folder


def copy_installed(packages: list[str], layer: Path) -> list[Path]:
    """Copies the files of Debian packages that this machine has installed."""
    listed = (Path(line) for line in call("dpkg", "--listfiles", *packages).splitlines() if line.startswith("/"))
    files = [it for it in listed if it.is_file() and it.parts[1] != "etc" and "share" not in it.parts]
    copy_files(Path("/"), [str(it.relative_to("/")) for it in files], layer)
    return files


def needs_of(binary: Path) -> dict[str, str]:
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True).stdout
    return dict(re.findall(r"(\S+) => (/\S+)", listing))


def platform_libraries() -> list[str]:
    """By auditwheel's list, so that nightwheel is not judged by its own."""
    policies = next(TOOLS.parent.glob("lib/*/site-packages/auditwheel/policy/manylinux-policy.json"))
    names: list[str] = max(json.loads(policies.read_text()), key=lambda it: len(it["lib_whitelist"]))["lib_whitelist"]
    return names


def fill_platform(layer: Path) -> None:
    """glibc, the other manylinux libraries, and a static BusyBox."""
    copy_installed(["libc6"], layer)
    private = fresh(layer / "opt/platform")
    allowed = platform_libraries()
    for name in allowed:
        source, copy = Path("/", LIBRARIES, name), layer / LIBRARIES / name
        if source.exists() and not copy.exists():
            shutil.copy(source, copy)
            # What these need in turn, as GLib needs PCRE2, is not of the platform. Only they may find it.
            if others := {it: path for it, path in needs_of(source).items() if it not in allowed}:
                call("patchelf", "--force-rpath", "--set-rpath", "/opt/platform", copy)
                for other, path in others.items():
                    shutil.copy(path, private / other)
    shutil.copy("/bin/busybox", layer / "usr/bin")
    for applet in {*call("busybox", "--list").split()} - {"busybox"}:
        (layer / "usr/bin" / applet).symlink_to("busybox")
    (fresh(layer / "etc") / "passwd").write_text("root:x:0:0::/tmp:/bin/sh\n")


def fill_toolchain(layer: Path) -> None:
    """GCC, CMake, Ninja and pkg-config, with the headers of glibc and libstdc++ and no others."""
    major = call("gcc", "-dumpversion").strip()
    packages = ["gcc", "g++", f"gcc-{major}", f"g++-{major}", f"cpp-{major}", f"libgcc-{major}-dev"]
    packages += [f"libstdc++-{major}-dev", "libc6-dev", "linux-libc-dev", "binutils", "binutils-x86-64-linux-gnu"]
    files = copy_installed([*packages, "pkgconf-bin"], layer)
    (layer / "usr/bin/pkg-config").symlink_to("pkgconf")
    shutil.copy(TOOLS / "ninja", layer / "usr/bin")
    shutil.copytree(next(TOOLS.parent.glob("lib/*/site-packages/cmake/data")), layer / "opt/cmake")
    # The tools' own libraries, such as libzstd, are found through the loader's cache, which the linker does not read.
    private = fresh(layer / "opt/toolchain")
    allowed = platform_libraries()
    for program in (it for it in files if os.access(it, os.X_OK)):
        for name, path in needs_of(program).items():
            if name not in allowed:
                shutil.copy(path, private / name)
    (fresh(layer / "etc") / "ld.so.conf").touch()
    call(*UNSHARE, "ldconfig", "-r", layer, "/opt/toolchain")


def fill_new_runtime(layer: Path) -> None:
    """The C++ runtime of a later distribution."""
    prefix = fetch(Case("runtime", "linux-64", ["libstdcxx", "libgcc"])).folder
    libraries = fresh(layer / LIBRARIES)
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        shutil.copy(prefix / "lib" / name, libraries)


def layer(name: str) -> Path:
    """A part of a root file system, which is made once."""
    folder = CACHE / "layers" / name
    if not folder.exists():
        unfinished = fresh(folder.with_suffix(".new"))
        make_merged_usr(unfinished)
        {"platform": fill_platform, "toolchain": fill_toolchain, "new-runtime": fill_new_runtime}[name](unfinished)
        unfinished.rename(folder)
    return folder


def run_on_linux(script: str, scratch: Path, layers: list[Path], mounts: dict[str, Path], env: dict[str, str]) -> Run:
    """Runs a script in `scratch`, with no network, in a root of only the platform, the layers and the mounts."""
    lower = shlex.quote(":".join(str(it) for it in [*layers, layer("platform")]))
    lines = [
        'mount -t tmpfs tmpfs "$PWD"; cd "$PWD"; mkdir upper work root',
        f"mount -t overlay -o lowerdir={lower},upperdir=upper,workdir=work overlay root",
        "mkdir -p root/proc root/tmp; mount -t proc proc root/proc",
        "mkdir -p root/dev; for it in null zero random urandom; do",
        "  touch root/dev/$it; mount --bind /dev/$it root/dev/$it",
        "done",
    ]
    for place, folder in {**mounts, "/scratch": scratch}.items():
        target = shlex.quote(f"root{place}")
        mode = "rw" if folder == scratch else "ro"
        lines.append(f"mkdir -p {target}; mount --bind -o {mode} {shlex.quote(str(folder))} {target}")
    lines.append('exec chroot root /usr/bin/env -i "$@"')
    settings = {"PATH": "/usr/bin:/opt/cmake/bin", "HOME": "/tmp", "LC_ALL": "C", **env}
    inside = [*(f"{name}={value}" for name, value in settings.items()), "sh", "-eo", "pipefail", "-c"]
    command = [*UNSHARE, "sh", "-ec", "\n".join(lines), "sh", *inside, f"cd /scratch\n{script}"]
    (CACHE / "mount").mkdir(exist_ok=True)
    return capture(command, {"PATH": "/usr/bin:/usr/sbin"}, cwd=CACHE / "mount")


def as_if_installed(usr: Path) -> list[str]:
    """The start of a command that sees this machine with a sysroot laid over it."""
    script = 'mount -t overlay -o "lowerdir=$1:/usr" overlay /usr; shift; exec "$@"'
    return [*UNSHARE, "sh", "-ec", script, "sh", str(usr)]


class Wine:
    """A prefix with no drive but C:, so that no Windows path leads to the rest of this machine."""

    def __init__(self) -> None:
        self.prefix = CACHE / "wine"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.prefix), "WINEPREFIX": str(self.prefix)}
        self.env["WINEDEBUG"] = "-all,err+module"
        self.env["WINEDLLOVERRIDES"] = f"mscoree,mshtml=;ucrtbase=b;{VISUAL_CPP_RUNTIME}=n"
        self.is_started = False

    def start(self) -> None:
        # The server and the services are started apart, because they would keep a script's pipes open.
        script = '"$1" "$WINEPREFIX"; wineserver -w; rm -f "$WINEPREFIX/dosdevices/z:"; wineserver -p; wine cmd /c exit'
        command = ["sh", "-ec", script, "sh", str(ROOT / "scripts" / "wine-prefix")]
        subprocess.run(command, env=self.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        self.is_started = True

    def run(self, script: str, visible: Path, env: dict[str, str]) -> Run:
        """Runs a shell script on this machine. The folder `visible` is `C:/package` to what it starts under Wine."""
        if not self.is_started:
            self.start()
        link = self.prefix / "drive_c" / "package"
        link.unlink(missing_ok=True)
        link.symlink_to(visible)
        scratch = with_inputs(self.prefix / "drive_c" / "scratch")
        return capture(["bash", "-eo", "pipefail", "-c", script], {**self.env, **env}, cwd=scratch)


@contextlib.contextmanager
def wine_on_demand() -> Iterator[Wine]:
    wine = Wine()
    try:
        yield wine
    finally:
        if wine.is_started:
            subprocess.run(["wineserver", "-k"], env=wine.env, check=False)
