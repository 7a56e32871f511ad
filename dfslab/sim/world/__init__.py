"""What a simulated cluster is made of: time, links, disks, and the record of a run."""
