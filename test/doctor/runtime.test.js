// doctor beside real containerd.
import assert from "node:assert/strict";
import { test } from "node:test";
import { flannelNode, needsContainerd, OURS } from "../containerd/flannel-node.js";
import { CONFLIST } from "../testbed/containerd.js";
import { until } from "../testbed/node.js";
import { doctor, follow, startNamed } from "./layouts.js";

const CONTAINERD = needsContainerd("containerd");

test("a running node passes, and a stopped runtime is named as such", CONTAINERD, async (t) => {
  const { node, containerd } = await flannelNode(t, "containerd", { ipam: OURS });
  await containerd.runPod("web");
  const healthy = await doctor(node, ["--try"]);
  assert.deepEqual(healthy.raised, []);
  for (const check of ["runtime", "try"]) healthy.passes(check);

  await containerd.process.signal("SIGSTOP");
  (await follow(node, (await doctor(node)).has("runtime", "fail", /containerd .* is stopped by a signal/))).passes(
    "runtime",
  );
  await containerd.kill();
  const [first] = (await doctor(node)).raised;
  assert.match(
    `${first.status} ${first.message} ${first.fix}`,
    /^fail .* is stopped, .*`systemctl restart containerd`/,
  );
  await containerd.start();
  assert.deepEqual((await doctor(node)).raised, []);

  await node.sh("rm /opt/cni/bin/loopback");
  await assert.rejects(containerd.runPod("refused"), /loopback/);
  (await doctor(node)).has("install", "fail", /has no executable loopback/);
  await node.sh('rm "$1"', CONFLIST);
  await startNamed(node, "kubelet", []);
  (await doctor(node)).has("install", "fail", /the runtime has no network config/);
});

test("a trial runs each config that containerd has loaded, and no other", CONTAINERD, async (t) => {
  const { node, containerd } = await flannelNode(t, "containerd", { ipam: OURS });
  node.write("/etc/cni/net.d/20-more.conflist", { name: "more", cniVersion: "0.3.1", plugins: [{ type: "absent" }] });
  assert.deepEqual((await doctor(node, ["--try"])).raised, []);
  containerd.cniKeys = "max_conf_num = 2";
  await containerd.restart();
  (await doctor(node, ["--try"])).has("try", "fail", /20-more\.conflist: the plugin absent failed/);
  await assert.rejects(containerd.runPod("refused"), /absent/);
});

test("a trial uses the CNI version that containerd has chosen", needsContainerd("containerd-2"), async (t) => {
  const { node, containerd } = await flannelNode(t, "containerd-2", { ipam: OURS });
  node.write(CONFLIST, { ...JSON.parse(node.read(CONFLIST)), cniVersions: ["0.3.1", "1.1.0"] });
  await containerd.restart();
  const report = await doctor(node, ["--try"]);
  report.has("try", "fail", /incompatible CNI versions/);
  report.has("install", "warn", /asks for CNI "1\.1\.0"/);
  await assert.rejects(containerd.runPod("refused"), /incompatible CNI versions/);
});

test("a config that only containerd knows to be wrong fails, in its words", CONTAINERD, async (t) => {
  const { node } = await flannelNode(t, "containerd", { ipam: OURS });
  node.write(CONFLIST, { ...JSON.parse(node.read(CONFLIST)), disableCheck: "sometimes" });
  const report = await until("containerd to read it", async () => {
    const latest = await doctor(node, ["--try"]);
    return latest.raised.length > 0 && latest;
  });
  for (const check of ["install", "try"]) report.has(check, "fail", /containerd says: .*disableCheck/);
});

test("with the runtime stopped, the advice for a full range is to start it", CONTAINERD, async (t) => {
  const { node, containerd } = await flannelNode(t, "containerd", { ipam: OURS, subnet: "10.1.42.1/30" });
  await containerd.runPod("web");
  assert.match((await doctor(node)).has("capacity", "fail", /is full/).fix, /^Move pods/);
  await containerd.stopLikeMicrok8s();
  assert.match((await doctor(node)).has("capacity", "fail", /is full/).fix, /^Start the container runtime/);
});

test("stops of the runtime are not blamed on the pod, and the sweep frees what doctor says", CONTAINERD, async (t) => {
  const { node, containerd, network } = await flannelNode(t, "containerd", { subnet: "10.1.42.1/29" });
  for (let stops = 0; stops < 3; stops++) {
    await containerd.runPod("web");
    await containerd.stopLikeMicrok8s();
    await containerd.start();
  }
  await containerd.runPod("web");
  await containerd.runPod("db");
  const report = await doctor(node);
  assert.doesNotMatch(JSON.stringify(report.findings), /retries/);
  report.has("leaks", "warn", /3 ghost leases: .*default\/web/);
  const full = report.has("capacity", "fail", /is full/);
  assert.match(full.fix, /^3 can be taken back/);
  const after = await follow(node, full);
  for (const check of ["leaks", "capacity"]) after.passes(check);
  assert.equal(Object.keys(network.leases()).length, 2);
});
