"""Usage: with_scrapy.py URL CONNECTIONS [broad]"""

import sys

from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess
from scrapy.http import HtmlResponse
from scrapy.linkextractors import LinkExtractor

url, connections, *broad = sys.argv[1:]
# Only loopback addresses are ever followed.
links = LinkExtractor(allow=r"^http://127\." if broad else "^" + url, deny_extensions=[])
settings = {
    "LOG_LEVEL": "ERROR",
    "ROBOTSTXT_OBEY": True,
    "TELNETCONSOLE_ENABLED": False,
    "CONCURRENT_REQUESTS": int(connections),
    "CONCURRENT_REQUESTS_PER_DOMAIN": int(connections),
    "DOWNLOAD_DELAY": 0,
}
if broad:
    # What Scrapy's "Broad Crawls" page recommends.
    settings |= {
        "CONCURRENT_REQUESTS_PER_DOMAIN": 8,
        "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.DownloaderAwarePriorityQueue",
        "REACTOR_THREADPOOL_MAXSIZE": 20,
        "COOKIES_ENABLED": False,
        "RETRY_ENABLED": False,
        "DOWNLOAD_TIMEOUT": 15,
        "DEPTH_PRIORITY": 1,
        "SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue",
    }


class Site(Spider):
    name = "site"

    async def start(self):
        yield Request(url)

    def parse(self, response):
        if isinstance(response, HtmlResponse):
            yield from (Request(link.url) for link in links.extract_links(response))


process = CrawlerProcess(settings)
process.crawl(Site)
process.start()
