#!/bin/sh
# Runs one step on Linux or macOS: launch.sh SHELL FILE

if [ "$1" != this ] && [ -n "${NIGHTLY_PYTHON_STARTUP:-}" ]; then
  export PYTHONPATH="$NIGHTLY_PYTHON_STARTUP${PYTHONPATH:+:$PYTHONPATH}"
fi

case $1 in
  sh) exec sh -e "$2" ;;
  bash) exec bash -e -o pipefail "$2" ;;
  pwsh) exec pwsh -NoProfile -NonInteractive -ExecutionPolicy Bypass -File "$2" ;;
  default)
    if command -v bash >/dev/null; then
      # `echo` goes on treating backslashes as this machine's `sh` does.
      # shellcheck disable=SC2028,SC2116
      if [ "$(echo '\t')" = '\t' ]; then exec bash "$0" this "$2"; fi
      exec bash -O xpg_echo "$0" this "$2"
    fi
    ;;
esac

# The rest is the default shell, in Bash or else in `sh`. pipelines.rs puts calls of these functions into the step.
nightwheel_step=$2
set --
# shellcheck disable=SC3040,SC3044 # Each is used only where it works.
{
  if (set -o pipefail); then set -o pipefail; else nightwheel_failures=$nightwheel_step.failed; fi
  if [ -n "${BASH_VERSION:-}" ]; then shopt -s inherit_errexit; fi
} 2>/dev/null

# Starts the subshell of a command that writes into pipeline number $1. It leaves `$?` as it was.
nightwheel_writer() {
  set -- "$1" $?
  nightwheel_pipeline=$1
  trap 'exit 0' PIPE
  trap 'nightwheel_writer_ended $?' EXIT
  return "$2"
}

# A writer that SIGPIPE ends has not failed: its reader, such as `head`, has had enough.
# Python ignores that signal, and exits with 120 when it cannot write the rest of its output.
nightwheel_writer_ended() {
  case $1 in 0 | 120 | 141) exit 0 ;; esac
  if [ -n "${nightwheel_failures:-}" ]; then
    echo "$1" >"$nightwheel_failures-$nightwheel_pipeline" || kill $$
  fi
  exit "$1"
}

# Follows pipeline number $1, and returns the status that `pipefail` would have given it.
nightwheel_pipeline_ended() {
  set -- "${nightwheel_failures:-}-$1" $?
  if [ -n "${nightwheel_failures:-}" ] && [ -s "$1" ]; then
    read -r nightwheel_status <"$1"
    : >"$1"
    [ "$2" != 0 ] || return "$nightwheel_status"
  fi
  return "$2"
}

# Starts a step in which nightwheel could not find the pipelines.
nightwheel_need_pipefail() {
  [ -n "${nightwheel_failures:-}" ] || return 0
  echo "nightwheel: this step's pipelines cannot be checked without Bash. Install it, or set \`shell = \"sh\"\` to leave them unchecked." >&2
  exit 2
}

set -e
# shellcheck disable=SC1090
. "$nightwheel_step"
