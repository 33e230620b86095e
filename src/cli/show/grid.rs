//! Sets a tensor's text, as `print` writes it, in rows and columns.

/// Pieces of one row or list, between commas, on as many lines as they need.
pub struct Filler {
    pub text: String,
    width: usize,
}

impl Filler {
    pub fn new(width: usize) -> Self {
        Self { text: String::new(), width }
    }

    /// Adds `piece` after a comma, on this line if it fits there.
    pub fn fill(&mut self, piece: &str, indent: usize) {
        let column = self.text.rsplit('\n').next().unwrap_or_default().chars().count();
        match column + ", ".len() + piece.chars().count() < self.width {
            true => self.text.extend([", ", piece]),
            false => self.break_before(piece, 1, indent),
        }
    }

    pub fn break_before(&mut self, piece: &str, newlines: usize, indent: usize) {
        self.text.extend([",", &"\n".repeat(newlines), &" ".repeat(indent), piece]);
    }
}

pub fn set_out(printed: &str, rank: usize, width: usize) -> String {
    if printed.contains("[]") || rank <= 1 && printed.len() < width {
        return printed.to_owned();
    }
    let element = |piece| str::trim_matches(piece, ['[', ']']);
    let widest = printed.split(", ").map(element).filter(|text| *text != "...").map(str::len).max().unwrap_or(0);
    let (mut filler, mut depth) = (Filler::new(width), 0);
    for piece in printed.split(", ") {
        let (text, opened, closed) = (element(piece), piece.matches('[').count(), piece.matches(']').count());
        let column = if text == "..." { 0 } else { widest };
        let padded = format!("{}{text:>column$}{}", "[".repeat(opened), "]".repeat(closed));
        match rank - depth {
            _ if depth == 0 => filler.text = padded,
            0 => filler.fill(&padded, depth),
            levels_ended => filler.break_before(&padded, levels_ended.min(2), depth),
        }
        depth = depth + opened - closed;
    }
    filler.text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_matrices_stand_apart() {
        let set = set_out("[[[1, -20], [3, 4]], [[5, 6], [7, 8]]]", 3, 80);
        assert_eq!(set, "[[[  1, -20],\n  [  3,   4]],\n\n [[  5,   6],\n  [  7,   8]]]");
    }

    #[test]
    fn what_is_left_out_keeps_its_place() {
        assert_eq!(set_out("[[1, ..., 2], ..., [3, ..., 4]]", 2, 80), "[[1, ..., 2],\n ...,\n [3, ..., 4]]");
    }

    #[test]
    fn only_a_long_row_is_broken() {
        assert_eq!(set_out("[1, 20, 3, 4, 5]", 1, 14), "[ 1, 20,  3,\n  4,  5]");
        for (printed, rank) in [("[1, 20]", 1), ("0.5", 0), ("[[], []]", 2)] {
            assert_eq!(set_out(printed, rank, 14), printed);
        }
    }
}
