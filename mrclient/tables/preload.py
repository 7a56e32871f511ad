"""What a fork server imports for table tasks: the libraries below them, except polars.

Importing polars starts threads, and a process with threads must not fork. So each worker imports
it for itself, along with the modules of ours that need it.
"""

import csv  # noqa: F401
import difflib  # noqa: F401
import hashlib  # noqa: F401
import importlib.metadata  # noqa: F401
import zoneinfo  # noqa: F401

import numpy  # noqa: F401

import mrclient.engine.pickler
import mrclient.submit.inline  # noqa: F401 - it leads to the rest of the engine
