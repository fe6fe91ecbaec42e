ALTER TABLE crawl ADD COLUMN landings
    /* JSON: where start URLs redirected, and if that was a page */ TEXT NOT NULL DEFAULT '{}';

ALTER TABLE hosts ADD COLUMN shut_out
    /* why it turns the crawl away: login or ban */ TEXT;
ALTER TABLE hosts ADD COLUMN limited_since
    /* set while it answers nothing but 429 */ $real;
ALTER TABLE hosts ADD COLUMN pace
    /* seconds between requests that its rate limit seems to allow */ $real NOT NULL DEFAULT 0;
ALTER TABLE hosts ADD COLUMN let_in_at
    /* when it last stopped answering 429 */ $real;
ALTER TABLE hosts ADD COLUMN answers_since
    /* the answers that it has given since then */ $int NOT NULL DEFAULT 0;

ALTER TABLE frontier ADD COLUMN deferrals
    /* the 429 answers that it got, which use no attempt */ INTEGER NOT NULL DEFAULT 0;

ALTER TABLE frontier ADD COLUMN family_id
    /* set if it could be part of a trap. While it waits for credit, due_at is 1e15 */ $int;
ALTER TABLE frontier ADD COLUMN leader
    /* the family of the page that first linked to it */ $int;
ALTER TABLE frontier ADD COLUMN referrer
    /* for an asset, the page or stylesheet that first used it */ TEXT;
CREATE INDEX frontier_by_family ON frontier (family_id, due_at, priority, id)
    WHERE family_id IS NOT NULL AND state <> 'done';

DROP TABLE signatures;

CREATE TABLE families (
    -- The URLs of one host and one shape that could be part of a trap, and how well they pay.
    id $int PRIMARY KEY,                -- a hash of the host and the shape
    host_id $int NOT NULL,
    shape TEXT NOT NULL,
    score $real NOT NULL,               -- 0 to 1: how many have paid lately, or led to one that did
    fetched $int NOT NULL DEFAULT 0,
    paid $int NOT NULL DEFAULT 0,       -- those that showed something new
    dry $int NOT NULL DEFAULT 0,        -- pages in a row that added URLs, and nothing else
    has_waiting INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX families_by_score ON families (host_id, score) WHERE has_waiting = 1;

CREATE TABLE credits (
    -- For each host, what its families have earned and spent.
    host_id $int PRIMARY KEY,
    balance $int NOT NULL DEFAULT 0,    -- its credit is this plus the setting trap_credit
    is_all_nofollow INTEGER NOT NULL DEFAULT 0 -- its start page is marked nofollow
);
INSERT INTO credits (host_id, is_all_nofollow)
    SELECT DISTINCT f.host_id, 1 FROM pages p JOIN frontier f ON f.id = p.id
    WHERE p.nofollow = 1 AND (f.roles & 8) <> 0;

CREATE TABLE marks (
    -- Hashes of the text that the pages of families have shown.
    mark $int PRIMARY KEY,
    serial $int NOT NULL                -- the commit that added it
);

ALTER TABLE pages RENAME COLUMN headers TO reading_headers;
ALTER TABLE pages ADD COLUMN login_form
    /* box if it has one beside other content, page if that is all that it is for */ TEXT;
ALTER TABLE pages ADD COLUMN first_byte_ms
    /* from the start of the request */ INTEGER;
ALTER TABLE pages ADD COLUMN response_headers
    /* a JSON array of "name: value", without cookies and credentials */ TEXT;
ALTER TABLE pages ADD COLUMN revalidated_headers
    /* the same, of the latest answer that said that the page is unchanged */ TEXT;
ALTER TABLE pages ADD COLUMN script_kind
    /* with auto_render, a hash that is equal for pages with the same scripts */ $int;
ALTER TABLE pages ADD COLUMN rendering
    /* added, nothing (a sample that gained none), or wanted (queued for the browser) */ TEXT;
ALTER TABLE pages ADD COLUMN losses
    /* JSON: what it asked for in the browser, and did not get */ TEXT;
CREATE INDEX pages_with_losses ON pages (id) WHERE losses IS NOT NULL;
ALTER TABLE pages ADD COLUMN payload_hash
    /* with archive, the SHA-256 of the body as it was sent, unless `bodies` has that */ TEXT;

CREATE TABLE payloads (
    -- The bodies that only an archive keeps, in pieces of 1 MB, compressed with Zstandard.
    hash TEXT NOT NULL,
    position INTEGER NOT NULL,
    data $blob NOT NULL,
    PRIMARY KEY (hash, position)
);

CREATE TABLE checkpoint (
    -- One row while a refresh can still be undone: the `crawl` row as it was. The tables named
    -- checkpoint_* hold the rest of that state.
    id INTEGER PRIMARY KEY,
    settings TEXT NOT NULL,
    phase TEXT NOT NULL,
    twins TEXT NOT NULL,
    landings TEXT NOT NULL,
    refreshed_at $real
);

CREATE TABLE checkpoint_replaced (
    -- The pages whose edges, anchors and values have moved into the checkpoint.
    id $int PRIMARY KEY
);

CREATE TABLE checkpoint_frontier AS SELECT * FROM frontier WHERE false;
CREATE TABLE checkpoint_pages AS SELECT * FROM pages WHERE false;
CREATE TABLE checkpoint_previous AS SELECT * FROM previous WHERE false;
CREATE TABLE checkpoint_families AS SELECT * FROM families WHERE false;
CREATE TABLE checkpoint_credits AS SELECT * FROM credits WHERE false;
CREATE TABLE checkpoint_edges AS SELECT * FROM edges WHERE false;
CREATE TABLE checkpoint_anchors AS SELECT * FROM anchors WHERE false;
CREATE TABLE checkpoint_extractions AS SELECT * FROM extractions WHERE false;
CREATE INDEX checkpoint_frontier_by_id ON checkpoint_frontier (id);
CREATE INDEX checkpoint_pages_by_id ON checkpoint_pages (id);

CREATE VIEW headers AS
    -- The response headers of each URL's last answer, one row a line. Those of a later 304 replace
    -- the ones of the same name.
    WITH lines AS (
        SELECT a.id, a.is_later,
            substr(each_name.value, 1, $find(each_name.value, ':') - 1) AS name,
            substr(each_name.value, $find(each_name.value, ':') + 2) AS value
        FROM (
            SELECT id, 0 AS is_later, response_headers AS names FROM pages
            UNION ALL
            SELECT id, 1, revalidated_headers FROM pages WHERE response_headers IS NOT NULL
        ) a, $each_name AS each_name
    )
    SELECT url, name, value FROM (
        SELECT f.url, lines.name, lines.value, lines.is_later,
            max(lines.is_later) OVER (PARTITION BY f.url, lines.name) AS latest
        FROM lines JOIN frontier f ON f.id = lines.id
    ) ranked
    WHERE is_later = latest;

CREATE VIEW html_assets AS
    -- By id, the URLs that are used as an image, script or stylesheet, and lead to an HTML page.
    SELECT f.id, p.status, 'HTML, not an image, script or stylesheet' AS error
    FROM frontier f
    LEFT JOIN redirect_ends r ON r.id = f.id
    JOIN pages p ON p.id = coalesce(r.final_id, f.id)
    WHERE (f.roles & 2) <> 0 AND f.state = 'done' AND p.status = 200 AND coalesce(p.size, 1) > 0
        AND p.content_type IN ('text/html', 'application/xhtml+xml');

DROP VIEW broken_links;
CREATE VIEW broken_links AS
    -- One row for each page and broken target that it links to. A skipped URL is not broken.
    WITH faults AS $materialized (
        SELECT id, status, error, 0 AS only_as_asset FROM broken_urls
        UNION ALL
        SELECT id, status, error, 1 FROM html_assets WHERE id NOT IN (SELECT id FROM broken_urls)
    )
    SELECT s.url AS source, t.url AS target, pair.text, b.status, b.error
    FROM (
        SELECT source_id, target_id, min(text) AS text,
            max(CASE WHEN kind = 'asset' THEN 1 ELSE 0 END) AS is_asset
        FROM edges WHERE kind <> 'redirect' AND target_id IN (SELECT id FROM faults)
        GROUP BY source_id, target_id
    ) pair
    JOIN faults b ON b.id = pair.target_id AND pair.is_asset >= b.only_as_asset
    JOIN frontier s ON s.id = pair.source_id
    JOIN frontier t ON t.id = pair.target_id;

DROP VIEW urls;
CREATE VIEW urls AS
    -- Every URL that was seen, with its answer. `inlinks` counts the other pages that link to it.
    WITH counts AS $materialized (
        SELECT target_id, count(DISTINCT source_id) AS inlinks
        FROM edges WHERE source_id <> target_id GROUP BY target_id
    )
    SELECT f.url, h.name AS host,
        substr(
            substr(f.url, 1, $find(replace(f.url, '#', '?') || '?', '?') - 1),
            $find(f.url, '/') + 2 + length(h.name)
        ) AS path,
        f.state, f.reason, nullif(f.depth, 2147483647) AS depth, f.attempts, f.status,
        p.content_type, p.title, p.size, p.content_hash, p.canonical, p.noindex, p.nofollow,
        coalesce($inlinks, 0) AS inlinks,
        $fetched_at AS fetched_at, p.elapsed_ms, f.error, f.detail, f.id
    FROM frontier f
    JOIN hosts h ON h.id = f.host_id
    LEFT JOIN pages p ON p.id = f.id $join_counts;

CREATE VIEW render_losses AS
    -- What each rendered page asked for and did not get, with the flag that would allow it.
    SELECT f.url, $item_0 AS request, $item_1 AS problem, $item_2 AS remedy
    FROM (SELECT id, losses AS names FROM pages WHERE losses IS NOT NULL) a
    JOIN frontier f ON f.id = a.id, $each_name AS each_name;

CREATE TABLE analysed (
    -- Which pages each part of the analysis has read. A part is named for the table of its results.
    part TEXT NOT NULL,
    page_id $int NOT NULL,
    stamp $int NOT NULL,                -- a hash of the body, the template and the settings
    PRIMARY KEY (part, page_id)
) $without_rowid;

CREATE TABLE analysis_state (
    -- The moment of the crawl for which a part was last complete.
    part TEXT PRIMARY KEY,
    state TEXT NOT NULL
);

CREATE TABLE templates (
    -- What a host's pages have around their content.
    host_id $int PRIMARY KEY,
    template TEXT NOT NULL,             -- JSON
    sample TEXT NOT NULL                -- JSON: the hashes of the bodies that it was learnt from
);

CREATE TABLE texts (
    -- The main text of each page, with a line for each block.
    page_id $int PRIMARY KEY,
    text TEXT NOT NULL
);

CREATE TABLE markdowns (
    -- The main content of each page.
    page_id $int PRIMARY KEY,
    markdown TEXT NOT NULL,
    hash TEXT NOT NULL,                 -- the SHA-256 of the Markdown
    identity TEXT NOT NULL,             -- a hash of the title, the text and the pictures' names
    sections TEXT NOT NULL              -- JSON: the offset, level, title and anchor of each heading
);

CREATE TABLE previous_markdowns (
    -- The same from before the last refresh, for the pages that have changed or gone.
    page_id $int PRIMARY KEY,
    markdown TEXT NOT NULL,
    hash TEXT NOT NULL,                 -- the SHA-256 of the Markdown
    identity TEXT NOT NULL,             -- a hash of the title, the text and the pictures' names
    sections TEXT NOT NULL              -- JSON: the offset, level, title and anchor of each heading
);

CREATE TABLE item_rows (
    -- What the setting `items` has found.
    page_id $int NOT NULL,
    name TEXT NOT NULL,                 -- of the table
    position INTEGER NOT NULL,
    fields TEXT NOT NULL,               -- a JSON object
    PRIMARY KEY (page_id, name, position)
);

CREATE TABLE json_ld_rows (
    -- Each JSON-LD object, and each script that should hold some and is not JSON.
    page_id $int NOT NULL,
    position INTEGER NOT NULL,
    type TEXT,
    data TEXT,
    error TEXT,
    PRIMARY KEY (page_id, position)
);

$create_search_index;
$index_search_index;

CREATE VIEW page_text AS
    -- The main text of each page. `crawler analyze` fills this view and the next three.
    SELECT f.url, p.title, t.text
    FROM texts t JOIN frontier f ON f.id = t.page_id JOIN pages p ON p.id = f.id;

CREATE VIEW page_markdown AS
    -- The main content of each page as Markdown.
    SELECT f.url, p.title, m.hash, m.markdown
    FROM markdowns m JOIN frontier f ON f.id = m.page_id JOIN pages p ON p.id = f.id;

CREATE VIEW items AS
    -- One row for each item. `name` is its table, and `fields` a JSON object.
    SELECT f.url, i.name, i.position, i.fields FROM item_rows i JOIN frontier f ON f.id = i.page_id;

CREATE VIEW json_ld AS
    -- One row for each JSON-LD object. A script that is not JSON has an `error`, and no `data`.
    SELECT f.url, j.position, j.type, j.data, j.error
    FROM json_ld_rows j JOIN frontier f ON f.id = j.page_id;

CREATE TABLE page_facts (
    -- What each page's markup declares.
    page_id $int PRIMARY KEY,
    description TEXT,
    language TEXT,
    headings TEXT NOT NULL,             -- JSON: the level and the text of each h1, h2 and h3
    hreflang TEXT NOT NULL,             -- JSON: each language with its URL
    facts TEXT NOT NULL                 -- JSON: all that the rules of the audit read
);

CREATE TABLE text_facts (
    -- How each page's main text measures.
    page_id $int PRIMARY KEY,
    words INTEGER NOT NULL,
    text_hash TEXT NOT NULL,
    sketch TEXT NOT NULL                -- JSON: a MinHash, to find near duplicates by
);

CREATE TABLE audited_pages (
    -- What the audit has worked out for each HTML page from the whole site.
    page_id $int PRIMARY KEY,
    not_indexable TEXT,                 -- why, or NULL if it is indexable
    pagerank $real NOT NULL,            -- they add up to 1
    duplicate_of $int                   -- the first page of its group of near duplicates
);

CREATE TABLE finding_rows (
    -- One row for each fault on each page.
    page_id $int NOT NULL,
    rule TEXT NOT NULL,
    severity TEXT NOT NULL,
    detail TEXT NOT NULL,
    target TEXT                         -- the URL that it is about, if that is another one
);

CREATE VIEW page_audit AS
    -- The facts of each HTML page. `crawler audit` fills this view and the next.
    SELECT f.url, p.title, d.description, d.headings, d.language, t.words, d.hreflang,
        CASE WHEN a.not_indexable IS NULL THEN 1 ELSE 0 END AS indexable, a.not_indexable,
        a.pagerank, first.url AS duplicate_group
    FROM audited_pages a
    JOIN frontier f ON f.id = a.page_id
    JOIN pages p ON p.id = f.id
    LEFT JOIN page_facts d ON d.page_id = f.id
    LEFT JOIN text_facts t ON t.page_id = f.id
    LEFT JOIN frontier first ON first.id = a.duplicate_of;

CREATE VIEW findings AS
    -- One row for each fault on each page. `severity` is error, warning or notice.
    SELECT f.url, r.rule, r.severity, r.detail
    FROM finding_rows r JOIN frontier f ON f.id = r.page_id;
