"""Parts that leave a policy on its own while it is scored.

A real cluster covers for a bad policy: it moves a chunk off a lone rack, and it has several ways to
keep candidates from splitting a vote. A score must show what the policy itself does, for better
or worse. As with `safeguards.py`, these parts come in through seams, in the simulator only.
"""

from collections.abc import Callable
from random import Random
from typing import Any

from dfswire.messages.namenodes import Position, RequestVote, Vote
from namenode.chunks.catalog import Chunk
from namenode.chunks.placement import PlacementPolicy
from namenode.chunks.replicas import Held
from namenode.consensus.raft import Raft
from namenode.namespace.allocation import choose_pipeline
from namenode.repair.redundancy import Replication


class AsThePolicyLikes(Replication):
    """So many replicas, wherever the policy puts them. Of too many, it picks those that stay."""

    def __init__(self, policy: PlacementPolicy, chunk: Chunk) -> None:
        super().__init__(chunk)
        self._placement = policy

    def is_spread(self, pieces: list[Held]) -> bool:
        return True

    def keepers(self, pieces: list[Held]) -> list[Held]:
        # The same luck each time, so that those that were verified are still the ones to stay.
        nodes = sorted((piece.node for piece in pieces), key=lambda node: node.name)
        chosen = choose_pipeline(self._placement, nodes, self.wanted, None, Random(self.chunk.id))
        names = {choice.node.name for choice in chosen}
        return [piece for piece in pieces if piece.node.name in names]


class PaperRaft(Raft):
    """Elections as in the paper, where only the rules decide. It tells of each step that it takes.

    No one stands on trial, or in turn at a start, and every wait is the rules' timeout.
    """

    def __init__(self, *arguments: Any, tell: Callable[[str], None], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._tell = tell
        self.wary_until_s = 0  # It would ask for one vote more than the rules do.
        self._postpone_election()

    def stand(self) -> None:
        if not self.is_leader:
            term, last = self.office.term + 1, _in_words(self.log.last)
            self._tell(f"{self.name} stands for term {term}; its log ends at {last}")
            super()._stand(is_trial=False)
            self._postpone_election()

    def vote(self, request: RequestVote) -> Vote:
        term, earlier = request.office.term, self.log.promises.voted_for
        if request.office < self.office:
            state = f"it is in term {self.office.term} already"
        elif request.office == self.office and earlier:
            state = f"it had voted for {'itself' if earlier == self.name else earlier}"
        else:
            state = f"its own log ends at {_in_words(self.log.last)}"
        vote = super().vote(request)
        verb = "votes for" if vote.granted else "refuses"
        self._tell(f"{self.name} {verb} {request.candidate} in term {term}; {state}")
        return vote

    def _stand(self, is_trial: bool) -> None:
        self.stand()

    def _count(self, name: str, vote: Vote) -> None:
        was_leader = self.is_leader
        super()._count(name, vote)
        if self.is_leader and not was_leader:
            votes, voters = len(self._votes), len(self.log.roster.voters)
            won = f"{self.name} wins term {self.office.term} with {votes} of {voters} votes"
            self._tell(f"{won}, and adds {_in_words(self.log.last)}")

    def _advance_commit(self) -> None:
        before = self.committed
        super()._advance_commit()
        if self.committed > before:
            self._tell(f"{self.name} commits {_in_words(self.log.position(self.committed))}")


def _in_words(position: Position) -> str:
    return f"edit {position.index} of term {position.term}"
