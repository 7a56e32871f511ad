from mrjob.job import MRJob
from mrjob.protocol import JSONProtocol, RawValueProtocol


class Halve(MRJob):
    INPUT_PROTOCOL = JSONProtocol

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--by", type=int, default=2)

    def mapper(self, name, number):
        self.set_status(name)
        self.increment_counter("numbers", "large", int(number > 3))
        yield name, number // self.options.by


class Shout(MRJob):
    OUTPUT_PROTOCOL = RawValueProtocol

    def mapper(self, _, line):
        yield None, line.upper()
