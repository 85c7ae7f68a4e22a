// Classifies and describes facts. A fact is a serialized `FactView` of src/documents/view.rs.

const isAccepted = (fact) => fact.status === "read" || fact.status === "inferred";
const isChanged = (fact) => fact.status === "inferred" || fact.status === "removed";
const isFixedError = (fact) => isChanged(fact) && fact.gold === isAccepted(fact);
const isCausedError = (fact) => isChanged(fact) && fact.gold === !isAccepted(fact);

/** The predicate of each category by which facts can be filtered. A key is the label of its button. */
const FACT_CATEGORIES = {
  All: () => true,
  Read: (fact) => fact.status === "read",
  Inferred: (fact) => fact.status === "inferred",
  Removed: (fact) => fact.status === "removed",
  Wrong: (fact) => isAccepted(fact) && fact.gold === false,
  Missed: (fact) => !isAccepted(fact) && fact.gold === true,
  "Errors fixed": isFixedError,
  "Errors caused": isCausedError,
};

const STATUS_DESCRIPTIONS = {
  read: "The model read this in the text",
  inferred: "The model did not read this, and it was added",
  removed: "The model read this, and it was removed",
  missed: "This was never predicted",
  labelled: "This is a gold label",
};

const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
const createBadge = (classes, text) => createElement("span", `badge ${classes}`, text);

/** Returns the badge with the status of `fact`, or null for an unchanged prediction or a plain label. */
function createStatusBadge({ status }) {
  return status === "read" || status === "labelled" ? null : createBadge(status, status);
}

/** Returns the badge that compares `fact` with the gold labels, or null if there is nothing to compare. */
function createCorrectnessBadge(fact) {
  if (isFixedError(fact)) return createBadge("good", "fixed");
  if (isCausedError(fact)) return createBadge("bad", "caused");
  if (fact.gold === null || !isAccepted(fact)) return null;
  return fact.gold ? createBadge("good plain", "✓") : createBadge("bad", "wrong");
}

/** Returns sentences that give the origin of a fact, any change in its score, and whether it is a gold label. */
function describeFact({ status, gold: isGold, before: modelScore, probability }) {
  const hasScoreChange = modelScore !== null && probability !== null && modelScore !== probability;
  const scoreText = hasScoreChange ? ` (${formatPercent(modelScore)} → ${formatPercent(probability)})` : "";
  const goldText = isGold === null ? "" : ` It is ${isGold ? "" : "not "}among the gold labels.`;
  return `${STATUS_DESCRIPTIONS[status]}${scoreText}.${goldText}`;
}

/** Renders a fact from its names. For an atom that is not binary, `head` is the whole text. */
function renderTriple(head, relation, tail) {
  return createElement(
    "span",
    "triple",
    createElement("bdi", "", head),
    relation && createElement("code", "", relation),
    tail && createElement("bdi", "", tail),
  );
}

/** Renders each reason with its contribution to the log-odds, or with "must" if it is a constraint. */
function renderReasons(reasons) {
  const items = reasons.flatMap(({ text, log_odds: logOdds }) => {
    const isNegative = logOdds < 0;
    const contribution = logOdds === null ? "must" : `${isNegative ? "−" : "+"}${Math.abs(logOdds).toFixed(1)}`;
    return [createElement("dt", isNegative ? "bad" : "good", contribution), createElement("dd", "", text)];
  });
  return createElement("dl", "reasons", ...items);
}

/** Returns the fact index of a proof `step` and of all steps below it. An index is null for an unlisted atom. */
function listProofFacts(step) {
  return step ? [step.fact, ...step.premises.flatMap(listProofFacts)] : [];
}
