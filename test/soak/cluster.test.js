// The DaemonSet and its image, on a real cluster whose range host-local has filled with ghosts.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { answersPing } from "../containerd/flannel-node.js";
import { buildRelease, succeed } from "../release/workshop.js";
import { CONFLIST, writeFlannelConfig } from "../testbed/containerd.js";
import { PLUGIN_FOLDER } from "../testbed/disk.js";
import { CONTAINERD, needs } from "../testbed/needs.js";
import { addressOwners, TestNetwork } from "../testbed/network.js";
import { PAUSE_IMAGE } from "../testbed/pause-image.js";
import { bootClusterNode, eventually, machineSettings, OURS } from "./cluster-node.js";
import { testRollouts } from "./cluster-rollouts.js";

const PLUGIN = `${PLUGIN_FOLDER}/host-local-gc`;
const HOST_LOCAL = `${PLUGIN_FOLDER}/host-local`;

/** Five pods fill a /29. They do not run as root, so that reading their processes takes a capability. */
const WORKLOAD = {
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: { name: "web" },
  spec: {
    replicas: 5,
    selector: { matchLabels: { app: "web" } },
    template: {
      metadata: { labels: { app: "web" } },
      spec: {
        automountServiceAccountToken: false,
        terminationGracePeriodSeconds: 1,
        securityContext: { runAsUser: 1000 },
        containers: [{ name: "web", image: PAUSE_IMAGE }],
      },
    },
  },
};

const namespacesOf = (owners) => Object.values(owners).flat();

test("a one-node cluster", needs(...CONTAINERD, "kubernetes", "kubectl", "helm"), async (t) => {
  const settingsBefore = machineSettings();
  const release = buildRelease(t);
  succeed("tar", ["-xf", "host-local-gc-manifests.tar.gz"], { cwd: release });
  const DAEMONSET = path.join(release, "host-local-gc-manifests/daemonset");
  const executable = path.join(release, `host-local-gc-linux-${process.arch}`);
  const cluster = await bootClusterNode(t);
  const { node, containerd } = cluster;
  const network = new TestNetwork(node, { name: "cbr0" });
  const leased = () => Object.keys(network.leases());

  /** Each step builds on the last, so the first failure ends the test. */
  async function step(name, body) {
    let failure;
    await t.test(name, () => body().catch((error) => Promise.reject((failure = error))));
    if (failure) assert.fail(`"${name}" failed\n${await cluster.describe()}`);
  }

  /** Resolves to their addresses, once that many pods run and no other is left. */
  const runningPods = (count) =>
    eventually(`${count} running pods`, async () => {
      const pods = await cluster.pods();
      const running = pods.filter(({ status }) => status.containerStatuses?.[0].state.running && status.podIP);
      const addresses = running.map(({ status }) => status.podIP).sort();
      return pods.length === count && addresses.length === count && `${addresses}` === `${leased()}` && addresses;
    });

  async function scale(count) {
    await cluster.kubectl("scale", "deployment/web", `--replicas=${count}`);
    return runningPods(count);
  }

  async function metric(series) {
    const text = await node.sh('busybox wget -qO- "$1"', "http://127.0.0.1:9773/metrics");
    const lines = text.split("\n").filter((line) => line.startsWith(`host_local_gc_${series}`));
    assert.notEqual(lines.length, 0, text);
    return lines.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  }

  fs.rmSync(node.path(PLUGIN));
  writeFlannelConfig(node, { subnet: "10.1.42.1/29" });
  const conflistBefore = node.read(CONFLIST);
  const stockBefore = fs.readlinkSync(node.path(HOST_LOCAL));
  let ghosts;

  await step("runs five pods under host-local", async () => {
    await cluster.start();
    await containerd.importImage(path.join(release, "host-local-gc-image.tar"));
    node.write("/var/tmp/web.json", WORKLOAD);
    await cluster.kubectl("apply", "-f", "/var/tmp/web.json");
    await runningPods(5);
  });

  await step("starts none of them after a stop like microk8s's", async () => {
    ghosts = await addressOwners(node);
    await cluster.kubelet.kill();
    await containerd.stopLikeMicrok8s();
    await containerd.start();
    await cluster.startKubelet();
    await eventually("every pod to be refused an address", async () => {
      const { items } = JSON.parse(await cluster.kubectl("get", "events", "-o", "json"));
      const refusals = items.filter(({ message }) => message.includes("no IP addresses available in range set"));
      return new Set(refusals.map(({ involvedObject }) => involvedObject.name)).size === 5;
    });
    await eventually("no pod to run", async () => !(await cluster.kubectl("get", "pods")).includes("Running"));
    assert.equal(namespacesOf(ghosts).length, 5);
    assert.deepEqual(await addressOwners(node), ghosts);
  });

  await step("runs them again after kubectl apply, each the only owner of its address", async () => {
    await cluster.rollOut(`${DAEMONSET}/kube-flannel`);
    const addresses = await runningPods(5);
    const owners = await addressOwners(node);
    assert.deepEqual(Object.keys(owners).sort(), addresses);
    assert.equal(new Set([...namespacesOf(owners), ...namespacesOf(ghosts)]).size, 10);
    assert.equal(namespacesOf(owners).length, 5);
    for (const address of addresses) assert.ok(await answersPing(node, address), address);
    for (const file of [PLUGIN, HOST_LOCAL]) await node.sh('cmp "$1" "$2"', file, executable);
    assert.doesNotMatch(await cluster.kubectl("logs", ...OURS, "-c", "install"), /cannot/);
  });

  await step("serves metrics from a whole view of the node", async () => {
    assert.equal(await metric("view_complete"), 1);
    assert.equal(await metric('leases{network="cbr0",state="alive"}'), 5);
    assert.equal(await metric("reclaims_total"), 5);
    const listed = await cluster.kubectl("exec", ...OURS, "-c", "sweep", "--", "host-local-gc", "list");
    assert.match(listed, /5 alive/);
  });

  await step("accepts every overlay, and keeps the AppArmor setting", async () => {
    for (const overlay of fs.readdirSync(DAEMONSET)) {
      await cluster.kubectl("apply", "--dry-run=server", "--validate=strict", "-k", path.join(DAEMONSET, overlay));
    }
    const [{ spec }] = await cluster.pods("--namespace", "kube-system");
    assert.deepEqual(spec.securityContext.appArmorProfile, { type: "Unconfined" });
  });

  await step("rolls out a change, and leaves the pods running", async () => {
    await scale(4);
    const leases = network.leases();
    const patch = [{ op: "replace", path: "/spec/template/spec/containers/0/args/4", value: "2" }];
    await cluster.kubectl("patch", ...OURS, "--type=json", "--patch", JSON.stringify(patch));
    await cluster.rolledOut();
    assert.deepEqual(network.leases(), leases);
  });

  await step("frees a ghost by its periodic sweep alone", async () => {
    const living = network.leases();
    const sweepLog = () => cluster.kubectl("logs", ...OURS, "-c", "sweep");
    await eventually("the first sweep", async () => (await sweepLog()).includes("kept 4 (4 alive)"));
    // With no kubelet there is no ADD and no DEL, so nothing else can free it.
    await cluster.kubelet.kill();
    const ghost = await containerd.runPod("ghost", { hostPort: 8080 });
    await containerd.deleteBehindCri(ghost);
    // The node still knows the address by the MAC of the pod that was scaled away.
    await node.sh('ip neigh flush to "$1"', ghost.address);
    assert.ok(await answersPing(node, ghost.address));
    assert.match(await node.sh("iptables-save -t nat"), /8080/);
    await containerd.restart();

    await eventually("the ghost's lease to go", () => !leased().includes(ghost.address));
    assert.deepEqual(network.leases(), living);
    assert.equal(node.exists(ghost.netns), false);
    assert.equal(await answersPing(node, ghost.address), false);
    assert.doesNotMatch(await node.sh("iptables-save -t nat"), /8080/);
    assert.equal(await metric("reclaims_total"), 6);
    await cluster.startKubelet();
    assert.ok((await scale(5)).includes(ghost.address));
  });

  await step("goes back to host-local with the uninstall overlay", async () => {
    await cluster.rollOut(`${DAEMONSET}/uninstall`);
    await cluster.kubectl("delete", "-k", `${DAEMONSET}/uninstall`);
    assert.deepEqual(JSON.parse(node.read(CONFLIST)), JSON.parse(conflistBefore));
    assert.equal(fs.readlinkSync(node.path(HOST_LOCAL)), stockBefore);
    assert.equal(node.exists(PLUGIN), false);
    await scale(0);
    await scale(2);
  });

  await testRollouts(t, { cluster, network, release, overlays: DAEMONSET, step, scale });

  assert.deepEqual(machineSettings(), settingsBefore);
});
