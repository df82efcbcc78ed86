"""The messages of providers' APIs."""
