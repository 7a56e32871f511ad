"""A scheduling policy: the oldest job goes first, and no task waits for a slot beside its data.

    dfs sim --scheduling examples/policies/first_come.py

No slot idles while there is work. See what that costs in locality.
"""

from scheduler.policy import Assignment, nearest


class FirstCome:
    def choose(self, workers, jobs):
        free = [worker for worker in workers if worker.free_slots]
        for job in jobs:
            for task in [*job.retries, *job.fresh.everywhere()]:
                untried = [worker for worker in free if worker.name not in task.avoid]
                return Assignment(task, nearest(task, untried or free), "its job is the oldest")
        return None
