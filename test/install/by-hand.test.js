// The steps by hand, taken from the docs.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { EXECUTABLE } from "../testbed/disk.js";
import { PROJECT } from "../testbed/parts.js";
import { bootLayout, changesOf, Microk8s, NEEDS, RECEIPT, succeed } from "./layouts.js";

test("docs/microk8s.md: the steps by hand do all that install does, and uninstall undoes them", NEEDS, async (t) => {
  const layout = await bootLayout(t, Microk8s);
  const { node } = layout;
  const text = fs.readFileSync(path.join(PROJECT, "docs/microk8s.md"), "utf8").split("## By hand")[1];
  const [placing, line] = [/```sh\n([^`]*)```/.exec(text)[1], /```json\n *(.*)/.exec(text)[1]];

  await node.sh('cp "$1" /var/tmp/host-local-gc', EXECUTABLE);
  assert.match(await node.sh(`cd /var/tmp\n${placing}`), /supportedVersions/);
  node.write(layout.template, node.read(layout.template).replace('"type": "flannel",', `$&\n${line}`));
  layout.regenerate();

  assert.equal(await layout.servingIpam(), "host-local-gc");
  const { changes } = await succeed(node, "install");
  assert.deepEqual(changesOf({ changes }), [`create ${RECEIPT}`]);
  await succeed(node, "uninstall");
  layout.regenerate();
  assert.equal(layout.ipam(), "host-local");
  assert.ok(!node.exists(layout.executable));
});
