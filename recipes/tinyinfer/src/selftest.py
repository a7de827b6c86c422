"""Unpacks the job's archive and runs its self-test, behind the emulator that the arguments name."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

(archive,) = (path for path in Path(os.environ["ARTIFACTS_DIR"]).iterdir() if path.suffix != ".whl")
with tempfile.TemporaryDirectory() as folder:
    shutil.unpack_archive(archive, folder)
    (program,) = Path(folder).glob("*/bin/tinyinfer-selftest*")
    sys.exit(subprocess.call([*sys.argv[1:], program]))
