// The steps by hand, taken from each platform's page.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { EXECUTABLE } from "../testbed/disk.js";
import { PROJECT } from "../testbed/parts.js";
import { bootLayout, K3s, KubeFlannel, Microk8s, NEEDS, succeed } from "./layouts.js";

for (const [page, Kind] of Object.entries({ microk8s: Microk8s, k3s: K3s, "kube-flannel": KubeFlannel })) {
  test(`docs/${page}.md: the steps by hand do all that install does, and uninstall undoes them`, NEEDS, async (t) => {
    const layout = await bootLayout(t, Kind);
    const { node } = layout;
    const text = fs.readFileSync(path.join(PROJECT, `docs/${page}.md`), "utf8");
    const [placing, copying] = Array.from(
      text.split("## By hand")[1].matchAll(/```sh\n([^`]*)```/g),
      (match) => match[1],
    );
    const line = /```json\n *(.*)/.exec(text)[1];

    await node.sh('cp "$1" /var/tmp/host-local-gc', EXECUTABLE);
    assert.match(await node.sh(`cd /var/tmp\n${placing}`), /supportedVersions/);
    for (const file of [layout.template, layout.configMap, layout.live].filter(Boolean)) {
      node.write(file, node.read(file).replace(/"type": ?"flannel",/, `$&\n${line}`));
    }
    if (Kind === K3s) await node.sh(`K3S=${layout.home}\n${copying}`);
    layout.regenerate();

    assert.equal(layout.ipam(), "host-local-gc");
    await layout.assertStartsPods();
    assert.deepEqual((await succeed(node, "install")).changes, []);
    if (Kind === KubeFlannel) layout.editConfigMap();
    await succeed(node, "uninstall");
    layout.regenerate();
    assert.equal(layout.ipam(), "host-local");
    assert.ok(!node.exists(layout.executable));
  });
}
