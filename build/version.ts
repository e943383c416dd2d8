// What a build is called. package.json has the number, and only the unchanged commit of its tag gets that number alone.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import * as z from "zod/mini";
import { PROJECT } from "./project.ts";

export interface BuildName {
  /** package.json's, as in "0.2.0". */
  readonly release: string;
  /** "0.2.0", "0.2.0-dev.gCOMMIT" or "0.2.0-dev.gCOMMIT.editHASH". Each is valid for Helm and as an image's tag. */
  readonly version: string;
  readonly commit: string;
}

interface Source {
  readonly commit: string | undefined;
  /** Whether the release's tag is on that commit. */
  readonly isTagged: boolean;
  /** All that differs from the commit, as text. */
  readonly edits: string;
}

const manifestSchema = z.object({ version: z.string() });

const readText = (project: string, file: string): string => fs.readFileSync(path.join(project, file), "utf8");

/** `git archive` fills this file in. npm takes a hosted git URL as such an archive, which has no .git. */
function archivedSource(project: string, tag: string): Source | undefined {
  const [, commit, described] = /^([0-9a-f]+) (.*)/.exec(readText(project, "build/commit.txt")) ?? [];
  if (commit === undefined) return undefined;
  return { commit, isTagged: described === tag, edits: "" };
}

function checkedOutSource(project: string, tag: string): Source {
  const git = (...args: string[]): string | undefined => {
    const { status, stdout } = spawnSync("git", args, { cwd: project, encoding: "utf8", maxBuffer: Infinity });
    return status === 0 ? stdout : undefined;
  };
  const newFiles = git("ls-files", "-z", "--others", "--exclude-standard", "src", "build")?.match(/[^\0]+/g) ?? [];
  const diff = git("diff", "--no-ext-diff", "--no-color", "HEAD") ?? "";
  return {
    commit: git("rev-parse", "HEAD"),
    isTagged: Boolean(git("tag", "--list", "--points-at=HEAD", tag)),
    edits: [diff, ...newFiles.map((file) => file + readText(project, file))].join(""),
  };
}

export function nameBuild(project: string = PROJECT): BuildName {
  const release = manifestSchema.parse(JSON.parse(readText(project, "package.json"))).version;
  const source = archivedSource(project, `v${release}`) ?? checkedOutSource(project, `v${release}`);
  const commit = source.commit?.slice(0, 12) ?? "unknown";
  const edit = source.edits && `.edit${createHash("sha256").update(source.edits).digest("hex").slice(0, 8)}`;
  const isRelease = source.isTagged && edit === "";
  return { release, version: isRelease ? release : `${release}-dev.g${commit}${edit}`, commit };
}
