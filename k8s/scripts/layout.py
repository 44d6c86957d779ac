"""The panels and the frame that all the dashboards use, on Grafana's SDK."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from k8s.scripts.promql import Metric, of_service, of_tenant, quantile, rate

Panel = stat.Panel | timeseries.Panel | heatmap.Panel
P = TypeVar("P", stat.Panel, timeseries.Panel, heatmap.Panel)

DATA_SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
GRID_COLUMNS = 24
TAG = "ctxbudget"


def _panel(panel: P, title: str, description: str, queries: Sequence[prometheus.Dataquery]) -> P:
    for letter, query in zip(ascii_uppercase, queries, strict=False):
        panel.with_target(query.ref_id(letter).datasource(DATA_SOURCE))
    return panel.title(title).description(description).datasource(DATA_SOURCE).height(8)


def _red_from(value: float | None) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(None, "green")]
    if value is not None:
        steps.append(model.Threshold(value, "red"))
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def figure(
    title: str, description: str, expr: str, unit: str, *, red_from: float | None = None
) -> stat.Panel:
    query = prometheus.Dataquery().expr(expr).instant()
    return (
        _panel(stat.Panel(), title, description, [query])
        .height(4)
        .unit(unit)
        .decimals(1 if unit in ("percentunit", "reqps", "s") else 0)
        .thresholds(_red_from(red_from))
        .graph_mode(styles.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def graph(
    title: str,
    description: str,
    queries: Mapping[str, str],
    unit: str,
    *,
    stacked: bool = False,
    line_at: float | None = None,
    colors: Mapping[str, str] | None = None,
) -> timeseries.Panel:
    """`queries` maps each legend to its PromQL, and `colors` a series' name to its colour."""
    targets = [
        prometheus.Dataquery().expr(expr).legend_format(legend).range()
        for legend, expr in queries.items()
    ]
    panel = (
        _panel(timeseries.Panel(), title, description, targets)
        .unit(unit)
        .min(0)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(
            common.VizTooltipOptions()
            .mode(styles.TooltipDisplayMode.MULTI)
            .sort(styles.SortOrder.DESCENDING)
        )
    )
    if stacked:
        panel.fill_opacity(50).stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL))
    if line_at is not None:
        dashed = common.GraphThresholdsStyleConfig().mode(styles.GraphThresholdsStyleMode.DASHED)
        panel.thresholds(_red_from(line_at)).thresholds_style(dashed).axis_soft_max(line_at)
    for series, color in (colors or {}).items():
        fixed = model.FieldColor(model.FieldColorModeId.FIXED, color)
        panel.override_by_name(series, [model.DynamicConfigValue("color", fixed)])
    return panel


def quantiles(histogram: Metric) -> dict[str, str]:
    return {f"p{percent}": quantile(percent / 100, histogram) for percent in (50, 90, 99)}


def distribution(title: str, description: str, histogram: Metric, unit: str) -> heatmap.Panel:
    query = (
        prometheus.Dataquery()
        .expr(rate(histogram.part("bucket"), "le"))
        .format(PromQueryFormat.HEATMAP)
        .legend_format("{{le}}")
        .range()
    )
    return (
        _panel(heatmap.Panel(), title, description, [query])
        .calculate(False)
        .max_data_points(100)
        .rows_frame(heatmap.RowsHeatmapOptions().layout(styles.HeatmapCellLayout.LE))
        .y_axis(heatmap.YAxisConfig().unit(unit))
        .cell_values(heatmap.CellValues().unit("reqps"))
    )


def _variable(label: str, metric: Metric) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(DATA_SOURCE)
        .query(f"label_values({metric}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        # This also matches a missing label, as `namespace` is outside Kubernetes.
        .all_value(".*")
        .current(model.VariableOption(True, ["All"], ["$__all"]))
    )


def assemble(
    uid: str, title: str, sections: Mapping[str, Sequence[Sequence[Panel]]]
) -> model.Dashboard:
    """Each section is lines of panels, and the panels of a line share its width."""
    others = dashboard.DashboardLink("ctxbudget").type(model.DashboardLinkType.DASHBOARDS)
    board = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags([TAG])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags([TAG]).include_vars(True).keep_time(True))
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(_variable("namespace", Metric("ctxbudget_rpcs_in_flight", ())))
        .with_variable(_variable("tenant", of_service("degraded_answers_total")))
        .with_variable(_variable("model", of_tenant("decisions_total")))
    )
    for heading, lines in sections.items():
        board.with_row(dashboard.Row(heading))
        for line in lines:
            for panel in line:
                board.with_panel(panel.span(GRID_COLUMNS // len(line)))
    built = board.build()
    for number, each in enumerate(built.panels or (), 1):
        each.id_val = number
    return built
