// The image's file system: the executable, the programs that it runs, and their libraries. There is no shell.
import fs from "node:fs";
import path from "node:path";
import { executableName } from "./architectures.ts";
import type { Architecture } from "./architectures.ts";
import { NODE_LIBRARIES, unpackPackages } from "./debian.ts";
import { NOTICES } from "./notices.ts";
import { scratchFolder } from "./scratch.ts";

export const ENTRYPOINT = "/usr/local/bin/host-local-gc";

const PACKAGES = [
  ...NODE_LIBRARIES,
  // The copyright files of GCC's libraries, and the licence texts that all of them refer to.
  ...["gcc-12-base", "base-files"],
  ...["iproute2", "libbpf1", "libbsd0", "libcap2", "libelf1", "libmd0", "libmnl0", "zlib1g"],
  ...["util-linux", "mount", "libblkid1", "libmount1", "libpcre2-8-0", "libselinux1"],
];

const KEPT = [
  /^(usr\/)?bin\/(ip|flock|nsenter|umount)$/,
  /^(usr\/)?lib(64|\/\w+-linux-gnu)?\/[^/]+\.so[.\d]*$/,
  /^(etc|usr\/lib)\/(os-release|debian_version|iproute2\/.+)$/,
  /^usr\/share\/(common-licenses\/.+|doc\/.+\/copyright)$/,
  /^var\/lib\/dpkg\/status\.d\//,
];

/** Returns the folder. `release` holds the executables. */
export function assembleImageFiles(architecture: Architecture, release: string): string {
  const [unpacked, root] = [scratchFolder(), scratchFolder()];
  const place = (file: string): string => {
    fs.mkdirSync(path.join(root, path.dirname(file)), { recursive: true });
    return path.join(root, file);
  };
  unpackPackages(architecture, PACKAGES, unpacked);
  for (const file of fs.readdirSync(unpacked, { recursive: true, encoding: "utf8" })) {
    const source = path.join(unpacked, file);
    if (KEPT.some((pattern) => pattern.test(file)) && !fs.lstatSync(source).isDirectory()) {
      fs.cpSync(source, place(file), { verbatimSymlinks: true });
    }
  }
  fs.copyFileSync(path.join(release, executableName(architecture)), place(ENTRYPOINT));
  // An artifact store may have dropped the mode on the way.
  fs.chmodSync(place(ENTRYPOINT), 0o755);
  fs.copyFileSync(path.join(release, NOTICES), place(`usr/share/doc/host-local-gc/${NOTICES}`));
  // `ip` looks for the node's namespaces here. A second mount of them would keep a fenced ghost's netns alive.
  fs.symlinkSync("/host/run/netns", place("run/netns"));
  fs.symlinkSync("/run", place("var/run"));
  return root;
}
