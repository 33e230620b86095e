//! Random programs that are valid syntax and nothing more, with careless spaces, line breaks and comments.

use fastrand::Rng;

const NAMES: [&str; 7] =
    ["x", "f", "cpu", "größe", "变量", "a_name_of_middling_length", "a_very_long_name_that_soon_fills_the_whole_line"];
const LITERALS: [&str; 9] =
    ["1", "2.", "1e-3", "true", "none", "'a # b'", "\"(\"", "f\"{x :>4} {{ {f'{ f(1) }'}\"", "[ ]"];
const OPERATORS: [&str; 10] = ["+", "-", "*", "//", "@", "**", "&", "<<", "and", "or"];

pub struct Generator {
    rng: Rng,
    comments: usize,
}

impl Generator {
    pub fn program(seed: u64) -> String {
        Self { rng: Rng::with_seed(seed), comments: 0 }.statements(3)
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn line_end(&mut self) -> String {
        self.comments += 1;
        self.pick(&["\n", "\n", "\r\n\t", "\n\n\n", " # N \n", "\n#N\n\n  # ; N\n"])
            .replace('N', &self.comments.to_string())
    }

    /// White space at a place where a line may break.
    fn gap(&mut self) -> String {
        if self.rng.u8(..12) == 0 { self.line_end() } else { self.pick(&[" ", "  "]).to_owned() }
    }

    fn statements(&mut self, depth: u32) -> String {
        let count = self.rng.usize(..4);
        let mut next = || self.statement(depth) + &if self.rng.bool() { self.line_end() } else { ";".to_owned() };
        (0..count).map(|_| next()).collect()
    }

    fn block(&mut self, depth: u32) -> String {
        let gap = self.gap();
        format!(" {{{gap}{}}}", if self.rng.bool() { self.expr(depth) } else { self.statements(depth) })
    }

    fn statement(&mut self, depth: u32) -> String {
        let (name, inner, gap) = (self.pick(&NAMES), depth.saturating_sub(1), self.gap());
        match self.rng.u8(..if depth == 0 { 3 } else { 8 }) {
            0 => format!("@cuda(0){gap}let {name},(p , q)={}", self.expr(depth)),
            1 => format!("{name} [ 1 ] . k+={gap}{}", self.operand(depth)),
            2 => format!("{},{gap}{}", self.operand(depth), self.expr(depth)),
            3 => format!("fn {name} (p:f32[n,...]@cpu,{gap}q:int=1,r =-1)->int{}", self.block(inner)),
            4 => format!("@cpu fn {name}()=>{gap}{}", self.expr(inner)),
            5 => format!("for p,q in {}{}", self.operand(inner), self.block(inner)),
            6 => format!("@on(x) while not {}{}", self.operand(inner), self.block(inner)),
            _ => self.expr(depth),
        }
    }

    fn expr(&mut self, depth: u32) -> String {
        let (inner, gap) = (depth.saturating_sub(1), self.gap());
        match self.rng.u8(..if depth == 0 { 1 } else { 9 }) {
            1 => format!("if {}{}{gap}else{}", self.operand(inner), self.block(inner), self.block(inner)),
            2 => format!("fn(p){}", self.block(inner)),
            3 => format!("fn()=>{gap}{}", self.expr(inner)),
            4 => format!("@cuda{}", self.block(inner)),
            5 => format!("{} not in{gap}{}", self.atom(inner), self.atom(inner)),
            _ => self.operand(depth),
        }
    }

    fn operand(&mut self, depth: u32) -> String {
        let mut text = self.atom(depth);
        while self.rng.u8(..5) < 2 {
            text += &format!(
                " {}{}{}{}",
                self.pick(&OPERATORS),
                self.gap(),
                self.pick(&["", "", "- ", "~-"]),
                self.atom(depth)
            );
        }
        text
    }

    fn items(&mut self, depth: u32, prefix: fn(usize) -> String) -> String {
        let count = self.rng.usize(1..4);
        let items = Vec::from_iter((0..count).map(|at| format!("{}{}{}", self.gap(), prefix(at), self.expr(depth))));
        items.join(",") + self.pick(&["", "", "", ","]) + &self.gap()
    }

    fn atom(&mut self, depth: u32) -> String {
        let (inner, gap) = (depth.saturating_sub(1), self.gap());
        match self.rng.u8(..if depth == 0 { 3 } else { 12 }) {
            0 => self.pick(&LITERALS).to_owned(),
            3 => format!("({})", self.items(inner, |_| String::new())),
            4 => format!("[{}]", self.items(inner, |_| String::new())),
            5 => format!("{{{}}}", self.items(inner, |at| format!("k{at} :"))),
            6 => format!(
                "{} ({})",
                self.atom(inner),
                self.items(inner, |at| if at == 0 { String::new() } else { format!("k{at} = ") })
            ),
            7 => format!("{}{gap}. f({})", self.atom(depth), self.expr(inner)),
            8 => format!("{}[{} :{gap}: -1, ... , :]", self.atom(inner), self.operand(inner)),
            9 => format!("[{}{gap}for p, q in {} if {}]", self.expr(inner), self.operand(inner), self.atom(inner)),
            _ => self.pick(&NAMES).to_owned(),
        }
    }
}
