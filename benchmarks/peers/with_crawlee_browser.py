"""Usage: with_crawlee_browser.py URL PAGES_AT_ONCE CHROMIUM. It is told what to wait for."""

import asyncio
import sys

from crawlee import ConcurrencySettings
from crawlee.crawlers import PlaywrightCrawler
from crawlee.storage_clients import MemoryStorageClient

url, at_once, program = sys.argv[1], int(sys.argv[2]), sys.argv[3]


async def follow(context):
    await context.page.wait_for_selector("a")
    await context.enqueue_links(strategy="same-origin")


async def main():
    crawler = PlaywrightCrawler(
        request_handler=follow,
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(
            min_concurrency=at_once, desired_concurrency=at_once, max_concurrency=at_once
        ),
        browser_launch_options={"executable_path": program, "chromium_sandbox": False},
        fingerprint_generator=None,
        max_request_retries=0,
        use_session_pool=False,
        configure_logging=False,
    )
    await crawler.run([url])


asyncio.run(main())
