// `npm start`: the plugin's main job, with the real executable, in private namespaces.
import assert from "node:assert/strict";
import { whyNoNamespaces } from "./testbed/needs.js";
import { deleteNetns, makeSandbox, rangeOf, TestNetwork } from "./testbed/network.js";
import { TestNode } from "./testbed/node.js";
import { remedy } from "./testbed/remedy.js";

if (whyNoNamespaces()) {
  const command = remedy(import.meta.filename);
  console.error(`The demo needs ${whyNoNamespaces()}.${command ? ` Run: ${command}` : ""}`);
  process.exit(1);
}

const heading = (text) => console.log(`\n== ${text}\n`);
const node = new TestNode();
const network = new TestNetwork(node, { name: "demo", ...rangeOf(5) });

async function startPod(name) {
  const sandbox = await makeSandbox(node, name);
  const { address, error, stderr } = await network.call("ADD", sandbox);
  console.log(`${stderr}ADD ${name}: ${address ?? `error ${error.code}: ${error.msg}`}`);
  if (address) await node.sh('ip -n "$1" addr add "$2/24" dev lo', name, address);
  else await deleteNetns(node, sandbox);
  return { ...sandbox, address };
}

const list = async () => console.log(`$ host-local-gc list\n${(await node.command("list")).stdout.trimEnd()}`);

try {
  await node.boot();
  heading("Five pods fill a range of five addresses, and a sixth is refused");
  const pods = [];
  for (const name of ["web", "db", "cache", "job-1", "job-2"]) pods.push(await startPod(name));
  assert.equal((await startPod("api")).address, undefined);

  heading("Both jobs die, and no DEL comes. host-local would keep their addresses for ever");
  for (const job of pods.slice(3)) await deleteNetns(node, job);
  await list();

  heading("The next ADD takes their addresses back, and the living keep theirs");
  const living = [...pods.slice(0, 3), await startPod("api")];
  assert.deepEqual(network.leases(), Object.fromEntries(living.map(({ address, id }) => [address, `${id}\r\neth0`])));
  console.log();
  await list();
  console.log("\nAll of this ran in private namespaces, which are now gone.");
} finally {
  await node.destroy();
}
