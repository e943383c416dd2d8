// The Debian package: the command, the systemd units and the notices. Its scripts are beside this file.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { PLUGIN_FOLDERS } from "../../src/host/known-paths.ts";
import type { Architecture } from "../architectures.ts";
import { PROJECT } from "../project.ts";
import type { Component } from "../release/components.ts";
import { writeNotices } from "../release/notices.ts";
import { scratchFolder } from "../scratch.ts";

export const hasDpkgDeb = (): boolean => spawnSync("dpkg-deb", ["--version"]).status === 0;

/** For dpkg, "~" and not "-" marks a version that comes before its release. */
const controlFile = ({ debian }: Architecture, version: string, bytes: number): string => `Package: host-local-gc
Version: ${version.replaceAll("-", "~")}
Architecture: ${debian}
Maintainer: The host-local-gc project
Installed-Size: ${Math.ceil(bytes / 1024)}
Depends: libc6 (>= 2.28), libstdc++6, iproute2, mount, util-linux
Section: net
Priority: optional
Description: CNI IPAM plugin that takes back leaked pod addresses
 A drop-in replacement for the CNI plugin host-local. The package changes no
 network by itself: run "host-local-gc install" to switch a node.
`;

/** `inside` is what the executable contains. */
export function writeDeb(
  target: Architecture,
  version: string,
  executable: string,
  inside: readonly Component[],
  output: string,
): void {
  const root = scratchFolder();
  const folder = (name: string): string => {
    fs.mkdirSync(path.join(root, name), { recursive: true });
    return path.join(root, name);
  };
  fs.copyFileSync(executable, `${folder("usr/bin")}/host-local-gc`);
  fs.cpSync(path.join(PROJECT, "conf-examples/systemd"), folder("usr/lib/systemd/system"), { recursive: true });
  writeNotices(folder("usr/share/doc/host-local-gc"), inside);

  fs.writeFileSync(`${folder("DEBIAN")}/control`, controlFile(target, version, fs.statSync(executable).size));
  for (const script of ["postinst", "prerm", "postrm"]) {
    const text = fs.readFileSync(path.join(import.meta.dirname, script), "utf8");
    const filled = text.replace("@PLUGIN_FOLDERS@", PLUGIN_FOLDERS.join(" "));
    fs.writeFileSync(`${root}/DEBIAN/${script}`, filled, { mode: 0o755 });
  }
  // The modes must not depend on the umask of whoever builds.
  execFileSync("chmod", ["-R", "u=rwX,go=rX,a-s", root]);
  // Every dpkg reads gzip, and xz would add a minute to the build.
  execFileSync("dpkg-deb", ["--build", "--root-owner-group", "-Zgzip", "-z6", root, output], { stdio: "pipe" });
}
