"""A suite's `sitecustomize`. It guards a Python from outside its environment, such as that of the machine's pytest."""

import importlib.machinery
import importlib.util
import os
import sys

importlib.import_module("nightwheel_active_guard")

# This file takes the place of any that the machine has, so it runs that one too.
others = [folder for folder in sys.path if os.path.abspath(folder) != os.path.dirname(os.path.abspath(__file__))]
spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
if spec and spec.loader:
    spec.loader.exec_module(importlib.util.module_from_spec(spec))
