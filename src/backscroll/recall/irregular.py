"""English word forms that no stemmer joins: "What did I buy?" is answered by "I bought".

Forms that are mostly another word, such as "left", "bit" and "rose", are left out.
"""

from backscroll.recall.terms import term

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
