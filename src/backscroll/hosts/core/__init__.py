"""What every host's adapter shares: the contract, the sidecar, and a session's jobs and status."""
