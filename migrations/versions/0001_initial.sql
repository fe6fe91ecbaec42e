$suggest_cache;

CREATE TABLE crawl (
    -- One row: what is crawled, and how far it has come. Times are Unix seconds.
    id INTEGER PRIMARY KEY,
    settings TEXT NOT NULL,             -- JSON, without secrets
    mirror TEXT,                        -- 'converted' or 'exact' if files are saved beside this one
    phase TEXT NOT NULL,                -- crawling, refreshing or finished
    twins TEXT NOT NULL DEFAULT '[]',   -- JSON: www. twins that a start URL redirected to
    serial $int NOT NULL DEFAULT 0,     -- counts the commits that stored an answer
    cookie_serial $int NOT NULL DEFAULT 0,
    started_at $real NOT NULL,
    refreshed_at $real,
    -- The latest run, with seconds summed over its workers.
    run_started_at $real,
    run_active_at $real,
    run_pages $int NOT NULL DEFAULT 0,
    worker_seconds $real NOT NULL DEFAULT 0,
    cpu_seconds $real NOT NULL DEFAULT 0,
    database_seconds $real NOT NULL DEFAULT 0,
    request_seconds $real NOT NULL DEFAULT 0,
    pause_seconds $real NOT NULL DEFAULT 0
);

CREATE TABLE hosts (
    -- Every host that was seen, with its pacing and health.
    id $int PRIMARY KEY,
    name TEXT NOT NULL,                 -- with the port, unless it is the default
    has_work INTEGER NOT NULL DEFAULT 0,
    due_at $real NOT NULL,              -- no request before this; also its place in the queue
    crawl_delay $real NOT NULL DEFAULT 0,
    throttle INTEGER,                   -- connections allowed while it is struggling
    answered INTEGER NOT NULL DEFAULT 0, -- bits: 1 it has answered on http, 2 on https
    canary TEXT,                        -- a URL that worked, to tell an outage from a dead page
    first_seconds $real,                -- how long its first page took, before any load
    down_since $real,
    given_up INTEGER NOT NULL DEFAULT 0, -- down for longer than max_outage in this run
    error TEXT,
    taken $int NOT NULL DEFAULT 0,      -- URLs claimed, done or failed
    requests $int NOT NULL DEFAULT 0,
    request_seconds $real NOT NULL DEFAULT 0
);
CREATE $unique INDEX hosts_by_name ON hosts $hashed(name);
CREATE INDEX hosts_in_turn ON hosts (due_at) WHERE has_work = 1 AND given_up = 0;

CREATE TABLE frontier (
    -- Every URL that was seen. The view `urls` is easier to query.
    id $int PRIMARY KEY,
    url TEXT NOT NULL,
    host_id $int NOT NULL,
    state TEXT NOT NULL,                -- pending, claimed, done, failed or skipped
    reason TEXT,                        -- why it was skipped
    detail TEXT,                        -- the exact rule that skipped it
    depth INTEGER NOT NULL,             -- 2147483647 once nothing links to it
    roles INTEGER NOT NULL,             -- bits: 1 page, 2 asset, 4 sitemap, 8 start, 16 nofollow,
                                        -- 32 linked from outside a trap, 64 retried with a cookie,
                                        -- 128 given rather than found
    redirects INTEGER NOT NULL,         -- fewest redirects in a row that lead to it
    priority $real NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0, -- workers that died while they held it
    due_at $real,                       -- set while it waits for a retry
    owner TEXT,                         -- the worker that has claimed it
    status INTEGER,                     -- of the latest attempt
    error TEXT,
    serial $int                         -- the commit that made it done or failed
);
CREATE $unique INDEX frontier_by_url ON frontier $hashed(url);
CREATE INDEX frontier_ready ON frontier (host_id, priority, id)
    WHERE state = 'pending' AND due_at IS NULL;
CREATE INDEX frontier_waiting ON frontier (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX frontier_claimed ON frontier (owner) WHERE owner IS NOT NULL;
CREATE INDEX frontier_skipped ON frontier (reason) WHERE state = 'skipped';
CREATE INDEX frontier_unusual ON frontier (state, status) WHERE status <> 200 OR state = 'failed';
CREATE INDEX frontier_in_commit_order ON frontier (serial) WHERE serial IS NOT NULL;

CREATE TABLE pages (
    -- The last final answer for a URL. A failed refresh leaves it as it was.
    id $int PRIMARY KEY,                -- frontier.id
    status INTEGER NOT NULL,
    content_type TEXT,
    encoding TEXT,
    title TEXT,
    size $int,                          -- bytes; from Content-Length if the body was not read
    content_hash TEXT,                  -- SHA-256 of the body, if it was read
    canonical TEXT,
    noindex INTEGER NOT NULL,
    nofollow INTEGER NOT NULL,
    location TEXT,                      -- where it redirects to
    in_scope INTEGER NOT NULL,          -- 0 if it was only checked or saved, and not crawled
    headers TEXT,                       -- those that change how the body is read
    etag TEXT,
    last_modified TEXT,
    fetched_at $real NOT NULL,
    elapsed_ms INTEGER NOT NULL
);

CREATE TABLE edges (
    -- The distinct links of each page. The view `links` gives them by URL.
    source_id $int NOT NULL,
    position INTEGER NOT NULL,
    target_id $int NOT NULL,
    kind TEXT NOT NULL,                 -- link, frame, redirect, asset, sitemap or index
    text TEXT,
    fragment TEXT,                      -- decoded, without the #
    nofollow INTEGER NOT NULL,
    PRIMARY KEY (source_id, position)
) $without_rowid;

CREATE TABLE anchors (
    -- What a #fragment can point to in an HTML page.
    page_id $int PRIMARY KEY,
    names TEXT NOT NULL                 -- a JSON array
);

CREATE TABLE bodies (
    -- HTML and CSS as served, compressed with Zstandard.
    content_hash TEXT PRIMARY KEY,
    data $blob NOT NULL
);

CREATE TABLE extractions (
    -- Values from the `extract` setting. The view `extracted` gives them by URL.
    page_id $int NOT NULL,
    name TEXT NOT NULL,
    position INTEGER NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (page_id, name, position)
) $without_rowid;

CREATE TABLE failures (
    -- Each attempt that went wrong.
    url_id $int NOT NULL,
    attempt INTEGER NOT NULL,
    failed_at $real NOT NULL,
    error TEXT NOT NULL
);

CREATE TABLE robots (
    -- The robots.txt of each origin.
    origin TEXT PRIMARY KEY,
    owner TEXT,                         -- the worker that is fetching it
    attempts INTEGER NOT NULL DEFAULT 0,
    fetched_at $real,
    body TEXT,                          -- empty if there is none; NULL if it could not be read,
    reason TEXT,                        -- and then URLs are skipped for this reason, or else fail
    error TEXT
);

CREATE TABLE signatures (
    -- How many pages with the same content have added new URLs: the evidence of a trap.
    digest TEXT PRIMARY KEY,
    pages INTEGER NOT NULL
) $without_rowid;

CREATE TABLE cookies (
    -- Cookies that sites have set, shared by the workers. Emptied when the crawl finishes.
    site TEXT NOT NULL,
    domain TEXT NOT NULL,
    path TEXT NOT NULL,
    name TEXT NOT NULL,
    data TEXT,
    serial $int NOT NULL,
    PRIMARY KEY (site, domain, path, name)
);

CREATE TABLE workers (
    -- Live worker processes. A claim is valid only while its owner has a row here.
    id TEXT PRIMARY KEY,
    machine TEXT NOT NULL,
    supervisor INTEGER NOT NULL,        -- process id
    expires_at $real NOT NULL
);

CREATE TABLE grants (
    -- How many of a host's connections each worker may use.
    host_id $int NOT NULL,
    owner TEXT NOT NULL,
    slots INTEGER NOT NULL,
    PRIMARY KEY (host_id, owner)
) $without_rowid;

CREATE TABLE previous (
    -- The crawl as it stood before the last refresh.
    id $int PRIMARY KEY,                -- frontier.id
    status INTEGER,
    error TEXT,                         -- why it was broken, judged after redirects
    content_type TEXT,
    encoding TEXT,
    title TEXT,
    size $int,
    content_hash TEXT,
    canonical TEXT,
    noindex INTEGER,
    location TEXT
);

CREATE TABLE files (
    -- What a mirror has written. It only replaces a file whose content is listed here.
    path TEXT NOT NULL,
    digest TEXT NOT NULL,               -- SHA-256 of the file
    page_id $int NOT NULL,
    recipe TEXT NOT NULL,               -- what it was made from
    PRIMARY KEY (path, digest)
);

CREATE INDEX edges_redirect_to ON edges (target_id) WHERE kind = 'redirect';

CREATE VIEW urls AS
    -- Every URL that was seen, with its answer. `inlinks` counts the other pages that link to it.
    WITH counts AS $materialized (
        SELECT target_id, count(DISTINCT source_id) AS inlinks
        FROM edges WHERE source_id <> target_id GROUP BY target_id
    )
    SELECT f.url, h.name AS host,
        substr(
            substr(f.url, 1, $find(f.url || '?', '?') - 1), $find(f.url, '/') + 2 + length(h.name)
        ) AS path,
        f.state, f.reason, nullif(f.depth, 2147483647) AS depth, f.attempts, f.status,
        p.content_type, p.title, p.size, p.content_hash, p.canonical, p.noindex, p.nofollow,
        coalesce($inlinks, 0) AS inlinks,
        $fetched_at AS fetched_at, p.elapsed_ms, f.error, f.detail, f.id
    FROM frontier f
    JOIN hosts h ON h.id = f.host_id
    LEFT JOIN pages p ON p.id = f.id $join_counts;

CREATE VIEW links AS
    -- Every link, by URL: one row for each target and fragment on a page.
    SELECT s.url AS source, t.url AS target, e.kind, e.text, e.fragment, e.nofollow
    FROM edges e
    JOIN frontier s ON s.id = e.source_id
    JOIN frontier t ON t.id = e.target_id;

CREATE VIEW redirect_ends AS
    -- By id, where each redirect ends; a loop has no row. `keeps_fragment` is 1 if a browser
    -- carries a link's #fragment all the way.
    WITH RECURSIVE ends (id, final_id, hops, keeps_fragment) AS (
        SELECT e.target_id, e.target_id, 0, 1
        FROM edges e LEFT JOIN pages p ON p.id = e.target_id
        WHERE e.kind = 'redirect' AND (
            p.location IS NULL OR NOT EXISTS (SELECT 1 FROM edges WHERE source_id = p.id)
        )
        GROUP BY e.target_id
        UNION ALL
        SELECT e.source_id, ends.final_id, ends.hops + 1,
            CASE WHEN e.fragment IS NULL AND p.status >= 300 THEN ends.keeps_fragment ELSE 0 END
        FROM ends
        JOIN edges e ON e.target_id = ends.id AND e.kind = 'redirect'
        JOIN pages p ON p.id = e.source_id
    )
    SELECT id, final_id, hops, keeps_fragment FROM ends WHERE hops > 0;

CREATE VIEW redirects AS
    -- Each redirect, and where its chain ends. In a loop the last three columns are NULL.
    SELECT s.url AS source, t.url AS target, s.status,
        f.url AS final_url, f.status AS final_status, r.hops
    FROM edges e
    JOIN frontier s ON s.id = e.source_id
    JOIN frontier t ON t.id = e.target_id
    LEFT JOIN redirect_ends r ON r.id = e.source_id
    LEFT JOIN frontier f ON f.id = r.final_id
    WHERE e.kind = 'redirect';

CREATE VIEW broken_urls AS
    -- By id, the URLs that lead to no page, judged after redirects.
    WITH dead AS (
        SELECT f.id, f.status,
            CASE WHEN f.status < 400 AND f.error IS NULL THEN 'redirect without a valid Location'
                ELSE f.error END AS error
        FROM frontier f LEFT JOIN pages p ON p.id = f.id
        WHERE (f.status <> 200 OR f.state = 'failed') AND f.state <> 'skipped' AND (
            f.state = 'failed' OR f.status >= 400
            OR (f.status IN (301, 302, 303, 307, 308) AND p.location IS NULL)
        )
    )
    SELECT id, status, error FROM dead
    UNION ALL
    SELECT s.id, coalesce(dead.status, CASE WHEN dead.id IS NULL THEN s.status END),
        CASE WHEN r.id IS NULL THEN 'redirect loop'
            WHEN dead.id IS NULL THEN 'too many redirects' ELSE dead.error END
    FROM edges e
    JOIN frontier s ON s.id = e.source_id
    LEFT JOIN redirect_ends r ON r.id = s.id
    LEFT JOIN frontier f ON f.id = r.final_id
    LEFT JOIN dead ON dead.id = r.final_id
    WHERE e.kind = 'redirect' AND s.state <> 'failed'
        AND (r.id IS NULL OR dead.id IS NOT NULL OR f.reason = 'max_redirects');

CREATE VIEW broken_links AS
    -- One row for each page and broken target that it links to. A skipped URL is not broken.
    SELECT s.url AS source, t.url AS target, pair.text, b.status, b.error
    FROM (
        SELECT source_id, target_id, min(text) AS text FROM edges
        WHERE kind <> 'redirect' AND target_id IN (SELECT id FROM broken_urls)
        GROUP BY source_id, target_id
    ) pair
    JOIN broken_urls b ON b.id = pair.target_id
    JOIN frontier s ON s.id = pair.source_id
    JOIN frontier t ON t.id = pair.target_id;

CREATE VIEW broken_fragments AS
    -- Links to a #fragment that the fetched HTML page does not have.
    WITH wanted AS $materialized (
        SELECT w.target_id, coalesce(r.final_id, w.target_id) AS page_id, w.fragment
        FROM (SELECT DISTINCT target_id, fragment FROM edges WHERE fragment IS NOT NULL) w
        LEFT JOIN redirect_ends r ON r.id = w.target_id
        WHERE coalesce(r.keeps_fragment, 1) = 1
            AND lower(w.fragment) <> 'top' AND substr(w.fragment, 1, 1) NOT IN ('/', '!')
    ), absent AS $materialized (
        SELECT page_id, fragment FROM wanted WHERE page_id IN (SELECT page_id FROM anchors)
        EXCEPT
        SELECT a.page_id, each_name.value FROM anchors a, $each_name AS each_name
    ), missing AS $materialized (
        SELECT w.target_id, w.fragment
        FROM wanted w JOIN absent a ON a.page_id = w.page_id AND a.fragment = w.fragment
    )
    SELECT DISTINCT s.url AS source, t.url AS target, e.fragment
    FROM edges e
    CROSS JOIN missing m
    JOIN frontier s ON s.id = e.source_id
    JOIN frontier t ON t.id = m.target_id
    WHERE e.target_id IN (SELECT target_id FROM missing)
        AND m.target_id = e.target_id AND m.fragment = e.fragment;

CREATE VIEW extracted AS
    -- Values from the `extract` setting: one row a match.
    SELECT f.url, x.name, x.position, x.value
    FROM extractions x JOIN frontier f ON f.id = x.page_id;
