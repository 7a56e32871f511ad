"""Each protocol, chosen by an option, and one of the job's own."""

from mrjob import protocol
from mrjob.job import MRJob


class Commas:
    def read(self, line):
        key, value = line.decode().strip().split(",")
        return key, value

    def write(self, key, value):
        return f"{key},{value}".encode()


def named(name):
    return Commas() if name == "Commas" else getattr(protocol, f"{name}Protocol")()


class Protocols(MRJob):
    INPUT_PROTOCOL = protocol.RawProtocol

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--inside", default="JSON")
        self.add_passthru_arg("--outside", default="JSON")

    def internal_protocol(self):
        return named(self.options.inside)

    def output_protocol(self):
        return named(self.options.outside)

    def reducer(self, key, values):
        text = "+".join(sorted(values))
        yield (key.encode(), text.encode()) if "Bytes" in self.options.outside else (key, text)


if __name__ == "__main__":
    Protocols.run()
