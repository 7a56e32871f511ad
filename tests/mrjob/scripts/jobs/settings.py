"""Settings from the class, a step and the command line, under both of Hadoop's names."""

import os
import time

from mrjob.compat import jobconf_from_dict, jobconf_from_env
from mrjob.conf import combine_dicts
from mrjob.job import MRJob
from mrjob.step import MRStep


class Settings(MRJob):
    JOBCONF = {"my.class": 1, "my.flag": "class", "my.step": "class"}

    def jobconf(self):
        return combine_dicts(super().jobconf(), {"mapred.job.name": "named"})

    def steps(self):
        return [MRStep(mapper=self.file, reducer=self.look, jobconf={"my.step": True})]

    def file(self, _, line):
        yield os.path.basename(jobconf_from_env("map.input.file")), None

    def look(self, file, _):
        names = ["my.class", "my.flag", "my.step", "mapreduce.job.name", "my.absent"]
        yield file, [jobconf_from_env(name, "none") for name in names]
        yield "name", jobconf_from_dict(self.jobconf(), "mapreduce.job.name")
        yield os.environ["COLOUR"], time.strftime("%H", time.localtime(0))


if __name__ == "__main__":
    Settings.run()
