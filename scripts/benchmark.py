#!/usr/bin/env python3
"""Measure nightwheel beside its peers, in one run. Arguments pick sections by name; the default is all of them.

It needs `scripts/setup`, `cargo build --release --workspace`, GNU time, curl, pigz, rclone and 35 GB of disk.
Run it with `.tools/venv/bin/python`.
"""

import os
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path
from typing import Callable

from bench_github import github
from bench_rig import (
    ENV,
    Cost,
    Traffic,
    empty_folder,
    free_port,
    install_peers,
    made_up_index,
    made_up_nights,
    made_up_wheel,
    median,
    minio,
    rclone_options,
    relay_to,
    run,
    show,
    use_store,
    web_server,
    wheels,
)
from real_bundles import without_repair

ROUND_TRIP = 0.08
TENSORFLOW_NIGHTS = ["2.22.0.dev20260904", "2.22.0.dev20260905"]
DUMB_PYPI = "dumb-pypi --package-list list --packages-url .. --output-dir index"
ALIASES = """
[[alias]]
path = "whl/simple"
[[alias]]
path = "by-date/{date}"
[[alias]]
path = "wheels.html"
form = "links"
"""


def words(paths: list[Path]) -> str:
    return " ".join(map(str, paths))


def total(costs: list[Cost]) -> Cost:
    return Cost(sum(cost.seconds for cost in costs), max(cost.mib for cost in costs))


def with_and_without_slowest(costs: dict[Path, Cost]) -> list[tuple[str, list[Path]]]:
    """One wheel can take most of a peer's time, and so decide the ratio."""
    slowest = max(costs, key=costs.__getitem__)
    rest = [path for path in costs if path != slowest]
    return [(f"{len(costs)} wheels", list(costs)), (f"them less {slowest.name.split('-')[0]}", rest)]


def inspect() -> None:
    """Both exit with 1 for some of the wheels, which is a verdict. auditwheel takes one wheel at a time."""
    paths = wheels("linux", without="oneflow")
    theirs = {path: run(f"auditwheel show {path} 2>&1 || [ $? = 1 ]") for path in paths}
    ratios = sorted(theirs[path].seconds / median(f"nightwheel inspect {path} || [ $? = 1 ]").seconds for path in paths)
    middle = statistics.median(ratios)
    print(
        f"inspect {len(paths)} wheels: {ratios[0]:.0f} to {ratios[-1]:.0f} times auditwheel, {middle:.0f} at the median"
    )


def floor() -> None:
    for path in (path for path in wheels("linux") if path.stat().st_size > 10**7):
        ours = median(f"nightwheel inspect {path} || [ $? = 1 ]")
        show(f"inspect {path.name}", ours, "floor", median(f"measure floor {path}"))


def stamp() -> None:
    (path,) = wheels("xgboost")
    shutil.copy(path, ".")
    ours = median(f"rm -rf stamped; measure stamp {path.name}", times_itself=True)
    show("stamp", ours, "wheel tags", run(f"wheel tags --platform-tag linux_x86_64 {path.name}"))
    show("stamp", ours, "change_wheel_version", run(f"change_wheel_version {path.name} --local-version cpu"))


def pack() -> None:
    use_store()
    for name in ("paddlepaddle", "xgboost", "bitsandbytes", "nvidia_curand", "ctranslate2"):
        zipfile.ZipFile(wheels(name, "linux")[0]).extractall("sdk-1.0")
    size = sum(path.stat().st_size for path in Path("sdk-1.0").rglob("*")) / 2**30
    theirs = run("tar -c sdk-1.0 | pigz >peer.tgz; sha256sum peer.tgz")
    show(f"audit, pack and store {size:.2f} GiB", run("nightwheel -q upload sdk-1.0"), "tar, pigz, sha256sum", theirs)
    (ours,) = Path("public/latest").glob("*.gz")
    print(f"size: {ours.stat().st_size / os.path.getsize('peer.tgz'):.3f} of pigz's")
    show("the same from a .tar.gz", run("nightwheel -q upload --name again --version 1.0 peer.tgz"))


def bundle() -> None:
    """Real wheels, less the libraries that auditwheel once put into them."""
    for name in ("numpy-2", "scipy", "xgboost", "oneflow"):
        wheel, folder = without_repair(wheels(name, "manylinux")[0])
        work, search = f"bundle {name}, {wheel.stat().st_size // 10**6} MB", f"LD_LIBRARY_PATH={folder}"
        if name == "oneflow":
            # It expects cuDNN and cuBLAS on the user's machine.
            command = f"{search} nightwheel -q bundle --external 'libcudnn*' --external 'libcublas*' {wheel}"
            show(work, run(command))
            show(f"{work}, with symbols", run(f"{command} --symbols"))
        else:
            theirs = run(f"{search} auditwheel repair --plat auto {wheel} 2>&1")
            show(work, median(f"{search} nightwheel -q bundle {wheel}"), "auditwheel repair", theirs)


def s3() -> None:
    run("head -c 2G /dev/urandom >big; sync")
    with minio() as port:
        url = f"http://127.0.0.1:{port}"
        ours = run("measure put big", times_itself=True)
        rclone = f"rclone -q {rclone_options(port)} copyto big :s3:bench/rclone"
        show("upload 2 GiB", ours, "rclone", run(rclone))
        show("upload 2 GiB", ours, "aws", run(f"aws --region us-east-1 --endpoint-url {url} s3 cp big s3://bench/aws"))


def night() -> None:
    """The ten largest manylinux wheels for x86-64, OneFlow's aside."""
    # `wheel tags` refuses Paddle's, so the scripts unpack and pack.
    use_store()
    paths = sorted(wheels("manylinux", "x86_64", without="oneflow"), key=os.path.getsize)[-10:]
    retag = "rm -rf tree out; mkdir out; wheel unpack -d tree $wheel; wheel pack --build-number 1 -d out tree/*"
    each = f"{retag}; sha256sum out/*; mkdir -p peer; cp out/* peer; auditwheel show $wheel"
    theirs = {path: run(f"wheel={path}; {each}") for path in paths}
    index = run(f"ls peer >list; {DUMB_PYPI}")
    for label, some in with_and_without_slowest(theirs):
        ours = median(f"rm -rf public; nightwheel -q upload {words(some)}")
        work = f"upload {label}, {sum(map(os.path.getsize, some)) >> 20} MiB"
        show(work, ours, "scripts", total([index, *(theirs[path] for path in some)]))


def importing() -> None:
    """10,000 small wheels of 100 nights, from a web server to a folder and to S3."""
    made_up_nights("old", 100, 100)
    with web_server("rclone -q serve http --addr 127.0.0.1:{port} old") as url:
        ours = f"nightwheel -q import {url}"
        theirs = f"rclone -q copy --http-url {url} :http:"
        use_store()
        show("import 10,000 files to a folder", run(ours), "rclone", run(f"{theirs} copy"))
        with minio() as port:
            peer = f"{theirs} {rclone_options(port)} :s3:bench/rclone"
            show("import 10,000 files to S3", run(ours), "rclone", run(peer))


def adopting() -> None:
    """An index that dumb-pypi has written is adopted in place. The peer hashes the files, and writes that index."""
    for projects, nights in ((2, 10), (50, 100)):
        count, store = projects * nights, f"store{projects}"
        made_up_nights(f"{store}/packages", projects, nights)
        index = f"dumb-pypi --package-list list --packages-url ../../../packages --output-dir {store}/whl"
        theirs = run(f"sha256sum {store}/packages/* >sums; ls {store}/packages >list; {index}")
        use_store(store, ALIASES)
        show(f"adopt {count} files", run("nightwheel -q import --in-place 2>/dev/null"), "dumb-pypi", theirs)
        show(f"{count} files: adopt again", run("nightwheel -q import --in-place 2>/dev/null"))
        ours = run(f"nightwheel -q upload {made_up_wheel('p0', 1, 1, '2')} 2>/dev/null; cp p0-2-* {store}/packages")
        theirs = run(f"rm -rf index; ls {store}/packages | grep '.whl$' >list; {DUMB_PYPI}")
        show(f"{count} files: add a wheel", ours, "dumb-pypi", theirs)
    with minio() as port:
        use_store("s3://bench", f'endpoint = "http://127.0.0.1:{port}"\n{ALIASES}')
        run(f"nightwheel -q upload --date yesterday {made_up_wheel('p', 1, 1)}")
        add_one_wheel(port, "a night's first, with three aliases")


def dependencies() -> None:
    """A wheel needs 150 projects of 1,000 files each. The target is 256 MiB."""
    names = [f"d{number}" for number in range(150)]
    made_up_index("upstream", names, 1000)
    Path("requirements.in").write_text("\n".join(names))
    wheel = made_up_wheel("p", 1, 1, metadata="".join(f"Requires-Dist: {name}\n" for name in names))
    with web_server("python -m http.server --bind 127.0.0.1 --directory upstream {port}") as url:
        use_store(more=f'[dependencies]\nindex = "{url}"')
        theirs = run(f"uv -q pip compile --no-cache --default-index {url} requirements.in")
        for night in ("yesterday", "today"):
            show(f"upload for {night}", run(f"nightwheel -q upload --date {night} {wheel}"), "uv pip compile", theirs)
    run("test $(grep -c '<a ' public/simple/d149/index.html) = 1000")


def serving(path: str, accept: str = "*/*") -> str:
    """A script that serves the store for one request."""
    port = free_port()
    request = (
        f"curl -sSf --noproxy '*' --retry 9 --retry-connrefused -H 'Accept: {accept}' http://127.0.0.1:{port}/{path}"
    )
    return f"nightwheel -q serve --listen {port} & trap 'kill $!; wait' EXIT; sleep 0.2; {request} | wc -c"


def memory() -> None:
    """Every command that reads a file's bytes, on a folder, and then `upload` to S3."""
    oneflow = Path(shutil.copy(wheels("oneflow")[0], "."))
    for label, wheel in (
        ("OneFlow", oneflow.name),
        ("0.5 GiB", made_up_wheel("half", 1, 1 << 29)),
        ("5 GiB", made_up_wheel("five", 1, 5 << 30)),
    ):
        use_store()
        os.makedirs("recipes/p", exist_ok=True)
        Path("recipes/p/recipe.toml").write_text(
            f"build.run = 'ln {Path(wheel).resolve()} .'\n[[wheel]]\nfiles = '*.whl'"
        )
        commands = [
            "inspect WHEEL",
            "upload --date yesterday WHEEL",
            "publish",
            "verify --deep",
            "diff yesterday today",
        ]
        for command in [*commands, "download --python 3.10 --extract --out got"]:
            show(f"{label}: {command.split()[0]}", run(f"nightwheel -q {command.replace('WHEEL', wheel)}"))
        published = next(Path("public").glob("files/*/*/*.whl")).relative_to("public")
        show(f"{label}: serve", run(serving(str(published))))
        run("rm -rf public got .nightwheel")
        with minio():
            show(f"{label}: upload to S3", run(f"nightwheel -q upload {wheel}"))
        run(f"rm -rf minio {wheel}")


def members() -> None:
    use_store()
    for count in (5_000, 50_000, 499_000):
        wheel = made_up_wheel(f"m{count}", count, 1000)
        for command in ("inspect", "upload"):
            show(f"{count} members: {command}", run(f"nightwheel -q {command} {wheel}"))


def use_distant_store(port: int) -> Traffic:
    traffic = relay_to(port, ROUND_TRIP)
    use_store("s3://bench", f'endpoint = "http://127.0.0.1:{traffic.port}"')
    # The first run through an address probes the server.
    run("nightwheel -q check 2>/dev/null")
    traffic.requests = 0
    return traffic


def add_one_wheel(port: int, label: str, version: str = "1") -> None:
    traffic = use_distant_store(port)
    ours = run(f"rm -rf .nightwheel; nightwheel -q upload {made_up_wheel('p', 1, 1, version)}")
    show(f"{label}: add a wheel 80 ms away, in {traffic.requests} requests", ours)


def distant() -> None:
    """MinIO behind a relay that adds 80 ms to each round trip."""
    with minio() as port:
        run(f"nightwheel -q upload --date yesterday {made_up_wheel('p', 1, 1)}")
        add_one_wheel(port, "a night's first")
        add_one_wheel(port, "a night's second", version="2")

        traffic = use_distant_store(port)
        names = " ".join(made_up_wheel(f"job{number}", 1, 1) for number in range(24))
        ours = run(f"echo {names} | xargs -n 1 -P 24 nightwheel -q upload")
        show(f"24 publishers at once, in {traffic.requests} requests", ours)

        os.mkdir("large")
        for number in range(20):
            shutil.move(made_up_wheel(f"large{number}", 5, 10**7), "large")
        theirs = run(f"rclone -q {rclone_options(traffic.port)} copy large :s3:bench/rclone")
        show("20 wheels of 50 MB", run("nightwheel -q upload large/*"), "rclone", theirs)
        run("nightwheel -q verify")


def diff() -> None:
    """Two real nights of TensorFlow, through `serve`: by their summaries, and then with one and with none."""
    use_store()
    for version in TENSORFLOW_NIGHTS:
        options = "-q --no-deps --only-binary :all: --python-version 3.11 --platform manylinux_2_27_x86_64"
        download = [sys.executable, "-m", "pip", "download", *options.split(), f"tf-nightly-cpu=={version}"]
        subprocess.run(download, check=True)
    show("upload both", run("nightwheel -q upload --keep-version tf_*.whl 2>/dev/null"))
    whole = sum(path.stat().st_size for path in Path().glob("tf_*.whl"))
    dates = sorted(path.name for path in Path("public/nights").iterdir())
    port = free_port()
    with subprocess.Popen(["nightwheel", "-q", "serve", "--listen", str(port)], env=ENV) as server:
        time.sleep(1)
        for label, date_to_strip in (("summaries", "none"), ("one download", dates[0]), ("ranges", dates[1])):
            traffic = relay_to(port)
            run(f"rm -f public/files/{date_to_strip}/*/*.zst")
            command = f"nightwheel diff --json --channel http://127.0.0.1:{traffic.port} {' '.join(dates)}"
            ours = run(f"{command} >report; [ -e first ] || cp report first; cmp first report")
            show(f"diff by {label}, moving {traffic.response_bytes / whole:.2%} of {whole // 10**6} MB", ours)
        server.terminate()


def bisecting(count: int) -> str:
    """A script that bisects that many made-up nights. Its Python installs nothing, so the peak memory is not pip's."""
    python = Path("idle-python").resolve()
    python.write_text(
        '#!/bin/sh\n[ "$2" = venv ] || exec echo 3.12\nmkdir -p "$3/bin"; ln -s /bin/true "$3/bin/python"'
    )
    python.chmod(0o755)
    ends = f"--good 2025-01-01 --bad {date(2025, 1, 1) + timedelta(count - 1)}"
    return f"nightwheel -q bisect --python {python} {ends} -- bash -c '[[ $NIGHTLY_DATE < 2025-01-20 ]]'"


def nights() -> None:
    """Nights of 200 wheels, in a folder in memory. S3 gets the records and pages that a commit reads or replaces."""
    for count in (36, 365):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            use_store(folder, f"[retention]\nnights = {count - 1}")
            run(f"measure fill {count}")
            run(f"find {folder}/files -name '*.whl' -printf '%f\\n' >list")
            ours = median("measure render simple/p/index.html")
            show(f"render {count * 200} files", ours, "dumb-pypi", run(f"rm -rf index; {DUMB_PYPI}"))
            show(f"{count} nights: verify", run("nightwheel -q verify"))
            show(f"{count} nights: download", run("nightwheel -q download --python 3.12"))
            show(f"{count} nights: bisect", run(bisecting(count)))
            show(f"{count} nights: serve JSON", run(serving("simple/p/", "application/vnd.pypi.simple.v1+json")))
            show(f"{count} nights: yank", run("nightwheel -q yank 2025-01-02"))
            run(f"find {folder}/records -type f -exec touch -d '9 days ago' {{}} +")
            show(f"{count} nights: prune", run("nightwheel -q prune"))
            with minio(f"minio{count}") as port:
                run(f"rclone -q {rclone_options(port)} copy --exclude '/{{files,nights}}/**' {folder} :s3:bench")
                add_one_wheel(port, f"{count} nights")


def previews() -> None:
    """What 500 previews cost the main channel, on MinIO behind a relay that counts the requests."""
    os.makedirs("recipes/p")
    Path("recipes/p/recipe.toml").write_text('version = "1"\n[[archive]]\ndir = "."')
    wheel = made_up_wheel("q", 1, 1000)
    commands = ["publish --date 2026-06-02", "status", "prune", f"upload --track last --expires 0s {wheel}", "prune"]
    for count in (0, 500):
        with minio(f"minio{count}") as port:
            run("nightwheel -q publish --date 2026-06-01")
            run(f"seq {count} | xargs -r -P 4 -I N nightwheel -q upload --track pr-N --expires 1d {wheel}")
            traffic = relay_to(port)
            use_store("s3://bench", f'endpoint = "http://127.0.0.1:{traffic.port}"')
            for command in commands:
                before = traffic.requests
                ours = run(f"nightwheel -q {command}")
                show(f"{count} previews: {command}, in {traffic.requests - before} requests", ours)


def jobs() -> None:
    os.makedirs("recipes/p")
    for count in (50, 2000):
        use_store(f"public{count}")
        build = 'build.run = "mkdir o; echo $MATRIX_N >o/n"\n[[archive]]\ndir = "o"'
        matrix = f'matrix = {{ variant = "v{{n}}", n = {list(range(count))} }}'
        Path("recipes/p/recipe.toml").write_text(f'version = "1"\n{matrix}\n{build}')
        cost = run("nightwheel -q publish")
        show(f"{count} jobs, {cost.seconds / count * 1000:.0f} ms each", cost)


def stopping() -> None:
    """How long `publish` takes to end, and to try again, when the store accepts a connection and never answers."""
    os.makedirs("recipes/p")
    Path("recipes/p/recipe.toml").write_text('build.run = "true"')
    with socket.create_server(("127.0.0.1", 0)) as silent:

        def start(more: str = "") -> tuple["subprocess.Popen[bytes]", socket.socket, float]:
            use_store("s3://bench", f'endpoint = "http://127.0.0.1:{silent.getsockname()[1]}"\n{more}')
            process = subprocess.Popen(["nightwheel", "publish"], env=ENV, stderr=subprocess.DEVNULL)
            return process, silent.accept()[0], time.monotonic()

        process, _connection, asked = start("[schedule]\ndeadline = '2s'")
        process.wait()
        print(f"from the deadline to the exit: {time.monotonic() - asked - 2:.1f} s")

        process, _connection, asked = start()
        _second = silent.accept()
        print(f"from a request to its second try: {time.monotonic() - asked:.1f} s")
        signalled = time.monotonic()
        process.terminate()
        process.wait()
        print(f"from SIGTERM to the exit: {time.monotonic() - signalled:.1f} s")


def stalled() -> None:
    """`serve` with 2,000 clients that ask for a file and then read nothing."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    use_store()
    run(f"nightwheel -q upload {made_up_wheel('p', 1, 1 << 25)}")
    path = next(Path("public").glob("files/*/*/*.whl")).relative_to("public")
    port = free_port()
    with (
        subprocess.Popen(["nightwheel", "-q", "serve", "--listen", str(port)], env=ENV) as server,
        ExitStack() as stack,
    ):
        stack.callback(server.terminate)
        time.sleep(1)
        state = Path(f"/proc/{server.pid}")
        files_when_idle = len(os.listdir(state / "fd"))
        for _ in range(2000):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect(("127.0.0.1", port))
            client.sendall(f"GET /{path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        connected = time.monotonic()
        time.sleep(20)
        index = run(f"curl -sSf --noproxy '*' http://127.0.0.1:{port}/simple/")
        while len(os.listdir(state / "fd")) > files_when_idle and time.monotonic() < connected + 300:
            time.sleep(0.5)
        peak = int((state / "status").read_text().split("VmHWM:")[1].split()[0]) >> 10
        print(f"2,000 stalled clients: {peak} MiB; meanwhile the index answers in {index.seconds:.2f} s")
        print(f"the last is dropped after {time.monotonic() - connected:.0f} s")


SECTIONS: list[Callable[[], None]] = [
    inspect,
    floor,
    stamp,
    pack,
    bundle,
    s3,
    night,
    distant,
    github,
    diff,
    importing,
    adopting,
    dependencies,
    memory,
    members,
    nights,
    previews,
    jobs,
    stopping,
    stalled,
]


def main() -> None:
    install_peers()
    by_name = {section.__name__: section for section in SECTIONS}
    for section in [by_name[name] for name in sys.argv[1:]] or SECTIONS:
        with empty_folder():
            section()


if __name__ == "__main__":
    main()
