"""The words that a query treats specially: stop words, and English forms that no stemmer joins.

Published stop lists drop words such as "test", "name" and "problem", which are the subject of a question about code.
A lemmatiser's dictionary takes longer to load than a search takes.
"""

from backscroll.recall.terms import term

# Stop words say nothing of a question's subject. They are indexed, and count in an exact phrase.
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


# "What did I buy?" is answered by "I bought". Forms that are mostly another word, such as "left", are left out.
_FAMILIES = """
become became, begin began begun, bend bent, bleed bled, blow blew blown, break broke broken, bring brought,
build built, buy bought, catch caught, child children, choose chose chosen, come came, deal dealt, dig dug,
draw drew drawn, drink drank drunk, drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt,
fight fought, find found, flee fled, fly flew flown, foot feet, forget forgot forgotten, forgive forgave forgiven,
freeze froze frozen, give gave given, go went gone, grow grew grown, hang hung, hear heard, hide hid hidden, hold held,
index indices, keep kept, knife knives, lead led, learn learnt, lend lent, lose lost, make made, man men,
matrix matrices, mean meant, meet met, mouse mice, override overrode overridden, overwrite overwrote overwritten,
pay paid, rebuild rebuilt, rerun reran, rewrite rewrote rewritten, ride rode ridden, run ran, see saw seen, seek sought,
sell sold, send sent, shake shook shaken, shelf shelves, shoot shot, show shown, shrink shrank shrunk, sing sang sung,
sit sat, sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen, stick stuck, swim swam swum,
take took taken, teach taught, throw threw thrown, tooth teeth, understand understood, undo undid undone,
wake woke woken, wear wore worn, wife wives, win won, withdraw withdrew withdrawn, woman women, write wrote written
"""
_TERMS = [[term(form) for form in family.split()] for family in _FAMILIES.split(",")]

# By term, the terms of the word's other forms.
OTHER_FORMS = {form: [other for other in family if other != form] for family in _TERMS for form in family}
