// The answers that src/view writes, and the page's own records.

type Axis = 'time' | 'position';
type Tab = 'functions' | 'flame' | 'code' | 'events';
type Extent = { from: number, to: number, start: number, end: number };
type Interval = { low: number, high: number };

type CrashFrame = { id: number, offset: number, file: string | null, line: number };
type Crash = {
  stream: number, at: number, signal: string | null, reason: string | null,
  transfer: string | null, cause: number, stack: CrashFrame[],
};
type TrackFacts = Extent & {
  stream: number, pid: number, tid: number, name: string, depth: number,
  segments: [inThread: number, cpu: number, onCpu: number, length: number][],
};
type Overview = {
  path: string, command: string[], sampled: string | null, timed: boolean, measured: boolean,
  complete: boolean, damaged: boolean, depthLimit: number, crash: Crash | null,
  tracks: TrackFacts[], functions: [name: string, module: string][],
};

type Call = Extent & { id: number, depth: number, flags: number };
type Mark = { kind: string, at: number, start: number, end: number, count: number, text: string };
type PackedChart = Extent & { calls: number[], marks: Mark[] };
type Slice = Extent & { calls: Call[], marks: Mark[] };
type EventList = { tracks: { marks: Mark[] }[], more: boolean };

/** The extent and the stream are those of the slowest call. */
type Costs = Extent & { self: number, total: number, slowest: number, stream: number, bars: number[] };
type FunctionTotals = { id: number, calls: number, position: Costs, time: Costs };
type Totals = {
  functions: FunctionTotals[], overflowed: boolean,
  nodes: [parent: number, id: number, position: number, time: number][],
};

type Instruction =
  [offset: number, address: string, count: number, line: number, text: string, note: string | null];
type Listing = {
  problem: string | null, omitted: number, instructions: Instruction[],
  file: string | null, firstLine: number, lines: string[],
};

interface Source {
  /** 0 from a server. In a file, a call is left out unless it crosses a multiple of this. */
  cell: number;
  overview(): Promise<Overview>;
  chart(track: number, axis: Axis, view: Interval, columns: number): Promise<Slice>;
  totals(scope: Choice | null): Promise<Totals>;
  listing(id: number): Promise<Listing | null>;
  events(text: string): Promise<EventList>;
}

type Track = TrackFacts & {
  index: number,
  top: number,
  /** The rows from `firstRow` up to `rows` are drawn. */
  firstRow: number,
  rows: number,
  isOpen: boolean,
  /** The calls that fill the view, outermost first, and how deep the view goes. */
  spanning: Call[],
  depthInView: number,
  /** What is loaded: of the latest view, and of the whole run. */
  slice: Slice | null, sliceKey: string,
  whole: Slice | null, wholeKey: string,
};

/** What is selected. With none of the last three, it is a range or a point. */
type Choice = Extent & { track: Track, call?: Call, mark?: Mark, crash?: Crash };

type FlameNode = {
  id: number, value: number, offset: number, depth: number,
  parent: FlameNode | null, children: FlameNode[],
};
