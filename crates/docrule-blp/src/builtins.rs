//! Predicates that ProbLog or Prolog defines and this engine does not.
//!
//! An undefined predicate is false. For these that would give a wrong probability, so a program
//! may use one only if it, or its given facts, define a predicate of that name and arity.

use std::sync::LazyLock;

use docrule_rules::problog::{Atom, Literal, Position, Program};
use rustc_hash::FxHashSet;

use crate::error::{Error, quote_clause, quote_evidence, quote_query};

/// The built-ins of ProbLog 2.3, as `name/arity` or `name/min_arity-max_arity`. `false/0` and
/// `fail/0` are absent, because they are false. The last line has those of its `sample` task.
const PROBLOG_BUILTINS: &str = r"
    ./2 </2 =/2 =../2 =:=/2 =</2 ==/2 =\=/2 >/2 >=/2 @</2 @=</2 @>/2 @>=/2 \=/2 \==/2 \+/1 ,/2 ;/2
    _consult/2 _use_module/2-3 all/3 all_or_none/3 arg/3 atom/1 atom_number/2 atomic/1 between/3
    call/1-9 call_in_scope/2-10 call_nc/1-9 callable/1 check_state/1 clause/2-3 cmd_args/1 compare/3
    compound/1 condition/1 consult/1 create_scope/2 dbg_printdb/0 dbreference/1 debugprint/1-9
    error/1-9 evidence/1-2 find_scope/2 findall/3 float/1 forall/2 functor/3 ground/1 integer/1 is/2
    is_list/1 length/2 module/2 nl/0 nocache/2 nonvar/1 not/1 notrace/0 number/1 numbervars/2-3
    once/1 plus/3 possible/1 primitive/1 print_state/0 probabilityX/1 query/1 rational/1
    reset_state/0 sample_uniform1/3 seq/1 set_state/1 simple/1 sort/2 subquery/2-5
    subquery_in_scope/3-6 subsumes_chk/2 subsumes_term/2 succ/2 trace/0 true/0 try_call/1-9
    unknown/1 use_module/1-2 var/1 varnumbers/2 write/1-9 writeln/1-9 writenl/1-9
    previous/2 sample/2 value/2";

/// The predicates of ProbLog's libraries: aggregate, apply, aproblog, assert, collect, control,
/// cut, db, lists, record, scope and string.
const PROBLOG_LIBRARIES: &str = "
    :/2 =>/2 aggregate/5 append/2-3 append2/3 assertz/1 avg/2 collect_list/3-4 collectgroup/4
    concat/2 convlist/3 csv_load/2 current_key/1 cut/1-4 delete/3 enum_groups/3-4 erase/1 exclude/3
    flatten/2-3 foldl/4-7 foldl_noinit/3 groupby/2-4 head/2 include/3 instance/2 intersection/3
    is_set/1 join/3 last/2 list_to_set/2 lst2str/2 make_list/3 maplist/2-5 max/2-3 max_list/2-3
    max_member/2-3 member/2 memberchk/2 min/2-3 min_list/2-3 min_member/2-3 nextto/3 nth0/3-4
    nth1/3-4 numlist/3 on_fail/2 partition/4-5 permutation/2 prefix/2 proper_length/2 recorda/2-3
    recorded/2-3 recordz/2-3 retract/1 retractall/1 reverse/2-3 same_length/2 scanl/4-7 select/3-4
    select_uniform/4 select_weighted/4-5 selectchk/3-4 sqlite_load/1 str2int/2 str2lst/2
    sub_list/5-6 sub_string/5 subset/2 subtract/3 sum/2-3 sum_list/2-3 union/3 unzip/3
    use_semiring/7-9 zip/3";

/// Built-ins of ISO Prolog and SWI-Prolog that ProbLog lacks.
const PROLOG_BUILTINS: &str = "
    !/0 aggregate_all/3 assert/1 asserta/1 atom_chars/2 atom_codes/2 atom_concat/3 atom_length/2
    atom_string/2 bagof/3 catch/3 char_code/2 copy_term/2 dif/2 format/1-3 halt/0-1 ignore/1 msort/2
    number_codes/2 otherwise/0 print/1 repeat/0 setof/3 string/1 string_concat/3 sub_atom/5 throw/1
    unify_with_occurs_check/2 writeq/1";

/// Predicates that are syntax, so that a clause for one would not mean what it does in ProbLog.
const RESERVED_PREDICATES: [Signature; 3] = [("true", 0), ("not", 1), (r"\+", 1)];

/// A predicate's name and arity.
type Signature<'a> = (&'a str, usize);

static BUILTINS: LazyLock<FxHashSet<Signature>> = LazyLock::new(|| {
    let parse_entry = |entry: &'static str| {
        let (name, arities) = entry.rsplit_once('/').expect("an entry has a slash");
        let (min_arity, max_arity) = arities.split_once('-').unwrap_or((arities, arities));
        let parse_arity = |text: &str| text.parse::<usize>().expect("an arity is an integer");
        (parse_arity(min_arity)..=parse_arity(max_arity)).map(move |arity| (name, arity))
    };
    let tables = [PROBLOG_BUILTINS, PROBLOG_LIBRARIES, PROLOG_BUILTINS];
    tables
        .into_iter()
        .flat_map(str::split_whitespace)
        .flat_map(parse_entry)
        .collect()
});

/// The first use of a built-in for which the program has no clause.
#[derive(Debug, Clone)]
pub(crate) struct BuiltinUse {
    pub(crate) name: String,
    pub(crate) arity: usize,
    /// The quoted clause, evidence or query that has the use.
    statement: String,
}

impl BuiltinUse {
    fn new(atom: &Atom, statement: String) -> Self {
        Self {
            name: atom.name.clone(),
            arity: atom.arguments.len(),
            statement,
        }
    }

    pub(crate) fn to_error(&self) -> Error {
        let predicate = format!("{}/{}", self.name, self.arity);
        Error::UnsupportedBuiltin {
            statement: self.statement.clone(),
            predicate,
        }
    }
}

/// Lists the built-ins that `program` uses and does not define.
///
/// # Errors
/// Returns [`Error::UnsupportedBuiltin`] if a clause defines one of [`RESERVED_PREDICATES`].
pub(crate) fn find_builtin_uses(program: &Program) -> Result<Vec<BuiltinUse>, Error> {
    // The predicates that the program defines, and those whose first use is already listed.
    let mut known_signatures = FxHashSet::default();
    for clause in &program.clauses {
        let signature = get_signature(&clause.head);
        if RESERVED_PREDICATES.contains(&signature) {
            return Err(BuiltinUse::new(&clause.head, quote_clause(clause)).to_error());
        }
        known_signatures.insert(signature);
    }
    let mut is_first_use = |atom| {
        let signature = get_signature(atom);
        BUILTINS.contains(&signature) && known_signatures.insert(signature)
    };

    let mut uses = Vec::new();
    // A clause without a position comes from a rule file, in which every predicate is a relation.
    for clause in program
        .clauses
        .iter()
        .filter(|clause| clause.position != Position::default())
    {
        for literal in &clause.body {
            match literal {
                Literal::Positive(atom) if get_signature(atom) == ("true", 0) => {}
                Literal::Positive(atom) | Literal::Negative(atom) if is_first_use(atom) => {
                    uses.push(BuiltinUse::new(atom, quote_clause(clause)));
                }
                _ => {}
            }
        }
    }
    for evidence in program
        .evidence
        .iter()
        .filter(|evidence| is_first_use(&evidence.atom))
    {
        uses.push(BuiltinUse::new(&evidence.atom, quote_evidence(evidence)));
    }
    for query in program
        .queries
        .iter()
        .filter(|query| is_first_use(&query.atom))
    {
        uses.push(BuiltinUse::new(&query.atom, quote_query(query)));
    }
    Ok(uses)
}

fn get_signature(atom: &Atom) -> Signature<'_> {
    (&atom.name, atom.arguments.len())
}
