#!/bin/sh
# Has the program in the job's wheel publish that wheel, under an emulator: emulated.sh EMULATOR...
set -eu
mkdir trial
cd trial
cp "$ARTIFACTS_DIR"/*.whl .
python3 -m zipfile -e ./*.whl unpacked
program=$(echo unpacked/*.data/scripts/nightwheel*)
chmod +x "$program"
echo 'store.url = "public"' >publish.toml
"$@" "$program" upload --keep-version ./*.whl
"$@" "$program" verify --deep
