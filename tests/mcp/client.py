"""Drives `odek mcp` with the official Python client. Usage: client.py ODEK"""

import asyncio
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def converse(server: StdioServerParameters, work: Path) -> None:
    async with stdio_client(server) as streams, ClientSession(*streams) as session:

        async def call(tool: str, **arguments: str) -> tuple[bool, str]:
            result: Any = (await session.call_tool(tool, arguments)).model_dump(by_alias=True)
            return bool(result["isError"]), result["content"][0]["text"]

        await session.initialize()
        names = {tool.name for tool in (await session.list_tools()).tools}
        assert {
            "shell",
            "read_file",
            "patch",
            "web_fetch",
        } <= names and "delegate_tasks" not in names, names
        assert not (await call("write_file", path="src/a", content="héllo"))[0]
        assert await call("shell", command="cat src/a") == (False, "héllo")
        assert (await call("read_file", path="absent"))[0]
        assert (work / "src/a").exists()


def main() -> None:
    odek = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as home:
        work, env = Path(home, "work"), {"HOME": home, "PATH": os.environ["PATH"]}
        work.mkdir()
        try:
            asyncio.run(
                converse(StdioServerParameters(command=odek, args=["mcp"], env=env, cwd=work), work)
            )
        finally:
            subprocess.check_output([odek, "daemon", "stop"], env=env)
    print("odek mcp works with the Python client")


if __name__ == "__main__":
    main()
