"""Prices that move get a new name, and a pricing state of an unknown version is refused."""

from dataclasses import replace
from itertools import count

import msgspec
import pytest

from ctxbudget.core.conversation import Format
from ctxbudget.core.errors import StaleTicketError
from ctxbudget.models import lookup, media_rules
from ctxbudget.pricing import ESTIMATOR_KINDS, choose_estimator
from ctxbudget.pricing.running_totals import VERSION
from tests.pricing.prices import price

CHAT = Format.OPENAI_CHAT
UNUSED_WINDOWS = count(123_457)
LONG = "Some words. " * 500


def name_of(kind):
    """A window that no other test has keeps the cache of estimators out of the way."""
    media_rules.rule_for.cache_clear()
    model = replace(lookup("gpt-4o"), context_window=next(UNUSED_WINDOWS))
    return choose_estimator(kind, model).name


@pytest.mark.parametrize("kind", ESTIMATOR_KINDS)
def test_a_change_of_media_overheads_or_rules_changes_the_estimators_name(kind, monkeypatch):
    names = [name_of(kind)]
    with monkeypatch.context() as changed:
        changed.setitem(media_rules._OVERHEADS, "openai", {"image": 99})
        names.append(name_of(kind))
        rules = [(*row, replace(rule, audio_per_second=1)) for *row, rule in media_rules._RULES]
        changed.setattr(media_rules, "_RULES", rules)
        names.append(name_of(kind))
    assert name_of(kind) == names[0]
    assert len(set(names)) == 3


def test_a_state_of_a_later_version_asks_for_the_whole_prompt():
    with pytest.raises(StaleTicketError, match="later release"):
        price(CHAT, {}, base=msgspec.msgpack.encode([VERSION + 1, "anything", bytes(600)]))
