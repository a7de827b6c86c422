"""Checks the installed package against the same network in plain Python."""

import math
import random

import tinyinfer


def layer(inputs: int, outputs: int, relu: bool) -> tinyinfer.Layer:
    weights = [[random.uniform(-1, 1) for _ in range(inputs)] for _ in range(outputs)]
    return tinyinfer.Layer(weights, [random.uniform(-1, 1) for _ in range(outputs)], relu)


random.seed(1)
layers = [layer(37, 20, True), layer(20, 3, False)]
expected = values = [random.uniform(-1, 1) for _ in range(37)]
for weights, biases, relu in layers:
    sums = [sum(w * x for w, x in zip(row, expected)) + bias for row, bias in zip(weights, biases)]
    expected = [max(value, 0.0) if relu else value for value in sums]

actual = tinyinfer.Model(tinyinfer.pack(layers))(values)
assert len(actual) == 3 and all(math.isclose(a, b, abs_tol=1e-4) for a, b in zip(actual, expected)), (actual, expected)
print(f"tinyinfer {tinyinfer.__version__} is right, with the {tinyinfer.kernel()} kernel")
