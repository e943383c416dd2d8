import assert from "node:assert/strict";
import { test } from "node:test";
import { EXECUTABLE } from "../testbed/disk.js";
import { deleteNetns, rangeOf } from "../testbed/network.js";
import { NODE_PATH, until } from "../testbed/node.js";
import { bridgeNode, clusterNode, conflistOf, doctor, REAL } from "./layouts.js";

const CHECK = "try";
const tryIt = (node) => doctor(node, ["--try"]);

/** Files, veths, rules, mounts and processes. */
const traces = (node) =>
  node.sh(`
    find /var/lib /run | sort; ip -o link show type veth | cut -d: -f2; iptables-save | grep '^-A' || true
    cat /proc/1/mounts; grep -lx 'cat\\|sleep' /proc/[0-9]*/comm || true`);

for (const ipamType of ["host-local", "host-local-gc"]) {
  test(`a trial on ${ipamType} passes and leaves nothing, on a new node and beside a pod`, REAL, async (t) => {
    const { node, addPod, conflist } = await clusterNode(t, "kube-flannel", { ipamType });
    const config = conflistOf("kube-flannel", ipamType);
    config.plugins[0].delegate.ipMasq = true;
    node.write(conflist, config);
    await node.sh("iptables-save; touch /run/xtables.lock");
    const fresh = await traces(node);
    (await tryIt(node)).has(CHECK, "ok", /got 10\.244\.1\.2 with .*, its gateway 10\.244\.1\.1 answered/);
    assert.equal(await traces(node), fresh);

    assert.equal((await addPod("web")).address, "10.244.1.2");
    const busy = await traces(node);
    (await tryIt(node)).has(CHECK, "ok", /got 10\.244\.1\.3 /);
    assert.equal(await traces(node), busy);
  });
}

test("a trial names the plugin that failed, in its words, and leaves nothing after that or Ctrl-C", REAL, async (t) => {
  const { node, addPod, conflist } = await clusterNode(t, "kube-flannel");
  await addPod("web");
  const config = conflistOf("kube-flannel");
  config.plugins[0].delegate.ipMasq = true;
  node.write(conflist, { ...config, plugins: [...config.plugins, { type: "odd" }] });
  const refuse = `echo '{"code":999,"msg":"out of luck","details":"today"}'; exit 1`;
  const odd = (onAdd, onDel = ":") => {
    const script = `#!/bin/sh\nconfig=$(cat)\ncase $CNI_COMMAND in ADD) ${onAdd};; DEL) ${onDel};; esac\n`;
    node.write("/opt/cni/bin/odd", script, { mode: 0o755 });
  };
  const answer = `echo '{"cniVersion":"0.3.1","ips":[{"version":"4","address":"10.244.1.99/24"}]}'`;
  await node.sh("iptables-save; touch /run/xtables.lock");
  const before = await traces(node);
  for (const [scripts, pattern] of [
    [[refuse], /the plugin odd failed at ADD: out of luck; today$/],
    [["echo it broke >&2; exit 3"], /the plugin odd failed at ADD: it ended with exit status 3; it broke$/],
    [[answer], /report 10\.244\.1\.99, which is not on the pod's interface/],
    [[answer, refuse], /the plugin odd failed at DEL: out of luck/],
  ]) {
    odd(...scripts);
    (await tryIt(node)).has(CHECK, "fail", pattern);
    assert.equal(await traces(node), before);
  }

  odd("touch /var/tmp/hanging; sleep infinity");
  const running = await node.start(EXECUTABLE, ["doctor", "--try"]);
  await until("the plugin to hang", () => node.exists("/var/tmp/hanging"));
  assert.notEqual(await traces(node), before);
  await running.signal("SIGINT");
  assert.equal((await running.exited).signal, "SIGINT");
  assert.equal(await traces(node), before);
});

test("a trial asks portmap for a host port, so a broken iptables shows", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "kube-flannel");
  await addPod("web");
  const rules = await node.sh("iptables-save | grep -v '^#' || :");
  assert.deepEqual((await tryIt(node)).raised, []);
  assert.equal(await node.sh("iptables-save | grep -v '^#' || :"), rules);
  node.write("/run/broken/iptables", "#!/bin/sh\necho no rule set >&2; exit 4\n", { mode: 0o755 });
  const report = await doctor(node, ["--try"], { env: { PATH: `/run/broken:${NODE_PATH}` } });
  report.has(CHECK, "warn", /no pod with a hostPort can start: portmap failed: .*iptables/);
});

test("a trial asks each gateway that the pod would use", REAL, async (t) => {
  const ranges = [[{ subnet: "10.9.0.0/24" }], [{ subnet: "fd00:9::/64" }]];
  const { node, network } = await bridgeNode(t, { ranges });
  const configure = (extra, ipam) => {
    node.write("/etc/cni/net.d/10-pods.conflist", {
      name: "pods",
      cniVersion: "1.0.0",
      plugins: [network.config({ extra, ipam })],
    });
    return tryIt(node);
  };
  const routes = [{ dst: "0.0.0.0/0" }];
  (await configure({ isGateway: false })).has(CHECK, "ok", /fd00:9::2 with \S+, and it was removed/);
  (await configure({ isGateway: false }, { routes })).has(CHECK, "fail", /its gateway 10\.9\.0\.1 does not answer/);
  (await configure({}, { routes })).has(CHECK, "ok", /gateway 10\.9\.0\.1 answered, its gateway fd00:9::1 answered/);
  (await configure({ type: "ptp" }, { ranges: [[{ subnet: "10.8.0.0/24" }]] })).has(
    CHECK,
    "ok",
    /10\.8\.0\.1 answered/,
  );
});

test("a trial that heals a full range says that a pod can start, and not that the range is full", REAL, async (t) => {
  const { node, network } = await bridgeNode(t, rangeOf(1));
  await deleteNetns(node, await network.addSandbox("dead", { cached: true }));
  assert.deepEqual((await tryIt(node)).raised, []);
  assert.match((await node.command("doctor", "--try")).stdout, /^A pod can start\. Tried: /m);
});
