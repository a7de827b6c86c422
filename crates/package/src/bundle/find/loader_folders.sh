#!/bin/sh
# Prints the folders that ldconfig and musl's loader are configured to search, one on each line.
folders_in() (
  [ -r "$1" ] && [ "$2" -lt 8 ] || exit 0
  cd /etc || exit 0
  sed 's/#.*//' "$1" | tr ':' '\n' | while read -r word rest || [ -n "$word" ]; do
    case $word in
      include) for file in $rest; do folders_in "$file" $(($2 + 1)); done ;;
      /*) printf '%s\n' "$word${rest:+ $rest}" ;;
    esac
  done
)
for file in /etc/ld.so.conf /etc/ld-musl-*.path; do folders_in "$file" 0; done
