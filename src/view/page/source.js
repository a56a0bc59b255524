// Where answers come from: the server, or the page itself.
'use strict';

const CALL_INFERRED = 1;
const CALL_STARTED_EARLIER = 2;
const CALL_GOES_ON = 4;
const CALL_UNWOUND = 8;
const EVENTS_LISTED_MAX = 500;

/**
 * @param {number[]} numbers
 * @param {(low: number, high: number) => boolean} isWanted
 * @param {Axis} axis
 */
function unpackCalls(numbers, isWanted, axis) {
  /** @type {Call[]} */
  const calls = [];
  for (let i = 0, to = 0, end = 0; i < numbers.length; i += 6) {
    to += numbers[i];
    end += numbers[i + 2];
    const from = to - numbers[i + 1];
    const start = end - numbers[i + 3];
    if (axis === 'time' ? isWanted(start, end) : isWanted(from, to)) {
      const last = numbers[i + 5];
      calls.push({ from, to, start, end, id: numbers[i + 4], depth: last >> 4, flags: last & 15 });
    }
  }
  return calls;
}

/** @returns {Source} */
function serverSource() {
  /** @param {string} name @param {Record<string, string | number>} parameters */
  async function ask(name, parameters) {
    const query = Object.entries(parameters).map(([key, value]) => [key, String(value)]);
    const response = await fetch(`${name}?${new URLSearchParams(query)}`).catch(() => {
      throw new Error('The server has stopped. Run backtrail view again, and open the new address.');
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }
  return {
    cell: 0,
    overview: () => ask('overview', {}),
    async chart(track, axis, view, columns) {
      const [from, to] = [Math.max(Math.floor(view.low), 0), Math.max(Math.ceil(view.high), 0)];
      /** @type {PackedChart} */
      const chart = await ask('chart', { track, axis, from, to, columns });
      return { ...chart, calls: unpackCalls(chart.calls, () => true, axis) };
    },
    totals: (scope) =>
      ask('totals', scope ? { track: scope.track.index, from: scope.from, to: scope.to } : {}),
    listing: (id) => ask('listing', { id }),
    events: (text) => ask('events', { text }),
  };
}

/** @returns {Source} */
function savedSource() {
  const parsed = new Map();
  /** @param {string} name @param {number} number */
  function saved(name, number) {
    const id = `saved-${name}-${number}`;
    const holder = document.getElementById(id);
    if (!parsed.has(id)) parsed.set(id, holder && JSON.parse(holder.textContent || ''));
    return parsed.get(id);
  }
  return {
    cell: saved('cell', 0),
    overview: async () => saved('overview', 0),
    async chart(track, axis, view, columns) {
      /** @type {PackedChart} */
      const chart = saved('chart', track);
      const cell = 2 ** Math.max(Math.ceil(Math.log2((view.high - view.low) / columns)), 0);
      /** @param {number} low @param {number} high */
      const shows = (low, high) => high >= view.low && low <= view.high;
      const calls = unpackCalls(chart.calls, (low, high) =>
        shows(low, high) && Math.floor(low / cell) !== Math.floor(high / cell), axis);
      const marks = chart.marks.filter((mark) =>
        axis === 'time' ? shows(mark.start, mark.end) : shows(mark.at, mark.at));
      return { ...chart, calls, marks };
    },
    totals: async () => saved('totals', 0),
    listing: async (id) => saved('listing', id),
    async events(text) {
      let room = EVENTS_LISTED_MAX;
      /** @type {Overview} */
      const overview = saved('overview', 0);
      const tracks = overview.tracks.map((_, index) => {
        /** @type {PackedChart} */
        const chart = saved('chart', index);
        const marks = chart.marks.filter((mark) => mark.text.toLowerCase().includes(text));
        marks.length = Math.min(marks.length, room);
        room -= marks.length;
        return { marks };
      });
      return { tracks, more: !room };
    },
  };
}

/** What the parts of the page share. */
const app = {
  source: document.getElementById('saved-overview-0') ? savedSource() : serverSource(),
  overview: /** @type {Overview} */ ({}),
  tracks: /** @type {Track[]} */ ([]),
  axis: /** @type {Axis} */ ('position'),
  view: { low: 0, high: 1 },
  choice: /** @type {Choice | null} */ (null),
  /** What the function table and the flame graph count, if not everything. */
  scope: /** @type {Choice | null} */ (null),
  tab: /** @type {Tab} */ ('functions'),
  query: '',
};

/** @param {number} id */
function functionName(id) {
  return printable((app.overview.functions[id] || ['[unknown]'])[0]);
}

const SHORT_NAME_LENGTH = 60;
/** @type {Map<string, string>} */
const shortNames = new Map();

/**
 * For boxes and rows. The selection and the tooltips have the whole name.
 * @param {number} id
 */
function shortFunctionName(id) {
  const name = functionName(id);
  if (name.length <= SHORT_NAME_LENGTH || !name.includes('::')) return name;
  if (!shortNames.has(name)) shortNames.set(name, withoutTemplateArguments(name));
  return shortNames.get(name) || name;
}

/** @param {number} id */
function moduleName(id) {
  return printable((app.overview.functions[id] || ['', ''])[1]);
}

/** @param {number} id */
function matchesQuery(id) {
  return `${functionName(id)} ${moduleName(id)}`.toLowerCase().includes(app.query);
}

/** @param {Extent} extent @returns {Interval} */
function onAxis(extent) {
  return app.axis === 'time' ? { low: extent.start, high: extent.end }
    : { low: extent.from, high: extent.to };
}

/** @param {Mark} mark @returns {Extent} */
function markExtent(mark) {
  return { from: mark.at, to: mark.at, start: mark.start, end: mark.end };
}

function unitName() {
  return app.overview.sampled === null ? 'instruction' : 'sample';
}

/** @param {number} nanoseconds */
function formatDuration(nanoseconds) {
  return (app.overview.measured ? '' : '~') + formatTime(nanoseconds);
}

/** @param {number} cost */
function formatCost(cost) {
  return app.axis === 'time' ? formatDuration(cost) : formatCount(cost);
}

/**
 * A thread that ran on CPUs goes by their positions.
 * @param {Track} track @param {number} index
 */
function formatPosition(track, index) {
  const segment = best(track.segments, ([first]) => first <= index ? first : -Infinity);
  return segment ? `${segment[1]}:${segment[2] + index - segment[0]}` : `${track.stream}:${index}`;
}

/** @param {number} stream @param {number} index @returns {[Track, number] | null} */
function findPosition(stream, index) {
  for (const track of app.tracks) {
    const segment = track.segments.find(([, cpu, first, length]) =>
      cpu === stream && index >= first && index < first + length);
    const own = segment ? segment[0] + index - segment[2] : index;
    if ((segment || track.stream === stream) && own >= track.from && own <= track.to) {
      return [track, own];
    }
  }
  return null;
}

/**
 * From one axis to the other, between the nearest known points: as good as the zoom.
 * @param {Track} track @param {Axis} axis @param {number} value
 */
function convert(track, axis, value) {
  const [own, other] = axis === 'time' ? [1, 0] : [0, 1];
  let below = [track.from, track.start];
  let above = [track.to, track.end];
  value = clamp(value, below[own], above[own]);
  /** @param {number[]} point */
  const consider = (point) => {
    if (point[own] <= value && point[own] >= below[own]) below = point;
    if (point[own] >= value && point[own] <= above[own]) above = point;
  };
  for (const slice of [track.whole, track.slice]) {
    for (const extent of slice ? [slice, ...slice.calls, ...slice.marks.map(markExtent)] : []) {
      consider([extent.from, extent.start]);
      consider([extent.to, extent.end]);
    }
  }
  const share = (value - below[own]) / (above[own] - below[own] || 1);
  return Math.round(below[other] + share * (above[other] - below[other]));
}

/**
 * The stretch of a track between two values on the axis.
 * @param {Track} track @param {Interval} part
 */
function rangeChoice(track, part) {
  const whole = onAxis(track);
  const own = [part.low, part.high].map((value) => clamp(Math.round(value), whole.low, whole.high));
  const other = own.map((value) => convert(track, app.axis, value));
  const [[from, to], [start, end]] = app.axis === 'time' ? [other, own] : [own, other];
  return { track, from, to, start, end };
}
