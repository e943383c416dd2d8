// The chart, as the real Helm reads it. The soak installs it on a cluster.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import YAML from "yaml";
import { writeChart, writeOverlays } from "../../build/release/manifests.ts";
import { EXECUTABLE } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { partPath } from "../testbed/parts.js";
import { attempt, scratch, succeed } from "./workshop.js";

const HELM = partPath("helm", "bin/helm");
const IMAGE = { repository: "registry.example/pods/ipam", version: "7.8.9-dev.g012345678901" };
const ALL_MONITORING = { metrics: { serveCluster: true }, podMonitor: { enabled: true }, alerts: { enabled: true } };

/** Each overlay, with the values and the version of Kubernetes that must give the same objects. */
const OVERLAYS = {
  "daemonset/base": [{}],
  "daemonset/before-1.30": [{}, "v1.29.15+k3s1"],
  "daemonset/before-1.30-uninstall": [{ uninstall: true }, "v1.27.3-eks-1"],
  "daemonset/cluster-metrics": [{ metrics: { serveCluster: true } }],
  "daemonset/k3s": [{ platform: "k3s" }, "v1.30.0-rc.1+k3s1"],
  "daemonset/kube-flannel": [{ platform: "flannel" }],
  "daemonset/microk8s": [{ platform: "microk8s" }],
  "daemonset/settings": [{ settings: { gracePeriod: 600, reuse: "longest-idle" } }],
  "daemonset/uninstall": [{ uninstall: true, settings: { sticky: true } }],
  "prometheus-operator": [ALL_MONITORING],
};

const MISTAKES = [
  ["platform: k8s", /platform.*'k3s'/],
  ["platfrom: k3s", /'platfrom' not allowed/],
  ["settings: { gracePerod: 600 }", /'gracePerod' not allowed/],
  ["settings: { gracePeriod: -1 }", /gracePeriod.*minimum/],
  // Helm reads this word as false.
  ["settings: { reclaim: off }", /reclaim.*want string/],
  ["installFlags: [--dry-run]", /installFlags.*--dry-run/],
  [
    "{ platform: k3s, installFlags: [--cni-bin-dir=/opt, --as-host-local] }",
    /only one of these: k3s, --as-host-local$/m,
  ],
  ["image: { repository: 'registry.example/ipam:1' }", /image\/repository/],
  ["metrics: { port: 70000 }", /metrics\/port.*maximum/],
  ["podMonitor: { enabled: true }", /podMonitor.enabled needs metrics.serveCluster/],
];

const byKind = (text) =>
  Object.fromEntries(YAML.parseAllDocuments(text).map((each) => [each.get("kind"), each.toJS()]));

test("the chart", needs("helm", "kubectl"), async (t) => {
  const cwd = scratch(t);
  writeChart(`${cwd}/chart.tgz`, IMAGE);
  writeOverlays(`${cwd}/overlays.tar.gz`, IMAGE);
  succeed("tar", ["-xf", "overlays.tar.gz", "--strip-components=1"], { cwd });
  const options = { cwd, env: { HOME: cwd } };

  function render(values, kubernetes = "v1.34.3", namespace = "kube-system") {
    const args = ["template", "chart.tgz", "--values=-", `--kube-version=${kubernetes}`, `--namespace=${namespace}`];
    return byKind(succeed(HELM, args, { ...options, input: JSON.stringify(values) }));
  }

  await t.test("passes Helm's strict lint", () => {
    fs.writeFileSync(`${cwd}/values.json`, JSON.stringify(ALL_MONITORING));
    assert.match(
      succeed(HELM, ["lint", "--strict", "--values=values.json", "chart.tgz"], options),
      / 0 chart.* failed/,
    );
  });

  await t.test("gives the same objects as each overlay", () => {
    const folders = fs.globSync("**/kustomization.yaml", { cwd }).map((file) => file.replace(/\/[^/]+$/, ""));
    assert.deepEqual(folders.sort(), Object.keys(OVERLAYS));
    for (const [overlay, [values, kubernetes]] of Object.entries(OVERLAYS)) {
      const built = succeed(partPath("kubectl", "bin/kubectl"), ["kustomize", overlay], options);
      assert.ok(built.includes(`image: ${IMAGE.repository}:${IMAGE.version}\n`), overlay);
      assert.deepEqual(render(values, kubernetes), byKind(built), overlay);
    }
  });

  await t.test("takes the values that no overlay has", () => {
    const values = {
      installFlags: ['--conflist=/etc/cni/net.d/a b: "{{ c }}".conflist'],
      settings: { exclude: ["10.1.0.4", "10.1.0.8/30"], lockTimeout: 1_000_000, reclaim: "off", sticky: false },
      image: { repository: "registry.example:5000/mine", tag: "1", pullSecrets: ["first", "second"] },
      nodeSelector: { pool: "edge" },
      metrics: { port: 9100, serveCluster: true },
      podMonitor: { enabled: true, labels: { release: "pods" } },
      alerts: { enabled: true, labels: { release: "rules" } },
    };
    const objects = render(values, undefined, "network");
    const { DaemonSet, PodMonitor, PrometheusRule } = objects;
    const { metadata, spec: pod } = DaemonSet.spec.template;
    const [{ args }] = pod.initContainers;
    assert.deepEqual(args, [
      ...[
        "install",
        ...values.installFlags,
        "--root",
        "/host",
        "--replace-settings",
        '--set=exclude=["10.1.0.4","10.1.0.8/30"]',
      ],
      ...["--set=lockTimeout=1000000", '--set=reclaim="off"', "--set=sticky=false"],
    ]);
    assert.deepEqual(pod.containers[2].args.slice(0, 2), ["mend", ...values.installFlags]);
    // The settings are judged before the help is shown.
    succeed(EXECUTABLE, [...args.filter((arg) => !["--root", "/host"].includes(arg)), "--help"]);
    for (const { image } of [...pod.initContainers, ...pod.containers]) {
      assert.equal(image, "registry.example:5000/mine:1");
    }
    assert.deepEqual(pod.imagePullSecrets, [{ name: "first" }, { name: "second" }]);
    assert.deepEqual(pod.nodeSelector, { "kubernetes.io/os": "linux", pool: "edge" });
    const metrics = pod.containers.find(({ name }) => name === "metrics");
    assert.deepEqual(
      [metrics.args.at(-1), metrics.ports[0].containerPort, metadata.annotations["prometheus.io/port"]],
      [":9100", 9100, "9100"],
    );
    assert.deepEqual([PodMonitor.metadata.labels.release, PrometheusRule.metadata.labels.release], ["pods", "rules"]);
    assert.deepEqual(PodMonitor.spec.namespaceSelector.matchNames, ["network"]);
    for (const object of Object.values(objects)) assert.equal(object.metadata.namespace, "network");
  });

  await t.test("refuses a mistake in the values, and names it", () => {
    for (const [input, message] of MISTAKES) {
      const { status, stderr } = attempt(HELM, ["template", "chart.tgz", "--values=-"], { ...options, input });
      assert.equal(status, 1, input);
      assert.match(stderr, message);
    }
  });
});
