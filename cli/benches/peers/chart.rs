//! Draws the times of egs and of the tools that it is compared with as an SVG bar chart.

use crate::results::{Change, Results, Tool, Work, format_number, median, range};

const CHARTED: [Work; 7] = [
    Work::Install,
    Work::InstallThreeClusters,
    Work::Upgrade(Change::Worker),
    Work::Destroy,
    Work::DestroyKeeping,
    Work::NoChange,
    Work::LargeManifest,
];
const ROW_HEIGHT: f64 = 20.0;
const BARS_X: f64 = 170.0;
const LONGEST_BAR: f64 = 460.0;
const STYLE: &str = "text{font:13px sans-serif;fill:#1f2328}.work{font-weight:bold}.egs{fill:#0969da}.peer{fill:#afb8c1}\
                     line{stroke:#1f2328}";

/// Renders the chart. Each operation has its own scale. A bar shows the median, and the line across it shows the range.
pub fn svg(results: &Results) -> String {
    let (mut shapes, mut y) = (Vec::new(), 0.0);
    for work in CHARTED {
        let rows = Vec::from_iter(results.0.iter().filter(|((done, _), _)| *done == work));
        let Some(longest) = rows.iter().map(|(_, samples)| range(samples, |it| it.seconds).1).reduce(f64::max) else {
            continue;
        };
        y += ROW_HEIGHT * 1.4;
        shapes.push(format!(r#"<text class="work" x="12" y="{y:.0}">{work}</text>"#));
        for ((_, tool), samples) in rows {
            y += ROW_HEIGHT;
            let (seconds, (min, max)) = (median(samples, |it| it.seconds), range(samples, |it| it.seconds));
            let [width, from, to] = [seconds, min, max].map(|seconds| seconds / longest * LONGEST_BAR);
            let (class, top, middle) = (if *tool == Tool::Egs { "egs" } else { "peer" }, y - 12.0, y - 5.0);
            let (from, to) = (BARS_X + from, BARS_X + to);
            shapes.extend([
                format!(r#"<text x="24" y="{y:.0}">{tool}</text>"#),
                format!(r#"<rect class="{class}" x="{BARS_X}" y="{top:.0}" width="{width:.0}" height="14"/>"#),
                format!(r#"<line x1="{from:.0}" x2="{to:.0}" y1="{middle:.0}" y2="{middle:.0}"/>"#),
                format!(r#"<text x="{:.0}" y="{y:.0}">{} s</text>"#, to + 8.0, format_number(seconds)),
            ]);
        }
    }
    let (height, shapes) = (y + ROW_HEIGHT, shapes.join("\n"));
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{height:.0}" viewBox="0 0 700 {height:.0}" role="img">
<title>Seconds that egs and its peers take</title>
<style>{STYLE}</style>
<rect width="100%" height="100%" fill="#fff"/>
{shapes}
</svg>
"##
    )
}
