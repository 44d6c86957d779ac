"""What is remembered of cut history without a model, in no wire format.

Theory of operation. Fit is sent the whole history, so what it cuts is still at hand, and nothing
needs storing. Three things are drawn from it, each within a share of the window:

1. The note that stands for a cut holds what the user typed, the plan, skills and notices.
2. It also holds an index of the paths and identifiers that the request no longer shows.
3. Passages are recalled: into the result of a `recall_history` call or, where the request lists no
   such tool, after a message that the user has just typed.

Each is chosen once and kept in the view, so the prefix that is sent changes only at a cut.

| Module | Job |
|---|---|
| `parts` | the texts of a message, and whose each is |
| `terms` | a text as the terms by which it is found |
| `skims` | what is cached of a message: its parts' outlines and its passages' terms, but no text |
| `frames`, `tools` | the tags around a text; the tools that recall, plan or load a skill |
| `history` | one request's messages, read only where they are needed |
| `typed` | which texts the user typed, and which a harness put in the user's role |
| `notices` | which of the harness's are not routine |
| `plans`, `names` | those sections of the note. The user's words are `core.verdicts.pins` |
| `hidden` | which of the history a request no longer shows |
| `search` | ranks passages |
| `answers` | answers the tool |
| `reminders` | chooses passages for a typed message |
| `due` | whether an appended step calls for passages |
| `quoting` | writes recalled passages out |
"""
