"""Usage: with_crawl4ai.py URL CONNECTIONS. In HTTP mode, it writes each whole page as Markdown."""

import asyncio
import sys
from pathlib import Path

from crawl4ai import AsyncWebCrawler, CacheMode, CrawlerRunConfig
from crawl4ai.async_crawler_strategy import AsyncHTTPCrawlerStrategy

start, connections = sys.argv[1], int(sys.argv[2])
config = CrawlerRunConfig(cache_mode=CacheMode.BYPASS, verbose=False)


async def main():
    seen = {start}
    turns = asyncio.Semaphore(connections)

    async def visit(url):
        async with turns:
            result = await crawler.arun(url, config=config)
        if not result.success:
            return
        Path(f"{abs(hash(url))}.md").write_text(result.markdown.raw_markdown)
        for link in result.links.get("internal", []):
            target = link["href"].partition("#")[0]
            if target.startswith(start) and target.endswith(".html") and target not in seen:
                seen.add(target)
                tasks.create_task(visit(target))

    strategy = AsyncHTTPCrawlerStrategy()
    async with AsyncWebCrawler(crawler_strategy=strategy) as crawler, asyncio.TaskGroup() as tasks:
        tasks.create_task(visit(start))


asyncio.run(main())
