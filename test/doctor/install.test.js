import assert from "node:assert/strict";
import { test } from "node:test";
import { placeContainerd, SETTINGS } from "../install/layouts.js";
import { EXECUTABLE } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { TestNetwork } from "../testbed/network.js";
import {
  bridgeNode,
  clusterNode,
  commandIn,
  conflistOf,
  doctor,
  follow,
  K3S_CONFIG,
  K3S_FIRST,
  MICROK8S_ARGS,
  REAL,
  standInFor,
} from "./layouts.js";

const CHECK = "install";
const WITH_CONTAINERD = needs("root", "plugins", "flannel", "tools", "containerd");
const CRI_SECTION = 'version = 2\n[plugins."io.containerd.grpc.v1.cri".cni]\n';

test("an upgrade that brings host-local back fails", REAL, async (t) => {
  const { node, addPod, conflist } = await clusterNode(t, "kube-flannel");
  await addPod("web");
  node.write(conflist, conflistOf("kube-flannel", "host-local"));
  const finding = (await doctor(node)).has(
    CHECK,
    "fail",
    /its IPAM is host-local again, though .* has served this network/,
  );
  assert.deepEqual((await follow(node, finding)).raised, []);
});

test("a config that sorts first wins, and the fix moves it away", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel");
  node.write("/etc/cni/net.d/05-old one.conflist", conflistOf("kube-flannel", "host-local"));
  await node.sh(
    commandIn(
      (await doctor(node)).has(
        CHECK,
        "fail",
        /05-old one\.conflist wins over 10-flannel\.conflist, and its IPAM is host-local/,
      ),
    ),
  );
  assert.deepEqual((await doctor(node)).raised, []);
});

test("containerd's sample in front of flannel's config fails, before the switch too", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel", { ipamType: "host-local" });
  const bridge = { type: "bridge", isGateway: true, ipam: { type: "host-local", subnet: "10.88.0.0/16" } };
  node.write("/etc/cni/net.d/10-containerd-net.conflist", { name: "containerd-net", plugins: [bridge] });
  const finding = (await doctor(node)).has(
    CHECK,
    "fail",
    /10-containerd-net\.conflist .*10-flannel\.conflist is not used/,
  );
  const { raised } = await follow(node, finding);
  assert.deepEqual((await follow(node, raised[0])).raised, []);
});

test("Multus's copy of flannel's config is the one that counts", REAL, async (t) => {
  const { node, conflist } = await clusterNode(t, "kube-flannel", { ipamType: "host-local" });
  const startMultus = () =>
    node.write("/etc/cni/net.d/00-multus.conf", {
      name: "multus",
      type: "multus",
      delegates: [JSON.parse(node.read(conflist))],
    });
  await standInFor(node, "multus");
  startMultus();
  const both = /00-multus\.conf .* a copy of .*10-flannel\.conflist/;
  assert.deepEqual((await follow(node, (await doctor(node)).has(CHECK, "warn", both))).raised, []);
  await node.command("uninstall");
  await node.command("install", "--conflist", conflist);
  assert.match((await doctor(node)).has(CHECK, "fail", both).fix, /Delete Multus's pod/);
  startMultus();
  assert.deepEqual((await doctor(node)).raised, []);
});

test("microk8s's template is checked as the live config is, and its links are no second platform", REAL, async (t) => {
  const { node, plugins } = await clusterNode(t, "microk8s");
  await node.sh(
    'mkdir -p /etc/cni; ln -s "$1/cni-network" /etc/cni/net.d; rm -r /opt/cni/bin; ln -s "$2" /opt/cni/bin',
    MICROK8S_ARGS,
    plugins,
  );
  const { findings, raised } = await doctor(node, ["--network", "microk8s-flannel-network"]);
  assert.deepEqual(raised, []);
  assert.doesNotMatch(JSON.stringify(findings), /\/etc\/cni/);

  const template = `${MICROK8S_ARGS}/flannel-template.conflist`;
  const good = node.read(template);
  for (const [text, pattern] of [
    [
      good.replace('"host-local-gc"', '"host-local-gc", "gracePeriod": "5m"'),
      /next start .*template\.conflist: .*gracePeriod/,
    ],
    [good.replace("portmap", "portmapper"), /no executable portmapper, .* after the next start/],
    [`\uFEFF${good}`, /template\.conflist, line 1: it starts with a byte order mark/],
  ]) {
    node.write(template, text);
    (await doctor(node)).has(CHECK, "fail", pattern);
  }
  node.write(template, conflistOf("microk8s", "host-local"));
  const undone = (await doctor(node)).has(CHECK, "warn", /template\.conflist, which will bring host-local back/);
  assert.deepEqual((await follow(node, undone)).raised, []);
});

test("on k3s an edited config may not last, and the name does", REAL, async (t) => {
  const { node, conflist } = await clusterNode(t, "k3s");
  await node.sh('rm "$1"', K3S_FIRST);
  const finding = (await doctor(node)).has(CHECK, "warn", /k3s writes .* which can bring host-local back/);
  assert.deepEqual((await follow(node, finding)).raised, []);
  node.write(conflist, conflistOf("k3s", "host-local"));
  assert.deepEqual((await doctor(node)).raised, []);
  node.write(K3S_CONFIG, "flannel-cni-conf: /etc/rancher/k3s/gone.conflist\n");
  (await doctor(node)).has(CHECK, "fail", /next start of k3s uses .*gone\.conflist, which cannot be used/);
});

test("a ConfigMap that will bring host-local back is a warning", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel");
  const file = "/var/lib/kubelet/pods/1234/volumes/kubernetes.io~configmap/flannel-cfg/cni-conf.json";
  node.write(file, conflistOf("kube-flannel", "host-local"));
  const finding = (await doctor(node)).has(CHECK, "warn", /cni-conf\.json, which will bring/);
  node.write(file, conflistOf("kube-flannel"));
  assert.deepEqual((await doctor(node)).raised, []);
  node.write(file, conflistOf("kube-flannel", "host-local"));
  assert.deepEqual((await follow(node, finding)).raised, []);
});

test("where plain install would refuse, the fix takes the name", REAL, async (t) => {
  const { node } = await bridgeNode(t, { subnet: "10.9.0.0/24" }, "host-local");
  const finding = (await doctor(node)).has(CHECK, "warn", /its IPAM is host-local/);
  assert.match(finding.fix, /install --as-host-local/);
  assert.deepEqual((await follow(node, finding)).raised, []);
});

test("a missing plugin is named, flannel's delegate and the IPAM too", REAL, async (t) => {
  const { node, plugins } = await clusterNode(t, "k3s");
  await node.sh('cd "$1"; rm bridge bandwidth host-local-gc; touch bandwidth', plugins);
  const missing = (await doctor(node)).has(
    CHECK,
    "fail",
    /data\/cni has no executable bridge, bandwidth, host-local-gc,/,
  );
  await node.sh('cd "$1"; rm bandwidth; cp -P /opt/cni/bin/bridge /opt/cni/bin/bandwidth .', plugins);
  assert.deepEqual((await follow(node, missing)).raised, []);
});

test("a plugin that is empty, or does not speak the config's version, is named", REAL, async (t) => {
  const { node, conflist } = await clusterNode(t, "kube-flannel");
  node.write(conflist, { ...conflistOf("kube-flannel"), cniVersion: "1.1.0" });
  const report = await doctor(node, ["--try"]);
  report.has("try", "fail", /incompatible CNI versions/);
  const { fix } = report.has(CHECK, "warn", /asks for CNI "1\.1\.0", but \/opt\/cni\/bin\/flannel speaks/);
  node.write(conflist, { ...conflistOf("kube-flannel"), cniVersion: /"cniVersion" to "(.*?)"/.exec(fix)[1] });
  assert.deepEqual((await doctor(node, ["--try"])).raised, []);

  await node.sh("rm /opt/cni/bin/portmap; install /dev/null /opt/cni/bin/portmap");
  (await doctor(node)).has(CHECK, "fail", /bin\/portmap is empty/);
  node.write("/opt/cni/bin/portmap", "#!/bin/sh\necho no such verb >&2; exit 1\n");
  (await doctor(node)).has(CHECK, "warn", /portmap does not answer VERSION: .*no such verb/);
});

test("an executable that does not start in the runtime's environment fails", REAL, async (t) => {
  const { node, plugins } = await clusterNode(t, "microk8s");
  await node.sh('rm "$1/host-local-gc"', plugins);
  const script = `#!/bin/sh\ncase "$LD_LIBRARY_PATH" in /snap/*) echo wrong libstdc++ >&2; exit 127; esac\nexec ${EXECUTABLE}\n`;
  node.write(`${plugins}/host-local-gc`, script, { mode: 0o755 });
  const finding = (await doctor(node)).has(CHECK, "fail", /does not answer VERSION .*: wrong libstdc\+\+/);
  assert.deepEqual((await follow(node, finding)).raised, []);
});

test("the config's faults are named", REAL, async (t) => {
  const { node, conflist } = await clusterNode(t, "kube-flannel");
  const withIpam = (ipam) => ({
    ...conflistOf("kube-flannel"),
    plugins: [{ type: "flannel", ipam: { type: "host-local-gc", ...ipam } }],
  });
  for (const [text, status, pattern] of [
    [{ ...withIpam({}), cniVersion: "2.0.0" }, "fail", /asks for CNI "2\.0\.0"/],
    [withIpam({ reclaim: "maybe" }), "fail", /10-flannel\.conflist: .*reclaim/],
    [withIpam({ gracePeriot: 5 }), "warn", /did you mean "gracePeriod"/],
  ]) {
    node.write(conflist, text);
    (await doctor(node)).has(CHECK, status, pattern);
  }
  node.write(conflist, withIpam({ type: "host-local", reclaim: "maybe" }));
  assert.deepEqual(
    (await doctor(node)).raised.map(({ status }) => status),
    ["warn"],
  );
});

test("the executable is known under host-local's name, and another IPAM is left alone", REAL, async (t) => {
  const { node, conflist } = await clusterNode(t, "kube-flannel", { ipamType: "host-local" });
  await node.sh('ln -sf "$1" /opt/cni/bin/host-local; ln -s bridge /opt/cni/bin/static', EXECUTABLE);
  const report = await doctor(node);
  report.passes(CHECK);
  report.has(CHECK, "ok", /bin\/host-local answers VERSION/);
  node.write(conflist, { name: "lan", plugins: [{ type: "macvlan", ipam: { type: "static" } }] });
  (await doctor(node)).has(CHECK, "ok", /its IPAM is static, so there is no host-local to replace/);
});

test("a missing tool is named, with its package", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel");
  await node.sh('for tool in flock nsenter; do mount --bind /dev/null "$(command -v $tool)"; done');
  assert.match((await doctor(node)).has(CHECK, "fail", /has no flock, nsenter in/).fix, /install util-linux`/);
});

test("doctor follows install, an upgrade that undoes it, and uninstall", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel", { ipamType: "host-local" });
  await node.sh("rm /opt/cni/bin/host-local-gc");
  assert.deepEqual((await follow(node, (await doctor(node)).has(CHECK, "warn", /its IPAM is host-local/))).raised, []);
  await node.sh("cd /opt/cni/bin; rm host-local; cp -P host-local.stock host-local");
  const undone = (await doctor(node)).has(CHECK, "fail", /again, though host-local-gc install has taken that name/);
  assert.deepEqual((await follow(node, undone)).raised, []);

  const ours = new TestNetwork(node, { name: "cbr0", subnet: "10.244.1.0/24" });
  await ours.addSandbox("web", { cached: true });
  assert.equal((await node.command("uninstall")).status, 0);
  assert.ok(node.exists("/opt/cni/bin/host-local-gc"));
  (await doctor(node)).has(CHECK, "warn", /its IPAM is host-local, which never/);
});

test("a reclaim that is not on is a warning, now or after the next start", REAL, async (t) => {
  const { node } = await clusterNode(t, "microk8s");
  const template = `${MICROK8S_ARGS}/flannel-template.conflist`;
  node.write(template, node.read(template).replace('"host-local-gc"', '$&, "reclaim": "dry-run"'));
  const later = (await doctor(node)).has(CHECK, "warn", /next start .*"reclaim" is "dry-run"/);
  assert.deepEqual((await follow(node, later)).raised, []);

  const other = await clusterNode(t, "kube-flannel", { ipamType: "host-local" });
  await other.node.command("install", "--set", "reclaim=off");
  assert.match((await doctor(other.node)).has(CHECK, "warn", /"reclaim" is "off"/).fix, /out of \/etc\/host-local-gc/);
  other.node.write(SETTINGS, { reclaim: "maybe" });
  (await doctor(other.node)).has(CHECK, "fail", /settings\.json: .*reclaim/);
  other.node.write(SETTINGS, {});
  assert.deepEqual((await doctor(other.node)).raised, []);
});

test("Multus hands on to the next config", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel");
  node.write("/etc/cni/net.d/00-multus.conf", { name: "multus-cni-network", type: "multus-shim" });
  await standInFor(node, "multus-shim");
  assert.deepEqual((await doctor(node)).raised, []);
});

test("a stopped containerd names its plugin folder, or the config that it refuses", WITH_CONTAINERD, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel");
  const config = "/etc/containerd/config.toml";
  await placeContainerd(node);
  node.write(config, `${CRI_SECTION}bin_dir = "/opt/elsewhere"\n`);
  (await doctor(node)).has(CHECK, "fail", /^\/opt\/elsewhere has no executable .*flannel/);
  node.write(config, node.read(config).replace("version = 2\n", ""));
  assert.deepEqual((await doctor(node)).raised, [], "with no version, containerd 1.6 ignores that section");
  for (const text of ['version = "2"\n', 'version = 2\ndisabled_plugins = ["cri"]\n', "version = 2\n[plugins.cri]\n"]) {
    node.write(config, text);
    (await doctor(node)).has(CHECK, "warn", /containerd cannot start with \/etc\/containerd\/config\.toml: \S/);
  }
});

test("microk8s is followed to a plugin folder of its own", WITH_CONTAINERD, async (t) => {
  const { node, plugins } = await clusterNode(t, "microk8s");
  await node.sh('mv "$1" /opt/own', plugins);
  (await doctor(node)).has(CHECK, "fail", /has no executable loopback, flannel/);
  await placeContainerd(node, "containerd", "/snap/microk8s/current/bin");
  const folders = `bin_dir = "/opt/own/"\nconf_dir = "${MICROK8S_ARGS}/cni-network"\n`;
  node.write(`${MICROK8S_ARGS}/containerd.toml`, CRI_SECTION + folders);
  assert.deepEqual((await doctor(node)).raised, []);
});

test("k3s is followed to a data-dir of its own", REAL, async (t) => {
  const { node } = await clusterNode(t, "k3s");
  await node.sh("mv /var/lib/rancher/k3s /var/lib/k3s-data");
  node.write(`${K3S_CONFIG}.d/data.yaml`, "data-dir: /var/lib/k3s-data\n");
  const report = await doctor(node);
  report.has(CHECK, "ok", /^\/var\/lib\/k3s-data\/data\/cni has every plugin/);
  assert.deepEqual(report.raised, []);
});
