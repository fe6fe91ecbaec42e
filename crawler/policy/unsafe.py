"""Recognises URLs that do something when they are requested: log out, delete, and the like.

Words are judged as whole path segments and parameters, so that a page which only talks about
deleting, such as /manual/sql-delete.html or /search?q=delete, is still a page.
"""

import re
from urllib.parse import parse_qsl, unquote

from crawler.urls import path_of

_TOKEN_NAME = re.compile(
    r".*(csrf|xsrf|forgery).*|.*nonce|sectok|sesskey|_token|form_?key"
    r"|(__request_?verification|authenticity|security|form|atl|logout)[_-]?token",
    re.IGNORECASE,
)
# Lists are paged and downloads are signed with a plain `token` too, so only a login makes it count.
_PLAIN_TOKEN_NAME = "token"

_LOGOUT = re.compile(
    r"(user|do)?(log|sign)(out|off)|endsession|abmelden|ausloggen|d[eé]connexion|cerrarsesi[oó]n"
)
_VERBS = frozenset(
    """
    delete del remove destroy erase purge trash wipe truncate drop clear reset revert rollback
    undelete restore cancel revoke disable deactivate suspend ban unban approve reject unpublish
    unsubscribe unfollow unwatch uninstall toggle upvote downvote reboot restart shutdown
    loeschen löschen entfernen supprimer eliminar borrar excluir elimina verwijderen
    """.split()  # noqa: SIM905
)
# Too common as the name of a page to count in a path, but plain enough as `?action=...`.
_COMMAND_VERBS = _VERBS | {
    "activate", "archive", "block", "enable", "lock", "move", "publish", "save", "send",
    "subscribe", "unblock", "unlock", "vote", "watch",
}  # fmt: skip
_COMMAND_NAME = re.compile(r"(.*[_-])?action\d?|a|act|do|cmd|command|op|operation|task|mode|method")
_ROUTE_NAMES = ("r", "route", "q", "path")
_SEARCH_NAME = re.compile(r"q|s|.*(search|query|term|keyword|highlight|tag).*")
_SCRIPT_EXTENSION = re.compile(r"\.(php\d?|aspx?|ashx|jspa?|do|action|cgi|pl|cfm)$", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[^\WA-Z_]+|[A-Z]+(?![a-z])")
_READING_METHODS = ("GET", "HEAD", "OPTIONS")
_GRAPHQL_MUTATION = re.compile(rb'(?:\A|"query"\s*:\s*")(?:\s|\\[nrt])*+mutation\b')
# `delete_user_photo` is a command, and anything longer is a sentence.
_MOST_WORDS_IN_A_COMMAND = 3


def why_unsafe(url: str, logged_in: bool) -> str | None:
    """Why requesting the URL could change something on the site, or None."""
    for name, value in _parameters(url):
        is_token = _TOKEN_NAME.fullmatch(name) or (logged_in and name == _PLAIN_TOKEN_NAME)
        if is_token and value:
            return f"it carries the anti-forgery token `{name}`"
    return why_acting(url) if logged_in else None


def why_request_acts(
    url: str, method: str, body: bytes | None, is_own_host: bool, logged_in: bool
) -> str | None:
    """For a request that a page makes as it loads. Many read their data with a POST."""
    if method in _READING_METHODS:
        return why_acting(url) if logged_in else None
    if method != "POST" or not is_own_host:
        return f"it is a {method} request" + ("" if is_own_host else " to another host")
    if _GRAPHQL_MUTATION.search(body or b""):
        return "it is a GraphQL mutation"
    return why_acting(url)


def why_acting(url: str) -> str | None:
    """The part of `why_unsafe` that goes by the URL's words."""
    parameters = _parameters(url)
    has_id = any(name.lower().endswith("id") for name, _ in parameters)
    if segment := _acting_segment(unquote(path_of(url)), has_id):
        return f"`{segment}` in its path looks like an action"
    for name, value in parameters:
        if _is_acting_parameter(name, value, has_id):
            return f"its parameter `{name}` looks like an action"
    return None


def _parameters(url: str) -> list[tuple[str, str]]:
    if "?" not in url:
        return []
    return parse_qsl(url.partition("?")[2].replace(";", "&"), keep_blank_values=True)


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def _is_logout(text: str) -> bool:
    """Also where it ends a name with parts, as in `Special:UserLogout` or `user.logout`."""
    last_part = re.split(r"[/:.]", text.removesuffix(".html").rstrip("/"))[-1]
    return bool(_LOGOUT.fullmatch("".join(_words(last_part))))


def _is_command(words: list[str], verbs: frozenset[str] = _VERBS) -> bool:
    """Whether a few words begin or end with a verb, as in `deleteUser` and `user_delete`."""
    return 0 < len(words) <= _MOST_WORDS_IN_A_COMMAND and bool(verbs & {words[0], words[-1]})


def _acting_segment(path: str, has_id: bool) -> str | None:
    segments = [segment.partition(";")[0] for segment in path.split("/")]
    for segment, following in zip(segments, [*segments[1:], ""], strict=True):
        name = _SCRIPT_EXTENSION.sub("", segment)
        if name.lower() in _VERBS or _is_logout(name):
            return segment
        # `remove-item` may be an article, but not when it is a script or is told which item.
        has_object = name != segment or has_id or following.isdigit()
        if has_object and "." not in name and _is_command(_words(name)):
            return segment
    return None


def _is_acting_parameter(name: str, value: str, has_id: bool) -> bool:
    lowered = name.lower()
    if _is_logout(name) or _is_command(_words(name)):
        return True
    if _COMMAND_NAME.fullmatch(lowered) and _is_command(_words(value), _COMMAND_VERBS):
        return True
    if lowered in _ROUTE_NAMES and "/" in value:
        return bool(_acting_segment(value, has_id))
    return _is_logout(_SCRIPT_EXTENSION.sub("", value)) and not _SEARCH_NAME.fullmatch(lowered)
