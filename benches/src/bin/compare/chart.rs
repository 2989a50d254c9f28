//! Draws delivered speed against link speed, as SVG. Both axes are logarithmic, in Gbit/s.

use crate::compress::Figures;

const MIN: f64 = 1.0;
const MAX: f64 = 400.0;
const TICKS: [f64; 7] = [1.0, 2.5, 10.0, 25.0, 50.0, 100.0, 400.0];
const COLOURS: [&str; 5] = ["#555555", "#d1495b", "#30638e", "#00798c", "#edae49"];

pub fn draw(codecs: &[Figures]) -> String {
    let x = |link: f64| 70.0 + 480.0 * link.log(MAX);
    let y = |speed: f64| 370.0 - 330.0 * speed.log(MAX);
    let text = |x: f64, y: f64, more: &str, text: &str| {
        format!(r#"<text x="{x:.0}" y="{y:.0}" {more}>{text}</text>"#)
    };
    let middle = r#"text-anchor="middle""#;
    let mut parts = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 420" font-family="sans-serif" font-size="13">"#.into(),
        r#"<rect width="720" height="420" fill="white"/>"#.into(),
        text(310.0, 22.0, middle, "bf16 weights delivered, with one core at each end"),
        text(310.0, 410.0, middle, "link, Gbit/s"),
        text(-205.0, 22.0, &format!(r#"{middle} transform="rotate(-90)""#), "delivered, Gbit/s"),
    ];
    for tick in TICKS {
        let (at, up) = (x(tick), y(tick));
        parts.push(format!(
            r##"<path d="M{at:.0} 40V370M70 {up:.0}H550" stroke="#e4e4e4"/>"##
        ));
        parts.push(text(at, 388.0, middle, &tick.to_string()));
        parts.push(text(
            62.0,
            up + 4.0,
            r#"text-anchor="end""#,
            &tick.to_string(),
        ));
    }
    for ((codec, colour), line) in codecs.iter().zip(COLOURS).zip(0..) {
        // Encoding, sending and decoding overlap, so the slowest of them sets the pace.
        let ceiling = 8.0 * codec.encode.min(codec.decode);
        let point = |link: f64| format!("{:.1},{:.1}", x(link), y(ceiling.min(link * codec.ratio)));
        let points = [MIN, (ceiling / codec.ratio).clamp(MIN, MAX), MAX]
            .map(point)
            .join(" ");
        parts.push(format!(
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#
        ));
        let name = if codec.name == "varwire" {
            "varwire auto"
        } else {
            &codec.name
        };
        parts.push(text(
            562.0,
            60.0 + 22.0 * f64::from(line),
            &format!(r#"fill="{colour}""#),
            &format!("{name}, {:.2}×", codec.ratio),
        ));
    }
    parts.join("\n") + "\n</svg>\n"
}
