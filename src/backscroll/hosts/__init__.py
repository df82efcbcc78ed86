"""The agents that Backscroll plugs into. `install`, `uninstall`, `doctor`, `hook` and `mcp` all read this table."""

from backscroll.hosts.claude_code import ClaudeCode
from backscroll.hosts.codex import Codex
from backscroll.hosts.opencode import OpenCode
from backscroll.hosts.pi import Pi
from backscroll.hosts.plugin import PluginHost

PLUGIN_HOSTS: dict[str, PluginHost] = {host.name: host for host in (ClaudeCode(), Codex(), Pi(), OpenCode())}
