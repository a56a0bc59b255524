// The flame graph: every stack once, as wide as all that ran in it.
'use strict';

/**
 * Each node's children are widest first.
 * @param {Totals} totals
 */
function flameTree(totals) {
  /** @type {FlameNode[]} */
  const nodes = [];
  for (const [index, id, position, time] of totals.nodes) {
    const parent = nodes[index] || null;
    const value = app.axis === 'time' ? time : position;
    const node = { id, value, offset: 0, depth: parent ? parent.depth + 1 : 0, parent, children: [] };
    if (parent && value) parent.children.push(node);
    nodes.push(node);
  }
  for (const node of nodes) {
    let { offset } = node;
    for (const child of node.children.sort((a, b) => b.value - a.value)) {
      child.offset = offset;
      offset += child.value;
    }
  }
  return nodes;
}

class FlameGraph {
  /** @param {Totals} totals */
  constructor(totals) {
    this.nodes = flameTree(totals);
    this.root = this.nodes[0];
    /** It fills the width. */
    this.widest = this.root;
    this.current = this.root;
    this.canvas = element('canvas', '');
    this.canvas.tabIndex = 0;
    this.canvas.setAttribute('role', 'application');
    this.canvas.setAttribute('aria-label', 'Flame graph. Arrows move, and Enter zooms.');
    const rows = this.nodes.reduce((most, node) => Math.max(most, node.depth + 1), 1);
    this.canvas.style.height = `${rows * ROW_HEIGHT + 4}px`;
    this.canvas.onclick = (event) => this.moveTo(this.nodeAt(event), true);
    this.canvas.ondblclick = () => this.current.parent && showCode(this.current.id);
    this.canvas.onmousemove = (event) => showTip(event, this.describe(this.nodeAt(event)));
    this.canvas.onmouseleave = (event) => showTip(event, []);
    this.canvas.onfocus = this.canvas.onblur = () => this.paint();
    this.canvas.onkeydown = (event) => this.takeKey(event);
    new ResizeObserver(() => this.paint()).observe(this.canvas);
  }

  /** @param {FlameNode | undefined} node */
  describe(node) {
    if (!node) return [];
    const unit = app.axis === 'time' ? '' : ` ${unitName()}s`;
    return [node.parent ? functionName(node.id) : 'all',
      `${formatCost(node.value)}${unit}, ${formatShare(node.value, this.root.value)}`];
  }

  /** @param {FlameNode} node */
  place(node) {
    const width = this.canvas.clientWidth;
    /** @param {number} offset */
    const x = (offset) => clamp((offset - this.widest.offset) / (this.widest.value || 1) * width, 0, width);
    return { left: x(node.offset), right: x(node.offset + node.value), y: node.depth * ROW_HEIGHT + 2 };
  }

  /** @param {MouseEvent} event */
  nodeAt({ offsetX, offsetY }) {
    const depth = Math.floor((offsetY - 2) / ROW_HEIGHT);
    return this.nodes.find((node) =>
      node.depth === depth && this.place(node).left <= offsetX && offsetX < this.place(node).right);
  }

  /** @param {FlameNode | null | undefined} node @param {boolean} zooms */
  moveTo(node, zooms) {
    if (!node) return;
    const { left, right, y } = this.place(node);
    this.current = node;
    if (zooms || right - left < 2) this.widest = node;
    const panel = byId('panel');
    panel.scrollTop = clamp(panel.scrollTop, y + 2 * ROW_HEIGHT - panel.clientHeight, y);
    const description = this.describe(node).join(': ');
    this.canvas.setAttribute('aria-label', description);
    byId('scope').textContent = description;
    if (node.parent) Object.assign(code, { id: node.id, offset: -1 });
    this.paint();
  }

  /** @param {KeyboardEvent} event */
  takeKey(event) {
    const node = this.current;
    const siblings = node.parent ? node.parent.children : [node];
    /** @type {Record<string, FlameNode | null | undefined>} */
    const targets = {
      ArrowUp: node.parent,
      ArrowDown: node.children[0],
      ArrowLeft: siblings[siblings.indexOf(node) - 1],
      ArrowRight: siblings[siblings.indexOf(node) + 1],
      Enter: node,
      Home: this.root,
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    this.moveTo(targets[event.key], !event.key.startsWith('Arrow'));
  }

  paint() {
    const pen = startPainting(this.canvas);
    for (const node of this.nodes) {
      const { left, right, y } = this.place(node);
      if (right - left < 0.25) continue;
      if (node.parent) {
        paintFrame(pen, node.id, left, y, right - left);
      } else {
        fillBox(pen, themeColour('raised'), left, y, right - left, ROW_HEIGHT - 1);
        paintLabel(pen, themeColour('faint'), this.describe(node).join(': '), left, y, right - left);
      }
    }
    const { left, right, y } = this.place(this.current);
    if (this.current.parent || document.activeElement === this.canvas) paintOutline(pen, left, y, right - left);
  }
}

/** @param {Totals} totals */
function flamePanel(totals) {
  const note = totals.overflowed ? 'Some stacks are too deep or too many to draw, and count towards their callers.' : '';
  const graph = new FlameGraph(totals);
  const shared = graph.nodes.filter((node) => node.value > graph.root.value * 0.9).length;
  requestAnimationFrame(() => {
    if (graph.canvas.isConnected) byId('panel').scrollTop = Math.max(shared - 3, 0) * ROW_HEIGHT;
  });
  return [graph.canvas, element('p', 'message', note)];
}
