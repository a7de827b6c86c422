#!/usr/bin/env python3
"""Measure nightwheel beside its peers, in one run. Arguments pick sections by name; the default is all of them.

It needs `scripts/setup`, `cargo build --release --bins --examples`, GNU time, curl, pigz, rclone and 35 GB of disk.
Run it with `.tools/venv/bin/python`.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Callable

from bench_rig import (
    ENV,
    ROOT,
    Cost,
    count_requests,
    free_port,
    made_up_wheel,
    median,
    minio,
    run,
    show,
    use_store,
    wheels,
)

DUMB_PYPI = "dumb-pypi --package-list list --packages-url .. --output-dir index"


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
    for label, some in with_and_without_slowest(theirs):
        ours = median(f"nightwheel inspect {words(some)} || [ $? = 1 ]")
        show(f"inspect {label}", ours, "auditwheel", total([theirs[path] for path in some]))


def floor() -> None:
    for path in wheels("oneflow") + wheels("paddlepaddle", "linux") + wheels("xgboost"):
        ours = median(f"nightwheel inspect {path} || [ $? = 1 ]")
        show(f"inspect {path.name.split('-')[0]}", ours, "floor", median(f"measure floor {path}"))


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


def s3() -> None:
    run("head -c 2G /dev/urandom >big; sync")
    with minio() as port:
        url = f"http://127.0.0.1:{port}"
        ours = run("measure put big", times_itself=True)
        rclone = f"rclone -q --s3-provider Minio --s3-env-auth --s3-endpoint {url} copyto big :s3:bench/rclone"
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
            show(f"{count} nights: serve JSON", run(serving("simple/p/", "application/vnd.pypi.simple.v1+json")))
            show(f"{count} nights: yank", run("nightwheel -q yank 2025-01-02"))
            run(f"find {folder}/records -type f -exec touch -d '9 days ago' {{}} +")
            show(f"{count} nights: prune", run("nightwheel -q prune"))
            with minio(f"minio{count}") as port:
                remote = f"--s3-provider Minio --s3-env-auth --s3-endpoint http://127.0.0.1:{port}"
                run(f"rclone -q {remote} copy --exclude '/{{files,nights}}/**' {folder} :s3:bench")
                counts: list[int] = []
                use_store("s3://bench", f'endpoint = "http://127.0.0.1:{count_requests(port, counts)}"')
                ours = run(f"rm -rf .nightwheel; nightwheel -q upload {made_up_wheel('p', 1, 1)}")
                show(f"{count} nights: add a wheel on S3, in {sum(counts)} requests", ours)


def jobs() -> None:
    os.makedirs("recipes/p")
    for count in (50, 500):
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


SECTIONS: list[Callable[[], None]] = [inspect, floor, stamp, pack, s3, night, memory, members, nights, jobs, stopping]


def main() -> None:
    peers = ROOT / ".tools" / "peers"
    if not peers.exists():
        subprocess.run([sys.executable, "-m", "venv", peers], check=True)
        subprocess.run([peers / "bin/pip", "install", "-q", "awscli", "change-wheel-version", "dumb-pypi"], check=True)
    by_name = {section.__name__: section for section in SECTIONS}
    for section in [by_name[name] for name in sys.argv[1:]] or SECTIONS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            section()
            os.chdir(ROOT)


if __name__ == "__main__":
    main()
