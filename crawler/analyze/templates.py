"""Keeps a template for each host that has enough pages, and renews it when the site changes."""

import heapq
import json
import zlib
from collections import defaultdict
from collections.abc import Iterable

from crawler.analyze.content import readable_body
from crawler.analyze.template import Template, learn
from crawler.parse.tree import Tree
from crawler.store import analysis
from crawler.store.analysis import Source
from crawler.store.database import Database
from crawler.store.queries import unpacked

_LEAST_PAGES = 6
_SAMPLE_SIZE = 60
# A sample's trees are in memory together.
_LARGEST_PAGE = 300_000
# A template holds while this share of the sample is what it was learnt from.
_SHARE_UNCHANGED = 0.5


def choose_samples(sources: Iterable[Source]) -> dict[int, list[Source]]:
    """For each host, pages by a hash of their URL: a fair choice, and the same one each time."""
    heaps: dict[int, list[tuple[int, Source]]] = defaultdict(list)
    for source in sources:
        if (source.size or 0) <= _LARGEST_PAGE:
            heap = heaps[source.host_id]
            heapq.heappush(heap, (zlib.crc32(source.url.split("/", 3)[3].encode()), source))
            if len(heap) > _SAMPLE_SIZE:
                heapq.heappop(heap)
    samples = {
        host_id: list({source.content_hash: source for _, source in sorted(heap)}.values())
        for host_id, heap in heaps.items()
    }
    return {host_id: sample for host_id, sample in samples.items() if len(sample) >= _LEAST_PAGES}


def update_templates(db: Database, samples: dict[int, list[Source]]) -> dict[int, str]:
    """Returns each host's template, as JSON."""
    stored = analysis.read_templates(db)
    templates = {}
    for host_id, sample in samples.items():
        hashes = [source.content_hash for source in sample]
        template, learnt_from = stored.get(host_id, ("", "[]"))
        unchanged = len(set(hashes).intersection(json.loads(learnt_from)))
        if unchanged < _SHARE_UNCHANGED * len(hashes):
            template = _learn_from(db, sample).as_json()
            with db.write():
                analysis.save_template(db, host_id, template, json.dumps(hashes))
        templates[host_id] = template
    return templates


def _learn_from(db: Database, sample: list[Source]) -> Template:
    packed = analysis.packed_bodies(db, [source.content_hash for source in sample])
    present = [source for source in sample if source.content_hash in packed]
    trees = [Tree(unpacked(packed[source.content_hash]), source.encoding) for source in present]
    return learn([readable_body(tree) for tree in trees])
