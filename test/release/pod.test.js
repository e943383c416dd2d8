// What the DaemonSet's containers do on a node: /readyz, `mend`, and finding the node at /host.
import assert from "node:assert/strict";
import { test } from "node:test";
import { bootLayout, KubeFlannel, Microk8s, NEEDS, succeed } from "../install/layouts.js";
import { EXECUTABLE } from "../testbed/disk.js";
import { until } from "../testbed/node.js";

const FETCH = "fetch(process.argv[1]).then(async (reply) => console.log(reply.status, await reply.text()))";
const get = async (node, page) =>
  (await node.run(process.execPath, ["-e", FETCH, `http://127.0.0.1:9773${page}`])).stdout;

/** A pod with the node's processes, the node's root at /host, and no CNI files of its own. */
const IN_A_POD = `mkdir -p /run/pod; mount -t tmpfs tmpfs /run/pod; cd /run/pod; mkdir host
  mount --rbind / host
  for folder in proc dev usr bin sbin lib lib64; do [ ! -e /$folder ] || { mkdir $folder; mount --rbind /$folder $folder; }; done
  exec chroot . "/host$0" "$@"`;

test("/readyz says whether a new pod would get its address from the plugin", NEEDS, async (t) => {
  const layout = await bootLayout(t, Microk8s);
  const { node } = layout;
  const server = await node.start(EXECUTABLE, ["metrics", "--listen", "127.0.0.1:9773"]);
  const answers = (pattern) => until(`${pattern}`, async () => pattern.test(await get(node, "/readyz")));

  await answers(/^503 not ready: the runtime does not call host-local-gc$/m);
  assert.match(await get(node, "/healthz"), /^200 ok$/m);
  await succeed(node, "install");
  await layout.addPod();
  await answers(/^200 ready$/m);

  await node.sh("mount --bind -o ro /var/lib/cni /var/lib/cni");
  await answers(/^503 .*the leases of microk8s-flannel-network in \/var\/lib\/cni\/networks cannot be written/);
  await node.sh("umount /var/lib/cni");

  const conflist = JSON.parse(node.read(layout.live));
  conflist.plugins[0].ipam.gracePeriod = "soon";
  node.write(layout.live, conflist);
  await answers(/^503 .*gracePeriod/);
  layout.regenerate();

  await node.sh(': >"$1"', layout.executable);
  await answers(/^503 .*host-local-gc does not run/);
  await node.sh('rm "$1"', layout.executable);
  await answers(/^503 .*has no executable host-local-gc/);

  await server.signal("SIGTERM");
  assert.match((await server.exited).stderr, /not ready: the runtime does not[^]*: ready\n[^]*cannot be written/);
});

test("mend installs again, with the settings, whenever the install is undone", NEEDS, async (t) => {
  const layout = await bootLayout(t, Microk8s);
  const { node } = layout;
  const stockTemplate = node.read(layout.template);
  await succeed(node, "install", "--set", "gracePeriod=600");
  const installed = await layout.snapshot();
  const { status, stdout, stderr } = await node.command("mend");
  assert.deepEqual({ status, stdout, stderr }, { status: 0, stdout: "", stderr: "" });

  node.write(layout.template, stockTemplate);
  layout.regenerate();
  await node.sh('mount --bind -o ro "$1" "$1"', layout.template);
  const refused = await node.command("mend");
  assert.equal(refused.status, 1);
  assert.match(refused.stderr, /because the runtime does not call host-local-gc\n.*cannot update/);
  await node.sh('umount "$1"', layout.template);

  const mender = await node.start(EXECUTABLE, ["mend", "--every", "1"]);
  await until("the config to be mended", async () => (await layout.snapshot()) === installed);
  await node.sh('rm "$1"', layout.executable);
  await until("the executable to be mended", async () => (await layout.snapshot()) === installed);
  await layout.assertStartsPods();
  await mender.signal("SIGTERM");
  assert.equal((await mender.exited).status, 0);
});

test("in a pod, a command with no --root sees the node, or names the flag", NEEDS, async (t) => {
  const layout = await bootLayout(t, KubeFlannel);
  const { address } = await layout.addPod();
  const list = (script) => layout.node.run("unshare", ["-m", "sh", "-ec", script, EXECUTABLE, "list"]);
  const { stdout, stderr } = await list(IN_A_POD);
  assert.ok(stdout.includes(`${address} `), stdout + stderr);
  assert.doesNotMatch(stderr, /--root/);
  // A /host that is not PID 1's root is some other folder.
  const other = await list(
    IN_A_POD.replace(
      "mount --rbind / host",
      'mkdir -p "host${0%/*}" host/var/lib; cp -a /var/lib/cni host/var/lib; mount --bind "${0%/*}" "host${0%/*}"',
    ),
  );
  assert.match(other.stdout, /No networks found/);
  assert.match(other.stderr, /add --root \/host$/m);
});
