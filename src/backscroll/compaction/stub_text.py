"""What the stubs of one batch say."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate

from backscroll.compaction.calls.actions import attempts_of
from backscroll.compaction.calls.endings import ending_of
from backscroll.compaction.checkpoint.names import collect, names_in, names_of, own_names
from backscroll.compaction.clearing import LONG_TEXT, Batch, Target
from backscroll.history.events import Kind, Part
from backscroll.history.fold import one_line
from backscroll.history.quoting import well_formed
from backscroll.history.stubs import arguments_in, arguments_note, long_arguments, stub

# Names take up to this share of what they stand for, within these bounds in characters.
_NAMES_SHARE, _LEAST_NAME_CHARS, _MOST_NAME_CHARS = 0.12, 100, 900
_RANDOM_NAME = re.compile(r"^tmp[a-z0-9_]{8}$|(?<!\d)(?:\d++[a-z_]++){4}")  # temporary folders and generated ids
_HEAD_CHARS = 60
_SCANNED_CHARS = 60_000


class StubWriter:
    """Lists each name once, and only if the view would lose it otherwise."""

    def __init__(self, batch: Batch, mask: Callable[[str], str]) -> None:
        view, going = batch.view, {id(target.part) for target in batch.targets}
        self._mask = mask
        self._scores = collect({}, view.live)
        self._shown = set(names_in(view.checkpoint.text)) if view.checkpoint else set()
        for part in (part for event in view.live for part in event.parts):
            if id(part) not in going:
                self._shown.update(names_of(part))
            elif part.kind is Kind.CALL:
                self._shown.update(names_of(_without_long_arguments(part)))

    def result(self, target: Target, media: int) -> str:
        assert target.call
        part, text = target.part, self._mask(target.part.text)
        ending = ending_of(target.call, part._replace(text=text))
        status = ending.status.replace("_", " ")
        # An editor that succeeds only repeats the path that its call shows.
        is_plain_edit = ending.status == "done" and {one.action for one in attempts_of(target.call)} == {"changed"}
        details = [
            f"{media} attached {'file' if media == 1 else 'files'}" if media else "",
            f"{status}: {ending.line}" if ending.line and not is_plain_edit else status,
            self._names(own_names(text), text),
        ]
        return well_formed(stub(f"{target.call.tool} result", len(part.text), target.event.seq, details))

    def arguments(self, gone: Mapping[str, str], seq: int) -> str:
        text = "\n".join(map(self._mask, gone.values()))
        details = [f"began: {one_line(text, _HEAD_CHARS)}", self._names(names_in(text), text)]
        return arguments_note(gone, seq, details)

    def image(self, target: Target) -> str:
        return well_formed(stub(self._mask(target.part.text), target.part.size, target.event.seq, unit="bytes"))

    def _names(self, names: Iterable[str], text: str) -> str:
        room = min(max(len(text) * _NAMES_SHARE, _LEAST_NAME_CHARS), _MOST_NAME_CHARS)
        text = text[:_SCANNED_CHARS]
        unseen = (name for name in names if name not in self._shown and not _RANDOM_NAME.search(name))
        mentions = Counter({name: text.count(name) for name in unseen})
        ranked = sorted(mentions, key=lambda name: (-mentions[name], -self._scores.get(name, 0)))
        ends = accumulate(len(name) + 1 for name in ranked)
        best = [name for name, end in zip(ranked, ends, strict=True) if end <= room]
        self._shown.update(best)
        return f"names: {' '.join(best)}" if best else ""


def _without_long_arguments(call: Part) -> Part:
    gone = long_arguments(arguments := arguments_in(call.text), LONG_TEXT)
    kept = {name: value for name, value in arguments.items() if name not in gone}
    return call._replace(text=json.dumps(kept, ensure_ascii=False)) if gone else call
