import assert from "node:assert/strict";
import { makeSandbox } from "./network.js";

let probes = 0;

/** An ADD on the full range fails, and no lease changes. Resolves to the error. */
export async function assertKeeps(network, options = {}) {
  const before = network.leases();
  const { error, stdout } = await network.call(
    "ADD",
    options.sandbox ?? (await makeSandbox(network.node, `probe-${probes++}`)),
    options,
  );
  assert.equal(error?.code, 100, stdout);
  assert.match(error.msg, /no IP addresses available in range set/);
  assert.deepEqual(network.leases(), before);
  return error;
}

async function wasReclaimedFor({ node, name }, heir, address) {
  const { events } = (await node.commandJson("history", "--network", name)).networks[0];
  const before = events.findLast(
    (each) => each.address === address && (each.event === "reclaim" || each.containerId !== heir.id),
  );
  return before?.event === "reclaim" && Boolean(before.reason);
}

/** An ADD on the full range gets `address`, and says why. Resolves to the new sandbox. */
export async function assertFrees(network, address, options = {}) {
  const sandbox = options.sandbox ?? (await makeSandbox(network.node, `heir-${probes++}`));
  const answer = await network.call("ADD", sandbox, options);
  assert.equal(answer.address, address, answer.stdout + answer.stderr);
  // A slow ADD can be served, and end, before its sweeper's line reaches it. The event log has the reason all the same.
  const isLogged = answer.stderr.includes(`reclaimed ${address} (`);
  assert.ok(isLogged || (network.node.slowCpu && (await wasReclaimedFor(network, sandbox, address))), answer.stderr);
  assert.equal(network.leases()[address], `${sandbox.id}\r\neth0`);
  return { ...sandbox, address, log: answer.stderr };
}
