"""What search by meaning adds to search by words, and what it costs at 100,000 events."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

from model2vec import StaticModel
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import backscroll
from backscroll.history.events import Message
from backscroll.settings import DEFAULT_SEMANTIC_MODEL
from benchmarks import data
from benchmarks.engine import scratch_database
from benchmarks.recall import Search, evidence_recall, ours
from benchmarks.speed import cpu_seconds, milliseconds
from benchmarks.table import print_table

SETS = {"locomo": data.locomo, "longmemeval": data.longmemeval, "coding": data.coding_logs}
EVENTS = 100_000


@contextmanager
def with_meaning(model: str, messages: list[Message]) -> Iterator[Search]:
    with scratch_database() as db:
        db.session("s").extend(messages)
        session = db.session("s", semantic=True, semantic_model=model)
        session.embed()
        yield lambda query, limit: [hit.seq for hit in session.search(query, limit=limit)]


def recall_row(folder: Path, model: str, name: str) -> list[str]:
    haystacks = list(SETS[name](folder, "unseen"))
    recalls = (f"{evidence_recall(engine, haystacks):.3f}" for engine in (ours, partial(with_meaning, model)))
    return [name, str(sum(len(haystack.questions) for haystack in haystacks)), *recalls]


def speed(folder: Path, model: str, scratch: Path) -> None:
    questions = [haystack.questions[0].text for haystack in data.english_chats(folder)]
    path = scratch / "long.db"
    with backscroll.connect(path) as db:
        db.session("s").extend(data.long_session(folder, EVENTS))
    size = path.stat().st_size
    with backscroll.connect(path) as db:
        embedding = cpu_seconds(db.session("s", semantic=True, semantic_model=model).embed)
    with backscroll.connect(path) as one, backscroll.connect(path) as other:
        by_words, by_meaning = one.session("s"), other.session("s", semantic=True, semantic_model=model)
        first = milliseconds(by_meaning.search, questions[:1])
        rows = []
        for name, filters in {"A question": {}, "The same, among the user's messages": {"origin": "user"}}.items():
            words, both = (milliseconds(partial(s.search, **filters), questions * 2) for s in (by_words, by_meaning))
            rows.append([name, f"{words:.0f} ms", f"{both:.0f} ms", f"{both / words:.1f}×"])
    print_table([f"At {EVENTS:,} events", "Words", "With meaning", "Ratio"], rows)
    added = (path.stat().st_size - size) / 1e6
    print(f"First search {first:.0f} ms; embedding {embedding:.0f} CPU s; {added:.0f} MB added to {size / 1e6:.0f} MB")


def wordllama_in(folder: Path) -> str:
    """The static model that the wordllama package holds, as a Model2Vec folder."""
    package = Path(str(distribution("wordllama").locate_file("wordllama")))
    (vectors,) = load_file(package / "weights/l2_supercat_256.safetensors").values()
    tokenizer = Tokenizer.from_file(str(package / "tokenizers/l2_supercat_tokenizer_config.json"))
    StaticModel(vectors.astype("float32"), tokenizer).save_pretrained(folder)
    return str(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds transcripts/ and retrieval/")
    parser.add_argument("--model", default=DEFAULT_SEMANTIC_MODEL, help="a hub name, a folder, or wordllama")
    parser.add_argument("--only", nargs="+", choices=[*SETS, "speed"], default=[*SETS, "speed"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model = wordllama_in(Path(scratch, "model")) if given.model == "wordllama" else given.model
        if rows := [recall_row(given.data, model, name) for name in given.only if name in SETS]:
            print_table(["Evidence recall@10, unseen", "Questions", "Words", "With meaning"], rows)
        if "speed" in given.only:
            speed(given.data, model, Path(scratch))


if __name__ == "__main__":
    main()
