// A force-directed graph layout. It is deterministic, so a page always looks the same.
//
// A node is `{ width, degree }`, and the layout sets its center, `x` and `y`. A link is `{ source, target }`.

const NODE_HEIGHT = 22;
/** The golden angle in radians, which spreads the initial positions evenly over a spiral. */
const GOLDEN_ANGLE = 2.4;
const INITIAL_TEMPERATURE = 0.5;
const FINAL_TEMPERATURE = 0.005;
const COOLING_FACTOR = 0.985;
const GRAVITY = 0.7;
const SPRING_STIFFNESS = 0.8;
const OVERLAP_REMOVAL_ITERATIONS = 80;

/** Positions `nodes` within a viewport of `width` by `height` pixels. */
function layOutGraph(nodes, links, width, height) {
  const nodePairs = nodes.flatMap((first, index) => nodes.slice(index + 1).map((second) => [first, second]));
  const axes = [
    { name: "x", size: width, getMargin: (node) => node.width / 2 + 10 },
    { name: "y", size: height, getMargin: () => NODE_HEIGHT },
  ];
  simulateForces(nodes, nodePairs, links);
  for (const axis of axes) scaleToViewport(nodes, axis);
  const minGap = Math.max(12, Math.min(46, Math.sqrt((width * height) / nodes.length) / 4));
  for (let iteration = 0; iteration < OVERLAP_REMOVAL_ITERATIONS; iteration++) {
    for (const [first, second] of nodePairs) separateNodes(first, second, minGap);
    for (const axis of axes) clampToViewport(nodes, axis);
  }
}

/** Simulates gravity, repulsion between all nodes and springs along links. The temperature limits each step. */
function simulateForces(nodes, nodePairs, links) {
  nodes.forEach((node, index) => {
    node.x = Math.cos(GOLDEN_ANGLE * index) * Math.sqrt(index);
    node.y = Math.sin(GOLDEN_ANGLE * index) * Math.sqrt(index);
  });
  for (let temperature = INITIAL_TEMPERATURE; temperature > FINAL_TEMPERATURE; temperature *= COOLING_FACTOR) {
    for (const node of nodes) {
      node.forceX = -GRAVITY * node.x;
      node.forceY = -GRAVITY * node.y;
    }
    for (const [first, second] of nodePairs) applyForce(first, second, (distance) => 1 / distance ** 2);
    for (const { source, target } of links) {
      // Springs between hubs are weaker, or their many common neighbors would pull them into one point.
      const damping = Math.min(source.degree, target.degree) ** 1.5;
      applyForce(source, target, (distance) => (-SPRING_STIFFNESS * distance) / damping);
    }
    for (const node of nodes) {
      const scale = Math.min(1, temperature / (Math.hypot(node.forceX, node.forceY) + 1e-9));
      node.x += node.forceX * scale;
      node.y += node.forceY * scale;
    }
  }
}

/** Adds opposite forces to two nodes: their displacement times `getFactor(distance)`. A positive factor repels. */
function applyForce(first, second, getFactor) {
  const deltaX = first.x - second.x;
  const deltaY = first.y - second.y;
  const factor = getFactor(Math.hypot(deltaX, deltaY) + 0.01);
  first.forceX += deltaX * factor;
  first.forceY += deltaY * factor;
  second.forceX -= deltaX * factor;
  second.forceY -= deltaY * factor;
}

/** Maps the coordinates of `nodes` on one axis linearly to the range between the viewport's margins. */
function scaleToViewport(nodes, { name, size, getMargin }) {
  const coordinates = nodes.map((node) => node[name]);
  const min = Math.min(...coordinates) - 0.3;
  const max = Math.max(...coordinates) + 0.3;
  for (const node of nodes) {
    const margin = getMargin(node);
    node[name] = margin + ((size - 2 * margin) * (node[name] - min)) / (max - min);
  }
}

function clampToViewport(nodes, { name, size, getMargin }) {
  for (const node of nodes) {
    const margin = getMargin(node);
    node[name] = Math.max(margin, Math.min(size - margin, node[name]));
  }
}

/** Moves two nodes apart along one axis if their boxes are less than `minGap` pixels apart. */
function separateNodes(first, second, minGap) {
  const overlaps = {
    x: (first.width + second.width) / 2 + minGap - Math.abs(first.x - second.x),
    y: NODE_HEIGHT + minGap - Math.abs(first.y - second.y),
  };
  if (overlaps.x <= 0 || overlaps.y <= 0) return;
  const axis = overlaps.x < 2 * overlaps.y ? "x" : "y";
  const shift = (first[axis] < second[axis] ? -overlaps[axis] : overlaps[axis]) / 2;
  first[axis] += shift;
  second[axis] -= shift;
}
