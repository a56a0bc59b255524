// The panel that describes the selection.
'use strict';

const CALL_NOTES = /** @type {const} */ ([
  [CALL_INFERRED, 'This frame was inferred.'],
  [CALL_STARTED_EARLIER, 'It began earlier than this.'],
  [CALL_GOES_ON, 'It had not returned where this ends.'],
  [CALL_UNWOUND, 'It ended without returning.'],
]);

/** @param {Crash} crash */
function crashTitle(crash) {
  return `Killed by ${crash.signal || 'a signal'}${crash.reason ? ` (${crash.reason})` : ''}`;
}

/** @param {Choice} choice */
function choiceTitle(choice) {
  if (choice.call) return functionName(choice.call.id);
  if (choice.mark) return printable(choice.mark.text);
  if (choice.crash) return crashTitle(choice.crash);
  return `${choice.to > choice.from ? 'A range' : 'A point'} in ${trackTitle(choice.track)[0]}`;
}

/** @param {Choice} choice */
function choiceFacts(choice) {
  const { timed, sampled } = app.overview;
  const facts = [];
  if (choice.call) facts.push(['in', moduleName(choice.call.id)]);
  if (choice.to > choice.from) facts.push([`${unitName()}s`, formatCount(choice.to - choice.from)]);
  if (timed && choice.end > choice.start) {
    facts.push(['took', (choice.mark ? formatTime : formatDuration)(choice.end - choice.start)]);
  }
  if (choice.mark && choice.mark.count > 1) facts.push(['and', `${formatCount(choice.mark.count - 1)} more here`]);
  if (sampled === null) facts.push(['position', formatPosition(choice.track, choice.from)]);
  return facts;
}

/** @param {Choice} choice */
function gdbCommand(choice) {
  const { path } = app.overview;
  const position = formatPosition(choice.track, choice.from);
  return `backtrail gdb --at ${position} ${shellWord(path.startsWith('-') ? `./${path}` : path)}`;
}

async function copyCommand() {
  const command = document.getElementById('gdb-command');
  const copier = document.getElementById('copy');
  if (!command || !copier) return;
  try {
    await navigator.clipboard.writeText(command.textContent || '');
    copier.textContent = 'Copied';
  } catch (refusal) {
    const selection = getSelection();
    if (selection) selection.selectAllChildren(command);
    copier.textContent = 'Press Ctrl+C';
  }
}

/** @param {CrashFrame} frame @param {number} index */
function crashFrameLink(frame, index) {
  const line = frame.file ? `${baseName(frame.file)}:${frame.line}` : '';
  return button('link', () => showCode(frame.id, frame.offset, !index),
    swatch(frame.id), shortFunctionName(frame.id), element('span', 'faint module', line));
}

/** The callers are those that the chart has loaded, so this follows each load. */
function showStack() {
  const holder = document.getElementById('stack');
  const { choice } = app;
  if (!holder || !choice) return;
  const links = choice.crash ? choice.crash.stack.map(crashFrameLink)
    : callsAround(choice).reverse().map((call) =>
      button('link', () => stepTo(callChoice(choice.track, call)), swatch(call.id), shortFunctionName(call.id)));
  if (links.length > Math.max(holder.childElementCount - 1, 0)) {
    holder.replaceChildren(element('h3', '', choice.call ? 'Called from' : 'Stack'), ...links);
  }
}

/** @param {Choice} choice */
function choiceActions(choice) {
  const actions = element('div', 'actions', button('', () => visit(choice), 'Zoom'));
  const { call, crash } = choice;
  if (app.overview.sampled === null) {
    actions.prepend(Object.assign(button('', copyCommand, 'Copy'), { id: 'copy' }));
  }
  if (call) actions.append(button('', () => showCode(call.id), 'Code'));
  if (canProfile(choice)) actions.append(button('', () => setScope(choice), 'Profile'));
  if (crash && crash.transfer) {
    actions.append(button('', () => visitPosition(choice.track, crash.cause), `The ${crash.transfer} that led here`));
  }
  return actions;
}

function showDetails() {
  const { choice } = app;
  const details = byId('details');
  if (!choice) {
    details.replaceChildren(element('h2', '', 'Nothing is selected'), element('p', 'faint',
      'Scroll to zoom, and drag to move. Click a call or an event, or drag along the ruler for a range. Press ',
      element('kbd', '', '?'), ' for the keys.'));
    return;
  }
  const facts = choiceFacts(choice);
  const hasPositions = app.overview.sampled === null;
  if (hasPositions && choice.to > choice.from) facts.push(['up to', formatPosition(choice.track, choice.to)]);
  const flags = choice.call ? choice.call.flags : 0;
  const notes = CALL_NOTES.filter(([flag]) => flags & flag).map(([, note]) => note);
  details.replaceChildren(
    element('h2', choice.crash ? 'bad' : '', choice.call ? swatch(choice.call.id) : '', choiceTitle(choice)),
    element('dl', '', ...facts.flatMap(([name, value]) => [element('dt', '', name), element('dd', '', value)])),
    element('div', 'faint', notes.join(' ')),
    hasPositions ? Object.assign(element('div', 'command', gdbCommand(choice)), { id: 'gdb-command' })
      : element('p', 'faint', 'Samples have no positions, so GDB can\'t go there.'),
    choiceActions(choice),
    Object.assign(element('div', ''), { id: 'stack' }));
  showStack();
}

/** @param {Choice | null} choice */
function choose(choice) {
  const hadFocus = byId('details').contains(document.activeElement);
  app.choice = choice;
  showDetails();
  repaintChart();
  if (hadFocus) chart.box.focus();
  if (choice && choice.call && choice.call.id !== code.id) {
    Object.assign(code, { id: choice.call.id, offset: -1 });
    if (app.tab === 'code') showPanel();
  }
}
