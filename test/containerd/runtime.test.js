// What real containerd says about a sandbox, and what follows when it says nothing.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Containerd, writeFlannelConfig } from "../testbed/containerd.js";
import { addressOwners, makeSandbox, TestNetwork } from "../testbed/network.js";
import { until } from "../testbed/node.js";
import { startStandInRuntime } from "../testbed/stand-in-runtime.js";
import { answersPing, CONTAINERD_PARTS, flannelNode, needsContainerd, OURS, runPods } from "./flannel-node.js";

const ONE_ADDRESS = "10.1.42.1/30";
const FULL = /no IP addresses available in range set/;

/** An ADD that does not go through the runtime, which may be down. */
async function addDirectly(node, ipam = {}) {
  const network = new TestNetwork(node, { name: "cbr0", subnet: "10.1.42.0/30", ...ipam });
  return network.call("ADD", await makeSandbox(node, `direct-${node.list("/run/netns").length}`));
}

for (const part of CONTAINERD_PARTS) {
  const options = needsContainerd(part);
  // containerd 2 remembers a sandbox whose container was deleted behind its back, so it leaves no ghosts.
  const leavesGhosts = part !== "containerd-2";

  test(`${part}: pods keep their addresses when containerd restarts, and DEL frees them`, options, async (t) => {
    const subnet = "10.1.42.1/29";
    const { node, containerd, network } = await flannelNode(t, part, { ipam: OURS, subnet });
    const pods = await runPods(containerd, ["a", "b", "c", "d", "e"]);
    const before = network.leases();
    // The grace period goes only now: without it, one pod's sweep can cut off another that is still starting.
    writeFlannelConfig(node, { ipam: { ...OURS, gracePeriod: 0 }, subnet });
    await containerd.restart();
    await assert.rejects(containerd.runPod("f"), /no IP addresses available in range set: \S+ \(5 alive\)/);
    assert.deepEqual(network.leases(), before);
    for (const { address } of pods) assert.ok(await answersPing(node, address));
    for (const pod of pods) await containerd.removePod(pod);
    assert.deepEqual(network.leases(), {});
  });

  test(`${part}: a sandbox that is listed with no process is kept`, options, async (t) => {
    const { node, containerd, network } = await flannelNode(t, part, {
      ipam: { ...OURS, gracePeriod: 0 },
      subnet: ONE_ADDRESS,
    });
    const pod = await containerd.runPod("a");
    await containerd.ctr("tasks", "kill", "-s", "SIGKILL", pod.id);
    await until("its processes to end", async () =>
      /runtime at .* lists it/.test((await network.verdicts())[pod.address].reason),
    );
    await assert.rejects(containerd.runPod("b"), FULL);
    assert.ok(await answersPing(node, pod.address));
  });

  test(`${part}: a sandbox that is still starting is kept`, options, async (t) => {
    const { node, containerd, network } = await flannelNode(t, part, { ipam: OURS, subnet: ONE_ADDRESS });
    // The last plugin of the chain leaves containerd stopped between the ADD and the pause process.
    const portmap = await node.sh("readlink /opt/cni/bin/portmap; rm /opt/cni/bin/portmap");
    node.write("/opt/cni/bin/portmap", `#!/bin/sh\n'${portmap}'\nkill -STOP $PPID; touch /run/stopped\n`, {
      mode: 0o755,
    });
    const starting = containerd.runPod("a");
    await until("the ADD", () => node.exists("/run/stopped"));
    assert.match((await addDirectly(node)).error.msg, FULL);
    await containerd.process.signal("SIGCONT");
    assert.deepEqual(await network.states(), { [(await starting).address]: "alive" });
  });

  test(`${part}: a second runtime from the same executable does not answer for the first`, options, async (t) => {
    const { node, containerd, network } = await flannelNode(t, part, {
      ipam: { ...OURS, gracePeriod: 0 },
      subnet: ONE_ADDRESS,
    });
    await new Containerd(node, { part, name: "other" }).start();
    const pod = await containerd.runPod("a");
    await containerd.stopLikeMicrok8s();
    assert.match((await network.verdicts())[pod.address].reason, /the runtime that asked for it is down/);
  });

  if (!leavesGhosts) continue;

  test(`${part}: a ghost is kept while its runtime does not answer, or only another one does`, options, async (t) => {
    const { node, containerd, network } = await flannelNode(t, part, { ipam: OURS, subnet: ONE_ADDRESS });
    const ghost = await containerd.runPod("a");
    await containerd.stopLikeMicrok8s();
    assert.match((await addDirectly(node, { gracePeriod: 0 })).error.details, /is unknown: .* process serves CRI/);

    await node.sh('mkdir /var/tmp/other; cp "$1" /var/tmp/other/containerd', containerd.program);
    await new Containerd(node, { part, name: "other", program: "/var/tmp/other/containerd" }).start();
    assert.match((await addDirectly(node, { gracePeriod: 0 })).error.details, /is unknown: .* process serves CRI/);

    await containerd.start();
    await containerd.process.signal("SIGSTOP");
    assert.match(
      (await addDirectly(node, { gracePeriod: 0 })).error.details,
      /does not answer \(no reply within 5 s\)/,
    );
    assert.ok(await answersPing(node, ghost.address));

    await containerd.process.signal("SIGCONT");
    assert.equal((await containerd.runPod("b")).address, ghost.address);
    assert.deepEqual(await network.states(), { [ghost.address]: "alive" });
  });

  test(
    `${part}: ghosts are found after an upgrade has moved the runtime to another revision's folder`,
    options,
    async (t) => {
      const { node, containerd } = await flannelNode(t, part, { ipam: OURS, subnet: ONE_ADDRESS });
      await node.sh(
        'for r in 7001 7002; do mkdir -p "/var/tmp/snap/$r/bin"; cp "$1" "/var/tmp/snap/$r/bin/"; done',
        containerd.program,
      );
      containerd.program = "/var/tmp/snap/7001/bin/containerd";
      await containerd.restart();
      const ghost = await containerd.runPod("a");
      await containerd.stopLikeMicrok8s();
      containerd.program = "/var/tmp/snap/7002/bin/containerd";
      await containerd.start();
      assert.equal((await containerd.runPod("b")).address, ghost.address);
    },
  );

  test(
    `${part}: after a switch from a full host-local, the first ADD frees the dead and the ghosts only`,
    options,
    async (t) => {
      const subnet = "10.1.42.1/29";
      const { node, containerd, network } = await flannelNode(t, part, { subnet });
      const [dead, ghost, otherGhost, ...living] = await runPods(containerd, [
        "dead",
        "ghost",
        "other-ghost",
        "a",
        "b",
      ]);
      await containerd.deleteBehindCri(dead, ghost, otherGhost);
      await node.sh('umount "$1"; rm "$1"', dead.netns);
      await assert.rejects(containerd.runPod("refused"), FULL);

      // An earlier install has left its socket behind.
      await (await startStandInRuntime(node, { socket: "/run/k3s/containerd/containerd.sock" })).kill();
      writeFlannelConfig(node, { ipam: OURS, subnet });
      await containerd.restart();
      const pods = [...living, await containerd.runPod("new")];
      assert.deepEqual(network.leases(), Object.fromEntries(pods.map(({ address, id }) => [address, `${id}\r\neth0`])));
      assert.deepEqual(
        await addressOwners(node),
        Object.fromEntries(pods.map(({ address, netns }) => [address, [netns.split("/").at(-1)]])),
      );

      // flannel deletes the older pods through host-local.
      for (const pod of pods) await containerd.removePod(pod);
      assert.deepEqual(network.leases(), {});
    },
  );
}
