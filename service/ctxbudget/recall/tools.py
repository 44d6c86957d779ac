"""Tells the tools that matter to memory from all others."""

import re
from enum import IntEnum

from ctxbudget.core.prompt import Prompt
from ctxbudget.recall.parts import Part, arguments_of

RECALL_TOOL = "recall_history"
# MCP clients put the server's name in front, and a few put it behind.
_RECALL_NAME = re.compile(rf"(?:^|[^A-Za-z0-9]){RECALL_TOOL}(?:$|_mcp_)")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# A tool that is named "task" alone starts another agent. With one of these, it keeps a list.
_LIST_VERBS = frozenset({"add", "create", "update", "list"})
_ADDING_VERBS = frozenset({"add", "append"})
_DONE = (True, "done", "completed", "cancelled")
_PROGRESS_KEYS = frozenset({"status", "state", "done", "completed"})
# The Agent Skills format gives every skill this file. A call that only reads it is short.
_SKILL_FILE, _LONGEST_READ = "SKILL.md", 300
_LONGEST_PLAN = 100_000


class Purpose(IntEnum):
    OTHER = 0
    RECALL = 1
    PLAN = 2
    SKILL = 3


def is_recall(tool: str) -> bool:
    return bool(_RECALL_NAME.search(tool))


def purpose_of(call: Part) -> Purpose:
    if is_recall(call.tool):
        return Purpose.RECALL
    words = _words_of(call.tool)
    if "skill" in words or (_SKILL_FILE in call.text and len(call.text) <= _LONGEST_READ):
        return Purpose.SKILL
    keeps_tasks = "task" in words and not _LIST_VERBS.isdisjoint(words)
    is_named_so = keeps_tasks or "plan" in words or any(word.startswith("todo") for word in words)
    return Purpose.PLAN if is_named_so or _is_checklist(call) else Purpose.OTHER


def gives_whole_plan(call: Part) -> bool:
    """Whether a call takes the place of those before it. Others add, change or read one item."""
    arguments = arguments_of(call)
    if not isinstance(arguments, dict):
        return False
    if arguments.get("merge") is True or not _ADDING_VERBS.isdisjoint(_words_of(call.tool)):
        return False
    if len(arguments) == 1 and "\n" in str(*arguments.values()):
        return True  # a plan in prose
    # The items of a list say what they are, unlike the ids that one item may refer to.
    lists = [value for value in arguments.values() if isinstance(value, list)]
    return any(all(map(_is_described, items)) for items in lists if items or len(arguments) == 1)


def without_done_items(arguments: object) -> object:
    if not isinstance(arguments, dict):
        return arguments
    return {
        key: [item for item in value if not _is_done(item)] if isinstance(value, list) else value
        for key, value in arguments.items()
    }


def _words_of(tool: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(tool)}


def _is_described(item: object) -> bool:
    if isinstance(item, dict):
        return bool(item.keys() - _PROGRESS_KEYS - {"id"})
    return isinstance(item, str) and not item.isdecimal()


def _is_done(item: object) -> bool:
    return isinstance(item, dict) and any(item.get(key) in _DONE for key in _PROGRESS_KEYS)


def _is_checklist(call: Part) -> bool:
    """Whatever its name, a tool that is given a list of items, each with its progress."""
    if "[" not in call.text or len(call.text) > _LONGEST_PLAN:
        return False
    arguments = arguments_of(call)
    for items in arguments.values() if isinstance(arguments, dict) else ():
        if isinstance(items, list) and items and all(map(_has_progress, items)):
            return True
    return False


def _has_progress(item: object) -> bool:
    return isinstance(item, dict) and not _PROGRESS_KEYS.isdisjoint(item)


def listed_recall_tool(prompt: Prompt) -> str:
    """The name under which a request lists the recall tool, if it does."""
    for key, sent in prompt.settings.items():
        if RECALL_TOOL.encode() in sent:
            tools = (tool for setting in prompt.parse_setting(key) for tool in setting.tools)
            if name := next((tool.name for tool in tools if is_recall(tool.name)), ""):
                return name
    return ""
