import type { Location, Network } from "../core/config.ts";
import type { Host } from "../host/host.ts";
import { storePaths, type StorePaths } from "./paths.ts";

/** One call's work on one network. */
export interface Session<Scope extends Location = Network, Node extends Host = Host> {
  readonly host: Node;
  readonly network: Scope;
  readonly paths: StorePaths;
  readonly log: (message: string) => void;
}

export function openSession<Scope extends Location, Node extends Host>(
  host: Node,
  network: Scope,
  log: Session["log"],
): Session<Scope, Node> {
  return { host, network, paths: storePaths(host.root, network), log };
}
