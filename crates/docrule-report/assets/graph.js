// Renders the entities and facts of one document as an SVG graph with draggable nodes.

const MAX_NODES = 80;
const MAX_NAME_LENGTH = 24;
/** The layout area that each node needs, in square pixels. */
const AREA_PER_NODE = 10500;
/** The positions that a visible edge label may take, as fractions of the edge's length, in order of preference. */
const LABEL_POSITIONS = [0.5, 0.38, 0.62, 0.26, 0.74, 0.14, 0.86];
const LABEL_HEIGHT = 15;
const LABEL_CHARACTER_WIDTH = 6.7;
/** The distance in pixels beyond which a pointer movement is a drag and not a click. */
const DRAG_THRESHOLD = 3;

function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/**
 * Renders into `svg` the entities of `documentView` that have the most facts, and the facts between them.
 *
 * `callbacks` has `getColorClass(entityType)`, `getEdgeClasses(fact)`, `onEntityClick(entityIndex)` and
 * `onFactClick(factIndex)`. The result has `omittedCount`, the number of entities beyond `MAX_NODES`, and
 * `updatePositions()`, which must be called when the set of visible edge labels changes.
 */
function renderGraph(svg, documentView, callbacks) {
  const edgeLayer = createSvgElement("g", {});
  const nodeLayer = createSvgElement("g", {});
  svg.replaceChildren(edgeLayer, nodeLayer);

  const rankedEntities = rankByFrequency(documentView.facts.flatMap((fact) => [fact.head, fact.tail]));
  const nodes = rankedEntities.slice(0, MAX_NODES).map(({ value: entityIndex, count: degree }) => ({
    entityIndex,
    degree,
    ...appendNode(nodeLayer, documentView.entities[entityIndex], entityIndex, callbacks),
  }));
  const { edges, links } = appendEdges(edgeLayer, documentView.facts, nodes, callbacks);

  // A dense graph is laid out in a viewport that is larger than its panel, and scaled down.
  const { width, height } = svg.getBoundingClientRect();
  const scale = Math.max(1, Math.sqrt((nodes.length * AREA_PER_NODE) / (width * height || 1)));
  svg.setAttribute("viewBox", `0 0 ${width * scale} ${height * scale}`);
  layOutGraph(nodes, links, width * scale, height * scale);

  const updatePositions = () => {
    for (const { group, x, y } of nodes) group.setAttribute("transform", `translate(${x},${y})`);
    edges.forEach(routeEdge);
    positionLabels(nodes, edges);
  };
  updatePositions();
  for (const node of nodes) {
    addPointerHandlers(node, scale, updatePositions, () => callbacks.onEntityClick(node.entityIndex));
  }
  return { omittedCount: rankedEntities.length - nodes.length, updatePositions };
}

/** Appends the box of `entity` to `layer`, and returns its SVG `group`, its measured `width` and its `height`. */
function appendNode(layer, entity, entityIndex, callbacks) {
  const { name, kind: entityType } = entity;
  const characters = [...name];
  const shortName =
    characters.length > MAX_NAME_LENGTH ? `${characters.slice(0, MAX_NAME_LENGTH - 1).join("")}…` : name;
  const label = createSvgElement("text", { dy: 4 }, shortName);
  const tooltip = createSvgElement("title", {}, `${name} (${entityType})`);
  const attributes = { class: `node ${callbacks.getColorClass(entityType)}`, "data-entity": entityIndex };
  const group = layer.appendChild(createSvgElement("g", attributes, tooltip, label));
  const width = label.getComputedTextLength() + 18;
  label.before(createSvgElement("rect", { x: -width / 2, y: -NODE_HEIGHT / 2, width, height: NODE_HEIGHT, rx: 11 }));
  return { group, width, height: NODE_HEIGHT };
}

/**
 * Appends to `layer` an edge for each fact between two distinct `nodes`. Returns those `edges`, and the layout's
 * `links`, of which there is one for each connected pair of nodes.
 */
function appendEdges(layer, facts, nodes, callbacks) {
  const nodesByEntity = new Map(nodes.map((node) => [node.entityIndex, node]));
  const linksByPair = new Map();
  const edges = [];
  for (const [factIndex, fact] of facts.entries()) {
    const source = nodesByEntity.get(fact.head);
    const target = nodesByEntity.get(fact.tail);
    if (!source || !target || source === target) continue;
    const pairKey = String([fact.head, fact.tail].sort());
    if (!linksByPair.has(pairKey)) linksByPair.set(pairKey, { source, target, edgeCount: 0 });
    const link = linksByPair.get(pairKey);

    // Parallel edges curve to alternating sides, and further out for each two.
    const rank = link.edgeCount++;
    const side = (link.source === source ? 1 : -1) * (rank % 2 ? -1 : 1);
    const curveOffset = side * (8 + 18 * Math.floor(rank / 2));

    const hitArea = createSvgElement("path", { class: "hit-area" });
    const line = createSvgElement("path", { class: "line" });
    const arrowhead = createSvgElement("path", { class: "arrow", d: "M0 0L-7 3V-3Z" });
    const label = createSvgElement("text", { dy: 3 }, fact.relation);
    const attributes = { class: `edge ${callbacks.getEdgeClasses(fact)}`, "data-fact": factIndex };
    const group = layer.appendChild(createSvgElement("g", attributes, hitArea, line, arrowhead, label));
    group.onclick = () => callbacks.onFactClick(factIndex);
    edges.push({ source, target, curveOffset, hitArea, line, arrowhead, label });
  }
  return { edges, links: [...linksByPair.values()] };
}

/** Returns the point at which the line from the center of `node` toward `point` leaves the node's box. */
function findBorderPoint(node, point) {
  const deltaX = point.x - node.x;
  const deltaY = point.y - node.y;
  const fraction = Math.min(1, (node.width / 2 + 2) / Math.abs(deltaX), (node.height / 2 + 2) / Math.abs(deltaY));
  return { x: node.x + deltaX * fraction, y: node.y + deltaY * fraction };
}

/** Draws an edge as a quadratic Bézier curve whose control point is `curveOffset` pixels beside its midpoint. */
function routeEdge({ source, target, curveOffset, hitArea, line, arrowhead }) {
  const length = Math.hypot(target.x - source.x, target.y - source.y) || 1;
  const control = {
    x: (source.x + target.x) / 2 + (curveOffset * (source.y - target.y)) / length,
    y: (source.y + target.y) / 2 + (curveOffset * (target.x - source.x)) / length,
  };
  const start = findBorderPoint(source, control);
  const end = findBorderPoint(target, control);
  const pathData = `M${start.x},${start.y}Q${control.x},${control.y} ${end.x},${end.y}`;
  line.setAttribute("d", pathData);
  hitArea.setAttribute("d", pathData);
  const degrees = (Math.atan2(end.y - control.y, end.x - control.x) * 180) / Math.PI;
  arrowhead.setAttribute("transform", `translate(${end.x},${end.y}) rotate(${degrees})`);
}

/** Returns the area of the intersection of two boxes, each given as `{ x, y, width, height }` around its center. */
function computeOverlapArea(first, second) {
  const overlapWidth = (first.width + second.width) / 2 - Math.abs(first.x - second.x);
  const overlapHeight = (first.height + second.height) / 2 - Math.abs(first.y - second.y);
  return Math.max(0, overlapWidth) * Math.max(0, overlapHeight);
}

/** Greedily moves each visible label along its edge to where it overlaps least with nodes and earlier labels. */
function positionLabels(nodes, edges) {
  const occupiedBoxes = [...nodes];
  for (const { line, label } of edges) {
    const isVisible = label.parentNode.classList.contains("show-label");
    const width = LABEL_CHARACTER_WIDTH * label.textContent.length + 6;
    const candidates = (isVisible ? LABEL_POSITIONS : [0.5]).map((fraction) => {
      const { x, y } = line.getPointAtLength(fraction * line.getTotalLength());
      const box = { x, y, width, height: LABEL_HEIGHT };
      return { box, cost: occupiedBoxes.reduce((sum, other) => sum + computeOverlapArea(box, other), 0) };
    });
    const { box } = candidates.reduce((best, candidate) => (candidate.cost < best.cost ? candidate : best));
    label.setAttribute("transform", `translate(${box.x},${box.y})`);
    if (isVisible) occupiedBoxes.push(box);
  }
}

/**
 * Makes `node` draggable. It calls `onMove` after each movement, and `onClick` for a click that was not a drag.
 * `scale` converts client pixels to SVG units.
 */
function addPointerHandlers(node, scale, onMove, onClick) {
  let dragStart = null;
  let wasDragged = false;
  node.group.onpointerdown = ({ clientX, clientY, pointerId }) => {
    dragStart = { nodeX: node.x, nodeY: node.y, clientX, clientY };
    wasDragged = false;
    node.group.setPointerCapture(pointerId);
  };
  node.group.onpointermove = ({ clientX, clientY }) => {
    if (!dragStart) return;
    const deltaX = clientX - dragStart.clientX;
    const deltaY = clientY - dragStart.clientY;
    wasDragged ||= Math.hypot(deltaX, deltaY) > DRAG_THRESHOLD;
    node.x = dragStart.nodeX + deltaX * scale;
    node.y = dragStart.nodeY + deltaY * scale;
    onMove();
  };
  node.group.onlostpointercapture = () => {
    dragStart = null;
  };
  node.group.onclick = () => {
    if (!wasDragged) onClick();
  };
}
