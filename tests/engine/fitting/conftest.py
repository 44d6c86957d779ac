import uuid

import pytest


@pytest.fixture
def caller(new_agent):
    """An agent that leaves the model to `fit`. A host of its own keeps learned limits apart."""

    def make(window=8_000, **fields):
        agent = new_agent(context_window=window, host=f"{uuid.uuid4().hex}.test", **fields)
        if "model" not in fields:
            del agent.fields["model"]
        return agent

    return make
