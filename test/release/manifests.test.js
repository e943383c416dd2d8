// Every manifest, as the real kubectl reads it. The soak applies them to a cluster.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import YAML from "yaml";
import { EXECUTABLE } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { partPath } from "../testbed/parts.js";
import { DAEMONSET, IMAGE, succeed } from "./workshop.js";

const SERVING = ["sweep", "metrics"];
const OVERLAYS = {
  base: { first: ["install"], running: SERVING },
  k3s: { first: ["install", "k3s"], running: SERVING },
  "kube-flannel": { first: ["install", "flannel"], running: SERVING },
  microk8s: { first: ["install", "microk8s"], running: SERVING },
  uninstall: { first: ["uninstall"], running: ["metrics"] },
};

test("every folder of manifests is tested here", () => {
  assert.deepEqual(fs.readdirSync(DAEMONSET).sort(), Object.keys(OVERLAYS));
});

for (const [overlay, { first, running }] of Object.entries(OVERLAYS)) {
  test(`${overlay} is one DaemonSet that sees the node, and is not privileged`, needs("kubectl"), () => {
    const text = succeed(partPath("kubectl", "bin/kubectl"), ["kustomize", path.join(DAEMONSET, overlay)]);
    const { kind, spec } = YAML.parse(text);
    const { metadata, spec: pod } = spec.template;
    const containers = [...pod.initContainers, ...pod.containers];
    assert.equal(kind, "DaemonSet");
    assert.deepEqual([pod.hostNetwork, pod.hostPID, pod.automountServiceAccountToken], [true, true, false]);
    assert.deepEqual(pod.initContainers[0].args, [...first, "--root", "/host"]);
    assert.deepEqual(
      pod.containers.map(({ args }) => args[0]),
      running,
    );
    // The API server refuses an annotation for a container that is not there.
    assert.deepEqual(
      Object.keys(metadata.annotations).flatMap((key) => /apparmor.*\/(.*)/.exec(key)?.[1] ?? []),
      containers.map(({ name }) => name).sort(),
    );

    for (const { image, args, securityContext, volumeMounts } of containers) {
      assert.equal(image, IMAGE);
      assert.equal(securityContext.privileged, undefined);
      assert.deepEqual(securityContext.capabilities.drop, ["ALL"]);
      assert.equal(volumeMounts[0].mountPropagation, "HostToContainer");
      const help = succeed(EXECUTABLE, ["help", args[0]]);
      for (const flag of args.filter((arg) => arg.startsWith("--"))) assert.ok(help.includes(`${flag} <`), flag);
    }
  });
}
