"""What benchmark.py measures with: a stopwatch, inputs, and an S3 server."""

import base64
import contextlib
import hashlib
import os
import queue
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple, Optional

import real_wheels

ROOT = real_wheels.ROOT
FOLDERS = ["target/release", ".tools/venv/bin", ".tools/bin", ".tools/peers/bin"]
KEYS = {"AWS_ACCESS_KEY_ID": "testkey", "AWS_SECRET_ACCESS_KEY": "testsecret", "AWS_EC2_METADATA_DISABLED": "true"}
ENV = {**KEYS, "HOME": os.environ["HOME"], "PATH": ":".join([*(str(ROOT / f) for f in FOLDERS), os.environ["PATH"]])}


class Cost(NamedTuple):
    seconds: float
    mib: int


def run(script: str, times_itself: bool = False) -> Cost:
    """The wall time of a shell script, and the peak memory of its largest process."""
    # Linux counts a parent's memory toward its child's peak, so the parent is the small `time`, and not Python.
    with tempfile.NamedTemporaryFile("r") as peak:
        os.sync()
        start = time.perf_counter()
        command = ["time", "-f", "%M", "-o", peak.name, "bash", "-eo", "pipefail", "-c", script]
        process = subprocess.run(command, env=ENV, stdout=subprocess.PIPE, check=False)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise SystemExit(f"failed: {script}")
        return Cost(float(process.stdout) if times_itself else seconds, int(peak.read()) >> 10)


def median(script: str, times_itself: bool = False) -> Cost:
    """Of three runs."""
    return sorted(run(script, times_itself) for _ in range(3))[1]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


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


def install_peers() -> None:
    peers = ROOT / ".tools" / "peers"
    if not peers.exists():
        subprocess.run([sys.executable, "-m", "venv", peers], check=True)
    packages = ["awscli", "change-wheel-version", "repairwheel"]
    subprocess.run([peers / "bin/pip", "install", "-q", "--disable-pip-version-check", *packages], check=True)


@contextlib.contextmanager
def empty_folder() -> Iterator[None]:
    """Makes a temporary folder the working folder."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        yield
        os.chdir(ROOT)


def use_store(url: str = "public", more: str = "") -> None:
    Path("publish.toml").write_text(f'[store]\nurl = "{url}"\n{more}')


def made_up_wheel(name: str, members: int, size: int, version: str = "1", metadata: str = "") -> str:
    """Its members do not compress, so the file is as large as they are."""
    block, record = os.urandom(min(size, 1 << 24)), []
    texts = {
        "METADATA": f"Name: {name}\nVersion: {version}\n{metadata}",
        "WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        files = {f"{name}/{number}": [block] * (size // len(block)) for number in range(members)}
        files.update({f"{name}-{version}.dist-info/{file}": [text.encode()] for file, text in texts.items()})
        for path, chunks in files.items():
            digest = hashlib.sha256()
            with wheel.open(path, "w", force_zip64=True) as member:
                for chunk in chunks:
                    member.write(chunk)
                    digest.update(chunk)
            record.append(f"{path},sha256={base64.urlsafe_b64encode(digest.digest()).decode().rstrip('=')},\n")
        wheel.writestr(f"{name}-{version}.dist-info/RECORD", "".join(record))
    return f"{name}-{version}-py3-none-any.whl"


def made_up_nights(folder: str, projects: int, nights: int) -> None:
    """Fills a new folder with a small wheel of each project for each night."""
    os.makedirs(folder)
    for night in range(nights):
        version = f"1.dev{date(2026, 1, 1) + timedelta(night):%Y%m%d}"
        for project in range(projects):
            shutil.move(made_up_wheel(f"p{project}", 1, 1000, version), folder)


def made_up_index(folder: str, projects: list[str], versions: int) -> None:
    """Writes an index whose files are absent. Only the newest version of each project has its metadata there."""
    for project in projects:
        page = Path(folder, project, "index.html")
        page.parent.mkdir(parents=True)
        names = [f"{project}-{version}-py3-none-any.whl" for version in range(1, versions + 1)]
        hrefs = {name: f"{name}#sha256={hashlib.sha256(name.encode()).hexdigest()}" for name in names}
        page.write_text("".join(f'<a href="{hrefs[name]}" data-core-metadata="true">{name}</a>\n' for name in names))
        metadata = f"Metadata-Version: 2.1\nName: {project}\nVersion: {versions}\n"
        page.with_name(f"{names[-1]}.metadata").write_text(metadata)


@contextlib.contextmanager
def web_server(command: str) -> Iterator[str]:
    """Runs a server on the `{port}` in its command, and gives its URL."""
    port = free_port()
    with subprocess.Popen(command.format(port=port).split(), env=ENV, stdout=DEVNULL, stderr=DEVNULL) as server:
        try:
            url = f"http://127.0.0.1:{port}/"
            run(f"curl -sf --noproxy '*' --retry 9 --retry-connrefused --head {url}")
            yield url
        finally:
            server.terminate()


@contextlib.contextmanager
def minio(data: str = "minio") -> Iterator[int]:
    """Serves the bucket `bench`, which becomes the store."""
    port = free_port()
    os.makedirs(f"{data}/bench")
    settings = {"ROOT_USER": "testkey", "ROOT_PASSWORD": "testsecret", "UPDATE": "off", "BROWSER": "off"}
    env = {**ENV, **{f"MINIO_{name}": value for name, value in settings.items()}}
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", data]
    with subprocess.Popen(command, env=env, stdout=DEVNULL, stderr=DEVNULL) as server:
        try:
            use_store("s3://bench", f'endpoint = "http://127.0.0.1:{port}"')
            run("for _ in {1..20}; do nightwheel check >/dev/null 2>&1 && exit; sleep 1; done; false")
            yield port
        finally:
            server.kill()


def rclone_options(port: int) -> str:
    return f"--s3-provider Minio --s3-env-auth --s3-endpoint http://127.0.0.1:{port}"


@dataclass
class Traffic:
    """What a relay has passed on."""

    port: int
    requests: int = 0
    response_bytes: int = 0


def relay_to(port: int, round_trip: float = 0) -> Traffic:
    """Starts a relay that makes each round trip that many seconds longer, and leaves the bandwidth as it is."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    traffic = Traffic(int(listener.getsockname()[1]))

    def deliver(chunks: "queue.Queue[tuple[float, bytes]]", target: socket.socket) -> None:
        while True:
            due, data = chunks.get()
            time.sleep(max(0, due - time.monotonic()))
            with contextlib.suppress(OSError):
                if data:
                    target.sendall(data)
                else:
                    target.shutdown(socket.SHUT_RDWR)
            if not data:
                return

    def relay(source: socket.socket, target: socket.socket, is_response: bool) -> None:
        chunks: queue.Queue[tuple[float, bytes]] = queue.Queue()
        threading.Thread(target=deliver, args=(chunks, target), daemon=True).start()
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                if is_response:
                    traffic.response_bytes += len(data)
                else:
                    traffic.requests += data.count(b" HTTP/1.1\r\n", 0, 4096)
                chunks.put((time.monotonic() + round_trip / 2, data))
        chunks.put((time.monotonic() + round_trip / 2, b""))

    def accept() -> None:
        while True:
            client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for direction in ((client, server, False), (server, client, True)):
                threading.Thread(target=relay, args=direction, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return traffic
