// What holds on every platform.
import assert from "node:assert/strict";
import { test } from "node:test";
import { EXECUTABLE } from "../testbed/disk.js";
import { deleteNetns } from "../testbed/network.js";
import { bootLayout, changesOf, KubeFlannel, LAYOUTS, Microk8s, NEEDS, RECEIPT, succeed } from "./layouts.js";

const OURS = { type: "host-local-gc" };

for (const Kind of LAYOUTS) {
  const { platform } = Kind;

  test(`${platform}: install lasts, a second changes nothing, and uninstall leaves no trace`, NEEDS, async (t) => {
    const layout = await bootLayout(t, Kind);
    const { node } = layout;
    const [pristine, stock] = [await layout.snapshot(), JSON.parse(node.read(layout.live))];

    assert.equal((await succeed(node, "install")).platform, platform);
    await node.sh('cmp "$1" "$2" && test -x "$2"', EXECUTABLE, layout.executable);
    stock.plugins[0].ipam = OURS;
    assert.deepEqual(JSON.parse(node.read(layout.live)), stock);
    await layout.assertStartsPods();
    assert.ok(node.exists(`/var/lib/cni/networks/.host-local-gc/${layout.network}`), "the pod got its address from us");

    if (Kind === KubeFlannel) layout.editConfigMap(OURS);
    layout.regenerate();
    assert.deepEqual(JSON.parse(node.read(layout.live)), stock);
    const installed = await layout.snapshot();
    const { changes, steps } = await succeed(node, "install", platform);
    assert.deepEqual({ changes, steps }, { changes: [], steps: [] });
    assert.equal(await layout.snapshot(), installed);

    if (Kind === KubeFlannel) layout.editConfigMap();
    await succeed(node, "uninstall");
    assert.equal(await layout.snapshot(), pristine);
    layout.regenerate();
    assert.equal(await layout.snapshot(), pristine);
    assert.deepEqual((await succeed(node, "uninstall")).changes, []);
  });

  test(`${platform}: a dry run changes nothing, and lists what the real one does`, NEEDS, async (t) => {
    const layout = await bootLayout(t, Kind);
    const { node } = layout;
    for (const [command, mark] of [
      ["install", "\\+"],
      ["uninstall", "-"],
    ]) {
      const before = await layout.snapshot();
      const text = (await node.command(command, "--dry-run")).stdout;
      assert.match(text, new RegExp(`^${mark} +"ipam": \\{ "type": "host-local-gc" \\},$`, "m"));
      assert.ok(text.includes(`would update ${layout.live}\n--- ${layout.live}\n`), text);
      const planned = await succeed(node, command, "--dry-run");
      assert.equal(await layout.snapshot(), before);
      assert.deepEqual(await succeed(node, command), { ...planned, dryRun: false });
    }
  });

  test(`${platform}: the executable stays while a pod's saved config names it`, NEEDS, async (t) => {
    const layout = await bootLayout(t, Kind);
    const { node } = layout;
    const pristine = await layout.snapshot();
    const older = await layout.addPod();
    await succeed(node, "install");
    const ours = await layout.addPod();

    const { neededBy, steps } = await succeed(node, "uninstall");
    assert.equal(layout.ipam(), "host-local");
    assert.deepEqual(
      neededBy.map((file) => file.split("/").at(-1)),
      [ours.id],
    );
    assert.match(steps.join("\n"), /executable stays, because 1 pod got an address/);
    await layout.removePod(ours);
    assert.ok(!node.exists(`/var/lib/cni/networks/${layout.network}/${ours.address}`));

    assert.deepEqual(changesOf(await succeed(node, "uninstall")), [`remove ${layout.executable}`, `remove ${RECEIPT}`]);
    await layout.removePod(older);
    assert.equal(await layout.snapshot(), pristine);
  });

  test(`${platform}: --root changes the node that is mounted there, and not the container`, NEEDS, async (t) => {
    const layout = await bootLayout(t, Kind);
    const { node } = layout;
    const pristine = await layout.snapshot();
    const pod = `mkdir -p /run/host && mount --rbind / /run/host && mount --make-rprivate /
      for folder in /var /opt /etc; do mount -t tmpfs tmpfs $folder; done
      "$0" "$1" --root /run/host --json; find /var /opt /etc -mindepth 1`;
    const inPod = async (command) => JSON.parse(await node.sh('unshare -m sh -ec "$@"', pod, EXECUTABLE, command));

    assert.ok(changesOf(await inPod("install")).includes(`create ${layout.executable}`));
    assert.equal(layout.ipam(), "host-local-gc");
    await layout.assertStartsPods();
    assert.deepEqual((await inPod("install")).changes, []);
    await inPod("uninstall");
    assert.equal(await layout.snapshot(), pristine);
  });
}

test("install says what it changed, and counts the leaked addresses without freeing any", NEEDS, async (t) => {
  const layout = await bootLayout(t, Microk8s);
  const { node } = layout;
  const pods = [await layout.addPod(), await layout.addPod(), await layout.addPod()];
  for (const pod of pods.slice(1)) await node.sh('ip -n "$1" link delete eth0', pod.name);
  for (const pod of pods.slice(1)) await deleteNetns(node, pod);
  const leases = node.tree("/var/lib/cni");

  const { stdout, stderr } = await node.command("install");
  assert.equal(stderr, "");
  assert.deepEqual(stdout.split("\n").slice(0, 5), [
    "Platform: microk8s",
    `created ${layout.executable}`,
    `created ${RECEIPT}`,
    `updated ${layout.template}`,
    `updated ${layout.live}`,
  ]);
  assert.match(stdout, /^Network microk8s-flannel-network: 3 leases, 2 leaked\./m);
  assert.deepEqual(node.tree("/var/lib/cni"), leases);
  assert.match((await node.command("install")).stdout, /Already installed/);
});

test("microk8s: the template keeps its variables, its layout, its mode and its group", NEEDS, async (t) => {
  const { node, template } = await bootLayout(t, Microk8s);
  const before = node.read(template);
  await succeed(node, "install");
  const added = '"type": "flannel",\n            "ipam": { "type": "host-local-gc" },\n';
  assert.equal(node.read(template), before.replace('"type": "flannel",\n', added));
  assert.equal(await node.sh('stat -c "%a %g" "$1"', template), "660 998");
});

test("microk8s: uninstall works after the node has moved to Calico", NEEDS, async (t) => {
  const { node, template, live, home, executable } = await bootLayout(t, Microk8s);
  const before = node.read(template);
  await succeed(node, "install");
  node.write(`${home}/current/var/lock/no-flanneld`, "");
  await node.sh('rm "$1"', live);
  await succeed(node, "uninstall");
  assert.equal(node.read(template), before);
  assert.ok(!node.exists(executable) && !node.exists(live));
});

test("microk8s: a config that sorts first, and a version that cannot be read, are left as steps", NEEDS, async (t) => {
  const { node, live, manifest } = await bootLayout(t, Microk8s);
  node.write(live.replace("flannel.conflist", "10-calico.conflist"), "{}");
  await node.sh('rm "$1"', manifest);
  const { steps } = await succeed(node, "install", "--dry-run");
  assert.match(steps[0], /1\.25 or newer/);
  assert.match(steps[1], /loads \S+10-calico.conflist, which sorts before flannel.conflist/);
});

test("flannel: the ConfigMap is a step, and keeps the executable while it names it", NEEDS, async (t) => {
  const layout = await bootLayout(t, KubeFlannel);
  const { node } = layout;
  assert.match((await succeed(node, "install")).steps.join(), /Once every node.*edit configmap kube-flannel-cfg/);
  layout.editConfigMap(OURS);

  const { neededBy, steps } = await succeed(node, "uninstall");
  assert.deepEqual(neededBy, [layout.configMap]);
  assert.match(steps[0], /ConfigMap still names host-local-gc/);
  layout.regenerate();
  await layout.assertStartsPods();
});
