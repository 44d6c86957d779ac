import base64
import io
import logging
import random
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from PIL import Image

from ctxbudget.core.conversation import Format, Media, MediaKind
from ctxbudget.core.usage import MAX_TOKENS
from ctxbudget.models import lookup
from ctxbudget.pricing.media import image_size, price_by_rule, price_media, silence_libraries
from tests.pricing import media_files as files
from tests.pricing.media_files import encoded

IMAGE, DOCUMENT, AUDIO, VIDEO = MediaKind
WORDS = "the quick brown fox " * 50  # 200 tokens


def price(model, kind, data=None, format=Format.NEUTRAL, **fields):
    """Without the fitted overheads, so that a refit moves no expectation."""
    media = Media(kind, None if data is None else encoded(data), **fields)
    return price_by_rule(media, replace(lookup(model).media_rule(format), overheads={}))


@pytest.mark.parametrize(
    ("model", "width", "height", "detail", "tokens"),
    [
        ("gpt-4o", 1024, 1024, "", 765),
        ("gpt-4o", 2048, 4096, "high", 1105),
        ("gpt-4o", 4096, 8192, "low", 85),
        ("gpt-4o-mini", 512, 512, "auto", 8500),
        ("gpt-5", 1024, 1024, "", 630),
        ("gpt-4.1-mini", 1024, 1024, "", 1659),  # 1,024 patches
        ("gpt-4.1-mini", 1800, 2400, "", 2353),  # 1,452 patches
        ("gpt-5.4", 3200, 3200, "high", 3000),
        ("gpt-5.4", 3200, 3200, "original", 12_000),
        ("claude-sonnet-4-5", 1000, 1000, "", 36 * 36),
        ("claude-sonnet-4-5", 4000, 4000, "", 39 * 39),
        ("claude-opus-4-7", 2356, 1530, "", 4675),
        ("gemini-2.0-flash", 384, 384, "", 258),
        ("gemini-2.0-flash", 960, 540, "", 7 * 258),
        ("gemini-2.5-flash", 960, 540, "", 258),
        ("gemini-3-pro-preview", 50, 50, "", 33 * 33),
        ("gemini-3-pro-preview", 5000, 5000, "low", 16 * 16),
        ("mistral-small-latest", 280, 140, "", 11 * 5),
        ("qwen3-vl-flash", 330, 330, "", 10 * 10),
        ("llama-4-scout", 672, 672, "", 5 * 145),
        ("gpt-oss-20b", 672, 672, "", 0),
    ],
)
def test_image_rules(model, width, height, detail, tokens):
    assert price(model, IMAGE, width=width, height=height, detail=detail).tokens == tokens


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *[(kind, {}) for kind in ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "AVIF")],
        ("WEBP", {"lossless": True}),
        ("WEBP", {"mode": "RGBA"}),
        ("JPEG", {"icc_profile": bytes(200_000)}),
    ],
)
def test_sizes_are_read_from_headers(kind, options):
    assert image_size(Media(IMAGE, encoded(files.image(301, 77, kind, **options)))) == (301, 77)


def test_base64_in_any_dress():
    data = files.image(301, 77, "JPEG", icc_profile=random.Random(1).randbytes(40_000))
    for text in (base64.encodebytes(data), base64.urlsafe_b64encode(data).rstrip(b"=")):
        assert image_size(Media(IMAGE, text.decode())) == (301, 77)


def test_only_the_header_is_decoded():
    small = encoded(files.image(1024, 1024).ljust(30_000, b"\0"))
    prices = {
        price_media(Media(IMAGE, data), lookup("gpt-4o"), Format.OPENAI_CHAT)
        for data in (small, small + "!" * 3_000_000)
    }
    assert [(each.tokens // 10, each.problem) for each in prices] == [(76, "")]


def test_fitted_overheads_are_added():
    media, model = Media(DOCUMENT, encoded(files.pdf(1))), lookup("gpt-4o")
    chat = price_media(media, model, Format.OPENAI_CHAT).tokens
    assert chat > price_media(media, model, Format.OPENAI_RESPONSES).tokens + 100


@pytest.mark.parametrize(
    ("model", "format", "per_page"),
    [
        ("claude-sonnet-4-5", Format.ANTHROPIC_MESSAGES, 1568 + 250),
        ("claude-3-7-sonnet", Format.BEDROCK_CONVERSE, 250),
        ("gpt-4o", Format.OPENAI_RESPONSES, 200),
        ("gemini-2.5-pro", Format.GEMINI, 258),
        ("gemini-3-flash", Format.GEMINI, 520),
    ],
)
def test_pdf_pages_and_their_text(model, format, per_page):
    for pages in (1, 30):
        priced = price(model, DOCUMENT, files.pdf(pages, WORDS), format)
        assert priced.tokens == pytest.approx(pages * per_page, rel=0.01)
        assert priced.problem == ""


def test_a_pdf_too_costly_to_read_gets_typical_text_and_a_wider_margin():
    costly = files.pdf(3, WORDS, commands=b"0 0 9 9 re f " * 2_000_000)
    started = time.process_time()
    typical = price("gpt-4o", DOCUMENT, pages=3)
    assert price("gpt-4o", DOCUMENT, costly) == typical._replace(problem="unreadable")
    assert time.process_time() - started < 1
    read = price("gpt-4o", DOCUMENT, files.pdf(3, WORDS))
    assert price("gpt-4o", DOCUMENT, costly).margin > read.margin


def test_a_very_long_pdf_is_priced_by_its_stated_pages():
    assert price("gemini-2.5-pro", DOCUMENT, files.pdf(700)).tokens == 700 * 258


@pytest.mark.parametrize(
    ("data", "tokens"),
    [
        (WORDS.encode(), 200),
        (WORDS.encode("utf-16"), 200),
        (WORDS.encode() * 2000, 400_000),
        (files.docx(WORDS), 200),
    ],
    ids=["utf-8", "utf-16", "sampled", "docx"],
)
def test_text_documents(data, tokens):
    assert price("gpt-4o", DOCUMENT, data).tokens == pytest.approx(tokens, rel=0.02)


@pytest.mark.parametrize("kind", [DOCUMENT, VIDEO])
def test_an_image_sent_as_something_else(kind):
    assert price("gpt-4o", kind, files.image(100, 100)).tokens == 255


@pytest.mark.parametrize(
    ("kind", "data", "mime_type", "tokens"),
    [
        (AUDIO, files.wav(8), "", 8 * 32),
        (AUDIO, files.wav(8)[:40] + b"\xff" * 4 + files.wav(8)[44:], "", 8 * 32),
        (AUDIO, files.aac(64), "", 64 * 32),
        (AUDIO, bytes(8 * 48_000), "audio/pcm;rate=24000", 8 * 32),
        (VIDEO, files.silent_mp4(10), "", 10 * 263),
        (VIDEO, files.webm(10, b"V_VP9"), "", 10 * 263),
        (VIDEO, files.webm(10, b"A_OPUS"), "", 10 * (263 + 32)),
    ],
    ids=["wav", "piped wav", "aac", "pcm", "mp4", "silent webm", "webm"],
)
def test_clips_by_length(kind, data, mime_type, tokens):
    priced = price("gemini-2.5-flash", kind, data, mime_type=mime_type)
    assert (priced.tokens, priced.problem) == (pytest.approx(tokens, abs=1), "")


def test_audio_that_the_provider_leaves_out_of_its_count_is_an_allowance():
    assert price("voxtral-small-latest", AUDIO, seconds=31)[:2] == (0, 750)


@pytest.mark.parametrize("kind", MediaKind)
def test_what_cannot_be_seen_gets_an_allowance_and_says_why(kind):
    for data, problem in ((None, "remote"), (bytes(90_000), "unreadable")):
        priced = price("claude-sonnet-4-5", kind, data)
        assert priced.problem == problem
        assert min(priced.tokens, priced.unseen) > 0


def test_a_locked_or_cut_off_pdf_is_priced_by_its_page_objects():
    for data in (files.pdf(7, password="x"), files.pdf(7).partition(b"xref")[0]):
        typical = price("gpt-4o", DOCUMENT, pages=7)
        assert price("gpt-4o", DOCUMENT, data) == typical._replace(problem="unreadable")


MODELS = ["gpt-4o", "gpt-5.5", "claude-opus-5", "gemini-2.0-flash", "gemini-3-pro", "nova-pro", "x"]


@pytest.mark.parametrize("model", MODELS)
def test_extreme_sizes(model):
    for width, height in ((1, MAX_TOKENS), (MAX_TOKENS, 1), (MAX_TOKENS, MAX_TOKENS), (1, 1)):
        assert 0 < price(model, IMAGE, width=width, height=height).tokens < 15_000
    assert price(model, DOCUMENT, pages=MAX_TOKENS).tokens == MAX_TOKENS
    for seconds in (float("inf"), float("nan"), -1.0, 1e-9):
        assert 0 < price(model, VIDEO, seconds=seconds).tokens <= MAX_TOKENS


def test_library_warnings_are_silenced():
    # In a process of its own, since pytest replaces the warning filters.
    script = (
        "from ctxbudget.core.conversation import Media, MediaKind\n"
        "from ctxbudget.pricing.media import image_size, silence_libraries\n"
        "silence_libraries()\n"
        f"image_size(Media(MediaKind.IMAGE, {encoded(files.image(9, 9, 'TIFF')[:30])!r}))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert run.stderr == b""


@pytest.mark.filterwarnings("ignore")
def test_damaged_files_are_priced_and_nothing_is_logged(caplog):
    silence_libraries()
    caplog.set_level(logging.DEBUG)
    rng = random.Random(1)
    samples = [(IMAGE, files.image(9, 9, kind)) for kind in ("PNG", "JPEG", "GIF", "TIFF", "WEBP")]
    samples += [(DOCUMENT, files.pdf(2, "words")), (DOCUMENT, files.docx("words"))]
    samples += [(AUDIO, files.wav(1)[:99]), (AUDIO, files.aac(1)), (VIDEO, files.silent_mp4(1))]
    problems = set()
    for kind, sample in samples * 60:
        data = bytearray(sample[: rng.choice([len(sample), rng.randrange(1, len(sample))])])
        for _ in range(3):
            data[rng.randrange(len(data))] = rng.randrange(256)
        priced = price(rng.choice(MODELS), kind, data)
        assert all(0 <= count <= MAX_TOKENS for count in priced[:3])
        problems.add(priced.problem)
    assert problems == {"", "unreadable"}
    assert caplog.records == []


@pytest.mark.parametrize("kind", MediaKind)
def test_text_that_is_not_base64(kind):
    for data in ("", "=", "A", "<redacted>", "\ud800é" * 9):
        assert price_media(Media(kind, data), lookup("x"), Format.GEMINI).tokens >= 0
        assert image_size(Media(kind, data)) is None


def test_openai_is_shown_a_picture_of_each_scanned_page_and_of_no_other():
    scan = io.BytesIO()
    first, *others = [Image.new("L", (850, 1100))] * 20
    first.save(scan, "PDF", save_all=True, append_images=others)
    assert price("gpt-4o", DOCUMENT, scan.getvalue()).tokens == 20 * 800
    assert price("gpt-4o", DOCUMENT, files.pdf(20)).tokens < 20
