// The overlays for microk8s and k3s, each on a cluster whose containerd uses that platform's folders.
import assert from "node:assert/strict";
import { test } from "node:test";
import { K3s, Microk8s } from "../install/layouts.js";
import { buildRelease, succeed } from "../release/workshop.js";
import { CONTAINERD, needs } from "../testbed/needs.js";
import { startPlatformCluster } from "./cluster-node.js";

test("the DaemonSet on a platform's folders", needs(...CONTAINERD, "kubernetes", "kubectl"), async (t) => {
  const release = buildRelease(t);
  succeed("tar", ["-xf", "host-local-gc-manifests.tar.gz"], { cwd: release });
  const overlays = `${release}/host-local-gc-manifests/daemonset`;

  for (const Layout of [Microk8s, K3s]) {
    await t.test(`becomes Ready on ${Layout.platform}, outlasts its restart, and uninstalls`, async (t) => {
      const { cluster, layout } = await startPlatformCluster(t, Layout);
      const { node } = cluster;
      await cluster.containerd.importImage(`${release}/host-local-gc-image.tar`);
      const rollOut = (name) =>
        cluster
          .rollOut(`${overlays}/${name}`)
          .catch(async ({ message }) => assert.fail(`${message}\n${await cluster.describe()}`));
      const owners = () =>
        node.sh('stat -c "%u:%g %a" "$@"', layout.live, ...(layout.template ? [layout.template] : []));
      await node.sh('chown 1000:998 "$1" && chmod 660 "$1"', layout.live);
      const ownersBefore = await owners();

      await rollOut(Layout.platform);
      assert.equal(layout.ipam(), "host-local-gc");
      assert.equal(await owners(), ownersBefore);
      await node.sh('cmp "$1" "$2"', layout.executable, `${release}/host-local-gc-linux-${process.arch}`);
      layout.regenerate();
      assert.equal(layout.ipam(), "host-local-gc");
      await layout.assertStartsPods();

      await rollOut("uninstall");
      assert.equal(layout.ipam(), "host-local");
      assert.equal(node.exists(layout.executable), false);
      await layout.assertStartsPods();
    });
  }
});
