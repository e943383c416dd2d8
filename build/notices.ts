// The licences of all that is inside an executable: the bundled libraries, and Node.
import fs from "node:fs";
import path from "node:path";
import type { Metafile } from "esbuild";
import * as z from "zod/mini";
import { PROJECT } from "./bundle.ts";

export const NOTICES = "THIRD-PARTY-NOTICES.txt";

const RULE = "=".repeat(80);
const manifestSchema = z.object({ name: z.string(), version: z.string(), license: z.string() });

const section = (title: string, text: string): string => `${RULE}\n${title}\n${RULE}\n\n${text.trim()}\n`;

function bundledPackages({ inputs }: Metafile): string[] {
  const folders = Object.keys(inputs).flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []);
  return [...new Set(folders)].sort().map((folder) => path.resolve(PROJECT, folder));
}

function libraryNotice(folder: string): string {
  const manifest = fs.readFileSync(path.join(folder, "package.json"), "utf8");
  const { name, version, license } = manifestSchema.parse(JSON.parse(manifest));
  const files = fs.readdirSync(folder).filter((file) => /^(licen[cs]e|copying|notice)/i.test(file));
  if (files.length === 0) throw new Error(`${name} is bundled, and there is no licence file in ${folder}`);
  const texts = files.map((file) => fs.readFileSync(path.join(folder, file), "utf8"));
  return section(`${name} ${version} (${license})`, texts.join("\n"));
}

/** The npm registry's build and nodejs.org's both keep it beside `bin`. */
function nodeNotice(base: string): string {
  const file = path.resolve(base, "../../LICENSE");
  if (!fs.existsSync(file)) throw new Error(`the licence of ${base} is not at ${file}; unpack the whole download`);
  return section("Node.js, and the libraries inside it", fs.readFileSync(file, "utf8"));
}

export function writeNotices(folder: string, metafile: Metafile, baseNodes: readonly string[]): void {
  const sections = new Set([...bundledPackages(metafile).map(libraryNotice), ...baseNodes.map(nodeNotice)]);
  const heading = "The host-local-gc executable contains the following software, under these licences.\n";
  fs.writeFileSync(path.join(folder, NOTICES), [heading, ...sections].join("\n"));
}
