"""Faults for tests and drills. The daemons hold no fault code: it all comes in through the seams.

Start a cluster with `seams=FAULTY_SEAMS`, and give clients a `FaultyNetwork`. A `Switchboard` then
turns faults on and off from any process. Tasks import this package, so it imports nothing itself.
"""

FAULTY_SEAMS = "dfslab.faults.seams:faulty_seams"
