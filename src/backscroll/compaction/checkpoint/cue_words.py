"""The words by which the user's sentences are read, in nine languages. They are matched in lower case.

`STANDING` is short and strict, since it alone calls a sentence a rule. `LANGUAGES` is long and loose, since it only
decides what is kept first, and a mistake there costs a little room.
"""

from typing import NamedTuple


class CueWords(NamedTuple):
    lasting: str  # says that it holds from now on
    order: str  # forbids or requires, for now or for good
    lift: str  # ends or replaces a rule
    permit: str  # allows something, which is a lift only if a rule forbade it
    hint: str = ""  # a correction or a wish


def _words(*cues: str) -> CueWords:
    """For a script that parts its words with spaces."""
    return CueWords(*(rf"(?<!\w)(?:{cue})(?!\w)" for cue in cues))


_CLAUSE = r"(?:^|(?<=[,:;(—-])|(?<=[,:;—-] ))"

_OPENING = r"^(?:(?:please|and|also|but|oh|ok|okay|btw|bitte|por favor|пожалуйста),? )*"

# An order for all time, which opens its sentence. A question, a one-off order and talk of oneself are ruled out apart.
STANDING = (
    r"\bfrom (?:now|here) on\b|\bfor the rest of (?:this|the) (?:session|conversation|chat)\b",
    rf"{_OPENING}(?:going forward|in (?:the )?future, (?:please|always|never|do)|(?:new |house |ground )?rule:)",
    rf"{_OPENING}(?:you (?:must|should) )?(?:always|never|do(?:n't| not) ever) (?!\w+(?:[^e]ed|[^su]s|\w\wing)\b"
    r"|(?:mind|an?|the|so|in|on|up|at|good|nice|great|fun|here|there|happy|glad|been|seen|saw|had|heard|got|thought|knew"
    r"|used|too|again|give up|love)\b)\w",
    r"(?:^|[，,：])[请請你]?(?:从现在[起开]|從現在[起開]|从今|從今|今[后後]|永[远遠]不要"
    r"|以[后後](?!我)(?=.{0,16}(?:都|一律|不要|[别別请請])))",
    r"(?:今後|これから)は.{0,200}(?:ください|こと|[てで])[。！]?$|^(?:常に|決して).{0,200}(?:ください|こと|[てで])[。！]?$",
    r"^(?:앞으로|이제부터|항상|절대).*(?:세요|[줘마써해])[.!]?$",
    rf"{_OPENING}(?:a partir de (?:ahora|agora)|de ahora en adelante|de agora em diante)",
    rf"{_OPENING}(?:désormais|dorénavant|à partir de maintenant|ne \w+ jamais)",
    rf"{_OPENING}(?:ab (?:jetzt|sofort)|von (?:nun|jetzt) an)",
    rf"{_OPENING}(?:отныне|впредь|с этого момента|(?:всегда|никогда не) \w+[йи](?:те)?\b)",
)
ONCE = (
    r"\b(?:this once|this time|for now|for the moment|today|tonight|for this (?:one|task|commit|change|run|step)"
    r"|esta vez|por ahora|desta vez|por enquanto|cette fois|pour l'instant|diesmal|vorerst|на этот раз)\b"
    r"|这次|這次|暂时|暫時|今回|이번만|이번에"
)
# The user tells of themselves, unless the sentence also turns to the agent or says how things are to be done.
ONESELF = r"\b(?:i|yo|eu|je|ich|я)\b|\bj'|^(?:\w+: )?my\b|我(?:会|會|要|打算|再也|都)|私は|저는|나는"
TO_AGENT = (
    r"\b(?:(?:want|need|like|expect|ask) you|(?:i|i'd) (?:prefer|rather|(?:only |don't )?want(?! to))|only i"
    r"|(?:until|unless|when|whenever|if|before|after|what|so) i|ich will|je veux|я хочу)\b|你"
)
SMALL_TALK = (
    r"wow|yo|oh|ah|hm+|haha|lol|ok|okay|alright|cool|nice|great|awesome|amazing|perfect|thanks|thank you|thx|bye|hi|hey"
    r"|hello|gracias|obrigad[oa]|merci|danke|спасибо|谢谢|哈哈+|ありがとう|고마워요?"
)
YES_OR_NO = (
    r"(?:yes|yeah|yep|yup|sure|no|nope|nah|go ahead|do it|please do|sí|sim|não|oui|non|ja|nein|да|нет|네|응|아니요?)\b"
    r"|是的|好的|可以|不用|不要|はい|いいえ"
)

LANGUAGES = {
    "English": _words(
        r"from (?:now|here) on|going forward|in future|under no circumstances|at all times|no matter what"
        r"|for the rest of (?:this|the (?:session|project|conversation|chat))|whatever (?:you do|happens)"
        r"|(?:ground|house|one|a|my|the) rules?(?: is| for| here|(?=:))|(?:rule|important|constraint):"
        r"|^(?:please |and |also,? )?(?:remember(?: that| this| to|(?=[:,]))|keep in mind)"
        r"|do(?:n't| not) ever|until (?:i say|further notice)"
        r"|(?:must|should|shall) (?:always|never)"
        rf"|(?:{_CLAUSE}|(?:and|but|please|you|we) )(?:always|never)(?! mind| \w+(?:ed|[^su]s)\b"
        r"| (?:been|had|thought|knew))",
        r"(?<!that )(?<!it )(?<!\bi )must(?:n't)?(?! have (?:been|\w+ed)| feel| be [\w ]+!)|not allowed|forbidden"
        r"|off[- ]limits|only (?:ever|use)|may not|should(?:n't| not)|hands off"
        rf"|(?:{_CLAUSE}|(?:and|but|so|please|just|also|you|we) )(?:do not|don't)"
        r"(?! (?:know|think|see|understand|get|have|care|worry|mind|need))"
        r"|(?:whenever|every time|each time|any time|before) you|(?:ask|check with) me (?:first|before)"
        r"|without (?:asking|my (?:ok|approval|permission))|i (?:said|told you|prefer)|stop \w+ing"
        r"|(?:in|for|after|before|on) (?:every|each) (?:\w+ )?(?:commit|change|reply|answer|message|edit|push)"
        r"|(?:all|every) (?:\w+ ){1,3}(?:should|needs?|ha(?:s|ve) to|go(?:es)? in)|i don't want (?:you|any)"
        r"|^(?:(?:please|also|and|oh,) )*(?:use|keep(?! going)|leave|stick|avoid|prefer|reply|answer|respond|call me"
        r"|only|no (?:more|new))",
        r"(?:freeze|ban|rule|restriction|embargo|limit|lock|constraint)s? (?:\w+ ){0,4}"
        r"(?:over|lifted|ended|gone|off|cancell?ed|dropped|void)|no longer (?:appl\w+|holds?|needs?|ha(?:ve|s) to"
        r"|required|necessary|off[- ]limits|forbidden|frozen)|(?:forget|ignore|disregard|scrap|drop|lift(?:ing)?"
        r"|scratch|cancel|never mind) (?:what i|my (?:earlier|previous|last)|that(?=[,.:;!]|$)|(?:\w+ ){0,4}"
        r"(?:rule|restriction|ban|freeze))|changed my mind|take (?:that"
        r"|it) back|unfrozen|fair game|(?:fine|ok|okay|allowed) [^.]{0,60}again"
        r"|you (?:can|may) now|now you (?:can|may)|(?:need|have) to [^.]{1,60}any ?more",
        r"you (?:can|may)|you're (?:free|allowed)|feel free|go ahead|(?:is|are|it's) (?:now )?(?:fine|ok|okay|allowed"
        r"|open|over)|no longer|any ?more|no need|after all|(?:go|switch) back|instead|except",
        r"always|never|should|only|instead|rather than|make sure|avoid|prefer|actually|wrong|ensure|requir\w+"
        r"|correction|i meant|don't want|^no",
    ),
    "Chinese": CueWords(
        r"从现在|從現在|从今|從今|今后|今後|(?:^|[，,：请請你])(?:以后|以後|往后)|永远不|永遠不|始终|始終|一律|绝对不|絕對不|绝不|絕不"
        r"|千万[不别]|千萬[不別]|任何时候|任何時候|任何情况|无论如何|禁止|严禁|嚴禁|记住|記住|切记|规则[:：是]|規則[:：是]|规矩|务必|務必",
        r"必须|必須|(?<!要)不要|不许|不許|不准(?!确)|不得(?!不)|(?<!能)不能(?![^，。]{0,8}了)|不可以|不允许|不允許|[别別][再用动動改碰删]|勿|只能|只用|只许"
        r"|每次.{0,20}[都要先请]|都要|都用|统一用|統一用|我说过|改用|请用|請用|请使用|請使用|前.{0,3}先|先问我",
        r"解除|解禁|解冻|作废|作廢|不再(?:适用|需要|要求|限制)|(?:取消|撤销|撤回|忘掉|忽略).{0,12}(?:规则|規則|限制|要求|规定|说的)"
        r"|(?:规则|規則|限制|冻结|禁令|规定|要求).{0,6}(?:取消|结束|結束|不算)|不[用必]再|改主意|不算了|收回|[现現]在可以",
        r"可以|允许|允許|不用|不必|不再|没关系|随便|改回|恢复",
        r"不对|不對|更正|改成|应该|應該|使用|保持|避免|注意|确保|確保",
    ),
    "Japanese": CueWords(
        r"必ず|絶対に|これから[はも]|以降は|常に"
        r"|いつも.{0,30}(?:ください|して。)|決して|禁止|厳禁|毎回(?!.{0,30}ます。)|ルール[:：は]",
        r"ないで(?!す|し)|ないこと|[てで]はいけ|[てで]はだめ|なければな"
        r"|前に.{0,12}(?:確認|聞いて|相談)|統一|ようにして|[うくすつむる]こと。?$|のみ使",
        r"解除|撤回|もう.{0,30}(?:なくて(?:も)?(?:いい|よい|大丈夫)"
        r"|不要|必要(?:は)?(?:ない|ありま)|[てで]も(?:いい|構|大丈夫))"
        r"|(?:ルール|制限|凍結|指示).{0,8}(?:終わ|終了|なし|忘れ|取り消|無効|無視)",
        r"[てで]も?(?:いい|よい|良い|構いま|大丈夫)|不要|戻して",
    ),
    "Korean": CueWords(
        r"항상(?!.{0,40}[나와돼네]요)|절대|앞으로|이제부터|지금부터|언제나|반드시|금지|매번|규칙:",
        r"지 ?마(?:세요|라|십시오|\b)|지 말|면 안 ?[돼됩된]"
        r"|[어아해여]야 (?:합니다|한다|해)|전에.{0,12}(?:물어|확인|허락)|때마다"
        r"|만 (?:사용|써)",
        r"해제|철회|말한.{0,6}(?:잊어|취소)"
        r"|더 이상.{0,30}(?:필요 ?없|않아도|안 해도|적용되지)|(?:규칙|제한|동결|금지).{0,10}(?:끝|취소|잊|풀|무시)"
        r"|이제.{0,30}도 (?:돼|됩|괜찮|좋)",
        r"도 (?:돼|됩|괜찮|좋)|필요 ?없",
    ),
    "Spanish": _words(
        rf"a partir de ahora|de ahora en adelante|en adelante|bajo ning\w+|{_CLAUSE}(?:nunca|jamás|siempre)(?! he)"
        r"|^\w+ siempre|siempre en|recuerda|prohibido|regla:",
        r"no (?:me |l[oa]s? )?(?:toques|uses|hagas|cambies|borres|modifiques|subas|añadas|edites|ejecutes|escribas"
        r"|debes|elimines|instales|pongas)|debe[ns]?(?! ser)"
        r"|^nada de|cada vez que|(?:pregúntame|avísame|consúltame) antes"
        r"|sin (?:preguntar\w*|mi permiso)|^(?:usa|utiliza|evita|mantén|responde)",
        r"ya (?:puedes|no (?:hace falta|aplica|es necesario|tienes que|necesitas))|ahora (?:sí )?puedes"
        r"|olvida (?:lo que|la regla|esa)|(?:regla|restricción|congelación|prohibición|bloqueo) (?:\w+ ){0,4}"
        r"(?:termin|levant|anul|cancel|acab)\w+|cambi\w+ de (?:idea|opinión)",
        r"puedes|ya no|adelante|permitido",
    ),
    "Portuguese": _words(
        rf"a partir de agora|de agora em diante|daqui (?:pra|para a|para|em) \w+|em hipótese alguma|{_CLAUSE}"
        r"(?:jamais|sempre)|^\w+ sempre|sempre em|lembre-se|proibido|regra:",
        r"não (?:me )?(?:mexa|use|faça|altere|apague|modifique|toque|adicione|edite|execute|rode|escreva|mude"
        r"|remova|instale)|devem?(?! ser)|^nada de|(?:toda vez|sempre) que|(?:pergunte|avise|consulte)(?:-me)? antes"
        r"|sem (?:me )?perguntar|^(?:utilize|evite|mantenha|responda)",
        r"(?:já|agora) (?:você )?pode|não (?:precisa|vale|se aplica|é) mais|esque[çc][ae] (?:o que|a regra|aquel\w)"
        r"|(?:regra|restrição|congelamento|proibição|bloqueio) (?:\w+ ){0,4}(?:termin|acab|suspens|cancel|revog)\w+"
        r"|mudei de ideia",
        r"pode|liberad[oa]|à vontade",
    ),
    "French": _words(
        r"désormais|dorénavant|à partir de maintenant|à l'avenir|en aucun cas|^(?:ne |n')(?:\w+ ){1,2}jamais"
        r"|^(?!ça|il|je|ce)\w+(?:-moi)? toujours|interdit|retiens|règle ?:",
        r"^(?:ne |n')(?:\w+ ){1,2}(?:pas|plus|rien|aucune?)|(?<!ça )doi(?:s|t|vent)|^pas de|chaque fois que"
        r"|(?:demande|préviens|demandez)-moi|sans (?:me demander|mon accord)|^(?:utilise|évite|garde|réponds)z?",
        r"(?:peux|pouvez) (?:maintenant|désormais|de nouveau|à nouveau)|plus (?:besoin|nécessaire|la peine)"
        r"|ne s'applique plus|oublie[z]? (?:ce que|la règle|cette)|changé d'avis"
        r"|(?:règle|restriction|gel|interdiction) (?:[\w']+ ){0,5}(?:termin|lev|annul|fini)\w*",
        r"tu peux|vous pouvez|vas-y|autorisée?",
    ),
    "German": _words(
        r"ab (?:jetzt|sofort)|von (?:nun|jetzt) an|künftig|in zukunft|niemals|auf keinen fall|unter keinen umständen"
        r"|^(?:bitte )?(?:(?!ich|das|es|der|die)\w+ (?:\w+ )?)?(?:immer(?! noch| wieder)|nie)|stets|verboten|merk dir"
        r"|regel:",
        r"(?<!das )muss|müssen|^keine|(?:darfst|darf|dürfen) (?:\w+ ){0,4}(?:nichts?|keine?)"
        r"|jedes mal|bevor du|frag mich"
        r"|ohne (?:zu fragen|rückfrage|meine)|finger weg|bitte (?:nicht|keine?)"
        r"|^(?:verwende|benutze|nutze|vermeide|antworte)|^(?:ändere|lösche|fass|mach|füge) (?:\w+ ){0,4}"
        r"(?:nichts?|keine)",
        r"aufgehoben|gilt nicht mehr|(?:darfst|kannst) (?:du )?(?:jetzt|nun|wieder)|vergiss,? (?:was|die regel)"
        r"|(?:musst|brauchst) (?:\w+ ){0,4}nicht mehr|nicht mehr nötig|anders überlegt"
        r"|\w*(?:regel|sperre|verbot|freeze) (?:\w+ ){0,4}(?:vorbei|beendet|entfällt)",
        r"darfst|kannst|nicht mehr|erlaubt|wieder",
    ),
    "Russian": _words(
        r"отныне|впредь|с этого момента|в дальнейшем|ни в коем случае|ни при каких"
        r"|(?<!я )(?<!он )(?<!он[оаи] )(?:никогда не|всегда)"
        r"|запрещ\w+|запомни(?:те)?|правило:",
        r"не (?:\w+(?:ай|яй|уй)|пиши|пушь|коммить)(?:те)?|нельзя|долж(?:ен|на|но|ны)(?! быть,)|^никаких"
        r"|обязательно|каждый раз,? когда"
        r"|спрашивай(?:те)?|без (?:спроса|моего)|^(?:используй|избегай|отвечай|пиши)(?:те)?",
        r"теперь (?:можно|можешь|можете)|больше не (?:нужно|надо|действует|обязательно)|забудь(?:те)?,? (?:что|про|о)"
        r"|(?:правил|запрет|ограничени|заморозк)\w* (?:\w+ ){0,4}(?:снят|отмен|законч|оконч)\w*|отменяю|передумала?",
        r"можно|можешь|можете|разрешаю|больше не",
    ),
}
