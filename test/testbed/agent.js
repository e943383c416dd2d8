// Runs inside a test node, and starts the programs that the test asks for.
import { spawn } from "node:child_process";

function start({ id, program, args, env, input, timeout, waitsForOutput }) {
  const began = process.hrtime.bigint();
  const child = spawn(program, args, { env, timeout, killSignal: "SIGKILL" });
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) {
    child[stream]
      ?.setEncoding("utf8")
      .on("data", (chunk) => (output[stream] = (output[stream] + chunk).slice(-(2 ** 25))));
  }
  child.stdin?.on("error", () => {}).end(input);
  child.on("spawn", () => process.send({ id, pid: child.pid }));
  child.on("error", (error) => process.send({ id, error: error.message }));
  child.on(waitsForOutput ? "close" : "exit", (status, signal) => {
    process.send({ id, result: { status, signal, ...output, ms: Number(process.hrtime.bigint() - began) / 1e6 } });
  });
}

function kill({ id, pid, signal }) {
  try {
    process.send({ id, result: process.kill(pid, signal) });
  } catch {
    process.send({ id, result: false });
  }
}

process.on("message", (message) => (message.program ? start(message) : kill(message)));
process.on("disconnect", () => process.exit());
process.send({ id: 0, result: "ready" });
