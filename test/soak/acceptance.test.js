// test/acceptance/run, unchanged, on the testbed's cluster. The platform's folders and commands are stand-ins.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { K3s, Microk8s } from "../install/layouts.js";
import { EXECUTABLE, TOOL_FOLDER } from "../testbed/disk.js";
import { CONTAINERD, needs } from "../testbed/needs.js";
import { PROJECT } from "../testbed/parts.js";
import { PAUSE_IMAGE } from "../testbed/pause-image.js";
import { KUBECTL, startPlatformCluster } from "./cluster-node.js";

const REQUEST = "/run/platform-request";

/** Hands its command line to the test, and waits until that has done what the real command does. */
const STAND_IN = `#!/bin/sh
if [ "\${1-}" = kubectl ]; then shift; exec ${KUBECTL} "$@"; fi
echo "\${0##*/}" "$@" >${REQUEST}.new && mv ${REQUEST}.new ${REQUEST}
while [ -e ${REQUEST} ]; do sleep 0.2; done
`;

function platformCommands(cluster, layout) {
  const { node, containerd } = cluster;
  async function stop() {
    await cluster.kubelet.kill();
    await containerd.stopLikeMicrok8s();
  }
  async function start() {
    layout.regenerate();
    await containerd.start();
    await cluster.startKubelet();
  }
  // k3s's script also removes the pods' namespaces, the bridge and all of CNI's state.
  const killAll = () => stop().then(() => node.sh("ip -all netns delete; ip link delete cni0; rm -rf /var/lib/cni"));
  return layout instanceof Microk8s
    ? { "microk8s stop": stop, "microk8s start": start }
    : { "k3s-killall.sh": killAll, "systemctl start k3s": start };
}

for (const Layout of [Microk8s, K3s]) {
  const { platform } = Layout;
  test(
    `the acceptance run passes on a stand-in for ${platform}`,
    needs(...CONTAINERD, "kubernetes", "kubectl"),
    async (t) => {
      const { cluster, layout } = await startPlatformCluster(t, Layout);
      const { node } = cluster;

      const commands = platformCommands(cluster, layout);
      for (const name of [platform, ...Object.keys(commands).map((line) => line.split(" ")[0])]) {
        node.write(`${TOOL_FOLDER}/${name}`, STAND_IN, { mode: 0o755 });
      }
      fs.symlinkSync("busybox", node.path(`${TOOL_FOLDER}/ping`));

      let outcome;
      const args = ["--this-node-is-throwaway", platform, EXECUTABLE];
      const { exited } = await node.start(`${PROJECT}/test/acceptance/run`, args, { env: { IMAGE: PAUSE_IMAGE } });
      exited.then((result) => (outcome = result));
      const requests = [];
      for (; !outcome; await sleep(200)) {
        if (!node.exists(REQUEST)) continue;
        requests.push(node.read(REQUEST).trim());
        await commands[requests.at(-1)]();
        fs.rmSync(node.path(REQUEST));
      }

      assert.equal(outcome.status, 0, outcome.stdout + outcome.stderr);
      assert.deepEqual(requests, [...Object.keys(commands), ...Object.keys(commands)]);
      assert.equal(node.exists(layout.executable), false);
      const { events } = (await node.commandJson("history")).networks[0];
      // The planted lease, and on microk8s five ghosts for each stop.
      assert.equal(events.filter(({ event }) => event === "reclaim").length, Layout === Microk8s ? 11 : 1);
    },
  );
}
