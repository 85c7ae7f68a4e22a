//! The abstract syntax tree of a ProbLog program.

/// The predicate that restricts a variable to an entity type, as in `entity_type(A,person)`.
pub const ENTITY_TYPE_PREDICATE: &str = "entity_type";

/// The statements of a program. Each list is in source order.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Program {
    /// The facts and rules.
    pub clauses: Vec<Clause>,
    /// The statements `evidence(atom).`, `evidence(\+atom).` and `evidence(atom,true|false).`
    pub evidence: Vec<Evidence>,
    /// The statements `query(atom).`
    pub queries: Vec<Query>,
}

/// A statement of the form `probability::head :- body.` A fact has an empty body.
#[derive(Debug, Clone, PartialEq)]
pub struct Clause {
    /// The probability from 0 to 1, or `None` if the clause has no annotation.
    pub probability: Option<f64>,
    /// The conclusion of the clause.
    pub head: Atom,
    /// The conjunction of literals that implies the head.
    pub body: Vec<Literal>,
    /// The position at which the clause starts.
    pub position: Position,
}

/// An atom whose truth value was observed.
#[derive(Debug, Clone, PartialEq)]
pub struct Evidence {
    /// The observed atom.
    pub atom: Atom,
    /// The observed truth value.
    pub is_true: bool,
    /// The position at which the statement starts.
    pub position: Position,
}

/// A request for the probability of each ground instance of an atom.
#[derive(Debug, Clone, PartialEq)]
pub struct Query {
    /// The queried atom, which may have variables.
    pub atom: Atom,
    /// The position at which the statement starts.
    pub position: Position,
}

/// One condition in the body of a clause.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Literal {
    /// The atom must be true.
    Positive(Atom),
    /// The atom must be false, written `\+atom`.
    Negative(Atom),
    /// The terms must differ, written `left \= right`.
    NotEqual(Term, Term),
}

/// A predicate applied to zero or more arguments.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Atom {
    /// The name of the predicate, without quotes.
    pub name: String,
    /// The arguments, in order.
    pub arguments: Vec<Term>,
}

/// An argument of an atom.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term {
    /// A name that starts with an uppercase letter or an underscore.
    Variable(String),
    /// The variable `_`, of which each occurrence is a fresh variable.
    Anonymous,
    /// A name, or a number in canonical form, without quotes. `a` and `'a'` are the same constant.
    Constant(String),
    /// A string such as `"a"`, or a quoted number such as `'7'`. In a program it differs from the
    /// [`Term::Constant`] with the same text.
    Quoted {
        /// The quote character, `"` or `'`.
        quote: char,
        /// The text between the quotes.
        text: String,
    },
    /// A number that is not in canonical form, such as `007` or `1.50`. In a program it equals the
    /// [`Term::Constant`] that [`canonicalize_number`](super::canonicalize_number) returns.
    Number(String),
}

/// A position in source text. The default, with line 0, marks a clause that was not parsed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The 1-based line number.
    pub line: usize,
    /// The 1-based column number, in characters.
    pub column: usize,
}

impl Clause {
    /// Iterates over the head and then the atoms of the body, including the negated ones.
    pub fn iter_atoms(&self) -> impl Iterator<Item = &Atom> {
        let body_atoms = self.body.iter().filter_map(|literal| match literal {
            Literal::Positive(atom) | Literal::Negative(atom) => Some(atom),
            Literal::NotEqual(..) => None,
        });
        [&self.head].into_iter().chain(body_atoms)
    }
}

impl Literal {
    /// Iterates over the arguments of the atom, or the two operands of the inequality.
    pub fn iter_terms(&self) -> impl Iterator<Item = &Term> {
        let (arguments, operands) = match self {
            Literal::Positive(atom) | Literal::Negative(atom) => (&atom.arguments[..], None),
            Literal::NotEqual(left, right) => (&[][..], Some([left, right])),
        };
        arguments.iter().chain(operands.into_iter().flatten())
    }
}

impl Atom {
    /// Creates the atom `name(first,second)`.
    pub fn binary(name: &str, first: Term, second: Term) -> Atom {
        Atom {
            name: name.to_owned(),
            arguments: vec![first, second],
        }
    }
}

impl Term {
    /// Returns whether the term is a named or anonymous variable.
    pub fn is_variable(&self) -> bool {
        matches!(self, Term::Variable(_) | Term::Anonymous)
    }

    /// Returns the name of the variable or constant, without quotes.
    pub fn name(&self) -> &str {
        match self {
            Term::Variable(name) | Term::Constant(name) | Term::Number(name) => name,
            Term::Quoted { text, .. } => text,
            Term::Anonymous => "_",
        }
    }
}
