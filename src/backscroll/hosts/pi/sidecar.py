"""The sidecar for pi: `python -m backscroll.hosts.pi.sidecar`."""

from backscroll.hosts.core.writing import WritingSidecar


class PiSidecar(WritingSidecar):
    TITLE, FORMAT, INSTALL_COMMAND = "pi", "pi", "backscroll install pi"


if __name__ == "__main__":
    PiSidecar.main()
