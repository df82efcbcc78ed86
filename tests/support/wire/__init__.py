"""The three model APIs, as the scripted server reads and writes them."""

from tests.support.wire.anthropic import AnthropicMessages
from tests.support.wire.base import Wire
from tests.support.wire.openai_chat import OpenAIChat
from tests.support.wire.openai_responses import OpenAIResponses

WIRES: list[Wire] = [OpenAIChat(), OpenAIResponses(), AnthropicMessages()]
