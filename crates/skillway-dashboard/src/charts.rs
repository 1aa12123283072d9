//! Charts, as SVG without styles of its own. Each figure is also there as text.

use maud::{Markup, html};
use skillway_app::cost::Cost;
use skillway_app::report::grouped;

use crate::widgets::named;

/// Each series is its class and its name.
fn legend(series: &[(&str, &str)]) -> Markup {
    html! { ul.legend { @for (class, name) in series { li { i class=(class) {} (name) } } } }
}

/// A pair of bars for each of `servers`, on a scale that ends at `most`.
pub(crate) fn costs(servers: &[Cost], most: usize) -> Markup {
    let width = |tokens: usize| format!("{:.2}%", (tokens as f64 * 100.0 / most.max(1) as f64).max(0.4));
    html! {
        ul.bars {
            @for server in servers {
                @let direct = server.direct.unwrap_or_default();
                li {
                    a href=(named("/server", &server.name)) { (server.name) }
                    svg aria-hidden="true" {
                        rect.direct y="2" height="10" rx="2" width=(width(direct)) {}
                        rect.ours y="15" height="10" rx="2" width=(width(server.idle)) {}
                    }
                    span { span { (grouped(direct)) span.hidden { " as schemas, " } } strong { (grouped(server.idle)) span.hidden { " behind the gateway" } } }
                }
            }
        }
    }
}

pub(crate) fn costs_legend() -> Markup {
    legend(&[("direct", "Its schemas"), ("ours", "Behind the gateway")])
}

/// One span of time.
pub(crate) struct Column {
    /// The first series, and the second in front of it.
    pub values: [f64; 2],
    pub remark: String,
}

/// `top` names the largest value, and `start` the time at the left end.
pub(crate) fn columns(
    series: [(&str, &str); 2],
    columns: &[Column],
    top: impl Fn(f64) -> String,
    start: &str,
) -> Markup {
    let most = columns.iter().flat_map(|column| column.values).fold(0.0, f64::max);
    let step = 100.0 / columns.len() as f64;
    html! {
        figure.columns {
            (legend(&series))
            span.muted { (top(most)) }
            svg role="img" aria-label={(series[0].1) " over time, up to " (top(most))} {
                @for (at, column) in columns.iter().enumerate().filter(|(_, column)| column.values[0] > 0.0) {
                    g {
                        title { (column.remark) }
                        @for ((class, _), value) in series.iter().zip(column.values).filter(|(_, value)| *value > 0.0) {
                            @let height = (value * 100.0 / most).max(1.5);
                            rect class=(class) x=(format!("{:.2}%", at as f64 * step)) width=(format!("{:.2}%", step * 0.8))
                                y=(format!("{:.2}%", 100.0 - height)) height=(format!("{height:.2}%")) rx="1.5" {}
                        }
                    }
                }
            }
            figcaption.muted { span { (start) } span { "now" } }
        }
    }
}
