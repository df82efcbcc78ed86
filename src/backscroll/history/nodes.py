"""The summary DAG."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple, Self

FAN_IN = 4


class NodeKind(StrEnum):
    LEAF = "leaf"
    BRANCH = "branch"
    EXTERNAL = "external"
    DIGEST = "digest"


class Source(NamedTuple):
    """An event, or the stretch `start:end` of one that is larger than a leaf."""

    seq: int
    start: int = 0
    end: int | None = None


class Mark(NamedTuple):
    """A sentence of the user's that the summariser named as a standing rule, or as lifting one."""

    seq: int
    sentence: str
    lifts: bool = False


@dataclass(frozen=True)
class Node:
    """A summary of its `children`, and then of its `sources`, in view order."""

    id: str
    kind: NodeKind
    level: int
    text: str
    children: tuple[str, ...]
    sources: tuple[Source, ...]
    first_seq: int
    last_seq: int
    refused: bool = False  # a digest of text that the summary model will not read
    marks: tuple[Mark, ...] = ()

    @property
    def awaits_summary(self) -> bool:
        return self.kind is NodeKind.DIGEST and not self.refused

    @classmethod
    def of(
        cls,
        kind: NodeKind,
        text: str,
        *,
        children: Sequence[Self] = (),
        sources: Sequence[Source] = (),
        marks: Sequence[Mark] = (),
    ) -> Self:
        child_ids = tuple(child.id for child in children)
        seqs = [seq for child in children for seq in (child.first_seq, child.last_seq)]
        seqs += [source.seq for source in sources]
        content = ascii((kind.value, text, child_ids, [tuple(source) for source in sources], *map(tuple, marks)))
        return cls(
            id="n" + hashlib.sha256(content.encode()).hexdigest()[:12],
            kind=kind,
            level=max((child.level + 1 for child in children), default=0),
            text=text,
            children=child_ids,
            sources=tuple(sources),
            first_seq=min(seqs),
            last_seq=max(seqs),
            marks=tuple(marks),
        )


def runs_to_merge(roots: Sequence[Node]) -> Iterator[Sequence[Node]]:
    """The roots in order, with every FAN_IN neighbours of one level and sort taken together."""
    for _, alike in groupby(roots, key=lambda root: (root.level, root.awaits_summary)):
        run = list(alike)
        whole = len(run) - len(run) % FAN_IN
        yield from (run[at : at + FAN_IN] for at in range(0, whole, FAN_IN))
        yield from ([root] for root in run[whole:])
