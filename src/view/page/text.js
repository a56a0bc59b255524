// Numbers as text, and elements. Whatever comes from a trail reaches the page only as text nodes.
'use strict';

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} className @param {() => unknown} action @param {(Node | string)[]} children */
function button(className, action, ...children) {
  const made = element('button', className, ...children);
  made.onclick = action;
  return made;
}

/**
 * Spells out what would be invisible, or would reorder the text.
 * @param {string} text
 */
function printable(text) {
  return text.replace(/(?!\t)[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (character) => {
    const code = character.charCodeAt(0);
    const digits = code.toString(16);
    return code < 0x80 ? `\\x${digits.padStart(2, '0')}` : `\\u${digits.padStart(4, '0')}`;
  });
}

/**
 * One word for Bash, which is safe to paste.
 * @param {string} word
 */
function shellWord(word) {
  if (/^[\w./+,:=@%-]+$/.test(word)) return word;
  if (printable(word) === word && !word.includes('\t')) return `'${word.replace(/'/g, "'\\''")}'`;
  return `$'${printable(word.replace(/[\\']/g, '\\$&')).replace(/\t/g, '\\t')}'`;
}

/**
 * A C++ name with no template arguments, which would hide what tells it from others.
 * @param {string} name
 */
function withoutTemplateArguments(name) {
  let depth = 0;
  let kept = '';
  for (const [part] of name.matchAll(/operator(?:<=>|<<?=?|>>?=?|->)|[^]/g)) {
    if (part === '>' && --depth < 0) return name;
    if (!depth) kept += part === '<' ? '<…' : part;
    if (part === '<') depth++;
  }
  return depth ? name : kept;
}

/** @param {string} path */
function baseName(path) {
  return printable(path.slice(path.lastIndexOf('/') + 1));
}

const GROUPED = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });

/** @param {number} count */
function formatCount(count) {
  return GROUPED.format(count);
}

/** @param {number} count @param {string} noun */
function countOf(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/**
 * Three figures, or as many as it takes to tell values that are `step` apart.
 * @param {number} value @param {string[]} units @param {number} [step]
 */
function formatScaled(value, units, step) {
  const power = clamp(Math.floor(Math.log10(Math.max(value, 1)) / 3), 0, units.length - 1);
  const scaled = value / 1000 ** power;
  const decimals = step ? -Math.floor(Math.log10(step / 1000 ** power) + 1e-9)
    : 2 - Math.floor(Math.log10(Math.max(scaled, 1)));
  return scaled.toFixed(power ? clamp(decimals, 0, 9) : 0) + units[power];
}

/** @param {number} nanoseconds @param {number} [step] */
function formatTime(nanoseconds, step) {
  return formatScaled(nanoseconds, [' ns', ' µs', ' ms', ' s'], step);
}

/** @param {number} count @param {number} [step] */
function formatShort(count, step) {
  return formatScaled(count, ['', ' k', ' M', ' G', ' T'], step);
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
  return `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;
}

/** @param {number} value @param {number} low @param {number} high */
function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/**
 * The item with the highest score; none that scores -Infinity.
 * @template T
 * @param {T[]} items @param {(item: T) => number} score
 * @returns {T | undefined}
 */
function best(items, score) {
  let found;
  let highest = -Infinity;
  for (const item of items) {
    const value = score(item);
    if (value > highest) [found, highest] = [item, value];
  }
  return found;
}
