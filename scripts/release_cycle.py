#!/usr/bin/env python3
"""Take PyYAML through a release cycle on MinIO: nightlies, a branch, pull requests, a broken night and a release.

Each commit writes its subject into the package. After each event, pip and uv install from every index, and must get
the commit that belongs there. The bucket is opened with the policy that `nightwheel init` writes.

It needs what real_projects.py needs, and curl.
"""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from typing import Optional
from urllib.error import HTTPError
from urllib.request import urlopen

from bench_rig import KEYS, free_port
from real_projects import PROJECTS, ROOT, TOOLS, Failure, Trial, Word, newest_build, replace_once, require, run

PROJECT = next(project for project in PROJECTS if project.name == "pyyaml")
BRANCH = "release/6.0"
RELEASE = "6.0.6"


def signed_request(method: str, url: str, *options: Word) -> str:
    user = f"{KEYS['AWS_ACCESS_KEY_ID']}:{KEYS['AWS_SECRET_ACCESS_KEY']}"
    signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", user, "-H", "x-amz-content-sha256:UNSIGNED-PAYLOAD"]
    return run("curl", "-sSf", "--retry", "9", "--retry-all-errors", "-X", method, *signing, *options, url)


@contextlib.contextmanager
def minio(folder: Path) -> Iterator[str]:
    """Serves the empty bucket `nightly`, and gives the server's URL."""
    address = f"127.0.0.1:{free_port()}"
    env = {
        **os.environ,
        "MINIO_ROOT_USER": KEYS["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": KEYS["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    command = ["minio", "server", "--quiet", "--address", address, str(folder)]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            signed_request("PUT", f"http://{address}/nightly")
            yield f"http://{address}"
        finally:
            server.kill()


class Cycle(Trial):
    """The project's repository, and what each index must give now."""

    def __init__(self, program: Path, folder: Path, endpoint: str) -> None:
        super().__init__(PROJECT, program, folder)
        self.endpoint = endpoint
        self.url = f"{endpoint}/nightly/yaml"
        # By the folder of each channel, the subject of its newest commit. None means that the channel is gone.
        self.expected: dict[str, Optional[str]] = {}
        self.installs = 0

    def run(self) -> None:
        today = datetime.now(timezone.utc).date()
        first, second, third, fourth, fifth = (today - timedelta(days) for days in (4, 3, 2, 1, 0))
        self.make_repository(first - timedelta(7))
        self.set_up_channel()

        for night, subject in ((first, "First nightly"), (second, "Second nightly")):
            self.push("main", night, subject)
            self.publish_night(night)
            self.check(f"the nightly of {night}", {"": subject})

        self.git("branch", BRANCH)
        with (self.source / "publish.toml").open("a") as config:
            config.write(f'\n[[track]]\nname = "6.0"\nbranch = "{BRANCH}"\n')
        self.push("main", third, "After the cut")
        self.publish_night(third)
        self.check("the branch is cut", {"": "After the cut", "tracks/6.0/": "Second nightly"})

        for number, subject in ((1, "One"), (2, "Two"), (1, "One, pushed again")):
            self.preview(number, subject, fourth)
            self.check(f"pull request {number} is pushed", {f"tracks/pr-{number}/": subject})

        self.push("main", fourth, "Broken", "raise ImportError")
        self.push(BRANCH, fourth, "Backport")
        self.publish_night(fourth, exit_code=1)
        self.check("main breaks", {"tracks/6.0/": "Backport"})

        self.nightwheel("promote", str(fourth), "--track", "6.0", "--version", RELEASE, "--to", "releases", show=True)
        releases = (self.source / "releases" / "simple").as_uri()
        for installer in ("pip", "uv"):
            found = self.installed(installer, "--index-url", releases, "pyyaml")
            require(found == (RELEASE, "Backport"), f"{installer} got {found} as the release")
        self.check("the branch is promoted", {})

        for name in ("pr-1", "pr-2"):
            self.nightwheel("settings", "--track", name, "--expires", "2s")
        time.sleep(3)
        self.push("main", fifth, "Mended")
        self.publish_night(fifth)
        self.check("the previews expire", {"": "Mended", "tracks/pr-1/": None, "tracks/pr-2/": None})
        left = signed_request("GET", f"{self.endpoint}/nightly?list-type=2&prefix=yaml%2Ftracks%2Fpr-")
        require("<Key>" not in left, f"objects of the previews are left: {left}")
        self.nightwheel("verify", "--deep", show=True)

    def set_up_channel(self) -> None:
        self.nightwheel("init", "--store", "s3://nightly/yaml")
        config = self.source / "publish.toml"
        store = f'[store]\nendpoint = "{self.endpoint}"\npublic_url = "{self.url}"\n'
        config.write_text(replace_once(config.read_text(), "[store]\n", store))
        policy = self.source / "policy-for-readers.json"
        signed_request("PUT", f"{self.endpoint}/nightly?policy=", "--data-binary", f"@{policy}")

    def change_code(self, night: date, subject: str, more_code: str = "") -> None:
        """Commit on the day before `night`. The code of the last such commit is taken out."""
        module = self.source / "lib" / "yaml" / "__init__.py"
        original = module.read_text().split("\nSUBJECT = ")[0]
        module.write_text(f"{original}\nSUBJECT = {subject!r}\n{more_code}\n")
        self.commit(night - timedelta(1), subject)

    def push(self, branch: str, night: date, subject: str, more_code: str = "") -> None:
        self.git("checkout", branch)
        self.change_code(night, subject, more_code)
        self.git("checkout", "main")

    def publish_night(self, night: date, exit_code: int = 0) -> None:
        done = subprocess.run([self.program, "publish", "--date", str(night)], cwd=self.source, stdout=sys.stderr)
        require(done.returncode == exit_code, f"the night of {night} exited with {done.returncode}")

    def preview(self, number: int, subject: str, night: date) -> None:
        """Push a pull request, which no branch holds. Build it, and install it with the command that is printed."""
        ref = f"refs/pull/{number}/head"
        self.git("checkout", "--detach")
        self.change_code(night, subject)
        self.git("update-ref", ref, "HEAD")
        self.git("checkout", "main")
        options = ["--track", f"pr-{number}", "--commit", ref, "--expires", "14d"]
        [command] = json.loads(self.nightwheel("publish", "--json", *options))["preview"]["install"]
        print(command, file=sys.stderr)
        for installer in ("pip", "uv"):
            found = self.installed(installer, *shlex.split(command)[2:])
            require(found[1] == subject, f"with the printed command, {installer} got {found}")

    def installed(self, installer: str, *arguments: str) -> tuple[str, str]:
        """Return the version and the subject that the package states. It must load its bundled libyaml too."""
        site = self.folder / "site"
        shutil.rmtree(site, ignore_errors=True)
        command: list[Word] = [TOOLS / "pip"] if installer == "pip" else [TOOLS / "uv", "pip"]
        run(*command, "install", "--no-cache-dir", "--target", site, *arguments)
        self.installs += 1
        code = "import yaml; yaml.load('a', yaml.CLoader); print(yaml.__version__, yaml.SUBJECT)"
        version, subject = run(TOOLS / "python", "-S", "-c", code, cwd=site).strip().split(" ", 1)
        return version, subject

    def check(self, event: str, changes: dict[str, Optional[str]]) -> None:
        """Install from every index that there has been. Only those in `changes` may give other code than before."""
        self.expected.update(changes)
        for folder, subject in self.expected.items():
            index = f"{self.url}/{folder}simple/"
            if subject is None:
                require(status_of(f"{index}pyyaml/") == 404, f"{event}: {index} is still there")
                continue
            for installer in ("pip", "uv"):
                found = self.installed(installer, "--pre", "--index-url", index, "pyyaml")
                require(found[1] == subject, f"{event}: {installer} got {found} from {index}, and not {subject!r}")
        print(f"{event}: {self.expected}", flush=True)


def status_of(url: str) -> int:
    try:
        with urlopen(url, timeout=60) as response:
            return int(response.status)
    except HTTPError as error:
        return error.code


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nightwheel", type=Path, metavar="PATH", help="default: the newest build in target/")
    program = parser.parse_args().nightwheel or newest_build()
    if not program or not program.is_file():
        parser.error("nightwheel was not found; run `cargo build`, or give its path with --nightwheel")
    os.environ.update(KEYS, AWS_REGION="us-east-1")
    os.environ["PATH"] = os.pathsep.join([str(TOOLS), str(ROOT / ".tools" / "bin"), os.environ["PATH"]])
    os.environ.pop("NIGHTWHEEL_CHANNEL", None)

    with tempfile.TemporaryDirectory() as folder, minio(Path(folder, "minio")) as endpoint:
        cycle = Cycle(program.resolve(), Path(folder), endpoint)
        try:
            cycle.run()
        except (Failure, OSError) as error:
            print(f"FAILED: {error}", file=sys.stderr)
            return 1
    print(f"passed: all {cycle.installs} installs gave the right commit")
    return 0


if __name__ == "__main__":
    sys.exit(main())
