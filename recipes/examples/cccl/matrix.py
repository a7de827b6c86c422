"""Prints every toolkit, compiler and standard that go together."""

import itertools
import json

NEWEST_GCC = {"12.0": 12, "12.9": 14}
COMPILERS = {"g++-9": 9, "g++-12": 12, "g++-14": 14}

cells = [
    {"platform": "linux-x86_64", "toolkit": toolkit, "compiler": compiler, "std": std}
    for toolkit, (compiler, gcc), std in itertools.product(NEWEST_GCC, COMPILERS.items(), [17, 20])
    if gcc <= NEWEST_GCC[toolkit] and (std < 20 or gcc >= 10)
]
print(json.dumps(cells))
