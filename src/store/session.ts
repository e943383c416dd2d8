import type { Location, Network } from "../core/config.ts";
import type { Owner, Pod, ProcessIdentity, Sandbox } from "../core/lease.ts";
import type { ToolEnvironment } from "../core/setup.ts";
import type { Host } from "../host/host.ts";
import { Deadline } from "./lock/lock.ts";
import { storePaths, type StorePaths } from "./paths.ts";

/** One call's work on one network. */
export interface Session<Scope extends Location = Network> {
  readonly host: Host;
  readonly network: Scope;
  readonly paths: StorePaths;
  readonly deadline: Deadline;
  readonly log: (message: string) => void;
}

/** The ADD in hand. */
export interface Attachment extends Owner {
  readonly sandbox: Sandbox;
  readonly isCri: boolean;
  readonly pod: Pod | undefined;
  readonly asker: ProcessIdentity | undefined;
  readonly cniPath: string;
  readonly environment: ToolEnvironment;
}

export function openSession<Scope extends Location>(host: Host, network: Scope, log: Session["log"]): Session<Scope> {
  return { host, network, paths: storePaths(host.root, network), deadline: new Deadline(network.lockTimeout), log };
}
