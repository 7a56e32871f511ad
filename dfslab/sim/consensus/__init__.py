"""The NameNodes by themselves, under every fault that Raft must bear: `--faults namenodes`."""
