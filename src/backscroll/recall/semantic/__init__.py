"""Search by meaning. Nothing here imports the `semantic` extra until a model is loaded."""
