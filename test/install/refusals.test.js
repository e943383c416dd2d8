// Each refusal names its reason and the way forward, and changes nothing.
import assert from "node:assert/strict";
import { test } from "node:test";
import { EXECUTABLE, PLUGIN_FOLDER } from "../testbed/disk.js";
import { deleteNetns } from "../testbed/network.js";
import {
  asText,
  assertRefused,
  bareNode,
  bootLayout,
  K3s,
  KubeFlannel,
  Microk8s,
  NEEDS,
  otherBuild,
  succeed,
} from "./layouts.js";

const conflist = (plugin, top) => asText({ name: "pods", cniVersion: "0.3.1", ...top, plugins: [plugin] });

test("microk8s on Calico, older than 1.25, or strict", NEEDS, async (t) => {
  const layout = await bootLayout(t, Microk8s);
  const { node, manifest, home } = layout;
  node.write(manifest, "name: microk8s\nversion: v1.24.17\n");
  await assertRefused(layout, ["install"], /microk8s 1\.24 always calls host-local.*upgrade to 1\.25/);
  node.write(manifest, "name: microk8s\nversion: v1.30.1\nconfinement: strict\n");
  await assertRefused(layout, ["install"], /strict snap.*by hand/);
  node.write(manifest, "name: microk8s\nversion: v1.25.0\n");
  await succeed(node, "install", "--dry-run");
  node.write(`${home}/current/var/lock/no-flanneld`, "");
  await assertRefused(layout, ["install"], /runs Calico.*does not need this plugin.*--as-host-local/);
});

test("a live conflist that cannot be parsed stops the change to the template too", NEEDS, async (t) => {
  const layout = await bootLayout(t, Microk8s);
  layout.node.write(layout.live, '{\n"name": "a"\n"plugins": []}');
  await assertRefused(layout, ["install"], /flannel\.conflist, line 3: it is not valid JSON \(comma expected\)/);
});

test("conflists that would not work after the switch", NEEDS, async (t) => {
  const layout = await bootLayout(t, KubeFlannel);
  await layout.node.sh('ln -s bridge "$1/calico"', layout.pluginFolder);
  const hostLocal = (ipam) => ({ type: "host-local", ...ipam });
  const cases = [
    [
      conflist({ type: "calico", ipam: hostLocal({ subnet: "usePodCidr" }) }),
      /line 5: Calico reads usePodCidr.*--as-host-local/,
    ],
    [conflist({ type: "calico", ipam: hostLocal({ ranges: [[{ subnet: "usePodCidrIPv6" }]] }) }), /usePodCidr/],
    [conflist({ type: "calico", ipam: hostLocal({ subnet: "10.0.0.0/24", routes: [] }) }), /Calico reads .*"routes"/],
    [conflist({ type: "calico", ipam: { type: "calico-ipam" } }), /come from "calico-ipam".*replaces only host-local/],
    [conflist({ type: "portmap" }), /none of its plugins has an IPAM/],
    [conflist({ type: "flannel", delegate: { ipam: {} } }), /move it up beside "delegate"/],
    [conflist({ type: "flannel", ipam: { Type: "host-local" } }), /line 8: flannel ignores "Type" in "ipam"/],
    [conflist({ type: "flannel", ipam: {} }).replace('"ipam"', '"ipam": {}, "ipam"'), /write the key "ipam" once/],
    [conflist({ type: "flannel", ipam: { gracePeriod: "soon" } }), /would reject this config \(.*gracePeriod/],
    [conflist({ type: "bridge", ipam: hostLocal({ subnet: "10.0.0.1/24" }) }), /would reject this config/],
    [conflist({ type: "flannel" }, { cniVersion: "2.0.0" }), /has cniVersion 2\.0\.0/],
    [Buffer.from(conflist({ type: "flannel", note: "café" }), "latin1"), /line 7: it is not UTF-8/],
    [Buffer.from(conflist({ type: "flannel" }), "utf16le"), /save it as UTF-8/],
    ["", /line 1: it is not valid JSON/],
  ];
  for (const [text, pattern] of cases) {
    layout.node.write(layout.live, text);
    await assertRefused(layout, ["install", "--conflist", layout.live], pattern);
  }
  // The name host-local reaches every config of the folder.
  layout.regenerate();
  layout.node.write("/etc/cni/net.d/20-more.conflist", conflist({ type: "ptp", ipam: hostLocal({ probe: 1 }) }));
  await assertRefused(layout, ["install"], /20-more\.conflist: .*would reject this config \(.*probe/);
});

test("no platform, two platforms, or one that is not there", NEEDS, async (t) => {
  const flannel = new KubeFlannel(await bareNode(t), {});
  const { node } = flannel;
  await assertRefused(
    flannel,
    ["install"],
    /found no microk8s, k3s or kube-flannel.*--as-host-local or --conflist FILE/,
  );
  await assertRefused(flannel, ["install", "microk8s"], /there is no microk8s here/);
  await assertRefused(flannel, ["install", "k3s"], /start k3s once/);
  for (const command of ["install", "uninstall"]) {
    await assertRefused(flannel, [command, "--conflist", "/etc/nope"], /\/etc\/nope does not exist/);
  }

  for (const Kind of [Microk8s, K3s]) await new Kind(node, {}).create();
  await assertRefused(flannel, ["install"], /files of microk8s and of k3s; name the one/);
});

test("bad usage exits 2, and the help has examples", NEEDS, async (t) => {
  const node = await bareNode(t);
  for (const command of ["install", "uninstall"]) {
    for (const args of [
      ["k8s"],
      ["k3s", "--conflist", "/a"],
      ["k3s", "--as-host-local"],
      ["--conflist", ""],
      ["--root", "/nope"],
      ["k3s", "flannel"],
    ]) {
      const { status, stdout } = await node.command(command, ...args);
      assert.deepEqual({ args, status, stdout }, { args, status: 2, stdout: "" });
    }
    assert.match(
      (await node.command(command, "--help")).stdout,
      new RegExp(`Example:[^]*host-local-gc ${command} --dry-run`),
    );
  }
});

test("a CNI folder that is mounted noexec", NEEDS, async (t) => {
  const layout = await bootLayout(t, KubeFlannel);
  await layout.node.sh('mount --bind "$1" "$1" && mount -o remount,bind,noexec "$1"', PLUGIN_FOLDER);
  await assertRefused(layout, ["install"], /does not run on this node \(it cannot be started \(EACCES\)\).*noexec/);
});

test("a node without the libraries, although the container has them", NEEDS, async (t) => {
  const layout = await bootLayout(t, KubeFlannel);
  const { node } = layout;
  await node.sh(
    "mkdir -p /run/alpine/opt /run/alpine/etc && cp -a /opt/cni /run/alpine/opt && cp -a /etc/cni /run/alpine/etc",
  );
  const before = node.tree("/run/alpine");
  await assertRefused(layout, ["install", "--root", "/run/alpine"], /does not run on this node.*glibc/);
  assert.deepEqual(node.tree("/run/alpine"), before);
});

test("a snap whose libraries break the executable: an upgrade keeps the old one", NEEDS, async (t) => {
  const layout = await bootLayout(t, Microk8s);
  const { node } = layout;
  // A root of its own, because the test may not write to the machine's /snap.
  await node.sh(`mkdir -p /run/host/snap/microk8s/current/usr/lib && cd /run/host
    for name in usr lib lib64 var proc; do
      if [ -L /$name ]; then cp -P /$name .; elif [ -d /$name ]; then mkdir $name && mount --rbind /$name $name; fi
    done`);
  await succeed(node, "install", "--root", "/run/host");
  node.write("/run/host/snap/microk8s/current/usr/lib/libstdc++.so.6", "");
  await assertRefused(
    layout,
    ["install", "--root", "/run/host"],
    /does not run on this node.*snap\/microk8s.*libstdc\+\+/,
  );

  const { status } = await node.run(await otherBuild(node, "newer"), ["install", "--root", "/run/host"]);
  assert.equal(status, 1);
  await node.sh('cmp "$1" "$2"', EXECUTABLE, layout.executable);
});

test("a user who is not root", NEEDS, async (t) => {
  const layout = await bootLayout(t, KubeFlannel);
  const { node } = layout;
  const before = await layout.snapshot();
  const args = ["--reuid=65534", "--regid=65534", "--clear-groups", await otherBuild(node, "copy"), "install"];
  const { status, stderr } = await node.run("setpriv", args);
  assert.equal(status, 1);
  assert.match(stderr, /run it as root/);
  assert.equal(await layout.snapshot(), before);
});

test("uninstall refuses when host-local is gone, or the conflist is torn", NEEDS, async (t) => {
  const layout = await bootLayout(t, Microk8s);
  const { node, live } = layout;
  await succeed(node, "install");
  await node.sh('rm "$1"', layout.hostLocal);
  await assertRefused(layout, ["uninstall"], /no host-local in \S+\/opt\/cni\/bin.*put it back/);
  node.write(live, node.read(live).slice(0, -5));
  await assertRefused(layout, ["uninstall"], /is not valid JSON/);
});

test(
  "uninstall tells of addresses that leaked before the install, and a bad value gets an example",
  NEEDS,
  async (t) => {
    const layout = await bootLayout(t, Microk8s);
    const { node } = layout;
    await deleteNetns(node, await layout.addPod());
    await succeed(node, "install");
    assert.match(
      (await node.command("install", "--set", "exclude=10.1.42.4")).stderr,
      /--set 'exclude=\["10\.1\.42\.4"\]'/,
    );
    assert.match((await succeed(node, "uninstall")).steps.join(), /still has 1 leaked address,/);
  },
);
