#!/usr/bin/env python3
"""Measure nightwheel beside its peers, in one run. Arguments pick sections by name; the default is all of them.

It needs `scripts/setup`, `cargo build --release --bins --examples`, pigz and rclone, and 15 GB of disk.
Run it with `.tools/venv/bin/python`.
"""

import base64
import contextlib
import hashlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Callable, NamedTuple, Optional

import real_wheels

ROOT = real_wheels.ROOT
FOLDERS = ["target/release", "target/release/examples", ".tools/venv/bin", ".tools/bin", ".tools/peers/bin"]
KEYS = {"AWS_ACCESS_KEY_ID": "testkey", "AWS_SECRET_ACCESS_KEY": "testsecret", "AWS_EC2_METADATA_DISABLED": "true"}
ENV = {**KEYS, "HOME": os.environ["HOME"], "PATH": ":".join([*(str(ROOT / f) for f in FOLDERS), os.environ["PATH"]])}


class Cost(NamedTuple):
    seconds: float
    mib: int


def run(script: str, times_itself: bool = False) -> Cost:
    """The wall time of a shell script, and the peak memory of its largest process."""
    start = time.perf_counter()
    process = subprocess.Popen(["bash", "-eo", "pipefail", "-c", script], env=ENV, stdout=subprocess.PIPE)
    printed = process.stdout.read() if process.stdout else b""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {script}")
    return Cost(float(printed) if times_itself else time.perf_counter() - start, usage.ru_maxrss >> 10)


def show(work: str, ours: Cost, peer: str = "", theirs: Optional[Cost] = None) -> None:
    beside = (
        f"; {peer} {theirs.seconds:.2f} s, {theirs.mib} MiB; ratio {theirs.seconds / ours.seconds:.2f}"
        if theirs
        else ""
    )
    print(f"{work}: {ours.seconds:.2f} s, {ours.mib} MiB{beside}", flush=True)


def wheels(*words: str, without: str = "\0") -> list[Path]:
    rows = [row for row in real_wheels.rows() if all(word in row["file"] for word in words)]
    return [real_wheels.fetch(row) for row in rows if without not in row["file"]]


def use_store(url: str = "public", more: str = "") -> None:
    Path("publish.toml").write_text(f'[store]\nurl = "{url}"\n{more}')


def made_up_wheel(name: str, members: int, size: int) -> str:
    """Its members do not compress, so the file is as large as they are."""
    block, record = os.urandom(min(size, 1 << 24)), []
    texts = {"METADATA": f"Name: {name}\nVersion: 1\n", "WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any\n"}
    with zipfile.ZipFile(f"{name}-1-py3-none-any.whl", "w") as wheel:
        files = {f"{name}/{number}": [block] * (size // len(block)) for number in range(members)}
        files.update({f"{name}-1.dist-info/{file}": [text.encode()] for file, text in texts.items()})
        for path, chunks in files.items():
            digest = hashlib.sha256()
            with wheel.open(path, "w", force_zip64=True) as member:
                for chunk in chunks:
                    member.write(chunk)
                    digest.update(chunk)
            record.append(f"{path},sha256={base64.urlsafe_b64encode(digest.digest()).decode().rstrip('=')},\n")
        wheel.writestr(f"{name}-1.dist-info/RECORD", "".join(record))
    return f"{name}-1-py3-none-any.whl"


@contextlib.contextmanager
def minio(data: str = "minio") -> Iterator[int]:
    """Serves the bucket `bench`, which becomes the store."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    os.makedirs(f"{data}/bench")
    settings = {"ROOT_USER": "testkey", "ROOT_PASSWORD": "testsecret", "UPDATE": "off", "BROWSER": "off"}
    env = {**ENV, **{f"MINIO_{name}": value for name, value in settings.items()}}
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", data]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            use_store("s3://bench", f'endpoint = "http://127.0.0.1:{port}"')
            run("for _ in {1..20}; do nightwheel check >/dev/null 2>&1 && exit; sleep 1; done; false")
            yield port
        finally:
            server.kill()


def inspect() -> None:
    paths = " ".join(map(str, wheels("linux", without="oneflow")))
    ours = run(f"for wheel in {paths}; do nightwheel inspect $wheel || true; done")
    show("inspect", ours, "auditwheel", run(f"for wheel in {paths}; do auditwheel show $wheel 2>&1 || true; done"))


def floor() -> None:
    for path in wheels("oneflow") + wheels("paddlepaddle", "linux") + wheels("xgboost"):
        run(f"cat {path} >/dev/null")
        show(path.name.split("-")[0], run(f"nightwheel inspect {path} || true"), "floor", run(f"measure floor {path}"))


def stamp() -> None:
    (path,) = wheels("xgboost")
    shutil.copy(path, ".")
    ours = run(f"measure stamp {path.name}", times_itself=True)
    show("stamp", ours, "wheel tags", run(f"wheel tags --platform-tag linux_x86_64 {path.name}"))
    show("stamp", ours, "change_wheel_version", run(f"change_wheel_version {path.name} --local-version cpu"))


def pack() -> None:
    use_store()
    for path in wheels("paddlepaddle", "linux") + wheels("xgboost") + wheels("bitsandbytes"):
        zipfile.ZipFile(path).extractall("sdk-1.0")
    theirs = run("tar -c sdk-1.0 | pigz >peer.tgz; sha256sum peer.tgz")
    size = sum(path.stat().st_size for path in Path("sdk-1.0").rglob("*")) / 2**30
    show(f"audit, pack and store {size:.2f} GiB", run("nightwheel -q upload sdk-1.0"), "tar, pigz, sha256sum", theirs)
    print(
        f"size: {next(Path('public/latest').glob('*.gz')).stat().st_size / os.path.getsize('peer.tgz'):.3f} of pigz's"
    )


def s3() -> None:
    run("head -c 2G /dev/urandom >big; sync")
    with minio() as port:
        url = f"http://127.0.0.1:{port}"
        ours = run("measure put big", times_itself=True)
        rclone = f"rclone -q --s3-provider Minio --s3-env-auth --s3-endpoint {url} copyto big :s3:bench/rclone"
        show("upload 2 GiB", ours, "rclone", run(rclone))
        show("upload 2 GiB", ours, "aws", run(f"aws --region us-east-1 --endpoint-url {url} s3 cp big s3://bench/aws"))


def night() -> None:
    use_store()
    paths = [path for path in wheels("manylinux", "x86_64") if path.stat().st_size < 40e6][:10]
    ours = run(f"nightwheel -q upload {' '.join(map(str, paths))}")
    each = "auditwheel show $wheel 2>&1 || true; cp $wheel .; change_wheel_version ${wheel##*/} --local-version cpu"
    rest = "mkdir peer; cp *+cpu*.whl peer; sha256sum peer/*; ls peer >list"
    index = "dumb-pypi --package-list list --packages-url .. --output-dir index"
    show(
        "ten wheels", ours, "peers", run(f"for wheel in {' '.join(map(str, paths))}; do {each}; done; {rest}; {index}")
    )


def memory() -> None:
    with minio():
        show("upload OneFlow to S3", run(f"nightwheel -q upload {wheels('oneflow')[0]}"))
        show("upload 0.5 GiB to S3", run(f"nightwheel -q upload {made_up_wheel('half', 1, 1 << 29)}"))
        show("upload 5 GiB to S3", run(f"nightwheel -q upload {made_up_wheel('five', 1, 5 << 30)}"))
    use_store()
    for members in (5000, 50000):
        show(f"upload {members} members", run(f"nightwheel -q upload {made_up_wheel(f'm{members}', members, 1000)}"))


def count_requests(port: int, counts: list[int]) -> int:
    """Relays to `port`, and adds the requests that it sees to `counts`. Gives its own port."""
    listener = socket.create_server(("127.0.0.1", 0))

    def relay(source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                counts.append(data.count(b" HTTP/1.1\r\n"))
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def accept() -> None:
        while True:
            ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for pair in (ends, ends[::-1]):
                threading.Thread(target=relay, args=pair, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return int(listener.getsockname()[1])


def nights() -> None:
    """The nights are made in a folder in memory. S3 gets the records and pages that a commit reads or replaces."""
    for count in (36, 365):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            use_store(folder)
            run(f"measure fill {count}")
            if count == 365:
                ours = run("measure render simple/p/index.html")
                run(f"find {folder}/files -name '*.whl' -printf '%f\\n' >list")
                index = "dumb-pypi --package-list list --packages-url .. --output-dir index"
                show("render 73,000 files", ours, "dumb-pypi", run(index))
            with minio(f"minio{count}") as port:
                remote = f"--s3-provider Minio --s3-env-auth --s3-endpoint http://127.0.0.1:{port}"
                run(f"cd {folder}; touch -d '9 days ago' records/*; echo 'store.url = \".\"' >p.toml")
                run(f"nightwheel --config {folder}/p.toml prune")
                run(f"rclone -q {remote} copy --exclude '/{{files,nights}}/**' {folder} :s3:bench")
                counts: list[int] = []
                use_store("s3://bench", f'endpoint = "http://127.0.0.1:{count_requests(port, counts)}"')
                ours = run(f"rm -rf .nightwheel; nightwheel -q upload {made_up_wheel('p', 1, 1)}")
                show(f"add a wheel to {count} nights, in {sum(counts)} requests", ours)


def jobs() -> None:
    os.makedirs("recipes/p")
    for count in (50, 500):
        use_store(f"public{count}")
        build = 'build.run = "mkdir o; echo $MATRIX_N >o/n"\n[[archive]]\ndir = "o"'
        matrix = f'matrix = {{ variant = "v{{n}}", n = {list(range(count))} }}'
        Path("recipes/p/recipe.toml").write_text(f'version = "1"\n{matrix}\n{build}')
        cost = run("nightwheel -q publish")
        show(f"{count} jobs, {cost.seconds / count * 1000:.0f} ms each", cost)


SECTIONS: list[Callable[[], None]] = [floor, stamp, pack, s3, memory, nights, jobs, night, inspect]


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
