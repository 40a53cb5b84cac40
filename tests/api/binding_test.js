// Run by package_test.cpp, which prepares the folder.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const test = require("node:test");

const omforge = require(process.argv[2]);
const path = (name) => `${process.argv[3]}/${name}`;
const read = (name) => fs.readFileSync(path(name));
const keys = { verifyKey: read("verify.pem").toString(), decryptKey: Buffer.from(read("encrypt.key").toString().trim(), "hex") };
const frame = (format) => ({ pixels: read(`frame.${format}`), format, width: 28, height: 28 });
// The archive that `omforge run` wrote is not compressed, so it holds the scores' very bytes.
const assertSameAsRun = ({ outputs: [scores] }) => assert.ok(scores.length === 10 && read("0018.npz").includes(Buffer.from(scores.buffer)));

test("a frame gives the scores of `omforge run`, from each kind of source", async () => {
  fs.writeFileSync(path("package"), Buffer.concat([Buffer.alloc(3), read("model.omf")]));
  const part = { fd: fs.openSync(path("package")), offset: 3, length: read("model.omf").length };
  for (const source of [path("model.omf"), read("package").subarray(3), part]) {
    const model = await omforge.load(source, { ...keys, threads: 2 });
    const results = await Promise.all([model.runFrame(frame("rgba")), model.runFrame(frame("nv21"))]);
    results.forEach(assertSameAsRun);
    assert.deepEqual(results[0].mapping, { left: 0, top: 0, width: 28, height: 28 });
    assert.equal(model.classNames[results[0].outputs[0].indexOf(Math.max(...results[0].outputs[0]))], "bag");
    assert.deepEqual(model.fallbacks(), []);
  }
});

test("tensors are checked, and copied when the call is made", async () => {
  const model = await omforge.load(path("model.omf"), keys);
  assert.deepEqual(model.inputs, [{ name: "image", type: "float32", dims: [1, 1, 28, 28], scale: 0, zeroPoint: 0 }]);
  const input = Float32Array.from(read("frame.nv21").subarray(0, 784), (pixel) => (pixel - 73) / 90);
  const running = model.run([input]);
  input.fill(0);
  assertSameAsRun(await running);
  for (const inputs of [[], [input, input], [new Int32Array(784)], [input.subarray(1)], "text"]) {
    await assert.rejects(model.run(inputs), { code: "ARGUMENT" });
  }
  await assert.rejects(model.runFrame({ ...frame("rgba"), height: 29 }), /needs 3248 bytes/);
});

test("state lasts from run to run until one resets it", async () => {
  const model = await omforge.load(path("running_sum.omf"));
  const add = async (value, options) => (await model.run([Float32Array.of(value)], options)).outputs[0][0];
  assert.deepEqual([await add(1), await add(2), await add(3, { resetState: true })], [11, 13, 13]);
});

test("calls that are not awaited use the state in their order", async () => {
  const model = await omforge.load(path("running_sum.omf"));
  const add = async (value) => (await model.run([Float32Array.of(value)])).outputs[0][0];
  const sums = Array.from({ length: 200 }, () => add(1));
  const [saved, , afterReset] = await Promise.all([model.saveState(), model.resetState(), add(1)]);
  assert.deepEqual(await Promise.all(sums), Array.from(sums.keys(), (step) => 11 + step));
  assert.equal(afterReset, 11);
  await model.restoreState(saved);
  assert.equal(await add(1), 211);
  await assert.rejects(model.restoreState(saved.subarray(1)), { code: "ARGUMENT" });
});

test("sound comes in pieces of any size", async () => {
  const model = await omforge.load(path("negated_sound.omf"));
  assert.deepEqual(model.sound, { sampleRate: 8000, window: 4, hop: 3 });
  const hear = async (samples, options) => (await model.runSound(samples, options)).map(({ outputs }) => Array.from(outputs[0], Math.abs));
  assert.deepEqual(await hear(Float32Array.of(1, 2)), []);
  assert.deepEqual(await hear(Float32Array.of(3, 4, 5, 6, 7)), [[0, 1, 2, 3], [3, 4, 5, 6]]);
  assert.deepEqual(await hear(Int16Array.of(16384), { end: true }), [[6, 7, 0.5, 0]]);
  await assert.rejects(model.runSound(new ArrayBuffer(4)), { code: "ARGUMENT" });
});

test("each run has its own lengths", async () => {
  const model = await omforge.load(path("any_length.omf"));
  assert.deepEqual(model.dimensions, [{ name: "n", low: 2, high: 6, step: 2, followsState: false }]);
  const [short, top] = await Promise.all([model.run([Float32Array.of(1, 2)], { lengths: { n: 2 } }), model.run([new Float32Array(6)])]);
  assert.deepEqual([short.outputs, short.dims, top.dims], [[Float32Array.of(-1, -2)], [[1, 2]], [[1, 6]]]);
  await assert.rejects(model.run([new Float32Array(8)], { lengths: { n: 8 } }), /'n' is 8, outside its range/);
});

test("failures are rejections with a code", async () => {
  await assert.rejects(omforge.load(path("model.omf"), { decryptKey: new Uint8Array(32) }), { code: "VERIFICATION" });
  await assert.rejects(omforge.load(path("absent.omf")), { code: "INPUT" });
  await assert.rejects(omforge.load(7), { code: "ARGUMENT" });
  await assert.rejects(omforge.load(path("model.omf"), { ...keys, memoryLimit: 1000 }), { code: "MEMORY" });
});

test("a model outlives a deadline and a cancellation, and finishes its runs when closed", async () => {
  const model = await omforge.load(path("model.omf"), keys);
  await assert.rejects(model.runFrame(frame("rgba"), { timeoutMs: 0.001 }), { code: "DEADLINE" });
  // Resizing this takes far longer than the calls that follow.
  const large = { pixels: new Uint8Array(4000 * 4000), format: "gray", width: 4000, height: 4000 };
  const queued = Array.from({ length: 8 }, () => model.runFrame(large));
  model.cancel();
  assert.ok((await Promise.allSettled(queued)).some((outcome) => outcome.reason?.code === "CANCELLED"));

  const last = model.runFrame(frame("rgba"));
  model.close();
  assertSameAsRun(await last);
  await assert.rejects(model.runFrame(frame("rgba")), /closed/);
});

test("mapBoxes undoes a crop", () => {
  const mapping = { left: -50, top: 0, width: 200, height: 100 };
  const size = { width: 400, height: 200 };
  assert.deepEqual(omforge.mapBoxes(Float32Array.of(0, 10, 100, 120), mapping, size), Float32Array.of(100, 20, 300, 200));
  assert.equal(omforge.mapBoxes(new Float32Array(0), mapping, size).length, 0);
  assert.throws(() => omforge.mapBoxes(new Float32Array(3), mapping, size), { code: "ARGUMENT" });
});

test("deriveKey is HKDF-SHA-256", () => {
  const seed = Buffer.from("a seed of twenty bytes");
  const expected = require("node:crypto").hkdfSync("sha256", seed, "omforge model key v1", "app", 32);
  assert.deepEqual(omforge.deriveKey(seed, "app"), new Uint8Array(expected));
});
