"""Where the bundles of earlier releases look for the sidecar. Its handshake tells their users to install again."""

from backscroll.hosts.dsh.sidecar import DshSidecar

if __name__ == "__main__":
    DshSidecar.main()
