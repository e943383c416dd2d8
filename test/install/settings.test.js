// install --set
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  assertRefused,
  bootLayout,
  K3s,
  KubeFlannel,
  LAYOUTS,
  Microk8s,
  NEEDS,
  otherBuild,
  SETTINGS,
  succeed,
} from "./layouts.js";

const set = (...settings) => ["install", ...settings.flatMap((setting) => ["--set", setting])];
const ipamOf = async (layout) => (await layout.loaded()).plugins[0].ipam;

for (const Kind of LAYOUTS) {
  test(`${Kind.platform}: settings outlast a restart and an upgrade, and go with uninstall`, NEEDS, async (t) => {
    const layout = await bootLayout(t, Kind, { ignoresSetting: true });
    const { node } = layout;
    const pristine = await layout.snapshot();
    const inForce = async () =>
      layout.takesName ? { type: "host-local-gc", ...JSON.parse(node.read(SETTINGS)) } : ipamOf(layout);
    await succeed(node, ...set("gracePeriod=600", "reclaim=off", 'probe="never"'));
    assert.deepEqual(await inForce(), { type: "host-local-gc", gracePeriod: 600, reclaim: "off", probe: "never" });
    await succeed(node, ...set("reclaim=null", "probe=null", 'exclude=["10.1.42.2-10.1.42.9"]'));

    layout.regenerate();
    assert.deepEqual((await node.run(await otherBuild(node, "newer"), ["install", "--json"])).status, 0);
    assert.deepEqual(await inForce(), { type: "host-local-gc", gracePeriod: 600, exclude: ["10.1.42.2-10.1.42.9"] });
    const again = await succeed(node, ...set("gracePeriod=600"), "--dry-run");
    assert.deepEqual([again.steps, again.changes.filter(({ diff }) => diff)], [[], []]);
    const pod = await layout.addPod();
    assert.equal(pod.address, "10.1.42.10");
    await layout.removePod(pod);

    await succeed(node, "uninstall");
    assert.equal(await layout.snapshot(), pristine);
  });
}

test("an edit by hand beats an earlier setting, which returns only to a file written anew", NEEDS, async (t) => {
  const layout = await bootLayout(t, Microk8s);
  const { node, template } = layout;
  const stock = node.read(template);
  await succeed(node, ...set("gracePeriod=60"));
  node.write(template, node.read(template).replace('"gracePeriod": 60', '"GracePeriod": 30'));
  layout.regenerate();
  assert.deepEqual((await succeed(node, "install")).changes, []);
  await succeed(node, ...set("gracePeriod=20"));
  assert.deepEqual(await ipamOf(layout), { type: "host-local-gc", GracePeriod: 20 });

  node.write(template, stock);
  await succeed(node, "install");
  layout.regenerate();
  assert.deepEqual(await ipamOf(layout), { type: "host-local-gc", gracePeriod: 20 });
});

test("the settings file keeps the operator's keys, loses to the conflist, and must be valid", NEEDS, async (t) => {
  const layout = await bootLayout(t, KubeFlannel);
  const { node } = layout;
  node.write(SETTINGS, '{ "sticky": true,\n}');
  await assertRefused(layout, ["install"], /settings\.json, line 2: it is not valid JSON/);
  node.write(SETTINGS, '\uFEFF{\r\n"sticky": true, "Reclaim": "maybe"\r\n}\r\n');
  await assertRefused(layout, ["install"], /settings\.json: .*must be "on"/);

  layout.editConfigMap({ reclaim: "dry-run" });
  layout.regenerate();
  const { steps } = await succeed(node, ...set("reclaim=on"));
  assert.deepEqual(JSON.parse(node.read(SETTINGS)), { sticky: true, reclaim: "on" });
  assert.match(steps.join("\n"), /10-flannel\.conflist has "reclaim" too, which wins.*\n"reclaim" is "dry-run"/);
  assert.match((await succeed(node, "uninstall")).steps[0], /ignores "sticky" in \S+settings\.json/);
  assert.deepEqual(JSON.parse(node.read(SETTINGS)), { sticky: true });
});

test("a bad key or value is refused before anything is written", NEEDS, async (t) => {
  const layout = await bootLayout(t, K3s);
  const pristine = await layout.snapshot();
  for (const [setting, pattern] of [
    ["gracePeriod", /Write KEY=VALUE/],
    ["graceperiot=5", /no key "graceperiot"\. Did you mean gracePeriod\?/],
    ['dataDir="/x"', /no key "dataDir"\. The keys are .*reclaim/],
    ["reclaim=of", /reclaim: must be "on", "dry-run" or "off"/],
    ['reclaim="maybe"', /reclaim: must be "on", "dry-run" or "off"/],
    ['gracePeriod="5m"', /gracePeriod: must be of type number/],
    ['exclude=["10.0.0.300"]', /exclude\[0\]: invalid address/],
  ]) {
    const { status, stderr } = await layout.node.command(...set("lockTimeout=5", setting));
    assert.equal(status, 2, setting);
    assert.match(stderr, pattern);
  }
  assert.equal(await layout.snapshot(), pristine);
});

for (const Kind of [Microk8s, K3s]) {
  test(
    `${Kind.platform}: --replace-settings undoes its own earlier keys, and none that were set by hand`,
    NEEDS,
    async (t) => {
      const layout = await bootLayout(t, Kind, { ignoresSetting: true });
      const { node } = layout;
      const inForce = async () => (layout.takesName ? JSON.parse(node.read(SETTINGS)) : await ipamOf(layout));
      const keys = async () =>
        Object.keys(await inForce())
          .filter((key) => key !== "type")
          .sort();
      await succeed(node, ...set("gracePeriod=600", "reclaim=off", "sticky=true"), "--replace-settings");
      await succeed(node, ...set('exclude=["10.1.42.9"]', "sticky=true"));
      await succeed(node, ...set("gracePeriod=600"), "--replace-settings");
      assert.deepEqual(await keys(), ["exclude", "gracePeriod", "sticky"]);
      await succeed(node, "install", "--replace-settings");
      assert.deepEqual(await keys(), ["exclude", "sticky"]);
    },
  );
}
