# POSTGRES_PASSWORD=... make up URL=https://example.com WORKERS=4
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: crawler
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    command: [postgres, -c, max_connections=300]
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, crawler]
      interval: 2s
      retries: 30

  # The first worker starts the crawl, and the others join it.
  worker:
    build: .
    init: true
    command:
      - run
      - ${URL:?give the URL to crawl}
      - --scope=${SCOPE:-host}
      - --db=postgresql://crawler@postgres/crawler
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
    depends_on:
      postgres:
        condition: service_healthy
    restart: on-failure:5

volumes:
  postgres:
