// Serves onnxruntime-web to web.py: one JSON request on each line in, one reply on each line out.
// Numbers travel in files, in the folder that this process is started in.
import { readFileSync, writeFileSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const reply = (value) => process.stdout.write(`${JSON.stringify(value)}\n`);
console.log = console.info = console.warn = console.error = (...parts) =>
  writeSync(2, `${parts.join(" ")}\n`);

const ort = createRequire(import.meta.url)(process.argv[2]);
ort.env.wasm.numThreads = 1;
ort.env.logLevel = "fatal";

const ARRAYS = {
  bool: Uint8Array,
  float16: globalThis.Float16Array ?? Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

function decode({ type, dims, file, strings }) {
  // The copy gives the numbers a buffer of their own, aligned for any type.
  const data = strings ?? new ARRAYS[type](new Uint8Array(readFileSync(file)).buffer);
  return new ort.Tensor(type, data, dims);
}

function encode({ type, dims, data }, file) {
  if (type === "string") return { type, dims, strings: data };
  writeFileSync(file, new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  return { type, dims, file };
}

const opened = [];
const QUIET = { logSeverityLevel: 4 };

const requests = {
  async open({ model, data, level, feeds }) {
    const session = await ort.InferenceSession.create(readFileSync(model), {
      ...QUIET,
      executionProviders: ["wasm"],
      graphOptimizationLevel: level,
      externalData: data.map(([path, file]) => ({ path, data: readFileSync(file) })),
    });
    const inputs = Object.fromEntries(feeds.map(([name, tensor]) => [name, decode(tensor)]));
    return opened.push(() => session.run(inputs, QUIET)) - 1;
  },

  async run({ job }) {
    const outputs = Object.entries(await opened[job]());
    return outputs.map(([name, tensor], index) => [name, encode(tensor, `output${index}`)]);
  },

  async time({ job, runs, cpu }) {
    const seconds = [];
    while (seconds.length < runs) {
      const before = process.cpuUsage();
      const started = performance.now();
      await opened[job]();
      const wall = (performance.now() - started) / 1e3;
      const { user, system } = process.cpuUsage(before);
      // Wall time also counts other programs, and CPU time Node's compiler threads.
      seconds.push(cpu ? Math.min(wall, (user + system) / 1e6) : wall);
    }
    return seconds;
  },
};

// The first session loads the WebAssembly, even if it has no model. Python can work meanwhile.
await ort.InferenceSession.create(new Uint8Array(), QUIET).catch(() => {});

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  try {
    reply({ result: await requests[request.do](request) });
  } catch (error) {
    reply({ error: String(error?.message ?? error) });
  }
}
