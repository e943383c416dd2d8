// strace kills the command, or fails its call, at every step that changes a file.
import assert from "node:assert/strict";
import { test } from "node:test";
import { EXECUTABLE } from "../testbed/disk.js";
import { IS_SOAK, SEED } from "../testbed/needs.js";
import { until } from "../testbed/node.js";
import { bootLayout, K3s, KubeFlannel, LAYOUTS, Microk8s, NEEDS, otherBuild, succeed } from "./layouts.js";

// A file changes under its real name only at these. The soak also stops at each folder, and inside each draft.
const CALLS = `/^(rename|link|unlink${IS_SOAK ? "|mkdir|rmdir|write|fchown|fchmod|fsync" : ""})(at2?)?$`;
const FAULTS = ["signal=KILL", "error=ENOSPC"];
const TRACE = "/var/tmp/trace";
const FOLDERS =
  "/etc/cni /etc/host-local-gc /etc/rancher /opt/cni /var/snap /var/lib/rancher /var/lib/host-local-gc /usr/local/bin";

/** Resolves to the function that puts the node's files back as they are now. */
async function checkpoint(node) {
  const saved = "$folder.saved";
  await node.sh(`for folder in ${FOLDERS}; do [ ! -d $folder ] || cp -a $folder ${saved}; done`);
  return () =>
    node.sh(`for folder in ${FOLDERS}; do rm -rf $folder; [ ! -d ${saved} ] || cp -a ${saved} $folder; done`);
}

/** Runs the command to its end, and resolves to the calls by which it changed files. */
async function stepsOf(node, command) {
  await node.sh('strace -qq -y -o "$1" -e trace="$2" "$3" "$4"', TRACE, CALLS, EXECUTABLE, command);
  const calls = Array.from(
    node.read(TRACE).matchAll(/^(\w+)\((?:AT_FDCWD\S* )?(?:"|\d+<)(\/(?:etc|opt|usr|var)[^">]*)/gm),
  );
  return calls.map(([, call, file], index) => ({
    call,
    file,
    nth: calls.slice(0, index + 1).filter((other) => other[1] === call && other[2] === file).length,
  }));
}

function runWithFault(node, { call, file, nth }, fault, ...command) {
  const args = ["-qq", "-o", TRACE, "-P", file, "-e", `inject=${call}:${fault}:when=${nth}`];
  return node.run("strace", [...args, ...command]);
}

// One platform on which the name is taken, and one whose configs are edited.
for (const Kind of IS_SOAK ? LAYOUTS : [K3s, Microk8s]) {
  for (const command of ["install", "uninstall"]) {
    test(`${Kind.platform}: pods start wherever ${command} stops, and a second run finishes it`, NEEDS, async (t) => {
      const layout = await bootLayout(t, Kind);
      const { node } = layout;
      await node.sh("mount -t tmpfs tmpfs /usr/local && mkdir /usr/local/bin");
      if (command === "uninstall") await succeed(node, "install");
      const rewind = await checkpoint(node);
      const steps = await stepsOf(node, command);
      assert.ok(steps.some(({ call }) => call.startsWith("rename")));
      // The receipt's own folder, and the folders that a lost receipt would have named, may be left empty.
      const files = async () =>
        (await layout.snapshot()).replace(/^\S+ d .*\n?/gm, "").replace(/^.*install\.json.*\n?/gm, "");
      const finished = await files();

      for (const [index, step] of steps.entries()) {
        for (const fault of IS_SOAK ? FAULTS : [FAULTS[(index + SEED) % FAULTS.length]]) {
          const where = `${fault} at ${JSON.stringify(step)}`;
          await rewind();
          const { status, stderr } = await runWithFault(node, step, fault, EXECUTABLE, command);
          assert.match(node.read(TRACE), /INJECTED|killed by SIGKILL/, where);
          if (fault !== "signal=KILL" && status !== 0) assert.match(stderr, /cannot \w+ \/.*free some space/, where);

          await layout.assertStartsPods();
          const live = node.read(layout.live);
          layout.regenerate();
          await layout.assertStartsPods();
          node.write(layout.live, live);

          await succeed(node, command);
          assert.equal(await files(), finished, where);
        }
      }
      t.diagnostic(`${steps.length} steps`);
    });
  }
}

test("an upgrade that is killed, or finds the disk full, leaves the old executable", NEEDS, async (t) => {
  const layout = await bootLayout(t, K3s);
  const { node, pluginFolder } = layout;
  await succeed(node, "install");
  const [installed, newer] = [await layout.snapshot(), await otherBuild(node, "newer")];
  const step = { call: "write", file: `${pluginFolder}/.host-local-gc.host-local-gc-draft`, nth: 1 };

  assert.equal((await runWithFault(node, step, "error=ENOSPC", newer, "install")).status, 1);
  assert.equal(await layout.snapshot(), installed);
  await runWithFault(node, step, "signal=KILL", newer, "install");
  assert.ok(node.exists(step.file));
  await layout.assertStartsPods();
  await succeed(node, "install");
  assert.equal(await layout.snapshot(), installed);
});

test("a conflist that changes during the install is not overwritten", NEEDS, async (t) => {
  const layout = await bootLayout(t, KubeFlannel);
  const { node, live } = layout;
  const draft = "/etc/cni/net.d/.10-flannel.conflist.host-local-gc-draft";
  const running = runWithFault(
    node,
    { call: "fsync", file: draft, nth: 1 },
    "signal=STOP",
    EXECUTABLE,
    "install",
    "--conflist",
    live,
  );
  await until("install to stop", () => node.exists(TRACE) && node.read(TRACE).includes("stopped by SIGSTOP"));
  const theirs = node.read(live).replace("cbr0", "cbr1");
  node.write(live, theirs);
  const pid = await node.sh("grep -lx host-local-gc /proc/[0-9]*/comm | cut -d/ -f3 | tail -1");
  await node.kill(Number(pid), "SIGCONT");

  assert.match((await running).stderr, /cannot update \S+: something else has just changed it/);
  assert.equal(node.read(live), theirs);
});

test("installs and uninstalls at the same time take turns", NEEDS, async (t) => {
  const layout = await bootLayout(t, K3s);
  await Promise.all(
    ["install", "uninstall", "install", "install", "uninstall"].map((command) => succeed(layout.node, command)),
  );
  assert.equal(layout.node.exists(layout.executable), layout.ipam() === "host-local-gc");
  layout.regenerate();
  await layout.assertStartsPods();
});
