// A function's source beside its instructions, with counts.
'use strict';

/** The function to list, and the instruction to point out. */
const code = { id: -1, offset: -1, isFault: false };

/** @param {number} id @param {number} [offset] @param {boolean} [isFault] */
function showCode(id, offset = -1, isFault = false) {
  Object.assign(code, { id, offset, isFault });
  return showTab('code');
}

/** @param {number | undefined} count @param {number} heat */
function countCell(count, heat) {
  const text = count === undefined ? '' : formatCount(count);
  return shade(element('td', count ? '' : 'faint', text), heat, 'heat');
}

/** @param {string[]} labels @param {HTMLTableRowElement[]} rows */
function codePane(labels, rows) {
  const head = element('tr', '', ...labels.map((label, i) => element('th', i === 2 ? 'wide' : '', label)));
  return element('div', '', element('table', '', element('thead', '', head), tableBody(rows)));
}

/**
 * A line's count is that of its busiest instruction, or all of its samples.
 * @param {Listing} listing
 */
function lineCounts(listing) {
  /** @type {Map<number, {count: number, weight: number}>} */
  const lines = new Map();
  for (const [, , count, line] of listing.instructions) {
    const known = lines.get(line) || { count: 0, weight: 0 };
    const weight = known.weight + count;
    lines.set(line, { count: app.overview.sampled === null ? Math.max(known.count, count) : weight, weight });
  }
  return lines;
}

/** @param {HTMLElement | undefined} row */
function centreRow(row) {
  const pane = row && row.closest('div');
  if (row && pane) pane.scrollTop = row.offsetTop - pane.clientHeight / 2;
}

/** @param {Listing | null} listing */
function codePanel(listing) {
  if (!listing) return [element('p', 'message', 'This file has no room for that function\'s code.')];
  const { instructions, firstLine } = listing;
  if (!instructions.length) return [element('p', 'message', printable(listing.problem || 'The trail has none of its code.'))];
  const lines = lineCounts(listing);
  const heaviest = [...lines.values()].reduce((most, line) => Math.max(most, line.weight), 1);
  const hottest = /** @type {Instruction} */ (best(instructions, ([, , count]) => count));

  const sourceRows = listing.lines.map((text, i) => {
    const line = lines.get(firstLine + i);
    const row = element('tr', line && !line.count ? 'faint' : '',
      countCell(line && line.count, line ? line.weight / heaviest : 0),
      element('td', 'faint', String(firstLine + i)), element('td', 'wide', printable(text)));
    row.onclick = () => centreRow(instructionRows[pickLine(firstLine + i)]);
    return row;
  });
  const instructionRows = instructions.map(([, address, count, line, text, note]) => {
    const row = element('tr', count ? '' : 'faint', countCell(count, count / (hottest[2] || 1)),
      element('td', 'faint', address.slice(2)),
      element('td', 'wide', text, element('span', 'faint', note ? `  ${printable(note)}` : '')));
    row.onclick = () => pickLine(line) >= 0 && centreRow(sourceRows[line - firstLine]);
    return row;
  });
  /**
   * Returns its first instruction's index.
   * @param {number} line
   */
  function pickLine(line) {
    sourceRows.forEach((row, i) => row.classList.toggle('chosen', firstLine + i === line));
    instructionRows.forEach((row, i) => row.classList.toggle('chosen', line > 0 && instructions[i][3] === line));
    return instructions.findIndex((instruction) => instruction[3] === line);
  }

  const pointed = instructions.find(([offset]) => offset === code.offset);
  const start = pointed || hottest;
  const startRows = [sourceRows[start[3] - firstLine], instructionRows[instructions.indexOf(start)]];
  if (pointed) startRows.forEach((row) => row && row.classList.add(code.isFault ? 'fault' : 'chosen'));
  requestAnimationFrame(() => startRows.forEach(centreRow));

  const label = app.overview.sampled === null ? 'runs' : 'samples';
  const lack = listing.file ? `${baseName(listing.file)} is missing, or has changed` : 'no debug information';
  const title = functionName(code.id) + (sourceRows.length ? '' : ` (no source: ${lack})`) +
    (listing.omitted ? ` (${countOf(listing.omitted, 'more instruction')} not shown)` : '');
  return [element('div', 'code',
    sourceRows.length ? codePane([label, 'line', baseName(listing.file || '')], sourceRows) : '',
    codePane([label, 'address', title], instructionRows))];
}
