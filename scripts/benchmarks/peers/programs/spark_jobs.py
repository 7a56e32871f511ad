"""count|sort INPUT OUTPUT: runs the job for each line that it reads, all in one session."""

import sys
from operator import add

from pyspark import SparkConf, SparkContext


def mapper(line):
    for word in line.split():
        yield word, 1


def count(lines):
    return lines.flatMap(mapper).reduceByKey(add).map(lambda pair: "{}\t{}".format(*pair))


def sort(lines):
    return lines.map(lambda line: line.split("\t", 1)).sortByKey().map("\t".join)


job, source, output = sys.argv[1:]
settings = SparkConf().setMaster("local[*]").set("spark.ui.enabled", "false")
for name in ("spark.driver.host", "spark.driver.bindAddress"):
    settings.set(name, "127.0.0.1")
with SparkContext(conf=settings) as spark:
    for _ in sys.stdin:
        {"count": count, "sort": sort}[job](spark.textFile(source)).saveAsTextFile(output)
        print("done", flush=True)
