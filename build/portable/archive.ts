// The portable archive: the executable, the tools that reclaiming runs, and every library of theirs.
// src/host/portable.ts shows the layout.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { BUILDS_FOLDER, LAUNCHER, LOADER } from "../../src/host/portable.ts";
import type { Architecture } from "../architectures.ts";
import { controlFileOf, unpackPackages } from "../debian/packages.ts";
import { debianComponent, type Component } from "../release/components.ts";
import { sha256, TAR_FLAGS } from "../release/folder.ts";
import { writeNotices } from "../release/notices.ts";
import { scratchFolder } from "../scratch.ts";
import { compileLauncher } from "./compile-launcher.ts";

const PROGRAM = "host-local-gc";

/** What is taken from each of Debian's packages. */
const TOOLS = { iproute2: ["bin/ip"], mount: ["bin/umount"], "util-linux": ["usr/bin/flock", "usr/bin/nsenter"] };
const LIBRARIES = {
  libc6: ["libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"],
  "libgcc-s1": ["libgcc_s.so.1"],
  "libstdc++6": ["libstdc++.so.6"],
  // For ip.
  libbpf1: ["libbpf.so.1"],
  libbsd0: ["libbsd.so.0"],
  libcap2: ["libcap.so.2"],
  libelf1: ["libelf.so.1"],
  libmd0: ["libmd.so.0"],
  libmnl0: ["libmnl.so.0"],
  zlib1g: ["libz.so.1"],
  // For umount and nsenter.
  libblkid1: ["libblkid.so.1"],
  libmount1: ["libmount.so.1"],
  "libpcre2-8-0": ["libpcre2-8.so.0"],
  libselinux1: ["libselinux.so.1"],
};
/** musl is inside the launchers. */
const CARRIED = [...Object.keys(TOOLS), ...Object.keys(LIBRARIES), "musl-dev"];
/** The copyright files of GCC's libraries and of musl, and the licence texts that all of them refer to. */
const FOR_THE_NOTICES = ["gcc-12-base", "musl", "base-files"];

/** The paths in a build, each with the file that goes there. */
function filesToCopy({ machine, loader }: Architecture, packages: string, executable: string): [string, string][] {
  const library = (name: string): string => {
    const file = `${packages}/lib/${machine}-linux-gnu/${name}`;
    return fs.existsSync(file) ? file : `${packages}/usr/lib/${machine}-linux-gnu/${name}`;
  };
  const [tools, libraries] = [Object.values(TOOLS).flat(), Object.values(LIBRARIES).flat()];
  return [
    [`libexec/${PROGRAM}`, executable],
    ...tools.map((file): [string, string] => [`libexec/${path.basename(file)}`, path.join(packages, file)]),
    [LOADER, library(loader)],
    ...libraries.map((name): [string, string] => [`lib/${name}`, library(name)]),
    // For image scanners.
    ["debian/os-release", `${packages}/usr/lib/os-release`],
    ...CARRIED.map((name): [string, string] => [`debian/status.d/${name}`, controlFileOf(packages, name)]),
  ];
}

/** By its content, so that an upgrade never writes into a build that is in use. */
function nameOf(build: string): string {
  const files = fs
    .readdirSync(build, { recursive: true, encoding: "utf8" })
    .filter((file) => fs.statSync(path.join(build, file)).isFile());
  const hashes = files.sort().map((file) => `${sha256(fs.readFileSync(path.join(build, file)))} ${file}\n`);
  return sha256(Buffer.from(hashes.join(""))).slice(0, 16);
}

/** `inside` is what the executable contains. Returns what the archive adds to that. */
export function writePortableArchive(
  target: Architecture,
  executable: string,
  inside: readonly Component[],
  output: string,
): Component[] {
  const [packages, top] = [scratchFolder(), scratchFolder()];
  unpackPackages(target, [...CARRIED, ...FOR_THE_NOTICES], packages);
  const draft = path.join(top, BUILDS_FOLDER, "draft");
  for (const [file, source] of filesToCopy(target, packages, executable)) {
    fs.cpSync(fs.realpathSync(source), path.join(draft, file));
  }
  fs.mkdirSync(`${draft}/bin`);
  for (const program of fs.readdirSync(`${draft}/libexec`)) {
    compileLauncher(target, packages, { build: "..", program }, `${draft}/bin/${program}`);
  }
  const added = CARRIED.map((name) => debianComponent(packages, name));
  writeNotices(draft, [...inside, ...added]);

  const build = path.join(BUILDS_FOLDER, nameOf(draft));
  fs.renameSync(draft, path.join(top, build));
  compileLauncher(target, packages, { build, program: PROGRAM }, path.join(top, build, LAUNCHER));
  fs.copyFileSync(path.join(top, build, LAUNCHER), path.join(top, PROGRAM));
  // The launcher comes last, so that it works from the moment that it is unpacked.
  execFileSync("tar", ["-czf", output, ...TAR_FLAGS, "-C", top, BUILDS_FOLDER, PROGRAM]);
  return added;
}
