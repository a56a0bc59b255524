// The flame chart: its layout, what it loads, and how it is drawn.
'use strict';

const RULER_HEIGHT = 22;
const TRACK_HEAD = 2 * ROW_HEIGHT + 4; // its name, and its events
const ROWS_WHEN_SHARED = 14;
const NARROWEST_VIEW = 8;

const chart = {
  box: byId('chart'),
  canvas: /** @type {HTMLCanvasElement} */ (byId('chart-canvas')),
  map: /** @type {HTMLCanvasElement} */ (byId('map')),
  mapKey: '',
  mapPicture: /** @type {ImageData | null} */ (null),
  frame: 0,
  /** @type {Promise<void> | null} */
  loading: null,
  /**
   * Where jumps came from.
   * @type {{axis: Axis, view: Interval}[]}
   */
  past: [],
};

/** @returns {Interval} */
function wholeRun() {
  const whole = { low: Infinity, high: 0 };
  for (const { low, high } of app.tracks.map(onAxis)) {
    whole.low = Math.min(whole.low, low);
    whole.high = Math.max(whole.high, high, low + 1);
  }
  return whole;
}

function focusedTrack() {
  return app.choice ? app.choice.track : visibleTracks()[0] || app.tracks[0];
}

/** @param {number} value */
function xOf(value) {
  return (value - app.view.low) / (app.view.high - app.view.low) * chart.canvas.clientWidth;
}

/** @param {number} x */
function valueAt(x) {
  return app.view.low + x / chart.canvas.clientWidth * (app.view.high - app.view.low);
}

/** @param {Track} track @param {number} depth The row of events is -1. */
function yOf(track, depth) {
  const below = depth < 0 ? -ROW_HEIGHT - 2 : (depth - track.firstRow) * ROW_HEIGHT;
  return track.top + TRACK_HEAD + below - chart.box.scrollTop;
}

/** @param {Extent} extent */
function widthInView(extent) {
  const { low, high } = onAxis(extent);
  return Math.min(high, app.view.high) - Math.max(low, app.view.low);
}

/** @param {Track} track @param {Call[]} calls */
function measureRows(track, calls) {
  const enough = Math.max(widthInView(track) * 0.95, 0);
  track.spanning = calls.filter((call) => widthInView(call) > enough).sort((a, b) => a.depth - b.depth);
  track.depthInView = calls.reduce((depth, call) => Math.max(depth, call.depth + 1), 0);
  track.depth = Math.max(track.depth, track.depthInView);
}

/**
 * Callers that fill the view say little, so they fold away when the rows below need the room.
 * @param {Track} track
 */
function chooseRows(track) {
  const isAlone = app.tracks.length === 1;
  const room = isAlone ? Math.floor((chart.box.clientHeight - RULER_HEIGHT - TRACK_HEAD) / ROW_HEIGHT)
    : ROWS_WHEN_SHARED;
  const call = app.choice && app.choice.track === track ? app.choice.call : undefined;
  const foldable = Math.min(track.spanning.length - 2, call ? call.depth - 1 : Infinity);
  track.firstRow = track.isOpen ? 0 : Math.max(Math.min(track.depthInView - room, foldable), 0);
  const last = Math.max(track.firstRow + room, call ? call.depth + 2 : 0);
  track.rows = track.isOpen || isAlone ? track.depth : Math.min(track.depth, last);
}

/** @param {Track} track */
function rowsHeight(track) {
  return (track.rows - track.firstRow) * ROW_HEIGHT;
}

function layOutTracks() {
  let top = RULER_HEIGHT;
  for (const track of app.tracks) {
    track.top = top;
    chooseRows(track);
    top += TRACK_HEAD + rowsHeight(track) + 6;
  }
  byId('chart-extent').style.height = `${Math.max(top - chart.box.clientHeight, 0)}px`;
}

function visibleTracks() {
  return app.tracks.filter((track) =>
    yOf(track, track.rows) > RULER_HEIGHT && track.top - chart.box.scrollTop < chart.box.clientHeight);
}

/** @param {number} low @param {number} high */
function setView(low, high) {
  const whole = wholeRun();
  const width = clamp(high - low, NARROWEST_VIEW, (whole.high - whole.low) * 1.02);
  const start = clamp((low + high - width) / 2, whole.low - width / 10, whole.high - width * 0.9);
  app.view = { low: start, high: start + width };
  return refreshChart();
}

/** @param {Interval} part @param {number} margin On each side, as a share of its length. */
function jumpTo(part, margin) {
  const extra = (part.high - part.low) * margin;
  chart.past.push({ axis: app.axis, view: app.view });
  return setView(part.low - extra, part.high + extra);
}

/** @param {Track} track @param {number} depth */
function scrollToRow(track, depth) {
  layOutTracks();
  depth = Math.max(depth, track.firstRow);
  const bottom = yOf(track, Math.min(depth + 4, track.rows)) - chart.box.clientHeight;
  const top = yOf(track, depth) - RULER_HEIGHT - TRACK_HEAD - ROW_HEIGHT;
  chart.box.scrollTop += top < 0 ? top : Math.max(bottom, 0);
}

/** Loads one thing that is missing, and says whether there was any. */
async function loadNext() {
  const { axis, view } = app;
  const columns = Math.max(chart.canvas.clientWidth, 100);
  const key = `${axis} ${view.low} ${view.high} ${columns}`;
  const wanted = [focusedTrack(), ...visibleTracks()];
  const whole = wholeRun();
  const stale = wanted.find((track) => track.sliceKey !== key);
  const track = stale || wanted.find((other) => other.wholeKey !== axis);
  if (!track) return false;

  const slice = await app.source.chart(track.index, axis, stale ? view : whole, columns);
  // The narrowest go first, so that widening them hides nothing.
  slice.calls.sort((a, b) => axis === 'time' ? a.end - a.start - (b.end - b.start)
    : a.to - a.from - (b.to - b.from));
  if (stale) Object.assign(track, { slice, sliceKey: key });
  if (!stale || (view.low <= whole.low && view.high >= whole.high)) {
    Object.assign(track, { whole: slice, wholeKey: axis });
  }
  if (stale) measureRows(track, slice.calls);
  layOutTracks();
  return true;
}

async function loadAll() {
  chart.box.setAttribute('aria-busy', 'true');
  try {
    // Whoever asked may have more to change first.
    await null;
    while (await loadNext()) repaintChart();
  } catch (error) {
    showFailure(error);
  }
  chart.loading = null;
  paintChart();
  chart.box.setAttribute('aria-busy', 'false');
  showStack();
}

/** Draws at once from what is at hand. The promise is kept when the detail has been drawn too. */
function refreshChart() {
  repaintChart();
  chart.loading = chart.loading || loadAll();
  return chart.loading;
}

function repaintChart() {
  chart.frame = chart.frame || requestAnimationFrame(paintChart);
}

/**
 * Where it is on the canvas, cut to just past the edges.
 * @param {Extent} extent
 */
function placeOf(extent) {
  const { low, high } = onAxis(extent);
  const left = Math.round(Math.max(xOf(low), -2));
  const right = Math.round(Math.min(xOf(high), chart.canvas.clientWidth + 2));
  return { x: left, width: Math.max(right - left, 2), shows: right >= left };
}

/** @param {CanvasRenderingContext2D} pen @param {Track} track @param {Call[]} calls */
function paintCalls(pen, track, calls) {
  const top = yOf(track, 0);
  const height = chart.box.clientHeight;
  const width = chart.canvas.clientWidth;
  const scale = width / (app.view.high - app.view.low);
  const byTime = app.axis === 'time';
  for (const call of calls) {
    const y = top + call.depth * ROW_HEIGHT;
    const left = Math.round(Math.max(((byTime ? call.start : call.from) - app.view.low) * scale, -2));
    const right = Math.round(Math.min(((byTime ? call.end : call.to) - app.view.low) * scale, width + 2));
    if (call.depth >= track.firstRow && call.depth < track.rows && y > 0 && y < height && right >= left) {
      paintFrame(pen, call.id, left, y, Math.max(right - left, 2));
    }
  }
}

/** @param {CanvasRenderingContext2D} pen @param {Track} track @param {Mark[]} marks */
function paintMarks(pen, track, marks) {
  const y = yOf(track, -1);
  for (const kind of ['syscall', 'exception', 'note', 'gap', 'signal']) {
    let painted = -Infinity;
    for (const mark of marks.filter((other) => other.kind === kind)) {
      const { x, width, shows } = placeOf(markExtent(mark));
      if (!shows || x + width <= painted) continue;
      painted = x + width;
      const matches = mark.text.toLowerCase().includes(app.query);
      const colour = themeColour(matches ? kind : 'line');
      fillBox(pen, colour, x, y + 1, width > 4 ? width - 1 : width, ROW_HEIGHT - 2);
      paintLabel(pen, themeColour(matches ? 'back' : 'faint'), printable(mark.text), x, y, width);
      if (kind === 'gap' || kind === 'signal') {
        pen.globalAlpha = width > 4 ? 0.15 : 0.7;
        fillBox(pen, colour, x, y + ROW_HEIGHT, width, rowsHeight(track));
        pen.globalAlpha = 1;
      }
    }
  }
}

/** @param {Track} track */
function trackTitle(track) {
  const name = printable(track.name) || 'thread';
  const ids = track.tid === track.pid ? `pid ${track.pid}` : `pid ${track.pid}, tid ${track.tid}`;
  const stream = app.overview.sampled === null && !track.segments.length ? `stream ${track.stream}, ` : '';
  return [name, `${stream}${ids}, ${countOf(track.to - track.from, unitName())}`];
}

/** @param {CanvasRenderingContext2D} pen @param {Track} track */
function paintTrack(pen, track) {
  const { slice, whole } = track;
  const width = chart.canvas.clientWidth;
  // Until the view's own detail comes, the whole run's stands in around what was loaded last.
  if (whole && whole !== slice && chart.loading) {
    const { x, width: known } = slice ? placeOf(slice) : { x: 0, width: 0 };
    pen.save();
    pen.beginPath();
    pen.rect(0, 0, Math.max(x, 0), chart.box.clientHeight);
    pen.rect(x + known, 0, width, chart.box.clientHeight);
    pen.clip();
    paintCalls(pen, track, whole.calls);
    pen.restore();
  }
  if (slice) {
    paintCalls(pen, track, slice.calls);
    paintMarks(pen, track, slice.marks);
  }

  // The name stays in sight while any of the track does.
  const y = clamp(RULER_HEIGHT, track.top - chart.box.scrollTop, yOf(track, track.rows) - ROW_HEIGHT);
  const [name, facts] = trackTitle(track);
  const deeper = Math.max(track.depthInView - track.rows, 0);
  const title = `${track.isOpen ? '▾ ' : track.firstRow || deeper ? '▸ ' : ''}${name}`;
  const callers = track.spanning.slice(0, track.firstRow).slice(-3).map((call) => shortFunctionName(call.id));
  const notes = [facts, deeper ? `${countOf(deeper, 'deeper row')} folded` : '',
    callers.length ? `${countOf(track.firstRow, 'caller')} folded: ${callers.join(' › ')}` : ''];
  fillBox(pen, themeColour('raised'), 0, y, width, ROW_HEIGHT + 1);
  paintLabel(pen, themeColour('text'), title, 8, y + 1, width / 2);
  paintLabel(pen, themeColour('faint'), notes.filter(Boolean).join('   ·   '),
    Math.min(pen.measureText(title).width, width / 2) + 20, y + 1, width);
}

/** @param {CanvasRenderingContext2D} pen */
function paintRuler(pen) {
  const width = chart.canvas.clientWidth;
  const rough = Math.max((app.view.high - app.view.low) * 130 / width, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) || 10);
  fillBox(pen, themeColour('back'), 0, 0, width, RULER_HEIGHT);
  fillBox(pen, themeColour('line'), 0, RULER_HEIGHT - 1, width, 1);
  for (let tick = Math.max(Math.ceil(app.view.low / step), 0); tick * step < app.view.high; tick++) {
    const value = tick * step;
    const label = app.axis === 'time' ? formatTime(value, step)
      : step < 1e6 ? formatCount(value) : formatShort(value, step);
    const x = Math.round(xOf(value));
    fillBox(pen, themeColour('line'), x, 3, 1, RULER_HEIGHT - 3);
    if (x + pen.measureText(label).width + 6 < width) paintLabel(pen, themeColour('faint'), label, x + 1, 2, 160);
  }
}

/** @param {CanvasRenderingContext2D} pen @param {Choice} choice */
function paintChoice(pen, choice) {
  const { x, width, shows } = placeOf(choice);
  const { track } = choice;
  if (!shows) return;
  if (choice.call || choice.mark) {
    paintOutline(pen, x, yOf(track, choice.call ? choice.call.depth : -1), width);
    return;
  }
  const colour = themeColour(choice.crash ? 'signal' : 'accent');
  const [y, height] = [yOf(track, -1), rowsHeight(track) + ROW_HEIGHT + 2];
  fillBox(pen, colour, x, y, 2, height);
  fillBox(pen, colour, x + width - 2, y, 2, height);
  pen.globalAlpha = 0.18;
  fillBox(pen, colour, x, y, width, height);
  pen.globalAlpha = 1;
}

/** The stack's depth over the whole run, and the part that is in view. */
function paintMap() {
  const pen = startPainting(chart.map);
  const { clientWidth: width, clientHeight: height } = chart.map;
  const whole = wholeRun();
  const track = focusedTrack();
  /** @param {number} value */
  const place = (value) => (value - whole.low) / (whole.high - whole.low) * width;
  const key = [track.index, track.wholeKey, app.axis, palette.isDark, chart.map.width].join();
  if (key === chart.mapKey && chart.mapPicture) {
    pen.putImageData(chart.mapPicture, 0, 0);
  } else if (track.whole && width) {
    const rows = track.whole.calls.reduce((most, call) => Math.max(most, call.depth + 1), 1);
    for (const call of track.whole.calls) {
      const { low, high } = onAxis(call);
      fillBox(pen, functionColour(call.id), place(low), call.depth * height / rows,
        Math.max(place(high) - place(low), 1.5), height / rows + 0.5);
    }
    chart.mapKey = key;
    chart.mapPicture = pen.getImageData(0, 0, chart.map.width, chart.map.height);
  }
  const left = clamp(place(app.view.low), 0, width - 4);
  const right = clamp(place(app.view.high), left + 4, width);
  pen.globalAlpha = 0.4;
  fillBox(pen, themeColour('back'), 0, 0, left, height);
  fillBox(pen, themeColour('back'), right, 0, width, height);
  pen.globalAlpha = 1;
  fillBox(pen, themeColour('line'), 0, height - 1, width, 1);
  pen.strokeStyle = themeColour('accent');
  pen.lineWidth = 2;
  if (right - left < width) pen.strokeRect(left + 1, 1, right - left - 2, height - 2);
}

function paintChart() {
  cancelAnimationFrame(chart.frame);
  chart.frame = 0;
  const pen = startPainting(chart.canvas);
  for (const track of visibleTracks()) paintTrack(pen, track);
  if (app.choice) paintChoice(pen, app.choice);
  paintRuler(pen);
  paintMap();
}
