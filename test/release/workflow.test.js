import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import YAML from "yaml";
import { EXECUTABLE } from "../testbed/disk.js";
import { needs } from "../testbed/needs.js";
import { partPath, PROJECT } from "../testbed/parts.js";
import { attempt, CLEAN_ENV, scratch, succeed } from "./workshop.js";

const WORKFLOW = fs.readFileSync(path.join(PROJECT, ".github/workflows/ci.yml"), "utf8");

function actionlint(input) {
  const shellcheck = `-shellcheck=${partPath("actionlint", "bin/shellcheck")}`;
  return attempt(partPath("actionlint", "bin/actionlint"), [shellcheck, "-"], { input });
}

test("actionlint accepts the workflow, and would not accept a mistake in it", needs("actionlint"), () => {
  const { status, stdout, stderr } = actionlint(WORKFLOW);
  assert.equal(status, 0, stdout + stderr);
  assert.match(actionlint(WORKFLOW.replace("needs: build", "needs: bild")).stdout, /"bild"/);
  assert.match(actionlint(WORKFLOW.replace('"$GITHUB_WORKSPACE"', "$GITHUB_WORKSPACE")).stdout, /SC2086/);
});

test("every file of a release is attested before it is published, and only that job can sign", () => {
  const { jobs, permissions } = YAML.parse(WORKFLOW);
  const { steps } = jobs.publish;
  const attesting = steps.findIndex(({ uses }) => uses?.startsWith("actions/attest-build-provenance@"));
  assert.deepEqual(steps[attesting].with, { "subject-checksums": "SHA256SUMS" });
  assert.ok(attesting < steps.findIndex(({ run }) => run?.startsWith("gh release create")));
  const signers = Object.keys(jobs).filter((name) => (jobs[name].permissions ?? permissions)["id-token"] === "write");
  assert.deepEqual([signers, jobs.publish.permissions.attestations], [["publish"], "write"]);
});

test("a release is built only after the tests, and only from the tag of the package's version", (t) => {
  const { jobs } = YAML.parse(WORKFLOW);
  assert.equal(jobs.test.steps.at(-1).run, ".ci/run");
  assert.deepEqual([jobs.build.needs, jobs.publish.needs], ["test", "build"]);
  const check = jobs.build.steps.find(({ run }) => run?.includes("GITHUB_REF_NAME")).run;
  const cwd = scratch(t);
  fs.mkdirSync(`${cwd}/dist/release`, { recursive: true });
  fs.symlinkSync(EXECUTABLE, `${cwd}/dist/release/host-local-gc-linux-x64`);
  const [, version] = succeed(EXECUTABLE, ["--version"]).split(" ");
  const statusFor = (tag) => attempt("sh", ["-ec", check], { cwd, env: { ...CLEAN_ENV, GITHUB_REF_NAME: tag } }).status;
  assert.deepEqual([statusFor(`v${version}`), statusFor("v0.0.0")], [0, 1]);
});

test("the image is pushed to the address that the chart was built for, which is the repository's own", (t) => {
  const { jobs, env } = YAML.parse(WORKFLOW);
  const folder = scratch(t);
  // These would reach a registry, so each only says how it was called.
  for (const program of ["npm", "docker", "helm", "skopeo"]) {
    fs.writeFileSync(`${folder}/${program}`, `#!/bin/sh\necho "${program} $* $HOST_LOCAL_GC_IMAGE"\n`, { mode: 0o755 });
  }
  const runner = { GITHUB_REPOSITORY: "OWNER/Repo", GITHUB_REF_NAME: "v1.2.3", GITHUB_OUTPUT: `${folder}/output` };
  fs.writeFileSync(`${folder}/digest`, "sha256:1");
  const runStep = (job, text) =>
    succeed("bash", ["-ec", jobs[job].steps.find(({ run }) => run?.includes(text)).run], {
      env: { ...env, ...runner, RUNNER_TEMP: folder, PATH: `${folder}:/usr/bin:/bin` },
    });
  const image = `${env.REGISTRY}/owner/repo`;
  assert.equal(runStep("build", "npm run image"), `npm run image ${image}`);
  const pushed = runStep("publish", "helm push");
  assert.ok(pushed.includes(` docker://${image}:1.2.3 `) && pushed.includes(` oci://${image}/charts`), pushed);
  assert.equal(fs.readFileSync(runner.GITHUB_OUTPUT, "utf8"), `image=${image}\ndigest=sha256:1\n`);
});

test("Dependabot watches each package.json, and the actions", () => {
  const { updates } = YAML.parse(fs.readFileSync(path.join(PROJECT, ".github/dependabot.yml"), "utf8"));
  const packages = fs.globSync(["package.json", "build/*/package.json"], { cwd: PROJECT });
  assert.deepEqual(
    updates.map((update) => `${update["package-ecosystem"]} ${update.directory}`).sort(),
    ["github-actions /", ...packages.map((file) => `npm ${path.dirname(`/${file}`)}`)].sort(),
  );
});

test("the acceptance run has a job for each platform, which installs that platform first", () => {
  const { strategy, steps } = YAML.parse(WORKFLOW).jobs.acceptance;
  assert.deepEqual(strategy.matrix.platform, ["microk8s", "k3s"]);
  assert.deepEqual(
    steps.flatMap((step) => step.if ?? []),
    strategy.matrix.platform.map((platform) => `matrix.platform == '${platform}'`),
  );
  const [, script, flag] = steps.at(-1).run.split(" ");
  fs.accessSync(path.join(PROJECT, script), fs.constants.X_OK);
  assert.ok(fs.readFileSync(path.join(PROJECT, script), "utf8").includes(`\nFLAG=${flag}\n`));
});
