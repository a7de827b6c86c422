"""Runs a dense neural network, with the C library beside this file."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import weakref
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

__version__ = metadata.version("tinyinfer")

_NAME = {"win32": "tinyinfer.dll", "darwin": "libtinyinfer.dylib"}.get(sys.platform, "libtinyinfer.so")
_library = ctypes.CDLL(str(Path(__file__).with_name(_NAME)))
_library.tinyinfer_load.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
_library.tinyinfer_load.restype = ctypes.c_void_p
_library.tinyinfer_inputs.restype = _library.tinyinfer_outputs.restype = ctypes.c_size_t
_library.tinyinfer_kernel.restype = ctypes.c_char_p


class Layer(NamedTuple):
    """`weights` has a row for each output."""

    weights: Sequence[Sequence[float]]
    biases: Sequence[float]
    relu: bool = False


def kernel() -> str:
    """`avx2` or `plain`."""
    return str(_library.tinyinfer_kernel().decode())


def pack(layers: Sequence[Layer]) -> bytes:
    """The bytes of a model file."""
    parts = [b"TINY", struct.pack("<I", len(layers))]
    for weights, biases, relu in layers:
        if not weights or len(weights) != len(biases) or len({len(row) for row in weights}) != 1:
            raise ValueError("a layer needs rows of one length, and a bias for each row")
        numbers = [*(weight for row in weights for weight in row), *biases]
        parts.append(struct.pack(f"<III{len(numbers)}f", len(weights[0]), len(weights), relu, *numbers))
    return b"".join(parts)


class Model:
    def __init__(self, data: bytes) -> None:
        self._handle = ctypes.c_void_p(_library.tinyinfer_load(data, len(data)))
        if not self._handle:
            raise ValueError("these bytes are not a tinyinfer model")
        weakref.finalize(self, _library.tinyinfer_free, self._handle)
        self.inputs: int = _library.tinyinfer_inputs(self._handle)
        self.outputs: int = _library.tinyinfer_outputs(self._handle)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        return cls(Path(path).read_bytes())

    def __call__(self, values: Sequence[float]) -> list[float]:
        if len(values) != self.inputs:
            raise ValueError(f"the model takes {self.inputs} values, not {len(values)}")
        output = (ctypes.c_float * self.outputs)()
        if _library.tinyinfer_run(self._handle, (ctypes.c_float * self.inputs)(*values), output):
            raise MemoryError
        return list(output)
