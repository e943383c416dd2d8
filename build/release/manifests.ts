// The overlays and the Helm chart of one build. Both are made from conf-examples, and both name that build's image.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import YAML from "yaml";
import { PROJECT } from "../project.ts";
import { scratchFolder } from "../scratch.ts";
import { chartValuesSchema } from "./chart-values.ts";
import { TAR_FLAGS } from "./folder.ts";

export interface Image {
  readonly repository: string;
  readonly version: string;
}

const EXAMPLES = path.join(PROJECT, "conf-examples");
/** The chart's templates read these files, and change in them only what the values ask for. */
const IN_THE_CHART = [
  "daemonset/base/daemonset.yaml",
  "prometheus-operator/podmonitor.yaml",
  "prometheus-operator/prometheusrule.yaml",
];

/** Keeps the comments. */
function editYaml(file: string, edit: (document: YAML.Document) => void): void {
  const document = YAML.parseDocument(fs.readFileSync(file, "utf8"));
  edit(document);
  fs.writeFileSync(file, document.toString());
}

/** Archives a copy of `source` under the folder name `name`, after `edit` has changed the copy. */
function archiveCopy(source: string, name: string, output: string, edit: (copy: string) => void): void {
  const parent = scratchFolder();
  fs.cpSync(source, path.join(parent, name), { recursive: true });
  edit(path.join(parent, name));
  execFileSync("tar", ["-czf", output, ...TAR_FLAGS, "-C", parent, name]);
}

export function writeOverlays(output: string, { repository, version }: Image): void {
  archiveCopy(EXAMPLES, "host-local-gc-manifests", output, (copy) =>
    editYaml(`${copy}/daemonset/base/kustomization.yaml`, (base) => {
      base.setIn(["images", 0, "newName"], repository);
      base.setIn(["images", 0, "newTag"], version);
    }),
  );
}

export function writeChart(output: string, { repository, version }: Image): void {
  archiveCopy(path.join(PROJECT, "build/chart"), "host-local-gc", output, (copy) => {
    for (const file of IN_THE_CHART) fs.cpSync(path.join(EXAMPLES, file), `${copy}/files/${path.basename(file)}`);
    fs.writeFileSync(`${copy}/values.schema.json`, JSON.stringify(chartValuesSchema(), undefined, 2));
    editYaml(`${copy}/values.yaml`, (values) => values.setIn(["image", "repository"], repository));
    editYaml(`${copy}/Chart.yaml`, (chart) => {
      chart.set("version", version);
      chart.set("appVersion", version);
    });
  });
}
