// Upgrades, rollbacks and readiness, with pods running. cluster.test.js runs these on its cluster, which is on host-local.
import assert from "node:assert/strict";
import fs from "node:fs";
import { answersPing } from "../containerd/flannel-node.js";
import { buildRelease, RELEASE, scratch, succeed, VERSION } from "../release/workshop.js";
import { CONFLIST } from "../testbed/containerd.js";
import { PLUGIN_FOLDER } from "../testbed/disk.js";
import { PROJECT } from "../testbed/parts.js";
import { eventually, OURS } from "./cluster-node.js";

const LAST_RELEASE = { version: "0.1.0", commit: "dedbe7a" };
const NEXT_VERSION = `${RELEASE}-dev.g0123456789ab`;
const STOCK = "stock host-local";

/** Builds the source that `fill` puts in a folder, with this checkout's tools. */
function buildOther(t, fill) {
  const project = scratch(t);
  fill(project);
  for (const name of ["node_modules", ".cache"]) fs.symlinkSync(`${PROJECT}/${name}`, `${project}/${name}`);
  return { project, release: buildRelease(t, { project }) };
}

const buildLastRelease = (t) =>
  buildOther(t, (project) => {
    succeed("git", ["archive", `--output=${project}/source.tar`, LAST_RELEASE.commit], { cwd: PROJECT });
    succeed("tar", ["-xf", "source.tar"], { cwd: project });
  });

/** Today's source, as an archive of another commit would have it. */
const buildNext = (t) =>
  buildOther(t, (project) => {
    succeed("cp", ["-r", "src", "build", "conf-examples", "package.json", "package-lock.json", project], {
      cwd: PROJECT,
    });
    fs.writeFileSync(`${project}/build/commit.txt`, "0123456789ab \n");
  });

export async function testRollouts(t, { cluster, network, release, overlays, step, scale }) {
  const { node, containerd } = cluster;
  const [last, next] = [buildLastRelease(t), buildNext(t)];
  await node.sh('cp -P "$1/host-local" /var/tmp/host-local', PLUGIN_FOLDER);

  /** The version of the program that the runtime's config leads to. */
  async function serving() {
    const type = JSON.parse(node.read(CONFLIST)).plugins[0].ipam?.type ?? "host-local";
    const { stdout, stderr } = await node.run(`${PLUGIN_FOLDER}/${type}`, ["--version"]);
    return /^host-local-gc (\S+)/.exec(stdout)?.[1] ?? (/^CNI host-local plugin/.test(stderr) ? STOCK : stderr);
  }

  /** After `change`, that version serves. The running pods have kept their addresses, and others go and come. */
  async function assertSwitches(version, change) {
    const leases = network.leases();
    await change();
    assert.equal(await serving(), version);
    assert.deepEqual(network.leases(), leases);
    // In so small a range, the node may still know an address by the MAC of its last owner.
    await node.sh("ip neigh flush all");
    for (const address of Object.keys(leases)) assert.ok(await answersPing(node, address), address);
    await scale(1);
    await scale(2);
  }

  const helm = (...args) => cluster.helm(...args).then(() => cluster.rolledOut());
  const ourPods = () => cluster.pods("--namespace", "kube-system");
  const isReady = async () =>
    (await ourPods())[0].status.conditions.some(({ type, status }) => type === "Ready" && status === "True");

  await step("upgrades from the last release, and goes back to it", async () => {
    for (const each of [last, next]) await containerd.importImage(`${each.release}/host-local-gc-image.tar`);
    const applyLast = () => cluster.rollOut(`${last.project}/conf-examples/daemonset/kube-flannel`);
    await assertSwitches(LAST_RELEASE.version, applyLast);
    await assertSwitches(VERSION, () => cluster.rollOut(`${overlays}/kube-flannel`));
    await assertSwitches(STOCK, () => cluster.rollOut(`${overlays}/uninstall`));
    await assertSwitches(LAST_RELEASE.version, applyLast);
    await cluster.kubectl("delete", ...OURS, "--cascade=foreground");
  });

  await step("installs, upgrades and rolls back with Helm", async () => {
    const upgrade = (folder, ...flags) =>
      helm("upgrade", "--install", "host-local-gc", `${folder}/host-local-gc-chart.tgz`, ...flags);
    await assertSwitches(VERSION, () => upgrade(release));
    await assertSwitches(NEXT_VERSION, () => upgrade(next.release, "--set=settings.gracePeriod=600"));
    assert.deepEqual(JSON.parse(node.read("/etc/host-local-gc/settings.json")), { gracePeriod: 600 });
    await assertSwitches(VERSION, () => helm("rollback", "host-local-gc"));
    assert.ok(!node.exists("/etc/host-local-gc/settings.json"), "the rollback undoes the setting");
  });

  await step("mends an install that the platform has undone, in the same pod", async () => {
    const identity = async () =>
      (await ourPods()).map(({ metadata, status }) => [
        metadata.uid,
        status.containerStatuses.map((c) => c.restartCount),
      ]);
    const before = await identity();
    await assertSwitches(VERSION, async () => {
      // As an upgrade of the CNI plugins' package does.
      await node.sh('cp -P --remove-destination /var/tmp/host-local "$1"', PLUGIN_FOLDER);
      await eventually("the plugin to serve again", async () => (await serving()) === VERSION);
    });
    assert.match(await cluster.kubectl("logs", ...OURS, "-c", "mend"), /installing again, because/);
    assert.deepEqual(await identity(), before);
  });

  await step("is not Ready while the store cannot be written", async () => {
    await eventually("the pod to be Ready", isReady);
    await node.sh("mount --bind -o ro /var/lib/cni /var/lib/cni");
    await eventually("the pod not to be Ready", async () => !(await isReady()));
    assert.match(await cluster.kubectl("logs", ...OURS, "-c", "metrics"), /not ready: .* cannot be written/);
    await node.sh("umount /var/lib/cni");
    await eventually("the pod to be Ready again", isReady);
  });

  await step("keeps off a node with the label, which can then be taken back by hand", async () => {
    await cluster.kubectl("label", "node/node", "host-local-gc=disabled");
    await eventually("the pod to go", async () => (await ourPods()).length === 0);
    await assertSwitches(STOCK, () => node.sh('"$1/host-local-gc" uninstall', PLUGIN_FOLDER));
    await assertSwitches(VERSION, async () => {
      await cluster.kubectl("label", "node/node", "host-local-gc-");
      await eventually("the pod to come back", async () => (await ourPods()).length === 1);
      await cluster.rolledOut();
    });
  });

  await step("goes back to host-local with Helm", () =>
    assertSwitches(STOCK, async () => {
      await helm(
        "upgrade",
        "host-local-gc",
        `${release}/host-local-gc-chart.tgz`,
        "--reuse-values",
        "--set=uninstall=true",
      );
      await cluster.helm("uninstall", "host-local-gc");
      await eventually("the pod to go", async () => (await ourPods()).length === 0);
    }),
  );
}
