// A CRI socket with a scripted answer, for what real containerd cannot be made to say.
// Run as a program: SOCKET BEHAVIOUR
import fs from "node:fs";
import http2 from "node:http2";
import path from "node:path";
import { frame } from "./grpc.js";
import { until } from "./node.js";

/** It lists the IDs in this file, one a line. */
export const LISTED_FILE = "/run/stand-in/listed";

const listedIds = () =>
  fs.existsSync(LISTED_FILE) ? fs.readFileSync(LISTED_FILE, "utf8").split("\n").filter(Boolean) : [];

const end = (stream, body, status = "0") => {
  stream.respond({ "content-type": "application/grpc" }, { waitForTrailers: true });
  stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": status })).end(body);
};

const BEHAVIOURS = {
  lists: (stream) => end(stream, frame({ 1: listedIds().map((id) => ({ 1: id })) })),
  hangs: () => {},
  fails: (stream) => end(stream, undefined, "14"),
  truncates: (stream) => end(stream, frame({ 1: { 1: "x".repeat(64) } }).subarray(0, 20)),
  "sends no message": (stream) => end(stream),
  "sends no status": (stream) => (stream.respond(), stream.end(frame({}))),
  floods: (stream) => (stream.respond(), fs.createReadStream("/dev/zero").pipe(stream)),
};

export const BAD_BEHAVIOURS = Object.keys(BEHAVIOURS).filter((name) => name !== "lists");
export const STAND_IN_SOCKET = "/run/stand-in/cri.sock";

export async function startStandInRuntime(node, { behaviour = "lists", socket = STAND_IN_SOCKET } = {}) {
  fs.rmSync(node.path(socket), { force: true });
  const running = await node.start(process.execPath, [import.meta.filename, socket, behaviour]);
  await until("the stand-in runtime", () => node.exists(socket));
  return running;
}

if (import.meta.main) {
  const [socket, behaviour] = process.argv.slice(2);
  fs.mkdirSync(path.dirname(socket), { recursive: true });
  http2
    .createServer()
    .on("stream", (stream) => BEHAVIOURS[behaviour](stream.on("error", () => {})))
    .listen(socket);
}
