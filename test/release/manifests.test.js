// Every manifest, as the real kubectl reads it. The soak applies them to a cluster.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import YAML from "yaml";
import { EXECUTABLE } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { partPath } from "../testbed/parts.js";
import { DAEMONSET, RELEASE, succeed } from "./workshop.js";

const SERVING = ["sweep", "metrics", "mend"];
const OVERLAYS = {
  base: { first: ["install"], running: SERVING },
  "before-1.30": { first: ["install"], running: SERVING },
  "before-1.30-uninstall": { first: ["uninstall"], running: ["metrics"] },
  "cluster-metrics": { first: ["install"], running: SERVING, listen: ":9773" },
  k3s: { first: ["install", "k3s"], running: SERVING },
  "kube-flannel": { first: ["install", "flannel"], running: SERVING },
  microk8s: { first: ["install", "microk8s"], running: SERVING },
  settings: { first: ["install"], running: SERVING, last: ["--set=gracePeriod=600", '--set=reuse="longest-idle"'] },
  uninstall: { first: ["uninstall"], running: ["metrics"] },
};

test("every folder of manifests is tested here", () => {
  assert.deepEqual(fs.readdirSync(DAEMONSET).sort(), Object.keys(OVERLAYS));
});

for (const [overlay, { first, running, last = [], listen = "127.0.0.1:9773" }] of Object.entries(OVERLAYS)) {
  test(`${overlay} is one DaemonSet that sees the node, and is not privileged`, needs("kubectl"), () => {
    const text = succeed(partPath("kubectl", "bin/kubectl"), ["kustomize", path.join(DAEMONSET, overlay)]);
    const { kind, spec } = YAML.parse(text);
    const { metadata, spec: pod } = spec.template;
    const containers = [...pod.initContainers, ...pod.containers];
    assert.equal(kind, "DaemonSet");
    assert.deepEqual([pod.hostNetwork, pod.hostPID, pod.automountServiceAccountToken], [true, true, false]);
    assert.deepEqual(pod.initContainers[0].args, [
      ...first,
      "--root",
      "/host",
      ...(first[0] === "install" ? ["--replace-settings"] : []),
      ...last,
    ]);
    assert.deepEqual(
      pod.containers.map(({ args }) => args[0]),
      running,
    );
    const { args: serving, readinessProbe } = pod.containers.find(({ name }) => name === "metrics");
    assert.deepEqual(serving.slice(-2), ["--listen", listen]);
    const [verb, ...site] = first;
    const probed = verb === "install" ? "/readyz" : "/healthz";
    assert.deepEqual(readinessProbe.httpGet, { host: "127.0.0.1", path: probed, port: "metrics" });
    if (verb === "install") {
      assert.deepEqual(pod.containers[2].args, ["mend", ...site, "--root", "/host", "--every", "30"]);
    }
    assert.equal(metadata.annotations?.["prometheus.io/scrape"], listen === ":9773" ? "true" : undefined);
    // An old API server refuses the field, and each refuses an annotation for a container that is not there.
    const isOld = overlay.startsWith("before-1.30");
    assert.deepEqual(pod.securityContext.appArmorProfile, isOld ? undefined : { type: "Unconfined" });
    assert.deepEqual(
      Object.keys(metadata.annotations ?? {}).flatMap((key) => /apparmor.*\/(.*)/.exec(key)?.[1] ?? []),
      isOld ? containers.map(({ name }) => name).sort() : [],
    );

    for (const { image, args, securityContext, volumeMounts } of containers) {
      assert.equal(image, `localhost/host-local-gc:${RELEASE}`);
      assert.equal(securityContext.privileged, undefined);
      assert.deepEqual(securityContext.capabilities.drop, ["ALL"]);
      assert.equal(volumeMounts[0].mountPropagation, "HostToContainer");
      const help = succeed(EXECUTABLE, ["help", args[0]]);
      const flags = args.flatMap((arg) => /^--[\w-]+/.exec(arg) ?? []);
      for (const flag of flags) assert.ok(help.includes(`  ${flag} `), flag);
    }
    // The settings are judged before the help is shown.
    succeed(EXECUTABLE, ["install", ...last, "--help"]);
  });
}
