"""Words of a question that say nothing of its subject. They are indexed, and count in an exact phrase."""

_GRAMMAR = """
a about after again all already also although am among an and another any anyone anything are aren around as at be
because been before being between both but by can cannot could couldn d did didn do does doesn doing don during each
either else ever every few for from had has hasn have haven having he her here hers herself him himself his how however
i if in into is isn it its itself just ll m many may me might mine more most much must my myself no nor not of on once
one ones or other others our ours out over own re s same shall she should since so some someone something soon still
such t than that the their theirs them themselves then there these they this those though through to too under until up
us ve very was wasn we were weren what whatever when where whether which while who whom whose why will with would
wouldn yet you your yours
"""
# How a question is put: "I wonder, can you tell me...".
_ASKING = """
get got know maybe mention mentioned perhaps please really recall remember remind said say sure tell think thinking
told wonder wondering
"""
_CHINESE = "什么 怎么 哪个 哪里 哪些 我们 你们 是什 是不 不是 为什 一下 这个 那个 多少 是多 的是 请问 记得 还记 说过"

STOP_WORDS = frozenset(f"{_GRAMMAR} {_ASKING} {_CHINESE}".split())
