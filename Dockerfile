FROM python:3.13-slim

COPY pyproject.toml requirements.lock README.md LICENSE /source/
COPY crawler /source/crawler
COPY migrations /source/migrations
RUN pip install --no-cache-dir -c /source/requirements.lock "/source[postgres,web]" \
    && rm -r /source \
    && useradd --uid 1000 --create-home crawler \
    && install -d -o crawler /data

USER 1000
WORKDIR /data
VOLUME /data
# With no shell in between, SIGTERM reaches the crawler, which stores what is in flight.
ENTRYPOINT ["crawler"]
CMD ["--help"]
