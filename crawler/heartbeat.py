"""Keeps a child process from outliving its parent, even one that was killed."""

import os
import threading
import time
from contextlib import suppress

_INTERVAL = 0.2


def leave_with(parent: int, pipe: int | None = None) -> None:
    """End this process once the parent is gone. Until then, a dot on `pipe` says that it runs."""

    def loop() -> None:
        with suppress(OSError):
            while os.getppid() == parent:
                if pipe is not None:
                    os.write(pipe, b".")
                time.sleep(_INTERVAL)
        os._exit(1)

    threading.Thread(target=loop, daemon=True).start()
