"""The scrubber reads every replica over and over, to find rot before the other copies rot too."""

import random
import time
from typing import NoReturn

from chunkserver.storage.store import ReplicaStore

REST_PER_SECOND_OF_WORK_S = 1000
"""So a few megabytes are checked every few seconds, and a terabyte every few weeks."""
LONGEST_REST_S = 300


def scrub_for_ever(store: ReplicaStore, pause_s: float) -> NoReturn:
    while True:
        time.sleep(pause_s)
        replicas = store.inventory.snapshot()
        random.shuffle(replicas)  # Or a node that often restarts would never reach the last ones.
        # A pass may use the pause that came before it, so a small store is done in one go.
        rest_owed_s = -pause_s
        for replica in replicas:
            started = time.thread_time()
            store.verify(replica)
            rest_owed_s += (time.thread_time() - started) * REST_PER_SECOND_OF_WORK_S
            if rest_owed_s > 1:
                time.sleep(min(rest_owed_s, LONGEST_REST_S))
                rest_owed_s = 0
