"""Drives the Python client: a JSON command on each line in, a JSON answer on each line out."""

import asyncio
import inspect
import json
import os
import sys
from dataclasses import fields

import httpx2
from google.protobuf import json_format

from ctxbudget_client import (
    AsyncClient,
    Client,
    Format,
    Memory,
    OverBudgetError,
    Purpose,
    ServiceError,
    UnavailableError,
    recall_history,
    recall_tool,
)
from ctxbudget_client.v1 import budget_pb2 as pb


def edit(request, path, value):
    """In place. An index just past the end appends, and None removes."""
    for step in path[:-1]:
        request = request[step]
    if value is None:
        del request[path[-1]]
    elif isinstance(request, list) and path[-1] == len(request):
        request.append(value)
    else:
        request[path[-1]] = value


def as_json(message):
    return message and json_format.MessageToDict(message, preserving_proto_field_name=True)


async def settled(value):
    return await value if inspect.isawaitable(value) else value


async def one_by_one(events):
    for event in events:
        yield event


class Driver:
    def __init__(self, kind):
        self.kind, self.client, self.told = kind, None, []
        self.plain_http = (httpx2.Client if kind is Client else httpx2.AsyncClient)(timeout=60)

    async def connect(self, env, options):
        for name in [name for name in os.environ if name.startswith("CTXBUDGET_")]:
            del os.environ[name]
        os.environ.update(env)
        if self.client:
            await settled(self.client.close())
        self.client = self.kind(**options)

    async def open(self, id, format, options):
        self.session = self.client.session(id, format=Format[format], on_event=self.note, **options)
        self.decisions, self.told = [], []

    def note(self, event):
        if event.remedy:
            kind = pb.RemedyKind.Name(event.remedy.kind)
            what = {"observed" if event.observed else "remedy": kind}
        elif event.summary and event.summary.failure:
            what = {"summary": "failed"}
        elif event.summary:
            what = {"summary": "prepared" if event.summary.prepared else "made"}
        elif event.observed:
            what = {"observed": pb.Cause.Name(event.decision.cause)}
        else:
            what = {"action": pb.Action.Name(event.decision.action)}
        self.told.append({"session_id": event.session_id, **what})

    async def events(self):
        events, self.told = self.told, []
        return {"events": events}

    async def answered(self, status, body, **more):
        return {"status": status, "body": body, **more, **await self.events()}

    async def send(self, url, request):
        def call(fitted):
            return self.plain_http.post(url, json=fitted).raise_for_status()

        async def call_async(fitted):
            return (await self.plain_http.post(url, json=fitted)).raise_for_status()

        try:
            sent = self.session.send(request, call if self.kind is Client else call_async)
            response = await settled(sent)
        except httpx2.HTTPStatusError as error:
            response = error.response
        except httpx2.TransportError as error:
            return await self.answered(0, repr(error))
        except OverBudgetError as error:
            return await self.answered(error.status, error.body, budget=error.budget)
        return await self.answered(response.status_code, response.text)

    async def http_open(self, options, state=None, max_conversations=1000):
        self.memory, self.told = Memory(state=state, max_conversations=max_conversations), []
        self.http_client = self.client.http_client(
            memory=self.memory, on_event=self.note, **options
        )

    async def http(self, url, headers, body, timeout=600, read=True):  # noqa: ASYNC109
        request = self.http_client.build_request(
            "POST", url, headers=headers, content=body.encode(), timeout=timeout
        )
        try:
            async with asyncio.timeout(timeout):  # it can cancel only the asyncio client
                response = await settled(self.http_client.send(request, stream=not read))
        except (httpx2.TransportError, TimeoutError) as error:
            return await self.answered(0, repr(error))
        await settled(response.close() if self.kind is Client else response.aclose())
        fitted = response.headers.get("x-ctxbudget-fitted")
        text = response.text if read else ""
        return await self.answered(response.status_code, text, fitted=fitted)

    async def http_save(self):
        return {"state": self.memory.save()}

    async def flush(self):
        await settled(self.client.flush())

    async def close(self):
        await settled(self.client.close())

    async def recall_tool(self, format):
        return {"tool": recall_tool(Format[format]), "result": recall_history(query="ships")}

    async def decide(self, request=None, edits=()):
        self.request = self.request if request is None else request
        for path, value in edits:
            edit(self.request, path, value)
        decision = await settled(self.session.decide(self.request))
        self.decisions.append(decision)
        parts = {field.name: getattr(decision, field.name) for field in fields(decision)}
        unchecked = parts.pop("unchecked")
        return as_json(pb.DecideResponse(**parts)) | {"unchecked": unchecked}

    async def record(self, response, decision=None, purpose="ASSISTANT", background=False):
        decision = None if decision is None else self.decisions[decision]
        recorded = self.session.record(
            response, decision=decision, purpose=Purpose[purpose], background=background
        )
        return as_json(await settled(recorded))

    async def record_usage(self, tokens):
        return await self.record(pb.TokenUsage(uncached_input_tokens=tokens))

    async def record_error(self, status, body):
        error = pb.ProviderError(status=status, body=body.encode())
        return as_json(await settled(self.session.record_error(error)))

    async def record_stream(self, events):
        if self.kind is Client:
            return {"passed_on": len(list(self.session.record_stream(iter(events))))}
        return {"passed_on": len([e async for e in self.session.record_stream(one_by_one(events))])}

    async def compacted(self):
        self.session.compacted()
        return {"generation": self.session.generation}

    async def save(self):
        return {"state": self.session.save()}

    async def rpc(self, method, request):
        message = getattr(pb, method.title().replace("_", "") + "Request")()
        json_format.ParseDict(request, message)
        return as_json(await settled(getattr(self.client, method)(message)))


async def main(kind):
    driver = Driver(kind)
    while line := await asyncio.to_thread(sys.stdin.readline):
        command = json.loads(line)
        try:
            answer = await getattr(driver, command.pop("do"))(**command)
        except ServiceError as error:
            unavailable = isinstance(error, UnavailableError)
            answer = {"error": str(error), "code": error.code.value[0], "unavailable": unavailable}
        except (ValueError, TypeError) as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    asyncio.run(main({"sync": Client, "asyncio": AsyncClient}[sys.argv[1]]))
