// Two network names can share a subnet and a link, as Multus makes of flannel. Each has a lease directory of its own.
import fs from "node:fs";
import path from "node:path";
import { netnsOf } from "../core/lease.ts";
import { bestEffort, listFolder } from "../host/files.ts";
import { storePaths } from "../store/paths.ts";
import type { Session } from "../store/session.ts";
import { readSetups } from "../store/setups.ts";
import { readLease, readStore } from "../store/store.ts";

/** The other networks in the same dataDir that have a lease for the address. */
export function othersLeasing({ paths, network }: Session, address: string): string[] {
  const dataDir = path.dirname(paths.leases);
  const names = bestEffort(() => listFolder(dataDir)) ?? [];
  return names.filter((name) => name !== network.name && fs.existsSync(`${dataDir}/${name}/${address}`));
}

/** A sandbox that has just got its lease does not answer yet, but its record tells that it is on our link. */
export function isOnOurLink({ host, network }: Session, name: string, address: string): boolean {
  const store = bestEffort(() => readStore(storePaths(host.root, { dataDir: network.dataDir, name })));
  const record = store && readLease(store, address)?.record;
  const netns = netnsOf(record?.sandbox);
  if (!store || !netns || !network.wiring || host.isPresent(netns).seen !== "yes") return false;
  const wiring = readSetups(store).byId.get(record?.setup ?? "")?.wiring;
  return wiring?.kind === network.wiring.kind && wiring.device === network.wiring.device;
}
