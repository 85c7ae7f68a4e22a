//! Converts between [`Rule`]s and clauses with named variables, the notation of other tools.

use std::fmt;

use docrule_data::sanitize_for_display;

use crate::{
    problog::{self, Clause, ENTITY_TYPE_PREDICATE, Literal, Position, Program, Term},
    rule::{Anchor, Argument, Atom, Direction, MAX_BODY_LENGTH, Rule},
    rule_set::RuleSet,
};

impl Rule {
    /// Converts the rule to a ProbLog clause whose probability is its [weight](Rule::weight()), or
    /// returns `None` for a reverse rule.
    ///
    /// `\=` literals keep the entities distinct, and an entity type becomes an atom such as
    /// `entity_type(A,person)`.
    pub fn to_clause(&self) -> Option<Clause> {
        if self.direction == Direction::Reverse {
            return None;
        }
        let (head, atoms) = self.to_atoms(format_variable);
        let mut terms: Vec<&Term> = [&head]
            .into_iter()
            .chain(&atoms)
            .flat_map(|atom| &atom.arguments)
            .collect();
        terms.sort();
        terms.dedup();

        let mut body: Vec<Literal> = atoms.iter().cloned().map(Literal::Positive).collect();
        if let Some((head_type, tail_type)) = &self.entity_types {
            for (argument, entity_type) in head.arguments.iter().zip([head_type, tail_type]) {
                body.push(Literal::Positive(problog::Atom::binary(
                    ENTITY_TYPE_PREDICATE,
                    argument.clone(),
                    Term::Constant(entity_type.clone()),
                )));
            }
        }
        // Variables sort before constants, so this pairs each variable with every later term.
        for (index, &left) in terms.iter().enumerate() {
            if left.is_variable() {
                for &right in &terms[index + 1..] {
                    body.push(Literal::NotEqual(left.clone(), right.clone()));
                }
            }
        }
        Some(Clause {
            probability: Some(self.weight()),
            head,
            body,
            position: Position::default(),
        })
    }

    /// Converts `clause` to a forward chain rule.
    ///
    /// `\=` literals are accepted and ignored, because a rule's entities are always distinct.
    ///
    /// # Errors
    /// Returns the reason if `clause` is not a chain rule.
    pub fn from_clause(clause: &Clause) -> Result<Rule, &'static str> {
        let mut atoms = Vec::new();
        let mut entity_types = [None, None];
        for literal in &clause.body {
            match literal {
                Literal::Positive(atom) => match parse_type_constraint(atom, &clause.head) {
                    Some((index, name)) => entity_types[index] = Some(name.to_owned()),
                    None => atoms.push(atom),
                },
                Literal::Negative(_) => return Err("it has a negated atom"),
                Literal::NotEqual(left, right) => {
                    let is_used = |term| {
                        let mut atoms = clause.iter_atoms();
                        atoms.any(|atom| atom.arguments.contains(term))
                    };
                    if !(is_used(left) && is_used(right)) {
                        return Err("it has an inequality on a term that occurs in no atom");
                    }
                }
            }
        }
        let entity_types = match entity_types {
            [Some(head_type), Some(tail_type)] => Some((head_type, tail_type)),
            [None, None] => None,
            _ => return Err("it constrains the type of only one argument of its head"),
        };
        Ok(Rule {
            entity_types,
            weight: clause.probability,
            ..Rule::from_atoms(&clause.head, atoms)?
        })
    }

    /// Returns the head and the body as atoms whose variables are named by `format_name(index)`.
    /// Variable 0 is `h`, variable 1 is `t`, and the others are numbered along the chain.
    pub(crate) fn to_atoms(
        &self,
        format_name: fn(usize) -> String,
    ) -> (problog::Atom, Vec<problog::Atom>) {
        let create_variable = |index| Term::Variable(format_name(index));
        let mut head_arguments = [create_variable(0), create_variable(1)];
        let mut source = create_variable(0);
        let mut end = create_variable(1);
        if let Some(anchor) = &self.anchor {
            let constant_index = usize::from(anchor.argument == Argument::Second);
            head_arguments[constant_index] = Term::Constant(anchor.entity.clone());
            source = create_variable(1 - constant_index);
            end = match &anchor.end {
                Some(entity) => Term::Constant(entity.clone()),
                None => create_variable(self.body.len() + 1),
            };
        }
        let mut body = Vec::new();
        for (index, atom) in self.body.iter().enumerate() {
            let target = if index + 1 == self.body.len() {
                end.clone()
            } else {
                create_variable(index + 2)
            };
            body.push(if atom.is_inverse {
                problog::Atom::binary(&atom.relation, target.clone(), source)
            } else {
                problog::Atom::binary(&atom.relation, source, target.clone())
            });
            source = target;
        }
        let [subject, object] = head_arguments;
        (problog::Atom::binary(&self.head, subject, object), body)
    }

    /// Creates the forward rule with `head` and the atoms of `body`, which may be in any order.
    /// The error is the reason that they do not form a chain rule.
    pub(crate) fn from_atoms(
        head: &problog::Atom,
        body: Vec<&problog::Atom>,
    ) -> Result<Rule, &'static str> {
        if body.is_empty() {
            return Err("it has no body");
        }
        if body.len() > MAX_BODY_LENGTH {
            return Err("its body is too long");
        }
        if head.arguments.len() != 2 || body.iter().any(|atom| atom.arguments.len() != 2) {
            return Err("it has an atom without exactly two arguments");
        }
        let subject = &head.arguments[0];
        let object = &head.arguments[1];
        let (start, constant) = match (subject, object) {
            (Term::Variable(_), Term::Variable(_)) if subject != object => (subject, None),
            (Term::Variable(_), _) if !object.is_variable() => {
                (subject, Some((Argument::Second, object)))
            }
            (_, Term::Variable(_)) if !subject.is_variable() => {
                (object, Some((Argument::First, subject)))
            }
            _ => {
                return Err("its head needs two different variables, or a variable and a constant");
            }
        };
        let (chain, end) = build_chain(start, body).ok_or("its body is not one chain")?;
        let anchor = match constant {
            None if end == object => None,
            None => {
                return Err("its body does not lead from one argument of its head to the other");
            }
            Some((argument, entity)) => Some(Anchor {
                argument,
                entity: entity.name().to_owned(),
                end: (!end.is_variable()).then(|| end.name().to_owned()),
            }),
        };
        Ok(Rule {
            head: head.name.clone(),
            body: chain,
            anchor,
            ..Rule::default()
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (head, body) = self.to_atoms(format_variable);
        let head = head.format_unquoted();
        let arrow = match self.direction {
            Direction::Forward => "<=",
            Direction::Reverse => "=>",
        };
        let body: Vec<String> = body.iter().map(problog::Atom::format_unquoted).collect();
        write!(f, "{head} {arrow} {}", body.join(", "))?;
        if let Some((head_type, tail_type)) = &self.entity_types {
            let head_type = sanitize_for_display(head_type);
            let tail_type = sanitize_for_display(tail_type);
            write!(f, " [A: {head_type}, B: {tail_type}]")?;
        }
        Ok(())
    }
}

/// Converts the forward rules with [`Rule::to_clause`], and skips the reverse rules.
impl From<&RuleSet> for Program {
    fn from(rule_set: &RuleSet) -> Program {
        Program {
            clauses: rule_set.rules.iter().filter_map(Rule::to_clause).collect(),
            ..Program::default()
        }
    }
}

/// Returns the name of variable `index`: `A` to `Z`, and then `V26`, `V27` and so on.
pub(crate) fn format_variable(index: usize) -> String {
    ('A'..='Z')
        .nth(index)
        .map_or_else(|| format!("V{index}"), String::from)
}

/// Orders `atoms` into a path from `start` that repeats no term. Returns the path and its last
/// term, or `None` if there is no such path.
fn build_chain<'a>(
    start: &'a Term,
    mut atoms: Vec<&'a problog::Atom>,
) -> Option<(Vec<Atom>, &'a Term)> {
    let mut chain = Vec::new();
    let mut source = start;
    while !atoms.is_empty() {
        let has_source = |atom: &&problog::Atom| atom.arguments.contains(source);
        let atom = atoms.swap_remove(atoms.iter().position(has_source)?);
        let is_inverse = atom.arguments[0] != *source;
        let target = &atom.arguments[usize::from(!is_inverse)];
        let has_branch = atoms.iter().any(has_source);
        if has_branch || target == source || !matches!(source, Term::Variable(_)) {
            return None;
        }
        chain.push(Atom {
            relation: atom.name.clone(),
            is_inverse,
        });
        source = target;
    }
    Some((chain, source))
}

/// If `atom` is `entity_type(V,name)` and `V` is an argument of `head`, returns the index of that
/// argument and the name of the entity type.
fn parse_type_constraint<'a>(
    atom: &'a problog::Atom,
    head: &problog::Atom,
) -> Option<(usize, &'a str)> {
    let [term, entity_type] = &atom.arguments[..] else {
        return None;
    };
    if atom.name != ENTITY_TYPE_PREDICATE || entity_type.is_variable() {
        return None;
    }
    let mut head_arguments = head.arguments.iter().take(2);
    let index = head_arguments.position(|argument| argument == term)?;
    Some((index, entity_type.name()))
}
