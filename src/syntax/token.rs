//! The tokens of the language.

use logos::Logos;

use crate::source::Span;

/// A token with its span. Its text is read from the source when it is needed.
#[derive(Clone, Copy)]
pub struct Lexeme {
    pub token: Token,
    pub span: Span,
}

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t]+")]
#[logos(skip(r"#[^\r\n]*", allow_greedy = true))]
pub enum Token {
    /// Takes any character beyond ASCII, which keeps the automaton small. The lexer checks that they are letters.
    #[regex(r"[A-Za-z_\u{80}-\u{10ffff}][A-Za-z0-9_\u{80}-\u{10ffff}]*")]
    Name,
    /// Takes the letters that follow it too, so that `0x1f` and `2x` are refused whole.
    #[regex(r"([0-9][0-9_]*(\.[0-9_]*)?|\.[0-9][0-9_]*)([eE][+-][0-9])?[A-Za-z0-9_]*")]
    Number,
    #[regex(r#""([^"\\\n]|\\[^\n])*"|'([^'\\\n]|\\[^\n])*'"#)]
    String,
    /// A whole f-string. The lexer replaces it by its parts.
    #[regex(r#"f("([^"\\\n]|\\[^\n])*"|'([^'\\\n]|\\[^\n])*')"#)]
    Format,
    FormatStart,
    FormatText,
    FormatEnd,
    #[regex(r"\r?\n")]
    Newline,
    EndOfFile,
    /// Error recovery puts this in the place of a statement's tokens.
    Broken,

    // No rule of the grammar takes these two, so they are reported in order with other errors.
    #[regex(r#"f?("([^"\\\n]|\\[^\n])*|'([^'\\\n]|\\[^\n])*)"#)]
    UnclosedString,
    Stray,

    #[token("let")]
    Let,
    #[token("fn")]
    Fn,
    #[token("if")]
    If,
    #[token("else")]
    Else,
    #[token("for")]
    For,
    #[token("in")]
    In,
    #[token("while")]
    While,
    #[token("break")]
    Break,
    #[token("continue")]
    Continue,
    #[token("return")]
    Return,
    #[token("import")]
    Import,
    #[token("as")]
    As,
    #[token("and")]
    And,
    #[token("or")]
    Or,
    #[token("not")]
    Not,
    #[token("true")]
    True,
    #[token("false")]
    False,
    #[token("none")]
    None,

    // The lexer makes these from an `@` and a whole name.
    AtCpu,
    AtCuda,
    AtPinned,
    AtOn,

    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token(";")]
    Semicolon,
    #[token(".")]
    Dot,
    #[token("...")]
    Ellipsis,
    #[token("->")]
    Arrow,
    #[token("=>")]
    FatArrow,

    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    Star,
    #[token("/")]
    Slash,
    #[token("//")]
    SlashSlash,
    #[token("%")]
    Percent,
    #[token("**")]
    StarStar,
    #[token("@")]
    At,
    #[token("&")]
    Ampersand,
    #[token("|")]
    Bar,
    #[token("^")]
    Caret,
    #[token("~")]
    Tilde,
    #[token("<<")]
    LessLess,
    #[token(">>")]
    GreaterGreater,
    #[token("==")]
    EqualEqual,
    #[token("!=")]
    NotEqual,
    #[token("<")]
    Less,
    #[token("<=")]
    LessEqual,
    #[token(">")]
    Greater,
    #[token(">=")]
    GreaterEqual,

    #[token("=")]
    Equal,
    #[token("+=")]
    PlusEqual,
    #[token("-=")]
    MinusEqual,
    #[token("*=")]
    StarEqual,
    #[token("/=")]
    SlashEqual,
    #[token("//=")]
    SlashSlashEqual,
    #[token("%=")]
    PercentEqual,
    #[token("**=")]
    StarStarEqual,
    #[token("@=")]
    AtEqual,
}

impl Token {
    /// The token that closes this one, if it opens a bracket.
    pub fn closer(self) -> Option<Token> {
        match self {
            Token::OpenParen => Some(Token::CloseParen),
            Token::OpenBracket => Some(Token::CloseBracket),
            Token::OpenBrace => Some(Token::CloseBrace),
            _ => None,
        }
    }

    pub fn is_opener(self) -> bool {
        self.closer().is_some()
    }

    pub fn is_closer(self) -> bool {
        matches!(self, Token::CloseParen | Token::CloseBracket | Token::CloseBrace)
    }

    pub fn is_annotation(self) -> bool {
        matches!(self, Token::AtCpu | Token::AtCuda | Token::AtPinned | Token::AtOn)
    }

    /// Whether an operand can end with this token.
    pub fn ends_value(self) -> bool {
        use Token::*;
        self.is_closer() || matches!(self, Name | Number | String | FormatEnd | True | False | None)
    }

    pub fn is_comparison(self) -> bool {
        use Token::*;
        matches!(self, EqualEqual | NotEqual | Less | LessEqual | Greater | GreaterEqual | In)
    }

    pub fn is_bitwise(self) -> bool {
        use Token::*;
        matches!(self, Ampersand | Bar | Caret | LessLess | GreaterGreater)
    }

    pub fn is_binary_operator(self) -> bool {
        use Token::*;
        self.is_comparison()
            || self.is_bitwise()
            || matches!(self, Plus | Minus | Star | Slash | SlashSlash | Percent | StarStar | At | And | Or)
    }

    pub fn is_assignment(self) -> bool {
        use Token::*;
        matches!(self, Equal | PlusEqual | MinusEqual | StarEqual | SlashEqual)
            || matches!(self, SlashSlashEqual | PercentEqual | StarStarEqual | AtEqual)
    }
}
