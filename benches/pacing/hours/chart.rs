//! The figures as an SVG, with a panel of bars for each measure.

use super::{CONTENDERS, Figures, HOURS, MEASURES};

const COLUMNS: usize = 3;
const PANEL_WIDTH: usize = 300;
const PANEL_HEIGHT: usize = (CONTENDERS.len() + 2) * ROW_HEIGHT;
const ROW_HEIGHT: usize = 22;
const MARGIN: usize = 16;
const LABEL_WIDTH: usize = 126;
const LONGEST_BAR: f64 = 110.0;

pub fn draw(results: &[(&str, Figures)], jobs: usize) -> String {
    let width = COLUMNS * PANEL_WIDTH + MARGIN;
    let height = MEASURES.len().div_ceil(COLUMNS) * PANEL_HEIGHT + 3 * MARGIN;
    let panels = (0..MEASURES.len()).flat_map(|measure| panel(results, measure));
    let (panels, foot) = (Vec::from_iter(panels).join("\n"), height - MARGIN);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="{width}" height="{height}" rx="6" fill="#fff"/>
{panels}
<text x="{MARGIN}" y="{foot}" fill="#59636e">Lower is better. {jobs} jobs in {HOURS} hours on the real scheduler. Kubelets, the autoscaler and CPU use are simulated.</text>
</svg>
"##
    )
}

fn panel(results: &[(&str, Figures)], measure: usize) -> Vec<String> {
    let left = MARGIN + measure % COLUMNS * PANEL_WIDTH;
    let top = 2 * MARGIN + measure / COLUMNS * PANEL_HEIGHT;
    let highest = results.iter().map(|(_, figures)| figures[measure]).fold(f64::EPSILON, f64::max);
    let is_whole = highest >= 100.0 || results.iter().all(|(_, all)| all[measure].fract() == 0.0);
    let decimals = usize::from(!is_whole);
    let title = MEASURES[measure];
    let mut elements =
        vec![format!(r#"<text x="{left}" y="{top}" font-weight="bold">{title}</text>"#)];
    for (row, (name, figures)) in results.iter().enumerate() {
        let (figure, y, x) = (figures[measure], top + (row + 1) * ROW_HEIGHT, left + LABEL_WIDTH);
        let length = (figure / highest * LONGEST_BAR) as usize;
        let colour = if CONTENDERS[row].is_paced() { "#0969da" } else { "#afb8c1" };
        let (bar_top, after) = (y - 12, x + length + 5);
        elements.push(format!(
            r#"<text x="{left}" y="{y}">{name}</text><rect x="{x}" y="{bar_top}" width="{length}" height="15" fill="{colour}"/><text x="{after}" y="{y}">{figure:.decimals$}</text>"#
        ));
    }
    elements
}
