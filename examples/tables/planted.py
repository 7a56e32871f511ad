"""Make a table for feature selection: 25 features, of which f3, f7, f12 and f20 set the label.

python examples/tables/planted.py planted.csv
"""

import sys

import numpy as np
import polars as pl

random = np.random.default_rng(0)
features = random.normal(size=(1000, 25))
labels = features[:, [3, 7, 12, 20]].sum(axis=1) + random.normal(size=1000) > 0
table = pl.DataFrame(features, schema=[f"f{number}" for number in range(25)])
table.with_columns(label=labels.astype(int)).write_csv(sys.argv[1], float_precision=4)
