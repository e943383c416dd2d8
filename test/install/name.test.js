// Taking the name host-local, and giving it back.
import assert from "node:assert/strict";
import { test } from "node:test";
import { needsContainerd } from "../containerd/flannel-node.js";
import { Containerd } from "../testbed/containerd.js";
import { EXECUTABLE, PLUGIN_FOLDER } from "../testbed/disk.js";
import { partPath } from "../testbed/parts.js";
import {
  assertRefused,
  bootLayout,
  K3s,
  KubeFlannel,
  Microk8s,
  NEEDS,
  otherBuild,
  placeContainerd,
  succeed,
} from "./layouts.js";

const STOCK = partPath("plugins", "usr/lib/cni/host-local");
const CONTAINERD_CONFIG = "/etc/containerd/config.toml";

/** As a package has them: files, not links. */
async function packagedNode(t) {
  const layout = await bootLayout(t, KubeFlannel);
  await layout.node.sh(
    'cd "$1"; for name in *; do cp --remove-destination "$(readlink $name)" $name; done',
    PLUGIN_FOLDER,
  );
  return layout;
}

test("--as-host-local serves a plugin that knows its IPAM by name, which --conflist refuses", NEEDS, async (t) => {
  const layout = await bootLayout(t, KubeFlannel);
  const { node, live } = layout;
  await node.sh('rm "$1"; ln -s bridge "$2/antrea"', live, PLUGIN_FOLDER);
  const file = "/etc/cni/net.d/10-antrea.conflist";
  const ipam = { type: "host-local", subnet: "10.7.0.0/24" };
  node.write(file, { name: "antrea", cniVersion: "0.3.1", plugins: [{ type: "antrea", ipam }] });
  node.write("/etc/cni/net.d/20-more.conf", { name: "more", type: "ptp", ipam: { type: "host-local" } });
  node.write("/etc/cni/net.d/30-lan.conf", { name: "lan", type: "macvlan", ipam: { type: "dhcp" } });
  const pristine = await layout.snapshot();
  await assertRefused(layout, ["install", "--conflist", file], /"antrea" may work only with .* --as-host-local/);

  assert.deepEqual((await succeed(node, "install", "--as-host-local")).networks, ["antrea", "more"]);
  assert.equal(await layout.servingIpam(), "host-local-gc");
  const newer = await otherBuild(node, "newer");
  await node.sh('"$1" install; cmp "$1" "$2"', newer, layout.hostLocal);
  await succeed(node, "uninstall", "--as-host-local");
  assert.equal(await layout.snapshot(), pristine);
});

test(
  "a package's upgrade brings the stock one back, install mends that, and the newer one is kept",
  NEEDS,
  async (t) => {
    const layout = await packagedNode(t);
    const { node, hostLocal, executable } = layout;
    const upgradePackage = (release) => node.sh('cp "$1" "$2"; echo "$3" >>"$2"', STOCK, hostLocal, release);
    await succeed(node, "install");
    await upgradePackage("second");
    await node.sh('cmp "$1" "$2"', EXECUTABLE, executable);
    assert.equal(await layout.servingIpam(), "host-local");
    await succeed(node, "install");
    assert.equal(await layout.servingIpam(), "host-local-gc");
    await succeed(node, "uninstall");
    assert.equal(await node.sh('tail -c 7 "$1"', hostLocal), "second");

    await succeed(node, "install");
    await upgradePackage("third");
    await succeed(node, "uninstall");
    assert.equal(await node.sh('tail -c 6 "$1"; ls "$1"*', hostLocal), `third\n${hostLocal}`);
  },
);

for (const Kind of [Microk8s, K3s]) {
  test(`--as-host-local takes the folder of a stopped ${Kind.platform}, not a spare /opt/cni/bin`, NEEDS, async (t) => {
    const layout = await bootLayout(t, Kind);
    const { executable, steps } = await succeed(layout.node, "install", "--as-host-local");
    assert.equal(executable, layout.hostLocal);
    assert.equal(await layout.servingIpam(), "host-local-gc");
    assert.equal(/again after each refresh/.test(steps.join()), Kind === Microk8s);
  });
}

test("a host-local that is damaged does not replace the stock one that was kept", NEEDS, async (t) => {
  const { node, hostLocal } = await packagedNode(t);
  await succeed(node, "install");
  node.write(hostLocal, "");
  await succeed(node, "install");
  await succeed(node, "uninstall");
  await node.sh('cmp "$1" "$2"', STOCK, hostLocal);
});

test("with no stock host-local that runs, uninstall leaves the plugin serving", NEEDS, async (t) => {
  const layout = await packagedNode(t);
  const { node, hostLocal } = layout;
  await succeed(node, "install");
  node.write(`${hostLocal}.stock`, "#!/bin/sh\nexit 1\n");
  await assertRefused(layout, ["uninstall"], /no stock host-local that runs/);
  await node.sh('rm "$1.stock"', hostLocal);
  await assertRefused(layout, ["uninstall"], /no stock host-local that runs.*reinstall the CNI plugins/);
  assert.equal(await layout.servingIpam(), "host-local-gc");
});

for (const part of ["containerd", "containerd-2"]) {
  test(`${part} is asked for its plugin folder, running or stopped`, needsContainerd(part), async (t) => {
    const layout = await bootLayout(t, KubeFlannel, { containers: true });
    const { node } = layout;
    const chosen = async () => (await succeed(node, "install", "--dry-run")).executable.replace("/host-local", "");
    for (const folder of ["/opt/running", "/opt/imported"]) await layout.linkPlugins(folder);
    await placeContainerd(node, part);
    const section = '[plugins."io.containerd.grpc.v1.cri".cni]\r\nbin_dir = "/opt/imported" # why\r\n';

    node.write(CONTAINERD_CONFIG, `version = 3\n${section}`);
    if (part === "containerd") node.write(CONTAINERD_CONFIG, section);
    assert.equal(await chosen(), PLUGIN_FOLDER, "a section that this containerd ignores");
    node.write("/etc/containerd/more.toml", `version = 2\r\n\r\n${section}`);
    node.write(CONTAINERD_CONFIG, 'version = 2\nimports = ["/etc/containerd/more.toml"]\n');
    assert.equal(await chosen(), "/opt/imported");
    node.write(CONTAINERD_CONFIG, 'version = 2\npassword = "hunter2\n');
    await assertRefused(layout, ["install"], /^(?!.*hunter2).*cannot start with \S+config\.toml.*--cni-bin-dir/);

    await new Containerd(node, { part, pluginFolder: "/opt/running" }).start();
    assert.equal(await chosen(), "/opt/running");
  });
}
