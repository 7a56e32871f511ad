"""What people's unit tests do to their jobs."""

import sys
from io import BytesIO

from halve import Halve, Shout
from mrjob.parse import parse_mr_job_stderr
from mrjob.step import MRStep
from mrjob.util import to_lines

job = Shout(["-", *sys.argv[1:]]).sandbox(stdin=BytesIO(b"one\n"))
with job.make_runner() as runner:
    runner.run()
    print(list(job.parse_output(runner.cat_output())), list(to_lines(runner.cat_output())))

job = Shout(sys.argv[1:]).sandbox(stdin=[b"two\n"])
job.execute()
print(job.stdout.getvalue(), job.steps() == [MRStep(mapper=job.mapper)])

job = Halve(["--by", "3"]).sandbox()
print(list(job.mapper("nine", 9)), parse_mr_job_stderr(job.stderr.getvalue()))

try:
    Halve(["--by", "half"])
except ValueError as error:
    print(error)
