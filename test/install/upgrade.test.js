// From what the earlier releases' `install` left on a node, as test/fixtures/record-installs.js has recorded it.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { EXECUTABLE, PLUGIN_FOLDER } from "../testbed/disk.js";
import {
  bareNode,
  bootLayout,
  COMMAND,
  K3s,
  KubeFlannel,
  LAYOUTS,
  NEEDS,
  otherBuild,
  SETTINGS,
  succeed,
} from "./layouts.js";

const RECORDED = JSON.parse(fs.readFileSync(new URL("../fixtures/earlier-installs.json", import.meta.url), "utf8"));
/** Both call themselves 0.1.0. The first has no `--set`, and makes no link on k3s. */
const [FIRST, SECOND] = ["882c1801e4b8", "dedbe7a08ea3"];
const OWN = "/etc/rancher/k3s/mine.json";

const withMtu = (text) => text.replace('"hairpinMode"', '"mtu":1400,"hairpinMode"');
const withKey = (text) => text.replace('"type": "host-local-gc"', '$&, "sticky": true');

async function installEarlier({ node, executable, constructor }, release) {
  for (const [file, { text, link }] of Object.entries(RECORDED[`${release} ${constructor.platform}`])) {
    if (link === undefined) node.write(file, text);
    else await node.sh('ln -s "$1" "$2"', link, file);
  }
  await node.sh('mv "$1" "$2"', await otherBuild(node, "earlier"), executable);
}

async function earlierNode(t, Kind, release) {
  const layout = await bootLayout(t, Kind, { cniVersion: "0.3.1" });
  const pristine = await layout.snapshot();
  await installEarlier(layout, release);
  return { layout, node: layout.node, pristine };
}

for (const release of [FIRST, SECOND]) {
  for (const Kind of LAYOUTS) {
    test(`${Kind.platform}: what ${release} installed is upgraded, with a pod running`, NEEDS, async (t) => {
      const { layout, node, pristine } = await earlierNode(t, Kind, release);
      const pod = await layout.addPod();
      assert.deepEqual((await succeed(node, "install")).steps, []);
      await node.sh('cmp "$1" "$2"; cmp "$1" "$3"', EXECUTABLE, layout.executable, layout.called);
      assert.deepEqual((await succeed(node, "install")).changes, []);
      if (layout.takesName) assert.equal(await node.sh("grep -rls host-local-gc /etc/cni /etc/rancher || :"), "");
      if (Kind === K3s) assert.deepEqual(node.list(`${layout.home}/agent/etc/cni/net.d`), ["10-flannel.conflist"]);

      layout.regenerate();
      assert.equal(await layout.servingIpam(), "host-local-gc");
      const settings = layout.takesName ? SETTINGS : layout.live;
      if (release === SECOND) assert.match(node.read(settings), /"gracePeriod": 600/);
      await layout.removePod(pod);
      await succeed(node, "uninstall");
      assert.equal(await layout.snapshot(), pristine);
    });
  }

  test(`k3s: what ${release} installed is uninstalled with no trace`, NEEDS, async (t) => {
    const { layout, node, pristine } = await earlierNode(t, K3s, release);
    assert.deepEqual((await succeed(node, "uninstall")).steps, []);
    assert.equal(await layout.snapshot(), pristine);
  });
}

test("k3s: keys that were written into the copy move to the settings file", NEEDS, async (t) => {
  const { layout, node } = await earlierNode(t, K3s, SECOND);
  node.write(layout.copy, withKey(node.read(layout.copy)).replace("600", "900"));
  await succeed(node, "install");
  assert.deepEqual(JSON.parse(node.read(SETTINGS)), { gracePeriod: 900, sticky: true });
  assert.ok(!node.exists(layout.copy));
});

test("k3s: other edits of the copy, and of the drop-in, stay", NEEDS, async (t) => {
  const { layout, node } = await earlierNode(t, K3s, SECOND);
  const { copy, dropIn } = layout;
  const stock = node.read(copy);
  node.write(copy, withMtu(stock));
  assert.match((await succeed(node, "install")).steps[0], /may hold changes of yours/);
  layout.regenerate();
  assert.equal(node.read(layout.live), withMtu(layout.builtIn));
  assert.equal(await layout.servingIpam(), "host-local-gc");

  const other = await earlierNode(t, K3s, SECOND);
  other.node.write(dropIn, `${other.node.read(dropIn)}# why\ndebug: true\n`);
  await succeed(other.node, "install");
  assert.equal(other.node.read(dropIn), "# why\ndebug: true\n");
});

test("k3s: the operator's own conflist keeps its keys, and a link that leads nowhere goes", NEEDS, async (t) => {
  const { layout, node } = await earlierNode(t, K3s, SECOND);
  node.write(OWN, withKey(node.read(layout.copy)));
  await node.sh('rm "$1" "$2"', layout.copy, layout.dropIn);
  node.write(layout.configFile, `flannel-cni-conf: ${OWN}\n`);
  await succeed(node, "install");
  layout.regenerate();
  assert.deepEqual((await layout.loaded()).plugins[0].ipam, { sticky: true });
  assert.deepEqual(JSON.parse(node.read(SETTINGS)), { gracePeriod: 600 });
  assert.equal(await layout.servingIpam(), "host-local-gc");
});

test("flannel: a ConfigMap that names the plugin goes on working, and keeps the executable", NEEDS, async (t) => {
  const { layout, node } = await earlierNode(t, KubeFlannel, SECOND);
  layout.editConfigMap({ type: "host-local-gc" });
  assert.match((await succeed(node, "install")).steps[0], /ConfigMap still names host-local-gc/);
  layout.regenerate();
  assert.deepEqual((await succeed(node, "install")).changes, []);
  assert.deepEqual((await succeed(node, "uninstall")).neededBy, [layout.configMap]);
  layout.regenerate();
  await layout.assertStartsPods();
});

test("a copy that was put in /opt/host-local-gc by hand is renewed, and uninstalled", NEEDS, async (t) => {
  const node = await bareNode(t);
  const copy = "/opt/host-local-gc/host-local";
  await node.sh('install -D "$1" "$2"; ln -s "$2" "$3"', await otherBuild(node, "earlier"), copy, COMMAND);
  assert.equal((await succeed(node, "install")).executable, copy);
  await node.sh('cmp "$1" "$2"; cmp "$1" "$3"', EXECUTABLE, copy, COMMAND);
  assert.match((await node.command("metrics")).stdout, /^host_local_gc_in_use 1$/m);
  await succeed(node, "uninstall");
  await node.sh('cmp "$1/host-local" "$2"; [ ! -L "$3" ]', PLUGIN_FOLDER, copy, COMMAND);
});
