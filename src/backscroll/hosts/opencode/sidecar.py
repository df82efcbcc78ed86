"""The sidecar for OpenCode: `python -m backscroll.hosts.opencode.sidecar DATABASE`."""

from typing import ClassVar

from backscroll.hosts.core.writing import WritingSidecar


class OpenCodeSidecar(WritingSidecar):
    TITLE, FORMAT, INSTALL_COMMAND = "OpenCode", "opencode", "backscroll install opencode"
    STATUSES: ClassVar[dict[str, int]] = {"ContextOverflowError": 413, "ProviderAuthError": 401}


if __name__ == "__main__":
    OpenCodeSidecar.main()
