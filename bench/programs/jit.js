// Keeps V8's compilers, deoptimizer, regular expressions, WebAssembly and workers busy.
//   node jit.js SIZE
'use strict';
const crypto = require('crypto');
const { execFileSync } = require('child_process');
const { Worker, isMainThread, parentPort, workerData } = require('worker_threads');

function buildTree(depth) {
  return depth ? { left: buildTree(depth - 1), right: buildTree(depth - 1) } : null;
}

function countTree(tree) {
  return tree ? 1 + countTree(tree.left) + countTree(tree.right) : 0;
}

function sievePrimes(limit) {
  const crossed = new Uint8Array(limit);
  let primes = 0;
  for (let n = 2; n < limit; n++) {
    if (crossed[n]) continue;
    primes++;
    for (let multiple = 2 * n; multiple < limit; multiple += n) crossed[multiple] = 1;
  }
  return primes;
}

// Each function is new code, and is thrown away when its argument's type changes.
function churnCode(round) {
  const fresh = new Function('x', `return x + ${round}`);
  let sum = 0;
  for (let i = 0; i < 50000; i++) sum = fresh(sum) % 9973;
  return fresh(`${sum}`);
}

function matchText(round) {
  const rows = Array.from({ length: 3000 }, (_, i) => ({ id: i * round, name: `user${i}@x` }));
  const text = JSON.stringify(rows);
  return text.match(/user\d*7@/g).length + JSON.parse(text).sort((a, b) => b.id - a.id)[0].id;
}

// Exports load(address). V8 turns a read past the memory's end from SIGSEGV into an exception.
function trapInWebAssembly() {
  const bytes = Buffer.from(
    '0061736d0100000001060160017f017f030201000503010001070801046c6f616400000a0901070020002802000b',
    'hex');
  const { load } = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports;
  try {
    return load(0) + load(1 << 20);
  } catch (error) {
    return error.message;
  }
}

function work(rounds) {
  const hash = crypto.createHash('sha256');
  for (let round = 1; round <= rounds; round++) {
    hash.update(`${countTree(buildTree(16))} ${sievePrimes(1000000)}`);
    hash.update(`${churnCode(round)} ${matchText(round)}`);
  }
  return hash.digest('hex');
}

if (isMainThread) {
  const size = Number(process.argv[2]);
  new Worker(__filename, { workerData: Math.ceil(size / 4) }).on('message', console.log);
  console.log(work(size), trapInWebAssembly(), execFileSync('echo', ['child']).toString());
} else {
  parentPort.postMessage(work(workerData));
}
