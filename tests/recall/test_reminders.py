"""Which passages a typed message gets."""

from ctxbudget.recall.hidden import Hidden
from ctxbudget.recall.quoting import Quoter
from ctxbudget.recall.reminders import remind
from ctxbudget.recall.typed import find_typed
from tests.recall.histories import assistant, count, history_of, user

TALK = [turn for n in range(150) for turn in (user(f"Day {n} was long."), assistant("I see."))]
BOATS = [turn for n in range(20) for turn in (user("Yes."), assistant(f"A blue boat, no. {n}."))]


def passages_for(message, cut, shown=(), tokens=300):
    history = history_of(*cut, *shown, assistant(), user(message))
    hidden = Hidden(range(len(cut)), (), lambda _: [])
    options = {"whole_in_note": (), "recalled_before": (), "tokens": tokens, "count": count}
    recalled = remind(history, find_typed(history), hidden, **options)
    return Quoter(history).write(len(history) - 1, recalled)


def test_the_reply_to_a_question_that_matches_comes_before_weaker_matches():
    asked = [user("Where is the blue boat moored?"), assistant("At pier nine.")]
    cut = [*TALK, *asked, *TALK[:4], *BOATS]
    assert "pier nine" in passages_for("Where was the blue boat moored?", cut, tokens=70)


def test_a_statement_gets_only_the_place_that_it_names():
    cut = [*TALK, user("We saw a kingfisher."), assistant("Lucky."), *TALK[:4], *BOATS]
    found = passages_for("That kingfisher sat on the blue boat", cut)
    assert "We saw a kingfisher." in found
    assert found.count("A blue boat") <= 3


def test_a_question_about_what_is_still_shown_gets_fewer_passages():
    question, cut = "Which boat is blue?", [*TALK, *BOATS]
    fewer, all_of_them = passages_for(question, cut, BOATS[:2]), passages_for(question, cut)
    assert "A blue boat" in fewer
    assert count(fewer) <= 160 < 200 < count(all_of_them)
