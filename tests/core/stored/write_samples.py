"""Stores what this release writes: python -m tests.core.stored.write_samples FILE

Run it once for each release that adds to the records, and never over a released sample.
"""

import json
import sys
from base64 import b64encode
from pathlib import Path

import redis

from ctxbudget.core.conversation import Format
from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import Agent
from tests.support.bodies import make_body
from tests.support.redis_servers import RedisServer
from tests.support.replicas import Replica

MODEL = "gpt-5"


def write(path):
    with RedisServer() as server, Replica(redis_url=server.url) as replica:
        agent = Agent(replica, session_id="sample", model=MODEL, labels={"team": "search"})
        for voter in range(3):
            Agent(replica, session_id=f"voter-{voter}", model=MODEL).anchor(11_000, at=10_000)
        agent.anchor(11_000, at=10_000)
        agent.anchor(22_000, at=20_000)
        agent.record(agent.decide(21_000), 90_000)
        agent.record_error(agent.decide(150_000), "Your input exceeds the context window.")
        stated = "This model's maximum context length is 180000 tokens."
        agent.record_error(agent.decide(190_000), stated)
        body = make_body(Format.OPENAI_RESPONSES)
        chained = Agent(replica, session_id="chained", model=MODEL)
        decided = chained.decide((Format.OPENAI_RESPONSES, body))
        chained.record(decided, decided.measurement.tokens)
        for witness in range(2):
            hosted = Agent(replica, session_id=f"hosted-{witness}", model=MODEL, host="a.example")
            usage = pb.TokenUsage(uncached_input_tokens=1_500, cache_read_tokens=1_200)
            hosted.record(hosted.decide(1_400), usage=usage)
            hosted.record_error(hosted.decide(9_000), "At most 4 image(s) may be provided.")
            hosted.record_error(hosted.decide(9_000), "messages.3: image exceeds 5 MB maximum")
        unknown_field = {"messages": [{"role": "user", "content": "Hello."}], "notes": "a b " * 500}
        noted = Agent(replica, session_id="noted", model=MODEL)
        noted_decision = noted.decide((Format.OPENAI_CHAT, unknown_field))
        agent.inspect()
        client = redis.Redis.from_url(server.url)
        kinds = (b":state", b":last", b":model")
        keys = sorted(key for key in client.scan_iter() if key.endswith(kinds))
        sample = {
            "records": {key.decode(): b64encode(client.get(key)).decode() for key in keys},
            "ticket": b64encode(decided.ticket).decode(),
            "ticket_tokens": decided.measurement.local_tokens,
            "noted_ticket": b64encode(noted_decision.ticket).decode(),
            "noted_tokens": noted_decision.measurement.local_tokens,
        }
    Path(path).write_text(json.dumps(sample, indent=1) + "\n")


if __name__ == "__main__":
    write(sys.argv[1])
