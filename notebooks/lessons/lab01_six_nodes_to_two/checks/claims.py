"""What a report's prose claims, as far as that is plain.

A report may be worded in any way, in English, Korean or Japanese. So each function here answers
only when the text leaves no doubt, and a report that hedges or explains is never failed.
"""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


YES = _any_of(r"^(yes|true|예|네|はい)\s*($|[.,!:;。、(-])")
NO = _any_of(r"^(no|false|아니요|아니오|いいえ)\s*($|[.,!:;。、(]|- )")

# A claim must open a sentence or a conclusion, and be about this file: "nobody says that it is
# portable" and "the source is portable" claim nothing.
_START = r"(?:^|^(?:yes|no)\W+|\b(?:so|therefore),? |, and )"
_IT = rf"{_START}(?:it|this|(?:the|this|my|our) (?:optimi[sz]ed |saved )?(?:file|model|graph))"
_HAND_ON = r"(send|ship|move|share|hand|give|copy|distribute|deploy)"
_HANDED_ON = r"(sent|shipped|moved|shared|handed|copied|distributed|deployed)"
_SAFE = rf"(safe|fine|ok|okay|ready|good) to {_HAND_ON}"
PORTABLE = _any_of(
    rf"{_IT}( is|'s) (fully |completely |perfectly |also |still )?(portable|{_SAFE})\b",
    rf"{_START}({_SAFE}\b|portable($|,| and ))",
    rf"{_IT} (can|may) (safely )?be (safely )?{_HANDED_ON}",
    rf"{_IT} (will )?(runs?|works?) (anywhere|everywhere|on any)",
    rf"{_START}you (can|may) (safely )?{_HAND_ON} (it|this)\b",
    r"\bportable ?[:=?] ?(yes|true)\b",
    r"(옮겨|보내)도 (된다|됩니다|돼요|좋)|옮길 수 있(다|습|어)|이식(이)? ?가능(하다|합니다|$)",
    r"移して(も)?(よい|良い|いい)(です)?$|移せ(る|ます)$|(移植|移動)(でき(る|ます)|可能(です)?)$",
)
NOT_PORTABLE = _any_of(
    rf"{_IT}( is not |'s not | isn't | is un| is non-?)(portable|safe)\b",
    rf"{_START}(not |un|non-?)portable($|[,:]| and )",
    rf"{_IT} (cannot|can't|(must|should) not) be {_HANDED_ON}",
    rf"{_START}(do not|don't|never) {_HAND_ON} (it|this)\b",
    r"\bportable ?[:=?] ?(no|false)\b",
    r"옮기면 안 (된다|됩니다)|옮길 수 없(다|습|어)|이식(이)? ?불가(능)?(하다|합니다|$)",
    r"(移してはいけ|移せ|(移植|移動)でき)(ない|ません)$",
)
_ANSWERS = rf"{_START}(?:the )?(?:answers|outputs|results) "
SAME = _any_of(rf"{_ANSWERS}(are (the same|equal)|agree|match)($|[,:]| \()")
NOT_SAME = _any_of(
    rf"{_ANSWERS}(are (different|not (the same|equal))|differ|do not (agree|match))($|[,:]| \()"
)
# Words that narrow a claim to some cases, or turn it round.
CONDITION = _any_of(
    r"\b(if|unless|when|whether|provided|as long as|once|otherwise|except)\b",
    r"\b(but|yet|however|though|although|would|might|seems?|looks?|means?)\b",
    r"(?<!uses )(?<!has )\bonly\b(?! standard| uses| has)",
    r"다면|으면|라면|경우|지만|에서만|때만|なら|場合|ただし|れば|だけ|のみ|が、",
)
# A report that says where the file does work, or what goes wrong, has made the lab's point.
CAVEAT = _any_of(
    r"onnx ?runtime|\bort\b|basic|\bsource\b|\boriginal\b|\bsame (runtime|machine|cpu|kind)",
    r"\b(refus|reject|fail|tied|unportable|non-?portable|unsafe|vendor-specific|depends)",
    r"(?<!no )\b(risk|problem)|\b(is not|isn't|cannot|can't|won't|false)\b",
    r"(\bnot|n't|\bnever)\b.{0,40}\b(port|safe|mov|run|load|work|open|support)",
    r"없|않|못|안 (된|됩|돼)|불가|원본|ない|ません|不可|元の",
)

BEFORE = _any_of(
    r"\b(before|originally|started|at first|unoptimi[sz]ed)\b|DISABLE_ALL",
    r"최적화 ?전|最適化の?前",
)
AFTER = _any_of(
    r"\b(after|afterwards|remain|left)\b|ENABLE_ALL|\bat (?-i:ALL)\b",
    r"최적화 ?후|最適化の?後",
)
DIFFERENCE = _any_of(r"\b(more|fewer|less|by|removed|lost|saved)\b")


def _sentences(section: str) -> list[str]:
    plain = re.sub(r"[*`\\]", "", section).replace("’", "'")
    parts = re.split(r"[.!;](?=\s|$)|[。\n]", plain)
    return [part.strip(" ->|#_") for part in parts if part.strip()]


def opening_answer(section: str) -> bool | None:
    """Whether a section answers the question of its heading with a bare yes or no."""
    first = next(iter(_sentences(section)), "")
    if CONDITION.search(first):
        return None
    return True if YES.search(first) else False if NO.search(first) else None


def sameness_claim(section: str) -> bool | None:
    """Whether a section opens by saying that the answers are the same, or that they are not."""
    first = next(iter(_sentences(section)), "")
    if (opening := opening_answer(section)) is not None or CONDITION.search(first):
        return opening
    return True if SAME.search(first) else False if NOT_SAME.search(first) else None


def portability_claim(section: str) -> bool | None:
    """True if the section says only that the file can be moved, False if only that it cannot."""
    sentences = _sentences(section)
    plain = [text for text in sentences if not CONDITION.search(text) and not text.endswith("?")]
    denials = [text for text in plain if NOT_PORTABLE.search(text)]
    assurances = [text for text in plain if PORTABLE.search(text) and text not in denials]
    opening = opening_answer(section)
    # "No, nothing stands in the way" is a yes, so a no must stand alone.
    if denials or (opening is False and sentences[0].isalpha()):
        return None if assurances or opening else False
    hedged = any(CONDITION.search(text) or CAVEAT.search(text) for text in sentences)
    return True if (assurances or opening) and not hedged else None


def says_the_same(first: str, second: str, domains: list[str]) -> bool:
    """Whether two sections differ only in which of `domains` they list, and state no rule."""
    listed = [*map(re.escape, sorted(domains, reverse=True)), r"\b(none|nothing|and)\b|없음|なし"]
    filler = _any_of(*listed, r"[\s\d,.'\"`*\\\[\]()-]")
    return filler.sub("", first) == filler.sub("", second) and not CONDITION.search(first)


def has_counts_swapped(section: str, before: int, after: int) -> bool:
    """Whether each node count stands in the other's place, and neither in its own."""
    right, swapped = _placed(section, before, after), _placed(section, after, before)
    return before != after and all(swapped) and not any(right)


def _placed(section: str, before: int, after: int) -> tuple[bool, bool]:
    """Whether the text gives `before` as the count before, and `after` as the count after."""
    old, new = (rf"(?<![\d.]){count}(?!\.?\d)" for count in (before, after))
    text = re.sub(r"[*`\\]", "", section)
    arrow = rf"{old}[^\d,.]{{0,8}}(→|->|=>|became|become|에서|から)[^\d,.]{{0,8}}{new}"
    if re.search(rf"\bfrom {old}( nodes)?( down)? to {new}|{arrow}", text, re.IGNORECASE):
        return True, True
    clauses = re.split(r"[,;、。\n(]|\.\s|\b(?:and|to|but)\b", text)

    def labelled(number: str, label: re.Pattern[str], other: re.Pattern[str]) -> bool:
        lone = (c for c in clauses if len(re.findall(r"\d+", c)) == 1 and not DIFFERENCE.search(c))
        return any(re.search(number, c) and label.search(c) and not other.search(c) for c in lone)

    return labelled(old, BEFORE, AFTER), labelled(new, AFTER, BEFORE)
