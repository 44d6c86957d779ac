import json
import subprocess

from mcp import ClientSession, StdioServerParameters, stdio_client

from ctxbudget_client import recall_history
from tests.proxy.process import COMMAND, environment


async def test_the_mcp_sdk_lists_the_tool_and_calls_it():
    server = StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], "mcp"], env=environment()
    )
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        (tool,) = (await session.list_tools()).tools
        assert tool.name == "recall_history"
        assert set(tool.input_schema["properties"]) == {"query", "ref"}
        result = await session.call_tool(tool.name, {"query": "password"})
        assert [block.text for block in result.content] == [recall_history()]


def test_a_bad_line_gets_an_error_and_the_server_goes_on():
    lines = [
        b"\xff not JSON",
        b"[]",
        b'{"method": "notifications/cancelled"}',
        b'{"id": 1, "method": "resources/list"}',
        b'{"id": 2, "method": "tools/call", "params": 7}',
        b'{"id": "last", "method": "ping"}',
    ]
    command = [*COMMAND, "mcp"]
    output = subprocess.check_output(command, input=b"\r\n".join(lines), env=environment())
    answers = [json.loads(line) for line in output.splitlines()]
    assert [(each["id"], each.get("error", {}).get("code")) for each in answers] == [
        (None, -32700),
        (None, -32600),
        (1, -32601),
        (2, -32602),
        ("last", None),
    ]
