//! A recursive-descent parser from tokens to the syntax tree.

use docrule_data::normalize_unicode;

use super::{
    ast::{Atom, Clause, Evidence, Literal, Position, Program, Query, Term},
    error::SyntaxError,
    lexer::{Lexer, Token},
    number::is_canonical_number,
};

type Result<T> = std::result::Result<T, SyntaxError>;

/// Parses the ProbLog program `text`.
///
/// Only the syntax is checked: a clause may be unsafe, and evidence may have variables.
///
/// # Errors
/// Returns the position and cause of the first syntax error, unsupported language feature, or
/// probability outside the range from 0 to 1.
pub fn parse(text: &str) -> Result<Program> {
    let mut lexer = Lexer::new(text);
    let (token, position) = lexer.read_token()?;
    let mut parser = Parser {
        lexer,
        token,
        position,
    };
    let mut program = Program::default();
    while parser.token != Token::EndOfInput {
        parser.parse_statement(&mut program)?;
    }
    Ok(program)
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    /// The lookahead token.
    token: Token<'a>,
    /// The position at which `token` starts.
    position: Position,
}

impl Parser<'_> {
    /// Parses a clause, query or evidence statement, and appends it to `program`.
    fn parse_statement(&mut self, program: &mut Program) -> Result<()> {
        let position = self.position;
        if self.is_next(":-") {
            return Err(self.create_error("directives that start with `:-` are not supported"));
        }
        let probability = self.parse_probability()?;
        let name = self.parse_predicate_name()?;
        match name.as_str() {
            "query" if probability.is_none() && self.consume_if("(")? => {
                let atom = self.parse_atom()?;
                program.queries.push(Query { atom, position });
                self.expect_punctuation(")", "`)`")?;
            }
            "evidence" if probability.is_none() && self.consume_if("(")? => {
                let is_negated = self.consume_if(r"\+")?;
                let atom = self.parse_atom()?;
                let truth_value = !self.consume_if(",")? || self.parse_truth_value()?;
                program.evidence.push(Evidence {
                    atom,
                    is_true: truth_value != is_negated,
                    position,
                });
                self.expect_punctuation(")", "`)`")?;
            }
            _ => {
                let head = self.parse_atom_arguments(name)?;
                if self.is_next(";") {
                    return Err(self.create_error(
                        "`;` is not supported in a head: an annotated disjunction makes its heads \
                         mutually exclusive, which separate clauses do not",
                    ));
                }
                let has_body = self.consume_if(":-")? || self.consume_if("<-")?;
                let body = if has_body {
                    self.parse_list(Parser::parse_literal)?
                } else {
                    Vec::new()
                };
                program.clauses.push(Clause {
                    probability,
                    head,
                    body,
                    position,
                });
            }
        }
        if self.is_next(";") {
            // One clause per alternative would apply the probability once per alternative.
            return Err(self.create_error(match probability {
                None => "`;` is not supported in a body: write one clause for each alternative",
                Some(_) => {
                    "`;` is not supported in a body: move the alternatives to a helper predicate \
                     over the same variables, with one clause without a probability for each"
                }
            }));
        }
        self.expect_punctuation(".", "`.` to end the clause")
    }

    /// Parses an optional annotation such as `0.25::` or `1/4::`.
    fn parse_probability(&mut self) -> Result<Option<f64>> {
        if !matches!(self.token, Token::Number(_)) {
            return Ok(None);
        }
        let position = self.position;
        let mut probability = self.parse_number()?;
        if self.consume_if("/")? {
            probability /= self.parse_number()?;
        }
        if self.is_next(",") {
            return Err(self.create_error("write a probability with a decimal point, not a comma"));
        }
        self.expect_punctuation("::", "`::` after a probability")?;
        if !(0.0..=1.0).contains(&probability) {
            let message = format!("the probability {probability} is not between 0 and 1");
            return Err(SyntaxError { position, message });
        }
        Ok(Some(probability))
    }

    fn parse_literal(&mut self) -> Result<Literal> {
        if self.consume_if(r"\+")? {
            return self.parse_negated_atom();
        }
        let left = match self.token {
            Token::Name(_) | Token::String(_) => {
                let term = self.parse_term()?;
                let name = term.name().to_owned();
                match self.token {
                    Token::Punctuation(r"\=" | r"\==") => term,
                    Token::Punctuation("(") | Token::Name(_) if name == "not" => {
                        return self.parse_negated_atom();
                    }
                    _ => return Ok(Literal::Positive(self.parse_atom_arguments(name)?)),
                }
            }
            Token::Variable(_) | Token::Number(_) => self.parse_term()?,
            _ => return Err(self.create_unexpected_token_error("an atom")),
        };
        if matches!(&self.token, Token::Name(name) if name == "is") {
            let message = "the built-in `is/2` is not supported, nor is arithmetic";
            return Err(self.create_error(message));
        }
        if !self.consume_if(r"\==")? {
            let expected = r"`\=` (a predicate that starts with a capital needs quotes)";
            self.expect_punctuation(r"\=", expected)?;
        }
        Ok(Literal::NotEqual(left, self.parse_term()?))
    }

    /// Parses the optionally parenthesized atom after `\+` or `not`.
    fn parse_negated_atom(&mut self) -> Result<Literal> {
        let is_parenthesized = self.consume_if("(")?;
        let atom = self.parse_atom()?;
        if is_parenthesized {
            self.expect_punctuation(")", "`)` after the one negated atom")?;
        }
        Ok(Literal::Negative(atom))
    }

    fn parse_atom(&mut self) -> Result<Atom> {
        let name = self.parse_predicate_name()?;
        self.parse_atom_arguments(name)
    }

    /// Parses the optional argument list of the atom whose predicate `name` was just consumed.
    fn parse_atom_arguments(&mut self, name: String) -> Result<Atom> {
        let mut arguments = Vec::new();
        if self.consume_if("(")? {
            arguments = self.parse_list(Parser::parse_term)?;
            if self.is_next("(") {
                return Err(self.create_error("an argument must be a constant or a variable"));
            }
            self.expect_punctuation(")", "`,` or `)`")?;
        }
        Ok(Atom { name, arguments })
    }

    /// Parses one or more comma-separated items.
    fn parse_list<T>(&mut self, parse_item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![parse_item(self)?];
        while self.consume_if(",")? {
            items.push(parse_item(self)?);
        }
        Ok(items)
    }

    fn parse_term(&mut self) -> Result<Term> {
        self.consume_token("a constant or a variable", |token| match *token {
            Token::Variable("_") => Some(Term::Anonymous),
            Token::Variable(name) => Some(Term::Variable(normalize_unicode(name).into_owned())),
            Token::Number(text) if is_canonical_number(text) => Some(Term::Constant(text.into())),
            Token::Number(text) => Some(Term::Number(text.into())),
            Token::Name(ref name) if is_canonical_number(name) => Some(Term::Quoted {
                quote: '\'',
                text: name.clone(),
            }),
            Token::Name(ref name) => Some(Term::Constant(name.clone())),
            Token::String(ref text) => Some(Term::Quoted {
                quote: '"',
                text: text.clone(),
            }),
            _ => None,
        })
    }

    fn parse_predicate_name(&mut self) -> Result<String> {
        let expected = "a predicate, in lower case or in quotes";
        self.consume_token(expected, |token| match token {
            Token::Name(name) | Token::String(name) => Some(name.clone()),
            _ => None,
        })
    }

    fn parse_number(&mut self) -> Result<f64> {
        self.consume_token("a number", |token| match token {
            Token::Number(text) => text.parse().ok(),
            _ => None,
        })
    }

    fn parse_truth_value(&mut self) -> Result<bool> {
        self.consume_token("`true` or `false`", |token| match token {
            Token::Name(name) => name.parse().ok(),
            _ => None,
        })
    }

    fn is_next(&self, punctuation: &'static str) -> bool {
        self.token == Token::Punctuation(punctuation)
    }

    /// Consumes `punctuation`, or fails with an error that names `expected`.
    fn expect_punctuation(&mut self, punctuation: &'static str, expected: &str) -> Result<()> {
        if self.consume_if(punctuation)? {
            Ok(())
        } else {
            Err(self.create_unexpected_token_error(expected))
        }
    }

    /// Consumes the lookahead token if it is `punctuation`, and returns whether it was.
    fn consume_if(&mut self, punctuation: &'static str) -> Result<bool> {
        let is_match = self.is_next(punctuation);
        if is_match {
            self.advance()?;
        }
        Ok(is_match)
    }

    /// Consumes the lookahead token and returns its conversion by `convert_token`. If that returns
    /// `None`, it fails with an error that names `expected`.
    fn consume_token<T>(
        &mut self,
        expected: &str,
        convert_token: impl FnOnce(&Token) -> Option<T>,
    ) -> Result<T> {
        let value = convert_token(&self.token)
            .ok_or_else(|| self.create_unexpected_token_error(expected))?;
        self.advance()?;
        Ok(value)
    }

    fn advance(&mut self) -> Result<()> {
        (self.token, self.position) = self.lexer.read_token()?;
        Ok(())
    }

    fn create_unexpected_token_error(&self, expected: &str) -> SyntaxError {
        self.create_error(&format!("expected {expected}, found {}", self.token))
    }

    fn create_error(&self, message: &str) -> SyntaxError {
        SyntaxError {
            position: self.position,
            message: message.to_owned(),
        }
    }
}
