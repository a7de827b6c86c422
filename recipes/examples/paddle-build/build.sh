#!/usr/bin/env bash
set -euo pipefail
options=(-G Ninja -DCMAKE_BUILD_TYPE=Release -DON_INFER=ON -DWITH_PYTHON=OFF)
[ ! -e cmake/nightly.cmake ] || options+=(-C cmake/nightly.cmake)
case $VARIANT in
  openblas) options+=(-DWITH_MKL=OFF) ;;
  openblas_noavx) options+=(-DWITH_MKL=OFF -DWITH_AVX=OFF) ;;
  mkldnn) options+=(-DWITH_MKL=ON) ;;
  openvino) options+=(-DWITH_OPENVINO=ON) ;;
  cu*) options+=(-DWITH_GPU=ON -DCUDA_ARCH_NAME=Manual "-DCUDA_ARCH_BIN=$MATRIX_SM" "-DCUDNN_ROOT=$FETCH_CUDNN") ;;
esac
cmake -B build "${options[@]}"
cmake --build build --target inference_lib_dist
