// Runs the cases in spec/conformance. spec/README.md gives their format.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { CNI_VERSIONS } from "../../src/core/versions.ts";
import { needs } from "../testbed/needs.js";
import { makeSandbox, parseAnswer, TestNetwork } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";
import { PROJECT } from "../testbed/parts.js";

async function runCall(network, netns, base, call) {
  const { node, cniVersion, name } = network;
  const merged = { cniVersion, name, ...base, ...call.config };
  const input = call.stdin ?? JSON.stringify({ ...merged, ipam: { ...merged.ipam, ...network.ipam } });
  const [program, args, options] = network.invocation(call.command, call.id && { id: call.id, netns }, { env: {} });
  const leaseFiles = () => Object.entries(node.tree(network.folder)).filter(([file]) => file !== "lock");
  const before = leaseFiles();
  const answer = parseAnswer(await node.run(program, args, { env: { ...options.env, ...call.env }, input }));

  const context = `${cniVersion} ${JSON.stringify(call)} gave ${answer.stdout}${answer.stderr}`;
  assert.equal(answer.status, call.error ? 1 : 0, context);
  if (call.error) {
    assert.equal(answer.error.code, call.error.code, context);
    assert.ok(answer.error.msg.includes(call.error.msg), context);
    assert.ok(CNI_VERSIONS.includes(answer.error.cniVersion), context);
    assert.deepEqual(leaseFiles(), before, context);
  } else if (call.command !== "ADD") {
    assert.equal(answer.stdout, "", context);
  }
  if (call.result) assert.deepEqual(answer.body, { cniVersion, ...call.result });
  if (call.leases) assert.deepEqual(Object.keys(network.leases()), call.leases, context);
  if (call.stderr) assert.ok(answer.stderr.includes(call.stderr), context);
}

for (const file of fs.readdirSync(`${PROJECT}/spec/conformance`)) {
  for (const { name, versions = CNI_VERSIONS, config, calls } of JSON.parse(
    fs.readFileSync(`${PROJECT}/spec/conformance/${file}`),
  )) {
    test(`${file}: ${name}`, needs(), async (t) => {
      const node = await bootNode(t);
      const { netns } = await makeSandbox(node, "sandbox");
      for (const cniVersion of versions) {
        const network = new TestNetwork(node, { cniVersion, dataDir: `/var/lib/${cniVersion}` });
        for (const call of calls) await runCall(network, netns, config, call);
      }
    });
  }
}
