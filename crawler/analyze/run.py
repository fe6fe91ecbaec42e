"""The analysis pass: finds the pages whose results are missing or outdated, and makes those."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from crawler.analyze.page import Part, Row, StoredPage
from crawler.analyze.template import Template
from crawler.analyze.templates import choose_samples, update_templates
from crawler.helpers import in_helpers
from crawler.store import analysis
from crawler.store.analysis import Source
from crawler.store.database import Database
from crawler.store.queries import unpacked

# Is told how many pages are done, and of how many.
Progress = Callable[[int, int], None]

# A batch is one transaction, and so what a kill can cost.
_PAGES_AT_ONCE = 200
_BYTES_AT_ONCE = 1 << 20
# Starting the helpers takes as long as this much work does.
_LEAST_BYTES_FOR_HELPERS = 500_000


class _Order(NamedTuple):
    """One page to analyse."""

    source: Source
    packed_body: bytes
    template: str | None
    # The parts to make, each with the stamp that its rows will get.
    stamps: dict[str, int]


class _Results(NamedTuple):
    """Of one batch: by part, and then by page."""

    stamps: dict[str, dict[int, int]]
    rows: dict[str, dict[int, list[Row]]]
    pages: int


_template_from = lru_cache(maxsize=16)(Template.from_json)


class _Analyser:
    """Runs in the helpers."""

    def __init__(self, parts: Sequence[Part]) -> None:
        # Those that read the whole tree come first, since finding the content changes it.
        self._parts = sorted(parts, key=lambda part: part.reads_content)

    def __call__(self, orders: list[_Order]) -> _Results:
        results = _Results(defaultdict(dict), defaultdict(dict), len(orders))
        for source, packed_body, template, stamps in orders:
            known = _template_from(template) if template else None
            page = StoredPage(source, unpacked(packed_body), known)
            for part in self._parts:
                if part.name in stamps:
                    results.stamps[part.name][source.id] = stamps[part.name]
                    results.rows[part.name][source.id] = list(part.rows(page))
        return results


class Pass:
    """Brings some parts up to date. They must all read today's answers, or all the earlier."""

    def __init__(self, db: Database, parts: Sequence[Part]) -> None:
        self._db = db
        self._parts = parts
        self._name = parts[0].name
        self._templates: dict[int, str] = {}
        self._template_hashes: dict[int, int] = {}
        self._stored = {part.name: analysis.stamps(db, part.name) for part in parts}

    def run(self, processes: int, progress: Progress) -> None:
        db = self._db
        if any(part.reads_content for part in self._parts):
            with db.snapshot():
                samples = choose_samples(analysis.sources(db, "texts"))
            self._templates = update_templates(db, samples)
            self._template_hashes = {id: _hash(text) for id, text in self._templates.items()}
        sizes = self._find_outdated()
        if sum(sizes.values()) < _LEAST_BYTES_FOR_HELPERS:
            processes = 1
        done = 0
        batches = map(self._orders_for, _in_batches(sizes))
        with in_helpers(_Analyser(self._parts), batches, processes) as all_results:
            for results in all_results:
                with db.write():
                    for name, stamps in results.stamps.items():
                        analysis.save(db, name, stamps, results.rows[name])
                done += results.pages
                progress(done, len(sizes))

    def _find_outdated(self) -> dict[int, int]:
        """The size of each page that needs work. It drops the results of pages that are gone."""
        db = self._db
        sizes = {}
        present = set()
        with db.snapshot():
            for source in analysis.sources(db, self._name):
                present.add(source.id)
                if self._new_stamps(source):
                    sizes[source.id] = source.size or 0
        with db.write():
            for name, stored in self._stored.items():
                analysis.forget(db, name, stored.keys() - present)
        return sizes

    def _new_stamps(self, source: Source) -> dict[str, int]:
        """For the parts whose stored rows were made from something else."""
        stamps = {}
        for part in self._parts:
            template = self._template_hashes.get(source.host_id) if part.reads_content else None
            stamp = _hash(f"{source.url} {source.content_hash} {template} {part.version}")
            if self._stored[part.name].get(source.id) != stamp:
                stamps[part.name] = stamp
        return stamps

    def _orders_for(self, ids: list[int]) -> list[_Order]:
        # A crawl may be running, and have changed the pages meanwhile.
        with self._db.snapshot():
            sources = analysis.sources_by_id(self._db, self._name, ids)
            packed = analysis.packed_bodies(self._db, {each.content_hash for each in sources})
        return [
            _Order(
                source,
                packed[source.content_hash],
                self._templates.get(source.host_id),
                self._new_stamps(source),
            )
            for source in sources
        ]


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], signed=True)


def _in_batches(sizes: dict[int, int]) -> Iterator[list[int]]:
    batch: list[int] = []
    size = 0
    for id in sorted(sizes):
        batch.append(id)
        size += sizes[id]
        if len(batch) >= _PAGES_AT_ONCE or size >= _BYTES_AT_ONCE:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
