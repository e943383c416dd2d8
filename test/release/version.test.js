// What a build is called, in a small repository of the test's own.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { nameBuild } from "../../build/version.ts";
import { PROJECT } from "../testbed/parts.js";
import { gitIn, scratch, succeed } from "./workshop.js";

const BASE = "conf-examples/daemonset/base/kustomization.yaml";

function repository(t) {
  const folder = scratch(t);
  for (const file of ["package.json", ".gitattributes", BASE]) fs.cpSync(`${PROJECT}/${file}`, `${folder}/${file}`);
  const write = (file, text) => {
    fs.mkdirSync(path.dirname(`${folder}/${file}`), { recursive: true });
    fs.writeFileSync(`${folder}/${file}`, text);
  };
  write("build/commit.txt", "$Format:%H %(describe:tags)$\n");
  write("src/main.ts", "first");
  succeed("npm", ["version", "--no-git-tag-version", "7.8.9"], { cwd: folder });
  const git = gitIn(folder);
  git("init");
  git("add", "--all");
  git("commit", "--message=First");
  return { folder, git, write };
}

const versionOf = (folder) => nameBuild(folder).version;

test("only the unchanged commit of the tag has the release's version, and no two builds share one", (t) => {
  const { folder, git, write } = repository(t);
  assert.match(fs.readFileSync(`${folder}/${BASE}`, "utf8"), /^ {4}newTag: 7\.8\.9$/m);
  const untagged = `7.8.9-dev.g${git("rev-parse", "--short=12", "HEAD")}`;
  assert.equal(versionOf(folder), untagged);

  git("tag", "--annotate", "--message=Release", "v7.8.9");
  write("my-values.yaml", "This file is in no build.");
  assert.equal(versionOf(folder), "7.8.9");

  const later = [
    () => write("src/main.ts", "second"),
    () => write("src/main.ts", "third"),
    () => git("commit", "--all", "--message=Third"),
    () => write("src/new.ts", "first"),
    () => write("src/new.ts", "second"),
  ].map((change) => {
    change();
    return versionOf(folder);
  });
  assert.equal(new Set(later).size, 5, `${later}`);
  for (const version of later) assert.match(version, /^7\.8\.9-dev\.g[0-9a-f]{12}(\.edit[0-9a-f]{8})?$/);
});

test("an archive of a commit has the version of that commit", (t) => {
  const { folder, git } = repository(t);
  for (const change of [["status"], ["tag", "v7.8.9"], ["commit", "--allow-empty", "--message=Next"]]) {
    git(...change);
    const unpacked = scratch(t);
    git("archive", `--output=${unpacked}/source.tar`, "HEAD");
    succeed("tar", ["-xf", "source.tar"], { cwd: unpacked });
    assert.equal(versionOf(unpacked), versionOf(folder));
  }
});
