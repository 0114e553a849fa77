//! A watch on a terminal: each picture is drawn over the last.

use console::measure_text_width;

#[derive(Default)]
pub struct Screen {
    shown: String,
}

impl Screen {
    /// What to write to put `picture` in place of the last one. A picture is cut to the terminal's
    /// height, because the cursor cannot go back to what has scrolled off.
    pub fn replace(&mut self, picture: &str, (rows, columns): (u16, u16)) -> String {
        let height = |line: &str| {
            measure_text_width(line)
                .div_ceil(columns.max(1).into())
                .max(1)
        };
        let height_of = |text: &str| text.lines().map(height).sum::<usize>();
        // The cursor takes a row below the picture.
        let room = usize::from(rows).saturating_sub(1);
        let mut next = picture.to_owned();
        if height_of(picture) > room {
            let mut used = 0;
            let fitting = picture.split_inclusive('\n').take_while(|line| {
                used += height_of(line);
                used < room
            });
            next = fitting.collect();
            let left_out = picture.lines().count() - next.lines().count();
            next += &format!("… {left_out} more lines\n");
        }
        if next == self.shown {
            return String::new();
        }
        let erase = match height_of(&self.shown) {
            0 => String::new(),
            up => format!("\r\x1b[{up}A\x1b[J"),
        };
        self.shown = next;
        erase + &self.shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_erases_every_row_of_a_line_that_wrapped() {
        let mut screen = Screen::default();
        assert_eq!(screen.replace("abcde\nabcd\n", (9, 4)), "abcde\nabcd\n");
        assert_eq!(screen.replace("x\n", (9, 4)), "\r\x1b[3A\x1b[Jx\n");
        assert_eq!(screen.replace("x\n", (9, 4)), "");
    }

    #[test]
    fn a_picture_taller_than_the_terminal_keeps_its_top() {
        let drawn = Screen::default().replace("a\nb\nc\nd\n", (4, 80));
        assert_eq!(drawn, "a\nb\n… 2 more lines\n");
    }
}
