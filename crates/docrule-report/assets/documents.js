// The documents tab: the document list, the text, the graph, and the facts with the details of the selected one.

/** The number of color classes in report.css. The least frequent entity types share the last. */
const COLOR_COUNT = 8;
/** The number of highlighted edges above which edge labels are hidden. */
const MAX_LABELLED_EDGES = 12;
const MAX_PREVIEW_LENGTH = 60;
/** The categories that have their own edge style in the graph. */
const GRAPH_CATEGORIES = ["Read", "Inferred", "Removed", "Wrong", "Missed"];

class DocumentExplorer {
  currentDocument = null;
  /** The text of the current document as an array of code points, which is the unit of its spans. */
  codePoints = [];
  selectedFactIndex = null;
  selectedEntityIndex = null;
  /** The active key of `FACT_CATEGORIES`. */
  selectedCategory = "All";
  /** The indices of the facts in the fact list, in display order. */
  listedFactIndices = [];
  updateGraphPositions = null;

  /** Takes a non-empty array of serialized `DocumentView`s of src/documents/view.rs. */
  constructor(documents) {
    this.documents = documents;
    const entities = documents.flatMap((documentView) => documentView.entities);
    this.entityTypes = rankByFrequency(entities.map((entity) => entity.kind)).map(({ value }) => value);
    const facts = documents.flatMap((documentView) => documentView.facts);
    this.categories = Object.keys(FACT_CATEGORIES).filter(
      (category) => category === "All" || facts.some(FACT_CATEGORIES[category]),
    );

    const relations = [...new Set(facts.map((fact) => fact.relation))].sort();
    getElement("relation").append(new Option("All relations", ""));
    for (const relation of relations) getElement("relation").append(new Option(relation, relation));
    getElement("min-probability-label").hidden = facts.every((fact) => fact.probability === null);
    getElement("documents-panel").hidden = documents.length < 2;
    for (const id of ["find-document", "find-fact", "relation", "min-probability"]) {
      getElement(id).oninput = () => this.renderPanels();
    }
    addEventListener("hashchange", () => this.restoreFromFragment());
    addEventListener("keydown", ({ key }) => {
      if (key === "Escape") this.setSelection(null, null);
    });
    this.restoreFromFragment();
    new ResizeObserver(() => this.renderGraphPanel()).observe(getElement("graph-panel"));
  }

  /** Opens what the URL fragment names. For example, `#documents/3/12` is fact 12 of document 3. */
  restoreFromFragment() {
    const [tabId, documentIndex, factIndex] = parseFragment();
    if (this.currentDocument && (tabId !== "documents" || documentIndex === undefined)) return;
    this.openDocument(this.documents[Number(documentIndex)] ?? this.documents[0]);
    getElement("document-list").querySelector(".selected")?.scrollIntoView({ block: "nearest" });
    if (this.currentDocument.facts[Number(factIndex)]) this.setSelection(Number(factIndex), null);
  }

  /** Writes the current document and the selected fact to the URL fragment, if this tab is visible. */
  saveToFragment() {
    if (getElement("text").closest(".tab").hidden) return;
    const segments = ["#documents", this.documents.indexOf(this.currentDocument), this.selectedFactIndex];
    history.replaceState(null, "", segments.filter((segment) => segment !== null).join("/"));
  }

  openDocument(documentView) {
    this.currentDocument = documentView;
    this.codePoints = [...documentView.text];
    this.selectedFactIndex = null;
    this.selectedEntityIndex = null;
    getElement("document-title").textContent = documentView.title;
    const swatches = this.entityTypes
      .filter((entityType) => documentView.entities.some((entity) => entity.kind === entityType))
      .map((entityType) =>
        createElement("span", `swatch ${this.getColorClass(entityType)}`, entityType.replace(/^type::/, "")),
      );
    getElement("types").replaceChildren(...swatches);
    this.renderGraphPanel();
    this.renderPanels();
    getElement("text").scrollTop = 0;
    getElement("fact-list").scrollTop = 0;
  }

  getColorClass(entityType) {
    return `c${Math.min(this.entityTypes.indexOf(entityType), COLOR_COUNT - 1)}`;
  }

  /** Expands the fact at `factIndex`, and lists only the facts of the entity at `entityIndex`. Either may be null. */
  setSelection(factIndex, entityIndex) {
    this.selectedFactIndex = factIndex;
    this.selectedEntityIndex = entityIndex;
    this.renderPanels();
    getElement("text").querySelector(".evidence")?.scrollIntoView({ block: "nearest" });
    getElement("fact-list").querySelector(".open")?.scrollIntoView({ block: "nearest" });
    getElement("fact-list").querySelector(".open > button")?.focus({ preventScroll: true });
    this.saveToFragment();
  }

  toggleFact(factIndex) {
    this.setSelection(this.selectedFactIndex === factIndex ? null : factIndex, this.selectedEntityIndex);
  }

  toggleEntity(entityIndex) {
    this.setSelection(null, this.selectedEntityIndex === entityIndex ? null : entityIndex);
  }

  /** Returns the selected fact, or undefined if there is none. */
  getSelectedFact() {
    return this.currentDocument.facts[this.selectedFactIndex];
  }

  /** Returns whether `fact` is in `category` and passes the filter controls, which apply to every document. */
  matchesFilters(documentView, fact, category = this.selectedCategory) {
    const relation = getElement("relation").value;
    const minProbability = getElement("min-probability").value / 100;
    const { entities } = documentView;
    const factText = `${entities[fact.head].name} ${fact.relation} ${entities[fact.tail].name}`;
    return (
      FACT_CATEGORIES[category](fact) &&
      (!relation || fact.relation === relation) &&
      (!minProbability || fact.probability >= minProbability) &&
      matchesQuery(factText, getElement("find-fact").value)
    );
  }

  /** Returns whether a `fact` of the current document passes the filters and has the selected entity, if any. */
  isFactListed(fact, category = this.selectedCategory) {
    const hasSelectedEntity = [null, fact.head, fact.tail].includes(this.selectedEntityIndex);
    return hasSelectedEntity && this.matchesFilters(this.currentDocument, fact, category);
  }

  /** Renders everything that depends on the filters or on the selection. */
  renderPanels() {
    this.renderCategoryButtons();
    getElement("min-probability-value").textContent = `≥ ${getElement("min-probability").value}%`;
    this.renderFactList();
    const evidence = this.getSelectedFact()?.evidence ?? [];
    getElement("text").replaceChildren(this.renderText(0, this.codePoints.length, evidence));
    this.renderDocumentList();
    this.highlightGraph();
  }

  renderCategoryButtons() {
    const { facts, entities } = this.currentDocument;
    const buttons = this.categories.map((category) => {
      const factCount = facts.filter((fact) => this.isFactListed(fact, category)).length;
      const selectCategory = () => {
        this.selectedCategory = category;
        this.selectedFactIndex = null;
        this.renderPanels();
        getElement("kinds").querySelector(".selected").focus();
      };
      const classes = category === this.selectedCategory ? "selected" : "";
      return createButton(classes, selectCategory, category, createElement("small", "", String(factCount)));
    });
    if (this.selectedEntityIndex !== null) {
      const clearEntity = () => this.setSelection(this.selectedFactIndex, null);
      buttons.push(createButton("selected", clearEntity, `${entities[this.selectedEntityIndex].name} ✕`));
    }
    getElement("kinds").replaceChildren(...buttons);
  }

  /** Lists the accepted facts before the others, each group in descending order of probability. */
  renderFactList() {
    const { facts } = this.currentDocument;
    const getSortKey = (index) => (isAccepted(facts[index]) ? 2 : 0) + (facts[index].probability ?? 0);
    this.listedFactIndices = [...facts.keys()]
      .filter((index) => index === this.selectedFactIndex || this.isFactListed(facts[index]))
      .sort((first, second) => getSortKey(second) - getSortKey(first));
    getElement("fact-count").textContent = `${this.listedFactIndices.length} of ${facts.length}`;
    const rows = this.listedFactIndices.map((index) => this.renderFactRow(index));
    if (rows.length === 0) {
      const message = facts.length ? "No fact of this document passes the filters." : "This document has no facts.";
      rows.push(createElement("p", "note", message));
    }
    getElement("fact-list").replaceChildren(...rows);
  }

  renderDocumentList() {
    const items = document.createDocumentFragment();
    for (const documentView of this.documents) {
      const { title, text, facts } = documentView;
      if (!matchesQuery(`${title} ${text}`, getElement("find-document").value)) continue;
      const factCount = facts.filter((fact) => this.matchesFilters(documentView, fact)).length;
      // A code point is at most two UTF-16 units.
      const [firstLine] = text.trimStart().slice(0, 2 * MAX_PREVIEW_LENGTH).split("\n");
      const preview = [...firstLine].slice(0, MAX_PREVIEW_LENGTH).join("");
      const label = createElement("span", "", createElement("b", "", title), createElement("span", "", preview));
      const selectDocument = () => {
        this.openDocument(documentView);
        this.saveToFragment();
        getElement("document-list").querySelector(".selected").focus();
      };
      const classes = `${documentView === this.currentDocument ? "selected" : ""} ${factCount ? "" : "faint"}`;
      items.append(createButton(classes, selectDocument, label, createElement("small", "", String(factCount))));
    }
    getElement("document-list").replaceChildren(items);
  }

  /** Returns the indices of the selected fact's head and tail, or else of the selected entity. */
  listHighlightedEntities() {
    const fact = this.getSelectedFact();
    if (fact) return [fact.head, fact.tail];
    return this.selectedEntityIndex === null ? [] : [this.selectedEntityIndex];
  }

  /**
   * Returns, for each code point from `start` to `end`, the index of the entity that it mentions, or -1.
   * Among overlapping mentions, that of one of `highlightedEntities` wins, and then the shortest.
   */
  mapOffsetsToEntities(start, end, highlightedEntities) {
    const mentions = this.currentDocument.entities.flatMap((entity, entityIndex) =>
      entity.mentions.map(([from, to]) => ({ entityIndex, from, to })),
    );
    const getRank = ({ entityIndex, from, to }) => (highlightedEntities.includes(entityIndex) ? 0 : 1e9) + to - from;
    mentions.sort((first, second) => getRank(second) - getRank(first));
    const entityIndices = new Int32Array(end - start).fill(-1);
    for (const { entityIndex, from, to } of mentions) {
      entityIndices.fill(entityIndex, Math.max(0, from - start), Math.max(0, to - start));
    }
    return entityIndices;
  }

  /** Renders the code points from `start` to `end`, with the mentions marked and `evidenceSpans` highlighted. */
  renderText(start, end, evidenceSpans) {
    const length = end - start;
    const highlightedEntities = this.listHighlightedEntities();
    const entityIndices = this.mapOffsetsToEntities(start, end, highlightedEntities);
    const isEvidence = new Uint8Array(length);
    for (const [from, to] of evidenceSpans) isEvidence.fill(1, from - start, to - start);

    // Each run of code points with the same entity and the same evidence flag becomes one node.
    const root = createElement("span", highlightedEntities.length ? "focused" : "");
    let parent = root;
    let runStart = 0;
    while (runStart < length) {
      const entityIndex = entityIndices[runStart];
      let runEnd = runStart + 1;
      while (runEnd < length && entityIndices[runEnd] === entityIndex && isEvidence[runEnd] === isEvidence[runStart]) {
        runEnd++;
      }
      if (!isEvidence[runStart]) parent = root;
      else if (parent === root) parent = root.appendChild(createElement("span", "evidence"));
      const text = this.codePoints.slice(start + runStart, start + runEnd).join("");
      const isHighlighted = highlightedEntities.includes(entityIndex);
      parent.append(entityIndex < 0 ? text : this.renderMention(text, entityIndex, isHighlighted));
      runStart = runEnd;
    }
    return root;
  }

  renderMention(text, entityIndex, isHighlighted) {
    const { name, kind: entityType } = this.currentDocument.entities[entityIndex];
    const mark = createElement("mark", `${this.getColorClass(entityType)} ${isHighlighted ? "chosen" : ""}`, text);
    mark.title = `${name} (${entityType})`;
    mark.onclick = () => this.toggleEntity(entityIndex);
    return mark;
  }

  renderFactRow(factIndex) {
    const { facts, entities } = this.currentDocument;
    const fact = facts[factIndex];
    const isExpanded = factIndex === this.selectedFactIndex;
    const summary = createButton(
      "",
      () => this.toggleFact(factIndex),
      renderTriple(entities[fact.head].name, fact.relation, entities[fact.tail].name),
      createStatusBadge(fact),
      createCorrectnessBadge(fact),
      fact.probability !== null && createElement("span", "probability", `${Math.round(100 * fact.probability)}%`),
    );
    summary.setAttribute("aria-expanded", isExpanded);
    const classes = `fact ${fact.status} ${isExpanded ? "open" : ""}`;
    return createElement("div", classes, summary, isExpanded && this.renderFactDetails(fact));
  }

  /** Renders the description, the proofs, the evidence sentences and the reasons of `fact`. */
  renderFactDetails(fact) {
    const renderSection = (heading, nodes) =>
      nodes.length > 0 && createElement("div", "", createElement("h3", "", heading), ...nodes);
    const proofs = fact.reasons
      .filter((reason) => reason.proof)
      .map((reason) => createElement("ul", "proof", this.renderProofStep(reason.proof)));
    const quotes = fact.evidence.map(([start, end]) =>
      createElement("blockquote", "", this.renderText(start, end, [])),
    );
    return createElement(
      "div",
      "fact-details",
      createElement("p", "", describeFact(fact)),
      renderSection("Proof", proofs),
      renderSection(fact.cited ? "Evidence" : "Where the two are nearest", quotes),
      fact.reasons.length > 0 && renderSection("Reasons, in log-odds", [renderReasons(fact.reasons)]),
    );
  }

  /** Renders a proof step and its premises. An atom that is another fact of the document links to that fact. */
  renderProofStep({ parts, weight, rule, fact: factIndex, premises }) {
    const triple = renderTriple(...parts);
    const isLink = factIndex !== null && factIndex !== this.selectedFactIndex;
    const atom = isLink ? createButton("link", () => this.setSelection(factIndex, null), triple) : triple;
    const weightLabel = createElement("span", "probability", formatPercent(weight));
    return createElement(
      "li",
      "",
      createElement("div", "", atom, !rule && weightLabel),
      rule && createElement("div", "proof-rule", createElement("code", "", rule.replace(" <= ", " ⇐ ")), weightLabel),
      premises.length > 0 && createElement("ul", "", ...premises.map((premise) => this.renderProofStep(premise))),
    );
  }

  renderGraphPanel() {
    // Text cannot be measured on a hidden tab. The resize observer calls this again when the tab opens.
    if (!getElement("graph").getBoundingClientRect().width) return;
    const { omittedCount, updatePositions } = renderGraph(getElement("graph"), this.currentDocument, {
      getColorClass: (entityType) => this.getColorClass(entityType),
      getEdgeClasses: (fact) => `${fact.status} ${FACT_CATEGORIES.Wrong(fact) ? "wrong" : ""}`,
      onEntityClick: (entityIndex) => this.toggleEntity(entityIndex),
      onFactClick: (factIndex) => this.toggleFact(factIndex),
    });
    this.updateGraphPositions = updatePositions;
    const { facts } = this.currentDocument;
    const legendItems = GRAPH_CATEGORIES.filter((category) => facts.some(FACT_CATEGORIES[category]))
      .map((category) => category.toLowerCase())
      .map((name) => createElement("span", `stroke ${name}`, name));
    const omissionNote = omittedCount ? `${omittedCount} entities with few facts are not drawn` : "";
    getElement("graph-note").replaceChildren(...legendItems, omissionNote);
    this.highlightGraph();
  }

  /** Highlights the selected fact with its premises, or else the listed facts, and dims the rest of the graph. */
  highlightGraph() {
    const { facts } = this.currentDocument;
    const selectedFact = this.getSelectedFact();
    const factIndices = selectedFact
      ? [this.selectedFactIndex, ...selectedFact.reasons.flatMap((reason) => listProofFacts(reason.proof))]
      : this.listedFactIndices;
    const highlightedFacts = new Set(factIndices.filter((index) => facts[index]));
    const highlightedEntities = new Set(
      [...highlightedFacts].flatMap((index) => [facts[index].head, facts[index].tail]),
    );
    for (const edge of getElement("graph").querySelectorAll(".edge")) {
      const isHighlighted = highlightedFacts.has(Number(edge.dataset.fact));
      edge.classList.toggle("faint", !isHighlighted);
      edge.classList.toggle("show-label", isHighlighted && highlightedFacts.size <= MAX_LABELLED_EDGES);
    }
    for (const node of getElement("graph").querySelectorAll(".node")) {
      node.classList.toggle("faint", !highlightedEntities.has(Number(node.dataset.entity)));
    }
    this.updateGraphPositions?.();
  }
}

{
  const documents = JSON.parse(getElement("data")?.textContent ?? "[]");
  if (documents.length) new DocumentExplorer(documents);
}
