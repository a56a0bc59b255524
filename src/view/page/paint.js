// What the chart and the flame graph draw alike.
'use strict';

const ROW_HEIGHT = 18;
const HUES = [6, 20, 34, 46, 100, 152, 175, 195, 212, 230, 262, 340];

const palette = {
  isDark: false,
  /** @type {Map<string | number, string>} */
  known: new Map(),
  /** @type {Map<number, boolean>} */
  matches: new Map(),
};

/** @param {string} name */
function themeColour(name) {
  if (!palette.known.has(name)) {
    palette.known.set(name, getComputedStyle(document.body).getPropertyValue(`--${name}`).trim());
  }
  return palette.known.get(name) || '';
}

/**
 * A name has the same colour in every trail. Libraries are paler.
 * @param {number} id
 */
function functionColour(id) {
  let colour = palette.known.get(id);
  if (!colour) {
    let hash = 0x811c9dc5;
    for (const letter of functionName(id)) hash = Math.imul(hash ^ letter.charCodeAt(0), 0x1000193);
    hash >>>= 8;
    const hue = HUES[hash % HUES.length];
    const vividness = /\.so\b|^\[/.test(moduleName(id)) ? 0.5 : 1;
    const [saturation, lightness] = palette.isDark ? [36, 31] : [hue > 90 && hue < 180 ? 44 : 72, 76];
    colour = `hsl(${hue} ${saturation * vividness}% ${lightness + (hash >> 12) % 6}%)`;
    palette.known.set(id, colour);
  }
  return colour;
}

/** @param {number} id */
function swatch(id) {
  const made = element('span', 'swatch');
  made.style.background = functionColour(id);
  return made;
}

/** @param {number} id */
function isDimmed(id) {
  if (!app.query) return false;
  if (!palette.matches.has(id)) palette.matches.set(id, matchesQuery(id));
  return !palette.matches.get(id);
}

/**
 * Sizes the canvas to its box, and clears it.
 * @param {HTMLCanvasElement} canvas
 */
function startPainting(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.font = '12px system-ui, sans-serif';
  pen.textBaseline = 'middle';
  fillBox(pen, themeColour('back'), 0, 0, canvas.clientWidth, canvas.clientHeight);
  return pen;
}

/**
 * @param {CanvasRenderingContext2D} pen @param {string} colour
 * @param {number} x @param {number} y @param {number} width @param {number} height
 */
function fillBox(pen, colour, x, y, width, height) {
  pen.fillStyle = colour;
  pen.fillRect(x, y, width, height);
}

/**
 * @param {CanvasRenderingContext2D} pen @param {string} colour @param {string} text
 * @param {number} x @param {number} y @param {number} width
 */
function paintLabel(pen, colour, text, x, y, width) {
  const room = width - 8;
  if (room < 20) return;
  let shown = text.slice(0, Math.ceil(room / 3));
  const full = pen.measureText(shown).width;
  if (full > room || shown !== text) {
    shown = `${shown.slice(0, Math.max(Math.floor(shown.length * (room - 12) / full), 1))}…`;
  }
  pen.fillStyle = colour;
  pen.fillText(shown, x + 4, y + ROW_HEIGHT / 2, room);
}

/**
 * @param {CanvasRenderingContext2D} pen @param {number} id
 * @param {number} x @param {number} y @param {number} width
 */
function paintFrame(pen, id, x, y, width) {
  const dimmed = isDimmed(id);
  fillBox(pen, dimmed ? themeColour('line') : functionColour(id), x, y,
    width > 4 ? width - 1 : width, ROW_HEIGHT - 1);
  if (width < 28) return;
  // Functions with no symbol differ only in their offsets.
  const name = width < 160 ? shortFunctionName(id).replace(/^.*\+(?=0x\w+$)/, '') : shortFunctionName(id);
  paintLabel(pen, themeColour(dimmed ? 'faint' : 'text'), name, x, y, width);
}

/** @param {CanvasRenderingContext2D} pen @param {number} x @param {number} y @param {number} width */
function paintOutline(pen, x, y, width) {
  pen.strokeStyle = themeColour('text');
  pen.lineWidth = 2;
  pen.strokeRect(x, y, Math.max(width - 1, 2), ROW_HEIGHT - 1);
}

/**
 * With no lines, it hides the tip.
 * @param {MouseEvent} event @param {string[]} lines
 */
function showTip(event, lines) {
  const tip = byId('tip');
  tip.hidden = !lines.length;
  tip.replaceChildren(...lines.map((line, i) => element('div', i ? 'faint' : '', line.slice(0, 400))));
  tip.style.left = '0';
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8)}px`;
  const below = event.clientY + 18;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : event.clientY - tip.offsetHeight - 8}px`;
}
