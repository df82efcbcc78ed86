"""What a run configuration adds to each model call: the input filter, the overflow retry and the tool."""

import inspect
from collections.abc import Awaitable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, TypeVar

from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    FunctionTool,
    ModelRetrySettings,
    ModelSettings,
    RetryDecision,
    RetryPolicy,
    RetryPolicyContext,
    RunConfig,
    RunContextWrapper,
    Tool,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    handoff,
)
from agents.run_config import CallModelData, ModelInputData
from agents.tool_context import ToolContext

import backscroll
from backscroll.formats.fields import objects, string
from backscroll.formats.wire.blocks import for_user_role
from backscroll.history.events import RECALL_TOOL
from backscroll.integrations.openai_agents.conversation import Conversation
from backscroll.integrations.shared import MOVED_MEDIA, recall_definition

T = TypeVar("T")

_MAX_RETRIES = 100  # a run has one limit for all its agents, so the policy applies each agent's own


@dataclass
class _Call:
    given: CallModelData[Any]
    sent: ModelInputData
    has_overflowed: bool = False


# A retry policy is not told which call failed, but it runs in the task that ran the filter.
_call: ContextVar[_Call] = ContextVar("backscroll_call")


class Compaction:
    """The input filter of a run configuration, with the retry policy that goes with it."""

    def __init__(self, conversation: Conversation, base: RunConfig) -> None:
        self.conversation, self._base = conversation, base
        self._mcp_tools: dict[str, list[Tool]] = {}

    def run_config(self) -> RunConfig:
        retry = ModelSettings(retry=ModelRetrySettings(max_retries=_MAX_RETRIES, policy=self._retry))
        settings = (self._base.model_settings or ModelSettings()).resolve(retry)
        return replace(self._base, call_model_input_filter=self, model_settings=settings)

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        sent = await self._compacted(data)
        _call.set(_Call(data, sent))
        return sent

    async def _compacted(self, data: CallModelData[Any]) -> ModelInputData:
        given = data.model_data
        view = await self.conversation.view(
            data.agent,
            given.input,
            system=given.instructions,
            tools=await self._definitions(data),
            output_cap=self._settings(data.agent).max_tokens,
        )
        compacted = ModelInputData(input=_with_recalled_media_moved(view), instructions=given.instructions)
        then = self._base.call_model_input_filter
        return await _settled(then(replace(data, model_data=compacted))) if then else compacted

    async def _retry(self, failure: RetryPolicyContext) -> bool | RetryDecision:
        call = _call.get()
        record = await self.conversation.record(call.given.agent)
        if not call.has_overflowed and await record.report_overflow(failure.error):
            call.has_overflowed = True
            smaller = await self._compacted(call.given)
            # The runner does not filter again, but each attempt reads what the filter returned.
            call.sent.input, call.sent.instructions = smaller.input, smaller.instructions
            return RetryDecision(retry=True, delay=0, reason="compacted after an overflow")
        own = self._settings(call.given.agent).retry or ModelRetrySettings()
        attempt, limit = failure.attempt - call.has_overflowed, own.max_retries or 0
        if own.policy is None or attempt > limit:
            return False
        policy: RetryPolicy = own.policy
        return await _settled(policy(replace(failure, attempt=attempt, max_retries=limit)))

    def _settings(self, agent: Agent[Any]) -> ModelSettings:
        return agent.model_settings.resolve(self._base.model_settings)

    async def _definitions(self, data: CallModelData[Any]) -> list[Any]:
        """What is sent beside the input, to be counted. The filter is not shown it."""
        agent = data.agent
        if agent.mcp_servers and agent.name not in self._mcp_tools:  # listing may cost a request
            self._mcp_tools[agent.name] = await agent.get_mcp_tools(RunContextWrapper(data.context))
        definitions: list[Any] = [_definition(tool) for tool in (*agent.tools, *self._mcp_tools.get(agent.name, ()))]
        for target in agent.handoffs:
            way = handoff(target) if isinstance(target, Agent) else target
            definitions.append([way.tool_name, way.tool_description, way.input_json_schema])
        if (output := agent.output_type) not in (None, str):
            schema = output if isinstance(output, AgentOutputSchemaBase) else AgentOutputSchema(output)
            definitions.append(None if schema.is_plain_text() else schema.json_schema())
        return definitions


def _with_recalled_media_moved(view: list[Any]) -> list[Any]:
    """Send what recall gave back in a message after the results, since Chat Completions takes only text from a tool."""
    recalls = {item.get("call_id") for item in view if item.get("name") == RECALL_TOOL}
    sent: list[Any] = []
    for _, run in groupby(view, lambda item: string(item, "type").endswith("_output")):
        moved: list[Any] = []
        for item in run:
            blocks = objects(item, "output") if item.get("call_id") in recalls else []
            media = [block for block in blocks if block.get("type") != "input_text"]
            sent.append(item | {"output": "\n".join(b["text"] for b in blocks if b not in media)} if media else item)
            moved += map(for_user_role, media)
        if moved:
            sent.append({"role": "user", "content": [{"type": "input_text", "text": MOVED_MEDIA}, *moved]})
    return sent


def _definition(tool: Tool) -> Any:
    if not isinstance(tool, FunctionTool):
        return tool.name
    definition = [tool.name, tool.description, tool.params_json_schema]
    return None if tool.defer_loading else definition  # the search that loads it holds its definition


async def _settled(value: Awaitable[T] | T) -> T:
    return await value if inspect.isawaitable(value) else value


async def _recall(context: ToolContext[Any], arguments: str) -> str | list[object]:
    compaction = context.run_config and context.run_config.call_model_input_filter
    if not isinstance(compaction, Compaction):
        raise backscroll.InvalidInput(f"{context.tool_name} needs its session: pass run_config=session.run_config()")
    agent = context.agent if isinstance(context.agent, Agent) else None
    reply = await (await compaction.conversation.record(agent)).recall_with_media(arguments or "{}")
    return [ToolOutputText(text=reply.text), *map(_output, reply.attachments)] if reply.attachments else reply.text


def _output(attachment: backscroll.Attachment) -> ToolOutputImage | ToolOutputFileContent:
    if attachment.is_image:
        return ToolOutputImage(image_url=attachment.data_url)
    return ToolOutputFileContent(file_data=attachment.data_url, filename=attachment.filename)


# It finds its session through the run, so one agent can serve any number of them.
recall_tool = FunctionTool(
    *recall_definition(),
    on_invoke_tool=_recall,
    strict_json_schema=False,  # strict mode would make every optional argument required
)
