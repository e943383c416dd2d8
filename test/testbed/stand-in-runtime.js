// A CRI socket with a scripted answer, for what real containerd cannot be made to say.
// Run as a program, it takes its settings as JSON in the environment.
import { execFile } from "node:child_process";
import fs from "node:fs";
import http2 from "node:http2";
import net from "node:net";
import path from "node:path";
import { json } from "node:stream/consumers";
import { frame } from "./grpc.js";
import { until } from "./node.js";

/** It lists the IDs in this file, one a line. */
export const LISTED_FILE = "/run/stand-in/listed";
/** Each connection to one of its `otherSockets` adds that socket's path to this file. */
export const CONNECTIONS_FILE = "/run/stand-in/connections";

const linesOf = (file) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n").filter(Boolean) : []);

const end = (stream, body, status = "0") => {
  stream.respond({ "content-type": "application/grpc" }, { waitForTrailers: true });
  stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": status })).end(body);
};

const BEHAVIOURS = {
  lists: (stream, { ids = linesOf(LISTED_FILE) }) => end(stream, frame({ 1: ids.map((id) => ({ 1: id })) })),
  hangs: () => {},
  fails: (stream) => end(stream, undefined, "14"),
  truncates: (stream) => end(stream, frame({ 1: { 1: "x".repeat(64) } }).subarray(0, 20)),
  "sends no message": (stream) => end(stream),
  "sends no status": (stream) => (stream.respond(), stream.end(frame({}))),
  floods: (stream) => (stream.respond(), fs.createReadStream("/dev/zero").pipe(stream)),
};

export const BAD_BEHAVIOURS = Object.keys(BEHAVIOURS).filter((name) => name !== "lists");
export const STAND_IN_SOCKET = "/run/stand-in/cri.sock";

/** What containerd's verbose Status says of its folders. */
const tellFolders = (stream, { cniconfig }) =>
  end(stream, frame({ 2: { 1: "cniconfig", 2: JSON.stringify(cniconfig) } }));

const RUN_PATH = "/stand-in/run";

async function runAsChild(socket, program, args, { env, input }) {
  const session = http2.connect("http://localhost", { createConnection: () => net.connect(socket) });
  const request = JSON.stringify({ program, args, env, input });
  return json(session.request({ ":method": "POST", ":path": RUN_PATH }).end(request)).finally(() => session.close());
}

/**
 * `program` is the path that it seems to run from, `wrap` a command that it runs under, and `ids` a fixed list.
 * The result's `run` is the node's, but with the runtime as the parent and with the runtime's environment.
 */
export async function startStandInRuntime(node, { program, wrap = [], env, ...given } = {}) {
  const settings = { behaviour: "lists", socket: STAND_IN_SOCKET, otherSockets: [], ...given };
  const { socket, otherSockets } = settings;
  for (const each of [socket, ...otherSockets]) fs.rmSync(node.path(each), { force: true });
  if (program && !node.exists(program)) {
    await node.sh('mkdir -p "${2%/*}"; touch "$2"; mount --bind "$1" "$2"', process.execPath, program);
  }
  const [first, ...args] = [...wrap, program ?? process.execPath, import.meta.filename];
  const running = await node.start(first, args, { env: { ...env, STAND_IN: JSON.stringify(settings) } });
  await until("the stand-in runtime", () => node.exists(socket));
  return { ...running, run: (...call) => runAsChild(node.path(socket), ...call) };
}

async function serveRun(stream) {
  const { program, args, env, input } = await json(stream.iterator({ destroyOnReturn: false }));
  const child = execFile(program, args, { env: { ...process.env, ...env } }, (_, stdout, stderr) => {
    stream.respond();
    stream.end(JSON.stringify({ status: child.exitCode, stdout, stderr }));
  });
  child.stdin.end(input);
}

if (import.meta.main) {
  const settings = JSON.parse(process.env.STAND_IN);
  const { socket, otherSockets, behaviour, uid } = settings;
  for (const each of [socket, CONNECTIONS_FILE, ...otherSockets]) fs.mkdirSync(path.dirname(each), { recursive: true });
  if (uid !== undefined) {
    fs.chownSync(path.dirname(socket), uid, uid);
    process.setuid(uid);
  }
  for (const other of otherSockets) {
    net.createServer((peer) => (fs.appendFileSync(CONNECTIONS_FILE, `${other}\n`), peer.destroy())).listen(other);
  }
  http2
    .createServer()
    .on("stream", (stream, { ":path": method }) => {
      const answer = settings.cniconfig && method.endsWith("/Status") ? tellFolders : BEHAVIOURS[behaviour];
      (method === RUN_PATH ? serveRun : answer)(
        stream.on("error", () => {}),
        settings,
      );
    })
    .listen(socket);
}
