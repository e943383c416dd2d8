// The Debian package, under the real dpkg. The node gets a /usr of its own, and an empty list of packages.
import assert from "node:assert/strict";
import { bootLayout, COMMAND, KubeFlannel } from "../install/layouts.js";
import { deleteNetns } from "../testbed/network.js";
import { succeed, VERSION } from "./workshop.js";

const PACKAGED = "/usr/bin/host-local-gc";
const UNITS = "host-local-gc-sweep.timer host-local-gc-metrics.service";
const PRIVATE_USR = `mkdir -p /var/usr/upper /var/usr/work /var/lib/dpkg /run/systemd/system
  mount -t overlay overlay -o lowerdir=/usr,upperdir=/var/usr/upper,workdir=/var/usr/work /usr
  rm -f "$1" "$2"
  touch /var/lib/dpkg/status`;

/** Its range has one address. */
async function debianNode(t, deb) {
  const layout = await bootLayout(t, KubeFlannel, { subnet: "10.1.42.1/30" });
  const { node } = layout;
  await node.sh(PRIVATE_USR, PACKAGED, COMMAND);
  // As PID 1, systemd would set the machine's sysctls, so this only notes what it is asked.
  node.write("/opt/tools/systemctl", '#!/bin/sh\necho "$*" >>/run/systemctl.log\n', { mode: 0o755 });
  const shell = (script, ...args) => node.sh(`PATH=/usr/local/bin:$PATH; ${script}`, ...args);
  return { layout, node, shell, installPackage: () => shell('dpkg --force-depends --install "$1"', deb) };
}

export async function testDeb(t, deb) {
  await t.test("the .deb sorts before its release, and all its files are root's", () => {
    const version = succeed("dpkg-deb", ["--field", deb, "Version"]);
    assert.equal(version.replace("~", "-"), VERSION);
    succeed("dpkg", ["--compare-versions", version, "le", VERSION.split("-")[0]]);
    for (const line of succeed("dpkg-deb", ["--contents", deb]).split("\n")) {
      assert.match(line, /^([d-]rwxr-xr-x|-rw-r--r--) root\/root /);
    }
  });

  await t.test("the .deb switches nothing, its command reclaims, and pods outlive its removal", async (t) => {
    const { layout, node, shell, installPackage } = await debianNode(t, deb);
    await deleteNetns(node, await layout.addPod());
    const before = await layout.snapshot();
    assert.match(await installPackage(), /run: sudo \/usr\/bin\/host-local-gc install$/m);
    assert.equal(await layout.snapshot(), before);
    assert.doesNotMatch(node.read("/run/systemctl.log"), /^(enable|start|restart)/m);
    for (const unit of UNITS.split(" ")) assert.ok(node.exists(`/usr/lib/systemd/system/${unit}`), unit);
    assert.match(node.read("/usr/share/doc/host-local-gc/THIRD-PARTY-NOTICES.txt"), /^node \d/m);

    await shell("host-local-gc install");
    const pod = await layout.addPod();

    // An upgrade. The command must be the package's, and not the older copy in the CNI folder.
    await installPackage();
    assert.equal(await shell("command -v host-local-gc"), PACKAGED);

    const [, wayBack] = /run: sudo (\S+) uninstall$/m.exec(await shell("dpkg --purge host-local-gc"));
    assert.equal(node.exists(PACKAGED), false);
    assert.ok(node.read("/run/systemctl.log").includes(`disable --now ${UNITS}\n`));
    await layout.removePod(pod);
    await layout.assertStartsPods();
    await shell('"$1" uninstall', wayBack);
    assert.equal(node.exists(layout.executable), false);
    await layout.assertStartsPods();
  });

  await t.test("a plugin that was linked to the .deb's file by hand outlives its removal", async (t) => {
    const { layout, node, shell, installPackage } = await debianNode(t, deb);
    await installPackage();
    await node.sh('ln -sfn "$1" "$2/host-local"', PACKAGED, layout.pluginFolder);
    const pod = await layout.addPod();

    await node.sh('mount --bind -o ro "$1" "$1"', layout.pluginFolder);
    await shell("! dpkg --remove host-local-gc");
    assert.ok(node.exists(PACKAGED), "the link could not become a copy");
    await node.sh('umount "$1"', layout.pluginFolder);

    await shell("dpkg --remove host-local-gc");
    assert.equal(node.exists(PACKAGED), false);
    await layout.removePod(pod);
    await layout.assertStartsPods();
  });
}
