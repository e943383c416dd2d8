// How the cluster's programs are started on this node: as they run now, and as their files will start them next.
import fs from "node:fs";
import path from "node:path";
import { parseArgsFile } from "./formats/flag-words.ts";
import { parseManifest, type Container } from "./formats/manifest.ts";
import { readNodeFile } from "./conflists.ts";
import { bestEffort, listFolder, underRoot, unlessAbsent } from "../host/files.ts";
import { K3S_HOME, MICROK8S_HOME } from "../host/known-paths.ts";
import { trustedProcesses, type TrustedProcess } from "../host/proc/processes.ts";
import { sharesNetwork } from "../host/proc/trust.ts";

export const MICROK8S_ARGS = `${MICROK8S_HOME}/current/args`;

const MANIFEST_FOLDERS = [
  "/etc/kubernetes/manifests",
  ...[K3S_HOME, "/var/lib/rancher/rke2"].flatMap((home) => [`${home}/server/manifests`, `${home}/agent/pod-manifests`]),
];

export interface Launch {
  /** A file, or "the running NAME (process PID)". */
  readonly source: string;
  readonly pid?: number;
  readonly words: readonly string[];
  readonly variable: (name: string) => string | undefined;
}

const isProgram = (file: string, name: string): boolean =>
  path.basename(file.trim()).replace(/-(amd64|arm64|arm)$/, "") === name;

function runningLaunches(name: string, isWanted: (process: TrustedProcess) => boolean): Launch[] {
  return trustedProcesses((program) => isProgram(program, name))
    .filter(isWanted)
    .map(({ pid, words, variable }) => ({
      source: `the running ${name} (process ${pid})`,
      pid,
      words: words.slice(1),
      variable,
    }));
}

/** The node's own, which may say what to run and which config to obey. */
export const nodeLaunches = (name: string): Launch[] => runningLaunches(name, ({ trust }) => trust === "node");

/** Also those of pods on the node's network, such as flannel's. They are evidence for a finding, and no more. */
export const hostNetworkLaunches = (name: string): Launch[] =>
  runningLaunches(name, ({ pid }) => bestEffort(() => sharesNetwork(pid)) ?? false);

export function microk8sLaunches(root: string, name: string): Launch[] {
  const source = `${MICROK8S_ARGS}/${name}`;
  const text = unlessAbsent(() => readNodeFile(root, source));
  return text === undefined ? [] : [{ source, words: parseArgsFile(source, text), variable: () => undefined }];
}

/** microk8s keeps flannel's files when it runs Calico. */
export const microk8sRunsFlannel = (root: string): boolean =>
  !fs.existsSync(underRoot(root, `${MICROK8S_HOME}/current/var/lock/no-flanneld`));

export function manifestFiles(root: string, folders: readonly string[] = MANIFEST_FOLDERS, depth = 3): string[] {
  return folders.flatMap((folder) =>
    listFolder(underRoot(root, folder))
      .filter((name) => !name.startsWith("."))
      .sort()
      .flatMap((name) => {
        const file = `${folder}/${name}`;
        if (/\.(ya?ml|json)$/i.test(name)) return [file];
        return depth > 1 ? manifestFiles(root, [file], depth - 1) : [];
      }),
  );
}

/** Undefined unless the file has one of the words, so that the others' faults are left to their owners. */
export function readManifest(
  root: string,
  file: string,
  words: readonly string[],
): ReturnType<typeof parseManifest> | undefined {
  const text = unlessAbsent(() => readNodeFile(root, file)) ?? "";
  // The words of a UTF-16 file have NUL bytes in them.
  return words.some((word) => text.replaceAll("\0", "").includes(word)) ? parseManifest(file, text) : undefined;
}

function runs({ name, image, command }: Container, program: string): boolean {
  return [name, image?.replace(/@.*/, "").replace(/:[^/]*$/, ""), command?.[0]].some((text) =>
    isProgram(text ?? "", program),
  );
}

export function manifestLaunches(root: string, file: string, name: string): Launch[] {
  const containers = readManifest(root, file, [name])?.containers ?? [];
  return containers
    .filter((container) => runs(container, name))
    .map(({ command, args, env }) => ({
      source: file,
      words: [...(command ?? []), ...(args ?? [])].map((word) => word ?? ""),
      variable: (key) => env?.findLast((variable) => variable.name === key)?.value ?? undefined,
    }));
}
