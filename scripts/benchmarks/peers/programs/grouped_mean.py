"""minidfs|dask|duckdb|polars INPUT: prints the mean arrival delay of each carrier, as JSON."""

import json
import sys

system, path = sys.argv[1:]
COLUMNS = ["carrier", "arr_delay"]

if system == "minidfs":
    from mrclient import datastore, gather, tall

    flights = tall(datastore(path, select=COLUMNS, missing="NA"))
    means = gather(flights.group_summary("carrier", "mean")).drop("group_count").rows()
elif system == "dask":
    import dask.dataframe

    flights = dask.dataframe.read_csv(path, usecols=COLUMNS, dtype={"arr_delay": float})
    means = flights.groupby("carrier")["arr_delay"].mean().compute(scheduler="threads").items()
elif system == "duckdb":
    import duckdb

    flights = duckdb.read_csv(path, na_values="NA")
    means = flights.aggregate("carrier, avg(arr_delay)").fetchall()
else:
    import polars

    flights = polars.scan_csv(path, null_values="NA").select(COLUMNS)
    means = flights.group_by("carrier").mean().collect(engine="streaming").rows()
print(json.dumps({carrier: round(mean, 6) for carrier, mean in sorted(means)}))
