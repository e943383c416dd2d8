// Debian's packages for either architecture, unpacked into a folder. It installs nothing and needs no root.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import type { Architecture } from "./architectures.ts";
import { scratchFolder } from "./scratch.ts";

const SUITE = "bookworm";
const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";

/** What Node links. */
export const NODE_LIBRARIES: readonly string[] = ["libc6", "libgcc-s1", "libstdc++6"];

const run = (program: string, args: readonly string[], cwd?: string): string =>
  execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe" });

/** The machine's own Debian mirrors, as lines for a sources.list. Empty where apt has none. */
export function debianSources(): string[] {
  if (!fs.existsSync(KEYRING)) return [];
  const uris = run("apt-get", ["update", "--print-uris"]);
  const source = (archive: string, suite: string): string[] => {
    const mirror = new RegExp(`^'(\\S+/${archive})/dists/`, "m").exec(uris)?.[1];
    return mirror === undefined ? [] : [`deb [signed-by=${KEYRING} check-valid-until=no] ${mirror} ${suite} main\n`];
  };
  const main = source("debian", SUITE);
  return main.length === 0 ? [] : [...main, ...source("debian-security", `${SUITE}-security`)];
}

function download({ debian }: Architecture, packages: readonly string[]): string[] {
  const sources = debianSources();
  if (sources.length === 0) throw new Error("this needs apt with a Debian source; run it on Debian, or in a container");
  const state = scratchFolder();
  fs.mkdirSync(`${state}/lists/partial`, { recursive: true });
  fs.writeFileSync(`${state}/sources.list`, sources.join(""));
  const settings = [
    `APT::Architecture=${debian}`,
    `APT::Architectures=${debian}`,
    "Acquire::Languages=none",
    "Acquire::Retries=3",
    "Debug::NoLocking=1",
    `Dir::Cache=${state}`,
    `Dir::Etc::SourceList=${state}/sources.list`,
    "Dir::Etc::SourceParts=-",
    `Dir::State::Lists=${state}/lists`,
    "Dir::State::status=/dev/null",
  ].flatMap((setting) => ["-o", setting]);
  run("apt-get", [...settings, "update", "--error-on=any"]);
  run("apt-get", [...settings, "download", ...packages], state);
  return fs.readdirSync(state).flatMap((file) => (file.endsWith(".deb") ? path.join(state, file) : []));
}

/** Each package's control file goes to var/lib/dpkg/status.d, which is where image scanners look. */
export function unpackPackages(architecture: Architecture, packages: readonly string[], folder: string): void {
  const statusFolder = path.join(folder, "var/lib/dpkg/status.d");
  fs.mkdirSync(statusFolder, { recursive: true });
  for (const archive of download(architecture, packages)) {
    run("dpkg-deb", ["--extract", archive, folder]);
    const name = run("dpkg-deb", ["--field", archive, "Package"]).trim();
    fs.writeFileSync(path.join(statusFolder, name), run("dpkg-deb", ["--field", archive]));
  }
  // An absolute link would lead out of the folder, to this machine's own libraries.
  for (const entry of fs.readdirSync(folder, { recursive: true, withFileTypes: true })) {
    const link = path.join(entry.parentPath, entry.name);
    const target = entry.isSymbolicLink() ? fs.readlinkSync(link) : "";
    if (!path.isAbsolute(target)) continue;
    fs.rmSync(link);
    fs.symlinkSync(path.relative(entry.parentPath, path.join(folder, target)), link);
  }
}
