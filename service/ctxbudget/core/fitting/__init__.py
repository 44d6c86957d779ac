"""The rules that make a request fit, in plain data and in no wire format.

Theory of operation. The request as it was sent is never changed. A fitting only builds up
`Edits`: a description, by the indexes of that request's messages, of what to shorten, blank or
replace. The engine renders the edits into a body, measures it as Decide would, and asks
`choices.next_edits` for one more remedy, until the verdict is to send it or no remedy is left.

One remedy needs a model: a summary. The service never calls a provider, so it hands the caller a
request to send, and a `Progress` that holds the edits and the summary so far. The caller returns
both, and any replica goes on from there.

| Module | Job |
|---|---|
| `edits` | what a fitting has decided, and what it reports |
| `choices` | which remedy comes next, and how far it goes |
| `pins` | which messages outlive a cut |
| `sizing` | how far each message must shrink for some messages to fit an allowance |
| `layout` | the order of messages around a summary |
| `progress` | the state between two rounds |
| `texts` | the words that are put into a prompt |
"""
