"""How many requests and connections one worker can hold, within the system's limits."""

import resource

from crawler.config.model import Settings

# Connections that are kept open beyond one for each request that may be in flight.
_SPARE_CONNECTIONS = 64
# The database, the log, pipes and the like.
_OTHER_FILES = 24
# A request's connection, a spare one, and the file that its body goes to.
_FILES_A_REQUEST = 3
# Each request has a thread. Their stacks get this share of the address space, and pages the rest.
_SHARE_FOR_STACKS = 1 / 4
_USUAL_STACK = 8 << 20


def most_requests(settings: Settings) -> int:
    most = settings.max_connections // settings.worker_count
    # A worker raises its limit on open files to the hard one.
    _, files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files != resource.RLIM_INFINITY:
        most = min(most, (files - _OTHER_FILES - settings.worker_count) // _FILES_A_REQUEST)
    memory, _ = resource.getrlimit(resource.RLIMIT_AS)
    if memory != resource.RLIM_INFINITY:
        most = min(most, int(memory * _SHARE_FOR_STACKS) // _stack_size())
    return max(1, most)


def most_connections(settings: Settings) -> int:
    """Those in use and those that are kept for later."""
    requests = most_requests(settings)
    return requests + min(requests, _SPARE_CONNECTIONS)


def _stack_size() -> int:
    size, _ = resource.getrlimit(resource.RLIMIT_STACK)
    return _USUAL_STACK if size == resource.RLIM_INFINITY else size
