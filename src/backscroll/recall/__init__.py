"""Getting history back: search terms, ranking, describe, expand, and the tool."""
