"""Usage: with_crawlee.py URL CONNECTIONS. It keeps its queue in memory, its fastest way."""

import asyncio
import sys

from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.storage_clients import MemoryStorageClient

url, connections = sys.argv[1], int(sys.argv[2])


async def follow(context):
    await context.enqueue_links(strategy="same-origin")


async def main():
    crawler = ParselCrawler(
        request_handler=follow,
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(
            min_concurrency=connections,
            desired_concurrency=connections,
            max_concurrency=connections,
        ),
        max_request_retries=0,
        use_session_pool=False,
        configure_logging=False,
    )
    await crawler.run([url])


asyncio.run(main())
