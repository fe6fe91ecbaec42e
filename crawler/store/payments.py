"""The rule against traps: go on where crawling still pays.

A suspect's page pays if it shows something that its host has not shown before, or links to a new
plain URL. It then earns credit for its host, and vouches for its links.
"""

from collections import Counter
from dataclasses import dataclass, field

from sqlalchemy import select, update

from crawler.model import HTML_TYPES, Evidence, Outcome, PageTask, Role
from crawler.policy import traps
from crawler.store import families
from crawler.store.database import Database
from crawler.store.expressions import batch_rows, in_batch
from crawler.store.graph import Graph, KnownUrl
from crawler.store.tables import credits, marks
from crawler.urls import directory_of

# A clock and a few counters are new on every page. This many new figures are content.
_FIGURES_THAT_PAY = 4

_SEEN = select(marks.c.mark).where(in_batch(marks.c.mark))
_ALL_NOFOLLOW = select(credits.c.host_id).where(
    in_batch(credits.c.host_id), credits.c.is_all_nofollow == 1
)
_changes = batch_rows(credits.c.host_id, credits.c.balance)
_ADD_TO_BALANCE = (
    update(credits)
    .where(credits.c.host_id == _changes.c.host_id)
    .values(balance=credits.c.balance + _changes.c.balance)
)
_NOTE_ALL_NOFOLLOW = update(credits).where(in_batch(credits.c.host_id)).values(is_all_nofollow=1)


@dataclass(slots=True)
class Visit:
    """A task's last outcome, with the URLs that its page leads to."""

    outcome: Outcome[PageTask]
    # It is marked nofollow, and offers queries: the site itself says that it leads nowhere.
    is_tool_page: bool
    # Those that it has yet to vouch for, and those that no page had linked to before.
    unvouched: list[KnownUrl] = field(default_factory=list)
    new: list[KnownUrl] = field(default_factory=list)
    # It is a suspect, and its links repeat those of the directories above it.
    is_in_nest: bool = False
    has_paid: bool = False

    @property
    def is_suspect(self) -> bool:
        return bool(self.outcome.task.roles & Role.SUSPECT)

    @property
    def vouches_for_all(self) -> bool:
        """A sitemap or a stylesheet does, and so does a plain page."""
        page = self.outcome.page
        is_html = page and page.content_type in HTML_TYPES
        return not (is_html and (self.is_suspect or self.is_tool_page))

    def below_page(self) -> list[KnownUrl]:
        """The new URLs in or under the page's directory."""
        directory = directory_of(self.outcome.task.url)
        return [known for known in self.new if known.url.startswith(directory)]


def begin_visits(db: Database, outcomes: list[Outcome[PageTask]]) -> list[Visit]:
    marked = [each for each in outcomes if each.page and each.page.parsed.nofollow]
    # A nofollow that the start page carries too, as on a staging site, says nothing about a page.
    staging = {each.task.host_id for each in marked if each.task.roles & Role.START}
    db.insert(credits, [{"host_id": id} for id in staging], skip_existing=True)
    db.run_batch(_NOTE_ALL_NOFOLLOW, list(staging))
    host_ids = {each.task.host_id for each in marked}
    staging = {row.host_id for row in db.rows_for_batch(_ALL_NOFOLLOW, list(host_ids))}
    tool_pages = {
        each.task.id
        for each in marked
        if each.page and each.task.host_id not in staging
        if traps.offers_queries(each.task.url, each.page.links)
    }
    return [Visit(each, each.task.id in tool_pages) for each in outcomes if each.ends_task]


def settle_accounts(graph: Graph, visits: list[Visit], serial: int) -> None:
    """Call it between the graph's `offer` and `settle`."""
    _mark_suspects(graph, visits)
    suspects = [visit for visit in visits if visit.is_suspect]
    if suspects:
        _judge(graph, suspects, serial)
        _book(graph.db, suspects)
    for visit in visits:
        if visit.unvouched:
            waiting = [known for known in visit.unvouched if not known.roles & Role.VOUCHED]
            graph.vouch_for(known for known in waiting if _is_vouched_for(known, visit))


def _mark_suspects(graph: Graph, visits: list[Visit]) -> None:
    admission = graph.admission
    higher_up = {
        known.url: traps.same_link_higher_up(visit.outcome.task.url, known.url)
        for visit in visits
        for known in visit.below_page()
    }
    existing = graph.existing({url for urls in higher_up.values() for url in urls})
    nested = {url for url, others in higher_up.items() if not existing.isdisjoint(others)}
    for visit in visits:
        page = visit.outcome.task.url
        is_suspect = visit.is_suspect
        visit.is_in_nest = is_suspect and any(known.url in nested for known in visit.new)
        is_deep = visit.outcome.task.depth >= admission.settings.trap_depth
        for known in visit.new:
            is_nested = visit.is_in_nest or known.url in nested
            # A page needs its assets, however they are spelled.
            if known.roles & Role.ASSET and not is_nested:
                continue
            is_suspect_anyway = is_nested or is_deep or visit.is_tool_page
            roles = traps.suspicion(page, is_suspect, known.url, is_suspect_anyway)
            if roles and known.url in admission.scope:
                known.roles |= roles
                if is_suspect:
                    graph.note_leader(known, families.family_id(page))


def _judge(graph: Graph, visits: list[Visit], serial: int) -> None:
    """Find those that have paid. The marks that they show count as seen from now on."""
    db = graph.db
    shown = [
        (visit, page.evidence)
        for visit in visits
        if (page := visit.outcome.page) and page.evidence and not visit.is_tool_page
    ]
    offered = {mark for _, evidence in shown for mark in evidence.marks}
    unseen = offered.difference(row.mark for row in db.rows_for_batch(_SEEN, list(offered)))
    db.insert_columns(marks, {"mark": sorted(unseen), "serial": [serial] * len(unseen)})
    for visit, evidence in shown:
        visit.has_paid = _is_new(evidence, unseen) or _leads_to_plain_url(graph, visit)
        unseen.difference_update(evidence.marks)


def _is_new(evidence: Evidence, unseen: set[int]) -> bool:
    if any(whole in unseen and bare in unseen for whole, bare in evidence.runs):
        return True
    return len(unseen.intersection(evidence.figures)) >= _FIGURES_THAT_PAY


def _leads_to_plain_url(graph: Graph, visit: Visit) -> bool:
    plain = (known for known in visit.new if known.roles & (Role.PAGE | Role.SUSPECT) == Role.PAGE)
    return any(known.url in graph.admission.scope for known in plain)


def _is_vouched_for(target: KnownUrl, visit: Visit) -> bool:
    page = visit.outcome.task.url
    if not target.roles & Role.SUSPECT:
        return True
    if visit.has_paid and not traps.is_variant(page, target.url):
        return True
    return not visit.is_in_nest and traps.is_of_same_date(page, target.url)


def _book(db: Database, visits: list[Visit]) -> None:
    tasks = [visit.outcome.task for visit in visits]
    families.enlist(db, [(task.url, task.host_id) for task in tasks])
    own_ids = [families.family_id(task.url) for task in tasks]
    found = families.read(db, {*own_ids, *(task.leader for task in tasks if task.leader)})
    balances: Counter[int] = Counter()
    for visit, id in zip(visits, own_ids, strict=True):
        task = visit.outcome.task
        if visit.has_paid:
            balances[task.host_id] += families.EARNED_BY_A_PAGE
            if task.leader in found and task.leader != id:
                found[task.leader].reward()
        # What a refresh asks for again has been counted, and paid for.
        if task.old_status:
            continue
        found[id].count_page(visit.has_paid, leads_on=bool(visit.new))
        is_on_credit = task.roles & (Role.ON_CREDIT | Role.VOUCHED) == Role.ON_CREDIT
        if is_on_credit and visit.outcome.verdict != "skipped":
            balances[task.host_id] -= 1
    families.save(db, found.values())
    db.run_batch(_ADD_TO_BALANCE, [{"host_id": id, "balance": n} for id, n in balances.items()])
