#!/bin/sh
# Runs a step in a container, on the machine that has the engine: container.sh run COMMAND...
# Removes what a killed step has left:                            container.sh clean
# Prints the id of the image:                                     container.sh image
# shellcheck disable=SC2154 # nightwheel puts the task's values, and the function `engine_run`, in place of the next line.
# @TASK@

if [ -z "$engine" ]; then
  engine=docker
  if command -v podman >/dev/null; then engine=podman; fi
fi
if ! command -v "$engine" >/dev/null; then
  echo "nightwheel: this machine has no \`$engine\`. Install Podman or Docker, or set the runner's \`container_engine\`." >&2
  exit 127
fi

# What a container writes may belong to another user, such as root under Docker. Nobody here could then remove it.
# Inside a container, the workspace's owner is this user, whichever way the engine maps ids.
take_back_files() {
  if [ -n "$(find "$root" ${cache:+"$cache"} ! -user "$(id -u)" 2>/dev/null | head -n 1)" ]; then
    options=
    # shellcheck disable=SC2016 # The container's shell expands these.
    engine_run --user=0:0 --entrypoint=sh -- "$image" \
      -c 'chown -hR "$(stat -c %u:%g "$1")" "$@"' sh "$root" ${cache:+"$cache"} || return 0
  fi
  rm -f "$in_use"
}

clean() {
  "$engine" rm --force "$name" >/dev/null
  status=$?
  take_back_files
  exit "$status"
}

is_podman() {
  "$engine" --version | grep -qi podman
}

# Rootless Podman refuses a limit unless systemd has delegated that cgroup controller to the user.
can_limit() {
  ! is_podman || "$engine" info --format '{{.Host.CgroupControllers}}' | grep -qw "$1" && return
  echo "nightwheel: \`resources\` does not limit this container's $1, because Podman has no such cgroup controller here."
  return 1
}

gpu_options() {
  # Slurm names the GPUs that it has given to the job.
  devices=${SLURM_JOB_ID:+${SLURM_STEP_GPUS:-${SLURM_JOB_GPUS:-}}}
  if is_podman; then
    for device in $(echo "${devices:-$(seq 0 $((gpus - 1)))}" | tr , ' '); do echo "--device=nvidia.com/gpu=$device"; done
  elif [ -n "$devices" ]; then
    echo "--gpus=\"device=$devices\""
  else
    echo "--gpus=$gpus"
  fi
}

[ "$1" != image ] || exec "$engine" image inspect '--format=image: {{.Id}}' "$image"
[ "$1" = run ] || clean
shift

options="--name=$name"
if [ -n "$gpus" ]; then options="$options $(gpu_options)"; fi
# Docker refuses more cores than the machine has.
if [ -n "$cpus" ] && [ "$cpus" -le "$(getconf _NPROCESSORS_ONLN)" ] && can_limit cpu; then options="$options --cpus=$cpus"; fi
if [ -n "$memory" ] && can_limit memory; then options="$options --memory=$memory"; fi
# Git refuses a checkout that belongs to another user.
if [ -z "${GIT_CONFIG_COUNT:-}" ]; then
  options="$options --env=GIT_CONFIG_COUNT=1 --env=GIT_CONFIG_KEY_0=safe.directory --env=GIT_CONFIG_VALUE_0=*"
fi
if [ -n "$path_prefix" ]; then
  # shellcheck disable=SC2016 # Only the container's shell knows the image's PATH.
  set -- sh -c 'PATH=$0:$PATH; exec "$@"' "$path_prefix" "$@"
fi

true >"$in_use"
set -f
# A container is not in its client's process group. The client runs in the background, so that the trap need not wait for it.
trap clean TERM
engine_run -- "$image" "$@" &
wait $!
status=$?
take_back_files
exit "$status"
