// `report`: all that a bug report needs, and no secret.
import assert from "node:assert/strict";
import { test } from "node:test";
import { readConfig } from "../../src/core/config.ts";
import { parseGoJson } from "../../src/core/go-json.ts";
import { makePlan } from "../../src/rules/plan.ts";
import { bootNetwork, leak } from "../scenarios/stage/node.js";
import { needs } from "../testbed/needs.js";
import { rangeOf, startProcessIn } from "../testbed/network.js";
import { startStandInRuntime } from "../testbed/stand-in-runtime.js";

const options = needs("root", "plugins");
const SECRET = "hunter2";

async function reportOf(node) {
  const { status, stdout, stderr } = await node.command("report");
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

test("a report has each part, replays to the same plan, and changes nothing", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(5), via: "bridge" });
  const { node } = network;
  await startProcessIn(node, await network.addSandbox("web", { cached: true }));
  await leak(network, "job", { cached: true });
  node.write("/etc/cni/net.d/10-pods.conflist", { name: "pods", cniVersion: "1.0.0", plugins: [network.config()] });
  const before = node.tree("/var/lib/cni");

  const { versions, conflists, networks, findings, problems } = await reportOf(node);
  const [{ name, config, leases, view, plan, events }] = networks;
  assert.deepEqual(problems, []);
  assert.ok((await node.command("--version")).stdout.includes(versions.plugin));
  assert.equal(conflists[0].plugins[0].type, "bridge");
  assert.deepEqual(
    leases.map(({ record }) => record.pod.name),
    ["web", "job"],
  );
  assert.deepEqual(
    events.map(({ event }) => event),
    ["allocate", "allocate"],
  );
  assert.ok(findings.some(({ check, status }) => check === "leaks" && status === "warn"));
  const verdictsOf = ({ judgements }) =>
    judgements.map(({ verdict, action }) => [verdict.state, verdict.reason, action.kind]);
  assert.deepEqual(
    plan.judgements.map(({ verdict }) => verdict.state),
    ["alive", "dead"],
  );
  assert.deepEqual(
    verdictsOf(makePlan(view, readConfig(parseGoJson(JSON.stringify({ name, ipam: config }))))),
    verdictsOf(plan),
  );
  assert.deepEqual(node.tree("/var/lib/cni"), before);
});

test("on a broken node, a report names the parts that cannot be read and gives the rest", options, async (t) => {
  const network = await bootNetwork(t, { ...rangeOf(5), via: "bridge" });
  const { node } = network;
  await network.addSandbox("web", { cached: true });
  await node.sh('cd "$1"; echo "host-local-gc records 99" >records; rm events; mkdir events', network.home);
  const { networks, problems, findings } = await reportOf(node);
  assert.deepEqual(
    problems.map(({ part }) => part),
    ["pods: records", "pods: events"],
  );
  assert.match(problems[0].problem, /has format 99/);
  assert.deepEqual([networks[0].plan.judgements[0].verdict.state, networks[0].events], ["alive", null]);
  assert.ok(findings.length > 0);
});

for (const [state, damage] of Object.entries({
  whole: (text) => text,
  broken: (text) => text.replace(/"(hunter2\w*)"/g, "[$1"),
})) {
  test(`a report holds no secret from a process, or from a config that is ${state}`, options, async (t) => {
    const network = await bootNetwork(t, {
      ...rangeOf(5),
      via: "bridge",
      main: { password: SECRET },
      etcd_token: SECRET,
    });
    const { node } = network;
    const env = { TOKEN: SECRET, LD_LIBRARY_PATH: `/opt/${SECRET}` };
    const caller = await startStandInRuntime(node, { program: "/opt/engine/containerd", env });
    const pod = await network.addSandbox("web", { cached: true, cri: true, caller });
    await startProcessIn(node, pod, ["sh", "-c", "sleep infinity", `--password=${SECRET}`]);
    await node.start("sleep", ["infinity"], {
      env: { ...env, CNI_COMMAND: "ADD", CNI_CONTAINERID: pod.id, CNI_ARGS: SECRET },
    });
    await node.sh("mkdir -p /var/lib/rancher/k3s/agent/etc/cni/net.d; cp /bin/sh /opt/engine/k3s");
    await node.start("/opt/engine/k3s", ["-c", "sleep infinity; :", "server", "--token", SECRET], {
      env: { K3S_TOKEN: SECRET },
    });
    const files = {
      "/etc/cni/net.d/10-pods.conflist": JSON.stringify({
        name: "pods",
        cniVersion: "1.0.0",
        plugins: [network.config()],
      }),
      "/etc/rancher/k3s/config.yaml": `token: "${SECRET}"\nagent-token: "${SECRET}b"\n`,
      "/etc/containerd/config.toml": `version = 2\n[plugins.registry.auth]\npassword = "${SECRET}"\n`,
      "/etc/host-local-gc/settings.json": JSON.stringify({ token: SECRET }),
    };
    for (const [file, text] of Object.entries(files)) node.write(file, damage(text));

    const report = await reportOf(node);
    assert.equal(report.networks[0].plan.judgements[0].verdict.state, "alive");
    assert.doesNotMatch(JSON.stringify(report), new RegExp(`.{0,200}${SECRET}`));
  });
}
