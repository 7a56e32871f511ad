"""All that a task may come to import, for fork servers. Importing it must run no polars."""

import numpy  # noqa: F401

import mrclient.tables.tall.gathering  # noqa: F401 - it leads to the readers and to `mapreduce`
