"""Fit. `core.fitting` has the theory of the remedies, and `core.views` that of what is remembered.

| Module          | Job                                                                 |
|-----------------|---------------------------------------------------------------------|
| `messages`      | what Fit is asked and what it answers, as plain data                |
| `rounds`        | one call of Fit, from the request to its answer                     |
| `setting`       | what the parts of one call have in common                           |
| `ending`        | the answers, and committing the decision                            |
| `progress`      | what a fitting carries from one round to the next                   |
| `candidates`    | measuring the request under some edits, which commits nothing       |
| `remedies`      | choosing a view to start from, and applying remedies one by one     |
| `memory`        | what is drawn from the history that is cut, beside a summary        |
| `recalling`     | the last step, which puts passages of that history in               |
| `views`         | finding and keeping views, with the caller and on the shelf         |
| `summaries`     | starting a summary, and going on with it                            |
| `summary_calls` | the next summary requests, each of a size that its model takes      |
| `answers`       | reading and reporting what came of those calls                      |
| `version_1`     | the views that clients of release 0.1.0 saved                       |
"""
