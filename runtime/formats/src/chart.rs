//! Line charts as SVG, drawn by `plotters`.

use std::io::{self, Write};
use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use tl_runtime::files::Chart;
use tl_runtime::value::{FormatSpec, HostTensor, HostValue};

const SIZE: (u32, u32) = (900, 540);
const FONT: &str = "sans-serif";
/// The Okabe-Ito palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(190, 180, 40),
];
const MAX_TICKS: usize = 10;
/// A greater value is left out, as an infinity is, so that no axis is too long to measure.
const MAX_MAGNITUDE: f64 = 1e300;

type Point = (f64, f64);

pub(super) fn write(output: &mut impl Write, chart: &Chart) -> io::Result<()> {
    let mut svg = String::new();
    draw(&SVGBackend::with_string(&mut svg, SIZE).into_drawing_area(), chart).map_err(io::Error::other)?;
    output.write_all(svg.as_bytes())
}

fn draw(
    area: &DrawingArea<SVGBackend, plotters::coord::Shift>,
    chart: &Chart,
) -> Result<(), DrawingAreaErrorKind<io::Error>> {
    let all = || chart.series.iter().flat_map(|(_, values)| points(chart, values)).flatten();
    let across = Axis::around(all().map(|(x, _)| x), false, 0.0);
    let up = Axis::around(all().map(|(_, y)| y), chart.is_logarithmic, 0.04);
    area.fill(&WHITE)?;
    let mut builder = ChartBuilder::on(area);
    if !chart.title.is_empty() {
        builder.caption(as_text(chart.title), (FONT, 24));
    }
    let label_width = up.ticks.iter().map(|tick| up.format_ext(tick).len()).max().unwrap_or(0) as u32;
    builder.margin(16).margin_right(36).x_label_area_size(30).y_label_area_size(16 + 8 * label_width);
    let mut plot = builder.build_cartesian_2d(across, up)?;
    plot.configure_mesh().bold_line_style(BLACK.mix(0.12)).label_style((FONT, 16)).draw()?;
    for ((name, values), colour) in chart.series.iter().zip(COLOURS.iter().cycle()) {
        let style = colour.stroke_width(2);
        let lines = lines(points(chart, values), |point| plot.backend_coord(&point).0);
        let (dots, paths): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.len() == 1);
        plot.draw_series(dots.into_iter().map(|dot| Circle::new(dot[0], 2, colour.filled())))?;
        plot.draw_series(paths.into_iter().map(|path| PathElement::new(path, style)))?
            .label(as_text(name))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = plot.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperRight).label_font((FONT, 16));
    legend.background_style(WHITE.mix(0.85)).border_style(BLACK.mix(0.3)).draw()?;
    area.present()
}

/// The crate escapes markup, but leaves the characters that XML does not allow at all.
fn as_text(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

/// A series' points, with `None` for each that cannot be drawn. A logarithmic chart has the logarithms of the values.
fn points(chart: &Chart, values: &HostTensor) -> impl Iterator<Item = Option<Point>> {
    values.elements().enumerate().map(|(position, y)| {
        let x = chart.x.map_or(Some(position as f64), |x| x.element(position).as_float())?;
        let y = if chart.is_logarithmic { y.as_float()?.log10() } else { y.as_float()? };
        (x.abs() <= MAX_MAGNITUDE && y.abs() <= MAX_MAGNITUDE).then_some((x, y))
    })
}

/// The runs of points between the gaps. Of the neighbours in one column of pixels, only the first, the last and the two
/// extremes stay, which draws the same line from few points.
fn lines(points: impl Iterator<Item = Option<Point>>, column_of: impl Fn(Point) -> i32) -> Vec<Vec<Point>> {
    let (mut lines, mut column) = (vec![Vec::new()], Vec::<Point>::new());
    for point in points.chain([None]) {
        let line = lines.last_mut().expect("there is an open line");
        if column.first().map(|&first| column_of(first)) != point.map(&column_of) {
            let by_height = |a: &usize, b: &usize| column[*a].1.total_cmp(&column[*b].1);
            let [lowest, highest] = [(0..column.len()).min_by(by_height), (0..column.len()).max_by(by_height)];
            let is_kept = |at: usize| at == 0 || at + 1 == column.len() || [lowest, highest].contains(&Some(at));
            line.extend((0..column.len()).filter(|&at| is_kept(at)).map(|at| column[at]));
            column.clear();
        }
        match point {
            Some(point) => column.push(point),
            None if !line.is_empty() => lines.push(Vec::new()),
            None => {}
        }
    }
    lines.pop();
    lines
}

/// A linear axis, which may show logarithms.
struct Axis {
    scale: RangedCoordf64,
    ticks: Vec<f64>,
    is_logarithmic: bool,
}

impl Axis {
    /// `margin` is a share of the values' spread.
    fn around(values: impl Iterator<Item = f64>, is_logarithmic: bool, margin: f64) -> Self {
        let bounds = values.map(|value| (value, value)).reduce(|(a, b), (c, d)| (a.min(c), b.max(d)));
        let (low, high) = bounds.unwrap_or((0.0, 1.0));
        let is_flat = high - low <= (low.abs() * 1e-9).max(1.0 / MAX_MAGNITUDE);
        let margin = if is_flat { (low.abs() * 0.05).max(0.5) } else { (high - low) * margin };
        let range = low - margin..high + margin;
        let ticks = if is_logarithmic { logarithmic_ticks(&range) } else { round_numbers(&range) };
        Self { scale: range.into(), ticks, is_logarithmic }
    }
}

/// The multiples in `range` of the least step of 1, 2 or 5 times a power of ten that gives few enough.
fn round_numbers(range: &Range<f64>) -> Vec<f64> {
    let least = (range.end - range.start) / MAX_TICKS as f64;
    let steps = [1.0, 2.0, 5.0, 10.0].map(|digit| digit * 10_f64.powf(least.log10().floor()));
    let step = steps.into_iter().find(|step| *step >= least).unwrap_or(least);
    let multiples = (0..=MAX_TICKS).map(|count| ((range.start / step).ceil() + count as f64) * step);
    multiples.take_while(|tick| *tick <= range.end).collect()
}

fn logarithmic_ticks(range: &Range<f64>) -> Vec<f64> {
    let decades = range.start.floor() as i32..=range.end.ceil() as i32;
    let ticks = decades.flat_map(|decade| [1.0, 2.0, 5.0].map(|digit: f64| f64::from(decade) + digit.log10()));
    let ticks = Vec::from_iter(ticks.filter(|tick| range.contains(tick)));
    match ticks.len() {
        ..3 => round_numbers(&(10_f64.powf(range.start)..10_f64.powf(range.end))).into_iter().map(f64::log10).collect(),
        3..=MAX_TICKS => ticks,
        _ => round_numbers(range).into_iter().filter(|tick| tick.fract() == 0.0).collect(),
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        self.scale.map(value, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let ticks = self.ticks.iter().copied().filter(|tick| tick.is_finite());
        if hint.weight().allow_light_points() { Vec::new() } else { ticks.collect() }
    }

    fn range(&self) -> Range<f64> {
        self.scale.range()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, tick: &f64) -> String {
        let value = HostValue::Float(if self.is_logarithmic { 10_f64.powf(*tick) } else { *tick });
        FormatSpec::parse("z.12g").and_then(|spec| spec.apply(&value)).unwrap_or_default()
    }
}
