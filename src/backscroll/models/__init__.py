"""The summary model: its protocol, its failures, and clients for the two common APIs."""
