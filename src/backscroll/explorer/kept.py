"""Which of the user's messages a checkpoint still shows."""

import re
from functools import cached_property

from backscroll.history.events import Origin
from backscroll.recall.passages import passages_of
from backscroll.store.events import EventRow
from backscroll.store.session import SessionStore

_TELLING_CHARS = 30  # a shorter message, such as "yes", can stand in any text by chance


class Kept:
    """Our own checkpoint names the seqs that it quotes. A host's can only be searched for the words."""

    def __init__(self, store: SessionStore, checkpoint: str) -> None:
        self._store, self._checkpoint = store, checkpoint

    def holds(self, row: EventRow) -> bool:
        if f'<said seq="{row.seq}"' in self._checkpoint:
            return True
        said = "".join(passage.text for passage in passages_of(self._store, row) if passage.origin is Origin.USER)
        words = self._store.masking()(said).split()
        if len(line := " ".join(words)) >= _TELLING_CHARS:
            return line in self._one_line
        spelt = r"\s+".join(map(re.escape, words))
        as_a_quote = rf'^(?:user: |[ \t]*[-*>] )?{spelt}[ \t\r]*$|["“「]{spelt}["”」]'
        return bool(words and re.search(as_a_quote, self._checkpoint, re.MULTILINE))

    @cached_property
    def _one_line(self) -> str:
        return " ".join(self._checkpoint.split())
