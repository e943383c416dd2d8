// What holds on every platform.
import assert from "node:assert/strict";
import { test } from "node:test";
import { EXECUTABLE } from "../testbed/disk.js";
import { deleteNetns } from "../testbed/network.js";
import { bootLayout, changesOf, COMMAND, KubeFlannel, LAYOUTS, Microk8s, NEEDS, RECEIPT, succeed } from "./layouts.js";

const OURS = { type: "host-local-gc" };

for (const Kind of LAYOUTS) {
  const { platform } = Kind;

  test(`${platform}: install lasts, a second changes nothing, and uninstall leaves no trace`, NEEDS, async (t) => {
    const layout = await bootLayout(t, Kind);
    const { node } = layout;
    const [pristine, stock] = [await layout.snapshot(), JSON.parse(node.read(layout.live))];

    assert.equal((await succeed(node, "install")).platform, platform);
    await node.sh('cmp "$1" "$2" && test -x "$2"', EXECUTABLE, layout.executable);
    assert.match(await node.sh("PATH=/usr/local/bin host-local-gc --version"), /^host-local-gc \d/);
    await node.sh('cmp "$1" "$2" && test ! -L "$2"', EXECUTABLE, layout.called);
    if (!layout.takesName) stock.plugins[0].ipam = OURS;
    assert.deepEqual(JSON.parse(node.read(layout.live)), stock);
    assert.equal(await layout.servingIpam(), "host-local-gc");

    layout.regenerate();
    assert.deepEqual(JSON.parse(node.read(layout.live)), stock);
    assert.equal(await layout.servingIpam(), "host-local-gc");
    const installed = await layout.snapshot();
    const { changes, steps } = await succeed(node, "install", platform);
    assert.deepEqual({ changes, steps }, { changes: [], steps: [] });
    assert.equal(await layout.snapshot(), installed);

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
      if (layout.takesName) assert.ok(text.includes(`would update ${layout.hostLocal}\n`), text);
      else {
        assert.match(text, new RegExp(`^${mark} +"ipam": \\{ "type": "host-local-gc" \\},$`, "m"));
        assert.ok(text.includes(`would update ${layout.live}\n--- ${layout.live}\n`), text);
      }
      const planned = await succeed(node, command, "--dry-run");
      assert.equal(await layout.snapshot(), before);
      assert.deepEqual(await succeed(node, command), { ...planned, dryRun: false });
    }
  });

  test(`${platform}: --root changes the node that is mounted there, and not the container`, NEEDS, async (t) => {
    const layout = await bootLayout(t, Kind);
    const { node } = layout;
    const pristine = await layout.snapshot();
    const pod = `mkdir -p /run/host && mount --rbind / /run/host && mount --make-rprivate /
      for folder in /var /opt /etc /usr/local/bin; do mount -t tmpfs tmpfs $folder; done
      "$0" "$1" --root /run/host --json; find /var /opt /etc /usr/local/bin -mindepth 1`;
    const inPod = async (command) => JSON.parse(await node.sh('unshare -m sh -ec "$@"', pod, EXECUTABLE, command));

    assert.ok(changesOf(await inPod("install")).includes(`create ${layout.executable}`));
    assert.equal(await node.sh('readlink "$1"', COMMAND), layout.executable);
    assert.equal(layout.ipam(), "host-local-gc");
    await layout.assertStartsPods();
    assert.deepEqual((await inPod("install")).changes, []);
    await inPod("uninstall");
    assert.equal(await layout.snapshot(), pristine);
  });
}

test(
  "microk8s: the executable stays while a pod's saved config names it, and uninstall names the pod",
  NEEDS,
  async (t) => {
    const layout = await bootLayout(t, Microk8s);
    const { node } = layout;
    const pristine = await layout.snapshot();
    const older = await layout.addPod();
    await succeed(node, "install");
    const ours = await layout.addPod();

    const { neededBy, pods, steps } = await succeed(node, "uninstall");
    assert.equal(layout.ipam(), "host-local");
    assert.deepEqual(
      neededBy.map((file) => file.split("/").at(-1)),
      [ours.id],
    );
    assert.match(steps.join("\n"), /executable stays, because 1 pod got an address .*: default\/pod1\. /);
    assert.deepEqual(pods, ["default/pod1"]);
    await layout.removePod(ours);
    assert.ok(!node.exists(`/var/lib/cni/networks/${layout.network}/${ours.address}`));

    assert.deepEqual(
      changesOf(await succeed(node, "uninstall")),
      [COMMAND, layout.executable, RECEIPT].map((file) => `remove ${file}`),
    );
    await layout.removePod(older);
    assert.equal(await layout.snapshot(), pristine);
  },
);

test("flannel: a pod that got its address under the name host-local is deleted by the stock one", NEEDS, async (t) => {
  const layout = await bootLayout(t, KubeFlannel);
  const { node } = layout;
  const pristine = await layout.snapshot();
  await succeed(node, "install");
  const pod = await layout.addPod();
  assert.deepEqual((await succeed(node, "uninstall")).neededBy, []);
  assert.equal(await layout.snapshot(), pristine);
  await layout.removePod(pod);
  assert.ok(!node.exists(`/var/lib/cni/networks/${layout.network}/${pod.address}`));
});

test("install says what it changed, and counts the leaked addresses without freeing any", NEEDS, async (t) => {
  const layout = await bootLayout(t, Microk8s);
  const { node } = layout;
  const pods = [await layout.addPod(), await layout.addPod(), await layout.addPod()];
  for (const pod of pods.slice(1)) await node.sh('ip -n "$1" link delete eth0', pod.name);
  for (const pod of pods.slice(1)) await deleteNetns(node, pod);
  const leases = node.tree("/var/lib/cni");

  const { stdout, stderr } = await node.command("install");
  assert.equal(stderr, "");
  assert.deepEqual(stdout.split("\n").slice(0, 9), [
    "Platform: microk8s",
    `created ${layout.executable}`,
    `created ${RECEIPT}`,
    `updated ${layout.template}`,
    `updated ${layout.live}`,
    `created ${COMMAND} -> ${layout.executable}`,
    `The runtime calls ${layout.executable}, version ${(await node.sh('"$1" --version', EXECUTABLE)).replace(/^\S+ /, "")}.`,
    "Networks that use it: microk8s-flannel-network.",
    `/usr/local/bin is not on this shell's PATH, so for host-local-gc type ${COMMAND}`,
  ]);
  assert.match(stdout, /^Network microk8s-flannel-network: 3 leases, 2 leaked\./m);
  assert.deepEqual(node.tree("/var/lib/cni"), leases);
  assert.match(stdout, /New pods take leaked addresses back/);
  assert.match((await node.command("install")).stdout, /Already installed/);
  const off = (await node.command("install", "--set", "reclaim=off")).stdout;
  assert.match(off, /2 leaked\.\n[^]*"reclaim" is "off", so no leaked address is taken back/);

  node.write(layout.executable, "#!/bin/sh\necho 'host-local-gc 0.0.9 (commit abc)'\n");
  assert.match((await node.command("install")).stdout, /, in place of 0\.0\.9 \(commit abc\)\.$/m);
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

test("microk8s: its links make no second platform, and refresh and revert are safe in any order", NEEDS, async (t) => {
  const layout = await bootLayout(t, Microk8s);
  const { node, home } = layout;
  await layout.linkUsualFolders();
  await layout.refresh("8000");

  assert.equal((await succeed(node, "install")).platform, "microk8s");
  assert.deepEqual((await succeed(node, "install", "flannel")).changes, []);
  const pod = await layout.addPod();
  await layout.revert("7394");
  assert.equal(await layout.servingIpam(), "host-local-gc");
  await layout.removePod(pod);
  await node.sh('"$1" --version', COMMAND);

  await layout.refresh("9000");
  assert.equal(layout.ipam(), "host-local-gc");
  await layout.assertStartsPods();
  await succeed(node, "uninstall");
  assert.equal(await node.sh('grep -rlI host-local-gc "$1" || true; find "$1" -name host-local-gc', home), "");
  for (const revision of ["8000", "7394"]) {
    await layout.revert(revision);
    await layout.assertStartsPods();
  }
});

test("a config that wins over the switched one is named, and install does not succeed", NEEDS, async (t) => {
  const layout = await bootLayout(t, KubeFlannel);
  const { node, live } = layout;
  const assertShadowed = async (file, args, pattern) => {
    const { status, stdout, stderr } = await node.command("install", "--conflist", live, ...args);
    assert.equal(status, 1);
    assert.ok(stdout.includes(`loads ${file}, which sorts before 10-flannel.conflist`), stdout);
    assert.match(stdout, pattern);
    assert.doesNotMatch(stdout, /Already installed|The runtime calls/);
    assert.match(stderr, /not in effect/);
  };
  const sample = "/etc/cni/net.d/10-containerd-net.conflist";
  const bridge = { type: "bridge", ipam: { type: "host-local", subnet: "10.88.0.0/16" } };
  const multus = "/etc/cni/net.d/00-multus.conf";
  const startMultus = (keys) => node.write(multus, { name: "multus-cni-network", type: "multus", ...keys });
  const copyLive = () => startMultus({ delegates: [JSON.parse(node.read(live))] });

  copyLive();
  await assertShadowed(multus, [], /Restart Multus/);
  assert.equal((await node.commandJson("install", "--conflist", live)).shadowedBy, multus);
  copyLive();
  assert.equal((await succeed(node, "install", "--conflist", live)).shadowedBy, null);
  await assertShadowed(multus, ["--set", "gracePeriod=9"], /Restart Multus/);
  startMultus({ type: "multus-shim", clusterNetwork: `/host${live}` });
  await succeed(node, "install", "--conflist", live);

  await node.sh('rm "$1"', multus);
  node.write(sample, { name: "containerd-net", cniVersion: "1.0.0", plugins: [bridge] });
  await assertShadowed(sample, [], /move it out of that folder/);
  await succeed(node, "install", "--conflist", sample);
  await succeed(node, "install", "--conflist", live);
});

test("where the command cannot be linked, install says what to type, and leaves what is there", NEEDS, async (t) => {
  const { node, executable } = await bootLayout(t, Microk8s);
  const assertSaid = async (reason) => {
    for (const flags of [["--dry-run"], []]) {
      const { steps, command } = await succeed(node, "install", ...flags);
      assert.equal(command, executable);
      assert.match(steps[0], new RegExp(`not put on the PATH .*${reason}.* type ${executable}$`));
    }
    await succeed(node, "uninstall");
  };
  await node.sh('ln -s "$1" "$2"', EXECUTABLE, COMMAND);
  await assertSaid("not install's link");
  assert.equal(await node.sh('readlink "$1"', COMMAND), EXECUTABLE);
  await node.sh("mount -t tmpfs -o ro tmpfs /usr/local/bin");
  await assertSaid("read-only");
});

test("dead pods do not keep the executable, and their late DEL works without it", NEEDS, async (t) => {
  const layout = await bootLayout(t, Microk8s);
  const { node, executable, network } = layout;
  await succeed(node, "install");
  const [freed, leaked] = [await layout.addPod(), await layout.addPod()];
  for (const pod of [freed, leaked]) {
    await node.sh('ip -n "$1" link delete eth0', pod.name);
    await deleteNetns(node, pod);
  }
  // Release 0.1.0 freed a lease and left these two files.
  const saved = `${layout.home}/common/var/lib/cni/flannel/${freed.id}`;
  const cached = `/var/lib/cni/multus/results/${network}-${freed.id}-eth0`;
  const savedText = node.read(saved);
  await succeed(node, "release", freed.address);
  node.write(saved, savedText);
  const config = btoa(node.read(layout.live));
  node.write(cached, { kind: "cniCacheV1", containerId: freed.id, config });

  const { neededBy, steps } = await succeed(node, "uninstall");
  assert.deepEqual(neededBy, []);
  assert.match(steps.join(), /1 leaked address, .* run sweep/);
  assert.ok(!node.exists(executable));
  assert.equal(JSON.parse(atob(JSON.parse(node.read(cached)).config)).plugins[0].ipam.type, "host-local");
  await layout.call("DEL", { id: freed.id, netns: "" });
  await succeed(node, "sweep");
  assert.ok(!node.exists(`/var/lib/cni/networks/${network}/${leaked.address}`));
});
