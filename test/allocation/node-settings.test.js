// /etc/host-local-gc/settings.json, as the plugin and the commands read it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { needs } from "../testbed/needs.js";
import { deleteNetns, makeSandbox, rangeOf, TestNetwork } from "../testbed/network.js";
import { bootNode } from "../testbed/node.js";

const SETTINGS = "/etc/host-local-gc/settings.json";
const ROOT = needs("root");

test("a setting applies however the file was saved, and a key in the config wins", ROOT, async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(9));
  const addressWith = async (name, text, ipam) => {
    network.node.write(SETTINGS, text);
    return (await network.addSandbox(name, { ipam })).address;
  };
  assert.equal(await addressWith("plain", { exclude: ["10.1.0.2"] }), "10.1.0.3");
  assert.equal(await addressWith("windows", '\uFEFF\r\n{\r\n "Exclude": ["10.1.0.4"]\r\n}\r\n\r\n'), "10.1.0.5");
  assert.equal(await addressWith("beaten", { exclude: ["10.1.0.6"] }, { exclude: [] }), "10.1.0.6");
  assert.equal(await addressWith("empty", "\n"), "10.1.0.7");
});

test("a broken settings file fails an ADD by name, and never a DEL", ROOT, async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(9));
  const { node } = network;
  for (const [index, [text, pattern]] of [
    ["{", /cannot decode/],
    ['{"reclaim": "maybe"}', /reclaim: must be "on"/],
  ].entries()) {
    node.write(SETTINGS, "{}");
    const pod = await network.addSandbox(`pod${index}`);
    node.write(SETTINGS, text);
    const { status, body } = await network.call("ADD", await makeSandbox(node, `refused${index}`));
    assert.equal(status, 1);
    assert.ok(body.msg.startsWith(SETTINGS), body.msg);
    assert.match(body.msg, pattern);
    await network.del(pod);
    assert.deepEqual(network.leases(), {});
  }
});

test("sweep obeys a setting that was made after the last ADD", ROOT, async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(3));
  const { node } = network;
  await deleteNetns(node, await network.addSandbox("dead"));
  node.write(SETTINGS, { reclaim: "off" });
  await node.command("sweep");
  assert.equal(Object.keys(network.leases()).length, 1);
  node.write(SETTINGS, {});
  await node.command("sweep");
  assert.deepEqual(network.leases(), {});
});
