// For somebody in a hurry: output that fits the terminal, and filters.
import assert from "node:assert/strict";
import { test } from "node:test";
import { stripVTControlCharacters } from "node:util";
import { bootNetwork } from "../scenarios/stage/node.js";
import { EXECUTABLE } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { deleteNetns, rangeOf } from "../testbed/network.js";

const LONG_NAME = "ingress-nginx-controller-of-the-staging-cluster-797f5cdffd-kj4dh";

/** The first pod is dead. */
async function nodeWithPods(t) {
  const network = await bootNetwork(t, rangeOf(9));
  const pods = [];
  for (const name of [LONG_NAME, "web-1", "web-10", "db-0"]) pods.push(await network.addSandbox(name));
  await deleteNetns(network.node, pods[0]);
  return network;
}

async function onTerminal(node, columns, command) {
  const script = `stty cols ${columns}; "$PLUGIN" ${command}`;
  const { stdout } = await node.run("script", ["-qec", script, "/dev/null"], {
    env: { PLUGIN: EXECUTABLE, TERM: "xterm" },
  });
  return stripVTControlCharacters(stdout).trimEnd().split("\r\n");
}

test("on a terminal, list, sweep and history fit its width, and end with what matters", needs(), async (t) => {
  const { node } = await nodeWithPods(t);
  for (const columns of [80, 120, 160]) {
    for (const command of ["list", "sweep --dry-run", "history"]) {
      const lines = await onTerminal(node, columns, command);
      assert.deepEqual(
        lines.filter(({ length }) => length > columns),
        [],
        `${command} on ${columns} columns`,
      );
      assert.match(lines.join("\n"), /10\.1\.0\.2 +default\/.*kj4dh/);
    }
  }
  const list = (await onTerminal(node, 80, "list")).join("\n");
  assert.match(
    list,
    /10\.1\.0\.5 .*alive[^]*10\.1\.0\.2 .*dead[^]*answers\s+for\s+the\s+address\n[^]*\(3\salive,\s+1\s+dead\)\nLeaked, .*: 1 address\.$/,
  );
  assert.match((await onTerminal(node, 80, "sweep")).at(-1), /^pods: freed 1 lease, kept 3/);
});

test("piped output has each lease whole on one line, in the order of the addresses", needs(), async (t) => {
  const { node } = await nodeWithPods(t);
  const rows = (await node.command("list")).stdout.split("\n").filter((line) => line.startsWith("10."));
  assert.equal(rows.length, 4);
  assert.match(rows[0], new RegExp(`^10.1.0.2 +default/${LONG_NAME} .* nothing answers for the address$`));
});

test("list picks leases by pod, by the start of its name, by address and by state", needs(), async (t) => {
  const { node } = await nodeWithPods(t);
  const pick = async (...args) =>
    (await node.commandJson("list", ...args)).networks[0].leases.map(({ pod }) => pod.slice(8));
  assert.deepEqual(await pick("web"), ["web-1", "web-10"]);
  assert.deepEqual(await pick("web-1"), ["web-1"]);
  assert.deepEqual(await pick("default/d"), ["db-0"]);
  assert.deepEqual(await pick("10.1.0.4"), ["web-10"]);
  assert.deepEqual(await pick("--state", "Dead,ghost"), [LONG_NAME]);
  assert.match((await node.command("list", "web", "--state", "dead")).stdout, /4\/9[^]*No lease matches/);
  const wrong = await node.command("list", "--state", "leaked");
  assert.equal(wrong.status, 2);
  assert.match(wrong.stderr, /The states are alive, dead, ghost, unknown, unwatched/);
});

test("history picks events by the start of a pod's name, and by age", needs(), async (t) => {
  const { node, home } = await nodeWithPods(t);
  const old = {
    time: Date.now() - 100 * 60_000,
    event: "allocate",
    address: "10.1.0.9",
    containerId: "x",
    pod: "default/web-0",
  };
  node.write(`${home}/events`, `${JSON.stringify(old)}\n${node.read(`${home}/events`)}`);
  const pick = async (...args) =>
    (await node.commandJson("history", ...args)).networks[0].events.map(({ pod }) => pod.slice(8));
  assert.deepEqual(await pick("web"), ["web-0", "web-1", "web-10"]);
  assert.deepEqual(await pick("web", "--since", "1h30m"), ["web-1", "web-10"]);
  assert.deepEqual(await pick("web", "--since", "2H"), ["web-0", "web-1", "web-10"]);
  const wrong = await node.command("history", "--since", "yesterday");
  assert.equal(wrong.status, 2);
  assert.match(wrong.stderr, /Give an age such as/);
});
