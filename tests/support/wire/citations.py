"""Anthropic's rule for citations: each points at a source that the request holds.

One that points at another source than it quotes is refused here too, though the provider may only be misled by it.
"""


def fault(body):
    seen = {"document": [], "search_result": [], "web_search_result": []}
    for at, message in enumerate(body["messages"]):
        for block in _blocks(message["content"]):
            if block.get("type") in seen:
                seen[block["type"]].append(block)
            elif block.get("type") == "text" and not all(_holds(one, seen) for one in block.get("citations") or ()):
                return f"messages.{at}: Invalid citation: the request does not hold its source at that index."
    return None


def _blocks(content):
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict):
            yield block
            yield from _blocks(block.get("content"))


def _holds(citation, seen):
    if citation["type"] == "web_search_result_location":
        return any(result["url"] == citation["url"] for result in seen["web_search_result"])
    kind = "search_result" if citation["type"] == "search_result_location" else "document"
    if not 0 <= citation[f"{kind}_index"] < len(seen[kind]):
        return False
    source = seen[kind][citation[f"{kind}_index"]]
    if kind == "search_result":
        return source["source"] == citation["source"]
    if citation["type"] == "char_location":
        text = source["source"].get("data", "")[citation["start_char_index"] : citation["end_char_index"]]
        if text.strip() != citation["cited_text"].strip():
            return False
    return source.get("title") == citation.get("document_title")
