#!/bin/sh
# For each file among the arguments that a package manager installed, prints a line with these fields between tabs:
# the file, the type of its package's URL, the distribution, the package's name, and its version.

# shellcheck disable=SC1091 # It is a file of the machine.
distribution=$([ -r /etc/os-release ] && . /etc/os-release && echo "${ID:-}") || :

report() { printf '%s\t%s\t%s\t%s\t%s\n' "$file" "$1" "$2" "$3" "$4"; }

from_conda() {
  prefix=$file
  while [ "$prefix" != "${prefix%/*}" ]; do
    prefix=${prefix%/*}
    [ -d "$prefix/conda-meta" ] || continue
    record=$(grep -lF "\"${file#"$prefix"/}\"" "$prefix"/conda-meta/*.json | head -n 1)
    [ -n "$record" ] || return 1
    record=${record##*/} && record=${record%-*}
    report conda '' "${record%-*}" "${record##*-}"
    return
  done
  return 1
}

from_pip() {
  site=${file%-packages/*}-packages
  [ -d "$site" ] || return 1
  record=$(grep -lF "${file#"$site"/}," "$site"/*.dist-info/RECORD | head -n 1)
  [ -n "$record" ] || return 1
  record=${record%.dist-info/RECORD} && record=${record##*/}
  report pypi '' "${record%-*}" "${record##*-}"
}

from_homebrew() {
  formula=${file#*/Cellar/}
  [ "$formula" != "$file" ] || return 1
  version=${formula#*/}
  report brew '' "${formula%%/*}" "${version%%/*}"
}

# dpkg reads its whole database for each question, so it is asked once. It may know /usr/lib/x as /lib/x.
debian_files=$(for file; do set -- "$@" "${file#/usr}"; done; dpkg-query --search "$@" 2>/dev/null) || :

from_dpkg() {
  package=$(printf '%s\n' "$debian_files" | while IFS= read -r line; do
    case $line in
      diversion*) ;;
      *": $file" | *": ${file#/usr}") echo "${line%%[:,]*}" && break ;;
    esac
  done)
  [ -n "$package" ] || return 1
  # shellcheck disable=SC2016 # This is dpkg's own syntax.
  report deb "$distribution" "$package" "$(dpkg-query --show --showformat='${Version}\n' "$package" | grep -m 1 .)"
}

from_rpm() {
  package=$(rpm --query --file --queryformat '%{NAME} %{VERSION}-%{RELEASE}\n' "$file") || return 1
  package=$(echo "$package" | head -n 1)
  report rpm "$distribution" "${package% *}" "${package#* }"
}

from_apk() {
  package=$(apk info --who-owns "$file") || return 1
  package=${package##* }
  report apk "$distribution" "${package%-*-*}" "${package#"${package%-*-*}"-}"
}

for file; do
  { from_pip || from_conda || from_homebrew || from_dpkg || from_rpm || from_apk || :; } 2>/dev/null
done
