"""The dashboard for those who run agents: how full the windows are, and how well that is known."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from k8s.scripts.layout import Panel, assemble, distribution, figure, graph, quantiles
from k8s.scripts.promql import of_model, of_tenant, quantile, rate, share, total

PRESSURE = of_model("pressure_ratio")
OCCUPANCY = of_model("window_occupancy_ratio")
DECISIONS = of_model("decisions_total")
MEASUREMENTS = of_model("measurements_total")
FAILURES = of_model("provider_failures_total")
OVERFLOWS = FAILURES.where('kind="context_overflow"')
ERROR = of_model("estimate_error_ratio")
PROMPT_TOKENS = of_model("reported_tokens_total").where('kind!~"output|reasoning"')
# Every replica reports the same count, so they are merged by max before anything is added up.
LIVE = f"max by (namespace, tenant, pressure) ({of_tenant('live_sessions')})"
ANCHORED_SHARE = share(MEASUREMENTS, 'source="anchored"')
ALL_MODELS = " The model filter does not apply."


def build() -> Dashboard:
    return assemble(
        "ctxbudget-context-pressure",
        "ctxbudget / Context pressure",
        {
            "Overview": [_figures()],
            "How full the windows are": _fullness(),
            "What happens next": _outcomes(),
            "What Fit did": [_remedies(), _summaries()],
            "How good the estimates are": _accuracy(),
        },
    )


def _figures() -> list[Panel]:
    return [
        figure(
            "Live sessions",
            "Sessions with a recent verdict." + ALL_MODELS,
            f"sum({LIVE})",
            "short",
        ),
        figure(
            "Pressure, p90",
            "Nine prompts in ten are below this share of the compaction line.",
            quantile(0.9, PRESSURE),
            "percentunit",
            red_from=1,
        ),
        figure(
            "Anchored",
            "Verdicts that rest on a provider's count for the same session.",
            ANCHORED_SHARE,
            "percentunit",
        ),
        figure(
            "Overflows",
            "Prompts that a provider refused as too long, in the time range.",
            total(OVERFLOWS),
            "short",
            red_from=1,
        ),
    ]


def _fullness() -> list[list[Panel]]:
    pressure = "Prompt tokens over the compaction line. At 100% an agent is told to compact."
    occupancy = "Prompt tokens over the window. A model with an input cap overflows below 100%."
    partitions = rate(of_model("partition_tokens_total"), "partition")
    return [
        [
            distribution("Pressure", pressure, PRESSURE, "percentunit"),
            distribution("Occupancy", occupancy, OCCUPANCY, "percentunit"),
        ],
        [
            graph("Pressure quantiles", pressure, quantiles(PRESSURE), "percentunit", line_at=1),
            graph("Occupancy quantiles", occupancy, quantiles(OCCUPANCY), "percentunit"),
        ],
        [
            graph(
                "Live sessions by pressure",
                "By their last verdict: low below 50%, medium below 80%, high below 100%, then "
                "over." + ALL_MODELS,
                {"{{pressure}}": f"sum by (pressure) ({LIVE})"},
                "short",
                stacked=True,
                colors={"low": "green", "medium": "yellow", "high": "orange", "over": "red"},
            ),
            graph(
                "Pressure by tenant and model, p90",
                "Whose agents run closest to the compaction line.",
                {"{{tenant}} {{model}}": quantile(0.9, PRESSURE, "tenant", "model")},
                "percentunit",
                line_at=1,
            ),
            graph(
                "What fills the windows",
                "Tokens in the mean prompt, by part.",
                {"{{partition}}": f"{partitions} / scalar({rate(DECISIONS)})"},
                "short",
                stacked=True,
            ),
        ],
    ]


def _outcomes() -> list[list[Panel]]:
    other_failures = FAILURES.where('kind!="context_overflow"')
    return [
        [
            graph(
                "Decisions",
                "Verdicts a second. A client that sent only its new messages asks again on "
                "compact, to get the plan, and so is counted twice.",
                {"{{action}}": rate(DECISIONS, "action")},
                "reqps",
                stacked=True,
                colors={
                    "continue": "green",
                    "reduce_output": "yellow",
                    "compact": "orange",
                    "cannot_fit": "red",
                },
            ),
            graph(
                "Cache share of prompts",
                "Reported input tokens that the provider read from its prompt cache. Compacting "
                "and pruning lower it.",
                {"{{model}}": share(PROMPT_TOKENS, 'kind="cache_read"', "model")},
                "percentunit",
            ),
        ],
        [
            graph(
                "Provider overflows",
                "Prompts a minute that a provider refused as too long.",
                {"{{tenant}} {{model}}": f"60 * {rate(OVERFLOWS, 'tenant', 'model')}"},
                "opm",
            ),
            graph(
                "Other provider errors",
                "Errors a minute that harnesses reported and that compacting would not cure.",
                {"{{kind}}": f"60 * {rate(other_failures, 'kind')}"},
                "opm",
            ),
        ],
    ]


def _remedies() -> list[Panel]:
    remedies, freed = of_model("remedies_total"), of_model("freed_tokens_total")
    destructive = remedies.where('kind=~"results_blanked|turns_dropped"')
    colors = {"summarized": "green", "results_blanked": "orange", "turns_dropped": "red"}
    return [
        graph(
            "Remedies",
            "Changes a minute that Fit made so that a request would fit, by kind.",
            {"{{kind}}": f"60 * {rate(remedies, 'kind')}"},
            "opm",
            stacked=True,
            colors=colors,
        ),
        graph(
            "Tokens freed",
            "Tokens a minute that those changes took out of prompts.",
            {"{{kind}}": f"60 * {rate(freed, 'kind')}"},
            "short",
            stacked=True,
            colors=colors,
        ),
        graph(
            "History lost without a summary",
            "Times a minute that Fit blanked tool results or dropped turns, because summaries "
            "were off or kept failing.",
            {"{{tenant}} {{model}}": f"60 * {rate(destructive, 'tenant', 'model')}"},
            "opm",
        ),
    ]


def _summaries() -> list[Panel]:
    calls, views = of_model("summarizing_calls_total"), of_tenant("views_total")
    tokens = of_model("spent_tokens_total").where('purpose="summary"')
    observed = of_tenant("observed_remedies_total")
    return [
        graph(
            "Summary calls",
            "Calls a minute, by whether their summary was taken, or why not.",
            {"{{result}}": f"60 * {rate(calls, 'result')} > 0"},
            "opm",
            stacked=True,
            colors={"taken": "green"},
        ),
        graph(
            "Summary tokens",
            "Tokens a minute that those calls took.",
            {"{{kind}}": f"60 * {rate(tokens, 'kind')}"},
            "short",
            stacked=True,
        ),
        graph(
            "Views",
            "Times a minute that Fit reused an earlier fitting, prepared a summary in the "
            "background, applied a prepared one, or threw one away as its history had changed."
            + ALL_MODELS,
            {"{{outcome}}": f"60 * {rate(views, 'outcome')}"},
            "opm",
            colors={"reused": "green", "thrown_away": "red"},
        ),
        graph(
            "Remedies only observed",
            "Changes a minute that Fit would have made, had it not been told to observe."
            + ALL_MODELS,
            {"{{kind}}": f"60 * {rate(observed, 'kind')} > 0"},
            "opm",
            stacked=True,
        ),
    ]


def _accuracy() -> list[list[Panel]]:
    exceeded = rate(of_model("upper_bound_exceeded_total"), "model")
    return [
        [
            graph(
                "Anchored share",
                "What verdicts rest on: a provider's count (anchored), what earlier counts taught "
                "(calibrated), or the prompt alone (estimated).",
                {"{{source}}": f"{rate(MEASUREMENTS, 'source')} / scalar({rate(MEASUREMENTS)})"},
                "percentunit",
                stacked=True,
                colors={"anchored": "green", "calibrated": "blue", "estimated": "orange"},
            ),
            graph(
                "Anchor rejections by reason",
                "Each session starts with no_anchor, and each compaction brings "
                "generation_changed." + ALL_MODELS,
                {"{{reason}}": rate(of_tenant("anchor_rejections_total"), "reason") + " > 0"},
                "ops",
            ),
        ],
        [
            graph(
                "Estimate error",
                "How far the prediction was from the provider's count, by what it rested on.",
                {
                    "{{source}} p50": quantile(0.5, ERROR, "source"),
                    "{{source}} p90": quantile(0.9, ERROR, "source"),
                },
                "percentunit",
            ),
            graph(
                "Anchored error by model, p90",
                "A rise for one model means that its provider counts differently.",
                {"{{model}}": quantile(0.9, ERROR.where('source="anchored"'), "model")},
                "percentunit",
            ),
            graph(
                "Counts above the upper bound",
                "The bound is meant to hold 99 times in 100.",
                {"{{model}}": f"{exceeded} / {rate(ERROR.part('count'), 'model')}"},
                "percentunit",
                line_at=0.01,
            ),
        ],
    ]
