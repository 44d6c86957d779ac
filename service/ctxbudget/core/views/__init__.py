"""What is remembered of a conversation's fitting, and which later requests it may serve.

Theory of operation. A harness sends its whole history at every step. A *view* holds the edits that
made that history fit, a summary among them, so that later steps send the same prefix and buy no
second summary. A summary is text from one conversation, so the rules here are mostly about whom it
must not reach.

| The request                                                    | The view serves it          |
|----------------------------------------------------------------|-----------------------------|
| begins with the covered messages, under the same context       | yes                         |
| differs only in parts that the summary was written without     | in the same session         |
| has had old results cleared, or has lost its front             | with proof                  |
| has another context: its system prompt or its tools            | with strong proof           |
| has had a covered message edited or deleted                    | no                          |

No view crosses tenants, hosts or named sessions.

Proof is the session's name, or an answer that this conversation was seen to gain. A shared opening
is there from the first request, so it proves nothing. The *trail* is what sees the gain: a note of
the last request, with no text, which also carries the session from one process to the next.

| Module      | Job                                                              |
|-------------|------------------------------------------------------------------|
| `history`   | a request's messages as digests, and the locks that they make    |
| `sealing`   | encrypting a record so that only those locks open it             |
| `comparing` | how a history differs from an earlier one                        |
| `trail`     | what the last request shows about this one                       |
| `view`      | the table above, and moving a view's indexes to a changed history |
"""
