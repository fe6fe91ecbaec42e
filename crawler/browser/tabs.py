"""A worker's browser: starts Chromium when it is first needed, and lends its tabs."""

import threading

from crawler.browser.chromium import BrowserError, Chromium
from crawler.browser.tab import Answer, Answerer, Tab, View
from crawler.config.model import Settings, usable_cores

# A tab mostly waits, so a core can serve several.
_TABS_A_CORE = 4
# A tab's memory grows with each page, so it is replaced after so many.
_PAGES_A_TAB = 200


class Tabs:
    """Owns Chromium and the idle tabs. Many threads may call `show`, and wait for their turn."""

    def __init__(self, program: str, settings: Settings) -> None:
        self._program = program
        self._settings = settings
        most = max(1, _TABS_A_CORE * len(usable_cores()) // settings.worker_count)
        self._turns = threading.Semaphore(most)
        self._lock = threading.Lock()
        self._chromium: Chromium | None = None
        self._idle: list[Tab] = []

    def show(self, url: str, document: Answer, answerer: Answerer) -> View:
        with self._turns:
            tab = self._take_tab()
            try:
                view = tab.show(url, document, answerer)
            except BrowserError:
                tab.close()
                raise
            if tab.pages_shown < _PAGES_A_TAB:
                self._idle.append(tab)
            else:
                tab.close()
            return view

    def _take_tab(self) -> Tab:
        with self._lock:
            if not (self._chromium and self._chromium.is_alive):
                self._chromium = Chromium(self._program)
            chromium = self._chromium
            while self._idle:
                tab = self._idle.pop()
                if tab.is_usable:
                    return tab
                tab.close()
        return Tab(chromium, self._settings)
