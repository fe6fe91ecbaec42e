"""Child processes: how they are started, and how they are kept from outliving their parent."""

import os
import sys
import threading
import time
from contextlib import suppress
from typing import Literal

from crawler.errors import SettingsError

_HEARTBEAT_INTERVAL = 0.2


def start_method() -> Literal["fork", "spawn"]:
    """A fork is ready at once. On macOS it can crash the child, if the parent has ever asked the
    system for its proxies or for an address.
    """
    default = "spawn" if sys.platform == "darwin" else "fork"
    match os.environ.get("CRAWLER_START_METHOD", "").strip().lower() or default:
        case "fork":
            return "fork"
        case "spawn":
            return "spawn"
    raise SettingsError("CRAWLER_START_METHOD should be fork or spawn")


def leave_with(parent: int, pipe: int | None = None) -> None:
    """End this process once the parent is gone. Until then, a dot on `pipe` says that it runs."""

    def loop() -> None:
        with suppress(OSError):
            while os.getppid() == parent:
                if pipe is not None:
                    os.write(pipe, b".")
                time.sleep(_HEARTBEAT_INTERVAL)
        os._exit(1)

    threading.Thread(target=loop, daemon=True).start()
