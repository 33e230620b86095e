//! A parser for the PTX that NVRTC and Triton emit.

use super::{Declaration, Function, Instruction, Module, Operand, Space, Statement, Type};
use crate::error::{Error, Result, violation};

pub fn parse(text: &str) -> Result<Module> {
    let mut parser = Parser { tokens: text.lines().flat_map(tokens).collect(), at: 0 };
    let mut module = Module::default();
    while !parser.peek().is_empty() {
        parser.item(&mut module)?;
    }
    Ok(module)
}

fn tokens(line: &str) -> impl Iterator<Item = &str> {
    let mut rest = line.split("//").next().unwrap_or_default().trim();
    if matches!(rest.split_whitespace().next(), Some(".loc" | ".file")) {
        rest = "";
    }
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let mut length = 0;
        loop {
            length += match rest.as_bytes()[length..] {
                [b':', b':', ..] => 2,
                [byte, ..] if byte.is_ascii_alphanumeric() || b"_$%.".contains(&byte) => 1,
                _ => break,
            };
        }
        let (token, after) = rest.split_at(length.max(first.len_utf8()));
        rest = after.trim_start();
        Some(token)
    })
}

fn literal(token: &str) -> Option<Operand> {
    let digits = token.trim_end_matches('U');
    Some(match digits.split_at_checked(2) {
        Some(("0f" | "0F", bits)) => Operand::Single(f32::from_bits(u32::from_str_radix(bits, 16).ok()?)),
        Some(("0d" | "0D", bits)) => Operand::Double(f64::from_bits(u64::from_str_radix(bits, 16).ok()?)),
        Some(("0x" | "0X", bits)) => Operand::Integer(u64::from_str_radix(bits, 16).ok()? as i64),
        _ if digits.contains('.') => Operand::Double(digits.parse().ok()?),
        _ => Operand::Integer(digits.parse::<u64>().ok()? as i64),
    })
}

struct Parser<'a> {
    tokens: Vec<&'a str>,
    at: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &'a str {
        self.tokens.get(self.at).copied().unwrap_or_default()
    }

    fn next(&mut self) -> Result<&'a str> {
        let token = self.tokens.get(self.at).copied().ok_or_else(|| self.unknown())?;
        self.at += 1;
        Ok(token)
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, token: &str) -> Result {
        if self.eat(token) { Ok(()) } else { Err(self.unknown()) }
    }

    fn skip_past(&mut self, token: &str) -> Result {
        while self.next()? != token {}
        Ok(())
    }

    fn unknown(&self) -> Error {
        let nearby = &self.tokens[self.at.saturating_sub(6)..self.tokens.len().min(self.at + 6)];
        violation!("unknown PTX syntax near `{}`", nearby.join(" "))
    }

    /// The first run of digits in the next token.
    fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let mut runs = self.next()?.split(|letter: char| !letter.is_ascii_digit());
        runs.find_map(|digits| digits.parse().ok()).ok_or_else(|| self.unknown())
    }

    fn item(&mut self, module: &mut Module) -> Result {
        match self.next()? {
            ".version" => module.version = self.number()?,
            ".target" => module.architecture = self.number()?,
            ".address_size" => self.expect("64")?,
            ".section" => self.skip_past("}")?,
            ".pragma" => self.skip_past(";")?,
            ".visible" | ".extern" | ".weak" => {}
            ".entry" => self.function(true, module)?,
            ".func" => self.function(false, module)?,
            _ => {
                self.at -= 1;
                module.variables.extend(self.declarations()?);
                self.expect(";")?;
            }
        }
        Ok(())
    }

    fn function(&mut self, is_kernel: bool, module: &mut Module) -> Result {
        let results = self.parameters()?;
        let name = self.next()?;
        let mut function = Function { is_kernel, results, parameters: self.parameters()?, ..Function::default() };
        loop {
            match self.next()? {
                ";" => return Ok(()),
                "{" => break,
                ".noreturn" => {}
                ".minnctapersm" | ".maxnreg" => self.at += 1,
                ".maxntid" => function.max_block = Some(self.block_sizes()?),
                ".reqntid" => function.required_block = Some(self.block_sizes()?),
                _ => return Err(self.unknown()),
            }
        }
        function.body = self.block()?;
        module.functions.insert(name.into(), function);
        Ok(())
    }

    fn block_sizes(&mut self) -> Result<[usize; 3]> {
        let mut sizes = [self.number()?, 1, 1];
        for size in &mut sizes[1..] {
            if self.eat(",") {
                *size = self.number()?;
            }
        }
        Ok(sizes)
    }

    fn parameters(&mut self) -> Result<Vec<Declaration>> {
        let mut parameters = Vec::new();
        if self.eat("(") {
            while !self.eat(")") {
                parameters.extend(self.declarations()?);
            }
        }
        Ok(parameters)
    }

    /// The space, element type and alignment that a declaration starts with.
    fn attributes(&mut self) -> Result<(Space, Type, usize)> {
        let (mut space, mut element, mut alignment) = (None, None, 1);
        while self.peek().starts_with('.') {
            for word in self.next()?.split('.').skip(1) {
                match (word, Space::named(word), Type::named(word)) {
                    // After the type, these describe what a pointer points to.
                    ("align", ..) if element.is_some() => self.at += 1,
                    ("align", ..) => alignment = self.number()?,
                    ("ptr", ..) => {}
                    (_, Some(named), _) => space = space.or(Some(named)),
                    (_, _, Some(named)) => element = Some(named),
                    _ if Type::paired(word).is_some() => element = Some(Type::U32),
                    _ => return Err(self.unknown()),
                }
            }
        }
        let (space, element) = space.zip(element).ok_or_else(|| self.unknown())?;
        Ok((space, element, alignment.max(element.size())))
    }

    fn declarations(&mut self) -> Result<Vec<Declaration>> {
        let (space, element, alignment) = self.attributes()?;
        let declare = |name, size, initial| Declaration { name, space, element, alignment, size, initial };
        let mut declarations = Vec::new();
        loop {
            let (name, mut size) = (self.next()?, element.size());
            if self.eat("<") {
                let numbers = 0..self.number::<usize>()?;
                declarations.extend(numbers.map(|number| declare(format!("{name}{number}"), size, Vec::new())));
                self.expect(">")?;
            } else {
                while self.eat("[") {
                    size *= if self.peek() == "]" { 0 } else { self.number()? };
                    self.expect("]")?;
                }
                let initial = match self.eat("=").then(|| self.operand()).transpose()? {
                    Some(Operand::Group(values)) => values,
                    value => value.into_iter().collect(),
                };
                declarations.push(declare(name.into(), size, initial));
            }
            if !self.eat(",") || self.peek().starts_with('.') {
                return Ok(declarations);
            }
        }
    }

    fn block(&mut self) -> Result<Vec<Statement>> {
        let mut body = Vec::new();
        while !self.eat("}") {
            if self.eat("{") {
                body.push(Statement::Block(self.block()?));
            } else if self.eat(".pragma") {
                self.skip_past(";")?;
            } else if self.peek().starts_with('.') {
                body.extend(self.declarations()?.into_iter().map(Statement::Declaration));
                self.expect(";")?;
            } else if self.tokens.get(self.at + 1) == Some(&":") {
                let name = self.next()?.into();
                self.expect(":")?;
                body.push(match self.eat(".branchtargets") {
                    true => Statement::Targets(name, self.operands(";")?),
                    false => Statement::Label(name),
                });
            } else if !self.eat(";") {
                body.push(Statement::Instruction(self.instruction()?));
            }
        }
        Ok(body)
    }

    fn instruction(&mut self) -> Result<Instruction> {
        let guard = self.eat("@").then(|| self.operand()).transpose()?;
        let opcode = self.next()?;
        let start = self.at;
        let operands = self.operands(";")?;
        let text = format!("{opcode} {}", self.tokens[start..self.at - 1].concat().replace(',', ", "));
        Ok(Instruction { guard, opcode: opcode.into(), operands, text })
    }

    fn operands(&mut self, end: &str) -> Result<Vec<Operand>> {
        let mut operands = Vec::new();
        while !self.eat(end) {
            if !operands.is_empty() {
                self.expect(",")?;
            }
            operands.push(self.operand()?);
        }
        Ok(operands)
    }

    fn operand(&mut self) -> Result<Operand> {
        Ok(match self.next()? {
            "{" => Operand::Group(self.operands("}")?),
            "(" => Operand::Group(self.operands(")")?),
            "!" => Operand::Not(self.next()?.into()),
            "[" => {
                let address = self.operand()?;
                self.expect("]")?;
                address
            }
            "-" => match self.operand()? {
                Operand::Integer(value) => Operand::Integer(value.wrapping_neg()),
                Operand::Double(value) => Operand::Double(-value),
                _ => return Err(self.unknown()),
            },
            token if token.starts_with(|first: char| first.is_ascii_digit()) => {
                literal(token).ok_or_else(|| self.unknown())?
            }
            name if self.eat("|") => Operand::Group(vec![Operand::Name(name.into()), self.operand()?]),
            name if self.eat("+") => match self.operand()? {
                Operand::Integer(offset) => Operand::Offset(Box::new(Operand::Name(name.into())), offset),
                _ => return Err(self.unknown()),
            },
            name => Operand::Name(name.into()),
        })
    }
}
