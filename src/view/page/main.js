// The frame around the chart: tabs, search, keys, and starting up.
'use strict';

/** @type {Tab[]} */
const TABS = ['functions', 'flame', 'code', 'events'];
const CRASH_LEAD_IN = 5000; // the most instructions in view before a crash
const TYPING_PAUSE_MS = 120;

const searchBox = /** @type {HTMLInputElement} */ (byId('search'));
const panel = {
  /** Tells the latest request from those that it overtook. */
  turn: 0,
  /** @type {Promise<Totals> | null} */
  totals: null,
};

/** @param {string} className @param {(Node | string)[]} children */
function showNotice(className, ...children) {
  const notice = element('div', className, ...children);
  const isNew = [...byId('notices').children].every((other) => other.textContent !== notice.textContent);
  if (isNew) byId('notices').append(notice);
}

/** @param {unknown} error */
function showFailure(error) {
  showNotice('bad', printable(error instanceof Error ? error.message : String(error)));
}

function loadTotals() {
  panel.totals = panel.totals || app.source.totals(app.scope);
  return panel.totals;
}

async function panelContent() {
  if (app.tab === 'functions') return functionsPanel(await loadTotals());
  if (app.tab === 'flame') return flamePanel(await loadTotals());
  if (app.tab === 'events') return eventsPanel(await app.source.events(app.query));
  if (code.id < 0) {
    const hottest = best((await loadTotals()).functions, (row) => row.position.self);
    if (code.id < 0) code.id = hottest ? hottest.id : 0;
  }
  const { id } = code;
  const listing = await app.source.listing(id);
  return id === code.id ? codePanel(listing) : [];
}

function showScope() {
  const { scope, tab } = app;
  if (scope && (tab === 'functions' || tab === 'flame')) {
    byId('scope').replaceChildren(`Only ${choiceTitle(scope).slice(0, 60)}`, button('', () => setScope(null), 'Show all'));
  } else {
    byId('scope').textContent = tab === 'functions' ? 'Click a row for its slowest call'
      : tab === 'flame' ? 'Click to zoom, and twice for the code' : '';
  }
}

async function showPanel() {
  const turn = ++panel.turn;
  const box = byId('panel');
  box.setAttribute('aria-busy', 'true');
  showScope();
  const waiting = setTimeout(() => {
    if (turn === panel.turn) box.replaceChildren(element('p', 'message', 'Counting… The chart works meanwhile.'));
  }, 150);
  const content = await panelContent().catch((error) => {
    panel.totals = null;
    showFailure(error);
    return [];
  });
  clearTimeout(waiting);
  if (turn !== panel.turn) return;
  box.replaceChildren(...content);
  box.setAttribute('aria-busy', 'false');
}

/** @param {Tab} tab */
function showTab(tab) {
  app.tab = tab;
  byId('panel').scrollTop = 0;
  byId('tip').hidden = true;
  for (const other of TABS) byId(`tab-${other}`).setAttribute('aria-selected', String(other === tab));
  return showPanel();
}

/** @returns {HTMLElement | null} */
function firstInPanel() {
  return byId('panel').querySelector('[tabindex="0"]');
}

/** @param {Tab} tab */
async function enterTab(tab) {
  await showTab(tab);
  const first = firstInPanel();
  if (first) first.focus({ preventScroll: true });
}

/** @param {Choice | null} choice */
function canProfile(choice) {
  return !app.source.cell && choice !== null && choice.to > choice.from;
}

/** @param {Choice | null} scope */
function setScope(scope) {
  app.scope = scope;
  panel.totals = null;
  return showTab(app.tab === 'flame' ? 'flame' : 'functions');
}

/** @param {Axis} axis */
function useAxis(axis) {
  app.axis = axis;
  for (const other of ['time', 'position']) byId(`by-${other}`).setAttribute('aria-pressed', String(other === axis));
}

/**
 * Keeps the same part of the focused track in view.
 * @param {Axis} axis
 */
function switchAxis(axis) {
  if (axis === app.axis || !app.overview.timed) return chart.loading;
  const whole = wholeRun();
  const isWhole = app.view.low <= whole.low && app.view.high >= whole.high;
  const range = rangeChoice(focusedTrack(), app.view);
  useAxis(axis);
  showPanel();
  const { low, high } = isWhole ? wholeRun() : onAxis(range);
  return setView(low, high);
}

/** @param {Track} track @param {number} index @returns {Promise<Choice>} */
async function pointAt(track, index) {
  const { start } = await app.source.chart(track.index, 'position', { low: index, high: index }, 1);
  const time = app.source.cell ? convert(track, 'position', index) : start;
  return { track, from: index, to: index, start: time, end: time };
}

/** @param {Track} track @param {number} index */
async function visitPosition(track, index) {
  const before = app.choice;
  byId('details').setAttribute('aria-busy', 'true');
  const point = await pointAt(track, index).finally(() => byId('details').setAttribute('aria-busy', 'false'));
  // What was selected while the server answered stays selected.
  return app.choice === before ? visit(point) : undefined;
}

async function visitCrash() {
  const { crash } = app.overview;
  const found = crash && findPosition(crash.stream, crash.at);
  if (!crash || !found) return false;
  const [track, at] = found;
  const choice = { track, crash, from: at, to: at, start: track.end, end: track.end };
  const low = Math.max(at - CRASH_LEAD_IN, track.from);
  useAxis('position');
  choose(choice);
  if (crash.stack.length) showCode(crash.stack[0].id, crash.stack[0].offset, true);
  else showTab('events');
  await jumpTo({ low, high: at + (at - low) / 15 }, 0);
  const recent = callsAround(choice).find((call) => call.from > low && at - call.from > 100);
  if (recent) await setView(recent.from - (at - recent.from) / 4, at + (at - recent.from) / 12);
  scrollToRow(track, callsAround(choice).length);
  refreshChart();
  return true;
}

function goBack() {
  const before = chart.past.pop();
  if (!before) return;
  switchAxis(before.axis);
  setView(before.view.low, before.view.high);
}

function takeQuery() {
  const text = searchBox.value.trim().toLowerCase();
  app.query = /^\d+:[\d,]*$/.test(text) ? '' : text;
  palette.matches.clear();
  repaintChart();
  return app.tab === 'code' && app.query ? showTab('functions') : showPanel();
}

/** Goes to a position, or else a function's slowest call, or else an event. */
async function followQuery() {
  const position = /^(\d+):([\d,]+)$/.exec(searchBox.value.trim());
  if (position && app.overview.sampled === null) {
    const found = findPosition(Number(position[1]), Number(position[2].replace(/,/g, '')));
    searchBox.setCustomValidity(found ? '' : 'That position is not in this view.');
    if (!found) return searchBox.reportValidity();
    chart.box.focus();
    return visitPosition(...found);
  }
  await takeQuery();
  if (app.tab !== 'events') {
    const rows = sortedFunctions(await loadTotals());
    const row = rows.find(({ id }) => functionName(id).toLowerCase() === app.query) || rows[0];
    if (row) {
      chart.box.focus();
      return visitSlowest(row);
    }
  }
  await enterTab('events');
  const first = firstInPanel();
  return first && first.click();
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  palette.isDark = document.documentElement.classList.toggle('dark', isDark);
  palette.known.clear();
  if (!app.tracks.length) return;
  repaintChart();
  showDetails();
  showPanel();
}

function clearSomething() {
  if (searchBox.value) {
    searchBox.value = '';
    takeQuery();
  } else if (document.activeElement !== searchBox) {
    choose(null);
  }
  chart.box.focus();
}

/** @param {number} step */
function stepAmongTracks(step) {
  return enterTrack(app.tracks[clamp(focusedTrack().index + step, 0, app.tracks.length - 1)]);
}

/** @type {Record<string, () => unknown>} */
const KEYS = {
  w: () => zoom(0.5),
  '+': () => zoom(0.5),
  '=': () => zoom(0.5),
  s: () => zoom(2),
  '-': () => zoom(2),
  a: () => pan(-0.2),
  d: () => pan(0.2),
  0: () => jumpTo(wholeRun(), 0),
  f: () => app.choice && visit(app.choice),
  x: visitCrash,
  b: goBack,
  r: () => choose(rangeChoice(focusedTrack(), app.view)),
  p: () => setScope(canProfile(app.choice) && app.choice !== app.scope ? app.choice : null),
  c: copyCommand,
  g: () => chart.box.focus(),
  t: () => switchAxis(app.axis === 'time' ? 'position' : 'time'),
  l: () => setTheme(!palette.isDark),
  ',': () => stepAmongMarks(-1),
  '.': () => stepAmongMarks(1),
  '[': () => stepAmongTracks(-1),
  ']': () => stepAmongTracks(1),
  '/': () => {
    searchBox.focus();
    searchBox.select();
  },
  '?': () => /** @type {HTMLDialogElement} */ (byId('help')).showModal(),
  ...Object.fromEntries(TABS.map((tab, i) => [i + 1, () => enterTab(tab)])),
};

/** @param {KeyboardEvent} event */
function takeKey(event) {
  const { key, target } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (byId('help').hasAttribute('open')) return;
  const inChart = target === chart.box || target === document.body;
  /** @type {(() => unknown) | undefined} */
  let action = key.length === 1 ? KEYS[key.toLowerCase()] : undefined;
  if (key === 'Escape') {
    action = clearSomething;
  } else if (target === searchBox) {
    action = key === 'Enter' ? followQuery : key === 'ArrowDown' ? () => enterTab(app.tab) : undefined;
  } else if (inChart && key === 'Enter') {
    action = KEYS.f;
  } else if (inChart && (key === 'ArrowLeft' || key === 'ArrowRight' || key === 'ArrowUp' || key === 'ArrowDown')) {
    action = () => stepAmongCalls(key);
  }
  if (!action) return;
  event.preventDefault();
  action();
}

function listen() {
  let typing = 0;
  searchBox.oninput = () => {
    searchBox.setCustomValidity('');
    clearTimeout(typing);
    typing = setTimeout(takeQuery, TYPING_PAUSE_MS);
  };
  searchBox.onkeydown = (event) => {
    if (event.key === 'Enter') clearTimeout(typing);
  };
  byId('by-time').onclick = () => switchAxis('time');
  byId('by-position').onclick = () => switchAxis('position');
  byId('theme').onclick = KEYS.l;
  byId('show-help').onclick = KEYS['?'];
  for (const tab of TABS) byId(`tab-${tab}`).onclick = () => showTab(tab);
  document.addEventListener('keydown', takeKey);
  window.addEventListener('unhandledrejection', (event) => showFailure(event.reason));
  listenToChart();
}

function describeTrail() {
  const { overview, tracks } = app;
  const title = overview.command.map(shellWord).join(' ') || baseName(overview.path);
  const length = tracks.reduce((sum, track) => sum + track.to - track.from, 0);
  const event = overview.sampled ? ` of ${printable(overview.sampled)}` : '';
  byId('title').textContent = byId('title').title = title;
  document.title = `${title} – Backtrail`;
  byId('summary').textContent = `${countOf(length, unitName())}${event}, ${countOf(tracks.length, 'thread')}`;
  if (overview.sampled !== null) byId('by-position').textContent = 'Samples';
  byId('by-time').toggleAttribute('disabled', !overview.timed);

  if (overview.crash) showNotice('bad', `${crashTitle(overview.crash)}.`, button('', visitCrash, 'Go to the crash'));
  if (overview.damaged) showNotice('', 'The trail is damaged. What could not be read is left blank.');
  else if (!overview.complete) showNotice('', 'The trail was cut short, or is still being recorded.');
  if (overview.depthLimit) showNotice('', `Frames deeper than ${overview.depthLimit} are counted, but not drawn.`);
  if (app.source.cell > 1) {
    const cell = countOf(app.source.cell, unitName());
    showNotice('', `This file is coarse: it lacks most calls of under ${cell}, and merges events that are as close.`);
  }
}

async function start() {
  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  setTheme(prefersDark.matches);
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  app.overview = await app.source.overview();
  const { tracks, timed } = app.overview;
  app.tracks = tracks.map((facts, index) => ({
    ...facts, index, top: 0, firstRow: 0, rows: 0, isOpen: false, spanning: [], depthInView: 0,
    slice: null, sliceKey: '', whole: null, wholeKey: '',
  }));
  describeTrail();
  useAxis(timed && !app.overview.crash ? 'time' : 'position');
  app.view = wholeRun();
  layOutTracks();
  listen();
  chart.box.focus({ preventScroll: true });
  if (await visitCrash()) return;
  showDetails();
  await refreshChart();
  showTab('functions');
}

/** Kept once the chart is first drawn. */
const started = start().catch(showFailure);
