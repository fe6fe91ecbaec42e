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

ALTER TABLE pages RENAME COLUMN headers TO reading_headers;
ALTER TABLE pages ADD COLUMN login_form
    /* box if it has one beside other content, page if that is all that it is for */ TEXT;

CREATE TABLE checkpoint (
    -- One row while a refresh can still be undone: the `crawl` row as it was. The tables named
    -- checkpoint_* hold the rest of that state.
    id INTEGER PRIMARY KEY,
    settings TEXT NOT NULL,
    phase TEXT NOT NULL,
    twins TEXT NOT NULL,
    refreshed_at $real
);

CREATE TABLE checkpoint_replaced (
    -- The pages whose edges, anchors and values have moved into the checkpoint.
    id $int PRIMARY KEY
);

CREATE TABLE checkpoint_frontier AS SELECT * FROM frontier WHERE false;
CREATE TABLE checkpoint_pages AS SELECT * FROM pages WHERE false;
CREATE TABLE checkpoint_previous AS SELECT * FROM previous WHERE false;
CREATE TABLE checkpoint_edges AS SELECT * FROM edges WHERE false;
CREATE TABLE checkpoint_anchors AS SELECT * FROM anchors WHERE false;
CREATE TABLE checkpoint_extractions AS SELECT * FROM extractions WHERE false;
CREATE INDEX checkpoint_frontier_by_id ON checkpoint_frontier (id);
CREATE INDEX checkpoint_pages_by_id ON checkpoint_pages (id);
