"""count|sort INPUT OUTPUT RUNS: prints the seconds of each run, all in one warm session."""

import shutil
import sys
import time
from operator import add

from pyspark import SparkConf, SparkContext


def mapper(line):
    for word in line.split():
        yield word, 1


def count(lines):
    return lines.flatMap(mapper).reduceByKey(add).map(lambda pair: "{}\t{}".format(*pair))


def sort(lines):
    return lines.map(lambda line: line.split("\t", 1)).sortByKey().map("\t".join)


job, source, output, runs = sys.argv[1:]
settings = SparkConf().setMaster("local[*]").set("spark.ui.enabled", "false")
for name in ("spark.driver.host", "spark.driver.bindAddress"):
    settings.set(name, "127.0.0.1")
with SparkContext(conf=settings) as spark:
    for _ in range(int(runs)):
        shutil.rmtree(output, ignore_errors=True)
        started = time.perf_counter()
        {"count": count, "sort": sort}[job](spark.textFile(source)).saveAsTextFile(output)
        print(time.perf_counter() - started, flush=True)
