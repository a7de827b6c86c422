#!/usr/bin/env bash
set -euo pipefail
case $PLATFORM in
  linux-*) export CMAKE_ARGS="-DUSE_LLVM=ON" ;;
  macos-*) export CMAKE_ARGS="-DUSE_LLVM=ON -DUSE_METAL=ON" MACOSX_DEPLOYMENT_TARGET=13.0 ;;
  windows-*) export CMAKE_ARGS="-DUSE_LLVM=OFF" ;;
esac
python -m pip wheel --no-deps --wheel-dir dist .
