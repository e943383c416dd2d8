// Choosing an ADD's addresses from the store, and writing their leases: all of them or none.
import { formatAddress, type Address } from "../core/address.ts";
import { belongsTo, netnsOf, podName, type Attachment, type Lease, type LeaseRecord } from "../core/lease.ts";
import { planAllocation, type AddressRequest, type Assignment, type Pool, type Refusal } from "../core/plan.ts";
import type { AddressInUse } from "../core/sweep-note.ts";
import { bestEffort } from "../host/files.ts";
import { runtimeKeyOf } from "../rules/due.ts";
import { isRuntimeProgram } from "../rules/runtime.ts";
import { claimLease, newToken, removeLease } from "../store/changes.ts";
import { leaseEvent } from "../store/events.ts";
import { makeLeaseDirectory, readLastReserved, writeLastReserved } from "../store/lease-files.ts";
import { wasFreedRecently, writeNetworkNote } from "../store/notes.ts";
import { recallPastUse } from "../store/past-use-file.ts";
import type { StorePaths } from "../store/paths.ts";
import type { RunningSweep } from "../store/running-sweep.ts";
import type { Session } from "../store/session.ts";
import { rememberSetup } from "../store/setups.ts";
import { readLeasesOf, readRecord, type Store } from "../store/store.ts";
import type { LockedStore } from "../store/transaction.ts";
import type { Knowledge } from "./quick-look.ts";
import type { Request } from "./request.ts";

export interface Grant {
  readonly assignments: Assignment[];
  /** With either of these, the addresses may be in use with no lease. */
  readonly lacksInventory: boolean;
  readonly isUnsettled: boolean;
  readonly freedRecently: readonly string[];
}

export function poolOf({ host }: Session, store: Store, isUsed: (address: string) => boolean): Pool {
  const lastReserved = new Map<number, Address | undefined>();
  return {
    // A record with no file is a deleted lease that no sweep has judged yet.
    isTaken: (address) => store.leased.has(address) || store.journal.has(address) || isUsed(address),
    isNodeAddress: (address) => host.isNodeAddress(address),
    lastReserved(setIndex) {
      if (!lastReserved.has(setIndex)) lastReserved.set(setIndex, readLastReserved(store.paths, setIndex));
      return lastReserved.get(setIndex);
    },
  };
}

export interface ClaimPlan {
  readonly outcome: Assignment[] | Refusal;
  readonly pool: Pool;
  /** With `sticky`: the pod's last address is still leased to its earlier sandbox, which a sweep may find dead. */
  readonly awaitsLastAddress: boolean;
}

export function planClaim(
  session: Session,
  store: Store,
  request: Request,
  inUse: readonly AddressInUse[],
  running?: RunningSweep,
): ClaimPlan {
  const { network } = session;
  const { attachment, wanted, answering, earlierLeases } = request;
  const { containerId, ifname } = attachment;
  const beingFreed = running?.addresses ?? [];
  const requested = wanted.map(formatAddress);
  // A sandbox may ask for an address that it already carries.
  const isAnothers = ({ address, inode }: AddressInUse): boolean =>
    !requested.includes(address) || inode !== netnsOf(attachment.sandbox)?.inode;
  const used = new Set([...inUse.filter(isAnothers).map(({ address }) => address), ...beingFreed]);
  const leases = readLeasesOf(store, containerId);
  for (const lease of leases) earlierLeases.set(lease.address, lease);
  const addressesOf = (some: Iterable<Lease>): string[] =>
    [...some].filter((lease) => belongsTo(lease, attachment)).map(({ address }) => address);
  const pod = podName(attachment.pod);
  const [held, previous] = [addressesOf(leases).sort(), [...addressesOf(earlierLeases.values()), ...request.givenBack]];
  const asked: AddressRequest = { containerId, ifname, pod, requests: wanted, held, previous };
  const pool = poolOf(session, store, (address) => used.has(address) || answering.has(address));
  const past = recallPastUse(store, network);
  const maySweepHelp = network.sticky && network.reclaim === "on" && pod !== undefined && wanted.length === 0;
  const mayBeFreed = (address: string): boolean =>
    beingFreed.includes(address) ||
    (podName(readRecord(store, address)?.pod) === pod && (running?.planned?.includes(address) ?? true));
  return {
    outcome: planAllocation(network, asked, { ...pool, past }),
    pool,
    awaitsLastAddress: maySweepHelp && (past?.addressesOf(asked).some(mayBeFreed) ?? false),
  };
}

export interface LeaseWriter {
  /** False when somebody else took the address first. */
  create(address: string): boolean;
  remove(address: string): void;
}

/** False when an address was taken first. Then, as after an error, nothing is left of the attempt. */
export function writeLeases(
  paths: StorePaths,
  assignments: readonly Assignment[],
  pool: Pool,
  writer: LeaseWriter,
): boolean {
  const undo: (() => void)[] = [];
  try {
    for (const address of assignments.map((assignment) => formatAddress(assignment.address))) {
      if (!writer.create(address)) return false;
      undo.push(() => writer.remove(address));
    }
    assignments.forEach(({ address, outOfTurn }, setIndex) => {
      if (outOfTurn !== undefined) return;
      const before = pool.lastReserved(setIndex);
      undo.push(() => writeLastReserved(paths, setIndex, before));
      writeLastReserved(paths, setIndex, address);
    });
    undo.length = 0;
    return true;
  } finally {
    for (const step of undo.reverse()) bestEffort(step);
  }
}

/** The runtime's sockets are read at its first ADD alone. */
function setupIdOf({ host, network: { wiring } }: Session, store: LockedStore, attachment: Attachment): string {
  const { environment, asker, isCri } = attachment;
  // PID 1 is the asker of a plugin whose runtime died under it.
  const runtime = isCri && asker && (asker.pid !== 1 || isRuntimeProgram(asker.executable)) ? asker : undefined;
  const traits = [wiring, environment, runtime && runtimeKeyOf(attachment), runtime && host.identity().boot];
  return rememberSetup(store, traits, () => ({
    wiring,
    environment,
    runtimeSockets: runtime ? host.criSocketsOf(runtime.pid) : [],
  }));
}

function recordOf(
  { host }: Session,
  store: Store,
  { attachment, earlierLeases }: Request,
  setup: string,
): Omit<LeaseRecord, "token"> {
  const { containerId, ifname, sandbox, isCri, pod, asker, cniPath } = attachment;
  const replaced = [...earlierLeases.values()].find(
    (lease) => lease.file && belongsTo(lease, attachment) && !store.journal.has(lease.address),
  );
  const replaces = replaced?.record?.sandbox?.path;
  const moment = { node: host.identity(), uptime: host.uptime(), awake: host.awake() };
  return { containerId, ifname, origin: "add", sandbox, ...moment, cri: isCri, pod, asker, cniPath, setup, replaces };
}

/** Undefined when host-local took one of the addresses first. */
export function writeClaim(
  session: Session,
  store: LockedStore,
  request: Request,
  { assignments, pool, knowledge }: { assignments: Assignment[]; pool: Pool; knowledge: Knowledge },
): Grant | undefined {
  const { attachment } = request;
  const { lacksInventory, note } = knowledge;
  if (lacksInventory) makeLeaseDirectory(store.paths);
  writeNetworkNote(store, session.network, attachment.cniPath);
  const record = recordOf(session, store, request, setupIdOf(session, store, attachment));
  const writer: LeaseWriter = {
    create: (address) => claimLease(store, address, { ...record, token: newToken() }),
    remove: (address) => removeLease(store, address),
  };
  if (!writeLeases(store.paths, assignments, pool, writer)) return undefined;
  const freedRecently: string[] = [];
  for (const { address: parsed, outOfTurn: reason } of assignments) {
    const address = formatAddress(parsed);
    store.events.push({ ...leaseEvent("allocate", address, attachment, attachment.pod), reason });
    if (parsed.family === 6 && wasFreedRecently(store, address, record.uptime)) freedRecently.push(address);
  }
  return { assignments, lacksInventory, isUnsettled: note?.isUnsettled === true, freedRecently };
}
