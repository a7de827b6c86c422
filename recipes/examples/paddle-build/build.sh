#!/usr/bin/env bash
set -euo pipefail
options=(-G Ninja -DCMAKE_BUILD_TYPE=Release -DON_INFER=ON -DWITH_PYTHON=OFF -DWITH_ONNXRUNTIME=ON)
[ ! -e cmake/nightly.cmake ] || options+=(-C cmake/nightly.cmake)
case $PLATFORM in
  *-aarch64 | *-arm64) options+=(-DWITH_ARM=ON) ;;
esac
case $VARIANT in
  openblas) options+=(-DWITH_MKL=OFF) ;;
  openblas_noavx) options+=(-DWITH_MKL=OFF -DWITH_AVX=OFF) ;;
  mkldnn) options+=(-DWITH_MKL=ON) ;;
  openvino) options+=(-DWITH_OPENVINO=ON) ;;
  cu*)
    # NVIDIA's installer names each toolkit that the machine has in a variable such as CUDA_PATH_V12_6.
    IFS=. read -r major minor _ <<<"$MATRIX_CUDA_VERSION"
    variable=CUDA_PATH_V${major}_$minor
    toolkit=${!variable:?install CUDA $major.$minor on this machine}
    toolkit=${toolkit//\\//}
    options+=(-DWITH_GPU=ON "-DCUDA_TOOLKIT_ROOT_DIR=$toolkit" "-DCMAKE_CUDA_COMPILER=$toolkit/bin/nvcc.exe")
    options+=(-DCUDA_ARCH_NAME=Manual "-DCUDA_ARCH_BIN=$MATRIX_SM" "-DCUDNN_ROOT=$FETCH_CUDNN")
    ;;
esac
cmake -B build "${options[@]}"
cmake --build build --target inference_lib_dist
