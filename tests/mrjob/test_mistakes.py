"""A slip in a script gets a line that says what to write, and no traceback through minidfs."""

import pytest

SCRIPT = """
from mrclient import MRJob, RawProtocol, RawValueProtocol
class Job(MRJob):
    def mapper(self, _, line): yield line, 1
    {slip}
Job.run()
"""


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        ("def __init__(self, args): self.total = 0", "must call super().__init__("),
        ("def steps(self): return [self.mr(mapper=self.mapper)]", "write MRStep("),
        ("OUTPUT_PROTOCOL = RawProtocol()", "OUTPUT_PROTOCOL must be a protocol's class"),
        ("OUTPUT_PROTOCOL = RawProtocol", "write only str, not int"),
        ("OUTPUT_PROTOCOL = RawValueProtocol", "write only str, not int"),
    ],
)
def test_advice(python, tmp_path, slip, advice):
    (tmp_path / "job.py").write_text(SCRIPT.format(slip=slip))
    said = python("job.py", "text.txt", status=1).stderr
    assert advice in said
    assert "Traceback" not in said
