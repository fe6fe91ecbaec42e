# crawler run --config config.yaml
# Flags override this file: max_depth is --max-depth. docs/settings.md has every setting.

# URLs, or a built site in a folder. This one needs no network.
start_urls:
  - ./examples/site

# A SQLite file or a postgresql:// URL.
database: crawl.db

# prefix (below the start URL), host, domain (with subdomains) or any.
scope: host

# Text to find in a URL, with * as a wildcard; or a regular expression.
exclude:
  - cdn-cgi/l/email

# Limits. Without them the crawl goes on until nothing is left.
# max_depth: 3
# max_pages: 10000
# max_time: 10m

# Requests in flight to one host, and the least seconds between them, over all workers.
connections: 8
delay: 0

# Seconds of silence that end a request, tries for each URL, and the first wait between them.
timeout: 30
attempts: 4
backoff: 0.5

robots: true
sitemaps: false

# Secrets are never stored. Name an environment variable, and `resume` reads it again.
# bearer_token: ${SITE_TOKEN}

# A login form to submit.
# login:
#   url: https://example.com/login
#   fields: {username: reader, password: "${SITE_PASSWORD}"}

# Values to store for each page, by CSS or XPath.
# extract:
#   heading: h1
