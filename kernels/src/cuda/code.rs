//! Indented C++ text.

#[derive(Default)]
pub struct Code {
    text: String,
    depth: usize,
}

/// Adds formatted text to a [`Code`] as a line of its own.
macro_rules! emit {
    ($code:expr, $($format:tt)*) => { $code.formatted_line(format_args!($($format)*)) };
}
pub(super) use emit;

impl Code {
    /// It is not inlined, since the generator calls it from hundreds of places.
    #[inline(never)]
    pub fn formatted_line(&mut self, text: std::fmt::Arguments<'_>) {
        self.line(&text.to_string());
    }

    #[inline(never)]
    pub fn line(&mut self, text: &str) {
        if !text.is_empty() {
            self.text.extend(std::iter::repeat_n("    ", self.depth));
        }
        self.text.extend([text, "\n"]);
    }

    /// Writes `head { ... }tail`.
    pub fn braces(&mut self, head: &str, tail: &str, inside: impl FnOnce(&mut Self)) {
        self.open(head);
        inside(self);
        self.close(tail);
    }

    fn open(&mut self, head: &str) {
        emit!(self, "{head} {{");
        self.depth += 1;
    }

    fn close(&mut self, tail: &str) {
        self.depth -= 1;
        emit!(self, "}}{tail}");
    }

    pub fn block(&mut self, head: &str, inside: impl FnOnce(&mut Self)) {
        self.braces(head, "", inside);
    }

    /// A loop that the compiler unrolls, so that the arrays which its counter indexes stay in registers.
    pub fn unrolled(&mut self, counter: &str, count: u64, inside: impl FnOnce(&mut Self)) {
        self.line("#pragma unroll");
        self.block(&format!("for (int {counter} = 0; {counter} < {count}; {counter}++)"), inside);
    }

    /// A member function of `struct Kernel`.
    pub fn method(&mut self, signature: &str, inside: impl FnOnce(&mut Self)) {
        self.line("");
        self.block(&format!("INLINE {signature} const"), inside);
    }

    /// A member function of `struct Kernel` that is one expression.
    pub fn getter(&mut self, signature: &str, value: &str) {
        emit!(self, "INLINE {signature} const {{ return {value}; }}");
    }

    pub fn into_text(self) -> String {
        self.text
    }
}
