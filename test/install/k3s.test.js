// k3s through its upgrades, and by how the operator has set it up.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertRefused, bootLayout, changesOf, K3s, NEEDS, succeed } from "./layouts.js";

const [OLD, NEW] = ["a", "b"].map((digit) => digit.repeat(64));
const ELSEWHERE = "/var/lib/rancher/elsewhere";
const DROP_INS = "/etc/rancher/k3s/config.yaml.d";

test("an upgrade keeps the name, and uninstall links to the new release", NEEDS, async (t) => {
  const k3s = await bootLayout(t, K3s);
  const { node, home } = k3s;
  const multicall = node.read(`${home}/data/${OLD}/bin/cni`);
  assert.deepEqual(
    changesOf(await succeed(node, "install")).filter((change) => /\/etc\//.test(change)),
    [],
  );
  assert.equal(node.read(`${home}/data/${OLD}/bin/cni`), multicall);
  await k3s.unpack(NEW, {});
  await node.sh("rm -r /etc/rancher /var/lib/host-local-gc");
  k3s.regenerate();
  assert.equal(await k3s.servingIpam(), "host-local-gc");

  await succeed(node, "uninstall");
  await node.sh('rm -r "$1"', `${home}/data/${OLD}`);
  assert.equal(await k3s.servingIpam(), "host-local");
});

test("an old k3s loses the name at an upgrade, as install says, and starts pods", NEEDS, async (t) => {
  const k3s = await bootLayout(t, K3s, { isOld: true });
  const { node } = k3s;
  const pristine = await k3s.snapshot();
  assert.match((await succeed(node, "install")).steps[0], /again after each upgrade.*stock host-local back/);
  assert.equal(await k3s.servingIpam(), "host-local-gc");
  await succeed(node, "uninstall");
  assert.equal(await k3s.snapshot(), pristine);

  await succeed(node, "install");
  await k3s.unpack(NEW, { isOld: true });
  assert.equal(await k3s.servingIpam(), "host-local");
  assert.match(await node.sh("/usr/local/bin/host-local-gc metrics"), /^host_local_gc_in_use 0$/m);
  await k3s.unpack("c".repeat(64), { isOld: false });
  assert.deepEqual((await succeed(node, "install")).steps, []);
  assert.equal(await k3s.servingIpam(), "host-local-gc");
});

const WAYS_TO_MOVE_IT = {
  "a config.yaml saved on Windows": ({ node, configFile }) =>
    node.write(configFile, `\uFEFF# mine\r\n\r\ndata-dir: "${ELSEWHERE}"\r\n`),
  "a config.yaml that only k3s's YAML reader takes": ({ node, configFile }) =>
    node.write(
      configFile,
      `tls-san: [\n"a.lan",\n"b.lan"\n]\nnode-label: 'a=b,\nc=d'\nnode-ip: [\n"10.0.0.1"\n]\ndata-dir: "${ELSEWHERE}"# why\n`,
    ),
  "the last drop-in": ({ node, configFile }) => {
    node.write(configFile, "data-dir: /beaten\n");
    node.write(`${DROP_INS}/10-a.yaml`, "data-dir: /beaten\n");
    node.write(`${DROP_INS}/9-b.yml`, `data-dir: ${ELSEWHERE}\n`);
    node.write(`${DROP_INS}/z.yaml.bak`, "data-dir: /ignored\n");
  },
  "a file that a flag names": (k3s) => {
    k3s.node.write("/etc/rancher/node.yaml", `data-dir: ${ELSEWHERE}\n`);
    k3s.setFlags("-c", "/etc/rancher/node.yaml");
  },
  "a flag in the unit": (k3s) => {
    k3s.node.write(k3s.configFile, "data-dir: /beaten\n");
    k3s.setFlags("--disable", "traefik", "--data-dir", ELSEWHERE);
  },
  "a flag from the environment file, by a unit's drop-in": ({ node, unit }) => {
    node.write(`${unit}.d/override.conf`, "[Service]\nExecStart=\nExecStart=/usr/local/bin/k3s server $MORE\n");
    node.write(`${unit}.env`, `MORE="--debug --data-dir=${ELSEWHERE}"\n`);
  },
  "a flag of a k3s that has no unit": async ({ node, unit }) => {
    await node.sh('rm "$1" && cp /bin/sh /var/tmp/k3s', unit);
    await node.start("/var/tmp/k3s", ["-c", "sleep infinity; :", "agent", "-d", ELSEWHERE]);
  },
};

for (const [way, moveIt] of Object.entries(WAYS_TO_MOVE_IT)) {
  test(`a data-dir in ${way} is followed`, NEEDS, async (t) => {
    const k3s = await bootLayout(t, K3s, { dataDir: ELSEWHERE });
    k3s.setFlags();
    await moveIt(k3s);
    assert.equal((await succeed(k3s.node, "install", "--dry-run")).executable, `${ELSEWHERE}/data/cni/host-local`);
  });
}

test("install refuses a k3s that it cannot serve, and a key of its own that it cannot read", NEEDS, async (t) => {
  const k3s = await bootLayout(t, K3s);
  const cases = [
    ["token: hunter2\nflannel-backend: none\n", /without its flannel .*config\.yaml.*--as-host-local/],
    ["container-runtime-endpoint: /run/crio/crio.sock\n", /runtime of yours.*--cni-bin-dir/],
    ["token: hunter2\ndata-dir: /a: x\n", /^(?!.*hunter2).*config\.yaml, line 2: it is not valid YAML/],
    ["--data-dir /a\n", /config\.yaml, line 1: it must hold lines of the form/],
  ];
  for (const [text, pattern] of cases) {
    k3s.node.write(k3s.configFile, text);
    await assertRefused(k3s, ["install"], pattern);
  }
});

test("a network with another IPAM that sorts first is named", NEEDS, async (t) => {
  const { node, live } = await bootLayout(t, K3s);
  const other = live.replace("10-flannel", "10-calico");
  node.write(other, { name: "calico", plugins: [{ type: "calico", ipam: { type: "calico-ipam" } }] });
  assert.equal((await node.commandJson("install")).shadowedBy, other);
});
