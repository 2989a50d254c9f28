//! Draws, as SVG, how fast each codec delivers values over links of different speeds.
//!
//! Both axes are logarithmic and in Gbit/s. Positions are in pixels from the top left corner.

use super::figures::Figures;

/// The range of both axes.
const MIN_SPEED: f64 = 1.0;
const MAX_SPEED: f64 = 400.0;
const TICKS: [f64; 7] = [1.0, 2.5, 10.0, 25.0, 50.0, 100.0, 400.0];

/// The edges of the plot. Labels and the legend lie outside them.
const LEFT: f64 = 70.0;
const RIGHT: f64 = 550.0;
const TOP: f64 = 40.0;
const BOTTOM: f64 = 370.0;

const LEGEND_LINE_HEIGHT: f64 = 22.0;
const COLOURS: [&str; 5] = ["#555555", "#d1495b", "#30638e", "#00798c", "#edae49"];
const CENTRED: &str = r#"text-anchor="middle""#;

/// The start of the file, up to its white background.
const OPENING: &str = concat!(
    r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 420" "#,
    r#"font-family="sans-serif" font-size="13">"#,
    "\n",
    r#"<rect width="720" height="420" fill="white"/>"#,
);

/// The text of an SVG file with a curve for each codec.
pub fn draw(codecs: &[Figures]) -> String {
    let mut elements = vec![OPENING.to_string()];
    elements.extend(titles());
    for speed in TICKS {
        elements.extend(tick(speed));
    }
    for (index, (figures, colour)) in codecs.iter().zip(COLOURS).enumerate() {
        elements.push(curve(figures, colour));
        elements.push(legend_line(figures, colour, index));
    }
    elements.join("\n") + "\n</svg>\n"
}

/// The titles of the chart and of its two axes.
fn titles() -> [String; 3] {
    let centre_x = (LEFT + RIGHT) / 2.0;
    let centre_y = (TOP + BOTTOM) / 2.0;
    let title = "bf16 weights delivered, with one core at each end";
    // Turning the text also turns its coordinates, so that its x is the picture's -y.
    let turned = format!(r#"{CENTRED} transform="rotate(-90)""#);
    [
        text(centre_x, TOP - 18.0, CENTRED, title),
        text(centre_x, BOTTOM + 40.0, CENTRED, "link, Gbit/s"),
        text(-centre_y, LEFT - 48.0, &turned, "delivered, Gbit/s"),
    ]
}

/// The grid lines at one speed, and its label on each axis.
fn tick(speed: f64) -> [String; 3] {
    let x = x_of(speed);
    let y = y_of(speed);
    let label = speed.to_string();
    [
        format!(r##"<path d="M{x:.0} {TOP}V{BOTTOM}M{LEFT} {y:.0}H{RIGHT}" stroke="#e4e4e4"/>"##),
        text(x, BOTTOM + 18.0, CENTRED, &label),
        text(LEFT - 8.0, y + 4.0, r#"text-anchor="end""#, &label),
    ]
}

/// Encoding, sending and decoding overlap, so the slowest of them sets the pace. The curve rises
/// with the link's speed up to a knee, and is flat beyond it, where the codec is the slowest.
fn curve(figures: &Figures, colour: &str) -> String {
    const BITS_PER_BYTE: f64 = 8.0;
    let codec_speed = BITS_PER_BYTE * figures.encode_speed.min(figures.decode_speed);
    let knee = (codec_speed / figures.size_ratio).clamp(MIN_SPEED, MAX_SPEED);

    let mut points = Vec::new();
    for link_speed in [MIN_SPEED, knee, MAX_SPEED] {
        let delivered = codec_speed.min(link_speed * figures.size_ratio);
        points.push(format!("{:.1},{:.1}", x_of(link_speed), y_of(delivered)));
    }
    let points = points.join(" ");
    format!(r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#)
}

fn legend_line(figures: &Figures, colour: &str, index: usize) -> String {
    let name = match figures.codec.as_str() {
        "varwire" => "varwire auto",
        other => other,
    };
    let label = format!("{name}, {:.2}×", figures.size_ratio);
    let y = TOP + 20.0 + LEGEND_LINE_HEIGHT * index as f64;
    text(RIGHT + 12.0, y, &format!(r#"fill="{colour}""#), &label)
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" {attributes}>{content}</text>"#)
}

fn x_of(link_speed: f64) -> f64 {
    LEFT + (RIGHT - LEFT) * axis_fraction(link_speed)
}

fn y_of(delivered_speed: f64) -> f64 {
    BOTTOM - (BOTTOM - TOP) * axis_fraction(delivered_speed)
}

/// How far along an axis a speed lies, from 0 to 1.
fn axis_fraction(speed: f64) -> f64 {
    (speed / MIN_SPEED).log(MAX_SPEED / MIN_SPEED)
}
