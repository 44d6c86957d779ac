"""What each model charges for media. The first row that matches a model is its rule."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.resources import files

from ctxbudget.core.conversation import Format, FormatId
from ctxbudget.models.geometry import (
    ByShape,
    Flat,
    GeminiCrops,
    Grid,
    ImageRule,
    OpenAITiles,
    Patches,
    Tiles,
)

# Keyed by the request's `detail` or media resolution; "" is the default.
ByDetail = Mapping[str, ImageRule]

# By rule name, then unit. Fitted by scripts/fit_media.py.
_OVERHEADS = json.loads(files(__package__).joinpath("data/overheads.json").read_bytes())
UNITS = ("image", "page", "pdf", "text", "audio")

_CAUTIOUS_IMAGE = Patches(28, most=2560)


@dataclass(frozen=True, slots=True)
class MediaRule:
    # Rules with one name share their fitted overheads.
    name: str
    image: ByDetail
    # What an image may cost on another host of the same model. The difference is margin.
    image_elsewhere: ImageRule | None = None
    # The picture of a PDF page. None where the host passes on only the text.
    page: ByDetail | None = None
    # With no `page`: whether the host still adds the pictures of pages that hold an image.
    shows_pictured_pages: bool = False
    # Tokens per o200k_base token of a document's text.
    text: float = 1.1
    reads_pdf_text: bool = True
    audio_per_second: float = 25
    # Audio is padded to whole steps of this many seconds.
    audio_step: float = 0
    # Whether the provider's input count includes the audio.
    audio_reported: bool = True
    # Video is sampled once a second.
    frame: ByDetail = field(default_factory=lambda: {"": Flat(260)})
    # How far above the rule an image or a clip may be, as a share of its price.
    doubt: float = 0.05
    # The tokens that frame each of UNITS. A PDF has them per page where pages are pictures.
    overheads: Mapping[str, int] = field(default_factory=dict)
    # The rule for a document whose citations are asked for, where that changes how it is read.
    when_cited: "MediaRule | None" = None


def _openai(image: ByDetail, doubt: float = 0.05) -> MediaRule:
    return MediaRule(
        "openai", image, text=1.0, audio_per_second=10, doubt=doubt, shows_pictured_pages=True
    )


def _openai_tiles(base: int, per_tile: int) -> MediaRule:
    return _openai({"": OpenAITiles(base, per_tile), "low": Flat(base)})


def _openai_patches(per_patch: float) -> MediaRule:
    return _openai({"": Patches(32, most=1536, per_patch=per_patch)})


_HIGH = Patches(32, most=2500, longest_edge=2048, per_patch=1.2)
_ORIGINAL = Patches(32, most=10_000, longest_edge=6000, per_patch=1.2)
_BY_DETAIL = {"low": replace(_HIGH, longest_edge=512), "high": _HIGH, "original": _ORIGINAL}

_CLAUDE = MediaRule(
    "claude", {"": Patches(28, most=1568, longest_edge=1568)}, page={"": Flat(1568)}, text=1.25
)
_CLAUDE_HIGH_RESOLUTION = replace(
    _CLAUDE, image={"": Patches(28, most=4784, longest_edge=2576)}, text=1.6
)
# Converse hands the oldest models only the text of a PDF, unless citations are on.
_CLAUDE_TEXT_ONLY = replace(_CLAUDE, name="claude-converse-text", page=None, when_cited=_CLAUDE)
# With citations it draws the pages at the model's highest resolution.
_CLAUDE_HIGH_RESOLUTION_ON_CONVERSE = replace(
    _CLAUDE_HIGH_RESOLUTION, when_cited=replace(_CLAUDE_HIGH_RESOLUTION, page={"": Flat(4784)})
)

_GEMINI_2_LEVELS = {"": Flat(258), "low": Flat(66)}
_GEMINI_2_5 = MediaRule(
    "gemini-2",
    {**_GEMINI_2_LEVELS, "high": GeminiCrops(258)},
    image_elsewhere=GeminiCrops(258),
    page=_GEMINI_2_LEVELS,
    reads_pdf_text=False,
    audio_per_second=32,
    frame={"": Flat(263), "low": Flat(71)},
)
_GEMINI_2_0 = replace(
    _GEMINI_2_5,
    image={**_GEMINI_2_LEVELS, "": GeminiCrops(258), "medium": Flat(258)},
    audio_per_second=25,
    audio_step=1,
    frame=_GEMINI_2_LEVELS,
)
_GEMINI_3_LEVELS = {"low": Grid(280), "medium": Grid(560), "high": Grid(1120)}
_GEMINI_3 = MediaRule(
    "gemini-3",
    {**_GEMINI_3_LEVELS, "": Grid(1120), "ultra_high": Grid(2240)},
    page={**_GEMINI_3_LEVELS, "": Grid(560)},
    reads_pdf_text=False,
    frame={"": Grid(70), "high": Grid(280)},
)

_MISTRAL = MediaRule(
    "mistral",
    {"": Patches(28, most=3025, longest_edge=1540, per_row=1)},
    audio_per_second=12.5,
    audio_step=30,
    audio_reported=False,
)
_PIXTRAL = replace(_MISTRAL, image={"": Patches(16, most=4096, longest_edge=1024, per_row=1)})
_QWEN = MediaRule(
    "qwen", {"": Patches(32, most=16_384, rounded=True)}, audio_per_second=13, doubt=0.15
)
_ROUNDED_28 = {"": Patches(28, most=16_384, rounded=True)}
_UNKNOWN = MediaRule("unknown", {"": _CAUTIOUS_IMAGE}, text=1.2, doubt=1.0)
# Hosts drop the images sent to a model that cannot see, or refuse the request.
_BLIND = replace(
    _UNKNOWN, image={"": Flat(0)}, image_elsewhere=_CAUTIOUS_IMAGE, frame={"": Flat(0)}
)

# Family, a pattern to find in the model's name, rule.
_RULES: tuple[tuple[str, str, MediaRule], ...] = (
    ("openai", r"4o-mini", _openai_tiles(2833, 5667)),
    ("openai", r"4\.1-mini", _openai_patches(1.62)),
    ("openai", r"4\.1-nano", _openai_patches(2.46)),
    ("openai", r"o4-mini", _openai_patches(1.72)),
    ("openai", r"gpt-5-nano", _openai_patches(1.5)),
    ("openai", r"gpt-5-mini|codex-mini|gpt-5\.[23]|gpt-5\.4-(?:mini|nano)", _openai_patches(1.2)),
    ("openai", r"gpt-5\.4", _openai({**_BY_DETAIL, "": _HIGH})),
    ("openai", r"gpt-5(?:\.1)?(?![.\d])", _openai_tiles(70, 140)),
    ("openai", r"gpt-[5-9]", _openai({**_BY_DETAIL, "": _ORIGINAL})),
    ("openai", r"\bo[13]\b", _openai_tiles(75, 150)),
    ("openai", r"computer-use", _openai_tiles(65, 129)),
    ("openai", r"", _openai_tiles(85, 170)),
    ("claude", r"claude-(?:[123]|instant|[a-z]+-4(?!-[7-9](?!\d)))", _CLAUDE),
    ("claude", r"", _CLAUDE_HIGH_RESOLUTION),
    ("gemini", r"gemini-2\.0", _GEMINI_2_0),
    ("gemini", r"gemini-[12]", _GEMINI_2_5),
    ("gemini", r"", _GEMINI_3),
    ("gemma", r"gemma-?[123]", MediaRule("gemma", {"": Flat(256)}, audio_per_second=6.25)),
    ("gemma", r"", MediaRule("gemma", {"": Grid(280)}, frame={"": Grid(70)})),
    ("mistral", r"pixtral", _PIXTRAL),
    ("mistral", r"", _MISTRAL),
    ("qwen", r"qwen-?2|qvq", replace(_QWEN, image=_ROUNDED_28, audio_per_second=25)),
    ("qwen", r"", _QWEN),
    ("llama", r"llama-?3", MediaRule("llama", {"": Tiles(560, 1601, most=3)}, doubt=0.3)),
    ("llama", r"", MediaRule("llama", {"": Tiles(336, 145, most=16)}, doubt=0.3)),
    ("grok", r"", MediaRule("grok", {"": Tiles(448, 256, most=6)}, doubt=0.5)),
    ("nova", r"nova-2", MediaRule("nova-2", {"": Flat(230)}, page={"": Flat(1300)}, doubt=0.5)),
    ("nova", r"", MediaRule("nova", {"": ByShape(1220, 2600)}, page={"": Flat(1300)}, doubt=0.3)),
    ("glm", r"", MediaRule("glm", {"": Patches(28, most=6144, rounded=True)}, doubt=0.3)),
    ("kimi", r"", MediaRule("kimi", {"": Patches(28, most=4096)}, doubt=0.3)),
    ("deepseek", r"vision|vl|ocr", _UNKNOWN),
    ("deepseek", r"", _BLIND),
    ("gpt-oss", r"", _BLIND),
)
_CLAUDE_BEFORE_4 = re.compile(r"claude-(?:[123]|instant)")


@lru_cache(maxsize=1024)
def rule_for(name: str, family: str, format: FormatId) -> MediaRule:
    rule = _matching_rule(name, family, format)
    if format is Format.BEDROCK_CONVERSE and rule is _CLAUDE_HIGH_RESOLUTION:
        rule = _CLAUDE_HIGH_RESOLUTION_ON_CONVERSE
    return _with_overheads(rule)


def _with_overheads(rule: MediaRule) -> MediaRule:
    cited = rule.when_cited and _with_overheads(rule.when_cited)
    return replace(rule, overheads=_OVERHEADS.get(rule.name, {}), when_cited=cited)


def _matching_rule(name: str, family: str, format: FormatId) -> MediaRule:
    if format is Format.BEDROCK_CONVERSE and _CLAUDE_BEFORE_4.search(name):
        return _CLAUDE_TEXT_ONLY
    for its_family, pattern, rule in _RULES:
        if its_family == family and re.search(pattern, name):
            # Chat Completions wraps a file in a prompt of its own; the Responses API does not.
            wraps_files = family == "openai" and format is Format.OPENAI_CHAT
            return replace(rule, name="openai-chat") if wraps_files else rule
    return _UNKNOWN


def at_detail(rules: ByDetail, detail: str) -> ImageRule:
    return rules.get(detail) or rules[""]
