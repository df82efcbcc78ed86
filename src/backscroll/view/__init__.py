"""Writing a view as a valid request.

`rendering.fit` brings a view within its budget, and `writer.RequestWriter` writes it by the rules in `rules`.
"""
