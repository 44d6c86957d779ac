"""The dashboard for those who pay: what is spent, on what, and how the budgets stand."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from k8s.scripts.layout import Panel, assemble, figure, graph
from k8s.scripts.promql import Metric, of_model, of_tenant, rate, share, total

USD = of_model("spent_usd_total")
TOKENS = of_model("spent_tokens_total")
INPUT = TOKENS.where('kind!="output"')
CACHE_READ = 'kind="cache_read"'
SUMMARIES = 'purpose="summary"'
BUDGET_USED = of_tenant("budget_used_ratio")
ALL_MODELS = " The model filter does not apply."


def build() -> Dashboard:
    return assemble(
        "ctxbudget-spend",
        "ctxbudget / Spend",
        {
            "Overview": [_figures()],
            "Who spends, and on what": _spending(),
            "Budgets": _budgets(),
            "What the dollars leave out": [_gaps()],
        },
    )


def _per_hour(counter: Metric, *by: str) -> str:
    return f"{rate(counter, *by)} * 3600"


def _figures() -> list[Panel]:
    return [
        figure(
            "Dollars spent",
            "In the time range, as Prometheus estimates it. `ctxbudget spend` is exact.",
            total(USD),
            "currencyUSD",
        ).decimals(2),
        figure(
            "Tokens spent",
            "Input, cached or not, plus output, in the time range.",
            total(TOKENS),
            "short",
        ).decimals(1),
        figure(
            "Input read from cache",
            "Its share of all input in the time range.",
            f"{total(INPUT.where(CACHE_READ))} / {total(INPUT)}",
            "percentunit",
        ),
        figure(
            "Spent on summaries",
            "Their share of all tokens in the time range.",
            f"{total(TOKENS.where(SUMMARIES))} / {total(TOKENS)}",
            "percentunit",
        ),
    ]


def _spending() -> list[list[Panel]]:
    def dollars(title: str, description: str, label: str) -> Panel:
        queries = {"{{" + label + "}}": f"{_per_hour(USD, label)} > 0"}
        return graph(title, description, queries, "currencyUSD", stacked=True)

    return [
        [
            dollars("Dollars an hour, by tenant", "Who spends.", "tenant"),
            dollars("Dollars an hour, by model", "At list prices, or the config's.", "model"),
            dollars(
                "Dollars an hour, by purpose",
                "The agents' own calls, summaries, and other side calls.",
                "purpose",
            ),
        ],
        [
            graph(
                "Tokens an hour, by kind",
                "The four kinds do not overlap.",
                {"{{kind}}": _per_hour(TOKENS, "kind")},
                "short",
                stacked=True,
            ),
            graph(
                "Share of input read from cache",
                "A fall means that prompts' beginnings keep changing, and each step costs more.",
                {"{{tenant}} {{model}}": share(INPUT, CACHE_READ, "tenant", "model")},
                "percentunit",
            ).max(1),
            graph(
                "The costliest active session",
                "All that it has spent. `ctxbudget top --by spend` names it." + ALL_MODELS,
                {"{{tenant}}": f"max by (tenant) ({of_tenant('top_session_usd')})"},
                "currencyUSD",
            ),
        ],
    ]


def _budgets() -> list[list[Panel]]:
    refusals = rate(of_tenant("budget_refusals_total"), "tenant", "budget", "reason")
    warnings = rate(of_tenant("budget_warnings_total"), "tenant", "budget")
    return [
        [
            graph(
                "Budgets used",
                "For a budget of each session or label, the fullest that is active." + ALL_MODELS,
                {"{{tenant}} {{budget}}": f"max by (tenant, budget) ({BUDGET_USED})"},
                "percentunit",
                line_at=1,
            ),
            graph(
                "Calls over budget",
                "Those refused, by reason, and those that a budget only warned of." + ALL_MODELS,
                {
                    "{{tenant}} {{budget}}: {{reason}}": f"{refusals} > 0",
                    "{{tenant}} {{budget}}: warned": f"{warnings} > 0",
                },
                "reqps",
            ).no_value("None"),
        ]
    ]


def _gaps() -> list[Panel]:
    def gap(title: str, description: str, name: str, red_from: int | None) -> Panel:
        text = f"{description} In the time range.{ALL_MODELS}"
        return figure(title, text, total(of_tenant(name)), "short", red_from=red_from)

    return [
        gap(
            "Tokens with no price",
            "Give their models a `price` in the config.",
            "unpriced_tokens_total",
            1,
        ),
        gap(
            "Tokens estimated",
            "Charged by our own count, as the provider reported no usage.",
            "estimated_tokens_total",
            None,
        ),
        gap(
            "Calls never reported",
            "Their reservations expired, as when a client crashes.",
            "expired_reservations_total",
            None,
        ),
        gap(
            "Reports dropped",
            "They could not be stored before their time or their queue ran out.",
            "dropped_reports_total",
            1,
        ),
    ]
