// Where a release is written, and the checksums of what is there.
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { ARCHITECTURES, debName, executableName, portableName } from "../architectures.ts";
import { PROJECT } from "../project.ts";
import { NOTICES } from "./notices.ts";

export const IMAGE_ARCHIVE = "host-local-gc-image.tar";
export const CHART = "host-local-gc-chart.tgz";
export const OVERLAYS = "host-local-gc-manifests.tar.gz";
export const SBOM = "host-local-gc.cdx.json";
const CHECKSUMS = "SHA256SUMS";
const FILES = [
  ...[executableName, portableName, debName].flatMap((nameOf) => ARCHITECTURES.map(nameOf)),
  IMAGE_ARCHIVE,
  CHART,
  OVERLAYS,
  SBOM,
  NOTICES,
];

export const releaseFolder = (named: string | undefined): string =>
  path.resolve(named ?? path.join(PROJECT, "dist/release"));

/** Leaves out who built an archive, and when. */
export const TAR_FLAGS = [
  "--sort=name",
  "--mtime=@0",
  "--owner=0",
  "--group=0",
  "--numeric-owner",
  "--mode=a-s,u+rw,go=u,go-w",
];

export const sha256 = (bytes: Buffer): string => createHash("sha256").update(bytes).digest("hex");

/** So that nothing of an earlier release passes for a part of this one. */
export function clearRelease(folder: string): void {
  fs.mkdirSync(folder, { recursive: true });
  for (const file of [...FILES, CHECKSUMS]) fs.rmSync(path.join(folder, file), { force: true });
}

/** In the form that `sha256sum --check` reads. */
export function writeChecksums(folder: string): void {
  const present = FILES.filter((file) => fs.existsSync(path.join(folder, file)));
  const lines = present.map((file) => `${sha256(fs.readFileSync(path.join(folder, file)))}  ${file}\n`);
  fs.writeFileSync(path.join(folder, CHECKSUMS), lines.join(""));
}
