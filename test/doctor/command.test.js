import assert from "node:assert/strict";
import { test } from "node:test";
import { EXECUTABLE } from "../testbed/disk.js";
import { deleteNetns } from "../testbed/network.js";
import { until } from "../testbed/node.js";
import { bridgeNode, clusterNode, doctor, lanNode, LAYOUTS, REAL } from "./layouts.js";

const CHECKS = [
  ...["store", "node-address", "runtime", "flannel-iface", "install", "pod-cidr", "ranges", "wiring"],
  ...["bridge-address", "capacity", "duplicates", "cidr-overlap", "vip-conflict", "leaks", "try"],
];
const checksIn = ({ findings }) => [...new Set(findings.map(({ check }) => check))];

for (const platform of Object.keys(LAYOUTS)) {
  for (const backend of ["vxlan", "host-gw"]) {
    test(`a healthy ${platform} node with ${backend} raises nothing`, REAL, async (t) => {
      const { node, addPod } = await clusterNode(t, platform, { backend });
      for (const name of ["web", "db"]) assert.equal((await addPod(name)).status, 0);
      const report = await doctor(node);
      assert.deepEqual(report.raised, []);
      assert.equal(report.stderr, "");
      assert.deepEqual(checksIn(report), CHECKS);
      for (const check of CHECKS.filter((name) => !/^(vip-|flannel-|node-|runtime|try)/.test(name))) {
        report.passes(check);
      }
      report.has("cidr-overlap", "ok", /the service CIDR/);
    });
  }
}

test("a healthy node on plain host-local is only told to install", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "kube-flannel", { ipamType: "host-local" });
  await addPod("web");
  const report = await doctor(node);
  assert.deepEqual(report.raised, [report.has("install", "warn", /its IPAM is host-local/)]);
  report.has("capacity", "ok", /1 of 253 addresses leased \(1 alive\)/);
});

test("before there is a cluster, every check is skipped and says what it needs", REAL, async (t) => {
  const report = await doctor(await lanNode(t));
  for (const check of CHECKS) assert.ok(report.has(check, "skipped", /./).fix);
  assert.deepEqual(report.raised, []);
  assert.match(report.has("cidr-overlap", "skipped", /not known/).fix, /--pod-cidr/);
});

for (const ipamType of ["host-local", "host-local-gc"]) {
  test(`doctor only reads, under ${ipamType}`, REAL, async (t) => {
    const { node, addPod } = await clusterNode(t, "k3s", { ipamType });
    await addPod("web");
    await addPod("db");
    await deleteNetns(node, await addPod("dead"));
    await node.sh("rm /var/lib/cni/networks/cbr0/10.42.1.3");
    const args = ["--vip", "192.168.217.5", "--iface", "gone0", "--pod-cidr", "192.168.0.0/16"];
    const wrap = ["strace", "-f", "-qq", "-o", "/var/tmp/trace", "-e", "trace=%file,mount,umount2,flock,kill"];
    const state = async () => [
      ...["/var/lib", "/etc/rancher", "/run/flannel"].map((folder) => node.tree(folder)),
      await node.sh(
        "find /var/lib /run -printf '%p %i %C@\\n'; ip -4 route show table all; ip netns; cat /proc/1/mounts",
      ),
    ];
    const before = await state();
    const report = await doctor(node, args, { wrap });
    report.has("duplicates", "fail", /10\.42\.1\.3/);
    assert.deepEqual(await state(), before);

    const trace = node.read("/var/tmp/trace").split("\n");
    assert.ok(trace.some((line) => line.includes("cbr0/10.42.1.2")));
    const changes =
      /O_WRONLY|O_RDWR|O_CREAT|O_TRUNC|^\d+ +(mkdir|rmdir|unlink|rename|link|symlink|f?chmod|f?chown|utime|truncate|u?mount|flock|kill)/;
    const endsOwnChild = (line) => {
      const [, pid] = /^\d+ +kill\((\d+),/.exec(line) ?? [];
      return pid !== undefined && trace.some((other) => other.startsWith(`${pid} `));
    };
    // Child processes get /dev/null for the descriptors that they have no use for.
    assert.deepEqual(
      trace.filter((line) => changes.test(line) && !line.includes('"/dev/null"') && !endsOwnChild(line)),
      [],
    );
  });
}

test("a check that cannot finish does not stop the others", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "k3s");
  await addPod("web");
  node.write("/opt/tools/ip", "#!/bin/sh\necho broken >&2; exit 1\n", { mode: 0o755 });
  const report = await doctor(node);
  assert.deepEqual(checksIn(report), CHECKS);
  report.has("cidr-overlap", "warn", /could not finish: ip failed: broken/);
  report.has("duplicates", "warn", /cannot be seen/);
  for (const check of ["capacity", "pod-cidr", "install"]) report.passes(check);
});

test("a network whose leases cannot be read fails alone", REAL, async (t) => {
  const { node, addPod } = await bridgeNode(t, { subnet: "10.9.0.0/24" });
  await addPod("web");
  await node.sh("mkdir -p /var/lib/cni/networks/.host-local-gc/broken/records");
  const report = await doctor(node);
  report.has("leaks", "fail", /network broken: /);
  report.has("leaks", "ok", /^pods: no leaks/);
});

test("without root it says so, and still checks what anybody can see", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "kube-flannel");
  await addPod("web");
  await node.sh('cp "$1" /run/doctor; chmod 755 /run/doctor; chmod 700 /etc/cni /var/lib/cni', EXECUTABLE);
  const wrap = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
  const report = await doctor(node, ["--pod-cidr", "192.168.0.0/16"], { wrap, executable: "/run/doctor" });
  assert.match(report.stderr, /you are not root/);
  for (const check of ["leaks", "duplicates", "install"]) {
    assert.match(report.has(check, "skipped", /EACCES/).fix, /as root/);
  }
  report.has("cidr-overlap", "fail", /192\.168\.217\.5/);
});

test("from another network namespace it says that its view is partial", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "kube-flannel");
  await addPod("web");
  const report = await doctor(node, [], { wrap: ["unshare", "-n"] });
  report.has("leaks", "skipped", /the whole node cannot be seen/);
  report.has("duplicates", "skipped", /the whole node cannot be seen/);
  report.has("bridge-address", "skipped", /not the network namespace of PID 1/);
});

test("--root reads the node's files from where they are mounted", REAL, async (t) => {
  const { node, addPod } = await clusterNode(t, "k3s");
  await addPod("web");
  const direct = await doctor(node);
  const script =
    'mkdir /run/host; mount --make-rprivate --rbind / /run/host; for d in /var/lib /etc /run/flannel; do mount -t tmpfs none $d; done; exec "$@"';
  const wrap = ["unshare", "-m", "sh", "-ec", script, "sh"];
  assert.deepEqual((await doctor(node, ["--root", "/run/host"], { wrap })).findings, direct.findings);
});

test("--network and --data-dir choose the leases, and a fix keeps to them", REAL, async (t) => {
  const { node, addPod } = await bridgeNode(t, { subnet: "10.9.0.0/24", dataDir: "/var/lib/odd dir" });
  await deleteNetns(node, await addPod("web"));
  node.write("/var/lib/cni/networks/other/10.8.0.2", "");
  assert.match(JSON.stringify((await doctor(node)).findings), /other/);
  for (const args of [
    ["--network", "pods"],
    ["--data-dir", "/var/lib/odd dir"],
  ]) {
    const report = await doctor(node, args);
    assert.match(
      report.has("leaks", "warn", /^pods has 1 dead/).fix,
      /--network pods --data-dir '\/var\/lib\/odd dir'/,
    );
    assert.doesNotMatch(JSON.stringify(report.findings), /10\.8\.0\.2/);
  }
  const typo = await node.command("doctor", "--network", "pod");
  assert.equal(typo.status, 1);
  assert.match(typo.stderr, /did you mean pods\?/);
});

test("the text leads with the likeliest cause, and has one line for what passed", REAL, async (t) => {
  const { node, addPod, subnetEnv } = await clusterNode(t, "microk8s");
  await deleteNetns(node, await addPod("dead"));
  node.write("/var/snap/microk8s/current/args/flanneld", "--iface=eth\x1b[2J\n");
  await node.sh('rm "$1"', subnetEnv);
  const heads = (text) =>
    Array.from(text.matchAll(/^(fail|warn|ok|skipped) +(\S+)/gm), (match) => `${match[1]} ${match[2]}`);
  const { status, stdout } = await node.command("doctor");
  assert.equal(status, 1);
  assert.deepEqual(heads(stdout), ["fail flannel-iface", "fail pod-cidr", "warn leaks"]);
  assert.match(stdout, /^fail +flannel-iface +--iface in .*\n +fix: Set it to/);
  const version = (await node.command("--version")).stdout.split(" ")[1];
  const summary = stdout.trimEnd().split("\n").at(-1);
  assert.match(summary, /^2 failures, 1 warning\. \d+ ok, \d+ skipped \(--verbose lists them\)\..* --try/);
  assert.ok(summary.includes(`The runtime calls host-local-gc ${version}`), summary);
  assert.ok(!stdout.includes("\x1b"));

  const verbose = (await node.command("doctor", "--verbose")).stdout;
  assert.equal(heads(verbose).length, (await doctor(node)).findings.length);
  assert.match(verbose, /^skipped +vip-conflict .*\n +needs: Give it with --vip/m);

  const onTerminal = ["-qec", `stty cols 50; ${EXECUTABLE} doctor`, "/dev/null"];
  const narrow = (await node.run("script", onTerminal, { env: { NO_COLOR: "1" } })).stdout.replaceAll("\r", "");
  const isOneWord = (line) => !line.trim().includes(" ");
  assert.deepEqual(
    narrow.split("\n").filter((line) => line.length > 50 && !isOneWord(line)),
    [],
  );
  const [, command] = /`host-local-gc (sweep[^`]*\\\n[^`]*)`/.exec(narrow);
  assert.match(await node.sh(`${EXECUTABLE} ${command}`), /freed 1 lease/);
});

test("bad flags exit 2 and name the value, and the help has examples", REAL, async (t) => {
  const node = await lanNode(t);
  for (const [args, pattern] of [
    [["--pod-cidr", "10.0.0.0"], /"10\.0\.0\.0" is not a CIDR/],
    [["--service-cidr", "10.0.0.0/16,10.0.0.0/33"], /"10\.0\.0\.0\/33" is not a CIDR/],
    [["--vip", "api.internal"], /is not an IP address/],
    [["--node-ip", ""], /is not an IP address/],
    [["--lb-range", "10.0.0.9-10.0.0.1"], /is not an address, a CIDR or FIRST-LAST/],
    [["--node-json", "/none"], /\/none cannot be read/],
    [["--pod-cdir", "10.0.0.0/16"], /Did you mean --pod-cidr/],
  ]) {
    const { status, stdout, stderr } = await node.command("doctor", ...args);
    assert.deepEqual([status, stdout], [2, ""]);
    assert.match(stderr, pattern);
  }
  assert.match((await node.command("doctor", "--help")).stdout, /--pod-cidr[^]*Example:[^]*doctor --try/);
});

test("a plugin that hangs does not hold up the metrics server", REAL, async (t) => {
  const { node } = await clusterNode(t, "kube-flannel");
  await node.sh("rm /opt/cni/bin/host-local-gc");
  node.write("/opt/cni/bin/host-local-gc", "#!/bin/sh\necho $$ > /run/hung; exec sleep infinity\n", { mode: 0o755 });
  await node.start(EXECUTABLE, ["metrics", "--listen", "127.0.0.1:9773"]);
  const scrape = async () => (await node.run("busybox", ["wget", "-qO-", "http://127.0.0.1:9773/metrics"])).stdout;
  assert.match(await until("the metrics", scrape), /^host_local_gc_in_use 1$/m);
  await until("the plugin to hang", () => node.exists("/run/hung"));
  await node.sh('kill -0 "$(cat /run/hung)"');
});
