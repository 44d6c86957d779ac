"""Which kind of failure a message describes.

Look-alikes borrow an overflow's words ("too many tokens", "request too large"), so the rules run
from the most telling to the least. Every gap in a pattern is bounded, which keeps matching linear.
"""

import re

from ctxbudget.core.usage import Clue, FailureKind


def _any_of(*patterns: str) -> re.Pattern[str]:
    """In a pattern, `~` stands for a short stretch of the same sentence."""
    return re.compile("|".join(patterns).replace("~", r"(?:[^.\n{}]|\.(?=\w)){0,70}?"))


OUTPUT_SETTING = (
    r"(?:max[_ -]?(?:new|output|completion|gen|generated)?[_ -]?(?:tokens(?:_to_sample)?|len\b)"
    r"|maximum (?:output |completion )?tokens (?:you requested|value)|num_predict)"
)
CONTEXT = (
    r"(?:context[_ -]?(?:length|window|size|limit)|max(?:imum)?[_ ](?:model|seq)[_ ]len(?:gth)?"
    r"|n_ctx|num_ctx|sequence length|(?:max|maximum|model|models) context)"
)
_INPUT = r"\b(?:prompt|inputs?|messages?|conversation|history|context|request|query|text)\b"
_PASSES = (
    r"(?:exceed|too (?:long|large|big|many)|(?:longer|larger|greater|more) than|overflow"
    r"|\b(?:over|above|beyond)\b)"
)

_QUOTA = _any_of(
    r"\bper[ _-]?(?:min|minute|hour|day|second|month)\b|\b(?:tpm|tpd|rpm|rpd|itpm|otpm)\b",
    r"tokens? ?/ ?(?:min|day)|(?:daily|weekly|monthly|hourly|usage|spend|spending) (?:\w+ )?limit",
    r"quota|than (?:the|your) (?:\w+ )?(?:tier|plan) allows|extra usage",
    r"billing|\btrial\b|allowance|remaining (?:\w+ )?(?:budget|balance|tokens)",
    r"credits?\b|can only afford|insufficient[ _](?:balance|funds)",
    r"tokens, please wait|too many requests|budget has been exceeded|限流|频率|余额|配额|额度",
)
# Gateways also put these names on errors that they pass on, so a plain overflow outranks them.
_THROTTLING = _any_of(r"rate[ _-]?limit|throttl|resource[ _](?:has been )?exhausted")

_BYTES = _any_of(
    r"\d ?(?:[kmg]i?b|(?:mega)?bytes)\b~(?:exceed|limit|max|too large)",
    r"too many (?:\w+ ){0,2}bytes",
    r"(?:exceed|limit|max|too large|larger than|上限|最大|超)~\d ?(?:[kmg]i?b|(?:mega)?bytes)\b",
    r"(?:entity|payload|body|content)[ _](?:size )?(?:is )?too[ _](?:large|big)|request_too_large",
    r"(?:payload|body)[ _]?(?:size|length)?~exceed|maximum (?:allowed )?number of bytes",
    r"request (?:size )?exceeds the maximum (?:allowed )?size|message larger than max|请求体",
)

_THINKING = _any_of(
    r"invalid signature in (?:redacted_)?thinking|invalid data in redacted_thinking",
    r"(?:thinking|reasoning)[ _](?:block|signature)s?~(?:cannot be modified|bound to|does not match"
    r"|no longer valid|is (?:invalid|not valid)|(?:prefix|conversation)~(?:changed|differ))",
    r"(?:prefix|conversation|history)~(?:changed|modified|differs)~(?:thinking|reasoning)",
    r"encrypted[ _]content~could not be (?:verified|decrypted)|invalid_encrypted_content",
)
_IMAGE_COUNT = _any_of(
    r"too many (?:\w+ )?images|too much media|many-image request",
    rf"(?:\d images|number of (?:\w+ )?images|image count)~(?:{_PASSES}|\bmax|limit|at most)",
    r"(?:at most|up to|maximum of|more than|limit of|max(?:imum)?) \d+ image(?:s\b|\(s\))",
    r"only (?:\w+ )?(?:one|a single|1) image\b",
    r"exceed~(?:number of images|image count|images (?:per|allowed|limit))",
)
_ONE_MEDIA = _any_of(
    rf"(?<!total )(?<!and )\b(?:image|pdf|document|audio|video)\b(?! and)~(?:{_PASSES})",
    r"maximum of \d+ pdf pages|image_too_large",
)
_ONE_TEXT = _any_of(
    r"(?:content|output|text|arguments)\W{1,3}string (?:too long|should have at most)",
    r"\b(?:single|one|each|individual) message\b~(?:exceed|too (?:long|large)|at most)",
    r"\bmessage (?:at index )?\d+ (?:is too (?:long|large)|exceeds)",
    r"\btool[ _](?:result|message)\b~(?:too (?:long|large)|exceeds)",
)
# Too much of something that removing history does not cure.
_ONE_SETTING = _any_of(
    r"\b(?:file content|tool (?:\w+ )?response|tool output)\b~exceeds? maximum allowed tokens",
    r"(?:string|array)[ _](?:too long|above_max_length)|should have at most \d",
    r"\b(?:name|description|id|schema|url|stop sequences?)\b (?:is )?too long",
    r"too many (?:tools|functions|documents|files)",
    r"budget_tokens|thinking[ _]?budget",
)
# Some other fault, in words that could pass for a size limit.
_NOT_ABOUT_SIZE = _any_of(
    r"(?:try again with|use|set) (?:a )?higher max|must be (?:greater|larger|more) than",
    r"(?:took|taking|takes|waited|waiting) too long|timed? ?out|deadline[ _]exceeded|out of memory",
    r"\b(?:access|auth\w{0,10}|bearer|api|jwt|refresh|session|security) token\b",
    r"(?<!input )(?<!prompt )(?<!total )(?<!max )\btoken (?:exceeds|(?:is )?too long)",
    r"in flight|(?:over|at) capacity|\bqueue\b|\bresponse (?:\w+ ){0,2}too (?:large|long|big)",
)

_OUTPUT_ALONE = _any_of(
    rf"{OUTPUT_SETTING}~(?:{_PASSES}|must be (?:less|at most|<|between|in\b|no )|should be"
    r"|above (?:the )?max|(?:valid|supported|allowed) range|out of range|less than or equal"
    r"|\d ?> ?\d|<= ?\d|范围|超过|不能大于)",
    rf"(?:range of|maximum value for) {OUTPUT_SETTING}",
    r"(?:output|completion) tokens? (?:maximum|limit)|at most \d+ (?:completion|output) tokens",
    r"exceed~maximum (?:allowed )?(?:number of )?(?:output|completion) (?:tokens|length)",
)
# With any of these, the output was refused for its sum with the input.
_INPUT_TAKES_PART = _any_of(
    r"\d (?:input|prompt) tokens|\d (?:tokens )?(?:in|from|of) (?:the |your )?"
    r"(?:messages|prompt|input|text input)",
    rf"(?:input|prompt|messages?)s?[ _]?(?:length|tokens?|token count|size)?(?: \(\d+\))? "
    rf"(?:\+|and|plus) (?:the |requested )?(?:{OUTPUT_SETTING}|output|completion)",
    rf"{OUTPUT_SETTING}(?: \(\d+\))? (?:\+|and|plus) (?:the )?(?:input|prompt)",
    r"- (?:input|prompt)_tokens|\d \+ \d+ >|(?:input|prompt)[ _](?:is )?too[ _]long",
)

# Only the context window is spoken of like this, whatever else the message mentions.
_CERTAIN_OVERFLOW = _any_of(
    rf"(?:{_PASSES}|\w ?>= |\d > )~{CONTEXT}",
    rf"{CONTEXT}~(?:exceed|overflow|is full|reached|too (?:small|short) (?:for|to)|not enough)",
    rf"{CONTEXT} (?:is|of) (?:only )?\d~(?:request|\bbut\b|however)",
    rf"(?:reached|fit(?:s)? (?:in|into|within)|out of (?:room in )?)~{CONTEXT}",
    rf"\d tokens~\bbut\b~{CONTEXT}",
    r"maximum (?:context|prompt|input) (?:length|size|window) (?:is|of) (?:only )?\d",
    r"prompt is too long",
)
_PLAIN_OVERFLOW = _any_of(
    # The server worked out the output's room as the window less the prompt.
    r"max_tokens must be at least 1, got -(?!1\b)\d",
    r"\b(?:prompt|input|conversation|context)[ _](?:is |was )?too[ _](?:long|large|big)",
    r"(?:longer|larger) than (?:the|this) model can|(?:no longer|not|doesnt) fits? in~window",
    r"too (?:large|long)\b.{0,80}?\bmax(?:imum)?(?: size)?(?: is|:)? \d+ tokens",
    r"context[_ ]?overflow|max_prompt_tokens_exceeded|reduce the length of the (?:messages|input)",
    r"(?:上下文|输入|提示词?|prompt ?)~(?:超过|超出|过长|超长|太长)|(?:超过|超出)~(?:上下文|token)",
)
_LIKELY_OVERFLOW = _any_of(
    rf"{_INPUT}~{_PASSES}~(?:tokens?\b|max(?:imum)? (?:allowed )?(?:\w+ )?length)",
    rf"{_INPUT}~(?:tokens?|length)\b~{_PASSES}",
    rf"{_INPUT}(?: \(\d+ tokens\))? (?:\w+ ){{0,3}}too long",
    r"too many (?:\w+ ){0,2}tokens|tokens?[ _]limit~(?:exceed|reached)|exceed~tokens?[ _]limit",
    r"(?:input|prompt|total)[ _]tokens?~(?:exceed|must be (?:<|less|at most))",
    r"(?:number of tokens|token count)~(?:exceed|cannot|too)",
    r"inputs (?:tokens \+|must have less than)|range of input length",
    r"(?:reduce|shorten) (?:the |your )?(?:length of (?:the |your )?)?(?:prompt|input|messages)",
    r"max(?:imum)? input tokens|more tokens than|token_quantity_exceeded",
)

# SDK exceptions give the status only in their text.
_STATUS_IN_TEXT = re.compile(r"(?:^|\b(?:code|status|error|http|status_code)\W{1,3})([45]\d\d)\b")


_LONG_CONTEXT = _any_of(
    r"(?:required|not (?:\w+ )?available|not enabled|upgrade)~(?:long|1m|extended)[ -]context",
    r"(?:long|1m|extended)[ -]context~(?:requires?|not (?:\w+ )?(?:available|enabled))",
)
_NAMES_THE_REQUEST = _any_of(
    r"\b(?:prompt|inputs?|messages|conversation|history|context|images?|thinking)\b",
    rf"request[ _](?:entity|body|payload|size|too)|message larger than|{OUTPUT_SETTING}",
)
_NO_USER_TURN = _any_of(r"no user (?:query|message) found")

# Causes that no smaller request cures. A refusal that names none of them may be about size.
_NAMES_A_CAUSE = _any_of(
    r"api[ _-]?key|credential|authenticat|authori[sz]|permission",
    r"content[ _-]?(?:policy|filter)|moderation|safety",
    r"\bmodel\b~(?:not (?:be )?found|not exist)|(?:unknown|invalid|unsupported) model",
    # A setting of the request, or one part of it.
    r"\b(?:temperature|top_[pk]|tool_choice|response_format|stream_options|reasoning_\w+)\b",
    rf"{OUTPUT_SETTING}|cache_control|logprobs|\bimage\b|field required|invalid value",
    r"\b(?:messages|input|contents|tools)(?:\.|\[)\d|\bparam: (?!null|none|messages|input)[a-z]",
    r"(?:unsupported|unknown|unrecognized|missing|required) (?:\w+ )?(?:parameter|field|argument)",
)


def status_of(status: int, text: str) -> int:
    stated = None if status else _STATUS_IN_TEXT.search(text)
    return int(stated[1]) if stated else status


def kind_of(status: int, text: str) -> tuple[FailureKind, Clue]:
    """The words decide. The status breaks ties, and speaks where the words say nothing."""
    if _CERTAIN_OVERFLOW.search(text):
        return _size_kind(status, text, overflow=True), Clue.NONE
    if _QUOTA.search(text):
        return FailureKind.RATE_LIMIT, _plan_clue(text)
    if not (overflow := _PLAIN_OVERFLOW.search(text)):
        if not _may_be_about_size(status, text):
            return FailureKind.RATE_LIMIT if status == 402 else FailureKind.OTHER, _other_clue(
                status, text
            )
        if found := _one_thing(text):
            return found
        throttled = status in (402, 429) or _THROTTLING.search(text)
        if throttled and not (_OUTPUT_ALONE.search(text) or _BYTES.search(text)):
            return FailureKind.RATE_LIMIT, _plan_clue(text)
        if _ONE_SETTING.search(text) or _NOT_ABOUT_SIZE.search(text):
            return FailureKind.OTHER, Clue.NONE
    kind = _size_kind(status, text, overflow=bool(overflow))
    unsure = kind in (FailureKind.OTHER, FailureKind.REQUEST_BYTES)
    return kind, _other_clue(status, text) if unsure else Clue.NONE


def _may_be_about_size(status: int, text: str) -> bool:
    """Whether loose words count. They do not for a refused key, nor for a failing server's load."""
    if status in (401, 402, 403):
        return bool(_THROTTLING.search(text))
    return status < 500 or bool(_NAMES_THE_REQUEST.search(text) or _THROTTLING.search(text))


def _one_thing(text: str) -> tuple[FailureKind, Clue] | None:
    """A failure that removing one kind of thing from the history cures."""
    if _THINKING.search(text):
        return FailureKind.THINKING_REFUSED, Clue.NONE
    if _IMAGE_COUNT.search(text):
        return FailureKind.TOO_MANY_IMAGES, Clue.NONE
    if _ONE_TEXT.search(text):
        return FailureKind.PART_TOO_LARGE, Clue.ONE_TEXT
    if _ONE_MEDIA.search(text) and "token" not in text and not _NOT_ABOUT_SIZE.search(text):
        in_bytes = _BYTES.search(text)
        return FailureKind.REQUEST_BYTES if in_bytes else FailureKind.PART_TOO_LARGE, Clue.ONE_MEDIA
    return None


def _size_kind(status: int, text: str, *, overflow: bool) -> FailureKind:
    if _OUTPUT_ALONE.search(text):
        if _INPUT_TAKES_PART.search(text):
            return FailureKind.CONTEXT_OVERFLOW
        return FailureKind.OUTPUT_LIMIT
    if "token" not in text and _BYTES.search(text):
        return FailureKind.REQUEST_BYTES
    if overflow or _LIKELY_OVERFLOW.search(text):
        return FailureKind.CONTEXT_OVERFLOW
    if status == 413 or _BYTES.search(text):
        return FailureKind.REQUEST_BYTES
    return FailureKind.OTHER


def _plan_clue(text: str) -> Clue:
    return Clue.LONG_CONTEXT if _LONG_CONTEXT.search(text) else Clue.NONE


def _other_clue(status: int, text: str) -> Clue:
    if _LONG_CONTEXT.search(text):
        return Clue.LONG_CONTEXT
    if _NO_USER_TURN.search(text):
        return Clue.NO_USER_TURN
    if status in (400, 413, 422) and not (_BYTES.search(text) or _NAMES_A_CAUSE.search(text)):
        return Clue.UNEXPLAINED
    return Clue.NONE
