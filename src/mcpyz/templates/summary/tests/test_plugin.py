import pytest
from mcp import MCPError

from mcpyz.testing import PROTOCOL_ERAS

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("era", PROTOCOL_ERAS)
async def test_it_lists_its_tool_and_summarizes(plugin, era):
    async with plugin.connect(era) as client:
        tools = (await client.list_tools()).tools
        result = await client.call_tool("summarize_json", {"json": '{"a":1,"b":[true,null]}'})

    assert [tool.name for tool in tools] == ["summarize_json"]
    assert result.structured_content == {"nodes": 5, "maxDepth": 2}


async def test_it_refuses_bad_input_without_repeating_it(plugin):
    async with plugin.connect() as client:
        result = await client.call_tool("summarize_json", {"json": "{hunter2"})

    assert result.is_error
    assert result.content[0].text == "Invalid JSON"
    assert "hunter2" not in plugin.stderr


async def test_an_unknown_tool_is_a_protocol_error(plugin):
    async with plugin.connect() as client:
        with pytest.raises(MCPError, match="Unknown tool"):
            await client.call_tool("summarise", {})
