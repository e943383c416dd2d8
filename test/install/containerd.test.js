// Real containerd runs pods before, during and after the switch, an upgrade and the rollback.
import assert from "node:assert/strict";
import path from "node:path";
import { test } from "node:test";
import { answersPing, CONTAINERD_PARTS, needsContainerd, runPods } from "../containerd/flannel-node.js";
import { Containerd } from "../testbed/containerd.js";
import { addressOwners, TestNetwork } from "../testbed/network.js";
import { until } from "../testbed/node.js";
import { bootLayout, changesOf, LAYOUTS, Microk8s, otherBuild, succeed } from "./layouts.js";

async function bootCluster(t, Kind, part, options) {
  // The real flannel that can be had speaks CNI up to 0.4.0, so k3s gets the version that its older releases wrote.
  const layout = await bootLayout(t, Kind, { containers: true, cniVersion: "0.3.1", ...options });
  const { node, pluginFolder, live, socket } = layout;
  const containerd = await new Containerd(node, {
    part,
    pluginFolder,
    socket,
    configFolder: path.dirname(live),
  }).start();
  return { layout, node, containerd, network: new TestNetwork(node, { name: layout.network }) };
}

for (const part of CONTAINERD_PARTS) {
  for (const Kind of LAYOUTS) {
    test(`${part}, ${Kind.platform}: no pod fails or shares an address`, needsContainerd(part), async (t) => {
      const cluster = await bootCluster(t, Kind, part, { ignoresSetting: true });
      const { layout, node, containerd, network } = cluster;
      const pristine = await layout.snapshot();
      const pods = [];
      let count = 0;
      const startPod = async () => {
        const pod = await containerd.runPod(`pod${count++}`);
        pods.push(pod);
        return pod;
      };
      const removePod = (pod) => containerd.removePod(pods.splice(pods.indexOf(pod), 1)[0]);

      /** Pods come and go, two at a time, for as long as the command runs. */
      const whileBusy = async (command) => {
        let isDone = false;
        const churn = async () => {
          while (!isDone) await removePod(await startPod());
        };
        return (await Promise.all([command.finally(() => (isDone = true)), churn(), churn()]))[0];
      };
      const untilPodsUse = (ipam) =>
        until(`a pod from ${ipam}`, async () => (await layout.ipamOf(await startPod())) === ipam);
      const assertHealthy = async () => {
        const expected = Object.fromEntries(pods.map(({ address, netns }) => [address, [path.basename(netns)]]));
        assert.deepEqual(await addressOwners(node), expected);
        assert.deepEqual(Object.keys(network.leases()).sort(), pods.map(({ address }) => address).sort());
        for (const { address } of pods) assert.ok(await answersPing(node, address), `${address} answers`);
      };

      const [early] = [await startPod(), await startPod()];
      assert.equal(await layout.ipamOf(early), "host-local");
      await whileBusy(succeed(node, "install"));
      await untilPodsUse("host-local-gc");
      await removePod(early);
      await assertHealthy();

      await containerd.kill();
      layout.regenerate();
      await containerd.start();
      assert.equal(await layout.ipamOf(await startPod()), "host-local-gc");

      await succeed(node, "install", "--set", 'exclude=["10.1.42.2-10.1.42.127"]');
      await until("a pod with the setting", async () => Number((await startPod()).address.split(".")[3]) > 127);

      const newer = await otherBuild(node, "newer");
      const upgrade = await whileBusy(node.sh('"$1" install --json', newer));
      assert.deepEqual(
        changesOf(JSON.parse(upgrade)),
        [...new Set([layout.executable, layout.called])].map((file) => `update ${file}`),
      );
      await node.sh('cmp "$1" "$2"', newer, layout.called);
      await assertHealthy();

      const { pods: keeping } = await whileBusy(succeed(node, "uninstall"));
      assert.equal(keeping.length === 0, layout.takesName);
      await untilPodsUse("host-local");
      await assertHealthy();
      for (const pod of [...pods]) if ((await layout.ipamOf(pod)) === "host-local-gc") await removePod(pod);
      await whileBusy(succeed(node, "uninstall"));
      await assertHealthy();
      assert.equal(await layout.snapshot(), pristine);
    });
  }
}

const options = needsContainerd("containerd");

test("uninstall among starting pods never takes the executable from one", options, async (t) => {
  const { node, containerd, network } = await bootCluster(t, Microk8s, "containerd");
  for (let round = 0; round < 3; round++) {
    await succeed(node, "install");
    const [pods] = await Promise.all([runPods(containerd, ["a", "b", "c", "d"]), succeed(node, "uninstall")]);
    for (const pod of pods) await containerd.removePod(pod);
    assert.deepEqual(network.leases(), {});
  }
});

test("a range that microk8s stop has filled is counted, and serves pods after install", options, async (t) => {
  const { layout, node, containerd } = await bootCluster(t, Microk8s, "containerd", { subnet: "10.1.42.1/29" });
  await runPods(containerd, ["a", "b", "c", "d", "e"]);
  await containerd.stopLikeMicrok8s();
  layout.regenerate();
  await containerd.start();
  await assert.rejects(containerd.runPod("v"), /no(%20| )IP(%20| )addresses/);

  const { leases } = await succeed(node, "install");
  assert.deepEqual(leases, { network: layout.network, total: 5, leaked: 5, suspected: 0, unknown: 0 });
  await until("the first pod", () => containerd.runPod("v").catch(() => false));
  await runPods(containerd, ["w", "x", "y", "z"]);
});

test(
  "ghosts that are younger than the runtime are suspected, and the advised restart clears them",
  options,
  async (t) => {
    const { node, containerd } = await bootCluster(t, Microk8s, "containerd", { subnet: "10.1.42.1/30" });
    const ghost = await containerd.runPod("ghost");
    await containerd.stopLikeMicrok8s();
    await containerd.start();
    // As if it had been made under the runtime that is running now.
    await node.sh("touch /var/lib/cni/results/*");

    const { leases, steps } = await succeed(node, "install");
    assert.deepEqual([leases.leaked, leases.suspected], [0, 1]);
    assert.match(steps[0], /1 sandbox with no process.*snap restart microk8s.daemon-containerd$/);
    await containerd.restart();
    assert.equal((await containerd.runPod("next")).address, ghost.address);
  },
);
