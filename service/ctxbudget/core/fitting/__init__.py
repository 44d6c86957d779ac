"""The rules that make a request fit, in plain data and in no wire format.

Theory of operation. The harness's history is never changed. A fitting only builds up `Edits`: a
description, by the indexes of that history's messages, of what to shorten, blank or replace. The
engine renders the edits into a body, measures it, and asks a `Chooser` for one more remedy, until
the provider would take the body or no remedy is left. The edits then become a view (`core.views`),
from which the next step starts.

One remedy needs a model: a summary. The service never calls a provider, so it hands the caller
requests to send, and a sealed continuation that holds the `Job` so far. The caller returns that
with the answers, and any replica goes on from there.

| Module          | Job                                                                  |
|-----------------|----------------------------------------------------------------------|
| `edits`         | what a fitting has decided, and what it reports                      |
| `choices`       | which remedy comes next; `verdicts.planner` says how deep a cut goes |
| `sizing`        | how far each message must shrink for some to fit an allowance        |
| `layout`        | the order of messages around a cut                                   |
| `texts`         | the words that are put into the agent's prompt                       |
| `job`           | a summary that is being written, in parts                            |
| `forms`         | the forms of a summary request, from the agent's own to the plainest |
| `summary_texts` | what a summariser is shown, and which answers count as a summary     |
| `setbacks`      | what follows when a summary call fails                               |
"""
