"""JOB INPUTS OUTPUT: runs the job for each line that it reads, all in one session.

JOB is `count`, `sort`, or a script in `course`. INPUTS are paths with commas between them.
"""

import json
import sys
from importlib import import_module
from operator import add
from pathlib import Path

from pyspark import SparkConf, SparkContext


def mapper(line):
    for word in line.split():
        yield word, 1


def count(lines):
    return lines.flatMap(mapper).reduceByKey(add).map(lambda pair: "{}\t{}".format(*pair))


def sort(lines):
    return lines.map(lambda line: line.split("\t", 1)).sortByKey().map("\t".join)


def course_job(lines):
    """The job's own functions. Between its steps nothing is encoded or stored."""
    pairs = lines.map(lambda line: (None, line))
    for step in new_job().steps():
        mapped = pairs.mapPartitions(calling(step["mapper"].__name__))
        pairs = mapped.groupByKey().mapPartitions(calling(step["reducer"].__name__))
    return pairs.map(lambda pair: "\t".join(map(json.dumps, pair)))


def new_job():
    return getattr(import_module(job), job.title().replace("_", ""))([])


def calling(method):
    def on_partition(pairs):
        function = getattr(new_job(), method)
        for key, value in pairs:
            yield from function(key, value)

    return on_partition


job, source, output = sys.argv[1:]
settings = SparkConf().setMaster("local[*]").set("spark.ui.enabled", "false")
for name in ("spark.driver.host", "spark.driver.bindAddress"):
    settings.set(name, "127.0.0.1")
with SparkContext(conf=settings) as spark:
    transform = {"count": count, "sort": sort}.get(job, course_job)
    if transform is course_job:
        spark.addPyFile(str(Path(__file__).with_name("course") / f"{job}.py"))
    for _ in sys.stdin:
        transform(spark.textFile(source)).saveAsTextFile(output)
        print("done", flush=True)
