// The alerts, the operator's manifests, the dashboard and the systemd units in conf-examples.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import YAML from "yaml";
import { EXECUTABLE, toolLibrary } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { addressOwners, deleteNetns, rangeOf, startProcessIn, TestNetwork } from "../testbed/network.js";
import { bootNode, until } from "../testbed/node.js";
import { partPath, PROJECT } from "../testbed/parts.js";
import { STAND_IN_SOCKET, startStandInRuntime } from "../testbed/stand-in-runtime.js";

const PROMTOOL = partPath("promtool", "usr/bin/promtool");
const EXAMPLES = `${PROJECT}/conf-examples`;
const ALERT_TESTS = `${import.meta.dirname}/alerts.test.yaml`;

const readYaml = (file) => YAML.parse(fs.readFileSync(file, "utf8"));
const alerts = readYaml(`${EXAMPLES}/alerts.yaml`);
const rules = alerts.groups.flatMap(({ rules }) => rules);

test("every alert is documented, and fires in a promtool test", needs("promtool"), async (t) => {
  const node = await bootNode(t);
  assert.match(await node.sh('"$1" test rules "$2"', PROMTOOL, ALERT_TESTS), /SUCCESS/);
  const checks = readYaml(ALERT_TESTS).tests.flatMap((each) => each.alert_rule_test);
  const fired = checks.filter((check) => check.exp_alerts.length > 0).map(({ alertname }) => alertname);
  const manual = fs.readFileSync(`${PROJECT}/docs/monitoring.md`, "utf8");
  for (const { alert } of rules) assert.ok(fired.includes(alert) && manual.includes(`\`${alert}\``), alert);
});

test("the PrometheusRule has the alerts, and the PodMonitor selects the DaemonSet", needs("kubectl"), async (t) => {
  const node = await bootNode(t);
  const build = async (folder) => {
    const text = await node.sh('"$1" kustomize "$2"', partPath("kubectl", "bin/kubectl"), `${EXAMPLES}/${folder}`);
    return Object.fromEntries(YAML.parseAllDocuments(text).map((each) => [each.get("kind"), each.toJS()]));
  };
  const { DaemonSet, PodMonitor, PrometheusRule } = await build("prometheus-operator");
  assert.deepEqual(PrometheusRule.spec, alerts);

  const { namespaceSelector, selector, podMetricsEndpoints } = PodMonitor.spec;
  const ports = DaemonSet.spec.template.spec.containers.flatMap(({ ports = [] }) => ports.map(({ name }) => name));
  assert.deepEqual(namespaceSelector.matchNames, [DaemonSet.metadata.namespace]);
  assert.deepEqual(selector, DaemonSet.spec.selector);
  assert.ok(ports.includes(podMetricsEndpoints[0].port));
  const metrics = DaemonSet.spec.template.spec.containers.find(({ name }) => name === "metrics");
  assert.equal(metrics.args.at(-1), ":9773");
});

test("every query of the dashboard and the alerts finds the series that we export", needs("promtool"), async (t) => {
  const network = new TestNetwork(await bootNode(t), rangeOf(3));
  const { node } = network;
  await network.addSandbox("a");
  const exported = (await node.command("metrics")).stdout.matchAll(/^(\w+)(?:\{(.*)\})? \S+$/gm);
  // Every series rises, and every threshold is lowered to 0, so no query may come back empty.
  const series = [...exported].map(([, name, labels = ""]) => ({
    series: `${name}{instance="a",job="b",${labels}}`,
    values: "1+1x10",
  }));
  const { panels, templating } = JSON.parse(fs.readFileSync(`${EXAMPLES}/grafana/dashboard.json`, "utf8"));
  const targets = panels.flatMap(({ targets }) => targets);
  const [, variableMetric] = /^label_values\((\w+), instance\)$/.exec(templating.list[1].query);
  const queries = [variableMetric, ...[...targets, ...rules].map(({ expr }) => expr)].map((expr) =>
    expr
      .replaceAll("$instance", ".*")
      .replaceAll("$__rate_interval", "5m")
      .replace(/(==|>) [\d.]+/g, "> 0"),
  );
  const names = new Set(series.map((each) => each.series.split("{")[0]));
  for (const [name] of queries.join(" ").matchAll(/host_local_gc_\w+/g)) assert.ok(names.has(name), name);

  const input = [...series, { series: 'up{instance="a",job="b"}', values: "1x10" }];
  const checks = queries.map((query) => ({ expr: `absent(${query})`, eval_time: "10m", exp_samples: [] }));
  node.write("/run/queries.json", { tests: [{ interval: "1m", input_series: input, promql_expr_test: checks }] });
  assert.match(await node.sh('"$1" test rules /run/queries.json', PROMTOOL), /SUCCESS/);
});

test(
  "systemd accepts the units, and their services see and change the node",
  needs("root", "systemd", "plugins", "tools"),
  async (t) => {
    const node = await bootNode(t, { containers: true });
    const runtimeEndpoint = `unix://${STAND_IN_SOCKET}`;
    const network = new TestNetwork(node, { ...rangeOf(3), via: "bridge", runtimeEndpoint, gracePeriod: 0 });
    const living = await network.addSandbox("living", { cached: true });
    await startProcessIn(node, living, ["setpriv", "--reuid=65534", "sleep", "infinity"]);
    const ghost = await network.addSandbox("ghost", { cached: true, cri: true });
    await deleteNetns(node, await network.addSandbox("dead", { cached: true }));
    await startStandInRuntime(node);
    await node.sh('ln -s "$1" /usr/local/bin/host-local-gc', EXECUTABLE);

    const libraries = toolLibrary().replace(partPath("tools"), partPath("systemd"));
    const env = (units) => ({
      LD_LIBRARY_PATH: `${libraries}:${libraries}/systemd`,
      SYSTEMD_UNIT_PATH: `/run/units:${EXAMPLES}/systemd:${partPath("systemd", units)}`,
      XDG_RUNTIME_DIR: "/run/user/0",
    });
    const units = fs.readdirSync(`${EXAMPLES}/systemd`);
    const verified = await node.run(partPath("systemd", "usr/bin/systemd-analyze"), ["verify", "--man=no", ...units], {
      env: env("lib/systemd/system"),
    });
    // A key that it does not know is only a warning.
    assert.deepEqual([verified.status, verified.stderr], [0, ""]);

    // A user instance: as PID 1, systemd would set the machine's sysctls.
    await node.sh("mkdir -p /run/systemd/system /run/user/0");
    node.write(
      "/run/units/test.target",
      `[Unit]\nWants=${units.filter((unit) => unit.endsWith(".service")).join(" ")}\n`,
    );
    await node.start(partPath("systemd", "lib/systemd/systemd"), ["--user", "--unit=test.target"], {
      env: env("usr/lib/systemd/user"),
    });
    await until("the sweep", () => node.list(network.folder).filter((name) => name.startsWith("10.")).length === 1);
    assert.deepEqual(await addressOwners(node), { [living.address]: ["living"] });
    assert.equal(node.exists(ghost.netns), false);

    const scrape = async () => (await node.run("busybox", ["wget", "-qO-", "http://127.0.0.1:9773/metrics"])).stdout;
    const served = await until("the metrics", scrape);
    for (const line of ['view_complete{network="pods"} 1', 'store_writable{network="pods"} 1', 'state="alive"} 1']) {
      assert.ok(served.includes(line), served);
    }
    const sandboxing = (unit) =>
      fs.readFileSync(`${EXAMPLES}/systemd/${unit}`, "utf8").match(/^(Private|Protect|Proc|Dynamic|Mount|\w*Paths).*/m);
    assert.deepEqual(
      units.flatMap((unit) => sandboxing(unit)?.[0] ?? []),
      [],
      "these make a namespace",
    );
  },
);
