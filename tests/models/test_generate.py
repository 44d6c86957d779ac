from ctxbudget.models import lookup
from ctxbudget.models.tables import TokenLimits
from scripts.generate_catalogue import Correction, Listing, build_tables, read_corrections


def test_the_makers_higher_figure_is_the_general_one_and_a_reseller_keeps_its_own():
    models, by_host = build_tables(
        [
            Listing("openai", "gpt-9", 1_047_576, output_cap=32_768),
            Listing("openai", "gpt-9", 1_000_000),
            Listing("reseller", "gpt-9", 400_000, input_cap=272_000, output_cap=16_384),
            Listing("mirror", "gpt-9", 1_047_576),
        ]
    )
    assert models == {"gpt-9": TokenLimits(1_047_576, None, 32_768)}
    assert by_host == {("reseller", "gpt-9"): TokenLimits(400_000, 272_000, 16_384)}


def test_a_figure_that_leaves_out_the_output_is_an_input_cap():
    _, by_host = build_tables(
        [
            Listing("anthropic", "claude-opus-9", 1_000_000, output_cap=64_000),
            Listing("one", "claude-opus-9", 936_000, output_cap=64_000),
            Listing("two", "claude-opus-9", 200_000, output_cap=64_000),
            Listing("two", "claude-opus-9", 264_000),
        ]
    )
    assert list(by_host.values()) == [
        TokenLimits(1_000_000, 936_000, 64_000),
        TokenLimits(264_000, 200_000, 64_000),
    ]


def test_without_a_maker_each_host_has_one_vote():
    small = [Listing("small", "llama-9-8b", 8_192, output_cap=512)] * 5
    usual = [Listing(host, "llama-9-8b", 131_072) for host in ("one", "two")]
    assert build_tables(small + usual).models == {"llama-9-8b": TokenLimits(131_072)}


def test_only_a_snapshot_with_lower_limits_gets_its_own_row():
    models, _ = build_tables(
        [
            Listing("openai", "gpt-9", 128_000, output_cap=16_384),
            Listing("openai", "gpt-9-2030-01-01", 128_000, output_cap=4_096),
            Listing("openai", "gpt-9-2030-06-01", 128_000, output_cap=16_384),
        ]
    )
    assert {name: limits.output_cap for name, limits in models.items()} == {
        "gpt-9": 16_384,
        "gpt-9-2030-01-01": 4_096,
    }


def test_names_that_a_deployment_might_have_are_left_out():
    assert build_tables([Listing("gateway", "default", 8_192)]) == ({}, {})


def test_a_correction_replaces_what_the_catalogues_say():
    listed = Listing("mistral", "mistral-9", 1_000_000, output_cap=8_192)
    correction = Correction("mistral", ["mistral-9"], "its docs", context_window=200_000)
    assert build_tables([listed], [correction]).models == {"mistral-9": TokenLimits(200_000)}


def test_the_tables_hold_every_correction():
    for each in read_corrections():
        assert each.source.startswith("https://")
        for name in each.models:
            assert lookup(name, each.host).context_window == each.context_window
