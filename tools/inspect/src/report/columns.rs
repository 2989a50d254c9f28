//! Lines up the cells of a table.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

/// A longer cell runs over, instead of widening its column for every row.
const MAX_COLUMN_WIDTH: usize = 80;

/// Writes a table, unless it has no rows. Each row is made twice, to measure it and to write it, so
/// that the table is never in memory.
pub fn write_columns(
    titles: &[&str],
    rows: impl Iterator<Item = Vec<String>> + Clone,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut widths: Vec<usize> = titles.iter().map(|title| title.width()).collect();
    for row in rows.clone() {
        for (width, cell) in widths.iter_mut().zip(row) {
            let cell_width = cell.width().min(MAX_COLUMN_WIDTH);
            *width = cell_width.max(*width);
        }
    }

    for (index, row) in rows.enumerate() {
        if index == 0 {
            write_row(titles, &widths, out)?;
        }
        write_row(&row, &widths, out)?;
    }
    Ok(())
}

fn write_row(cells: &[impl AsRef<str>], widths: &[usize], out: &mut impl Write) -> io::Result<()> {
    debug_assert_eq!(cells.len(), widths.len());
    let mut line = String::new();
    for (cell, width) in cells.iter().map(AsRef::as_ref).zip(widths) {
        // `format!` would pad by characters, but a terminal gives some of those two columns.
        let padding = width.saturating_sub(cell.width());
        line += "  ";
        line += cell;
        line += &" ".repeat(padding);
    }
    writeln!(out, "{}", line.trim_end())
}
