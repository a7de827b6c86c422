"""The benchmark of a store on GitHub, with Gitea in its place."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

from bench_rig import ENV, ROOT, free_port, made_up_nights, made_up_wheel, relay_to, run, show, use_store

NOBODY = 65534
SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""
# What projects do by hand: a release, an asset, and an index that is written again and pushed.
USUAL_SCRIPT = """
api() {{ curl -sf --noproxy '*' -H "Authorization: token $GITHUB_TOKEN" "$@"; }}
releases={url}/api/v1/repos/acme/lib/releases
id=$(api $releases --json '{{"tag_name": "by-hand-{number}", "target_commitish": "main"}}' | jq .id)
api "$releases/$id/assets?name={wheel}" -X POST -T {wheel} -H 'Content-Type: application/zip' >/dev/null
rm -rf site; git clone -q --depth 1 {git_url} site; cd site
{{ ls ../old 2>/dev/null || true; echo {wheel}; }} >list
dumb-pypi --package-list list --packages-url .. --output-dir .
git add -A; git -c user.name=Script -c user.email=script@example.org commit -qm Index; git push -q 2>/dev/null
"""


@contextlib.contextmanager
def gitea(port: int, url: str) -> Iterator[None]:
    """Serves the repository `acme/lib`, and sets GITHUB_TOKEN. Gitea gives out `url` as its own address."""
    home = Path("gitea").resolve()
    home.mkdir()
    shutil.copy(ROOT / ".tools/conda-gitea/bin/gitea", home)
    (home / "app.ini").write_text(SETTINGS.format(port=port, url=url))
    options: dict[str, Any] = {"cwd": home, "env": {"HOME": str(home), "PATH": ENV["PATH"]}}
    # Gitea refuses to run as root.
    if os.getuid() == 0:
        run(f"chmod a+x .; chown -R {NOBODY} gitea")
        options.update(user=NOBODY, group=NOBODY)
    program = [str(home / "gitea"), "--config", "app.ini", "--work-path", str(home)]
    user = "admin user create --username acme --password dummy-password --email acme@example.org"
    subprocess.check_output([*program, "migrate"], **options)
    created = subprocess.check_output(
        [*program, *user.split(), "--must-change-password=false", "--access-token"], **options
    )
    ENV["GITHUB_TOKEN"] = re.findall("[0-9a-f]{40}", created.decode())[-1]
    with subprocess.Popen([*program, "web"], stdout=DEVNULL, stderr=DEVNULL, **options) as server:
        try:
            run(
                f"""curl -sf --noproxy '*' --retry 9 --retry-connrefused -H "Authorization: token $GITHUB_TOKEN" \
                http://127.0.0.1:{port}/api/v1/user/repos --json '{{"name": "lib", "auto_init": true}}'"""
            )
            yield
        finally:
            server.kill()


def github() -> None:
    """Gitea behind a relay that adds 80 ms to each round trip, beside a script that does the least that would work."""
    port = free_port()
    url = f"http://127.0.0.1:{relay_to(port, 0.08).port}"
    with gitea(port, url):
        git_url = f"{url}/acme/lib.git".replace("://", f"://acme:{ENV['GITHUB_TOKEN']}@")

        def add(number: int, label: str, size: int) -> None:
            wheel = made_up_wheel("p0", 1, size, str(number))
            theirs = run(USUAL_SCRIPT.format(url=url, git_url=git_url, number=number, wheel=wheel))
            show(
                label, run(f"nightwheel -q upload --date 2026-06-0{number} {wheel}"), "curl, dumb-pypi and git", theirs
            )

        use_store("github://acme/lib/nightly", f'endpoint = "{url}/api/v1"')
        add(1, "a channel's first wheel", 1000)
        add(2, "a night's first wheel", 1000)
        add(3, "a wheel of 268 MB", 1 << 28)
        made_up_nights("old", 30, 30)
        show("import 900 wheels", run("nightwheel -q import old"))
        add(4, "a wheel beside those", 1000)
        show("status", run("nightwheel -q status"))
        show("verify", run("nightwheel -q verify"))
        names = " ".join(made_up_wheel(f"job{number}", 1, 1) for number in range(24))
        show("24 publishers at once", run(f"echo {names} | xargs -n 1 -P 24 nightwheel -q upload"))
