// What a camera app and a fleet need of the binding. Run by package_test.cpp, which prepares the folder.
const assert = require("node:assert/strict");
const { execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const test = require("node:test");

const omforge = require(process.argv[2]);
const path = (name) => `${process.argv[3]}/${name}`;
const command = path("usr/bin/omforge");
const read = (name) => fs.readFileSync(path(name));
const keys = { verifyKey: read("verify.pem").toString(), decryptKey: omforge.parseKey(read("encrypt.key").toString()) };
const upright = { pixels: read("frame.nv21").subarray(0, 784), format: "gray", width: 28, height: 28 };
const turned = { ...upright, pixels: upright.pixels.map((_, at) => upright.pixels[(at % 28) * 28 + 27 - Math.floor(at / 28)]), rotation: 90 };

test("a misspelled option is an error, and an unknown one is logged", async () => {
  for (const key of ["verifykey", "verify_key", "VerifyKey"]) {
    await assert.rejects(omforge.load(path("running_sum.omf"), { [key]: keys.verifyKey }), /write verifyKey/);
  }
  const logged = [];
  const { warn } = console;
  console.warn = (text) => logged.push(text);
  const model = await omforge.load(path("model.omf"), { ...keys, colour: 1 });
  console.warn = warn;
  assert.match(logged.join(), /options.colour is unknown/);
  await assert.rejects(model.runFrame({ ...upright, row_stride: 28 }), /write rowStride/);
  await assert.rejects(model.runFrame(upright, { timeoutms: 5 }), /write timeoutMs/);
});

test("a turned frame, or one in planes, gives the upright one's scores and the way back", async () => {
  const model = await omforge.load(path("model.omf"), keys);
  const { outputs } = await model.runFrame(upright);
  const result = await model.runFrame(turned);
  assert.deepEqual(result.outputs, outputs);
  assert.deepEqual([...omforge.transformPoints(Float32Array.of(1, 2), result.toSensor)], [2, 27]);
  assert.deepEqual([...omforge.transformBoxes(Float32Array.of(1, 2, 3, 4), result.toUpright)], [1, 2, 3, 4]);
  const neutral = new Uint8Array(196).fill(128);
  assert.deepEqual((await model.runFrame({ ...upright, format: "yuv420", u: neutral, v: neutral })).outputs, outputs);
  assert.deepEqual((await model.runFrame({ ...upright, warp: [1, 0, 0, 0, 1, 0] })).outputs, outputs);
  await assert.rejects(model.runFrame({ ...upright, crop: { left: 20, top: 0, width: 9, height: 9 } }), /within the upright frame/);
});

test("warm-up, cores, power modes, the profile and the statistics", async () => {
  const model = await omforge.load(path("model.omf"), { ...keys, threads: 2, profile: true, coreMask: 2 ** 53 - 1, backend: "best" });
  await model.warmUp();
  const { outputs } = await model.runFrame(upright);
  await model.setPowerMode("longest-battery");
  assert.deepEqual((await model.runFrame(upright)).outputs, outputs);
  await assert.rejects(model.setPowerMode("turbo"), { code: "ARGUMENT" });
  assert.ok((await model.profile()).some(({ type, ms }) => type === "Conv2d" && ms > 0));
  assert.equal(model.backendShare("cpu") + model.backendShare("opencl"), 1);
  const { runs, p50Ms } = await model.stats();
  assert.ok(runs === 2 && p50Ms > 0);
});

test("buffers are used in place", async () => {
  const model = await omforge.load(path("running_sum.omf"));
  const buffers = model.createBuffers();
  buffers.inputs[0][0] = 5;
  assert.deepEqual(await buffers.run(), [[1]]);
  assert.equal(buffers.outputs[0][0], 15);
  assert.equal((await model.run([Float32Array.of(1)])).outputs[0][0], 16);
  assert.equal(buffers.outputs[0][0], 15);
});

test("a pipeline ends with the newest frame, and accounts for all", async () => {
  const model = await omforge.load(path("model.omf"), keys);
  const { outputs } = await model.runFrame(upright);
  let resolve;
  const last = new Promise((given) => (resolve = given));
  const pipeline = await model.startPipeline((result) => result.time === 99 && resolve(result));
  await assert.rejects(model.startPipeline(() => {}), /already/);
  for (let time = 0; time < 100; ++time) pipeline.submit(turned, time);
  assert.throws(() => pipeline.submit({ ...upright, height: 29 }, 100), /needs 812 bytes/);
  await model.setPowerMode("saving");
  assert.deepEqual((await last).outputs, outputs);
  await pipeline.stop();
  const { submitted, completed, dropped } = pipeline.stats();
  assert.ok(submitted === 100 && completed + dropped === 100);
  assert.throws(() => pipeline.submit(upright, 101), /stopped/);
  assert.deepEqual((await model.runFrame(upright)).outputs, outputs);
});

test("precisions are switched by name", async () => {
  const model = await omforge.load(path("two_precisions.omf"));
  assert.deepEqual(model.precisions, ["adds", "subtracts"]);
  await model.setPrecision("subtracts");
  assert.equal((await model.run([Float32Array.of(1)])).outputs[0][0], -9);
});

test("an update is on trial until it is confirmed, and is not taken again after a roll-back", async () => {
  const release = (version) => {
    execFileSync(command, ["seal", path("running_sum.omf"), "-o", path("update.omf"), "--model-version", version]);
    return path("update.omf");
  };
  const store = path("store");
  await omforge.installSlot(store, release("1"));
  await omforge.installSlot(store, release("2"));
  const second = await omforge.loadSlot(store);
  assert.deepEqual([second.version, second.fellBack, second.trial()], [2, false, "running"]);
  await omforge.rollBackSlot(store);
  assert.equal(second.trial(), "failed");
  await assert.rejects(omforge.installSlot(store, release("2")), { code: "DECLINED" });
  await omforge.installSlot(store, release("3"));
  const third = await omforge.loadSlot(store);
  await third.confirm();
  assert.equal(third.trial(), "none");
});

test("a run is offloaded while the server lives, and done here when it is killed", async () => {
  const plain = await omforge.load(path("running_sum.omf"));
  assert.throws(() => plain.offloadTo({ url: "http://127.0.0.1:1" }), { code: "UNSUPPORTED" });

  const model = await require(process.argv[2].replace("omforge.node", "omforge_offload.node")).load(path("running_sum.omf"));
  const server = spawn(command, ["serve", path("running_sum.omf"), "--port", "0"], { stdio: ["ignore", "pipe", "inherit"] });
  try {
    const [line] = await once(server.stdout, "data");
    const phone = model.offloadTo({ url: line.toString().match(/http:\S+/)[0], remoteTimeoutMs: 30000 });
    const there = await phone.run([Float32Array.of(1)]);
    server.kill("SIGKILL");
    await once(server, "exit");
    const here = await phone.run([Float32Array.of(1)]);
    assert.deepEqual([there.ranRemotely, there.outputs[0][0], here.ranRemotely, here.outputs[0][0]], [true, 11, false, 12]);
    assert.match(here.reason, /cannot connect/);
  } finally {
    server.kill();
  }
});
