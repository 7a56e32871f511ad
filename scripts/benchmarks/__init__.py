"""The benchmarks. Every speed is a ratio to something else that is measured in the same run."""
