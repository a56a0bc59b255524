// The tables of functions and of events.
'use strict';

const ROWS_AT_A_TIME = 200;

const functionTable = { key: 'self', descending: true, limit: ROWS_AT_A_TIME };

/**
 * One stop for Tab, with arrows inside and Enter for a click.
 * @param {HTMLTableRowElement[]} rows
 */
function tableBody(rows) {
  const body = element('tbody', 'rows');
  for (const row of rows) {
    row.tabIndex = row === rows[0] ? 0 : -1;
    body.append(row);
  }
  body.onkeydown = (event) => {
    const index = rows.findIndex((row) => row === event.target);
    /** @type {Record<string, number>} */
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -Infinity, End: Infinity };
    if (index < 0 || !(event.key in moves || event.key === 'Enter')) return;
    event.preventDefault();
    if (event.key === 'Enter') rows[index].click();
    else rows[clamp(index + moves[event.key], 0, rows.length - 1)].focus();
  };
  return body;
}

/** @param {HTMLElement} cell @param {number} share @param {string} colour */
function shade(cell, share, colour) {
  if (share > 0) {
    const edge = `${Math.max(share * 100, 2)}%`;
    cell.style.background = `linear-gradient(to left, var(--${colour}) ${edge}, transparent ${edge})`;
  }
  return cell;
}

/**
 * On one scale for all rows. Heights are logarithmic, so that one slow call shows.
 * @param {number[]} bars @param {number} count
 */
function histogram(bars, count) {
  const most = Math.log1p(Math.max(...bars, 1));
  const made = element('span', 'bars');
  /** @param {number} power */
  const edge = (power) => (app.axis === 'time' ? formatTime : formatShort)(2 ** power);
  for (let power = 0; power < count; power++) {
    const calls = bars[power] || 0;
    const bar = made.appendChild(element('i', ''));
    if (calls) bar.style.height = `${20 + 80 * Math.log1p(calls) / most}%`;
  }
  made.title = bars.map((calls, power) => calls ? `under ${edge(power + 1)}: ${countOf(calls, 'call')}\n` : '').join('');
  return made;
}

/** @param {FunctionTotals} row */
async function visitSlowest(row) {
  const costs = row[app.axis];
  const found = row.calls ? findPosition(costs.stream, costs.from) : null;
  if (!found) return showCode(row.id);
  const [track] = found;
  const pending = { track, from: costs.from, to: costs.to, start: costs.start, end: costs.end };
  await visit(pending);
  if (app.choice === pending) {
    stepToBest(track, (call) => call.id === row.id && call.from === costs.from ? call.to : -Infinity);
  }
  return undefined;
}

/** @param {Totals} totals */
function sortedFunctions(totals) {
  const { key, descending } = functionTable;
  /** @param {FunctionTotals} row */
  const value = (row) => key === 'calls' ? row.calls
    : row[app.axis][/** @type {'self' | 'total' | 'slowest'} */ (key)];
  const rows = totals.functions.filter((row) => !isDimmed(row.id)).map((row) => ({ row, name: functionName(row.id) }));
  rows.sort((a, b) => (key === 'name' ? 0 : value(a.row) - value(b.row)) ||
    Number(a.name > b.name) - Number(a.name < b.name));
  return (descending ? rows.reverse() : rows).map(({ row }) => row);
}

/** @param {string} key @param {string} label */
function sortingHeader(key, label) {
  const isOwn = functionTable.key === key;
  const header = element('th', key === 'name' ? 'wide' : '', button('link', async () => {
    Object.assign(functionTable, { key, descending: isOwn ? !functionTable.descending : key !== 'name' });
    await showPanel();
    byId(`sort-${key}`).focus();
  }, label));
  header.children[0].id = `sort-${key}`;
  if (isOwn) header.setAttribute('aria-sort', functionTable.descending ? 'descending' : 'ascending');
  return header;
}

/** @param {Totals} totals */
function functionsPanel(totals) {
  const whole = totals.nodes[0][app.axis === 'time' ? 3 : 2];
  const rows = sortedFunctions(totals);
  if (!rows.length) return [element('p', 'message', 'No function matches.')];
  const barCount = totals.functions.reduce((most, row) => Math.max(most, row[app.axis].bars.length), 1);
  /** @param {number} cost */
  const share = (cost) => shade(
    element('td', '', formatCost(cost), element('span', 'share', formatShare(cost, whole))), cost / whole, 'bar');
  const body = tableBody(rows.slice(0, functionTable.limit).map((row) => {
    const costs = row[app.axis];
    const name = element('td', 'wide', swatch(row.id), shortFunctionName(row.id), ' ',
      element('span', 'faint module', moduleName(row.id)));
    name.title = functionName(row.id);
    const line = element('tr', '', name, share(costs.self), share(costs.total),
      element('td', '', formatCount(row.calls)), element('td', '', histogram(costs.bars, barCount)),
      element('td', '', row.calls ? formatCost(costs.slowest) : ''));
    line.onclick = () => visitSlowest(row);
    return line;
  }));
  const [calls, slowest] = app.overview.sampled === null ? ['Calls', 'Slowest'] : ['Stretches', 'Longest'];
  const table = element('table', '', element('thead', '', element('tr', '',
    sortingHeader('name', 'Function'), sortingHeader('self', 'Self'), sortingHeader('total', 'Total'),
    sortingHeader('calls', calls), element('th', '', 'Distribution'), sortingHeader('slowest', slowest))), body);
  const left = rows.length - functionTable.limit;
  return left <= 0 ? [table] : [table, element('p', 'message', button('', () => {
    functionTable.limit *= 4;
    showPanel();
  }, `Show more of the other ${formatCount(left)}`))];
}

/** @param {EventList} events */
function eventsPanel(events) {
  const choices = events.tracks.flatMap(({ marks }, index) => marks.map((mark) => markChoice(app.tracks[index], mark)));
  if (!choices.length) return [element('p', 'message', app.query ? 'No event matches.' : 'There are no events.')];
  const { timed } = app.overview;
  const body = tableBody(choices.sort((a, b) => a.start - b.start).map((choice) => {
    const dot = element('span', 'swatch');
    dot.style.background = `var(--${choice.mark ? choice.mark.kind : 'line'})`;
    const row = element('tr', '', element('td', 'wide', dot, choiceTitle(choice)),
      element('td', '', timed && choice.end > choice.start ? formatTime(choice.end - choice.start) : ''),
      element('td', 'faint', timed ? formatTime(choice.start, 1000) : ''),
      element('td', 'faint', formatPosition(choice.track, choice.from)));
    row.onclick = () => visit(choice);
    return row;
  }));
  const head = element('tr', '', element('th', 'wide', 'Event'),
    ...['Took', 'At', 'Position'].map((label) => element('th', '', label)));
  return [element('table', '', element('thead', '', head), body),
    element('p', 'message', events.more ? `These are the first ${choices.length}. Search to find others.` : '')];
}
