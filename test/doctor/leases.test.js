// The checks leaks, capacity and duplicates.
import assert from "node:assert/strict";
import { test } from "node:test";
import { deleteNetns, idOf, makeSandbox, rangeOf, startProcessIn } from "../testbed/network.js";
import { until } from "../testbed/node.js";
import { bridgeNode, commandIn, doctor, follow, REAL } from "./layouts.js";

const DUAL = { ranges: [[{ subnet: "10.1.0.0/24" }], [{ subnet: "fd00:1::/64" }]] };

async function kill(node, ...sandboxes) {
  const ports = async () => (await node.sh("ip -o link show master cni0")).split("\n").filter(Boolean).length;
  const left = (await ports()) - sandboxes.length;
  for (const sandbox of sandboxes) await deleteNetns(node, sandbox);
  await until("the veths to go", async () => (await ports()) === left);
}

for (const type of ["host-local", "host-local-gc"]) {
  test(`leaks finds dead and unknown leases of ${type}, and its fixes free them`, REAL, async (t) => {
    const { node, addPod } = await bridgeNode(t, DUAL, type);
    const [dead] = [await addPod("dead"), await addPod("web")];
    await kill(node, dead);
    node.write("/var/lib/cni/networks/pods/10.1.0.99", "somebody\r\neth0");
    const report = await doctor(node);
    const finding = report.has("leaks", "warn", /2 dead leases: 10\.1\.0\.2 \(default\/dead\), fd00:1::2 .* is gone/);
    assert.equal(finding.fix.includes("host-local never will"), type === "host-local");
    await node.sh(commandIn(report.has("leaks", "warn", /1 unknown lease: 10\.1\.0\.99/)));
    (await follow(node, finding)).passes("leaks");
  });
}

test("leaks names a pod that holds the leases of many tries", REAL, async (t) => {
  const { node, network } = await bridgeNode(t, DUAL, "host-local");
  const attempt = async (number) => {
    const sandbox = await makeSandbox(node, "crashy", { id: idOf(`try-${number}`) });
    await network.add(sandbox, { type: "host-local", cached: true });
    await kill(node, sandbox);
  };
  await attempt(1);
  await attempt(2);
  assert.doesNotMatch(JSON.stringify((await doctor(node)).findings), /burning/);
  await attempt(3);
  const { fix } = (await doctor(node)).has("leaks", "warn", /pod default\/crashy is burning .* 3 sandboxes/);
  assert.match(fix, /kubectl describe pod -n default crashy/);
});

test("leaks names a retrying pod from the event log, when its leases are freed as fast", REAL, async (t) => {
  const { node, network } = await bridgeNode(t, DUAL);
  for (let number = 0; number < 5; number++) {
    const sandbox = await makeSandbox(node, "crashy", { id: idOf(`try-${number}`) });
    await network.add(sandbox);
    await network.del(sandbox);
    await deleteNetns(node, sandbox);
  }
  (await doctor(node)).has("leaks", "warn", /pod default\/crashy is burning .* 5 of its sandboxes/);
});

test("leaks sees a burst of host-local's leases that no pod ever used", REAL, async (t) => {
  const { node, network } = await bridgeNode(t, rangeOf(100), "host-local");
  for (let number = 0; number < 10; number++) {
    await network.add(
      { id: idOf(`try-${number}`), netns: "/var/run/netns/gone" },
      { type: "host-local", direct: true },
    );
  }
  (await doctor(node)).has("leaks", "warn", /something is burning addresses on retries: 10 leases/);
});

test("capacity warns at nine tenths, and fails when the range is full", REAL, async (t) => {
  const { node, addPod } = await bridgeNode(t, { ranges: [[rangeOf(10)], [{ subnet: "fd00:1::/64" }]] }, "host-local");
  for (let number = 0; number < 8; number++) await addPod(`pod-${number}`);
  (await doctor(node)).passes("capacity");
  await addPod("ninth");
  (await doctor(node)).has("capacity", "warn", /nearly full, with 9 of 10/);
  await addPod("tenth");
  const report = await doctor(node);
  assert.match(report.has("capacity", "fail", /full, with 10 of 10 addresses leased \(10 alive\)/).fix, /larger range/);
  report.has("capacity", "ok", /fd00:1::.* has 10 of 18446744073709551614/);
});

for (const [type, ipam, status] of [
  ["host-local", {}, "fail"],
  ["host-local-gc", {}, "warn"],
  ["host-local-gc", { reclaim: "off" }, "fail"],
]) {
  test(`a range full of dead leases is a ${status} under ${type} ${JSON.stringify(ipam)}`, REAL, async (t) => {
    const { node, addPod } = await bridgeNode(t, { ...rangeOf(2), ...ipam }, type);
    await kill(node, await addPod("web"), await addPod("db"));
    const finding = (await doctor(node)).has("capacity", status, /is full, .*\(2 dead\)/);
    assert.match(finding.fix, /^2 can be taken back/);
    assert.equal(finding.fix.includes('Take "reclaim" out of /etc/cni/net.d/10-pods.conflist'), "reclaim" in ipam);
    const file = "/etc/cni/net.d/10-pods.conflist";
    node.write(
      file,
      JSON.stringify(JSON.parse(node.read(file)), (key, value) => (key === "reclaim" ? undefined : value)),
    );
    (await follow(node, finding)).passes("capacity");
  });
}

test("duplicates follows a deleted lease directory from no lease to two owners", REAL, async (t) => {
  const { node, addPod } = await bridgeNode(t, DUAL, "host-local");
  await addPod("old");
  await node.sh("rm -rf /var/lib/cni/networks/pods");
  (await doctor(node)).has(
    "duplicates",
    "fail",
    /2 addresses are in use with no lease.*10\.1\.0\.2 \(pod default\/old .*fd00:1::2/,
  );
  assert.equal((await addPod("new")).address, "10.1.0.2");
  const report = await doctor(node);
  for (const address of ["10.1.0.2", "fd00:1::2"]) {
    const { message } = report.has("duplicates", "fail", new RegExp(`${address} is in 2 namespaces`));
    for (const pod of ["old", "new"]) {
      assert.match(message, new RegExp(`pod default/${pod} in netns /run/netns/${pod}`));
    }
  }
});

test("the fix for a deleted lease puts it back", REAL, async (t) => {
  const { node, addPod } = await bridgeNode(t, DUAL, "host-local");
  await addPod("web");
  await node.sh("rm -rf /var/lib/cni/networks/pods");
  await node.sh(commandIn((await doctor(node)).has("duplicates", "fail", /no lease/)));
  assert.deepEqual(
    (await doctor(node)).raised.map(({ check }) => check),
    ["install"],
  );
});

test("duplicates enters the namespaces that records explain, and those with only a process", REAL, async (t) => {
  const { node, addPod } = await bridgeNode(t, DUAL);
  await addPod("web");
  await addPod("db");
  await node.sh("ip -n db address add 10.1.0.2/24 dev eth0");
  const hidden = await makeSandbox(node, "hidden");
  await node.sh(`
    ip link add hidden0 up master cni0 type veth peer name eth0 netns hidden
    ip -n hidden link set eth0 up; ip -n hidden address add 10.1.0.77/24 dev eth0`);
  const { pid } = await startProcessIn(node, hidden);
  await deleteNetns(node, hidden);
  const report = await doctor(node);
  report.has("duplicates", "fail", /10\.1\.0\.2 is in 2 namespaces/);
  report.has("duplicates", "fail", new RegExp(`no lease.*10\\.1\\.0\\.77 \\(netns /proc/${pid}/`));
});
