// Moving about in the chart, by pointer and by key.
'use strict';

const REACH = 3; // pixels within which a thin thing counts as hit

/** @param {Track} track @param {Call} call @returns {Choice} */
function callChoice(track, call) {
  return { track, call, from: call.from, to: call.to, start: call.start, end: call.end };
}

/** @param {Track} track @param {Mark} mark @returns {Choice} */
function markChoice(track, mark) {
  return { track, mark, ...markExtent(mark) };
}

/** @param {number} y */
function trackAt(y) {
  return best(app.tracks, (track) => track.top - chart.box.scrollTop <= y ? track.top : -Infinity)
    || app.tracks[0];
}

/** @param {number} x @param {number} y @returns {Choice | null} */
function choiceAt(x, y) {
  const track = trackAt(y);
  const depth = Math.floor((y - yOf(track, 0)) / ROW_HEIGHT);
  if (!track.slice || y < Math.max(yOf(track, -1), RULER_HEIGHT + ROW_HEIGHT) || depth >= track.rows) return null;
  /** @param {Extent} extent */
  const nearness = (extent) => {
    const { low, high } = onAxis(extent);
    const distance = Math.max(xOf(low) - x, x - xOf(high), 0);
    return distance <= REACH ? -distance : -Infinity;
  };
  if (depth < track.firstRow) {
    const mark = best(track.slice.marks, (other) => nearness(markExtent(other)));
    return mark ? markChoice(track, mark) : null;
  }
  const call = best(track.slice.calls, (other) => other.depth === depth ? nearness(other) : -Infinity);
  return call ? callChoice(track, call) : null;
}

/** @param {number} factor @param {number} centre */
function zoomAbout(factor, centre) {
  const { low, high } = app.view;
  const limited = Math.max(factor, NARROWEST_VIEW / (high - low));
  return setView(centre - (centre - low) * limited, centre + (high - centre) * limited);
}

/**
 * Keeps the selection in sight, if it is.
 * @param {number} factor
 */
function zoom(factor) {
  const { low, high } = app.view;
  const chosen = onAxis(app.choice || focusedTrack());
  const [left, right] = [Math.max(chosen.low, low), Math.min(chosen.high, high)];
  return zoomAbout(factor, left <= right ? (left + right) / 2 : (low + high) / 2);
}

/** @param {number} share Of the view's width. */
function pan(share) {
  const distance = (app.view.high - app.view.low) * share;
  return setView(app.view.low + distance, app.view.high + distance);
}

/**
 * Selects it, and zooms to it.
 * @param {Choice} choice
 */
async function visit(choice) {
  const { track } = choice;
  const { low, high } = onAxis(choice);
  const around = app.axis === 'time' ? 5000 : 500;
  choose(choice);
  await (high > low ? jumpTo({ low, high }, 0.08) : jumpTo({ low: low - around, high: high + around }, 0));
  const inner = best(callsAround(choice), (call) => call.depth);
  scrollToRow(track, choice.call ? choice.call.depth : inner && !choice.mark ? inner.depth : 0);
  return refreshChart();
}

/**
 * The calls that hold all of it, outermost first.
 * @param {Choice} choice
 */
function callsAround(choice) {
  const { slice } = choice.track;
  // An event belongs to the instruction before it.
  const follows = (choice.mark || choice.crash) && choice.from > choice.track.from;
  const from = follows ? choice.from - 1 : choice.from;
  return (slice ? slice.calls : [])
    .filter((call) => call.from <= from && call.to >= Math.max(choice.to, from + 1) &&
      !(choice.call && call.depth >= choice.call.depth))
    .sort((a, b) => a.depth - b.depth);
}

/**
 * Selects it, and moves no more than it takes to see it.
 * @param {Choice} choice
 */
function stepTo(choice) {
  const { low, high } = onAxis(choice);
  const width = app.view.high - app.view.low;
  choose(choice);
  scrollToRow(choice.track, choice.call ? choice.call.depth : 0);
  if (high > app.view.low && low < app.view.high) return refreshChart();
  const start = low < app.view.low ? high - width * 0.7 : low - width * 0.3;
  return setView(start, start + width);
}

/** @param {Track} track @param {(call: Call) => number} score */
function stepToBest(track, score) {
  const call = best(track.slice ? track.slice.calls : [], score);
  if (call) stepTo(callChoice(track, call));
  return Boolean(call);
}

/** @param {Track} track */
async function enterTrack(track) {
  scrollToRow(track, 0);
  const { low, high } = onAxis(track);
  choose(rangeChoice(track, app.view));
  await (high < app.view.low || low > app.view.high ? jumpTo({ low, high }, 0.02) : refreshChart());
  stepToBest(track, (call) => call.depth === track.firstRow ? widthInView(call) : -Infinity);
}

/** @param {'ArrowLeft' | 'ArrowRight' | 'ArrowUp' | 'ArrowDown'} key */
async function stepAmongCalls(key) {
  const { choice } = app;
  if (!choice) return enterTrack(focusedTrack());
  const { track, call: own } = choice;
  if (!own || key === 'ArrowUp') {
    const outer = callsAround(choice).pop();
    return outer ? stepTo(callChoice(track, outer)) : own ? undefined : enterTrack(track);
  }
  /** @param {Call} call */
  const score = (call) => {
    if (key === 'ArrowDown') {
      const inside = call.depth === own.depth + 1 && call.from >= own.from && call.to <= own.to;
      return inside ? widthInView(call) : -Infinity;
    }
    const distance = key === 'ArrowRight' ? call.from - own.to : own.from - call.to;
    return call.depth === own.depth && distance >= 0 ? -distance : -Infinity;
  };
  if (stepToBest(track, score) || key === 'ArrowDown') return undefined;
  await pan(key === 'ArrowRight' ? 0.5 : -0.5);
  stepToBest(track, score);
  return undefined;
}

/** @param {number} direction */
function stepAmongMarks(direction) {
  const track = focusedTrack();
  const marks = track.slice ? track.slice.marks : [];
  const own = app.choice && app.choice.mark;
  const from = !app.choice ? -direction * Infinity : app.choice.from;
  const index = own ? marks.findIndex((mark) => mark.at === own.at && mark.text === own.text) : -1;
  const mark = index >= 0 ? marks[index + direction]
    : best(marks, (other) => (other.at - from) * direction >= 0 ? -other.at * direction : -Infinity);
  if (mark) stepTo(markChoice(track, mark));
}

/**
 * Follows a drag until it ends, and says whether the pointer moved.
 * @param {PointerEvent} press @param {(event: PointerEvent) => void} move
 * @returns {Promise<boolean>}
 */
function drag(press, move) {
  const target = /** @type {HTMLElement} */ (press.currentTarget);
  let moved = false;
  target.setPointerCapture(press.pointerId);
  target.onpointermove = (event) => {
    moved = moved || Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > REACH;
    if (moved) move(event);
  };
  return new Promise((resolve) => {
    target.onpointerup = target.onpointercancel = () => {
      target.onpointermove = target.onpointerup = target.onpointercancel = null;
      resolve(moved);
    };
  });
}

/** @param {PointerEvent} press */
async function pressChart(press) {
  if (press.button) return;
  const { offsetX: x, offsetY: y } = press;
  const inRuler = y < RULER_HEIGHT;
  const track = inRuler ? focusedTrack() : trackAt(y);
  const anchor = valueAt(x);
  const scrolled = chart.box.scrollTop;
  const moved = await drag(press, (event) => {
    const value = valueAt(event.offsetX);
    if (press.shiftKey || inRuler) {
      choose(rangeChoice(track, { low: Math.min(anchor, value), high: Math.max(anchor, value) }));
    } else {
      chart.box.scrollTop = scrolled + y - event.offsetY;
      setView(app.view.low + anchor - value, app.view.high + anchor - value);
    }
  });
  if (moved) return;
  if (!inRuler && y < Math.max(yOf(track, -1), RULER_HEIGHT + ROW_HEIGHT)) {
    track.isOpen = !track.isOpen;
    layOutTracks();
    refreshChart();
  } else {
    choose(choiceAt(x, y) || rangeChoice(track, { low: anchor, high: anchor }));
  }
}

/** @param {MouseEvent} event */
function hoverChart(event) {
  const found = event.buttons ? null : choiceAt(event.offsetX, event.offsetY);
  const lines = found ? [choiceTitle(found), choiceFacts(found).map((fact) => fact.join(' ')).join(' · ')] : [];
  chart.canvas.style.cursor = found ? 'pointer' : event.offsetY < RULER_HEIGHT ? 'col-resize' : 'grab';
  showTip(event, lines);
}

/** @param {WheelEvent} event */
function turnWheel(event) {
  event.preventDefault();
  const pixels = event.deltaMode ? 30 : 1;
  if (event.shiftKey) {
    chart.box.scrollTop += (event.deltaY || event.deltaX) * pixels;
  } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    pan(event.deltaX * pixels / chart.canvas.clientWidth);
  } else {
    // A pinch comes as small steps with Ctrl.
    const rate = event.ctrlKey ? 0.015 : 0.004;
    zoomAbout(Math.exp(clamp(event.deltaY * pixels * rate, -1, 1)), valueAt(event.offsetX));
  }
}

/** @param {PointerEvent} event */
function centreOnMap(event) {
  const whole = wholeRun();
  const centre = whole.low + event.offsetX / chart.map.clientWidth * (whole.high - whole.low);
  const half = (app.view.high - app.view.low) / 2;
  setView(centre - half, centre + half);
}

function listenToChart() {
  chart.canvas.onpointerdown = pressChart;
  chart.canvas.onmousemove = hoverChart;
  chart.canvas.onmouseleave = (event) => showTip(event, []);
  chart.canvas.ondblclick = () => app.choice && visit(app.choice);
  chart.canvas.addEventListener('wheel', turnWheel, { passive: false });
  chart.box.onscroll = refreshChart;
  chart.map.onpointerdown = (press) => {
    centreOnMap(press);
    drag(press, centreOnMap);
  };
  byId('splitter').onpointerdown = (press) => drag(press, (event) => {
    byId('lower').style.height = `${clamp(innerHeight - event.clientY, 60, innerHeight - 200)}px`;
  });
  new ResizeObserver(() => {
    layOutTracks();
    refreshChart();
  }).observe(chart.box);
}
